"""Keeping a watchdog process, which kills this process's children if it dies.

The watchdog hears of each child over a socket. The system closes that socket however this
process ends, even by `kill -9`. The watchdog's own code is in `processes.py`.
"""

import contextlib
import importlib.util
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

from ferrule.core import processes

log = logging.getLogger("ferrule")

_SEND_SECONDS = 5
_MOST_FAILED_STARTS = 3


class Watchdog:
    """It starts with the first child, and is replaced if it dies. Any thread may use it."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._after_fork)

    def starting(self, mark: str) -> None:
        """A child with this mark is about to start."""
        self._record(mark, f"starting {mark}\n")

    def started(self, mark: str, pid: int, grace: float) -> None:
        """It has started. If this process dies, it has `grace` seconds to exit by itself."""
        self._record(mark, f"started {mark} {pid} {grace}\n")

    def ended(self, mark: str) -> None:
        """Nothing is left of it."""
        with self._lock:
            self._children.pop(mark, None)
            self._send(f"ended {mark}\n")

    def _reset(self) -> None:
        self._lock = threading.Lock()
        # The last line about each child, for a new watchdog.
        self._children: dict[str, str] = {}
        self._socket: socket.socket | None = None
        self._pid: int | None = None
        self._failed_starts = 0

    def _after_fork(self) -> None:
        # An open copy of the socket would hide the parent's death.
        if self._socket:
            self._socket.close()
        self._reset()

    def _record(self, mark: str, line: str) -> None:
        with self._lock:
            self._children[mark] = line
            if self._socket:
                self._send(line)
            else:
                self._start()

    def _send(self, text: str) -> None:
        if not self._socket:
            return
        try:
            self._socket.sendall(text.encode())
        except OSError as error:
            # One that has stopped reading is replaced, like one that has died.
            if isinstance(error, TimeoutError) and self._pid:
                with contextlib.suppress(OSError):
                    os.kill(self._pid, signal.SIGKILL)

    def _start(self) -> None:
        # In a frozen application, `sys.executable` is not Python.
        if getattr(sys, "frozen", False) or self._failed_starts >= _MOST_FAILED_STARTS:
            return
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                launcher = subprocess.Popen(
                    [sys.executable or "", "-S", "-P", processes.__file__, _psutil_folder()],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
        except OSError as error:
            ours.close()
            self._failed_starts += 1
            _warn(str(error))
            return
        ours.settimeout(_SEND_SECONDS)
        self._socket = ours
        threading.Thread(
            target=self._follow, args=(launcher, ours), name="ferrule-watchdog", daemon=True
        ).start()
        self._send("".join(self._children.values()))

    def _follow(self, launcher: subprocess.Popen[bytes], ours: socket.socket) -> None:
        status = launcher.wait()
        greeting = _receive(ours)
        if greeting.strip().isdigit():
            self._pid = int(greeting)
        while _receive(ours):
            pass
        with self._lock:
            ours.close()
            self._failed_starts = 0 if self._pid else self._failed_starts + 1
            self._socket = self._pid = None
            if self._failed_starts == _MOST_FAILED_STARTS:
                _warn(f"{sys.executable} exited with code {status}")
            elif self._children:
                self._start()


def _receive(source: socket.socket) -> bytes:
    """The next bytes, however long they take. Empty once the other end has gone."""
    while True:
        try:
            return source.recv(64)
        except TimeoutError:
            continue
        except OSError:
            return b""


def _psutil_folder() -> str:
    spec = importlib.util.find_spec("psutil")
    return str(Path(spec.origin).parents[1]) if spec and spec.origin else ""


def _warn(cause: str) -> None:
    log.warning(
        "The watchdog process cannot start (%s). If this process is killed, its subprocesses "
        "will keep running. Check that sys.executable is Python, and the limit on processes.",
        cause,
    )


WATCHDOG = Watchdog()
