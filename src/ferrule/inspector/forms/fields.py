"""A form's state: a tree of fields that can hold any JSON value, and gives it back unchanged."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from ferrule.inspector.forms import json_text, shapes
from ferrule.inspector.forms.shapes import MOST_PARTS, Kind, Shape
from ferrule.pins.text import is_same

ABSENT: Any = object()
Path = tuple[str | int, ...]

_DEEPEST = 8
# A browser's text box would change these, or they cannot be sent to it.
_UNTYPABLE = re.compile("[\r\0\ud800-\udfff]")


@dataclass(frozen=True)
class Unreadable:
    """Stands where the user's input gives no value, and keeps that input.

    Attributes:
        kind: "number" or "json" for a text, or "key" for an object that has a key twice.
        detail: The parser's message, or the key.
        pairs: For "key", all members of the object.
        nearest: For a number with too many digits, the one that can be sent.
    """

    kind: str
    text: str = ""
    detail: str = ""
    pairs: tuple[tuple[str, Any], ...] = ()
    nearest: float | None = None


class Field:
    """One value in a form.

    Attributes:
        schema: Its schema, with references followed.
        shapes: The ways to give it.
        selected: The index of the shape in use, or None if the value is absent.
        may_be_absent: False for the root and for an array's item.
    """

    def __init__(
        self, schema: Any, root: Any, *, depth: int = 0, may_be_absent: bool = False
    ) -> None:
        self.schema, self.shapes = shapes.read(schema, root)
        self.root = root
        self.depth = depth
        self.may_be_absent = may_be_absent
        self.selected: int | None = None if may_be_absent else 0
        self._shown = 0
        self._inputs: dict[int, Input] = {}

    @property
    def input(self) -> "Input":
        """The input in use, or the last one if the value is absent.

        It is made on demand, so that a recursive schema grows only as far as it is used.
        """
        if self._shown not in self._inputs:
            self._inputs[self._shown] = Input(self.shapes[self._shown], self)
        return self._inputs[self._shown]

    def select(self, index: int | None) -> None:
        """Use another shape, or none. The input for each shape is kept."""
        self.selected = index
        if index is not None:
            self._shown = index

    def choose(self, index: int | None) -> None:
        """Select a shape for the user. The value moves to and from JSON where it can."""
        value, left = self.value(), self.input.shape.kind
        is_new = index not in self._inputs
        self.select(index)
        if index is None:
            return
        shape = self.shapes[index]
        if "json" in (left, shape.kind) and value is not ABSENT and _holds(shape, value, self):
            self.input.load(value)
        elif is_new or shape.kind == "object":
            self.input.prefill()

    def edited(self) -> None:
        """The user changed the input. That makes the value present, unless it is a blank number."""
        is_blank = self.input.shape.kind in ("integer", "number", "json") and not self.input.text
        self.select(None if is_blank and self.may_be_absent else self._shown)

    def load(self, value: Any) -> None:
        """Show a value in the shape that suits it best."""
        if value is ABSENT:
            self.select(None)
            return
        able = [index for index, shape in enumerate(self.shapes) if _holds(shape, value, self)]
        best = max(able, key=lambda index: _likeness(self.shapes[index], value, self), default=None)
        self.select(len(self.shapes) - 1 if best is None else best)
        self.input.load(value)

    def value(self) -> Any:
        """The JSON value, or ABSENT. Any part of it may be `Unreadable`."""
        return ABSENT if self.selected is None else self.input.value()


@dataclass(eq=False)
class Member:
    """An object's member that its schema does not name. The user types the key."""

    key: str
    field: Field


