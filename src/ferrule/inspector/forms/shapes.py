"""Which kinds of input a schema calls for. The schema may be malformed in any way."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from dataclasses import field as data_field
from typing import Any, Literal
from urllib.parse import unquote

from ferrule.inspector.forms import json_text
from ferrule.wire.messages import Json
from ferrule.wire.schemas import listed

Kind = Literal["string", "integer", "number", "boolean", "enum", "array", "object", "null", "json"]

MOST_PARTS = 300
_MOST_STEPS = 1000
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_NOTES = ("title", "description", "default", "examples", "deprecated")


@dataclass(frozen=True)
class Shape:
    """One way to give a value: a type, a member of a union, or a set of choices.

    Attributes:
        name: The title of a union's member, if it has one.
        choices: For a boolean or an enum, each value with its label.
    """

    kind: Kind
    schema: Json = data_field(default_factory=dict)
    name: str = ""
    choices: tuple[tuple[Any, str], ...] = ()

    @property
    def properties(self) -> Json:
        """The schema of each property that an object declares or requires."""
        found = self.schema.get("properties")
        found = found if isinstance(found, dict) else {}
        return found | {name: {} for name in self.required if name not in found}

    @property
    def required(self) -> list[str]:
        """The names that an object must have."""
        return [name for name in listed(self.schema, "required") if isinstance(name, str)]

    def item_schema(self, index: int) -> Any:
        """The schema of an array's item."""
        first = listed(self.schema, "prefixItems") or listed(self.schema, "items")
        return first[index] if index < len(first) else self.schema.get("items")


def read(schema: Any, root: Any) -> tuple[Json, list[Shape]]:
    """A schema with its references followed, and its shapes. The last shape is always JSON."""
    reader = _Reader(root)
    flat = reader.flatten(schema)
    shapes = _join_choices(list(itertools.islice(reader.shapes(flat, ""), MOST_PARTS + 1)))
    if reader.is_exhausted or len(shapes) > 20:
        shapes = []
    if "description" not in flat:  # `Address | None` is described inside its union.
        described = [shape.schema for shape in shapes if "description" in shape.schema]
        if len(described) == 1:
            flat["description"] = described[0]["description"]
    return flat, [*shapes, Shape("json")]


class _Reader:
    """Follows references for a bounded number of steps, since they may form a loop."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._steps = 0
        self.is_exhausted = False

    def flatten(self, schema: Any, depth: int = 0) -> Json:
        if not isinstance(schema, dict) or not self._may_go_on(depth):
            return {}
        flat: Json = {}
        for part in (self._target(schema.get("$ref")), *listed(schema, "allOf")):
            flat = _merged(flat, self.flatten(part, depth + 1))
        own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
        return _merged(flat, own)

    def shapes(self, schema: Json, name: str, depth: int = 0) -> Iterator[Shape]:
        if not self._may_go_on(depth):
            return
        keyword = "oneOf" if "oneOf" in schema else "anyOf"
        members = [self.flatten(member) for member in listed(schema, keyword)]
        # Such a union only says which properties must be given.
        if all(member.keys() <= {"required", *_NOTES} for member in members):
            yield from _plain_shapes(schema, name)
            return
        shared = {key: value for key, value in schema.items() if key not in (keyword, *_NOTES)}
        for member in members:
            title = str(member.get("title", ""))
            yield from self.shapes(_merged(shared, member), title, depth + 1)

    def _may_go_on(self, depth: int) -> bool:
        self._steps += 1
        self.is_exhausted |= self._steps > _MOST_STEPS or depth > 16
        return not self.is_exhausted

    def _target(self, reference: Any) -> Any:
        """Only a pointer into the same schema is followed. Nothing is fetched."""
        if not isinstance(reference, str) or reference.split("/")[0] != "#":
            return None
        node = self._root
        for token in unquote(reference).split("/")[1:]:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            if not isinstance(node, dict):
                return None
            node = node.get(token.replace("~1", "/").replace("~0", "~"))
        return node


def _merged(first: Json, second: Json) -> Json:
    merged = first | second
    if isinstance(first.get("properties"), dict) and isinstance(second.get("properties"), dict):
        merged["properties"] = dict(first["properties"])
        for name, schema in second["properties"].items():
            earlier = first["properties"].get(name)
            merged["properties"][name] = {"allOf": [earlier, schema]} if earlier else schema
    if "required" in merged:
        merged["required"] = listed(first, "required") + listed(second, "required")
    return merged


def _plain_shapes(schema: Json, name: str) -> Iterator[Shape]:
    values = [schema["const"]] if "const" in schema else listed(schema, "enum")
    if 0 < len(values) <= MOST_PARTS:
        titles = [name] if len(values) == 1 and name else listed(schema, "enumNames")
        pairs = itertools.zip_longest(values, titles[: len(values)])
        choices = tuple((value, _label(value, title)) for value, title in pairs)
        yield Shape("enum", schema, choices=choices)
        return
    for kind in _types(schema):
        choices = ((True, "true"), (False, "false")) if kind == "boolean" else ()
        shape = Shape(kind, schema, name, choices)
        if len(shape.properties) <= MOST_PARTS:
            yield shape


def _types(schema: Json) -> list[Any]:
    named = listed(schema, "type") or [schema.get("type")]
    if named == [None] and "properties" in schema:
        named = ["object"]
    if named == [None] and "items" in schema:
        named = ["array"]
    if schema.get("nullable") is True:  # OpenAPI's spelling
        named = [*named, "null"]
    return [kind for kind in _TYPES if kind in named]


def _label(value: Any, title: object) -> str:
    """A string is quoted only if it could be taken for another value."""
    text = json_text.write(value, indent=None)
    if isinstance(value, str) and value and value == value.strip() and value.isprintable():
        try:
            json_text.parse(value)
        except ValueError:
            text = value
    return f"{title} ({text})" if title and title != value else text


def _join_choices(shapes: list[Shape]) -> list[Shape]:
    """A union of constants is one enum. Null comes last, so that it is never the first offer."""
    enums = [shape for shape in shapes if shape.kind == "enum"]
    choices = tuple(choice for shape in enums for choice in shape.choices)
    joined = [shape for shape in shapes if shape.kind not in ("enum", "null")]
    if 0 < len(choices) <= MOST_PARTS:
        joined.insert(0, Shape("enum", choices=choices))
    if any(shape.kind == "null" for shape in shapes):
        joined.append(Shape("null"))
    return joined
