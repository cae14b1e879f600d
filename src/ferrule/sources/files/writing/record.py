"""What the history keeps of one change: a line of JSON, then the file's bytes under zlib."""

import json
import zlib

import msgspec

from ferrule.core import matching
from ferrule.sources.files.writing.change import Attributes, Change


class Header(msgspec.Struct, kw_only=True):
    """Paths are absolute, so that a change of the settings cannot point one at another file."""

    id: str
    # The name of its author's folder in the history.
    author: str
    path: str
    to: str | None = None
    undoes: str | None = None
    made_folders: list[str] = []
    attributes: Attributes | None = None
    # The bytes are the old file, if there was one, and then those that the change put in.
    size_before: int | None = None
    # The range of the old file that those replace. None if no file was left.
    replaced: tuple[int, int] | None = None


class Record:
    """A change that was made. Raises ValueError for bytes that are not a whole record."""

    def __init__(self, data: bytes) -> None:
        line, _, packed = data.partition(b"\n")
        try:
            header = self.header = msgspec.convert(json.loads(line), Header)
            body = zlib.decompress(packed)
        except (msgspec.ValidationError, zlib.error) as error:
            raise ValueError(str(error)) from None
        old, inserted = body[: header.size_before or 0], body[header.size_before or 0 :]
        self.before = None if header.size_before is None else old
        self.after = None
        if header.replaced:
            start, end = header.replaced
            self.after = old[:start] + inserted + old[end:]


def encode(change: Change, id: str, author: str, made_folders: list[str]) -> bytes:
    """The bytes of a change's record. A move needs none of the file."""
    header = Header(
        id=id,
        author=author,
        path=change.place.on_disk,
        to=change.to.on_disk if change.to else None,
        undoes=change.undoes,
        made_folders=made_folders,
        attributes=change.attributes,
    )
    body = b""
    if change.before is not None and not change.to:
        header.size_before = len(change.before)
        body = change.before
    if change.after is not None and not change.to:
        span = matching.difference(body, change.after)
        header.replaced = span.start, span.old_end
        body += change.after[span.start : span.new_end]
    # Not msgspec's JSON, which cannot hold a path that is not UTF-8.
    line = json.dumps(msgspec.to_builtins(header))
    return line.encode() + b"\n" + zlib.compress(body, 1)
