"""The host's side of the conversation with one App, from its handshake to its teardown."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, Literal

from ferrule.core.limits import Limits
from ferrule.core.version import VERSION
from ferrule.inspector.apps import server_calls
from ferrule.inspector.apps.activity import LONGEST_NOTE, Activity
from ferrule.inspector.apps.page import Page
from ferrule.inspector.apps.server_calls import ServerCalls, outcome_of
from ferrule.inspector.questions import web_host
from ferrule.inspector.run import Run
from ferrule.wire import messages
from ferrule.wire.errors import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    ProtocolError,
    brief,
)
from ferrule.wire.messages import Id, Json, Malformed, Notification, Request, Response

# What the host waits for, until the App is "ready".
State = Literal["sandbox", "initialize", "initialized", "ready", "closing", "closed"]

MOST_HEIGHT = 720
MOST_HANDSHAKES = 20  # The whole result is sent after each.
_TEARDOWN_SECONDS = 3
_TEARDOWN_ID = "teardown"
_NESTING = Limits().nesting
_INITIALIZE_RESULT = {
    "protocolVersion": "2026-01-26",
    "hostInfo": {"name": "ferrule", "version": VERSION},
    "hostCapabilities": {
        "serverTools": {},
        "serverResources": {},
        "openLinks": {},
        "logging": {},
        "message": {"text": {}},
        "updateModelContext": {"text": {}, "structuredContent": {}},
        "sandbox": {"csp": {}, "permissions": {}},
    },
}


class AppHost:
    """Shows one run of a tool to its App.

    Args:
        send: Gives one message, as JSON, to the sandbox.
        changed: Called after an attribute may have changed.

    Attributes:
        height: The height in pixels that the App wants, within our limit.
    """

    def __init__(
        self,
        tool: Json,
        run: Run,
        page: Page,
        calls: ServerCalls,
        send: Callable[[str], object],
        changed: Callable[[], object],
    ) -> None:
        self.state: State = "sandbox"
        self.height = 320
        self.activity = Activity()
        self._run, self._page, self._calls = run, page, calls
        self._send_text, self._changed = send, changed
        self._context: Json = {
            "toolInfo": {"tool": tool},
            "displayMode": "inline",
            "availableDisplayModes": ["inline"],
            "platform": "web",
            "userAgent": f"ferrule/{VERSION}",
        }
        self._context_told: Json = {}
        self._handshakes = 0
        self._has_torn_down = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    def receive(self, text: str) -> None:
        """Take one message from the sandbox. It may be anything."""
        if self.state == "closed":
            return
        try:
            message = messages.parse(messages.decode(text.encode(errors="replace"), _NESTING))
        except ProtocolError as error:
            message = Malformed(None, error)
        self.activity.record("←", message)
        match message:
            case Request():
                self._on_request(message)
            case Notification():
                self._on_notification(message.method, message.params)
            case Response() if message.id == _TEARDOWN_ID and self.state == "closing":
                self._has_torn_down.set()
            case Malformed() if message.id is not None:
                self._reply(message.id, message.error)
        self._changed()

    def set_context(self, fields: Json) -> None:
        """Take the theme, the locale and the rest that only the browser knows."""
        self._context |= fields
        told = self._context_told
        news = {name: value for name, value in self._context.items() if told.get(name) != value}
        if news and self.state == "ready":
            self._context_told = dict(self._context)
            self._notify("host-context-changed", news)

    def close(self, reason: str) -> None:
        """Let the App save its work. The state becomes "closed" when it has, or is out of time."""
        if self.state == "ready":
            self.state = "closing"
            self._send(messages.request(_TEARDOWN_ID, "ui/resource-teardown", {"reason": reason}))
            self._in_background(self._await_teardown())
        elif self.state != "closing":
            self._end()

    def _on_request(self, request: Request) -> None:
        try:
            if self.state == "initialize" and request.method not in ("ui/initialize", "ping"):
                raise ProtocolError(INVALID_REQUEST, "An App must send ui/initialize first.")
            if request.method in server_calls.METHODS:
                self._in_background(self._reply_with(request.id, self._calls.start(request)))
            else:
                self._reply(request.id, self._result(request.method, request.params))
        except ProtocolError as error:
            self._reply(request.id, error)

    def _result(self, method: str, params: Json) -> Json:
        match method:
            case "ui/initialize":
                return self._initialize()
            case "ui/request-display-mode":
                return {"mode": "inline"}
            case "ui/open-link":
                url = messages.field(params, "url", str)
                if len(url) > LONGEST_NOTE or not web_host(url):
                    problem = f"A link is an http or https URL of up to {LONGEST_NOTE} characters."
                    raise ProtocolError(INVALID_PARAMS, problem)
                self.activity.notes["link"] = url
            case "ui/message":
                self.activity.note("message", params)
            case "ui/update-model-context":
                self.activity.note("context", params)
            case "ping":
                pass
            case _:
                raise ProtocolError(METHOD_NOT_FOUND, f"This host does not offer {brief(method)}.")
        return {}

    def _initialize(self) -> Json:
        """A page that reloads itself does this again."""
        self._handshakes += 1
        if self.state == "closing" or self._handshakes > MOST_HANDSHAKES:
            raise ProtocolError(INVALID_REQUEST, "The App cannot start again in this frame.")
        self.state = "initialized"
        self._drop_replies()
        self._context_told = dict(self._context)
        return _INITIALIZE_RESULT | {"hostContext": self._context}

    def _on_notification(self, method: str, params: Json) -> None:
        match method:
            case "ui/notifications/sandbox-proxy-ready" if self.state == "sandbox":
                self.state = "initialize"
                self._notify("sandbox-resource-ready", {"html": self._page.html})
            case "ui/notifications/initialized" if self.state == "initialized":
                self.state = "ready"
                self.set_context({})
                self._notify("tool-input", {"arguments": self._run.params.get("arguments", {})})
                self._in_background(self._deliver_outcome())
            case "ui/notifications/size-changed" if type(params.get("height")) in (int, float):
                self.height = round(min(max(params["height"], 0), MOST_HEIGHT))
            case "ui/notifications/request-teardown":
                self.close("The App asked to be closed.")
            case "notifications/cancelled":
                self._calls.cancel(params.get("requestId"))

    async def _deliver_outcome(self) -> None:
        await self._run.wait()
        outcome = outcome_of(self._run)
        if isinstance(outcome, ProtocolError):
            self._notify("tool-cancelled", {"reason": outcome.message})
        else:
            self._notify("tool-result", outcome)

    async def _reply_with(self, id: Id, run: Run) -> None:
        await run.wait()
        self._reply(id, outcome_of(run))

    async def _await_teardown(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._has_torn_down.wait(), _TEARDOWN_SECONDS)
        self._end()

    def _end(self) -> None:
        self.state = "closed"
        self._drop_replies()
        self._changed()

    def _drop_replies(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _notify(self, name: str, params: Json) -> None:
        self._send(messages.notification(f"ui/notifications/{name}", params))

    def _reply(self, id: Id, outcome: Json | ProtocolError) -> None:
        self._send(messages.response(id, outcome))

    def _send(self, message: Json) -> None:
        self._send_text(messages.encode(message).decode())
        self.activity.record("→", messages.parse(message))
        self._changed()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
