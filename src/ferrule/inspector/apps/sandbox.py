"""The second origin, which a host in a browser must put between itself and an App."""

import secrets
from pathlib import Path

from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ferrule.inspector.access import Access

# The App inherits this. It has no network, whatever it declares.
_POLICY = [
    "default-src 'none'",
    "script-src 'unsafe-inline'",
    "style-src 'unsafe-inline'",
    "img-src data:",
    "media-src data:",
    "frame-src 'none'",  # So the App cannot navigate its own frame either.
    "form-action 'none'",
    "base-uri 'none'",
]


class Sandbox:
    """Serves one fixed page on a port of its own. `url` is no secret, since an App can read it."""

    def __init__(self, port: int, access: Access) -> None:
        self._port = port
        self._host = f"127.0.0.1:{port}"
        self._path = f"/{secrets.token_urlsafe(24)}"
        self._parents = sorted(f"http://{host}" for host in access.hosts)
        self.origin = f"http://{self._host}"
        self.url = self.origin + self._path

    def beside(self, inspector: ASGIApp) -> ASGIApp:
        """An application that gives `inspector` only what does not come to the sandbox's port."""

        async def application(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "lifespan" or scope["server"][1] != self._port:
                await inspector(scope, receive, send)
            elif scope["type"] == "websocket":
                await send({"type": "websocket.close"})
            else:
                await self._response(scope)(scope, receive, send)

        return application

    def _response(self, scope: Scope) -> Response:
        if scope["path"] != self._path or (b"host", self._host.encode()) not in scope["headers"]:
            return PlainTextResponse("This port only holds the frames of MCP Apps.\n", 403)
        policy = [*_POLICY, f"frame-ancestors {' '.join(self._parents)}"]
        headers = {
            "Content-Security-Policy": "; ".join(policy),
            "Connection-Allowlist": "()",  # This also stops WebRTC, which the policy does not.
            "X-DNS-Prefetch-Control": "off",
            "Cache-Control": "no-store",
        }
        return HTMLResponse(Path(__file__).with_suffix(".html").read_bytes(), headers=headers)
