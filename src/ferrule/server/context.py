"""A handler's view of its call."""

import asyncio
import dataclasses
import functools
import math
import re
import threading
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, TypeVar, cast, overload

from ferrule.core.call import Call, Caller, NeedsInput
from ferrule.core.errors import Declined, ToolError
from ferrule.core.journal import Journal, Unwind
from ferrule.server import content
from ferrule.server.forms import form_for
from ferrule.server.runtime import Runtime
from ferrule.server.steps import Steps
from ferrule.server.validation import Invalid
from ferrule.wire.messages import LOG_LEVELS, Json, progress_token

P = ParamSpec("P")
T = TypeVar("T")

# A thread waits for the loop after this many notifications, so that they cannot pile up.
_BURST = 64


@dataclasses.dataclass
class Detached:
    """How a run ends when its handler asks to become a task."""

    state: Json


class Context:
    """Given to a handler that has a parameter of this type. Works from `def` and `async def`.

    A question ends the run, and the handler starts again from its first line once the answer
    is in. Put whatever must happen only once in a `step`.
    """

    def __init__(self, call: Call, runtime: Runtime) -> None:
        self._call = call
        self._runtime = runtime
        self._task = asyncio.current_task()
        self._loop_thread = threading.get_ident()
        self._journal = Journal(call.state, call.answers)
        self._steps = Steps(self._journal, call._keeper, runtime.loop, self._loop_thread)
        self._notified = 0
        self._over = False
        self._cancelled = False

    @property
    def caller(self) -> Caller:
        return self._call.caller

    @property
    def state(self) -> Any:
        """What the server's lifespan yielded."""
        return self._runtime.state

    @property
    def call(self) -> Call:
        """The call itself, for its headers and capabilities, or to use NeedsInput directly."""
        return dataclasses.replace(self._call, state=self._journal.own)

    @property
    def cancelled(self) -> bool:
        """A thread cannot be interrupted, so a long `def` handler should look here."""
        return self._cancelled

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Report progress, if the caller asked for it and `done` has grown."""
        self._stop_if_cancelled()
        done = done if type(done) is int else float(done)
        token = progress_token(self._call.params)
        if token is not None and self._journal.progress < done < float("inf"):
            self._journal.progress = done
            if total is not None and type(total) is not int:
                total = float(total) if math.isfinite(total) else None
            text = None if message is None else str(message).encode(errors="replace").decode()
            params = content.present(progressToken=token, progress=done, total=total, message=text)
            self._notify("notifications/progress", params)

    def log(self, message: Any, level: str = "info", *, logger: str | None = None) -> None:
        """Send text or any JSON-able value to the caller's log, if it listens at that level."""
        self._stop_if_cancelled()
        if level not in LOG_LEVELS:
            raise ValueError(f"The log level {level!r} is not one of {', '.join(LOG_LEVELS)}.")
        wanted = self._call.log_level
        if wanted and LOG_LEVELS.index(level) >= LOG_LEVELS.index(wanted):
            params = content.present(level=level, logger=logger)
            self._notify("notifications/message", {**params, "data": content.jsonable(message)})

    @overload
    def elicit(self, message: str, kind: type[T], *, key: str | None = None) -> T: ...
    @overload
    def elicit(self, message: str, kind: Any = str, *, key: str | None = None) -> Any: ...
    def elicit(self, message: str, kind: Any = str, *, key: str | None = None) -> Any:
        """Ask the user for a scalar, a Literal or a flat model. A refusal raises Declined."""
        form = form_for(kind)
        params = {"mode": "form", "message": message, "requestedSchema": form.schema}
        answer = self._elicit(params, key)
        try:
            return form.read(answer.get("content") or {})
        except Invalid as error:
            raise ToolError(f"The answer to {message!r} does not fit its form: {error}") from None

    def elicit_url(self, message: str, url: str, *, key: str | None = None) -> None:
        """Ask the user to open a page. Returns on their consent, not when they are done there."""
        if not re.fullmatch(r"[A-Za-z][\w+.-]*:\S+", url):
            raise ValueError("elicit_url needs a whole URL, such as https://example.com/consent.")
        self._elicit({"mode": "url", "message": message, "url": url}, key)

    def sample(
        self,
        prompt: Any,
        *,
        system: str | None = None,
        max_tokens: int = 1024,
        temperature: float | None = None,
        key: str | None = None,
    ) -> str:
        """The text that the client's model gives for a prompt: content, or a list of Message."""
        params = content.present(
            messages=[_for_sampling(turn) for turn in content.turns(prompt)],
            maxTokens=max_tokens,
            systemPrompt=system,
            temperature=temperature,
        )
        reply = self._ask("sampling/createMessage", params, key).get("content")
        texts = _strings(reply if isinstance(reply, list) else [reply], "text")
        if not texts:
            raise ToolError("The client's model gave no text.")
        return "".join(texts)

    def roots(self, *, key: str | None = None) -> list[str]:
        """The URIs of the folders that the client offers."""
        roots = self._ask("roots/list", {}, key).get("roots")
        return _strings(roots if isinstance(roots, list) else [], "uri")

    def step(self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `fn` once in this conversation, and return its recorded result on later runs.

        In an async handler, await the step if `fn` is async. The result must be JSON-able; the
        return annotation of `fn` turns it back into a model, date or Decimal.
        """
        self._stop_if_cancelled()
        return cast(T, self._steps.run(name, fn, functools.partial(fn, *args, **kwargs)))

    def detach(self) -> None:
        """In a tool with `task="manual"`, end the request here and go on as a task."""
        if not self._call._keeper:
            self._journal.halted = "detach"
            raise Unwind

    def idempotency_key(self, name: str) -> str:
        """A key to pass to another system: the same for `name` in every run of a conversation."""
        return f"{self._journal.id}-{name}"

    def _elicit(self, params: Json, key: str | None) -> Json:
        answer = self._ask("elicitation/create", params, key)
        if answer.get("action") != "accept":
            raise Declined("decline" if answer.get("action") == "decline" else "cancel")
        return answer

    def _ask(self, method: str, params: Json, key: str | None) -> Json:
        self._stop_if_cancelled()
        if self._steps.enclosing:
            raise RuntimeError(
                f"The step {self._steps.enclosing!r} asks a question, so it could not run just "
                "once. Ask before the step, and pass it the answer."
            )
        in_thread = threading.get_ident() != self._loop_thread
        in_order = in_thread or asyncio.current_task() is self._task
        return self._journal.ask({"method": method, "params": params}, key, in_order)

    def _notify(self, method: str, params: Json) -> None:
        if self._over:
            return
        if threading.get_ident() == self._loop_thread:
            self._call.notify(method, params)
            return
        self._runtime.loop.call_soon_threadsafe(self._notify, method, params)
        self._notified += 1
        if self._notified % _BURST == 0:
            caught_up = threading.Event()
            self._runtime.loop.call_soon_threadsafe(caught_up.set)
            caught_up.wait(1)

    def _stop_if_cancelled(self) -> None:
        if self._cancelled:
            raise asyncio.CancelledError

    async def _run(self, handler: Awaitable[Any]) -> Any:
        """The handler's value; or if it began to unwind, why, however it then ended."""
        assert self._task
        journal, cancellations = self._journal, self._task.cancelling()
        try:
            try:
                value = await handler
            except BaseException as error:
                # A task group may leave the count raised, so the count alone proves nothing.
                if (
                    isinstance(error, asyncio.CancelledError)
                    and self._task.cancelling() > cancellations
                ):
                    raise
                if not journal.pending and not journal.halted:
                    raise
                value = None
            if not (journal.pending or journal.halted or isinstance(value, NeedsInput)):
                return value
            await self._steps.settle()
            if journal.halted == "yield":
                raise asyncio.CancelledError
            if journal.pending:
                return NeedsInput(journal.pending, journal.state())
            if journal.halted:
                return Detached(journal.state())
            journal.own = content.jsonable(value.state)
            return NeedsInput(value.requests, journal.state())
        except asyncio.CancelledError:
            self._cancelled = True
            raise
        finally:
            self._over = True
            self._steps.cancel()


def _for_sampling(turn: Json) -> Json:
    """A model is given text, images and audio, but no resources."""
    block = turn["content"].get("resource", turn["content"])
    if "uri" not in block:
        return turn
    return {**turn, "content": {"type": "text", "text": block.get("text", block["uri"])}}


def _strings(items: list[Any], name: str) -> list[str]:
    return [one[name] for one in items if isinstance(one, dict) and isinstance(one.get(name), str)]
