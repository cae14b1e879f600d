"""Keeping secrets out of traces, logs and error texts."""

import contextlib
import functools
import re
from collections.abc import Container, Iterable
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import msgspec

HIDDEN = "[redacted]"

_SECRET = re.compile(
    r"passw(or)?d|passphrase|(^|[-_])pwd$|secret|(?<!progress)token$|(api|access|private)[-_ ]?key"
    r"|authorization|cookie|credential|^requestState$|密码|密钥|口令",
    re.IGNORECASE,
)
_SECRET_HEADER = re.compile(
    r"^(?!www-).*(auth|key|token|secret|passw|cookie|dpop|sign)", re.IGNORECASE
)


_is_secret = functools.lru_cache(maxsize=1024)(_SECRET.search)


def value(data: Any, also: Container[str] = (), in_schema: bool = False) -> Any:
    """A copy of a JSON value without what is stored under a secret's name, or one in `also`."""
    if isinstance(data, list):
        return [value(item, also) for item in data]
    if isinstance(data, str) and data.lstrip().startswith(("{", "[")):
        # Structured content comes a second time, as the text of its JSON.
        with contextlib.suppress(ValueError, RecursionError):
            if (hidden := value(inner := msgspec.json.decode(data), also)) != inner:
                return msgspec.json.encode(hidden).decode()
    if not isinstance(data, dict):
        return data
    # A schema only describes a password.
    return {
        name: HIDDEN
        if (_is_secret(name[-200:]) or (also and name.casefold() in also))
        and not (in_schema and isinstance(item, dict))
        else value(item, also, name == "properties")
        for name, item in data.items()
    }


def headers(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    shown = {}
    for name, text in pairs:
        if _SECRET_HEADER.search(name):
            text = HIDDEN
        elif name.lower() == "mcp-session-id":
            text = f"{text[: min(len(text) // 3, 24)]}..."  # Enough to tell sessions apart.
        elif name.lower() == "location":
            text = url(text)
        shown[name] = text
    return shown


def url(text: str) -> str:
    """Without its user and password, and without its query's values, which are often keys."""
    try:
        parts = urlsplit(text)
    except ValueError:
        return HIDDEN
    query = re.sub(r"=[^&]+", f"={HIDDEN}", parts.query)
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query))
