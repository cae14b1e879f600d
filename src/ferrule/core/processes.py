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
        return
    import psutil

    # A member of the session may have a group of its own, and a descendant a session of its own.
    members, groups = [], {pid}
    for other in psutil.pids():
        with contextlib.suppress(OSError):
            if other and os.getsid(other) == pid:
                members.append(other)
    if pid in members:
        with contextlib.suppress(psutil.Error):
            members += [child.pid for child in psutil.Process(pid).children(recursive=True)]
    for member in members:
        with contextlib.suppress(OSError):
            groups.add(os.getpgid(member))
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
