"""Who may reach the inspector, and what its page may load."""

import hmac
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_REFUSAL = (
    "Open the whole link that `ferrule inspect` printed. Each run has a new link.\n"
    "请打开 `ferrule inspect` 输出的完整链接。每次运行都会生成新的链接。\n"
)
_FORBIDDEN = 403


class Access:
    """The address of one run of the inspector.

    The secret is the first part of every path. A cookie would not do, because a browser sends it
    to every other port of this host too.
    """

    def __init__(self, port: int) -> None:
        self.prefix = f"/{secrets.token_urlsafe(24)}"
        self.origin = f"http://127.0.0.1:{port}"
        self.url = f"{self.origin}{self.prefix}/"
        self.hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}
        if port == 80:
            self.hosts |= {"127.0.0.1", "localhost"}
        # What the page's frames may show.
        self.frame_sources = ["'self'"]
        self._ticket: str | None = None

    def single_use_url(self) -> str:
        """A link that leads to `url` once. Other users can read a browser's command line."""
        self._ticket = f"/{secrets.token_urlsafe(24)}"
        return self.origin + self._ticket

    def redeem(self, path: str) -> bool:
        """Whether this is the path of the single-use link, which is then used up."""
        if self._ticket is None or not _same(path, self._ticket):
            return False
        self._ticket = None
        return True

    def has_secret(self, path: str) -> bool:
        """Whether a path starts with the secret."""
        return _same("/".join(path.split("/")[:2]), self.prefix)

    def is_own_site(self, headers: Headers, is_socket: bool) -> bool:
        """Whether Host is ours, and Origin is the same. A WebSocket must have an Origin."""
        hosts, origins = headers.getlist("host"), headers.getlist("origin")
        if len(hosts) != 1 or hosts[0].lower() not in self.hosts:
            return False
        return origins == [f"http://{hosts[0].lower()}"] or not (origins or is_socket)

    def response_headers(self) -> dict[str, str]:
        """The headers that keep the page to itself."""
        policy = [
            "default-src 'none'",
            # NiceGUI's page has inline scripts, and Vue compiles templates in the browser.
            "script-src 'self' 'unsafe-inline' 'unsafe-eval'",
            "style-src 'self' 'unsafe-inline'",
            "img-src 'self' data: blob:",
            "media-src 'self' data: blob:",
            "font-src 'self'",
            "connect-src 'self'",
            f"frame-src {' '.join(self.frame_sources)}",
            "frame-ancestors 'none'",
            "form-action 'none'",
            "base-uri 'self'",
        ]
        return {
            "Content-Security-Policy": "; ".join(policy),
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
            "X-DNS-Prefetch-Control": "off",
            "X-Frame-Options": "DENY",
        }


class Gate:
    """An ASGI application that passes on only the requests that `Access` allows."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse a request, or serve it with the protective headers."""
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        access = self._access

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message.setdefault("headers", [])
                headers = MutableHeaders(scope=message)
                for name, value in access.response_headers().items():
                    headers.append(name, value)  # A route's own policy then applies as well.
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        is_socket = scope["type"] == "websocket"
        is_own_site = access.is_own_site(Headers(scope=scope), is_socket)
        if is_own_site and access.has_secret(scope["path"]):
            app = self._app
        elif is_socket:
            return await send({"type": "websocket.close"})
        elif is_own_site and access.redeem(scope["path"]):
            app = RedirectResponse(access.url)
        else:
            app = PlainTextResponse(_REFUSAL, _FORBIDDEN)
        await app(scope, receive, send_with_headers)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
