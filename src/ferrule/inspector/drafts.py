"""What the user has typed for each item, and the request that it makes."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from nicegui import Event

from ferrule.inspector import uri_templates
from ferrule.inspector.catalog import ADDRESS_FIELDS
from ferrule.inspector.forms.form import Form
from ferrule.wire.messages import Json
from ferrule.wire.schemas import listed
from ferrule.wire.templates import Template

METHODS = {
    "tool": "tools/call",
    "prompt": "prompts/get",
    "resource": "resources/read",
    "template": "resources/read",
}


@dataclass(eq=False)
class Draft:
    """The form of one item.

    Attributes:
        run_number: The run that is shown below the form.
        as_task: Whether to ask for a task, if the tool leaves that choice to the client.
    """

    form: Form
    run_number: int | None = None
    as_task: bool = False


class Drafts:
    """The drafts of the items that were opened last. They belong to the session, not to a page.

    A `kind` is "tool", "prompt", "resource" or "template". `changed` fires after an edit.
    """

    def __init__(self, most: int = 200) -> None:
        self.changed: Event[[]] = Event()
        self._most = most
        self._drafts: dict[tuple[str, str], Draft] = {}

    def of(self, kind: str, item: Json) -> Draft:
        """An item's draft. If its schema has changed, the input moves to the new fields."""
        key, schema = (kind, name_of(kind, item)), schema_of(kind, item)
        draft = self._drafts.pop(key, None) or Draft(Form(schema))
        draft.form.use_schema(schema)
        self._drafts[key] = draft
        if len(self._drafts) > self._most:
            self._drop_one()
        return draft

    def load(self, kind: str, items: Iterable[Json], params: Json) -> Json | None:
        """Put a past request into the form of the item that it names, and return that item."""
        for item in items:
            value = value_in(kind, item, params)
            if value is not None:
                self.of(kind, item).form.load(value)
                self.changed.emit()
                return item
        return None

    def _drop_one(self) -> None:
        """Looking through a long list must not push out what was typed."""
        older = list(self._drafts)[:-1]
        untouched = [key for key in older if not self._drafts[key].form.revision]
        del self._drafts[(untouched or older)[0]]


def name_of(kind: str, item: Json) -> str:
    """What a request calls the item."""
    return str(item.get(ADDRESS_FIELDS[kind]))


def schema_of(kind: str, item: Json) -> Any:
    """The schema of an item's form."""
    if kind == "tool":
        return item.get("inputSchema")
    if kind == "template":
        names = uri_templates.variables(name_of(kind, item))
        return {"properties": {name: {"type": "string"} for name in names}}
    arguments = [one for one in listed(item, "arguments") if isinstance(one, dict)]
    properties = {}
    for one in arguments:
        notes = {key: one[key] for key in ("title", "description") if one.get(key)}
        properties[str(one.get("name"))] = {"type": "string", **notes}
    required = [str(one.get("name")) for one in arguments if one.get("required")]
    return {"properties": properties, "required": required}


def params_of(kind: str, item: Json, value: Any, needs_task: bool = False) -> Json:
    """The request's parameters for a form's value.

    Raises:
        ValueError: The value cannot fill in the template.
    """
    name = name_of(kind, item)
    if kind == "resource":
        return {"uri": name}
    if kind == "template":
        if not isinstance(value, dict) or not all(isinstance(one, str) for one in value.values()):
            raise ValueError("A template's values are strings.")
        return {"uri": uri_templates.expand(name, value)}
    task: Json = {"task": {}} if needs_task else {}
    return {"name": name, "arguments": value, **task}


def value_in(kind: str, item: Json, params: Json) -> Any:
    """The form's value behind a request, or None if the request is not for this item."""
    name = name_of(kind, item)
    if kind == "template":
        with contextlib.suppress(ValueError):  # We can expand more templates than we can match.
            return Template(name).match(str(params.get("uri")))
        return None
    if params.get(ADDRESS_FIELDS[kind]) != name:
        return None
    arguments = params.get("arguments")
    return {} if arguments is None else arguments
