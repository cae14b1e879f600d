"""One worker serving `add(5, 3)`."""

import contextlib
import subprocess

from benchmarks import harness, load
from benchmarks.harness import FERRULE, PEER_PYTHON, SERVERS

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}


def commands(kind, over_http):
    """`kind` is "async" or "sync". Over HTTP, each command wants a port added."""
    http = ["--transport", "http", "--port"] if over_http else []
    found = {
        "Ferrule": [*FERRULE, "run", f"{SERVERS}/with_ferrule.py:{kind}_server", *http],
        "mcp": [PEER_PYTHON, SERVERS / "with_python_peer.py", "mcp", kind],
        "FastMCP": [PEER_PYTHON, SERVERS / "with_python_peer.py", "fastmcp", kind],
    }
    return found | (
        {"TypeScript": harness.node_script("with_typescript.js")} if kind == "async" else {}
    )


@contextlib.contextmanager
def over_http(argv, revision, seconds):
    with harness.listening(argv) as (process, port):
        yield harness.meter(process.pid, load.Http(port, revision), seconds)


@contextlib.contextmanager
def over_stdio(argv, revision, seconds):
    with harness.started(argv, **PIPES) as process:
        yield harness.meter(process.pid, load.Stdio(process, revision), seconds)


def tables(options):
    for title, turn, kind, revision in [
        ("HTTP, modern, async def", over_http, "async", load.MODERN),
        ("HTTP, modern, def", over_http, "sync", load.MODERN),
        ("HTTP, legacy session, async def", over_http, "async", load.LEGACY),
        ("stdio, legacy, async def", over_stdio, "async", load.LEGACY),
        ("stdio, modern, async def", over_stdio, "async", load.MODERN),
    ]:
        contenders = {
            name: turn(argv, revision, options.seconds)
            for name, argv in commands(kind, turn is over_http).items()
        }
        yield title, contenders
