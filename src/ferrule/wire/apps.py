"""The MCP Apps extension: its names, and how to read its metadata in a listing of any shape."""

from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import quote

from ferrule.wire.messages import Json

EXTENSION = "io.modelcontextprotocol/ui"
MIME_TYPE = "text/html;profile=mcp-app"
SCHEME = "ui://"
# What a host that shows Apps has among its `extensions`.
SUPPORT: Json = {EXTENSION: {"mimeTypes": [MIME_TYPE]}}
# The deprecated spelling of `_meta.ui.resourceUri`.
FLAT_URI_KEY = "ui/resourceUri"


def shows_apps(capabilities: Json) -> bool:
    """Whether a client has declared that it shows HTML Apps."""
    types = _object_at(capabilities, "extensions", EXTENSION).get("mimeTypes")
    return isinstance(types, list) and MIME_TYPE in types


def with_apps(capabilities: Json) -> Json:
    """A client's capabilities, with this extension among them."""
    return {**capabilities, "extensions": capabilities.get("extensions", {}) | SUPPORT}


def settings_of(item: Mapping[str, Any]) -> Json:
    """The `_meta.ui` of a tool, a resource or a resource's content. Empty if there is none."""
    return _object_at(item, "_meta", "ui")


def page_of(tool: Mapping[str, Any]) -> str | None:
    """The URI of the page that shows a tool's results, if it has one."""
    uri = settings_of(tool).get("resourceUri") or _object_at(tool, "_meta").get(FLAT_URI_KEY)
    return uri if isinstance(uri, str) and uri.startswith(SCHEME) else None


def with_page(tool: Mapping[str, Any], uri: str) -> Json:
    """A copy of a tool's listing that names this page."""
    meta = {**_object_at(tool, "_meta"), "ui": {**settings_of(tool), "resourceUri": uri}}
    if FLAT_URI_KEY in meta:
        meta[FLAT_URI_KEY] = uri
    return {**tool, "_meta": meta}


def is_visible(tool: Mapping[str, Any], to: Literal["model", "app"]) -> bool:
    """Whether a tool is for the model, or for an App. By default it is for both."""
    visibility = settings_of(tool).get("visibility")
    return not isinstance(visibility, list) or to in visibility


def root_of(owner: str) -> str:
    """How the URIs of a tool's or an upstream's pages begin."""
    return f"{SCHEME}{quote(owner, safe='')}/"


def _object_at(value: Any, *keys: str) -> Json:
    for key in keys:
        value = value.get(key)
        if not isinstance(value, dict):
            return {}
    return dict(value)
