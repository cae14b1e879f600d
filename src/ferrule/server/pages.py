"""The HTML page of a tool that is an MCP App, as a resource."""

import asyncio
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast
from urllib.parse import quote

import msgspec

from ferrule.core.call import Call, Finished, Outcome
from ferrule.registry.entry import Entry
from ferrule.server.options import ToolOptions, cache_hints
from ferrule.wire import apps
from ferrule.wire.listings import ResourceListing, ToolListing
from ferrule.wire.messages import Json


class _Csp(msgspec.Struct, forbid_unknown_fields=True):
    connectDomains: list[str] = []
    resourceDomains: list[str] = []
    frameDomains: list[str] = []
    baseUriDomains: list[str] = []


class _Settings(msgspec.Struct):
    """What `meta={"ui": ...}` may hold. Other keys are passed on, since the extension grows."""

    visibility: list[Literal["model", "app"]] = []
    csp: _Csp | None = None
    permissions: dict[str, Json] = {}
    domain: str = ""
    prefersBorder: bool = False


# Hosts read these from the page's resource, and ignore them on a tool.
_PAGE_KEYS = ("csp", "permissions", "domain", "prefersBorder")


@dataclass(frozen=True)
class Page:
    """A tool's HTML file, and the `_meta.ui` that is served with it."""

    file: Path
    settings: Json

    def read(self) -> str:
        """The file as it is now. Raises ValueError."""
        try:
            return self.file.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise ValueError(
                f"cannot read {self.file}: {error.strerror}. "
                "ui= is a path from the folder of the file that defines the function"
            ) from None
        except UnicodeDecodeError:
            raise ValueError(f"{self.file} is not UTF-8; save it as UTF-8") from None

    def uri(self, tool: str) -> str:
        """A tool's public name makes the URI unique, and the same on every machine."""
        return apps.root_of(tool) + quote(self.file.name)

    def linked(self, listing: ToolListing, prefix: str) -> ToolListing:
        """The tool's listing, with this page's URI in place of the page's settings."""
        linked = apps.with_page(listing, self.uri(prefix + listing["name"]))
        for key in self.settings:
            del linked["_meta"]["ui"][key]
        return cast(ToolListing, linked)


class PageResource(Entry):
    """It reads the file each time, so an edit needs no restart."""

    kind = "resource"
    is_page = True

    def __init__(self, page: Page, tool: str) -> None:
        self._page = page
        self.name = page.uri(tool)
        self._fields: Json = {"uri": self.name, "mimeType": apps.MIME_TYPE}
        if page.settings:
            self._fields["_meta"] = {"ui": page.settings}
        labels = {"name": page.file.name, "description": f"The App of the tool {tool}."}
        self.listing = cast(ResourceListing, self._fields | labels)

    async def run(self, call: Call, arguments: Json) -> Outcome:
        content = {**self._fields, "text": await asyncio.to_thread(self._page.read)}
        return Finished({"contents": [content], **cache_hints(0, "private")})


def page_for(fn: Callable[..., Any], options: ToolOptions) -> Page:
    """The page that `ui=` names. Raises TypeError or ValueError if it cannot be served."""
    given = (options.get("meta") or {}).get("ui", {})
    try:
        msgspec.convert(given, _Settings)
    except msgspec.ValidationError as error:
        raise ValueError(f'meta["ui"] is not valid: {error}') from None
    if "resourceUri" in given or str(options["ui"]).startswith(apps.SCHEME):
        raise ValueError(
            'ui= takes an HTML file. For a resource of your own, give only meta={"ui": '
            '{"resourceUri": "ui://..."}}'
        )
    settings = {key: given[key] for key in _PAGE_KEYS if key in given}
    page = Page(_folder_of(fn) / options["ui"], settings)
    if not page.read().strip():
        raise ValueError(f"{page.file} is empty; put the App's HTML in it")
    return page


def _folder_of(fn: Callable[..., Any]) -> Path:
    fn = inspect.unwrap(fn)
    if isinstance(fn, functools.partial):
        return _folder_of(fn.func)
    defined = fn if inspect.isroutine(fn) or inspect.isclass(fn) else type(fn)
    return Path(inspect.getfile(defined)).absolute().parent
