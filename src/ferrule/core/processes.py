"""Ending a child together with all that it started, on systems other than Windows.

The watchdog process runs this file as a script, so it imports nothing from Ferrule.
"""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterable

# The environment variable by which a child can be found before its pid is known.
MARK = "_FERRULE_CHILD"

_SEARCH_SECONDS = 1
_POLL_SECONDS = 0.05


def signal_tree(pid: int, number: int) -> None:
    """`pid` must have been started with `start_new_session=True`."""
    _signal_groups(_groups_of(pid), number)


def kill_marked(marks: set[str]) -> None:
    """Kill each process that has one of these values in `MARK`, with all that it started."""
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(MARK) in marks:
                signal_tree(process.pid, signal.SIGKILL)


def _groups_of(pid: int) -> set[int]:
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
    return groups


def _signal_groups(groups: Iterable[int], number: int) -> None:
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


class _Watched:
    """A child of the watched process. `grace` is its time to exit by itself, in seconds."""

    def __init__(self, pid: int, grace: float) -> None:
        import psutil

        self.pid = pid
        self.grace = grace
        self._process = None
        with contextlib.suppress(psutil.Error):
            self._process = psutil.Process(pid)

    def groups(self) -> set[int]:
        """Its process groups. There are none if its pid now belongs to another process."""
        import psutil

        if not self._exists() and psutil.pid_exists(self.pid):
            return set()
        return _groups_of(self.pid)

    def wait(self, since: float) -> None:
        """Wait until it has exited, or its grace has passed."""
        while self._exists() and time.monotonic() < since + self.grace:
            time.sleep(_POLL_SECONDS)

    def _exists(self) -> bool:
        return self._process is not None and self._process.is_running()


def _read_until_end() -> dict[str, _Watched | None]:
    """The children that are left when stdin ends, by mark. None is one that was being started."""
    children: dict[str, _Watched | None] = {}
    with contextlib.suppress(ConnectionError):
        for line in sys.stdin:
            match line.split():
                case ["starting", mark]:
                    children[mark] = None
                case ["started", mark, pid, grace]:
                    children[mark] = _Watched(int(pid), float(grace))
                case ["ended", mark]:
                    children.pop(mark, None)
    return children


def _kill_all(children: dict[str, _Watched | None]) -> None:
    began = time.monotonic()
    known = sorted(filter(None, children.values()), key=lambda child: child.grace)
    # Noted now, because a child that exits leaves no trail to its descendants.
    noted = {child: child.groups() for child in known}
    for child in known:
        if not child.grace:
            _signal_groups(noted.pop(child), signal.SIGKILL)
    # A child shows its mark only once it has loaded its program.
    unknown = {mark for mark, child in children.items() if child is None}
    while unknown:
        is_last_search = time.monotonic() > began + _SEARCH_SECONDS
        kill_marked(unknown)
        if is_last_search:
            break
        time.sleep(_POLL_SECONDS)
    for child, groups in noted.items():
        child.wait(began)
        _signal_groups(groups | child.groups(), signal.SIGKILL)


def _watch(psutil_folder: str) -> None:
    sys.path.append(psutil_folder)
    import psutil  # noqa: F401 - If it is missing, fail before reporting for duty.

    # As an orphan, it outlives whoever kills the watched process with its descendants.
    if os.fork():
        os._exit(0)
    with contextlib.suppress(ConnectionError):
        os.write(1, b"%d\n" % os.getpid())
    _kill_all(_read_until_end())


if __name__ == "__main__":
    _watch(sys.argv[1])
