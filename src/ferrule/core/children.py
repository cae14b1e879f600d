"""A subprocess that ends with this process, together with all that it starts."""

import asyncio
import os
import signal
import sys
from collections.abc import Mapping, Sequence

from ferrule.core import processes


class _SessionChild:
    """If this process dies first, the child has `grace` seconds to exit by itself."""

    def __init__(self, grace: float = 0) -> None:
        self._grace = grace
        self._mark = os.urandom(8).hex()
        self._pid: int | None = None

    async def start(
        self,
        protocol: asyncio.SubprocessProtocol,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None,
        stdin: int = asyncio.subprocess.PIPE,
    ) -> asyncio.SubprocessTransport:
        """Start the program in a session of its own."""
        from ferrule.core.watchdog import WATCHDOG

        self._watchdog = WATCHDOG
        self._watchdog.starting(self._mark)
        try:
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: protocol,
                *argv,
                stdin=stdin,
                env={**env, processes.MARK: self._mark},
                cwd=cwd,
                start_new_session=True,
            )
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError):
                processes.kill_marked({self._mark})  # asyncio kills only the program itself.
            self._watchdog.ended(self._mark)
            raise
        self._pid = transport.get_pid()
        self._watchdog.started(self._mark, self._pid, self._grace)
        return transport

    def terminate(self) -> None:
        """Ask the child, and all that it started, to exit."""
        if self._pid:
            processes.signal_tree(self._pid, signal.SIGTERM)

    def kill(self) -> None:
        """Kill the child and all that it started. Its pid is never used after this."""
        if self._pid:
            processes.signal_tree(self._pid, signal.SIGKILL)
            self._pid = None
            self._watchdog.ended(self._mark)


# Whoever starts a child must call `kill`, also after it has exited.
if sys.platform == "win32":
    from ferrule.core.windows_child import WindowsChild

    Child = WindowsChild
else:
    Child = _SessionChild
