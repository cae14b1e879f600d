"""The Host and Origin checks that keep web pages from a server, and CORS for those let in."""

import fnmatch
import functools
import re
from collections.abc import Iterable

from ferrule.transport.http.request import HeaderList, Refusal
from ferrule.wire.errors import brief
from ferrule.wire.headers import Headers, is_loopback

_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(:[0-9]*)?")
_PREFLIGHT = [
    (b"access-control-allow-methods", b"GET, POST, DELETE"),
    (b"access-control-max-age", b"600"),
]


class Access:
    def __init__(self, hosts: Iterable[str], origins: Iterable[str]) -> None:
        self._hosts = [_pattern(host) for host in hosts]
        self._origins = [_pattern(origin).rstrip("/") for origin in origins]
        # Only passes are kept, since a refusal raises.
        self.check = functools.lru_cache(maxsize=64)(self._check)

    def cors_headers(self, method: str, headers: Headers) -> HeaderList:
        """Only origins listed by name may read replies: any local program can serve a page."""
        origin = headers[b"origin"]
        if not _fits(origin.decode("latin-1").lower(), self._origins):
            return ()
        allowed = [(b"access-control-allow-origin", origin), (b"vary", b"Origin")]
        if method == "OPTIONS":
            wanted = headers.get(b"access-control-request-headers", b"")
            return [*allowed, (b"access-control-allow-headers", wanted), *_PREFLIGHT]
        return [*allowed, (b"access-control-expose-headers", b"Mcp-Session-Id, WWW-Authenticate")]

    def _check(self, host: bytes | None, origin: bytes | None) -> None:
        if host is not None:
            text = host.decode("latin-1").lower()
            if not _known(text, self._hosts):
                raise Refusal(
                    421,
                    f"The Host {brief(text)} is not allowed. "
                    "Add it to allowed_hosts in the [server] table of config.toml.",
                )
        if origin is not None:
            text = origin.decode("latin-1").lower()
            # Taking any Host must not mean taking any web page.
            named = [pattern for pattern in self._hosts if pattern != "*"]
            if not _known(text.partition("://")[2], named) and not _fits(text, self._origins):
                raise Refusal(
                    403,
                    f"The Origin {brief(text)} is not allowed. "
                    "Add it to allowed_origins in the [server] table of config.toml.",
                )


def _known(authority: str, patterns: list[str]) -> bool:
    if not (found := _AUTHORITY.fullmatch(authority)):
        return False
    name = found[1]
    return is_loopback(name.strip("[]")) or _fits(name, patterns) or _fits(authority, patterns)


def _pattern(text: str) -> str:
    return text.lower().replace("[", "[[]")  # An IPv6 address is no character class.


def _fits(text: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(text, pattern) for pattern in patterns)
