"""The stdio transport.

Two threads do the blocking reads and writes, which works alike for pipes, files and terminals
on every platform.
"""

import asyncio
import contextlib
import functools
import os
import queue
import signal
import sys
import threading

from ferrule.core.console import STOP_SIGNALS
from ferrule.core.current import STDIO
from ferrule.transport.connection import Connection
from ferrule.transport.service import Service
from ferrule.wire import messages
from ferrule.wire.framing import Lines

_CHUNK = 64 * 1024


@functools.cache
def claim() -> tuple[int, int]:
    """Keep stdin and stdout for the wire. Prints and child processes get stderr and no input."""
    wire = os.dup(0), os.dup(1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout.flush()  # What was printed but is still buffered now goes to stderr too.
    sys.stdout = sys.stderr
    return wire


async def serve(service: Service, is_relayed: bool) -> None:
    """Serve until stdin ends or a signal comes, then let running calls finish.

    A supervisor that relays the connection first sends one line with the session's history.
    """
    loop, limits = asyncio.get_running_loop(), service.limits
    source, sink = claim()
    stop = asyncio.Event()
    output = _Output(sink, limits.queued_bytes, stop)
    connection = Connection(service, output.offer, output.put, channel=STDIO)
    lines = Lines(limits.message_bytes)
    turns = threading.Semaphore(2)

    def take(chunk: bytes) -> None:
        nonlocal is_relayed
        turns.release()
        for line in lines.feed(chunk or b"\n"):
            if line is None:
                connection.refuse(None, messages.too_large(limits.message_bytes))
            elif is_relayed:
                is_relayed = False
                connection.resume(messages.restore(line))
            else:
                connection.receive_line(line)
        if not chunk:
            connection.hang_up()
            stop.set()

    def read() -> None:
        chunk = b"not yet ended"
        while chunk and turns.acquire() and output.has_room.wait():
            try:
                chunk = os.read(source, _CHUNK)
            except OSError:
                chunk = b""
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(take, chunk)

    def interrupt() -> None:
        if service.draining:
            os._exit(130)  # Asked twice: the user does not want to wait.
        service.draining = True
        stop.set()

    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(interrupt))
    threading.Thread(target=read, name="ferrule-stdin", daemon=True).start()
    await stop.wait()
    # Hosts kill a server soon after they close its input.
    service.registry.begin_closing(seconds=1)
    await connection.close(limits.drain_seconds)
    await output.close(limits.drain_seconds)


class _Output:
    """Everything written in one turn of the loop goes out in one system call."""

    def __init__(self, fd: int, limit: int, broken: asyncio.Event) -> None:
        self._fd = fd
        self._limit = limit
        self._broken = broken
        self._loop = asyncio.get_running_loop()
        self._batch: list[bytes] = []
        self._chunks: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        # Each count has one writer, so neither needs a lock.
        self._queued = self._written = 0
        self._finished = asyncio.Event()
        # Replies are never dropped, so a client that does not read is not read from either.
        self.has_room = threading.Event()
        self.has_room.set()
        threading.Thread(target=self._write, name="ferrule-stdout", daemon=True).start()

    def offer(self, data: bytes) -> bool:
        if has_room := self._queued - self._written < self._limit:
            self.put(data)
        return has_room

    def put(self, data: bytes) -> None:
        if not self._batch:
            self._loop.call_soon(self._flush)
        self._batch.append(data)
        self._queued += len(data) + 1

    async def close(self, seconds: float) -> None:
        self._flush()
        self._chunks.put(None)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._finished.wait(), seconds)

    def _flush(self) -> None:
        if self._batch:
            if self._queued - self._written >= self._limit:
                self.has_room.clear()
            self._chunks.put(b"\n".join([*self._batch, b""]))
            self._batch.clear()

    def _write(self) -> None:
        with contextlib.suppress(OSError):  # The client has gone.
            while (chunk := self._chunks.get()) is not None:
                rest = memoryview(chunk)
                while rest:
                    rest = rest[os.write(self._fd, rest) :]
                self._written += len(chunk)
                if not self.has_room.is_set() and self._queued - self._written < self._limit:
                    self.has_room.set()
        for event in (self._broken, self._finished):
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(event.set)
