"""Appending to a file on Windows.

There, `O_APPEND` seeks and then writes, so processes overwrite each other's lines. And no other
program can rename a file that `os.open` has opened, which rotating a log needs.
"""

import ctypes
import msvcrt
import os
import sys
from ctypes import wintypes

assert sys.platform == "win32"

_APPEND_DATA = 0x4
_READ_ATTRIBUTES = 0x80
_SHARE_READ_WRITE_DELETE = 0x7
_OPEN_ALWAYS = 4

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = ctypes.c_ssize_t


def open_to_append(path: str) -> int:
    """A descriptor that has only the right to append."""
    rights = wintypes.DWORD(_APPEND_DATA | _READ_ATTRIBUTES)
    handle = _kernel.CreateFileW(
        path, rights, _SHARE_READ_WRITE_DELETE, None, _OPEN_ALWAYS, 0, None
    )
    if handle == -1:
        code = ctypes.get_last_error()
        raise OSError(None, ctypes.FormatError(code).rstrip("."), path, code)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)
