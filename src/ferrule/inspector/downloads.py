"""Content that the browser fetches over HTTP, because it is too large for the page's socket."""

import re
import secrets
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import msgspec

_RANGE = re.compile(r"bytes=([0-9]{1,18})-([0-9]{0,18})")
_MEDIA = re.compile(r"(image|audio)/[a-z0-9.+-]{1,60}")


@dataclass(frozen=True)
class Download:
    """A file whose bytes are made when it is asked for."""

    name: str
    read: Callable[[], bytes | AsyncIterator[bytes]]
    media_type: str = ""

    def headers(self) -> dict[str, str]:
        """Headers with which a browser saves it, or gives it to <img> or <audio>, and no more."""
        is_media = _MEDIA.fullmatch(self.media_type)
        return {
            "Content-Type": self.media_type if is_media else "application/octet-stream",
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(self.name, safe='')}",
            "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }


class Downloads:
    """The files that pages offer now, each under a random key."""

    def __init__(self) -> None:
        self._offered: dict[str, Download] = {}

    def add(self, download: Download) -> str:
        """Offer a file, and return its key."""
        key = secrets.token_urlsafe(16)
        self._offered[key] = download
        return key

    def get(self, key: str) -> Download | None:
        """The file, if it is still offered."""
        return self._offered.get(key)

    def remove(self, key: str) -> None:
        """Stop offering a file."""
        self._offered.pop(key, None)


def byte_range(header: str, size: int) -> range | None:
    """The bytes that a Range header asks for. None if the whole file should be sent."""
    found = _RANGE.fullmatch(header)
    if not found:
        return None
    stop = int(found[2]) + 1 if found[2] else size
    return range(size)[int(found[1]) : stop] or None


def as_json(value: Any) -> bytes:
    """Indented JSON."""
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=str), indent=2)


def as_text(value: Any) -> bytes:
    """A string as it is, and any other value as indented JSON."""
    return value.encode(errors="replace") if isinstance(value, str) else as_json(value)
