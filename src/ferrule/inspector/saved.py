"""The file of saved calls as the inspector shows it, and how each call went when it last ran."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

from nicegui import Event

from ferrule.client.errors import TransportError
from ferrule.core import files
from ferrule.core.errors import SetupError
from ferrule.inspector.run import Run
from ferrule.inspector.runs import Runs
from ferrule.replay.answers import SavedAnswers
from ferrule.replay.file import Document
from ferrule.replay.suite import Request, Suite, Verdict, is_same_request, judge
from ferrule.wire.messages import Json

_T = TypeVar("_T")


class SavedCalls:
    """Follows the file, which the user may also edit by hand. Calls run on the session's server.

    A method that changes the file raises SetupError if it cannot.

    Args:
        most_bytes: How many bytes of replies the verdicts may hold. The oldest is dropped first.

    Attributes:
        document: The file as it was last read. None while it cannot be read.
        problem: Why it cannot be read.
        verdicts: How each call went, by its name. They are judged again when the file changes.
        waiting: The calls that are still to run. The first is running.
    """

    def __init__(self, suite: Suite, runs: Runs, most_bytes: int = 64 * 1024 * 1024) -> None:
        self.suite = suite
        self.changed: Event[[]] = Event()
        self.document: Document | None = None
        self.problem = ""
        self.verdicts: dict[str, Verdict] = {}
        self.waiting: list[str] = []
        self._runs = runs
        self._most_bytes = most_bytes
        self._sizes: dict[str, int] = {}
        self._stamp: object = "not read yet"
        self._lock = asyncio.Lock()
        self._worker: asyncio.Task[None] | None = None

    async def refresh(self) -> None:
        """Read the file, if it has changed."""
        async with self._lock:
            if files.stamp(self.suite.path) != self._stamp:
                await self._read()

    async def save(self, name: str, run: Run, *, replace: bool = False) -> list[str]:
        """Save a run that has a reply. Returns the environment variables that it will need."""
        request, reply = Request(run.method, run.params, run.answers), run.reply
        assert reply is not None
        return await self._edit(lambda: self.suite.save(name, request, reply, replace=replace))

    async def delete(self, name: str) -> None:
        """Remove a call."""
        await self._edit(lambda: self.suite.delete(name))

    async def ignore(self, name: str, rule: str) -> None:
        """Add a rule to a call."""
        await self._edit(lambda: self.suite.ignore(name, rule))

    async def stop_ignoring(self, name: str, rule: str) -> None:
        """Remove a rule from a call."""
        await self._edit(lambda: self.suite.stop_ignoring(name, rule))

    async def accept(self, verdict: Verdict) -> None:
        """Expect the reply that a call got."""
        await self._edit(lambda: self.suite.accept([verdict]))

    def start(self, document: Document, names: Sequence[str]) -> None:
        """Run calls in order, in the background, unless some are running.

        `document` is the one that the user agreed to, whatever has happened to the file since.
        Raises SetupError before any call is sent, if one lacks an environment variable.
        """
        if self.waiting:
            return
        for name in names:
            self.suite.request(name, self.suite.find(document, name))
        self.waiting = list(names)
        self.verdicts = {name: one for name, one in self.verdicts.items() if name not in names}
        self._worker = asyncio.create_task(self._run_waiting(document))
        self._worker.add_done_callback(self._finish)
        self.changed.emit()

    async def stop(self) -> None:
        """Cancel the call that is running, and skip the others."""
        if self._worker:
            self._worker.cancel()
        await self.wait()

    async def wait(self) -> None:
        """Wait until no call is running."""
        if self._worker:
            await asyncio.wait([self._worker])

    async def _edit(self, change: Callable[[], _T]) -> _T:
        async with self._lock:
            try:
                return await asyncio.to_thread(change)
            finally:
                await self._read()

    async def _read(self) -> None:
        self._stamp = files.stamp(self.suite.path)
        try:
            self.document, self.problem = await asyncio.to_thread(self.suite.read), ""
        except SetupError as error:
            self.document, self.problem = None, str(error)
        else:
            self.verdicts = await asyncio.to_thread(_judged, self.document, dict(self.verdicts))
        self.changed.emit()

    async def _run_waiting(self, document: Document) -> None:
        while self.waiting:
            name = self.waiting[0]
            verdict = await self._run_one(document, name)
            async with self._lock:
                judged = {name: verdict}
                if self.document and self.document is not document:
                    judged = await asyncio.to_thread(_judged, self.document, judged)
                self.verdicts |= judged
                self._drop_oldest()
            self.waiting.pop(0)
            self.changed.emit()

    async def _run_one(self, document: Document, name: str) -> Verdict:
        async def send(request: Request) -> Json:
            answers = SavedAnswers(request.answers)
            run = self._runs.start(request.method, request.params, answers)
            try:
                await run.wait()
            finally:
                run.cancel()
            self._sizes[name] = run.size
            answers.check()
            if run.reply is None:
                reason = run.error["message"] if run.error else "The call was cancelled."
                raise TransportError(reason)
            return run.reply

        return await self.suite.run(document, name, send)

    def _finish(self, worker: asyncio.Task[None]) -> None:
        self.waiting, self._worker = [], None
        self.changed.emit()

    def _drop_oldest(self) -> None:
        self._sizes = {name: self._sizes.get(name, 0) for name in self.verdicts}
        while len(self.verdicts) > 1 and sum(self._sizes.values()) > self._most_bytes:
            oldest = next(iter(self.verdicts))
            del self.verdicts[oldest], self._sizes[oldest]


def _judged(document: Document, verdicts: dict[str, Verdict]) -> dict[str, Verdict]:
    """The verdicts by what the file says now. That of a request which has changed is dropped."""
    return {
        name: judge(document, name, one.actual) if one.actual else one
        for name, one in verdicts.items()
        if name in document.calls and is_same_request(document.calls[name], one.call)
    }
