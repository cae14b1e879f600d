"""An upstream's call, held open while its question travels to the caller and back.

It cannot be replayed. It lives in one worker, and the answer may reach another, which then
takes part through the store.
"""

import asyncio
import contextlib
import itertools
import secrets
from collections.abc import Coroutine
from typing import Any

from ferrule.core.call import Finished, NeedsInput, Notify, Outcome
from ferrule.core.errors import ToolError
from ferrule.core.store import Store, StoreError
from ferrule.gateway.connection import UpstreamCall
from ferrule.gateway.upstream import Upstream
from ferrule.wire import capabilities, encoded, messages
from ferrule.wire.errors import INTERNAL_ERROR, ProtocolError
from ferrule.wire.messages import Json

_HEARTBEAT_SECONDS = 1
_SILENCE_SECONDS = 5
_MOST_QUESTIONS = 32
_GONE = (
    "The upstream's call is no longer waiting for this answer. It was answered already, it timed "
    "out, or its worker stopped. It may have run in part."
)


class _Held:
    """`asking` holds the upstream's calls that have a question open."""

    def __init__(
        self, upstream: Upstream, call: UpstreamCall, askable: Json, asking: set["_Held"]
    ) -> None:
        self.upstream = upstream
        self.call = call
        self.questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self.changed = asyncio.Event()
        self._askable = askable
        self._asking = asking
        self._keys = itertools.count(1)
        self._refusal: ProtocolError | None = None
        call.ask = self._ask
        self.task = asyncio.create_task(upstream.call(call))
        self.task.add_done_callback(self._ended)

    def abandon(self, refusal: ProtocolError | None = None) -> None:
        """With the client's own refusal, the upstream is left to end the call in its own way."""
        self._refusal = refusal or ProtocolError(INTERNAL_ERROR, "The caller has gone.")
        if not refusal:
            self.task.cancel()
        for _, answer in self.questions.values():
            if not answer.done():
                answer.set_exception(self._refusal)

    async def _ask(self, question: Json) -> Json:
        table = self.upstream.table
        if self._refusal:
            raise self._refusal
        capabilities.require([question], self._askable)
        if len(self.questions) >= _MOST_QUESTIONS or len(self._asking - {self}) >= table.held_calls:
            raise ProtocolError(
                INTERNAL_ERROR,
                "Too many calls are waiting for user input. Try again later, or raise held_calls.",
            )
        key, answer = f"question-{next(self._keys)}", asyncio.Future[Json]()
        self.questions[key] = question, answer
        self._asking.add(self)
        self.changed.set()
        timer = asyncio.get_running_loop().call_later(table.hold_seconds, self.abandon)
        try:
            return await answer
        finally:
            timer.cancel()
            self.questions.pop(key, None)
            if not self.questions:
                self._asking.discard(self)

    def _ended(self, task: asyncio.Task[Outcome]) -> None:
        self.changed.set()
        if not task.cancelled():
            task.exception()  # Nobody may come back for it.


