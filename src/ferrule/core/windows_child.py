"""A subprocess on Windows, in a job object of its own.

The job holds all that the subprocess starts. Windows closes the job however this process ends,
and that kills its members. So no watchdog is needed.
"""

import asyncio
import ctypes
import subprocess
import sys
from collections.abc import Mapping, Sequence
from ctypes import wintypes

import psutil

assert sys.platform == "win32"

_CREATE_SUSPENDED = 0x4
# The process must start nothing before it is in the job, and must not get the terminal's Ctrl-C.
_CREATION_FLAGS = _CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_PROCESS_TERMINATE = 0x1
_PROCESS_SET_QUOTA = 0x100

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = wintypes.HANDLE
_kernel.OpenProcess.restype = wintypes.HANDLE


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION. Only its flags are used."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_classes", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_sizes", ctypes.c_size_t * 4),
    )


class WindowsChild:
    """It gets no `grace`: if this process dies, Windows kills the child at once."""

    def __init__(self, grace: float = 0) -> None:
        self._job: wintypes.HANDLE | None = None

    async def start(
        self,
        protocol: asyncio.SubprocessProtocol,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None,
        stdin: int = asyncio.subprocess.PIPE,
    ) -> asyncio.SubprocessTransport:
        """Start the program in a new job."""
        transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: protocol, *argv, stdin=stdin, env=env, cwd=cwd, creationflags=_CREATION_FLAGS
        )
        try:
            self._job = _new_job()
            _add_to_job(self._job, transport.get_pid())
            psutil.Process(transport.get_pid()).resume()
        except BaseException:
            self.kill()
            transport.close()
            raise
        return transport

    def terminate(self) -> None:
        """Kill the child and all that it started. Windows has no signal that asks them to exit."""
        if self._job:
            _kernel.TerminateJobObject(self._job, 1)

    def kill(self) -> None:
        """Kill the child and all that it started, and close the job."""
        if self._job:
            self.terminate()
            _kernel.CloseHandle(self._job)
            self._job = None


def _new_job() -> wintypes.HANDLE:
    job = wintypes.HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
    # No process may leave the job. If that is allowed, all that Git Bash starts leaves it.
    limits = _Limits(flags=_KILL_ON_JOB_CLOSE)
    address, size = ctypes.byref(limits), ctypes.sizeof(limits)
    _checked(_kernel.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, address, size))
    return job


def _add_to_job(job: wintypes.HANDLE, pid: int) -> None:
    rights = _PROCESS_TERMINATE | _PROCESS_SET_QUOTA
    process = wintypes.HANDLE(_checked(_kernel.OpenProcess(rights, False, pid)))
    try:
        _checked(_kernel.AssignProcessToJobObject(job, process))
    finally:
        _kernel.CloseHandle(process)


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
