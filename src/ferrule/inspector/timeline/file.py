"""A trace file or an audit log, followed into a timeline."""

import asyncio
import codecs
import contextlib
from pathlib import Path

from ferrule.core.errors import SetupError
from ferrule.inspector.timeline import rows
from ferrule.inspector.timeline.line_reader import LineReader
from ferrule.inspector.timeline.timeline import NESTING, Timeline
from ferrule.wire import messages
from ferrule.wire.errors import ProtocolError

LONGEST_LINE = 32 * 1024 * 1024

_TOO_LONG = b"[A line of over 32 MiB was left out.]"
_SAMPLE_BYTES = 256 * 1024
_POLL_SECONDS = 0.2
# Both formats begin each line so.
_RECORD_START = b'{"time"'


def check_file(path: Path) -> None:
    """Raise SetupError unless the file is empty, or begins like a trace or an audit log."""
    try:
        if path.exists() and not path.is_file():
            raise SetupError(f"{path} is not a regular file. Give a trace file or an audit log.")
        with path.open("rb") as file:
            sample = file.read(_SAMPLE_BYTES).removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise SetupError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    lines = sample.split(b"\n")
    if b"}\r{" in lines[0]:
        raise SetupError(f"The lines of {path} end with CR alone. Save it with LF or CRLF.")
    unfinished = lines[-1][: len(_RECORD_START)]
    has_begun = bool(unfinished) and _RECORD_START.startswith(unfinished)
    if sample.strip() and not has_begun and not any(map(_is_record, lines)):
        raise SetupError(
            f"{path} is not a trace or an audit log. Give a JSON Lines file in UTF-8. "
            "It can come from `ferrule trace --out FILE`, `--trace --json` or [audit]."
        )


async def follow_file(path: Path, timeline: Timeline) -> None:
    """Add the file's lines to the timeline, and then each new one, until this is cancelled."""
    timeline.path = path
    reader = None
    try:
        while True:
            try:
                reader = reader or LineReader(path, LONGEST_LINE)
                has_read = _read_chunk(reader, timeline)
            except OSError:
                timeline.file_event = "unreadable"
                has_read = False
            await asyncio.sleep(0 if has_read else _POLL_SECONDS)
    finally:
        if reader:
            reader.close()


def _read_chunk(reader: LineReader, timeline: Timeline) -> bool:
    lines = reader.read()
    for line in lines or ():
        timeline.add_line(line or _TOO_LONG)
    timeline.share_read = reader.share_read
    if reader.event or timeline.file_event == "unreadable":
        timeline.file_event, reader.event = reader.event, ""
    return lines is not None


def _is_record(line: bytes) -> bool:
    with contextlib.suppress(ProtocolError):
        value = messages.decode(line, NESTING)
        return rows.is_trace_record(value) or rows.is_audit_record(value)
    return False
