"""One stdio connection, kept whole while the workers behind it come and go."""

import contextlib
from collections.abc import Callable

from ferrule.core.limits import Limits
from ferrule.wire import messages
from ferrule.wire.errors import UNAVAILABLE, ProtocolError
from ferrule.wire.messages import Id, Json, Notification, Request, Response

# Requests that shape a legacy session, and those that the next worker can safely be sent again.
_LASTING = ("initialize", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
_REPEATABLE = (*_LASTING, "server/discover", messages.LISTEN)


class Relay:
    def __init__(self, to_host: Callable[[bytes], object]) -> None:
        self._to_host = to_host
        self._unanswered: dict[Id | None, tuple[Request, bytes]] = {}
        # What a new worker must be told of the session, as methods and params.
        self.history: list[tuple[str, Json]] = []

    def from_host(self, line: bytes) -> None:
        message = _parse(line)
        if isinstance(message, Request):
            self._unanswered[message.id] = message, line
        elif isinstance(message, Notification) and message.method == messages.CANCELLED:
            with contextlib.suppress(TypeError):
                self._unanswered.pop(message.params.get("requestId"), None)

    def from_worker(self, line: bytes) -> None:
        message = _parse(line)
        if isinstance(message, Response) and message.id in self._unanswered:
            request, _ = self._unanswered[message.id]
            if request.method == messages.LISTEN and isinstance(message.outcome, dict):
                return  # The worker is going, and the next one takes the subscription over.
            del self._unanswered[message.id]
            if request.method in _LASTING and isinstance(message.outcome, dict):
                self.history.append((request.method, request.params))
        elif isinstance(message, Notification) and message.method == messages.CANCELLED:
            ended = message.params["requestId"]
            if ended in self._unanswered:
                return
        self._to_host(line)

    def worker_ended(self) -> list[bytes]:
        """Fail what may have run, and return the lines to send to the next worker."""
        lost = ProtocolError(UNAVAILABLE, "The server stopped before it answered. See its log.")
        for id, (request, _) in list(self._unanswered.items()):
            if request.method not in _REPEATABLE:
                del self._unanswered[id]
                self._to_host(messages.encode(messages.response(id, lost)) + b"\n")
        return [line for _, line in self._unanswered.values()]


def _parse(line: bytes) -> messages.Message | None:
    with contextlib.suppress(ProtocolError):
        return messages.parse(messages.decode(line, Limits().nesting))
    return None
