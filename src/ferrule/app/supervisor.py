"""Several workers on one socket, restarted when they die or when the source changes."""

import contextlib
import json
import logging
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ferrule.app import worker

log = logging.getLogger("ferrule")
Process = subprocess.Popen[bytes]


class Supervisor:
    """Threads only report events; `run` alone acts on them. With no listener it relays stdio."""

    def __init__(self, count: int, listener: socket.socket | None, watched: list[Path]) -> None:
        self._count = count
        self._listener = listener
        self._watched = watched
        self._events: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._workers: set[Process] = set()
        self._ready: set[Process] = set()
        self._handshake: dict[str, Any] | None = None
        self._held: list[bytes] = []
        self._stop_watching = threading.Event()

    def run(self, url: str | None) -> int:
        """Returns the exit status."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self._events.put(("stop", None)))
        watcher = _thread(self._watch) if self._watched else None
        if not self._listener:
            _thread(self._read_stdin)
        try:
            return self._supervise(url)
        finally:
            if self._listener:
                self._listener.close()  # New connections must be refused, not left to wait.
            self._stop_workers()
            self._stop_watching.set()
            if watcher:
                watcher.join()

    def _supervise(self, url: str | None) -> int:
        started = False
        self._fill()
        while True:
            match self._events.get():
                case "stop", _:
                    return 0
                case "line", line:
                    self._relay(line)
                case "change", path:
                    log.info("%s changed; reloading", path)
                    self._stop_workers()
                    self._fill()
                case "ready", process if process in self._workers:
                    self._ready.add(process)
                    if len(self._ready) == self._count:
                        started = True
                        log.info("Serving on %s with %d worker(s)", url, self._count)
                    self._fill()
                case "exit", process if process in self._workers:
                    self._workers.remove(process)
                    if process in self._ready or (started and not self._watched):
                        log.error("A worker ended with status %d; replacing it", process.returncode)
                        self._ready.discard(process)
                        self._later("retry")
                    elif self._watched:
                        log.error("The server stopped; waiting for a file to change")
                    else:
                        return int(process.returncode) if process.returncode > 0 else 1
                case "retry", _:
                    self._fill()

    def _fill(self) -> None:
        # The first goes alone, so that a mistake is reported once and not by every worker.
        while len(self._workers) < (self._count if self._ready else 1):
            self._workers.add(self._spawn())
        held, self._held = self._held, []
        for line in held:
            self._relay(line)

    def _spawn(self) -> Process:
        listener = self._listener
        fd = listener.fileno() if listener else None
        orders = json.dumps({"socket": fd, "handshake": self._handshake})
        process = subprocess.Popen(
            [sys.executable, *sys.orig_argv[1:]],
            env={**os.environ, worker.VARIABLE: orders},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if listener else None,
            pass_fds=[] if fd is None or sys.platform == "win32" else [fd],
        )
        if sys.platform == "win32" and listener and process.stdin:
            os.write(process.stdin.fileno(), listener.share(process.pid))
        _thread(lambda: self._follow(process))
        return process

    def _follow(self, process: Process) -> None:
        if process.stdout:
            with process.stdout:
                for line in process.stdout:
                    # A script may have printed before it reached `server.run()`.
                    os.write(2, line.removesuffix(worker.READY))
                    if line.endswith(worker.READY):
                        self._events.put(("ready", process))
                        break
        process.wait()
        self._events.put(("exit", process))

    def _stop_workers(self) -> None:
        for process in self._workers:
            with contextlib.suppress(OSError):
                assert process.stdin
                process.stdin.close()
        for process in self._workers:
            process.wait()  # Each ends by itself within limits.drain_seconds.
        self._workers.clear()
        self._ready.clear()

    def _later(self, event: str) -> None:
        timer = threading.Timer(0.5, self._events.put, [(event, None)])
        timer.daemon = True
        timer.start()

    def _relay(self, line: bytes) -> None:
        """Pass a host's line on, and keep its handshake for the workers that come after."""
        if not self._workers:
            return self._held.append(line)
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            if (message := json.loads(line))["method"] == "initialize":
                self._handshake = message["params"]
        for process in self._workers:
            with contextlib.suppress(OSError):
                assert process.stdin
                process.stdin.write(line)
                process.stdin.flush()

    def _read_stdin(self) -> None:
        with open(0, "rb", closefd=False) as lines:
            for line in lines:
                self._events.put(("line", line))
        self._events.put(("stop", None))

    def _watch(self) -> None:
        import watchfiles

        logging.getLogger("watchfiles").setLevel(logging.WARNING)
        sources = watchfiles.PythonFilter(extra_extensions=[".toml"])
        for changes in watchfiles.watch(
            *self._watched, watch_filter=sources, stop_event=self._stop_watching
        ):
            self._events.put(("change", min(path for _, path in changes)))


def _thread(job: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    return thread
