"""The server under stress, killed if it passes its cap on memory or time."""

import contextlib
import socket
import subprocess
import tempfile
import threading
import time

import psutil

from benchmarks import harness

MOST_MIB = 2048
COMMAND = [*harness.FERRULE, "run", harness.SERVERS / "with_everything.py"]


class Watched:
    def __init__(self, process, port):
        self.process, self.port = process, port
        self.killed_for = None
        self._usage = psutil.Process(process.pid)

    def mib(self):
        return self._usage.memory_info().rss / 2**20

    def cpu(self):
        return sum(self._usage.cpu_times()[:2])

    def watch(self, seconds):
        deadline = time.monotonic() + seconds
        with contextlib.suppress(psutil.NoSuchProcess):
            while (mib := self.mib()) < MOST_MIB and time.monotonic() < deadline:
                time.sleep(0.1)
            self.killed_for = f"{MOST_MIB} MiB" if mib >= MOST_MIB else f"{seconds} s"
            self.process.kill()

    def await_port(self):
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.05)
        raise RuntimeError("The server did not start.")


@contextlib.contextmanager
def running(seconds, transport="http", extra_tools=0):
    """Killing the server also ends whatever waits for it, so no client needs a timeout."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = ["env", f"EXTRA_TOOLS={extra_tools}", *COMMAND, "--transport", transport, "--port", port]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with tempfile.TemporaryFile() as log, harness.started(argv, stderr=log, **pipes) as process:
        server = Watched(process, port)
        threading.Thread(target=server.watch, args=[seconds], daemon=True).start()
        try:
            if transport == "http":
                server.await_port()
            yield server
        finally:
            if server.killed_for:
                raise RuntimeError(f"The server was killed at its cap of {server.killed_for}.")
            log.seek(0)
            if b"Traceback" in (text := log.read()):
                raise RuntimeError(f"The server logged a crash:\n{text[-3000:].decode('latin-1')}")
