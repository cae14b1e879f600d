"""Several workers on one socket, restarted when they die or when the source changes."""

import contextlib
import functools
import json
import logging
import os
import queue
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from ferrule.app import worker
from ferrule.app.baseline import Baseline
from ferrule.app.hangup import Hangups
from ferrule.app.outage import OutageResponder
from ferrule.app.relay import Relay
from ferrule.app.reload import LogFollower
from ferrule.core.console import STOP_SIGNALS
from ferrule.transport.http import port

log = logging.getLogger("ferrule")
Process = subprocess.Popen[bytes]

_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 10
# How long connections may wait for a worker that is being replaced.
_UNSERVED_SECONDS = 5


class Supervisor:
    """Threads only report events; `run` alone acts on them. With no listener it relays stdio."""

    def __init__(
        self,
        count: int,
        listener: socket.socket | None,
        watched: list[Path],
        drain_seconds: float,
        baseline: Baseline,
    ) -> None:
        self._count = count
        self._baseline = baseline
        self._listener = listener
        self._watched = watched
        self._patience = drain_seconds + 5
        self._events: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._workers: set[Process] = set()
        self._ready: set[Process] = set()
        # Workers from before an edit. They serve until a new one is ready.
        self._outdated: set[Process] = set()
        # Those of them that were told to stop, but may still accept a connection.
        self._accepting: set[Process] = set()
        # Workers that were starting when a reload was asked for.
        self._owed_reload: set[Process] = set()
        # Workers that were told to stop, and when they will be killed instead.
        self._leaving: dict[Process, float] = {}
        self._relay = Relay(_to_stdout)
        self._status: int | None = None
        self._has_served = False
        self._responder = OutageResponder(listener) if listener else None
        self._unserved_since: float | None = None
        self._retry_at: float | None = None
        self._retry_seconds = _FIRST_RETRY_SECONDS
        # Why workers fail to start, as last logged.
        self._failure: str | None = None
        self._folder = _name_folder()

    def run(self, url: str | None, hangups: Hangups, log_follower: LogFollower) -> int:
        """Returns the exit status."""
        self._log_follower = log_follower
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: self._events.put(("signal", None)))
        hangups.follow(lambda: self._events.put(("reload", None)))
        finished = threading.Event()
        watcher = _thread(lambda: self._watch(finished)) if self._watched else None
        if not self._listener:
            _thread(self._read_stdin)
        self._fill()
        while self._status is None or self._leaving:
            with contextlib.suppress(queue.Empty):
                self._act(*self._events.get(timeout=0.25), url)
            self._check_clock()
            log_follower.look()
            for process, deadline in self._leaving.items():
                if time.monotonic() > deadline:
                    process.kill()
        finished.set()
        if watcher:
            watcher.join()
        shutil.rmtree(self._folder, ignore_errors=True)
        return self._status

    @property
    def _is_serving(self) -> bool:
        return bool(self._ready or self._outdated)

    def _act(self, event: str, subject: Any, url: str | None) -> None:
        match event:
            case "signal" if self._status is not None:
                self._leaving = dict.fromkeys(self._leaving, 0)  # Asked twice.
            case "signal" | "end of input":
                self._stop(0)
            case "host":
                self._relay.from_host(subject)
            case "worker":
                self._relay.from_worker(*subject)
            case "reload":
                config = self._log_follower.reload()
                if config:
                    self._baseline.accept(config)
                self._owed_reload = self._workers - self._ready
                for process in self._ready | self._outdated:
                    process.send_signal(signal.SIGHUP)
            case "change" if self._status is None:
                self._log_follower.reload()
                log.info("%s changed; reloading", subject)
                self._outdated |= self._ready
                self._dismiss(self._workers - self._ready)
                self._workers, self._ready = set(), set()
                self._end_outage()
                self._retry_at = None
                self._fill()
            case "ready" if subject in self._workers:
                self._take_in(subject, url)
            case "port closed" if subject in self._accepting:
                self._accepting.discard(subject)
                self._say_if_serving(url)
            case "exit":
                self._ended(*subject)

    def _take_in(self, process: Process, url: str | None) -> None:
        self._ready.add(process)
        if process in self._owed_reload:
            self._owed_reload.discard(process)
            process.send_signal(signal.SIGHUP)
        if not self._listener:
            self._relay.hand_over(process, functools.partial(_to_stdin, process))
        else:
            self._accepting |= self._outdated
        self._dismiss(self._outdated)
        self._end_outage()
        self._has_served = self._has_served or len(self._ready) == self._count
        self._say_if_serving(url)
        self._fill()

    def _say_if_serving(self, url: str | None) -> None:
        if len(self._ready) == self._count and not self._accepting:
            log.info("Serving on %s with %d worker(s)", url or "stdio", self._count)

    def _check_clock(self) -> None:
        now = time.monotonic()
        if self._retry_at is not None and now >= self._retry_at:
            self._retry_at = None
            self._fill()
        if self._has_served and not self._is_serving:
            self._unserved_since = self._unserved_since or now
            if now > self._unserved_since + _UNSERVED_SECONDS:
                self._begin_outage()

    def _ended(self, process: Process, store_failure: str | None) -> None:
        _close_stdin(process)
        self._relay.worker_ended(process)
        self._workers.discard(process)
        if self._leaving.pop(process, None) is not None:
            return
        if process in self._outdated:
            log.error("A worker from before the edit ended with status %d", process.returncode)
            self._outdated.discard(process)
            if not self._workers:
                self._begin_outage()
        elif process in self._ready:
            log.error("A worker ended with status %d; replacing it", process.returncode)
            self._ready.discard(process)
            self._retry_at = self._retry_at or time.monotonic() + _FIRST_RETRY_SECONDS
        elif store_failure or (self._has_served and not self._watched):
            self._retry_later(store_failure or f"It ended with status {process.returncode}.")
            self._begin_outage()
        elif self._watched:
            self._begin_outage()
            what = "The earlier code still serves" if self._outdated else "The server stopped"
            log.error("%s; waiting for a file to change", what)
        else:
            self._stop(max(process.returncode, 1))

    def _retry_later(self, failure: str) -> None:
        if failure != self._failure:
            self._failure = failure
            log.error("A worker could not start, and will be tried until it does. %s", failure)
        self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)
        self._retry_at = time.monotonic() + self._retry_seconds

    def _begin_outage(self) -> None:
        """Refuse requests if no worker can take them. They would wait in the socket's queue."""
        responder = self._responder
        if responder and not (responder.is_running or self._is_serving) and self._status is None:
            responder.start()
            log.error("No worker is serving, so requests get HTTP 503 until one is")

    def _end_outage(self) -> None:
        if self._responder:
            self._responder.stop()
        self._unserved_since = self._failure = None
        self._retry_seconds = _FIRST_RETRY_SECONDS

    def _stop(self, status: int) -> None:
        self._status = status
        self._end_outage()
        if self._listener:
            # The workers hold the socket too, and empty its queue before they close it.
            port.refuse_new_connections(self._listener)
            self._listener.close()
        self._dismiss(self._workers | self._outdated)

    def _dismiss(self, processes: set[Process]) -> None:
        for process in list(processes):
            _close_stdin(process)
            self._leaving[process] = time.monotonic() + self._patience
            for group in (self._workers, self._ready, self._outdated):
                group.discard(process)

    def _fill(self) -> None:
        if self._status is None and self._retry_at is None:
            # The first goes alone, so that a mistake is reported once and not by every worker.
            while len(self._workers) < (self._count if self._ready else 1):
                self._workers.add(self._spawn())

    def _spawn(self) -> Process:
        listener = self._listener
        fd = listener.fileno() if listener else None
        orders = json.dumps(
            {
                "socket": fd,
                "is_replacement": self._has_served,
                "folder": self._folder,
                "baseline": msgspec.to_builtins(self._baseline),
            }
        )
        # A script may have left the folder from which its own relative path was right.
        script = getattr(sys.modules["__main__"], "__file__", sys.argv[0])
        if not os.path.isfile(script):  # It is inside an archive, such as ferrule.exe.
            script = sys.argv[0]
        argv = [script if part == sys.argv[0] else part for part in sys.orig_argv[1:]]
        process = subprocess.Popen(
            [sys.executable, *argv],
            env={**os.environ, worker.VARIABLE: orders},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[] if fd is None or sys.platform == "win32" else [fd],
        )
        _thread(lambda: self._follow(process))
        return process

    def _follow(self, process: Process) -> None:
        assert process.stdout
        store_failure = None
        with process.stdout:
            for line in process.stdout:
                line, _, cause = line.partition(worker.STORE_FAILED)
                if cause:
                    store_failure = json.loads(cause)
                line, _, pid = line.partition(worker.WANTS_SOCKET)
                if pid:
                    self._share_socket(process, int(pid))
                # A script may have printed before it reached `server.run()`.
                os.write(2, line.removesuffix(worker.READY))
                if line.endswith(worker.READY):
                    self._events.put(("ready", process))
                    break
            for line in process.stdout:
                if not self._listener:
                    self._events.put(("worker", (process, line)))
                elif line == worker.PORT_CLOSED:
                    break
        self._events.put(("port closed", process))
        process.wait()
        self._events.put(("exit", (process, store_failure)))

    def _share_socket(self, process: Process, pid: int) -> None:
        if sys.platform == "win32" and self._listener:
            with contextlib.suppress(OSError):  # The worker has died, or the server is stopping.
                _to_stdin(process, self._listener.share(pid))

    def _read_stdin(self) -> None:
        with open(0, "rb", closefd=False) as lines:
            for line in lines:
                self._events.put(("host", line))
        self._events.put(("end of input", None))

    def _watch(self, finished: threading.Event) -> None:
        import watchfiles

        logging.getLogger("watchfiles").setLevel(logging.WARNING)
        sources = watchfiles.PythonFilter(extra_extensions=[".toml"])
        for changes in watchfiles.watch(*self._watched, watch_filter=sources, stop_event=finished):
            self._events.put(("change", min(path for _, path in changes)))


def _name_folder() -> str:
    """A temporary folder for the workers, which the first that needs it makes."""
    try:
        parent = tempfile.gettempdir()
    except OSError:
        parent = "/tmp"  # None can be written, which matters only to a worker that needs one.
    return os.path.join(parent, f"ferrule-{secrets.token_hex(16)}")


def _close_stdin(process: Process) -> None:
    """A worker takes this as the sign to finish its calls and end."""
    with contextlib.suppress(OSError):
        assert process.stdin
        process.stdin.close()


def _to_stdin(process: Process, line: bytes) -> None:
    assert process.stdin
    with contextlib.suppress(OSError, ValueError):  # It has ended, or has been told to.
        process.stdin.write(line)
        process.stdin.flush()


def _to_stdout(line: bytes) -> None:
    with contextlib.suppress(OSError):
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()


def _thread(job: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    return thread
