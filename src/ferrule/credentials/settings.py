"""The keys with which an upstream or an API is given credentials. See docs/credentials.md."""

from typing import Annotated

import msgspec

from ferrule.credentials import templates


class GatewayLogin(msgspec.Struct, kw_only=True):
    """The `client_credentials` table: the gateway's own OAuth client."""

    client_id: str
    client_secret: str | None = None
    private_key: str | None = None
    issuer: str
    scope: str | None = None

    def __post_init__(self) -> None:
        if bool(self.client_secret) == bool(self.private_key):
            raise ValueError("give either client_secret or private_key")


class PersonalLogin(msgspec.Struct, kw_only=True):
    """The `personal.oauth` table: the OAuth client through which each caller logs in."""

    client_id: str | None = None
    client_secret: str | None = None
    issuer: str | None = None
    scope: str | None = None
    redirect_port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 0
    assume_pkce: bool = False

    def __post_init__(self) -> None:
        if self.client_secret and not (self.client_id and self.issuer):
            raise ValueError(
                "client_secret also needs client_id and issuer. Only that issuer is sent the secret"
            )


class PersonalHeaders(msgspec.Struct, kw_only=True):
    """The `personal` table of an API."""

    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        templates.check_headers("headers", self.headers, [templates.SECRET])
        self._check_choice()

    def _check_choice(self) -> None:
        if not templates.has_secret(self.headers):
            raise ValueError('give headers, such as { Authorization = "Bearer {secret}" }')


class Personal(PersonalHeaders, kw_only=True):
    """The `personal` table of an upstream."""

    env: dict[str, str] = {}
    oauth: bool | PersonalLogin = False
    # None leaves it to the kind of upstream, because a subprocess costs much more.
    max_callers: Annotated[int, msgspec.Meta(ge=1)] | None = None
    idle_seconds: Annotated[float, msgspec.Meta(gt=0, le=1e6)] = 600

    @property
    def login(self) -> PersonalLogin | None:
        """How callers log in, if they do."""
        return PersonalLogin() if self.oauth is True else self.oauth or None

    def _check_choice(self) -> None:
        templates.check_values("env", self.env, [templates.SECRET])
        if sum(map(bool, (self.headers, self.env, self.oauth))) != 1:
            raise ValueError("give exactly one of headers, env and oauth")
        if not self.oauth and not templates.has_secret(self.headers | self.env):
            raise ValueError("write {secret} where each caller's own secret goes")
