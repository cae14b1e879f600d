"""The user's callbacks, which may be plain or async."""

import asyncio
import inspect
import os
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ferrule.client.link import unsupported_request
from ferrule.client.results import Item
from ferrule.core.call import Call
from ferrule.core.errors import Declined
from ferrule.wire.errors import INVALID_PARAMS, ProtocolError
from ferrule.wire.messages import Json

Root = str | os.PathLike[str]
Roots = Iterable[Root] | Callable[[], Any]

_USER_REJECTED = -1
_MOST_BEHIND = 10_000


@dataclass(frozen=True)
class RequestHandler:
    """Answers a server's elicitation, sampling and roots requests with callbacks."""

    on_elicit: Callable[[Item], Any] | None
    on_sample: Callable[[Item], Any] | None
    roots: Roots | None

    def capabilities(self) -> Json:
        """The capabilities to declare: one for each callback that was given."""
        offered: dict[str, tuple[object, Json]] = {
            "elicitation": (self.on_elicit, {"form": {}, "url": {}}),
            "sampling": (self.on_sample, {}),
            "roots": (self.roots, {}),
        }
        return {name: parts for name, (given, parts) in offered.items() if given is not None}

    async def ask(self, method: str, params: Json, call: Call | None = None) -> Json:
        """The result for one request from the server."""
        if method == "elicitation/create" and self.on_elicit:
            if params.get("mode", "form") not in ("form", "url"):
                raise ProtocolError(INVALID_PARAMS, "Elicitation mode must be form or url.")
            try:
                return _elicited(await awaited(self.on_elicit(Item(params))), params)
            except Declined as refusal:
                return {"action": refusal.action}
        if method == "sampling/createMessage" and self.on_sample:
            if "tools" in params or "toolChoice" in params:
                raise ProtocolError(INVALID_PARAMS, "Sampling with tools is not supported.")
            return _sampled(await awaited(self.on_sample(Item(params))))
        if method == "roots/list" and self.roots is not None:
            roots = await awaited(self.roots()) if callable(self.roots) else self.roots
            return {"roots": [{"uri": root_uri(root)} for root in roots]}
        raise unsupported_request(method)


class CallbackQueue:
    """Runs callbacks for notifications, the async ones one after another."""

    def __init__(self, on_error: Callable[[Exception], None] | None = None) -> None:
        self._queue: deque[tuple[Callable[..., Any], tuple[Any, ...]]] = deque(maxlen=_MOST_BEHIND)
        self._on_error = on_error
        self.task: asyncio.Task[None] | None = None

    def call(self, callback: Callable[..., Any], *arguments: Any) -> None:
        """Run a callback now, or queue it behind an async one that is still running."""
        if self.task and not self.task.done():
            self._queue.append((callback, arguments))
            return
        if self.task and not self.task.cancelled():
            error = self.task.exception()
            if error:
                raise error
        value = callback(*arguments)
        if inspect.isawaitable(value):
            self.task = asyncio.create_task(self._run(value))

    async def _run(self, first: Awaitable[Any]) -> None:
        self._queue.appendleft((lambda: first, ()))
        while self._queue:
            callback, arguments = self._queue.popleft()
            try:
                await awaited(callback(*arguments))
            except Exception as error:
                if not self._on_error:
                    raise
                self._on_error(error)


async def awaited(value: Any) -> Any:
    """The result of a callback that may be plain or async."""
    return await value if inspect.isawaitable(value) else value


def _elicited(answer: Any, params: Json) -> Json:
    if params.get("mode") == "url":
        return {"action": "accept" if answer else "decline"}
    if answer is None:
        return {"action": "decline"}
    schema = params.get("requestedSchema")
    fields = schema.get("properties") if isinstance(schema, dict) else None
    fields = fields if isinstance(fields, dict) else {}
    if not isinstance(answer, dict):
        if len(fields) != 1:
            raise TypeError(f"on_elicit must return a dict with the fields {', '.join(fields)}.")
        answer = dict.fromkeys(fields, answer)
    defaults = {
        name: one["default"]
        for name, one in fields.items()
        if isinstance(one, dict) and "default" in one
    }
    return {"action": "accept", "content": defaults | answer}


def _sampled(answer: Any) -> Json:
    if answer is None:
        raise ProtocolError(_USER_REJECTED, "The user refused the sampling request.")
    given = {"content": {"type": "text", "text": answer}} if isinstance(answer, str) else answer
    return {"role": "assistant", "model": "unknown", **given}


def root_uri(root: Root) -> str:
    """The `file://` URI of a root."""
    if not isinstance(root, str) or "://" not in root:
        return Path(root).resolve().as_uri()
    if not root.startswith("file://"):
        raise ValueError(f"A root is a path or a file:// URI, not {root!r}.")
    return root
