"""The [upstreams.NAME] tables. docs/gateway.md describes each key."""

import re
from typing import Annotated, Literal

import msgspec

from ferrule.credentials import templates
from ferrule.credentials.settings import GatewayLogin, Personal
from ferrule.wire.revisions import REVISIONS

Count = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e6)]


class Upstream(msgspec.Struct, kw_only=True):
    url: str | None = None
    headers: dict[str, str] = {}
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    prefix: str | bool | None = None
    revision: str | None = None
    timeout: Seconds = 60
    # Without roots, since a server may let them widen what it serves to everybody.
    asks: list[Literal["elicitation", "sampling", "roots"]] = msgspec.field(
        default_factory=lambda: ["elicitation", "sampling"]
    )
    connections: Count = 8
    held_calls: Count = 100
    hold_seconds: Seconds = 300
    caller_headers: dict[str, str] = {}
    client_credentials: GatewayLogin | None = None
    personal: Personal | None = None

    def __post_init__(self) -> None:
        if bool(self.url) == bool(self.command):
            raise ValueError("give either url or command")
        if self.url and not re.match(r"https?://.", self.url, re.IGNORECASE):
            raise ValueError("url must start with http:// or https://")
        if (self.args or self.env) if self.url else self.headers:
            raise ValueError("headers works only with url. args and env work only with command")
        if self.url:
            self.cwd = None  # It has no effect, so it must not count as a change.
        self.prefix = None if self.prefix is True else self.prefix
        if not re.fullmatch(r"[\w.-]{0,40}", self.prefix or "", re.ASCII):
            raise ValueError("prefix takes at most 40 ASCII letters, digits, dots, _ and -")
        if self.revision not in (None, *REVISIONS):
            raise ValueError(f"revision must be one of {', '.join(REVISIONS)}")
        self._check_credentials()

    def _check_credentials(self) -> None:
        if self.command and (self.caller_headers or self.client_credentials):
            raise ValueError(
                "caller_headers and client_credentials work only with url. Remove them"
            )
        templates.check_headers("caller_headers", self.caller_headers, templates.CALLER_FIELDS)
        names = {name.lower() for name in (*self.headers, *self.caller_headers)}
        personal = self.personal
        if (self.client_credentials or (personal and personal.oauth)) and "authorization" in names:
            raise ValueError(
                "The OAuth login sets the Authorization header. "
                "Remove it from headers and caller_headers"
            )
        if not personal:
            return
        if self.client_credentials:
            raise ValueError("give either personal or client_credentials")
        if bool(personal.env) != bool(self.command):
            raise ValueError(
                "With command, use personal.env. With url, use personal.headers or personal.oauth"
            )
        templates.check_apart(self.caller_headers, personal.headers)


class FaultyUpstream(Upstream, kw_only=True):
    """An entry of an mcpServers file that cannot be used. It is always down, for this reason."""

    problem: str

    @classmethod
    def of(cls, table: Upstream, problem: str) -> "FaultyUpstream":
        """The table, marked as faulty."""
        return cls(**msgspec.structs.asdict(table), problem=problem)
