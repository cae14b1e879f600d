"""A whole form, which is edited either as fields or as JSON text."""

from typing import Any

from ferrule.inspector.forms import json_text
from ferrule.inspector.forms.fields import Field, read_json, unreadable_parts
from ferrule.pins.text import is_same


class Form:
    """The input for one schema.

    Attributes:
        root: The fields. They are out of date while `raw` is in use.
        raw: The JSON text, or None while the fields are in use.
        revision: Grows with each edit, so that a second page can tell that it is behind.
    """

    def __init__(self, schema: Any) -> None:
        self.schema = schema
        self.root = _root(schema)
        self.root.input.prefill()
        self.raw: str | None = None
        self.revision = 0

    def value(self) -> Any:
        """The JSON value. It can be sent only if it has no `unreadable_parts`."""
        return self.root.value() if self.raw is None else read_json(self.raw)

    def load(self, value: Any) -> None:
        """Replace the input."""
        self.root = _root(self.schema)
        self.root.load(value)
        if self.raw is not None:
            self.raw = json_text.write(value)
        self.revision += 1

    def reset(self) -> None:
        """Drop the input."""
        self.load(Form(self.schema).value())

    def fill_defaults(self) -> None:
        """Enter the default of each top-level field."""
        for field in self.root.input.properties.values():
            if "default" in field.schema:
                field.load(field.schema["default"])

    def use_raw(self, is_raw: bool) -> bool:
        """Change between the fields and the text. False if that would lose unreadable input."""
        if is_raw == (self.raw is not None):
            return True
        value = self.value()
        if unreadable_parts(value):
            return False
        self.raw = json_text.write(value) if is_raw else None
        # Fields that are left alone keep what JSON does not say, such as a union's member.
        if not is_raw and not self._fields_hold(value):
            self.load(value)
        self.revision += 1
        return True

    def use_schema(self, schema: Any) -> None:
        """Move the input to fields for another schema, if it differs."""
        if schema != self.schema:
            value = self.root.value()
            self.schema = schema
            self.root = _root(schema)
            self.root.load(value)
            self.revision += 1

    def _fields_hold(self, value: Any) -> bool:
        held = self.root.value()
        return not unreadable_parts(held) and is_same(held, value)


def _root(schema: Any) -> Field:
    """Arguments are an object, also if the schema fails to say so."""
    return Field({"type": "object"} | (schema if isinstance(schema, dict) else {}), schema)
