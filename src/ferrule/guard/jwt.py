"""Access tokens that are JWTs, checked against their issuer's published keys."""

import asyncio
import contextlib
import hashlib
import logging
import math
import time
import warnings
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec
from joserfc import errors, jwk, jws

from ferrule.core.caller import Caller
from ferrule.guard import claims as claim_paths
from ferrule.guard.identity import AuthenticationError, Identity
from ferrule.guard.settings import Jwt, is_secure
from ferrule.wire.headers import is_loopback, issuer_metadata_urls
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule")

# Asymmetric only: with any other, whoever can read the keys could sign.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_ALGORITHMS += ["EdDSA", "Ed25519"]
_TYPES = ("jwt", "at+jwt", "jose")
_LEEWAY_SECONDS = 30
_FRESH_SECONDS = 300
# How long old keys stand in while the issuer cannot be reached.
_STALE_SECONDS = 3600
_RETRY_SECONDS = 2
_MOST_REMEMBERED = 4096
_MOST_BYTES = 1024 * 1024


class Issuer:
    def __init__(self, settings: Jwt) -> None:
        self._settings = settings
        self._keys: list[Any] = []
        self._fetched = self._tried = -math.inf
        self._fetching: asyncio.Task[None] | None = None
        self._has_failed = False
        self._checked: dict[bytes, Identity] = {}
        # The settings whose claims tokens should have, and have not yet been seen to lack.
        self._expected: set[str] = set()
        if settings.roles_claim != "roles" or not settings.roles:
            self._expected.add("roles_claim")
        if settings.tenant_claim != "tenant":
            self._expected.add("tenant_claim")
        self._registry = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        self._registry.max_header_length = 16 * 1024  # It may hold a chain of certificates.

    async def identify(self, token: bytes) -> Identity:
        if (age := time.monotonic() - self._fetched) > _FRESH_SECONDS:
            fetching = self._refresh()
            if age > _STALE_SECONDS:
                await asyncio.shield(fetching)
                if time.monotonic() - self._fetched > _STALE_SECONDS:
                    raise _no_keys()
        found = self._checked.get(digest := hashlib.sha256(token).digest())
        if not found:
            found = self._checked[digest] = self._caller(await self._claims(token))
            if len(self._checked) > _MOST_REMEMBERED:
                del self._checked[next(iter(self._checked))]
        if time.time() >= found.expires:
            raise _invalid("has expired. Get a new one")
        return found

    async def _claims(self, token: bytes) -> Json:
        try:
            signed = jws.extract_compact(token, registry=self._registry)
            kid = signed.protected.get("kid")
            claims = msgspec.json.decode(signed.payload, type=Json)
        except (errors.JoseError, ValueError, TypeError, AttributeError, RecursionError):
            raise _invalid("is neither a known token nor a JWT") from None
        if (
            str(signed.protected.get("typ", "jwt")).lower().removeprefix("application/")
            not in _TYPES
        ):
            raise _invalid("is not an access token")
        if claims.get("iss") != self._settings.issuer:
            raise _invalid(f"was not issued by {self._settings.issuer}")
        if not self._is_signed(signed, kid):
            await asyncio.shield(self._refresh())  # The issuer may have a new key.
            if not self._is_signed(signed, kid):
                if self._has_failed and not any(key.kid == kid for key in self._keys):
                    raise _no_keys()
                raise _invalid("is not signed by a key of its issuer")
        return claims

    def _is_signed(self, signed: jws.CompactSignature, kid: object) -> bool:
        for key in self._keys:
            if kid is None or key.kid == kid:
                with contextlib.suppress(errors.JoseError, ValueError, TypeError):
                    # joserfc warns of "EdDSA", which issuers still write.
                    with warnings.catch_warnings(action="ignore"):
                        is_valid = jws.validate_compact(signed, key, registry=self._registry)
                    if is_valid:
                        return True
        return False

    def _caller(self, claims: Json) -> Identity:
        settings, audience = self._settings, claims.get("aud")
        named = [
            str(one).rstrip("/") for one in (audience if type(audience) is list else [audience])
        ]
        if settings.audience.rstrip("/") not in named:
            raise _invalid(f"is for another audience. Get a token for {settings.audience}")
        begins, expires = claims.get("nbf", 0), claims.get("exp")
        if not isinstance(expires, int | float) or not isinstance(begins, int | float):
            raise _invalid("does not say when it expires")
        if begins > time.time() + _LEEWAY_SECONDS:
            raise _invalid("is not valid yet. Check the clocks of the issuer and of this server")
        if "cnf" in claims:
            raise _invalid("is bound to a key, which this server cannot check. Use a bearer token")
        name = _text(claim_paths.find(claims, settings.name_claim))
        if not name:
            raise _invalid(f"has no claim {settings.name_claim} to name its caller")
        granted = _words(claims.get("scope") or claims.get("scp"))
        if missing := [scope for scope in settings.scopes if scope not in granted]:
            text = f"The token lacks the scope {' '.join(missing)}. Log in again and grant it."
            raise AuthenticationError(403, "insufficient_scope", text)
        roles = (*settings.roles, *_words(self._optional(claims, "roles_claim")))
        tenant = _text(self._optional(claims, "tenant_claim"))
        return Identity(Caller(name, roles, tenant), min(expires, 1e11))

    def _optional(self, claims: Json, setting: str) -> Any:
        """The claim that a setting names. Its first absence is logged, if it is expected."""
        path = getattr(self._settings, setting)
        value = claim_paths.find(claims, path)
        if value is None and setting in self._expected:
            self._expected.remove(setting)
            log.warning("%s", claim_paths.absence(claims, setting, path))
        return value

    def _refresh(self) -> asyncio.Task[None]:
        """One fetch at a time and not too often, whatever tokens come."""
        now, running = time.monotonic(), self._fetching
        if running is None or (running.done() and now - self._tried > _RETRY_SECONDS):
            # The first fetch is free, so a key that came just after it is still found.
            self._tried = now if running else self._tried
            running = self._fetching = asyncio.create_task(self._fetch())
        return running

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(10):
                listed = (await _get(self._settings.jwks_url or await self._discover()))["keys"]
            keys = [key for one in listed if (key := _imported(one))]
        except (aiohttp.ClientError, OSError, ValueError, LookupError, TypeError) as error:
            self._has_failed = True
            log.error(
                "Cannot fetch the keys of %s: %s. Check issuer and jwks_url under [auth.jwt].",
                self._settings.issuer,
                str(error) or type(error).__name__,
            )
        else:
            self._keys, self._fetched, self._has_failed = keys, time.monotonic(), False
            self._checked.clear()

    async def _discover(self) -> str:
        issuer = self._settings.issuer
        for url in issuer_metadata_urls(issuer):
            with contextlib.suppress(ValueError):
                found = await _get(url)
                if found.get("issuer") == issuer and is_secure(keys := str(found.get("jwks_uri"))):
                    return keys
        raise LookupError("found no metadata with exactly this issuer and an https jwks_uri")


