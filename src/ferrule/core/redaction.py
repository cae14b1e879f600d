"""Keeping secrets out of traces, logs and error texts."""

import contextlib
import functools
import re
from collections.abc import Container, Iterable
from typing import Any

import msgspec

HIDDEN = "[redacted]"

_SECRET = re.compile(
    r"passw(or)?d|passphrase|pwd$|(^|[-_])pass$|secret|(api|access|private)[-_ ]?key"
    r"|(?<!progress)token([-_]?value)?$|(^|access|refresh|auth)[-_]?tokens$|^(jwt|auth)$"
    r"|authorization|cookie|credential|^requestState$|密码|密钥|口令",
    re.IGNORECASE,
)
_MAY_HOLD_MORE = frozenset({dict, list, str})
_DESCRIBING = frozenset("type title description format writeOnly minLength maxLength".split())
_SECRET_HEADER = re.compile(
    r"^(?!www-).*(auth|key|token|secret|passw|cookie|dpop|sign)", re.IGNORECASE
)


_is_secret = functools.lru_cache(maxsize=1024)(_SECRET.search)


def value(data: Any, also: Container[str] = ()) -> Any:
    """A copy of a JSON value without what is stored under a secret's name, or one in `also`."""
    if isinstance(data, dict):
        shown = dict(data)
        for name, item in data.items():
            if (_is_secret(name[-200:]) or (also and name.casefold() in also)) and not _is_schema(
                item
            ):
                shown[name] = HIDDEN
            elif type(item) in _MAY_HOLD_MORE:
                shown[name] = value(item, also)
        return shown
    if isinstance(data, list):
        return [value(item, also) for item in data]
    if isinstance(data, str) and data.lstrip().startswith(("{", "[")):
        # Structured content comes a second time, as the text of its JSON.
        with contextlib.suppress(ValueError, RecursionError):
            if (hidden := value(inner := msgspec.json.decode(data), also)) != inner:
                return msgspec.json.encode(hidden).decode()
    return data


def _is_schema(item: Any) -> bool:
    """One that only describes a password, and holds none."""
    return isinstance(item, dict) and "type" in item and _DESCRIBING.issuperset(item)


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
    place, mark, query = text.partition("?")
    place = re.sub(r"(?<=//)[^/]*@", "", place, count=1)
    return place + mark + re.sub(r"=[^&]+", f"={HIDDEN}", query)
