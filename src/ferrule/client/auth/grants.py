"""Getting tokens from one authorization server."""

import base64
import inspect
import secrets
import time
from collections.abc import Iterable
from urllib.parse import quote, urlencode

import msgspec

from ferrule.client.auth import jwts, options
from ferrule.client.auth.discovery import AuthorizationServer, Discovery, failure
from ferrule.client.auth.saved import Login
from ferrule.client.transports.web import URL, parse_url, shown
from ferrule.core import redaction
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json

_URN = "urn:ietf:params:oauth:"
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_SECRET_FIELDS = (
    "assertion",
    "client_assertion",
    "client_secret",
    "code",
    "refresh_token",
    "subject_token",
)


class TokenRefused(Exception):
    """A token endpoint said no. `code` is OAuth's word for why."""

    def __init__(self, endpoint: URL, status: int, reply: Json, sent: Iterable[str]) -> None:
        """`sent` has the request's secrets, which some servers repeat in their reason."""
        reason = reply.get("error_description") or reply.get("error") or f"HTTP {status}"
        reason = redaction.without(str(reason), sent)
        super().__init__(
            f"{shown(endpoint)} gave no token: {brief(reason, 200)}. Check the credentials."
        )
        self.code = reply.get("error")


class Grants:
    """Each method that succeeds leaves new tokens in `login`."""

    def __init__(
        self,
        grant: options.Grant,
        discovery: Discovery,
        authority: AuthorizationServer,
        login: Login,
        dpop_signer: jwts.DpopSigner | None,
    ) -> None:
        self._grant = grant
        self._discovery = discovery
        self._authority = authority
        self._login = login
        self._dpop_signer = dpop_signer

    async def refresh(self) -> None:
        """Use the refresh token."""
        await self._request_token(
            grant_type="refresh_token", refresh_token=self._login.refresh_token
        )

    async def obtain(self) -> None:
        """Get tokens with the configured grant."""
        grant, login = self._grant, self._login
        scope, login.refresh_token = " ".join(login.scopes), None
        if isinstance(grant, options.OAuth):
            return await self._through_browser(grant)
        login.client = {"client_id": grant.client_id}
        if isinstance(grant, options.WorkloadIdentity):
            assertion = await _read_secret(grant.assertion)
        elif isinstance(grant, options.EnterpriseIdentity):
            assertion = await self._exchange(grant, scope)
        else:
            return await self._request_token(grant_type="client_credentials", scope=scope)
        await self._request_token(
            grant_type=f"{_URN}grant-type:jwt-bearer", assertion=assertion, scope=scope
        )

    async def _through_browser(self, grant: options.OAuth) -> None:
        from ferrule.client.auth import browser

        authority, login = self._authority, self._login
        assert grant.open_url
        authority.require_pkce(grant.assume_pkce)
        port = grant.redirect_port or URL(login.client.get("redirect_uri", "")).port or 0
        with browser.listen(port, required=bool(grant.redirect_port)) as listener:
            redirect = f"http://127.0.0.1:{listener.getsockname()[1]}/callback"
            page, verifier = await self.login_page(grant, redirect)
            reply = await browser.redirect_query(page, listener, grant.open_url)
        await self.redeem(authority.code_in(reply), redirect, verifier)

    async def login_page(self, grant: options.OAuth, redirect: str) -> tuple[URL, str]:
        """Register if need be. Returns the page to open, and the PKCE verifier for `redeem`."""
        authority, login = self._authority, self._login
        await self._register(grant, redirect)
        scopes = list(login.scopes)
        if "offline_access" in authority.lists("scopes_supported"):
            scopes.append("offline_access")
        verifier = secrets.token_urlsafe(48)
        query = _without_empty(
            response_type="code",
            client_id=login.client["client_id"],
            redirect_uri=redirect,
            code_challenge=jwts.digest(verifier),
            code_challenge_method="S256",
            resource=authority.resource,
            scope=" ".join(dict.fromkeys(scopes)),
        )
        return self._endpoint("authorization_endpoint").update_query(query), verifier

    async def redeem(self, code: str, redirect: str, verifier: str) -> None:
        """Exchange an authorization code for tokens."""
        await self._request_token(
            grant_type="authorization_code",
            code=code,
            redirect_uri=redirect,
            code_verifier=verifier,
        )

    async def _register(self, grant: options.OAuth, redirect: str) -> None:
        authority, login = self._authority, self._login
        takes_documents = authority.metadata.get("client_id_metadata_document_supported") is True
        known = grant.client_id or (takes_documents and grant.client_metadata_url)
        if known:
            login.client = {"client_id": known}
            return
        if login.client.get("redirect_uri") == redirect:
            return
        if "registration_endpoint" not in authority.metadata:
            raise failure(
                f"{brief(authority.issuer)} has no dynamic client registration. "
                "Ask its operator for a client id, and give it as --client-id or client_id."
            )
        methods = authority.lists("token_endpoint_auth_methods_supported") or ["none"]
        usable = [
            one for one in ("none", "client_secret_basic", "client_secret_post") if one in methods
        ]
        request = {
            "client_name": "Ferrule",
            "application_type": "native",
            "redirect_uris": [redirect],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": [*usable, "none"][0],
        }
        endpoint = self._endpoint("registration_endpoint")
        kind = {"Content-Type": "application/json"}
        response, reply = await self._discovery.fetch(endpoint, kind, msgspec.json.encode(request))
        if response.status >= 300 or not isinstance(reply.get("client_id"), str):
            reason = (
                reply.get("error_description") or reply.get("error") or f"HTTP {response.status}"
            )
            raise failure(
                f"{shown(endpoint)} did not register the client: {brief(reason, 200)}. "
                "Ask its operator for a token or a client id."
            )
        names = ("client_id", "client_secret", "token_endpoint_auth_method")
        login.client = {name: str(reply[name]) for name in names if reply.get(name)}
        login.client["redirect_uri"] = redirect

    async def _exchange(self, grant: options.EnterpriseIdentity, scope: str) -> str:
        form = _without_empty(
            grant_type=f"{_URN}grant-type:token-exchange",
            requested_token_type=f"{_URN}token-type:id-jag",
            subject_token_type=f"{_URN}token-type:id_token",
            subject_token=await _read_secret(grant.id_token),
            audience=self._authority.issuer,
            resource=self._authority.resource,
            scope=scope,
            client_id=grant.idp_client_id,
            client_secret=grant.idp_client_secret,
        )
        endpoint = parse_url(grant.idp_token_endpoint)
        response, reply = await self._discovery.fetch(endpoint, _FORM, urlencode(form).encode())
        return _token_in(reply, endpoint, response.status, self._secrets_in(form))

    async def _request_token(self, **fields: str | None) -> None:
        endpoint, login, dpop_signer = (
            self._endpoint("token_endpoint"),
            self._login,
            self._dpop_signer,
        )
        for _ in range(2):
            headers, proof_of_client = self._credentials()
            if dpop_signer:
                headers["DPoP"] = dpop_signer.proof("POST", endpoint)
            form = _without_empty(**fields, **proof_of_client, resource=self._authority.resource)
            response, reply = await self._discovery.fetch(
                endpoint, _FORM | headers, urlencode(form).encode()
            )
            has_new_nonce = dpop_signer and dpop_signer.update_nonce(
                endpoint, response.headers.get("DPoP-Nonce")
            )
            if not has_new_nonce or reply.get("error") != "use_dpop_nonce":
                break
        login.access_token = _token_in(reply, endpoint, response.status, self._secrets_in(form))
        is_bound = dpop_signer and str(reply.get("token_type")).lower() == "dpop"
        login.token_type = "DPoP" if is_bound else "Bearer"
        login.dpop_key = dpop_signer.key() if dpop_signer else None
        lifetime = reply.get("expires_in")
        login.expires = time.time() + lifetime if isinstance(lifetime, int | float) else None
        if isinstance(reply.get("refresh_token"), str):
            login.refresh_token = reply["refresh_token"]

    def _credentials(self) -> tuple[dict[str, str], dict[str, str]]:
        """The headers and the form fields by which the client proves who it is."""
        grant, client = self._grant, self._login.client
        client_id = client.get("client_id") or ""
        secret = client.get("client_secret") or grant.client_secret
        if grant.private_key:
            return {}, {
                "client_id": client_id,
                "client_assertion_type": f"{_URN}client-assertion-type:jwt-bearer",
                "client_assertion": jwts.assertion(
                    grant.private_key, client_id, self._authority.issuer
                ),
            }
        agreed = client.get("token_endpoint_auth_method")
        methods = (
            [agreed] if agreed else self._authority.lists("token_endpoint_auth_methods_supported")
        )
        if not secret or methods == ["none"]:
            return {}, {"client_id": client_id}
        if "client_secret_post" in methods and "client_secret_basic" not in methods:
            return {}, {"client_id": client_id, "client_secret": secret}
        named = {"client_id": client_id}  # Some servers want it even beside Basic.
        pair = f"{quote(client_id, '')}:{quote(secret, '')}"
        return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}, named

    def _secrets_in(self, form: dict[str, str]) -> list[str]:
        """The client's secret is among them even if it went in a header."""
        secret = self._login.client.get("client_secret") or self._grant.client_secret
        return [secret or "", *(form.get(name, "") for name in _SECRET_FIELDS)]

    def _endpoint(self, name: str) -> URL:
        return self._discovery.safe(self._authority.metadata.get(name), name)


def _without_empty(**fields: str | None) -> dict[str, str]:
    return {name: value for name, value in fields.items() if value}


def _token_in(reply: Json, endpoint: URL, status: int, sent: Iterable[str]) -> str:
    token = reply.get("access_token")
    if status != 200 or not isinstance(token, str) or not (token.isascii() and token.isprintable()):
        raise TokenRefused(endpoint, status, reply, sent)
    return token


async def _read_secret(source: options.SecretSource) -> str:
    value = source() if callable(source) else source
    if inspect.isawaitable(value):
        value = await value
    return str(value).strip()
