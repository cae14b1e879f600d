"""From a server's challenge to its authorization server."""

import asyncio
import contextlib
import re
from dataclasses import dataclass
from typing import Any

import msgspec

from ferrule.client.errors import DetailedTransportError, TransportError
from ferrule.client.transports import web
from ferrule.client.transports.web import URL
from ferrule.wire.errors import brief
from ferrule.wire.headers import is_loopback, issuer_metadata_urls, well_known
from ferrule.wire.messages import Json

_PARAMETER = re.compile(r'(?<![\w-])([\w-]++)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s,]*))')
_SECONDS = 30
_MOST_BYTES = 1024 * 1024


def failure(message: str) -> TransportError:
    """The error for an authorization that failed."""
    return DetailedTransportError(
        f"Authorization failed. {message}", kind="auth", may_have_run=False, status=401
    )


def challenge(header: str) -> dict[str, str]:
    """The parameters of a WWW-Authenticate header."""
    found = reversed(_PARAMETER.findall(header))
    return {name.lower(): re.sub(r"\\(.)", r"\1", quoted) or bare for name, quoted, bare in found}


@dataclass(frozen=True)
class AuthorizationServer:
    """An authorization server's metadata, and that of the resource it protects."""

    resource: str
    issuer: str
    protected: Json
    metadata: Json

    def lists(self, name: str) -> list[Any]:
        """A list in the metadata. Empty if it is missing or is not a list."""
        found = self.metadata.get(name)
        return found if isinstance(found, list) else []

    def scopes_for(self, challenge: dict[str, str], more: str | None) -> list[str]:
        """The scopes that a challenge or else the resource names, and those in `more`."""
        named = challenge.get("scope", "").split() or self.protected.get("scopes_supported")
        if not isinstance(named, list):
            named = []
        return list(dict.fromkeys(map(str, [*named, *(more or "").split()])))

    def code_in(self, reply: dict[str, str]) -> str:
        """The authorization code in a redirect's query, if that comes from this server."""
        promised = self.metadata.get("authorization_response_iss_parameter_supported") is True
        expected = self.metadata.get("issuer", self.issuer)
        if ("iss" in reply or promised) and reply.get("iss") != expected:
            raise failure(
                f"The login's reply does not come from {brief(expected)}, so it was not used."
            )
        if "code" not in reply:
            reason = reply.get("error_description") or reply.get("error")
            raise failure(f"The login was refused: {brief(reason, 200)}.")
        return reply["code"]

    def require_pkce(self, is_assumed: bool) -> None:
        """Refuse a server that may not check PKCE. `is_assumed` counts if it names no method."""
        methods = self.metadata.get("code_challenge_methods_supported")
        if methods is None and is_assumed:
            return
        if "S256" not in self.lists("code_challenge_methods_supported"):
            fix = "Tell its operator."
            if methods is None:
                fix = (
                    "If you know that it checks PKCE, as Microsoft Entra does, use --assume-pkce "
                    "or OAuth(assume_pkce=True)."
                )
            raise failure(f"{brief(self.issuer)} does not declare PKCE with S256. {fix}")


class Discovery:
    """Fetches and checks the OAuth metadata for one MCP server."""

    def __init__(self, server: URL, client: web.Web) -> None:
        self._server = server.with_user(None).with_query(None).with_fragment(None)
        self._web = client

    async def authority(
        self, metadata_url: str | None, wanted_issuer: str | None
    ) -> AuthorizationServer:
        """Find the authorization server. `wanted_issuer` is preferred if it is listed."""
        server, name = self._server, "oauth-protected-resource"
        if metadata_url:
            places = [self.safe(metadata_url, "resource metadata", or_servers_own=True)]
        else:
            places = [URL(well_known(str(one), name)) for one in (server, server.origin())]
        protected = await self._first(places)
        if protected is None:
            return await self._of_2025_03()
        resource, issuers = str(protected.get("resource")), protected.get("authorization_servers")
        if not _covers(resource, server):
            raise failure(
                f"The metadata of {server} is for another resource, {brief(resource)}. "
                "Connect to that address, or ask the operator to correct the metadata."
            )
        if not isinstance(issuers, list) or not issuers:
            raise failure(
                f"The metadata of {server} names no authorization server. Tell its operator."
            )
        issuer = wanted_issuer if wanted_issuer in issuers else str(issuers[0])
        assert issuer
        metadata = await self._of_issuer(self.safe(issuer, "authorization server"))
        if metadata is None:
            raise failure(f"{brief(issuer)} publishes no OAuth metadata. Tell its operator.")
        if metadata.get("issuer") != issuer:
            raise failure(
                f"The metadata of {brief(issuer)} names another issuer, "
                f"{brief(metadata.get('issuer'))}. The two must be equal. Tell its operator."
            )
        return AuthorizationServer(resource, issuer, protected, metadata)

    def safe(self, text: Any, what: str, or_servers_own: bool = False) -> URL:
        """A URL that a server named. Only a local server may point at this machine."""
        with contextlib.suppress(ValueError, TypeError):
            url = URL(text)
            local = is_loopback(url.host or "")
            if url.host and url.scheme in ("http", "https"):
                if or_servers_own and url.origin() == self._server.origin():
                    return url
                is_allowed = (
                    is_loopback(self._server.host or "") if local else url.scheme == "https"
                )
                if is_allowed:
                    return url
        raise failure(f"The {what} {brief(text)} is not a public https URL. Tell the operator.")

    async def fetch(
        self, url: URL, headers: dict[str, str], body: bytes | None = None
    ) -> tuple[web.Response, Json]:
        """Bodies hold secrets, so only headers are traced."""
        method = "GET" if body is None else "POST"
        headers = {"Accept": "application/json", **headers}
        try:
            async with (
                asyncio.timeout(_SECONDS),
                await self._web.open(method, url, headers, body) as response,
            ):
                data = await web.read(response, _MOST_BYTES)
        except TimeoutError:
            raise failure(f"{web.shown(url)} did not answer within {_SECONDS} s.") from None
        except TransportError as error:
            raise failure(str(error)) from None
        try:
            return response, msgspec.json.decode(data, type=Json)
        except (ValueError, RecursionError):
            return response, {}

    async def _first(self, places: list[URL]) -> Json | None:
        for place in dict.fromkeys(places):
            response, document = await self.fetch(place, {})
            if response.status == 200 and document:
                return document
        return None

    async def _of_issuer(self, issuer: URL) -> Json | None:
        return await self._first([URL(one) for one in issuer_metadata_urls(str(issuer))])

    async def _of_2025_03(self) -> AuthorizationServer:
        """A server with no resource metadata is its own authorization server."""
        origin = self._server.origin()
        metadata = await self._of_issuer(origin) or {
            "authorization_endpoint": f"{origin}/authorize",
            "token_endpoint": f"{origin}/token",
            "registration_endpoint": f"{origin}/register",
            "code_challenge_methods_supported": ["S256"],
        }
        if not f"{metadata.get('issuer', origin)}/".startswith(f"{origin}/"):
            raise failure(f"The metadata at {origin} names another issuer, so it was not used.")
        # Keyed by the origin whatever the document claims, so it cannot reach another's logins.
        return AuthorizationServer(str(self._server), str(origin), {}, metadata)


def _covers(resource: str, server: URL) -> bool:
    with contextlib.suppress(ValueError):
        url = URL(resource)
        inside = f"{server.path}/".startswith(url.path.rstrip("/") + "/")
        return url.origin() == server.origin() and inside
    return False
