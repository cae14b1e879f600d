"""Challenges, and the protected-resource metadata that they point to."""

from urllib.parse import quote, urlsplit

from ferrule.core.caller import ANONYMOUS, Caller
from ferrule.core.events import CallerRefused, Events
from ferrule.guard.authenticator import Authenticator
from ferrule.guard.identity import AuthenticationError
from ferrule.transport.http.reply import Reply
from ferrule.transport.http.request import HttpRequest, Refusal
from ferrule.wire import messages
from ferrule.wire.errors import UNAUTHORIZED
from ferrule.wire.headers import Headers

_WELL_KNOWN = "/.well-known/oauth-protected-resource"


class Credentials:
    def __init__(self, authenticator: Authenticator, path: str, events: Events) -> None:
        self._authenticator = authenticator
        self._events = events
        self._challenge = ['realm="mcp"']
        self.metadata = b""
        self.metadata_paths: list[str] = []
        jwt = authenticator.settings.jwt
        if jwt:
            scopes = jwt.scopes if jwt.advertised_scopes is None else jwt.advertised_scopes
            metadata = {
                "resource": jwt.resource,
                "authorization_servers": [jwt.issuer],
                "bearer_methods_supported": ["header"],
                **({"scopes_supported": scopes} if scopes else {}),
            }
            parts = urlsplit(jwt.resource)
            public = parts.path.rstrip("/")
            places = [_WELL_KNOWN + one for one in (path, public, "")]
            self.metadata = messages.encode(metadata)
            self.metadata_paths = places
            # Under a mount or a proxy's prefix, the origin's own /.well-known is not ours.
            prefix = public.removesuffix(path) if public.endswith(path) else ""
            location = f"{parts.scheme}://{parts.netloc}{prefix}{places[0]}"
            self._challenge = [f'resource_metadata="{location}"']
            self._challenge += [f'scope="{" ".join(scopes)}"'] * bool(scopes)

    def own_url(self, request: HttpRequest, path: str) -> bytes:
        """The URL by which a request's sender reaches us, as well as can be told."""
        jwt = self._authenticator.settings.jwt
        if jwt:
            return jwt.resource.encode()
        headers = request.headers
        is_secure = request.is_secure or headers.get(b"x-forwarded-proto") == b"https"
        scheme = b"https" if is_secure else b"http"
        return b"%s://%s%s" % (scheme, headers.get(b"host", b"HOST"), quote(path).encode())

    async def caller(self, headers: Headers, address: str) -> Caller | None:
        """Whom some headers identify, or None. A refusal is not reported."""
        try:
            identity = await self._authenticator.identify(headers, address)
        except AuthenticationError:
            return None
        return identity.caller

    async def check(self, reply: Reply) -> None:
        """Set the reply's caller, or refuse."""
        address = reply.request.address
        try:
            reply.caller, reply.expires = await self._authenticator.identify(reply.headers, address)
        except AuthenticationError as error:
            self._events.emit(CallerRefused(ANONYMOUS, f"From {address}: {error}", "credentials"))
            if error.status != 503:
                fields = [f'error="{error.error}"'] * bool(error.error) + self._challenge
                challenge = f"Bearer {', '.join(fields)}"
                reply.request.add_header(b"www-authenticate", challenge.encode())
            raise Refusal(error.status, str(error), UNAUTHORIZED) from None
