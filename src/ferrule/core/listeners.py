"""The open `subscriptions/listen` calls, for middleware that has changes of its own to tell."""

import contextlib
from collections.abc import Iterator

from ferrule.core.call import Call
from ferrule.wire import messages
from ferrule.wire.messages import Json


class Listeners:
    def __init__(self) -> None:
        # Each call, and what the handler further in has agreed to tell it.
        self._open: dict[int, tuple[Call, Json]] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def __iter__(self) -> Iterator[tuple[Call, Json]]:
        return iter(list(self._open.values()))

    @contextlib.contextmanager
    def joined(self, call: Call) -> Iterator[None]:
        notify, agreed = call.notify, Json()

        def note_acknowledgement(method: str, params: Json) -> None:
            if method == messages.ACKNOWLEDGED:
                agreed.update(params["notifications"])
            notify(method, params)

        call.notify = note_acknowledgement
        self._open[id(agreed)] = call, agreed
        try:
            yield
        finally:
            del self._open[id(agreed)]
