"""NAME=VALUE words as arguments, typed by the schema."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from ferrule.core.errors import SetupError, suggest
from ferrule.wire.messages import Json
from ferrule.wire.schemas import listed, types_of

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "是"), True),
    **dict.fromkeys(("false", "no", "n", "否"), False),
}
_JSON_TYPES = {int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


def parse(words: Sequence[str], schema: Json) -> Json:
    """`NAME:=JSON` is sent as it is, whatever the schema says."""
    properties = schema.get("properties")
    properties = properties if isinstance(properties, dict) else {}
    found: Json = {}
    for word in words:
        name, equals, text = word.partition("=")
        is_json, name = name.endswith(":"), name.removesuffix(":")
        if not equals or not name:
            raise SetupError(f"{word!r} is not NAME=VALUE.{suggest(name, properties)}")
        if name in found:
            raise SetupError(f"{name} is given twice. For a list, write {name}='[1, 2]'.")
        if is_json:
            try:
                found[name] = msgspec.json.decode(text)
            except (ValueError, RecursionError) as error:
                raise SetupError(
                    f"{name}:= takes JSON ({error}). For text, write {name}=."
                ) from None
        else:
            required = name in listed(schema, "required")
            found[name] = typed(
                name, text, _resolve_reference(properties.get(name), schema), required
            )
    return found


def typed(name: str, text: str, schema: Any, required: bool) -> Any:
    """Convert text to a value of the type that the schema asks for."""
    kinds = types_of(schema)
    if text == "null" and not (required and kinds == {"string"}):
        return None
    if "string" in kinds:
        return text
    if "boolean" in kinds and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    with contextlib.suppress(ValueError, RecursionError):
        value = msgspec.json.decode(text)
        kind = _JSON_TYPES.get(type(value))
        if not kinds or kind in kinds or (kind == "integer" and "number" in kinds):
            return value
    if not kinds:
        return text
    if kinds & {"integer", "number"} and re.fullmatch(r"\s*[-+]?\d{1,99}\s*", text):
        return int(text.strip())  # Such as 007, which is not JSON.
    raise SetupError(f"{name} takes {' or '.join(sorted(kinds))}, but got {text!r}.")


def _resolve_reference(schema: Any, root: Json, hops: int = 8) -> Any:
    """The schema that a local $ref leads to, in the options of a union too."""
    if not isinstance(schema, dict) or not hops:
        return schema
    if isinstance(schema.get("anyOf"), list):
        return {"anyOf": [_resolve_reference(one, root, hops - 1) for one in schema["anyOf"]]}
    if not str(schema.get("$ref")).startswith("#/"):
        return schema
    target: Any = root
    for key in schema["$ref"].split("/")[1:]:
        target = target.get(key) if isinstance(target, dict) else None
    return _resolve_reference(target, root, hops - 1)
