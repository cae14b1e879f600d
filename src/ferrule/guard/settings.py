"""The [auth], [roles], [policy] and [audit] tables. docs/security.md describes each key."""

import ipaddress
import re
from urllib.parse import urlsplit

import msgspec

from ferrule.wire.headers import is_loopback

_RATE = re.compile(r"\s*([1-9]\d{0,8})\s*/\s*(second|minute|hour|day)\s*", re.IGNORECASE)
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_SHORTEST_SAFE_TOKEN = 16

# A claim's name, or the keys that lead to it.
ClaimPath = str | list[str]


class Member(msgspec.Struct, kw_only=True):
    roles: list[str] = []
    tenant: str | None = None


class Token(Member, kw_only=True):
    token: str

    def __post_init__(self) -> None:
        self.token = self.token.strip()
        if not re.fullmatch(r"[!-~]+", self.token):
            raise ValueError("token must be ASCII without spaces, and not empty")


class Issued(msgspec.Struct, kw_only=True):
    """Accepts the tokens of `ferrule token`."""

    offline_seconds: float = 3600

    def __post_init__(self) -> None:
        if not 1 <= self.offline_seconds <= 365 * 86400:
            raise ValueError("offline_seconds takes a time from 1 second to 1 year")


class Jwt(msgspec.Struct, kw_only=True):
    issuer: str
    audience: str
    resource: str = ""
    jwks_url: str | None = None
    scopes: list[str] = []
    roles: list[str] = []
    name_claim: ClaimPath = "sub"
    roles_claim: ClaimPath = "roles"
    tenant_claim: ClaimPath = "tenant"
    # What clients ask the issuer for, where that is not what its tokens then hold.
    advertised_scopes: list[str] | None = None

    def __post_init__(self) -> None:
        self.resource = self.resource or self.audience
        if not re.fullmatch(r"https?://[!$-\[\]-~]+", self.resource):
            raise ValueError("Set resource to this server's public URL. Its default is audience")
        if not is_secure(self.jwks_url or self.issuer):
            raise ValueError(
                "The signing keys must come over https. Use an https URL for issuer or jwks_url"
            )
        for key in ("scopes", "advertised_scopes"):
            if not all(re.fullmatch(r"[!#-\[\]-~]+", one) for one in getattr(self, key) or ()):
                raise ValueError(f"{key} takes one ASCII word for each scope")
        for key in ("name_claim", "roles_claim", "tenant_claim"):
            if getattr(self, key) == []:
                raise ValueError(f"{key} is an empty list. Name the keys that lead to the claim")


class Proxy(msgspec.Struct, kw_only=True):
    addresses: list[str]
    name_header: str = "X-Forwarded-User"
    # No defaults: a header that the proxy does not overwrite would be the client's to choose.
    roles_header: str | None = None
    tenant_header: str | None = None
    roles: list[str] = []

    def __post_init__(self) -> None:
        for address in self.addresses or [""]:
            try:
                ipaddress.ip_network(address, strict=False)
            except ValueError:
                raise ValueError(
                    f"addresses has {address!r}. Write the proxy's IP address or network, "
                    "such as 10.0.0.5 or 10.0.0.0/24"
                ) from None


class Auth(msgspec.Struct, kw_only=True):
    tokens: dict[str, Token] = {}
    jwt: Jwt | None = None
    proxy: Proxy | None = None
    anonymous: Member | None = None
    stdio: Member | None = None
    issued: Issued | None = None

    def __post_init__(self) -> None:
        if len({one.token for one in self.tokens.values()}) < len(self.tokens):
            raise ValueError("two names share a token. Give each its own")

    @property
    def has_credentials(self) -> bool:
        return bool(self.tokens or self.issued or self.jwt or self.proxy)

    def warnings(self) -> list[str]:
        """What is allowed here, but is probably a mistake."""
        return [
            f"The token of {name!r} is short enough to guess. Use 32 random characters, "
            "or `ferrule token create`."
            for name, one in self.tokens.items()
            if len(one.token) < _SHORTEST_SAFE_TOKEN
        ]


class Rule(msgspec.Struct, kw_only=True):
    one_of: list[str | int | float | bool] | None = None
    pattern: str | None = None
    min: float | None = None
    max: float | None = None
    under: list[str] | None = None

    def __post_init__(self) -> None:
        if all(value is None for value in msgspec.structs.astuple(self)):
            raise ValueError("a rule needs one_of, pattern, min, max or under")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so no value could pass. Change one of them")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"pattern is not a regular expression: {error}") from None
        if any(".." in re.split(r"[/\\]", folder) for folder in self.under or ()):
            raise ValueError("under has a folder with '..' in its path. Write the path without it")


class Policy(msgspec.Struct, kw_only=True):
    """What holds for every caller."""

    rate: str | None = None
    confirm: list[str] = []

    def __post_init__(self) -> None:
        if self.rate is not None:
            parse_rate(self.rate)


class Role(Policy, kw_only=True):
    tools: list[str] = []
    resources: list[str] = []
    prompts: list[str] = []
    # Tools that the caller may not use, whichever of its roles allows them.
    deny: list[str] = []
    # By tool, then by argument.
    arguments: dict[str, dict[str, Rule]] = {}


class Audit(msgspec.Struct, kw_only=True):
    path: str
    redact: list[str] = []


def parse_rate(text: str) -> tuple[int, int]:
    """How many calls, in how many seconds."""
    if not (found := _RATE.fullmatch(text)):
        raise ValueError(f'rate is {text!r}. Write "600/minute", or per second, hour or day')
    return int(found[1]), _SECONDS[found[2].lower()]


def is_secure(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
