"""The token that a connection presents, and what to do when it is refused."""

import asyncio
import contextlib
import logging
import time
from typing import Protocol

from ferrule.client.auth import discovery, options, saved
from ferrule.client.auth.grants import Grants, TokenRefused
from ferrule.client.auth.jwts import DpopSigner
from ferrule.client.transports import web
from ferrule.wire.errors import brief

log = logging.getLogger("ferrule.client")

_FINAL_REFUSALS = ("invalid_grant", "invalid_client", "invalid_request", "unauthorized_client")


class TokenSource(Protocol):
    """What an HTTP transport needs of its tokens. `Tokens` describes the members."""

    @property
    def current(self) -> str | None: ...

    def headers(self, method: str, url: web.URL) -> dict[str, str]: ...

    async def handle_challenge(
        self, response: web.AnyResponse, refused: str | None, tried: set[str]
    ) -> bool: ...


class Tokens:
    """Nothing is sent before a challenge, which shows whose tokens the server takes today."""

    def __init__(self, grant: options.Grant, server: web.URL, client: web.Web) -> None:
        self._grant = grant
        self._saves = isinstance(grant, options.OAuth) and grant.save
        self._silent = isinstance(grant, options.OAuth) and grant.open_url is None
        self._discovery = discovery.Discovery(server, client)
        self._issuer = grant.issuer
        self._login: saved.Login | None = None
        self._dpop_signer: DpopSigner | None = None
        self._lock = asyncio.Lock()

    @property
    def current(self) -> str | None:
        """The access token in use, if there is one."""
        return self._login.access_token if self._login else None

    def headers(self, method: str, url: web.URL) -> dict[str, str]:
        """The headers that authorize one request."""
        token = self.current
        if not self._login or not token:
            return {}
        if self._dpop_signer and self._login.token_type == "DPoP":
            return {
                "Authorization": f"DPoP {token}",
                "DPoP": self._dpop_signer.proof(method, url, token),
            }
        return {"Authorization": f"Bearer {token}"}

    async def handle_challenge(
        self, response: web.AnyResponse, refused: str | None, tried: set[str]
    ) -> bool:
        """Act on a 401 or 403. False if repeating the request would not help.

        `tried` holds what has been done for this request already, so nothing is done twice.
        """
        header = ", ".join(response.headers.getall("WWW-Authenticate", []))
        challenge = discovery.challenge(header)
        if challenge.get("error") == "use_dpop_nonce" and self._dpop_signer:
            self._dpop_signer.update_nonce(response.url, response.headers.get("DPoP-Nonce"))
            return True
        if response.status == 403 and challenge.get("error") != "insufficient_scope":
            return False
        if self._silent and not saved.exists():
            return False
        async with self._lock:
            if self.current != refused:
                return True  # Another request has been here first.
            authority = await self._discovery.authority(
                challenge.get("resource_metadata"), self._issuer
            )
            async with contextlib.AsyncExitStack() as stack:
                if self._saves:
                    await stack.enter_async_context(
                        saved.locked(authority.issuer, authority.resource)
                    )
                return await self._replace(
                    authority, header, refused, response.status == 403, tried
                )

    async def _replace(
        self,
        authority: discovery.AuthorizationServer,
        header: str,
        refused: str | None,
        stepping_up: bool,
        tried: set[str],
    ) -> bool:
        login = self._login_at(authority)
        needs_proof = authority.protected.get("dpop_bound_access_tokens_required") is True
        only_dpop = header.lower().startswith("dpop") and "bearer" not in header.lower()
        if login.dpop_key or self._grant.dpop or needs_proof or only_dpop:
            is_held = self._dpop_signer and login.dpop_key in (None, self._dpop_signer.key())
            self._dpop_signer = self._dpop_signer if is_held else DpopSigner(login.dpop_key)
        grants = Grants(self._grant, self._discovery, authority, login, self._dpop_signer)
        wanted = authority.scopes_for(discovery.challenge(header), self._grant.scope)
        scopes = list(dict.fromkeys([*login.scopes, *wanted]))
        if stepping_up or not await self._renew(login, grants, refused, tried):
            attempt = f"obtain {sorted(scopes)}"
            if self._silent or attempt in tried or (stepping_up and scopes == login.scopes):
                return False
            # A token that is refused when new is not merely old, so it gets no refresh.
            tried |= {attempt, "refresh"}
            if not stepping_up:
                login.client = {}  # A server that forgot the tokens may have forgotten us too.
            await self._obtain(login, grants, scopes)
        self._login = login
        self._save(login)
        return True

    def _login_at(self, authority: discovery.AuthorizationServer) -> saved.Login:
        grant, issuer = self._grant, authority.issuer
        is_registered = grant.client_id or not isinstance(grant, options.OAuth)
        if self._issuer not in (None, issuer):
            raise discovery.failure(
                f"The server now trusts {brief(issuer)}, but the credentials are for "
                f"{brief(self._issuer)}. Get credentials from the new authorization server."
            )
        self._issuer = issuer if is_registered else grant.issuer
        login = self._login
        if self._saves:
            # Read each time, because another process may have rotated the refresh token.
            on_disk = saved.load(issuer, authority.resource)
            if on_disk.client and grant.client_id in (None, on_disk.client.get("client_id")):
                login = on_disk
        return login if login and login.issuer == issuer else saved.new(issuer, authority.resource)

    async def _renew(
        self, login: saved.Login, grants: Grants, refused: str | None, tried: set[str]
    ) -> bool:
        """Whether a token could be had without logging in."""
        is_fresh = login.expires is None or time.time() < login.expires - 10
        if login.access_token not in (None, refused) and is_fresh:
            return True
        if not login.refresh_token or "refresh" in tried:
            return False
        tried.add("refresh")
        try:
            await grants.refresh()
        except TokenRefused as refusal:
            if refusal.code in _FINAL_REFUSALS:
                return False
            raise discovery.failure(str(refusal)) from None  # It may be temporary.
        return True

    async def _obtain(self, login: saved.Login, grants: Grants, scopes: list[str]) -> None:
        before = login.scopes, login.refresh_token
        login.scopes = scopes
        try:
            await grants.obtain()
        except BaseException as error:
            login.scopes, login.refresh_token = before
            if isinstance(error, TokenRefused):
                raise discovery.failure(str(error)) from None
            raise

    def _save(self, login: saved.Login) -> None:
        if self._saves:
            try:
                saved.save(login)
            except OSError as error:
                log.warning("The login works, but could not be saved: %s", error)
