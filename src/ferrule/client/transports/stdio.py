"""A server that runs as a child process, over stdio."""

import asyncio
import logging
import os
import re
import shutil
from pathlib import Path
from typing import cast

from ferrule.client.errors import DetailedTransportError, TransportError
from ferrule.client.pending_request import PendingRequest
from ferrule.client.targets import Command
from ferrule.client.trace import Trace
from ferrule.client.transports.base import Channel
from ferrule.client.transports.outbox import Outbox
from ferrule.core import redaction, telemetry
from ferrule.core.children import Child
from ferrule.core.limits import Limits
from ferrule.wire.framing import Lines

log = logging.getLogger("ferrule.client")

_STDERR_KEPT = 2000
_GRACE_SECONDS = 2
_SAFE_VARIABLES = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|LANG|LC_\w+|TZ|TMPDIR|XDG_\w+|\w+_PROXY|SSL_CERT_\w+"
    r"|PYTHON[A-Z]+|VIRTUAL_ENV|NODE_EXTRA_CA_CERTS"
    r"|PATHEXT|SYSTEM(ROOT|DRIVE)|COMSPEC|TE?MP|(LOCAL)?APPDATA|USER(NAME|PROFILE)|PROGRAMFILES",
    re.IGNORECASE,
)


class Stdio(Channel, asyncio.SubprocessProtocol):
    """Starts a subprocess, and exchanges lines with it."""

    def __init__(self, command: Command, limits: Limits, trace: Trace | None) -> None:
        super().__init__(limits, trace)
        self.label = f"The server {Path(command.argv[0]).name!r}"  # Arguments may hold secrets.
        self.network = telemetry.OVER_STDIO
        self._command = command
        self._lines = Lines(limits.message_bytes, self.receive_oversized)
        self._stderr = b""
        self._child = Child(_GRACE_SECONDS)
        self._process: asyncio.SubprocessTransport | None = None
        self._exited = asyncio.Event()
        self._open_pipes = {1, 2}

    async def open(self, pending: PendingRequest) -> None:
        """Start the subprocess in a process group of its own."""
        command, self._loop = self._command, asyncio.get_running_loop()
        inherited = (
            filter(_SAFE_VARIABLES.fullmatch, os.environ) if command.sheltered else os.environ
        )
        env = {**{name: os.environ[name] for name in inherited}, **command.env}
        program, *arguments = command.argv
        # Windows finds npx.cmd only by its whole name.
        found = program if os.path.dirname(program) else shutil.which(program, path=env.get("PATH"))
        try:
            await self._child.start(self, [found or program, *arguments], env, command.cwd)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            if command.cwd and not os.path.isdir(command.cwd):
                cause = f"the folder {command.cwd} does not exist"
            raise DetailedTransportError(
                f"Cannot start {program!r}: {cause}. Install the program, or give its full path.",
                kind="reach",
                may_have_run=False,
            ) from None

    async def write(self, data: bytes, pending: PendingRequest) -> None:
        """Wait for room in stdin, and send a line."""
        await self._outbox.put(data, pending)

    def fail(self, error: TransportError) -> None:
        """Also fail the messages that wait for room."""
        super().fail(error)
        if self._process:
            self._outbox.fail(error)

    def pause_writing(self) -> None:
        """Called by asyncio when stdin is full."""
        self._outbox.pause()

    def resume_writing(self) -> None:
        """Called by asyncio when stdin has room again."""
        self._outbox.resume()

    async def close(self) -> None:
        """Close stdin, wait for the exit, and then end the whole process group."""
        await super().close()
        process = self._process
        if not process:
            return
        self._outbox.close()
        try:
            if not await self._exits_in_time():
                self._child.terminate()
                await self._exits_in_time()
        finally:
            # Also after a clean exit: npx and uvx may leave the real server behind.
            self._child.kill()
            await self._exits_in_time()
            process.close()

    def diagnostics(self) -> str:
        """Any stray output, and the end of stderr."""
        text = self._stderr.decode(errors="replace").strip()
        tail = redaction.without(text, self._command.secrets)
        stderr = f" Its stderr ends with:\n{tail}" if tail else ""
        return super().diagnostics() + stderr

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """Called by asyncio when the subprocess has started."""
        self._process = cast(asyncio.SubprocessTransport, transport)
        stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        self._outbox = Outbox(stdin, self.trace)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        """Called by asyncio with bytes from stdout or stderr."""
        if fd == 2:
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
            if self._command.on_stderr:
                self._command.on_stderr(data)
            text = data.decode(errors="replace")
            shown = redaction.without(text, self._command.secrets)
            log.debug("%s wrote to stderr: %r", self.label, shown)
            if self.trace:
                self.trace.note("server", stderr=shown)
            return
        for line in filter(None, self._lines.feed(data)):
            self.receive(line)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        """Called by asyncio when a pipe closes."""
        self._open_pipes.discard(fd)
        if fd == 1:
            self.pipe_data_received(1, b"\n")
        if fd != 2 or self._exited.is_set():
            self._schedule_exit_report()

    def process_exited(self) -> None:
        """Called by asyncio when the subprocess exits."""
        self._exited.set()
        self._schedule_exit_report()

    def _schedule_exit_report(self) -> None:
        self._outbox.stop()
        # The exit status and the last output arrive in any order, and a grandchild may hold a pipe.
        complete = self._exited.is_set() and not self._open_pipes
        delay = 0 if complete else 0.5
        self._loop.call_later(delay, self._report_exit)

    def _report_exit(self) -> None:
        status = self._process.get_returncode() if self._process else None
        if status is None:
            what = "closed its stdin or stdout"
        else:
            self._child.kill()  # What it left behind, before its pid can be used again.
            if self.trace:
                self.trace.exit(status)
            what = f"exited with code {status}"
            if status < 0:
                what += f" (signal {-status})"
        self.fail(DetailedTransportError(f"{self.label} {what}.{self.diagnostics()}", kind="exit"))

    async def _exits_in_time(self) -> bool:
        try:
            return await asyncio.wait_for(self._exited.wait(), _GRACE_SECONDS)
        except TimeoutError:
            return False
