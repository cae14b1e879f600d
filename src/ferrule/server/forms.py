"""Python types as elicitation forms."""

import functools
from typing import Any, NamedTuple

from ferrule.server import schemas, validation
from ferrule.wire.messages import Json
from ferrule.wire.schemas import types_of

_SCALARS = ("string", "number", "integer", "boolean")
_FORMATS = ("email", "uri", "date", "date-time")


class Form(NamedTuple):
    schema: Json
    read: validation.Validator


def form_for(kind: Any) -> Form:
    """`kind` is a scalar type, a Literal, an enum, a flat model, or a form's own JSON Schema."""
    if isinstance(kind, dict):
        for name, one in kind.get("properties", {}).items():
            _check_flat(name, one)
        return Form(kind, validation.by_schema(kind))
    return _typed_form(kind)


@functools.lru_cache(maxsize=256)
def _typed_form(kind: Any) -> Form:
    adapter = schemas.adapter_for(kind)
    schema = schemas.schema_of(adapter, "validation")
    if "properties" in schema:
        return Form(_flat(schema), validation.by_type(adapter))
    # The wire has only objects, so a single value becomes a form of one field.
    wrapper = _typed_form(schemas.typed_dict({"value": kind}, __name__))
    return Form(wrapper.schema, lambda content: wrapper.read(content)["value"])


def _flat(schema: Json) -> Json:
    properties = {name: _field(name, one) for name, one in schema["properties"].items()}
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}


def _field(name: str, schema: Json) -> Json:
    schema = dict(schema)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if schema.get("format") not in _FORMATS:
        schema.pop("format", None)
    if types_of(schema) == {"number", "string"}:  # A Decimal.
        schema = {k: v for k, v in schema.items() if k not in ("anyOf", "default")}
        schema["type"] = "number"
    # Only a form's own schema can give titled choices, which are the one union allowed.
    _check_flat(name, schema | {"items": {}} if "anyOf" in schema.get("items", ()) else schema)
    return schema


def _check_flat(name: str, schema: Json) -> None:
    is_choices = schema.get("type") == "array" and {"enum", "anyOf"} & set(schema.get("items", ()))
    if schema.get("type") not in _SCALARS and not is_choices:
        raise TypeError(
            f"The form field {name!r} must be a string, number, boolean, choice or list of "
            "choices: MCP forms are flat. Ask for it in several fields."
        )
