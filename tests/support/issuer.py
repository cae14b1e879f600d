"""A quirk that puts a Fake behind OAuth, with the authorization server on the same origin."""

import base64
import hashlib
import itertools
import json
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwk, jwt


class Issuer:
    def __init__(self):
        self.access, self.refresh = set(), set()
        self.grants = []
        self._serials = itertools.count()

    def __call__(self, request):
        origin, parts = request.server.origin, urlsplit(request.path)
        if parts.path == "/mcp":
            is_valid = (request.headers["Authorization"] or "").removeprefix(
                "Bearer "
            ) in self.access
            return None if is_valid else (401, {"WWW-Authenticate": 'Bearer scope="read"'}, b"")
        if parts.path.startswith("/.well-known/oauth-protected-resource"):
            return {"resource": f"{origin}/mcp", "authorization_servers": [origin]}
        if parts.path == "/.well-known/oauth-authorization-server":
            names = {"authorization": "authorize", "token": "token", "registration": "register"}
            endpoints = {f"{name}_endpoint": f"{origin}/{path}" for name, path in names.items()}
            return {
                "issuer": origin,
                "jwks_uri": f"{origin}/keys",
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
                **endpoints,
            }
        if parts.path == "/register":
            return {**json.loads(request.body), "client_id": "registered"}
        if parts.path == "/authorize":
            query = dict(parse_qsl(parts.query))
            reply = urlencode({"code": query["code_challenge"], "state": query["state"]})
            return 302, {"Location": f"{query['redirect_uri']}?{reply}"}, b""
        return (
            self._token(dict(parse_qsl(request.body.decode()))) if parts.path == "/token" else None
        )

    def mint(self, serial, form):
        return f"access-{serial}"

    def _token(self, form):
        self.grants.append(form["grant_type"])
        if form["grant_type"] == "refresh_token":
            is_valid = form["refresh_token"] in self.refresh
            self.refresh.discard(form["refresh_token"])
        else:
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            is_valid = base64.urlsafe_b64encode(digest).decode().rstrip("=") == form["code"]
        if not is_valid:
            return 400, {}, {"error": "invalid_grant"}
        serial = next(self._serials)
        self.access.add(access := self.mint(serial, form))
        self.refresh.add(f"refresh-{serial}")
        return {
            "access_token": access,
            "refresh_token": f"refresh-{serial}",
            "token_type": "Bearer",
        }


class JwtIssuer(Issuer):
    """Its tokens are JWTs for the resource that the client names. Set `origin` once it is known."""

    def __init__(self):
        super().__init__()
        self.origin = None
        self.rotate()

    def rotate(self):
        self.key = jwk.ECKey.generate_key(auto_kid=True)

    def __call__(self, request):
        keys = [{"kty": "unheard-of"}, self.key.as_dict(private=False)]
        return {"keys": keys} if request.path == "/keys" else super().__call__(request)

    def mint(self, serial, form):
        return self.signed(aud=form["resource"])

    def signed(self, key=None, alg="ES256", **changes):
        claims = {"iss": self.origin, "sub": "李雷", "exp": time.time() + 300, "scope": "mcp"}
        claims |= {"realm": {"roles": ["clerk"]}, "tenant": "acme", **changes}
        present = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode({"alg": alg, "kid": self.key.kid}, present, key or self.key)