class HeldCalls:
    """One upstream's calls that may ask. A held one is known by the id in its state."""

    def __init__(self, upstream: Upstream, store: Store) -> None:
        self._upstream = upstream
        self._store = store
        # Those that wait for an answer, each with what undoes its waiting.
        self._parked: dict[str, tuple[_Held, contextlib.ExitStack]] = {}
        self._asking: set[_Held] = set()
        self._background_tasks: set[asyncio.Task[None]] = set()

    @property
    def is_busy(self) -> bool:
        """Whether a call waits for an answer, or goes on for another worker."""
        return bool(self._parked or self._background_tasks)

    async def begin(self, call: UpstreamCall, askable: Json) -> Outcome:
        """Run a call until it ends or asks. `askable` is what its client can answer."""
        return await self._round(_Held(self._upstream, call, askable, self._asking))

    async def resume(self, id: str, answers: Json, notify: Notify) -> Outcome:
        """Give a held call its answers. The seal on the state binds `id` to its caller."""
        held = self._unpark(id)
        if held:
            return await self._continue(held, answers, notify)
        return await self._resume_elsewhere(id, answers, notify)

    def drop(self, id: str, refusal: ProtocolError | None = None) -> None:
        """Give up a held call, since no answer will come."""
        held = self._unpark(id)
        if held:
            held.abandon(refusal)

    def close(self) -> None:
        for id in list(self._parked):
            self.drop(id)

    async def _continue(self, held: _Held, answers: Json, notify: Notify) -> Outcome:
        held.call.call.notify = notify
        for key in answers.keys() & held.questions.keys():
            _, answer = held.questions.pop(key)
            if not answer.done():
                answer.set_result(answers[key])
        return await self._round(held)

    async def _round(self, held: _Held) -> Outcome:
        try:
            while not held.questions and not held.task.done():
                held.changed.clear()
                await held.changed.wait()
        except asyncio.CancelledError:
            held.abandon()
            raise
        if held.task.cancelled():
            raise ToolError(_GONE)
        if not held.questions:
            return held.task.result()
        id, undo = secrets.token_urlsafe(16), contextlib.ExitStack()

        def on_answers(event: tuple[str, Json]) -> None:
            if self._unpark(id):
                self._in_background(self._continue_for_other_worker(held, *event))

        self._parked[id] = held, undo
        seconds = held.upstream.table.hold_seconds
        undo.callback(asyncio.get_running_loop().call_later(seconds, self.drop, id).cancel)
        undo.enter_context(self._store.subscribed(on_answers, f"held {id}"))
        asked = {key: question for key, (question, _) in held.questions.items()}
        return NeedsInput(asked, {"held": id})

    def _unpark(self, id: str) -> _Held | None:
        held, undo = self._parked.pop(id, (None, None))
        if undo:
            undo.close()
        return held

    async def _resume_elsewhere(self, id: str, answers: Json, notify: Notify) -> Outcome:
        channel = f"held {secrets.token_urlsafe(16)}"
        events: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
        with self._store.subscribed(events.put_nowait, channel):
            try:
                await self._store.publish(f"held {id}", [channel, answers])
                while True:
                    match await asyncio.wait_for(events.get(), _SILENCE_SECONDS):
                        case "notification", (method, params):
                            notify(method, params)
                        case "question", (requests, state):
                            return NeedsInput(requests, state)
                        case "failure", text:
                            raise ToolError(text)
                        case "response", response:
                            result = messages.outcome(response)
                            if isinstance(result, ProtocolError):
                                raise result
                            return Finished(result)
            except TimeoutError:
                raise ToolError(_GONE) from None
            except asyncio.CancelledError:
                self._in_background(self._store.publish(f"{channel} cancel", None))
                raise

    async def _continue_for_other_worker(self, held: _Held, channel: str, answers: Json) -> None:
        events: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()

        def notify(method: str, params: Json) -> None:
            if events.qsize() < 1000:
                events.put_nowait(("notification", (method, params)))

        async def go_on() -> None:
            try:
                outcome = await self._continue(held, answers, notify)
                if isinstance(outcome, Finished):
                    # Every worker decodes what is published, so that must not be able to fail.
                    outcome = Finished(encoded.decoded(outcome.result))
            except ProtocolError as error:
                events.put_nowait(("response", messages.response(0, error)))
            except ToolError as error:
                events.put_nowait(("failure", str(error)))
            else:
                if isinstance(outcome, NeedsInput):
                    events.put_nowait(("question", (outcome.requests, outcome.state)))
                elif isinstance(outcome, Finished):
                    events.put_nowait(("response", messages.response(0, outcome.result)))

        going = asyncio.create_task(go_on())
        try:
            with self._store.subscribed(lambda _: going.cancel(), f"{channel} cancel"):
                while not going.done() or not events.empty():
                    event: tuple[str, Any] = "alive", None
                    with contextlib.suppress(TimeoutError):
                        event = await asyncio.wait_for(events.get(), _HEARTBEAT_SECONDS)
                    await self._store.publish(channel, event)
        finally:
            going.cancel()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        async def quietly() -> None:
            with contextlib.suppress(StoreError):  # The other worker's wait runs out.
                await work

        task = asyncio.create_task(quietly())
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)
