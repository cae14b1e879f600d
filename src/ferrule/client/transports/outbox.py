"""The messages on their way to a subprocess's stdin."""

import asyncio
import contextvars
import time
from collections import OrderedDict
from typing import NamedTuple

from ferrule.client.errors import TransportError, copy_of
from ferrule.client.pending_request import PendingRequest
from ferrule.client.trace import Trace

# Batches are small, so that the server can work while the client makes the next messages.
_BATCH_MESSAGES = 8
_BATCH_BYTES = 64 * 1024
_IDLE_SECONDS = 0.002

# The end of a message's wait. Its result is None if the message was sent, or else the error.
_Ending = asyncio.Future[BaseException | None]


class _Message(NamedTuple):
    data: bytes
    pending: PendingRequest
    # The trace function must see the sender's context variables.
    context: contextvars.Context


class Outbox:
    """Writes messages in order, while the pipe has room. Small ones are written together."""

    def __init__(self, pipe: asyncio.WriteTransport, trace: Trace | None) -> None:
        self._pipe = pipe
        self._trace = trace
        self._loop = asyncio.get_running_loop()
        # Not a lock, which would let only one message pass in each turn of the event loop.
        self._waiting = OrderedDict[_Ending, _Message]()
        self._batch: list[bytes] = []
        self._batch_bytes = 0
        self._last_flush = 0.0
        self._is_full = False
        self._is_stopped = False

    async def put(self, data: bytes, pending: PendingRequest) -> None:
        """Wait for room, and send a message."""
        if not self._waiting:
            is_idle = time.monotonic() - self._last_flush > _IDLE_SECONDS
            if self._can_write() and not is_idle:
                self._add_to_batch(data)
                return
            # Two turns let the loop notice a server that died while the program was busy.
            self._loop.call_soon(self._loop.call_soon, self._send_waiting)
        ending: _Ending = self._loop.create_future()
        self._waiting[ending] = _Message(data, pending, contextvars.copy_context())
        pending.is_queued = True
        try:
            error = await ending
        finally:
            self._waiting.pop(ending, None)
        if error is not None:
            raise error

    def pause(self) -> None:
        """Hold messages back, because the pipe is full."""
        self._is_full = True

    def resume(self) -> None:
        """Send what has waited, now that the pipe has room."""
        self._is_full = False
        self._loop.call_soon(self._send_waiting)

    def stop(self) -> None:
        """Hold all messages back from now on."""
        self._is_stopped = True

    def fail(self, error: TransportError) -> None:
        """Stop, and fail every message that is held back."""
        self.stop()
        for ending in self._waiting:
            if not ending.done():
                ending.set_result(copy_of(error, may_have_run=False))

    def close(self) -> None:
        """Write what was accepted, and close the pipe."""
        self._flush()
        self._pipe.close()

    def _can_write(self) -> bool:
        return not (self._is_full or self._is_stopped or self._pipe.is_closing())

    def _send_waiting(self) -> None:
        while self._waiting and self._can_write():
            ending, message = self._waiting.popitem(last=False)
            # An aborted request is cancelled in a moment, and its error says that it was not sent.
            if ending.done() or message.pending.is_aborted:
                continue
            error = self._try_to_send(message)
            if not ending.done():  # The trace function may have cancelled the call.
                ending.set_result(error)

    def _try_to_send(self, message: _Message) -> BaseException | None:
        try:
            message.context.run(self._add_to_batch, message.data)
        except BaseException as error:  # The trace function failed, and `put` raises its error.
            return error
        message.pending.is_queued = False
        return None

    def _add_to_batch(self, data: bytes) -> None:
        if self._trace:
            self._trace.data("client", data)
        if not self._batch:
            self._loop.call_soon(self._flush)
        self._batch.append(data)
        self._batch_bytes += len(data)
        if len(self._batch) >= _BATCH_MESSAGES or self._batch_bytes > _BATCH_BYTES:
            self._flush()  # Now, so that the next message sees whether the pipe is full.

    def _flush(self) -> None:
        if self._batch and not self._pipe.is_closing():
            self._pipe.write(b"\n".join([*self._batch, b""]))
        self._batch.clear()
        self._batch_bytes = 0
        self._last_flush = time.monotonic()
