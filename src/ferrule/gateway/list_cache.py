"""What one upstream lists, kept up to date."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec

from ferrule.client import cache
from ferrule.client.connection import Connection
from ferrule.client.errors import TransportError
from ferrule.core.call import Call, Finished
from ferrule.wire import apps, headers
from ferrule.wire.errors import METHOD_NOT_FOUND, ProtocolError, brief
from ferrule.wire.messages import LISTS, Json

log = logging.getLogger("ferrule")

# After this long, the last known list is served.
_PATIENCE_SECONDS = 3


# What strict clients demand of an item. They reject a whole list over one that fails.
class _Annotations(msgspec.Struct):
    title: str | None = None
    readOnlyHint: bool | None = None
    destructiveHint: bool | None = None
    idempotentHint: bool | None = None
    openWorldHint: bool | None = None
    audience: list[Literal["user", "assistant"]] | None = None
    priority: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


class _Icon(msgspec.Struct):
    src: str
    mimeType: str | None = None
    sizes: list[str] | None = None


class _Item(msgspec.Struct, kw_only=True):
    name: str
    title: str = ""
    description: str = ""
    annotations: _Annotations | None = None
    icons: list[_Icon] = []
    _meta: Json = {}


class _Input(msgspec.Struct):
    type: Literal["object"]
    properties: dict[str, Json | bool] = {}
    required: list[str] = []


class _Execution(msgspec.Struct):
    # A tool that runs only as an experimental task of 2025-11-25 could never be called.
    taskSupport: Literal["optional", "forbidden"] = "forbidden"


class _Tool(_Item, kw_only=True):
    inputSchema: _Input
    outputSchema: Json = {}
    execution: _Execution | None = None


class _Argument(msgspec.Struct):
    name: str
    description: str | None = None
    required: bool | None = None


class _Prompt(_Item, kw_only=True):
    arguments: list[_Argument] = []


class _Resource(_Item, kw_only=True):
    uri: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z][A-Za-z0-9+.-]*:")]
    mimeType: str = ""
    size: int = 0


class _Template(_Item, kw_only=True):
    uriTemplate: str


_SHAPES = {
    "tools/list": _Tool,
    "prompts/list": _Prompt,
    "resources/list": _Resource,
    "resources/templates/list": _Template,
}


class ListCache:
    """`changed` is told when the items have changed, or the upstream has said so.

    `hide` takes secrets out of what is logged.
    """

    def __init__(
        self, upstream: str, method: str, changed: Callable[[str], None], hide: Callable[[str], str]
    ) -> None:
        self.items: list[Json] = []
        # Whether the last attempt to fetch them succeeded.
        self.is_fetched = False
        # Set once an attempt has ended, in whatever way.
        self.attempted = asyncio.Event()
        self._upstream = upstream
        self._method = method
        self._changed = changed
        self._hide = hide
        self._as_sent: list[Json] = []
        self._fresh_until = self._began = 0.0
        self._is_announced = False
        self._fetching: asyncio.Task[None] | None = None

    def invalidate(self, connection: Connection) -> None:
        self._fresh_until, self._is_announced = 0, True
        self._start(connection)

    async def refresh(self, connection: Connection, patience: float = _PATIENCE_SECONDS) -> None:
        if time.monotonic() >= self._fresh_until:
            fetching = self._start(connection)
            await asyncio.wait([fetching], timeout=self._began + patience - time.monotonic())

    def reset(self) -> None:
        """The connection is over. Its items stay, so that a restart does not make them flicker."""
        if self._fetching:
            self._fetching.cancel()
        self._fetching, self._fresh_until = None, 0

    def _start(self, connection: Connection) -> asyncio.Task[None]:
        if not self._fetching or self._fetching.done():
            self._began = time.monotonic()
            self._fetching = asyncio.create_task(self._keep_up(connection))
        return self._fetching

    async def _keep_up(self, connection: Connection) -> None:
        while True:
            is_announced, self._is_announced = self._is_announced, False
            try:
                pages = await self._pages(connection)
            except (TransportError, ProtocolError) as error:
                problem = self._hide(str(error))
                log.warning("Upstream %s, %s: %r", self._upstream, self._method, problem)
                self.is_fetched = False
                return
            finally:
                self.attempted.set()
            self.is_fetched = True
            sent = [item for page in pages for item in page[LISTS[self._method].field]]
            differs = sent != self._as_sent
            if differs:
                self._as_sent = sent
                self.items = list(filter(None, map(self._checked, sent)))
            if differs or is_announced:
                self._changed(self._method)
            if not self._is_announced:
                self._fresh_until = time.monotonic() + min(map(cache.lifetime, pages), default=0)
                return
            await asyncio.sleep(0.05)  # It may announce a change with every listing.

    async def _pages(self, connection: Connection) -> list[Json]:
        method, field = self._method, LISTS[self._method].field

        async def fetch(params: Json) -> Json:
            call = Call(method, params, connection.revision, apps.with_apps({}), lambda *_: None)
            outcome = await connection.handle(call)
            if not isinstance(outcome, Finished):
                raise connection.garbled(method, "is not complete")
            items = outcome.result.get(field)
            if isinstance(items, list):
                outcome.result[field] = [one for one in items if isinstance(one, dict)]
            return outcome.result

        try:
            is_offered = connection.offers(method.partition("/")[0])
            return await connection.whole_list(method, fetch) if is_offered else []
        except ProtocolError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            return []

    def _checked(self, sent: Json) -> Json | None:
        shape: Any = _SHAPES[self._method]
        item = {k: v for k, v in sent.items() if v is not None or k not in shape.__struct_fields__}
        try:
            msgspec.convert(item, shape)
            headers.mirrors(item.get("inputSchema", {}))
        except ValueError as error:
            name = brief(item.get("name"))
            log.warning("Upstream %s: %s is left out: %r", self._upstream, name, str(error))
            return None
        return item