async def _get(url: str) -> Json:
    by_proxy = not is_loopback(urlsplit(url).hostname or "")
    async with (
        aiohttp.ClientSession(trust_env=by_proxy) as session,
        session.get(url, allow_redirects=False) as response,
    ):
        body = b""
        while response.status == 200 and len(body) < _MOST_BYTES and not response.content.at_eof():
            body += await response.content.readany()
    if response.status >= 500:
        raise OSError(f"it answers HTTP {response.status}")
    if not body:
        raise ValueError(f"it answers HTTP {response.status} with no document")
    return msgspec.json.decode(body, type=Json)


def _imported(key: Any) -> Any:
    """None for a key that cannot check our signatures. It must not spoil the rest of its set."""
    with contextlib.suppress(errors.JoseError, ValueError, LookupError, TypeError):
        return jwk.import_key(key) if key["kty"] != "oct" else None
    return None


def _text(value: Any) -> str | None:
    return (str(value) or None) if type(value) in (str, int) else None


def _words(value: Any) -> list[str]:
    items = value.split() if isinstance(value, str) else value
    return [one for one in items if isinstance(one, str)] if isinstance(items, list) else []


def _invalid(problem: str) -> AuthenticationError:
    return AuthenticationError(401, "invalid_token", f"The token {problem}.")


def _no_keys() -> AuthenticationError:
    return AuthenticationError(503, None, "The issuer's keys cannot be fetched. Try again shortly.")
