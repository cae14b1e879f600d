"""`ferrule trace`: a relay that records, and changes nothing."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import click

from ferrule.cli import terminal
from ferrule.client.trace import Side, Trace
from ferrule.core import files
from ferrule.core.console import STOP_SIGNALS
from ferrule.core.errors import SetupError
from ferrule.core.limits import Limits
from ferrule.wire.framing import Lines
from ferrule.wire.messages import Json


@click.command("trace", context_settings={"allow_interspersed_args": False})
@click.option(
    "--out", type=Path, metavar="FILE", help="Append the records to this file. Default: stderr."
)
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def trace_command(out: Path | None, command: tuple[str, ...]) -> None:
    """Record the traffic between a host and a stdio server.

    \b
    In the host's settings, put this in front of the server's command:
      ferrule trace --out /tmp/mcp.jsonl -- python server.py

    The bytes pass unchanged, and the exit status is the server's. Each record is a line of JSON.
    Values under names such as password or token are redacted.
    """
    try:
        sink = files.open_to_append(out) if out else 2
        argv = [shutil.which(command[0]) or command[0], *command[1:]]
        pipe = subprocess.PIPE
        stderr = pipe if out else None
        server = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=stderr, bufsize=0)
    except OSError as error:
        raise SetupError(
            f"Cannot open {error.filename}: {error.strerror}. Check the path."
        ) from None
    assert server.stdin
    assert server.stdout

    def record(fields: Json) -> None:
        with contextlib.suppress(OSError):  # A full disk must not stop the traffic.
            os.write(sink, terminal.to_json(fields).encode() + b"\n")

    trace = Trace(record, with_endings=True)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: _pass_on(number, server))
    _relay(0, server.stdin.fileno(), _recorder(trace, "client"), server.stdin.close)
    outputs = [_relay(server.stdout.fileno(), 1, _recorder(trace, "server"), server.stdout.close)]
    if server.stderr:

        def note(chunk: bytes) -> None:
            if chunk:
                trace.note("server", stderr=chunk.decode(errors="replace"))

        outputs.append(_relay(server.stderr.fileno(), 2, note, server.stderr.close))
    status = server.wait()
    for thread in outputs:
        thread.join(5)  # A grandchild may hold the pipe open.
    trace.exit(status)
    if status < 0:  # A signal ended it.
        status = 128 - status
    sys.exit(status)


def _pass_on(number: int, server: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":  # There, the console tells the server itself.
        server.send_signal(number)


def _recorder(trace: Trace, side: Side) -> Callable[[bytes], None]:
    lines = Lines(Limits().message_bytes)

    def record(chunk: bytes) -> None:
        for line in lines.feed(chunk or b"\n"):
            trace.data(side, line or b"(a line too long to record)")

    return record


def _relay(
    source: int, sink: int, record: Callable[[bytes], None], done: Callable[[], None]
) -> threading.Thread:
    def run() -> None:
        with contextlib.suppress(OSError):
            while chunk := os.read(source, 65536):
                record(chunk)  # First, so that a reply is never recorded before its request.
                while chunk:
                    chunk = chunk[os.write(sink, chunk) :]
        record(b"")
        done()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
