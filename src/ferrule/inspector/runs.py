"""The requests of a session: those that are running, their questions, and a bounded history."""

import asyncio
import contextvars
import copy
import functools
import itertools
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from nicegui import Event

from ferrule.client.client import Client
from ferrule.client.errors import TransportError
from ferrule.core.errors import Declined
from ferrule.inspector.questions import Question
from ferrule.inspector.roots import Roots
from ferrule.inspector.run import Logs, Run
from ferrule.inspector.sender import Sender
from ferrule.replay.answers import SavedAnswers, of_elicitation, of_sample
from ferrule.wire import messages
from ferrule.wire.errors import INTERNAL_ERROR, ProtocolError
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule.inspector")

_MOST_QUESTIONS = 20
_QUIET_SECONDS = 0.05
_current: contextvars.ContextVar[Run | None] = contextvars.ContextVar("run", default=None)


class Runs:
    """Starts runs and keeps them. Iteration gives the oldest first.

    Pass `on_elicit`, `on_sample`, `on_roots`, `on_log` and `on_progress` to the `Client`.

    Args:
        client: Returns the open client, or None if there is none.
        most_runs: How many runs to keep.
        most_bytes: How many bytes of them to keep. The run that ended last always stays.

    Attributes:
        changed: Fires soon after any change, and at most 20 times a second.
        questions: The server's questions that have no answer yet.
        other_logs: The latest logs whose run is not known.
        roots: The folders to offer. A question about them begins with these.
    """

    def __init__(
        self,
        client: Callable[[], Client | None],
        most_runs: int = 200,
        most_bytes: int = 64 * 1024 * 1024,
    ) -> None:
        self.changed: Event[[]] = Event()
        self.questions: list[Question] = []
        self.other_logs = Logs()
        self.roots = Roots()
        self._client = client
        self._most_runs = most_runs
        self._most_bytes = most_bytes
        self._runs: dict[int, Run] = {}
        self._numbers = itertools.count(1)
        self._is_announcing = False

    def __iter__(self) -> Iterator[Run]:
        return iter(list(self._runs.values()))

    def __len__(self) -> int:
        return len(self._runs)

    def get(self, number: int) -> Run | None:
        """The run with this number, if it is still kept."""
        return self._runs.get(number)

    def start(self, method: str, params: Json, answers: SavedAnswers | None = None) -> Run:
        """Send a request in the background. Every failure ends up in the run."""
        run = Run(next(self._numbers), method, copy.deepcopy(params), saved_answers=answers)
        self._runs[run.number] = run
        run.worker = asyncio.create_task(self._send(run))
        # A task that is cancelled before its first step runs none of its own code.
        run.worker.add_done_callback(functools.partial(self._finish, run, time.monotonic()))
        self._announce()
        return run

    def clear(self) -> None:
        """Forget the runs that have ended."""
        self._runs = {run.number: run for run in self if run.is_running}
        self._announce()

    async def close(self) -> None:
        """Cancel the runs in progress, and wait until they have ended."""
        for run in self:
            run.cancel()
        for run in self:
            await run.wait()

    async def on_elicit(self, params: Json) -> Any:
        """Wait for the user's answer to an elicitation."""
        if params.get("mode") == "url":
            return await self._ask(Question("url", params, self._causes()))
        return await self._ask(Question("form", params, self._causes()))

    async def on_sample(self, params: Json) -> Any:
        """Wait for the user's reply to a sampling request."""
        return await self._ask(Question("sampling", params, self._causes()))

    async def on_roots(self) -> list[str]:
        """Ask the user during a run. Many servers also ask as they start, with nobody watching."""
        causes = self._causes()
        if causes and not await self._ask_user(Question("roots", {}, causes)):
            return []
        return self.roots.uris()

    def on_log(self, params: Json) -> None:
        """Keep a log message with its run, if that is known."""
        causes = self._causes()
        logs = causes[0].logs if len(causes) == 1 else self.other_logs
        logs.add(params)
        self._announce()

    def on_progress(self, done: float, total: object, message: object) -> None:
        """Take the progress of a prompt or a resource. A tool call has its own callback."""
        causes = self._causes()
        if len(causes) == 1:
            causes[0].set_progress(done, total, message)
            self._announce()

    def _causes(self) -> list[Run]:
        """The runs that may have caused the message at hand.

        A message on a request's own stream is handled in that run's context. On a shared channel,
        such as stdio, it may belong to any run in progress.
        """
        run = _current.get()
        if run and run.is_running and run.worker is asyncio.current_task():
            return [run]
        return [run for run in self if run.is_running]

    async def _ask(self, question: Question) -> Any:
        """Get an answer, and note it in the run that caused the question, if that is known."""
        if len(question.runs) != 1:
            return await self._ask_user(question)
        run, is_sampling = question.runs[0], question.kind == "sampling"
        try:
            if run.saved_answers is None:
                answer = await self._ask_user(question)
            elif is_sampling:
                answer = run.saved_answers.sample()
            else:
                answer = run.saved_answers.elicit(question.params)
        except Declined as refusal:
            run.answers.append({"action": refusal.action})
            raise
        run.answers.append(of_sample(answer) if is_sampling else of_elicitation(answer))
        return answer

    async def _ask_user(self, question: Question) -> Any:
        if len(self.questions) >= _MOST_QUESTIONS:
            problem = f"{_MOST_QUESTIONS} requests already wait for the user. Ask again later."
            raise ProtocolError(INTERNAL_ERROR, problem)
        self.questions.append(question)
        self._announce()
        try:
            return await question.answer
        finally:
            self.questions.remove(question)
            self._announce()

    async def _send(self, run: Run) -> None:
        _current.set(run)
        client = self._client()
        try:
            if client is None:
                raise TransportError("The server is not connected.", may_have_run=False)
            run.result = await Sender(client, run, self._announce).result()
        except ProtocolError as error:
            run.error = {"code": error.code, "message": error.message}
            if error.data is not None:
                run.error["data"] = error.data
        except TransportError as error:
            run.error = {"message": str(error), "mayHaveRun": error.may_have_run}
            if error.status:
                run.error["httpStatus"] = error.status
        except Exception as error:
            log.debug("Run %d failed", run.number, exc_info=error)
            run.error = {"message": f"{type(error).__name__}: {error}"}

    def _finish(self, run: Run, began: float, worker: asyncio.Task[None]) -> None:
        run.seconds = time.monotonic() - began
        run.worker = None
        if run.result is not None:
            run.status = "tool_error" if run.result.get("isError") is True else "ok"
        else:
            run.status = "cancelled" if worker.cancelled() else "failed"
        self._close_questions(run)
        run.size = len(messages.encode([run.params, run.answers, run.result, run.error]))
        run.size += sum(len(entry.text) for entry in run.logs.latest)
        self._drop_oldest(keep=run)
        self._announce()

    def _close_questions(self, run: Run) -> None:
        """A legacy server's question is a request of its own, so it outlives the call."""
        for question in self.questions:
            if run not in question.runs or any(one.is_running for one in question.runs):
                continue
            if question.kind == "roots":
                question.accept()
            elif run.result is None:
                question.cancel()

    def _drop_oldest(self, keep: Run) -> None:
        size = sum(run.size for run in self)
        for run in self:
            if len(self._runs) <= self._most_runs and size <= self._most_bytes:
                return
            if run is not keep and not run.is_running:
                size -= self._runs.pop(run.number).size

    def _announce(self) -> None:
        if not self._is_announcing:
            self._is_announcing = True
            asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._emit)

    def _emit(self) -> None:
        self._is_announcing = False
        self.changed.emit()
