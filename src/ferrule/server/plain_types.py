"""The JSON Schemas of plain types, made without pydantic.

Importing pydantic is a quarter of a small server's start, and its schemas are most of a large
one's. Each schema here is exactly what `schemas.schema_of` gives. For all else, the answer is None.
"""

import inspect
import math
import types
import typing
from typing import Annotated, Any, Literal

from ferrule.wire.messages import Json, well_formed

_SCALARS: dict[type, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}
_EMPTY = inspect.Parameter.empty


def parameter_schema(parameter: inspect.Parameter) -> Json | None:
    """The schema of a parameter whose type and default are plain."""
    annotation, default = parameter.annotation, parameter.default
    notes: list[Any] = []
    if typing.get_origin(annotation) is Annotated:
        annotation, *notes = typing.get_args(annotation)
    if not all(type(note) is str for note in notes):
        return None
    schema = _schema(Any if annotation is _EMPTY else annotation, shows_null=False)
    if schema is None:
        return None
    if default is not _EMPTY and default is not None:
        if not _is_plain_value(default):
            return None
        schema["default"] = default
    if notes and notes[-1]:
        schema["description"] = notes[-1]
    return schema


def result_schema(annotation: Any) -> Json | None:
    """The schema of a plain return type."""
    return _schema(annotation, shows_null=True)


def optional_type(annotation: Any) -> Any:
    """The X of `X | None`. None for any other annotation."""
    if typing.get_origin(annotation) not in (typing.Union, types.UnionType):
        return None
    others = [one for one in typing.get_args(annotation) if one is not types.NoneType]
    return others[0] if len(others) == 1 else None


def _schema(annotation: Any, shows_null: bool) -> Json | None:
    if annotation is Any:
        return {}
    if type(annotation) is type and annotation in _SCALARS:
        return {"type": _SCALARS[annotation]}
    origin = typing.get_origin(annotation) or annotation
    arguments = typing.get_args(annotation)
    if origin is Literal:
        return _choices(arguments)
    if origin is list and len(arguments) <= 1:
        items = _schema(arguments[0], shows_null) if arguments else {}
        return None if items is None else {"type": "array", "items": items}
    if origin is dict and (not arguments or (len(arguments) == 2 and arguments[0] is str)):
        values = _schema(arguments[1], shows_null) if arguments else {}
        if values is None:
            return None
        return {"type": "object", "additionalProperties": values or True}
    inner = optional_type(annotation)
    schema = None if inner is None else _schema(inner, shows_null)
    if not schema:
        return None
    return {"anyOf": [schema, {"type": "null"}]} if shows_null else schema


def _choices(values: tuple[Any, ...]) -> Json | None:
    kinds = set(map(type, values))
    if kinds not in ({str}, {int}) or not all(map(_is_plain_value, values)):
        return None
    kind = _SCALARS[kinds.pop()]
    if len(values) == 1:
        return {"const": values[0], "type": kind}
    return {"enum": list(values), "type": kind}


def _is_plain_value(value: Any) -> bool:
    if type(value) is str:
        return value.isascii() or well_formed(value) == value
    if type(value) is float:
        return math.isfinite(value)
    return type(value) is int or type(value) is bool
