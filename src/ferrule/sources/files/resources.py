"""Middleware that lists the files as resources, and tells listeners when they change."""

import asyncio
import contextlib
import itertools
import logging
import os
from urllib.parse import quote, unquote

from ferrule.core import paging
from ferrule.core.call import Call, Finished, Handler, Outcome
from ferrule.core.errors import ToolError
from ferrule.core.listeners import Listeners
from ferrule.sources.files.tree import Tree
from ferrule.sources.files.views import SCHEME, Views
from ferrule.wire import messages

log = logging.getLogger("ferrule")

_PAGE = 1000


class Resources:
    def __init__(self, views: Views) -> None:
        self._views = views
        self._listeners = Listeners()
        self._watching: tuple[asyncio.Task[None], asyncio.Event] | None = None

    async def __call__(self, call: Call, next: Handler) -> Outcome:
        if call.method == "resources/list":
            return await self._list(call, next)
        return await (self._listen(call, next) if call.method == messages.LISTEN else next(call))

    async def _list(self, call: Call, next: Handler) -> Outcome:
        """The files come after the server's own resources."""
        if not isinstance(found := await paging.inner_page(call, next, SCHEME), tuple):
            return found
        result, start = found
        every = tree.paths() if (tree := self._tree(call)) else iter(())
        paths = await asyncio.to_thread(list, itertools.islice(every, start, start + _PAGE + 1))
        files = [{"uri": SCHEME + quote(path), "name": path} for path in paths[:_PAGE]]
        more = {"nextCursor": f"{SCHEME}{start + _PAGE}"} if len(paths) > _PAGE else {}
        return Finished({**result, "resources": result["resources"] + files, **more})

    async def _listen(self, call: Call, next: Handler) -> Outcome:
        """Each worker watches for its own listeners, and only while it has some."""
        if not self._watching:
            ready = asyncio.Event()
            self._watching = asyncio.create_task(self._watch(ready)), ready
        watcher, ready = self._watching
        try:
            with self._listeners.joined(call):
                await ready.wait()
                return await next(call)
        finally:
            if not self._listeners:
                self._watching = None
                watcher.cancel()

    def _tree(self, call: Call) -> Tree | None:
        with contextlib.suppress(ToolError):
            return self._views.tree(call.caller, "resource", SCHEME)
        return None

    async def _watch(self, ready: asyncio.Event) -> None:
        import watchfiles

        logging.getLogger("watchfiles").setLevel(logging.WARNING)
        changes = watchfiles.awatch(
            self._views.top,
            watch_filter=None,
            rust_timeout=100,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        try:
            async with contextlib.aclosing(changes):
                async for batch in changes:
                    ready.set()
                    self._tell({(path, kind != watchfiles.Change.modified) for kind, path in batch})
        except (OSError, RuntimeError) as error:
            log.warning("Changes to files will not be announced: %s", error)
        finally:
            ready.set()

    def _tell(self, batch: set[tuple[str, bool]]) -> None:
        seen: dict[Tree, tuple[set[str], bool]] = {}
        for call, agreed in self._listeners if batch else ():
            if not (tree := self._tree(call)):
                continue
            changed, relisted = seen[tree] = seen.get(tree) or _changes(tree, batch)
            if relisted and agreed.get("resourcesListChanged"):
                call.notify(messages.LIST_CHANGES["resourcesListChanged"], {})
            for uri in agreed.get("resourceSubscriptions", ()):
                if unquote(uri) in changed:
                    call.notify(messages.RESOURCE_UPDATED, {"uri": uri})


def _changes(tree: Tree, batch: set[tuple[str, bool]]) -> tuple[set[str], bool]:
    """The URIs that have changed within a tree, and whether its list has."""
    changed, relisted = set(), False
    for path, came_or_went in batch:
        parts = tuple(os.path.relpath(path, tree.root).split(os.sep))
        if is_file := tree.allows(parts, False):
            changed.add(SCHEME + "/".join(parts))
        is_folder = not os.path.isfile(path) and tree.allows(parts, True)
        relisted |= came_or_went and (is_file or is_folder)
    return changed, relisted
