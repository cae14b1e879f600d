"""A supervised process's side of the arrangement.

A worker is the supervisor's own command, run again with its orders in the environment. Its stdin
and stdout lead to the supervisor: the end of one tells it to stop, and the other reports that
start-up went well, or that the store kept it from starting.
"""

import contextlib
import json
import os
import signal
import socket
import sys
import threading
from typing import Any

from ferrule.transport import stdio

VARIABLE = "_FERRULE_WORKER"
READY = b"\0ready\n"
PORT_CLOSED = b"\0port closed\n"
STORE_FAILED = b"\0store failed "
WANTS_SOCKET = b"\0wants socket "


def orders() -> dict[str, Any] | None:
    """What the supervisor has told this process. None if it is not a worker."""
    # Removed, so that a server which a tool starts does not take itself for a worker.
    text = os.environ.pop(VARIABLE, None)
    return json.loads(text) if text else None


def listener(orders: dict[str, Any]) -> socket.socket:
    """The supervisor's listening socket."""
    lifeline, reports = stdio.claim()
    if sys.platform == "win32":
        # A socket is shared with one pid. In a virtual environment, the supervisor knows only
        # that of a launcher.
        os.write(reports, b"%s%d\n" % (WANTS_SOCKET, os.getpid()))
        inherited = socket.fromshare(os.read(lifeline, 4096))
    else:
        inherited = socket.socket(fileno=orders["socket"])
        inherited.set_inheritable(False)

    def stop_with_supervisor() -> None:
        os.read(lifeline, 1)
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=stop_with_supervisor, name="ferrule-lifeline", daemon=True).start()
    return inherited


def report_ready() -> None:
    """Say that this worker has started."""
    os.write(stdio.claim()[1], READY)


def report_port_closed() -> None:
    """Say that this worker takes no more connections."""
    with contextlib.suppress(OSError):  # The supervisor may have died.
        os.write(stdio.claim()[1], PORT_CLOSED)


def report_store_failure(cause: str) -> None:
    """Leave it to the supervisor to log the cause, which it does only once for many attempts."""
    os.write(stdio.claim()[1], STORE_FAILED + json.dumps(cause).encode() + b"\n")