class Input:
    """What was entered for one shape. Which attributes are in use depends on its kind."""

    def __init__(self, shape: Shape, owner: Field) -> None:
        self.shape = shape
        self._owner = owner
        self.text = ""
        self.choice = 0
        self.items: list[Field] = []
        self.members: list[Member] = []
        self.properties: dict[str, Field] = {}
        if shape.kind == "object":
            for name, schema in shape.properties.items():
                self.properties[name] = self._child(schema, may_be_absent=True)

    @property
    def takes_other_keys(self) -> bool:
        """Whether the schema invites keys that it does not name, as that of a map does."""
        schema = self.shape.schema
        others = schema.get("additionalProperties", "properties" not in schema)
        return others is not False or "patternProperties" in schema

    def add_item(self) -> Field:
        """Append an item to an array."""
        self.items.append(self._child(self.shape.item_schema(len(self.items))))
        return self.items[-1]

    def add_member(self, key: str = "") -> Field:
        """Add a member to an object."""
        self.members.append(Member(key, self._child(self.shape.schema.get("additionalProperties"))))
        return self.members[-1].field

    def prefill(self, budget: list[int] | None = None) -> None:
        """Fill in what an object requires and leaves no choice about, and open required parts."""
        budget = budget or [MOST_PARTS]
        budget[0] -= len(self.properties)
        for name in self.shape.required:
            field = self.properties.get(name)
            if not field or field.selected is not None:
                continue
            first = field.shapes[0]
            if "default" in field.schema:
                field.load(field.schema["default"])
            elif len(first.choices) == 1 or first.kind == "array":
                field.select(0)
            elif first.kind == "object" and field.depth < 4 and budget[0] > 0:
                field.select(0)
                field.input.prefill(budget)

    def load(self, value: Any) -> None:
        """Replace the input with a value that its shape can hold."""
        kind = self.shape.kind
        if kind == "object":
            self._load_pairs(value.pairs if isinstance(value, Unreadable) else value.items())
        elif isinstance(value, Unreadable) and not value.pairs:
            self.text = value.text
        elif kind == "array":
            self.items = []
            for item in value:
                self.add_item().load(item)
        elif self.shape.choices:
            self.choice = _choice_for(self.shape, value) or 0
        elif kind == "string":
            self.text = value
        else:
            self.text = json_text.write(_as_json(value))

    def value(self) -> Any:
        """The JSON value. Any part of it may be `Unreadable`."""
        kind = self.shape.kind
        if kind == "object":
            return self._object()
        if kind == "array":
            return [item.value() for item in self.items]
        if self.shape.choices:
            return self.shape.choices[self.choice][0]
        if kind == "string":
            return self.text
        if kind == "null":
            return None
        return read_json(self.text) if kind == "json" else _read_number(self.text)

    def _child(self, schema: Any, may_be_absent: bool = False) -> Field:
        owner = self._owner
        return Field(schema, owner.root, depth=owner.depth + 1, may_be_absent=may_be_absent)

    def _load_pairs(self, pairs: Any) -> None:
        self.members = []
        unused = dict(self.properties)
        for key, value in pairs:
            field = unused.pop(key, None) or self.add_member(key)
            field.load(value)
        for field in unused.values():
            field.select(None)

    def _object(self) -> Any:
        fields = [*self.properties.items(), *((one.key, one.field) for one in self.members)]
        pairs = tuple((key, field.value()) for key, field in fields if field.selected is not None)
        members: dict[str, Any] = {}
        for key, value in pairs:
            if key in members:
                return Unreadable("key", detail=key, pairs=pairs)
            members[key] = value
        return members


def read_json(text: str) -> Any:
    """The value of a text, or else an `Unreadable`."""
    try:
        return json_text.parse(text)
    except json_text.Inexact as error:
        return Unreadable("json", text, str(error), nearest=error.nearest)
    except ValueError as error:
        return Unreadable("json", text, str(error))


def unreadable_parts(value: Any, path: Path = ()) -> list[tuple[Path, Unreadable]]:
    """Each part of a form's value that keeps it from being JSON."""
    found = []
    unvisited = [(path, value)]
    while unvisited:
        path, value = unvisited.pop()
        if isinstance(value, Unreadable):
            found.append((path, value))
        elif isinstance(value, dict | list):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            unvisited += reversed([((*path, key), part) for key, part in parts])
    return found


def _read_number(text: str) -> Any:
    value = read_json(text)
    if isinstance(value, Unreadable):
        return dataclasses.replace(value, kind="number")
    return value if type(value) in (int, float) else Unreadable("number", text)


def _as_json(value: Any) -> Any:
    """For a schema that changed under unfinished input: that input stays, as a string."""
    if isinstance(value, Unreadable):
        return _as_json([list(pair) for pair in value.pairs]) if value.pairs else value.text
    if isinstance(value, dict):
        return {key: _as_json(part) for key, part in value.items()}
    return [_as_json(part) for part in value] if isinstance(value, list) else value


def _choice_for(shape: Shape, value: Any) -> int | None:
    for index, (choice, _) in enumerate(shape.choices):
        if choice == value and is_same(choice, value):
            return index
    return None


def _holds(shape: Shape, value: Any, field: Field) -> bool:
    """Whether the shape's input can show the value exactly, and in a form of a usable size."""
    kind: Kind = shape.kind
    if isinstance(value, Unreadable):
        return {"integer": "number", "object": "key"}.get(kind, kind) == value.kind
    if shape.choices:
        return _choice_for(shape, value) is not None
    if kind == "string":
        return _is_typable(value)
    if kind in ("integer", "number"):
        return type(value) in (int, float)
    if kind == "null":
        return value is None
    if kind == "json":
        return True
    if kind == "array":
        is_right = isinstance(value, list)
    else:
        is_right = isinstance(value, dict) and all(map(_is_typable, value))
    if not is_right or field.depth > _DEEPEST:
        return False
    return (_count_parts(value) if field.depth else len(value)) <= MOST_PARTS


def _is_typable(value: Any) -> bool:
    return isinstance(value, str) and not _UNTYPABLE.search(value)


def _count_parts(value: Any) -> int:
    """It stops counting soon after MOST_PARTS."""
    parts = [value]
    for part in parts:
        if len(parts) > MOST_PARTS:
            break
        if isinstance(part, dict | list):
            parts += part.values() if isinstance(part, dict) else part
    return len(parts)


def _likeness(shape: Shape, value: Any, field: Field) -> float:
    """Chooses between a union's members, mostly by an object's keys and constants."""
    if shape.kind == "json":
        return float("-inf")
    if shape.kind == "integer" and isinstance(value, float):
        return -1
    if shape.kind != "object" or not isinstance(value, dict):
        return 0
    score = -sum(name not in value for name in shape.required)
    for name, schema in shape.properties.items():
        if name in value:
            first = shapes.read(schema, field.root)[1][0]
            is_wrong_choice = first.choices and _choice_for(first, value[name]) is None
            score += -MOST_PARTS if is_wrong_choice else 1
    return score
