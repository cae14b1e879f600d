"""What differs between systems in how a process is stopped, and in its standard streams."""

import io
import os
import signal
import sys
from typing import TextIO

STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM]
if sys.platform == "win32":
    STOP_SIGNALS.append(signal.SIGBREAK)


def use_utf8(*streams: TextIO) -> None:
    """On Windows, use UTF-8 for redirected streams too. Python uses it only for a console."""
    if sys.platform != "win32" or os.environ.get("PYTHONIOENCODING"):
        return
    for stream in streams:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
