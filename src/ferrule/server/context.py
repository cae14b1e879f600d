"""A handler's view of its call."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast, overload

from ferrule.core.call import Call
from ferrule.core.caller import Caller
from ferrule.core.errors import Declined, ToolError
from ferrule.core.journal import Unwind
from ferrule.server import content
from ferrule.server.invocation import Invocation
from ferrule.server.validation import Invalid
from ferrule.wire.messages import LOG_LEVELS, Json, progress_token

P = ParamSpec("P")
T = TypeVar("T")


class Context:
    """Given to a handler that has a parameter of this type. Works from `def` and `async def`.

    A question (`elicit`, `elicit_url`, `sample` or `roots`) ends the run. When the answer comes,
    the handler starts again from its first line. Put whatever must happen only once in a `step`.
    """

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._call = invocation.call
        self._journal = invocation.journal

    @property
    def caller(self) -> Caller:
        """Who is calling."""
        return self._call.caller

    @property
    def state(self) -> Any:
        """What the server's lifespan yielded."""
        return self._invocation.state

    @property
    def call(self) -> Call:
        """The call itself, for its headers and capabilities, or to use `NeedsInput` directly."""
        return dataclasses.replace(self._call, state=self._journal.own)

    @property
    def cancelled(self) -> bool:
        """Whether the call was cancelled. A long `def` handler should check this now and then."""
        return self._invocation.is_cancelled

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Report progress, if the caller asked for it.

        Args:
            done: How much is done. Nothing is sent unless it has grown.
            total: How much there is to do, if that is known.
            message: A short text for the user.
        """
        self._invocation.stop_if_cancelled()
        if type(done) is not int:
            done = float(done)
        token = progress_token(self._call.params)
        if token is None or not self._journal.progress < done < math.inf:
            return
        self._journal.progress = done
        if total is not None and type(total) is not int:
            total = float(total) if math.isfinite(total) else None
        if message is not None:
            message = str(message)
        params = content.present(progressToken=token, progress=done, total=total, message=message)
        self._invocation.notify("notifications/progress", params)

    def log(self, message: Any, level: str = "info", *, logger: str | None = None) -> None:
        """Send a message to the caller's log, if the caller listens at that level.

        Args:
            message: Text, or any value that has a JSON form.
            level: "debug", "info", "notice", "warning", "error", "critical", "alert" or
                "emergency".
            logger: A name for the part of the server that logs.
        """
        self._invocation.stop_if_cancelled()
        if level not in LOG_LEVELS:
            raise ValueError(f"The log level {level!r} is not one of {', '.join(LOG_LEVELS)}.")
        wanted = self._call.log_level
        if wanted and LOG_LEVELS.index(level) >= LOG_LEVELS.index(wanted):
            params = content.present(level=level, logger=logger)
            params["data"] = content.jsonable(message)
            self._invocation.notify("notifications/message", params)

    @overload
    def elicit(self, message: str, kind: type[T], *, key: str | None = None) -> T: ...
    @overload
    def elicit(self, message: str, kind: Any = str, *, key: str | None = None) -> Any: ...
    def elicit(self, message: str, kind: Any = str, *, key: str | None = None) -> Any:
        """Ask the user for a value (elicitation), and return the answer.

        Args:
            message: The question.
            kind: A scalar type, a `Literal`, an enum, a flat model, or a form's JSON Schema.
            key: The question's name on the wire. A client may answer a named question in advance.

        Raises:
            Declined: The user declined or cancelled.
        """
        from ferrule.server.forms import form_for

        form = form_for(kind)
        params = {"mode": "form", "message": message, "requestedSchema": form.schema}
        answer = self._elicit(params, key)
        try:
            return form.read(answer.get("content") or {})
        except Invalid as error:
            raise ToolError(f"The answer to {message!r} does not fit its form: {error}") from None

    def elicit_url(self, message: str, url: str, *, key: str | None = None) -> None:
        """Ask the user to open a page. This returns when they agree, not when they are done there.

        Args:
            message: Why they should open it.
            url: The page's whole URL.
            key: The question's name on the wire.

        Raises:
            Declined: The user declined or cancelled.
        """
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
        """Ask the client's model (sampling), and return the text of its reply.

        Args:
            prompt: Text or other content, a `Message`, or a list of them.
            system: The system prompt.
            max_tokens: The most tokens that the reply may have.
            temperature: The model's temperature, if the client should not choose it.
            key: The request's name on the wire.
        """
        params = content.present(
            messages=[_for_sampling(turn) for turn in content.turns(prompt)],
            maxTokens=max_tokens,
            systemPrompt=system,
            temperature=temperature,
        )
        reply = self._invocation.ask("sampling/createMessage", params, key).get("content")
        blocks = reply if isinstance(reply, list) else [reply]
        texts = _strings(blocks, "text")
        if not texts:
            raise ToolError("The client's model gave no text.")
        return "".join(texts)

    def roots(self, *, key: str | None = None) -> list[str]:
        """Ask the client which folders it offers, and return their URIs.

        Args:
            key: The request's name on the wire.
        """
        roots = self._invocation.ask("roots/list", {}, key).get("roots")
        return _strings(roots, "uri") if isinstance(roots, list) else []

    def step(self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a function once. Later runs of the same call get its recorded result.

        In an async handler, await the step if `fn` is async.

        Args:
            name: The step's name. A loop may repeat it, but concurrent tasks may not share it.
            fn: The function. Its result must have a JSON form. Its return annotation turns that
                back into a model, a date or a `Decimal`.
            *args: Passed to `fn`.
            **kwargs: Passed to `fn`.
        """
        self._invocation.stop_if_cancelled()
        work = functools.partial(fn, *args, **kwargs)
        if self._invocation.check_step:
            self._invocation.check_step(name, work)
        return cast(T, self._invocation.steps.run(name, fn, work))

    def detach(self) -> None:
        """In a tool with `task="manual"`, end the request here and go on as a task.

        The function then runs again from its first line, and this time `detach` does nothing.
        """
        if not self._invocation.is_task:
            self._journal.halted = "detach"
            raise Unwind

    def idempotency_key(self, name: str) -> str:
        """Return a key with which another system can refuse to do the same thing twice.

        Args:
            name: What the key is for. A name gives the same key in every run of this call.
        """
        return f"{self._journal.id}-{name}"

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            from ferrule.server import porting

            return porting.context_attribute(self, name)

        def __class_getitem__(cls, types):
            return cls  # The official SDK's Context is generic.

    def _elicit(self, params: Json, key: str | None) -> Json:
        answer = self._invocation.ask("elicitation/create", params, key)
        action = answer.get("action")
        if action == "accept":
            return answer
        raise Declined("decline" if action == "decline" else "cancel")


def _for_sampling(turn: Json) -> Json:
    """A model is given text, images and audio, but no resources."""
    block = turn["content"].get("resource", turn["content"])
    if "uri" not in block:
        return turn
    return {**turn, "content": {"type": "text", "text": block.get("text", block["uri"])}}


def _strings(items: list[Any], name: str) -> list[str]:
    return [one[name] for one in items if isinstance(one, dict) and isinstance(one.get(name), str)]
