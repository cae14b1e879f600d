"""The messages on their way to a subprocess's stdin."""

import asyncio
import time
from collections import OrderedDict

from ferrule.client.pending_request import PendingRequest
from ferrule.client.trace import Trace

# Few enough that the server can begin with them while the next ones are made.
_BATCH_MESSAGES = 8
_BATCH_BYTES = 64 * 1024
_IDLE_SECONDS = 0.002


class Outbox:
    """Writes messages in order, while the pipe has room. Small ones are written together."""

    def __init__(self, pipe: asyncio.WriteTransport, trace: Trace | None) -> None:
        self._pipe = pipe
        self._trace = trace
        self._loop = asyncio.get_running_loop()
        # Not a lock, which would let only one message pass in each turn of the event loop.
        self._waiting = OrderedDict[asyncio.Future[bool], tuple[bytes, PendingRequest]]()
        self._batch: list[bytes] = []
        self._batch_bytes = 0
        self._last_write = 0.0
        self._is_full = False
        self._is_stopped = False

    async def put(self, data: bytes, pending: PendingRequest) -> bool:
        """Wait for room, and send a message. False if `give_up` came first."""
        is_idle = time.monotonic() - self._last_write > _IDLE_SECONDS
        if not self._waiting:
            if self._can_write() and not is_idle:
                self._add_to_batch(data)
                return True
            # Two turns let the loop notice a server that died while the program was busy.
            self._loop.call_soon(self._loop.call_soon, self._send_waiting)
        is_sent: asyncio.Future[bool] = self._loop.create_future()
        self._waiting[is_sent] = data, pending
        pending.is_queued = True
        try:
            return await is_sent
        finally:
            self._waiting.pop(is_sent, None)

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

    def give_up(self) -> None:
        """End the wait of every message that is held back."""
        for is_sent in self._waiting:
            if not is_sent.done():
                is_sent.set_result(False)

    def close(self) -> None:
        """Write what was accepted, and close the pipe."""
        self._flush()
        self._pipe.close()

    def _can_write(self) -> bool:
        return not (self._is_full or self._is_stopped or self._pipe.is_closing())

    def _send_waiting(self) -> None:
        while self._waiting and self._can_write():
            is_sent, (data, pending) = self._waiting.popitem(last=False)
            # An aborted request is cancelled in a moment, and its error says that it was not sent.
            if is_sent.done() or pending.is_aborted:
                continue
            try:
                self._add_to_batch(data)
            except Exception as error:  # From the user's trace function.
                is_sent.set_exception(error)
            else:
                pending.is_queued = False
                is_sent.set_result(True)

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
        self._last_write = time.monotonic()
