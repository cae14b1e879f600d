"""What a return annotation promises."""

import contextlib
import dataclasses
import inspect
import typing
from typing import Annotated, Any

import typing_extensions

from ferrule.core.call import Finished, NeedsInput, Started
from ferrule.server import content, foreign

_VAGUE = (inspect.Signature.empty, Any, object, list, tuple, list[Any], typing.NoReturn)
_TEXT = (None, str, str | None)


def data_type(returns: Any) -> Any:
    """The type that describes a tool's structured content. None for text, media and frames."""
    bare, notes = returns, []
    if typing.get_origin(returns) is Annotated:
        bare, *notes = typing.get_args(returns)
    if notes and isinstance(bare, type) and foreign.kind_of(bare) == "tool_result":
        # The official SDK's way to give both: Annotated[CallToolResult, Model].
        return None if isinstance(notes[0], str) else notes[0]
    if bare in _VAGUE or bare in _TEXT or any(map(_has_no_schema, _classes_in(bare))):
        return None
    return returns


def holds_arrays(annotation: Any) -> bool:
    """Whether some field of a model, dataclass or TypedDict has a type of numpy's or pandas'."""
    unvisited, seen = _classes_in(annotation), set()
    while unvisited:
        cls = unvisited.pop()
        if foreign.kind_of(cls) == "array":
            return True
        if cls not in seen:
            seen.add(cls)
            unvisited += [one for hint in _field_types(cls) for one in _classes_in(hint)]
    return False


def _has_no_schema(cls: type) -> bool:
    is_outcome = issubclass(cls, Finished | NeedsInput | Started)
    return is_outcome or content.is_media_type(cls) or foreign.kind_of(cls) == "array"


def _classes_in(annotation: Any, aliases: tuple[Any, ...] = ()) -> list[type]:
    origin = typing.get_origin(annotation) or annotation
    inner = typing.get_args(annotation)
    if origin is Annotated:
        return _classes_in(inner[0], aliases)
    if type(origin).__name__ == "TypeAliasType" and origin not in aliases:
        inner, aliases = (origin.__value__, *inner), (*aliases, origin)
    found = [origin] if isinstance(origin, type) else []
    return found + [cls for one in inner for cls in _classes_in(one, aliases)]


def _field_types(cls: type) -> list[Any]:
    from pydantic import BaseModel

    if issubclass(cls, BaseModel):
        return [field.annotation for field in cls.model_fields.values()]
    if dataclasses.is_dataclass(cls) or typing_extensions.is_typeddict(cls):
        with contextlib.suppress(NameError):
            return list(typing.get_type_hints(cls).values())
    return []
