"""Ending a child together with all that it started."""

import contextlib
import os
import signal
import subprocess
import sys

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)


def signal_tree(pid: int, number: int) -> None:
    """`pid` must have been started with `start_new_session=True`."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, number)
