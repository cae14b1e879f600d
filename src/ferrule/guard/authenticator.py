"""Telling who sent an HTTP request."""

import functools
import ipaddress
from typing import TYPE_CHECKING

from ferrule.core.caller import Caller
from ferrule.core.store import Store
from ferrule.guard.identity import AuthenticationError, Identity, caller_for
from ferrule.guard.settings import Auth, Proxy
from ferrule.wire.headers import Headers

if TYPE_CHECKING:
    from ferrule.guard.issued import IssuedTokens
    from ferrule.guard.jwt import Issuer

_BEARER = b"Bearer "


class Authenticator:
    """Knows each kind of credentials: fixed and issued tokens, JWTs and a proxy's headers."""

    def __init__(self, auth: Auth, store: Store, previous: "Authenticator | None" = None) -> None:
        """After a reload, the keys and tokens that `previous` has fetched serve on."""
        self.settings: Auth = auth
        # A dict compares keys only once their randomly keyed hashes agree, so timing tells nothing.
        self._tokens = {
            _BEARER + one.token.encode(): Identity(caller_for(one, name))
            for name, one in auth.tokens.items()
        }
        self._takes_bearer = bool(auth.tokens or auth.issued or auth.jwt)
        self.issued: IssuedTokens | None = None
        if previous and previous.settings.issued == auth.issued:
            self.issued = previous.issued
        elif previous and previous.issued and auth.issued:
            self.issued = previous.issued.with_settings(auth.issued)
        elif auth.issued:
            from ferrule.guard import issued

            self.issued = issued.IssuedTokens(auth.issued, store)
        self._proxy = auth.proxy and _Proxy(auth.proxy)
        self.issuer: Issuer | None = None
        if previous and previous.settings.jwt == auth.jwt:
            self.issuer = previous.issuer
        elif auth.jwt:
            from ferrule.guard import jwt

            self.issuer = jwt.Issuer(auth.jwt)

    async def identify(self, headers: Headers, address: str) -> Identity:
        if self._proxy and (caller := self._proxy.caller(headers, address)):
            return Identity(caller)
        sent = headers.get(b"authorization", b"")
        if known := self._tokens.get(sent):
            return known
        scheme, _, token = sent.strip().partition(b" ")
        if scheme.lower() == b"bearer" and self._takes_bearer:
            if known := self._tokens.get(_BEARER + (token := token.strip())):
                return known
            if self.issued and token.startswith(self.issued.prefix):
                return await self.issued.identify(token)
            if self.issuer:
                return await self.issuer.identify(token)
            raise AuthenticationError(
                401, "invalid_token", "The token is not known. Check its value."
            )
        if self.settings.anonymous is not None:
            return Identity(caller_for(self.settings.anonymous))
        if self._takes_bearer:
            raise AuthenticationError(401, None, "Send the header Authorization: Bearer TOKEN.")
        raise AuthenticationError(
            401,
            None,
            "No trusted proxy named the caller. Connect through the proxy, or check the keys "
            "addresses and name_header under [auth.proxy].",
        )


class _Proxy:
    def __init__(self, settings: Proxy) -> None:
        self._roles = settings.roles
        self._networks = [ipaddress.ip_network(one, strict=False) for one in settings.addresses]
        named = settings.name_header, settings.roles_header, settings.tenant_header
        self._headers = [(one or "").lower().encode() for one in named]
        self._trusts = functools.lru_cache(maxsize=256)(self._is_listed)

    def caller(self, headers: Headers, address: str) -> Caller | None:
        if not self._trusts(address):
            return None
        try:
            name, roles, tenant = (headers.get(one, b"").decode().strip() for one in self._headers)
        except UnicodeDecodeError:
            raise AuthenticationError(
                401, None, "The proxy must name the caller in UTF-8."
            ) from None
        given = filter(None, map(str.strip, roles.split(",")))
        return Caller(name, (*self._roles, *given), tenant or None) if name else None

    def _is_listed(self, text: str) -> bool:
        try:
            address = ipaddress.ip_address(text)
        except ValueError:
            return False
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self._networks)
