"""Receiving requests' bodies, each by a deadline and all within one memory budget."""

import asyncio
import logging
import math

from ferrule.core.limits import Limits
from ferrule.transport.http.request import HttpRequest, Refusal
from ferrule.wire import messages
from ferrule.wire.errors import UNAVAILABLE

log = logging.getLogger("ferrule")

# A body up to this size is outside the budget, so that large ones cannot hold it up.
_SMALL_BYTES = 64 * 1024
# Each time that this much arrives, the deadline moves by a second.
_BYTES_PER_SECOND = 1024
# An upload that has fallen this far behind gives its memory up to one that waits.
_STALLED_SECONDS = 2
_CHECK_SECONDS = 0.25
_WARN_EVERY_SECONDS = 60


class Bodies:
    """Receives the bodies of one endpoint's requests.

    A large body reserves its whole size before it is read further. Reserving piece by piece could
    fill the budget with halves, of which none can finish.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._free = max(limits.upload_bytes, limits.message_bytes)
        # An upload is known by its deadline. Both tables hold its size.
        self._reserved: dict[asyncio.Timeout, int] = {}
        self._waiting: dict[asyncio.Timeout, tuple[int, asyncio.Event]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._warned_at = -math.inf

    async def read(self, request: HttpRequest) -> bytes:
        """The whole body. Raises Refusal if it is too large, too slow or cut short."""
        size = self._limits.message_bytes
        if request.body is not None and len(request.body) <= size:
            return request.body
        content_length = request.headers.get(b"content-length", b"")
        if content_length.isdigit():
            size = int(content_length[:20])
        if request.body is not None or size > self._limits.message_bytes:
            raise self._too_large()
        upload = asyncio.timeout(self._limits.request_seconds)
        body = bytearray()
        try:
            async with upload:
                while True:
                    part, is_last = await request.read()
                    body += part
                    if len(body) > self._limits.message_bytes:
                        raise self._too_large()
                    if is_last:
                        return bytes(body)
                    self._extend(upload, len(part) / _BYTES_PER_SECOND)
                    if len(body) > _SMALL_BYTES and upload not in self._reserved:
                        await self._reserve(upload, size)
        except TimeoutError:
            raise (self._busy() if upload in self._waiting else self._too_slow()) from None
        finally:
            self._release(upload)

    def _extend(self, upload: asyncio.Timeout, seconds: float) -> None:
        """Move a deadline, but never further from now than it was at the start."""
        if not upload.expired():
            latest = asyncio.get_running_loop().time() + self._limits.request_seconds
            upload.reschedule(min(latest, _deadline(upload) + seconds))

    async def _reserve(self, upload: asyncio.Timeout, size: int) -> None:
        admitted = asyncio.Event()
        self._waiting[upload] = size, admitted
        self._admit()
        await admitted.wait()

    def _release(self, upload: asyncio.Timeout) -> None:
        self._waiting.pop(upload, None)
        if upload in self._reserved:
            self._free += self._reserved.pop(upload)
            self._admit()

    def _admit(self) -> None:
        """Let in the waiting uploads that fit, the smallest first."""
        for upload, (size, admitted) in sorted(self._waiting.items(), key=lambda one: one[1][0]):
            if size > self._free:
                break
            del self._waiting[upload]
            self._free -= size
            self._reserved[upload] = size
            self._extend(upload, math.inf)  # The wait was not the client's fault.
            admitted.set()
        if self._waiting and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._end_stalled)

    def _end_stalled(self) -> None:
        """End as many stalled uploads as the waiting ones need, the longest stalled first."""
        self._timer = None
        now = asyncio.get_running_loop().time()
        needed = sum(size for size, _ in self._waiting.values()) - self._free
        if needed > 0 and now > self._warned_at + _WARN_EVERY_SECONDS:
            self._warned_at = now
            log.warning("Uploads have filled limits.upload_bytes, so further large ones wait")
        stalled_before = now + self._limits.request_seconds - _STALLED_SECONDS
        for upload in sorted(self._reserved, key=_deadline):
            if needed <= 0 or _deadline(upload) > stalled_before:
                break
            needed -= self._reserved[upload]
            if not upload.expired():
                upload.reschedule(now)
        self._admit()

    def _too_large(self) -> Refusal:
        return Refusal(413, messages.too_large(self._limits.message_bytes).message)

    def _too_slow(self) -> Refusal:
        return Refusal(
            408,
            "The request's body stopped, or came too slowly. Send it again without pauses, or "
            "raise limits.request_seconds and limits.upload_bytes.",
        )

    def _busy(self) -> Refusal:
        return Refusal(
            503,
            "The server is busy with other uploads, and did not run this request. "
            "Try again shortly, or raise limits.upload_bytes.",
            UNAVAILABLE,
        )


def _deadline(upload: asyncio.Timeout) -> float:
    return upload.when() or math.inf
