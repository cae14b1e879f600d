"""Previewing and making a caller's changes, one at a time."""

import asyncio
import contextlib
import datetime
import functools
import hashlib
import json
import logging
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from typing import NamedTuple, NotRequired

import filelock
from typing_extensions import TypedDict

from ferrule.core.call import Call, scope_of
from ferrule.core.errors import SetupError, ToolError
from ferrule.registry.entry import Preview
from ferrule.sources.files.passages.finder import Finder
from ferrule.sources.files.scanner import Scanner
from ferrule.sources.files.settings import Files
from ferrule.sources.files.tree import Tree, split
from ferrule.sources.files.views import Views
from ferrule.sources.files.writing import diffs, disk, location
from ferrule.sources.files.writing.access import Access
from ferrule.sources.files.writing.change import LARGEST_BYTES, Change
from ferrule.sources.files.writing.content import Content
from ferrule.sources.files.writing.history import History, HistoryError, expiry_of
from ferrule.sources.files.writing.places import Places
from ferrule.sources.files.writing.planner import Planner
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule")

_TIDY_SECONDS = 3600


class Changed(TypedDict):
    """A change that was made. Give `change` to undo_change to take it back."""

    change: str
    path: str
    to: NotRequired[str]
    diff: str
    undo_until: str


class Request(NamedTuple):
    """One call of a tool. `plan` is the method of `Planner` that has the tool's name."""

    call: Call
    access: Access
    plan: Callable[..., Change]
    arguments: Json


class Editor:
    """Raises SetupError if the settings cannot work."""

    def __init__(self, settings: Files, views: Views, finder: Finder) -> None:
        self._settings = settings
        self._views = views
        self._finder = finder
        _check_served(settings)
        folder = location.history_folder(settings.history, views.tops)
        self._history = History(folder, settings.undo_seconds, settings.history_bytes)
        # Calls wait for this and not in threads, which reading needs too.
        self.turn = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep the history tidy for the length of a block."""
        self.turn = asyncio.Lock()  # A lock belongs to one event loop.
        try:
            await asyncio.to_thread(self._history.tidy)
        except HistoryError as error:
            raise SetupError(str(error)) from None
        tidying = asyncio.create_task(self._tidy_regularly())
        try:
            yield
        finally:
            tidying.cancel()

    def request(self, call: Call, plan: Callable[..., Change], arguments: Json) -> Request:
        """What `preview` and `make` take. Call this on the event loop."""
        return Request(call, Access(self._views, call), plan, arguments)

    def preview(self, request: Request) -> Preview:
        """What a request would change now. It blocks."""
        with self._exclusively():
            change = self._plan(request, self._tree(request))
        is_readable = request.access.may_read(change.place.path)
        return Preview(self._diff(change, is_readable), change.fingerprint)

    def make(self, request: Request, fingerprint: str | None) -> Changed:
        """Make a change, which must have this fingerprint if one is given. It blocks."""
        tree = self._tree(request)
        with self._exclusively():
            change = self._plan(request, tree)
            if fingerprint and fingerprint != change.fingerprint:
                raise ToolError(
                    f"{change.place.path} has changed since the user was asked, so it was left as "
                    "it is. Read it again, and then repeat the call."
                )
            # Asked first, so that a predicate which fails cannot cost the caller the id.
            is_readable = request.access.may_read(change.place.path)
            id = self._history.make(change, _author(request.call))
        self._finder.report_changes(tree, [split(change.place.path), split(change.target.path)])
        expiry = datetime.datetime.fromtimestamp(expiry_of(id), datetime.UTC)
        changed = Changed(
            change=id,
            path=change.place.path,
            diff=self._diff(change, is_readable),
            undo_until=expiry.strftime("%Y-%m-%dT%H:%M:%SZ"),
        )
        if change.to:
            changed["to"] = change.to.path
        return changed

    def _tree(self, request: Request) -> Tree:
        return self._views.tree(request.call, "tool", request.plan.__name__)

    def _plan(self, request: Request, tree: Tree) -> Change:
        call = request.call
        if tree.places_of(str(self._history.folder)):  # A tenant's folder may be a link.
            raise HistoryError(
                f"{self._history.folder} is inside a served folder. "
                "Set history under [files] to a folder outside."
            )
        planner = Planner(
            Places(tree, self._settings.write, request.access),
            request.access.may_read,
            self._settings.encoding,
            functools.partial(self._history.find, _author(call)),
        )
        change = request.plan(planner, **request.arguments)
        if len(change.after or b"") > LARGEST_BYTES:
            raise disk.too_large(change.place)
        may_read = request.access.may_read
        if change.to and may_read(change.to.path) and not may_read(change.place.path):
            raise ToolError(
                f"Moving {change.place.path} there is not allowed, because this caller may not "
                "read all of it now."
            )
        if "to" in request.arguments:
            real_paths = {"path": change.place.path, "to": change.target.path}
            self._views.check_rules(call, request.plan.__name__, real_paths)
        return change

    @contextlib.contextmanager
    def _exclusively(self) -> Iterator[None]:
        """Hold the lock. Errors name no path of this machine, except in the log."""
        try:
            with self._history.locked():
                yield
        except filelock.Timeout:
            raise ToolError(
                "Nothing was changed, because another change has not finished. Try again."
            ) from None
        except HistoryError as error:
            log.error("%s", error)
            cause = error.__cause__
            reason = f" ({cause.strerror})" if isinstance(cause, OSError) else ""
            raise ToolError(
                f"Nothing was changed, because the change could not be recorded for undo{reason}. "
                "The server's log has the details."
            ) from None
        except FileExistsError:
            raise ToolError("That path is taken now, and nothing is overwritten.") from None
        except OSError as error:
            # That is all that Windows says of a file which another program has open.
            may_be_open = sys.platform == "win32" and isinstance(error, PermissionError)
            hint = " If another program has the file open, close it there." if may_be_open else ""
            reason = str(error.strerror).rstrip(".")
            raise ToolError(
                f"Nothing was changed, because the system refused: {reason}.{hint}"
            ) from None

    def _diff(self, change: Change, is_readable: bool) -> str:
        path = change.place.path
        if change.to:
            return f"rename from {path}\nrename to {change.to.path}\n"
        old_name = "/dev/null" if change.before is None else f"a/{path}"
        new_name = "/dev/null" if change.after is None else f"b/{path}"
        header = f"--- {old_name}\n+++ {new_name}\n"
        if not is_readable:
            return f"{header}[The text is not shown, because this caller may not read the file.]\n"
        encoding = self._settings.encoding
        try:
            old, new = (
                Content(path, one or b"", encoding) for one in (change.before, change.after)
            )
        except ToolError:
            return f"{header}[The file is not shown, because it is not {encoding} text.]\n"
        return header + diffs.hunks(old.text, new.text, self._settings.output_bytes * 3 // 4)

    async def _tidy_regularly(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            try:
                await asyncio.to_thread(self._history.tidy)
            except HistoryError as error:
                log.warning("%s", error)


def _check_served(settings: Files) -> None:
    tree = Tree(settings, {}, Scanner((), False), None)
    for folder in settings.write:
        if not tree.allows(split(folder.replace("\\", "/")), True):
            raise SetupError(
                f"write has {folder!r}, which is not served. Name another folder, or serve this "
                "one with the settings folders and hidden."
            )


def _author(call: Call) -> str:
    """Both the identified caller and the one that middleware may have set must be the same."""
    callers = [[one.name, one.tenant] for one in (scope_of(call).caller, call.caller)]
    return hashlib.sha256(json.dumps(callers).encode()).hexdigest()[:32]
