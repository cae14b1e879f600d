"""The options of `@server.tool`, `@server.resource` and `@server.prompt`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from ferrule.wire.listings import Icon
from ferrule.wire.messages import Json

Icons = Sequence[str | Json]
CacheScope = Literal["public", "private"]
# Suggestions for an argument: a list, or a function of the text typed so far.
Suggestions = Iterable[str] | Callable[..., Any]


class LabelOptions(TypedDict, total=False):
    """What all three decorators take."""

    name: str
    title: str
    description: str
    icons: Icons
    meta: Json


class ToolOptions(LabelOptions, total=False):
    """`Server.tool` describes these."""

    input_schema: Json
    output_schema: Json
    structured: bool
    timeout: float
    task: bool | Literal["manual"]
    task_required: bool
    rerun: bool
    read_only: bool
    destructive: bool
    idempotent: bool
    open_world: bool
    ui: str | os.PathLike[str]


class PromptOptions(LabelOptions, total=False):
    """`Server.prompt` describes these."""

    complete: Mapping[str, Suggestions]


class ResourceOptions(PromptOptions, total=False):
    """`Server.resource` describes these."""

    mime_type: str
    annotations: Json
    cache_ttl: float
    cache_scope: CacheScope


def icon_list(icons: Icons | None) -> list[Icon] | None:
    """Icons as they are listed, or None if there are none. A string is an icon's URL."""
    if isinstance(icons, str):
        icons = [icons]
    listed = [Icon(src=one) if isinstance(one, str) else as_dict(one) for one in icons or ()]
    return listed or None


def as_dict(value: Any) -> Any:
    """A protocol object that is given as a dict, or as the official SDK's model of it."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    return value


def cache_hints(ttl: float, scope: str) -> Json:
    """The fields that tell a client how long it may keep a result."""
    if ttl < 0:
        raise ValueError("cache_ttl must be 0 or more seconds")
    if scope not in ("public", "private"):
        raise ValueError('cache_scope must be "public" or "private"')
    return {"ttlMs": round(ttl * 1000), "cacheScope": scope}
