"""A request that an ASGI server has received."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from ferrule.transport.http.request import HeaderList, HttpRequest, cut_short, headers_of

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]


class AsgiRequest(HttpRequest):
    """`HttpRequest` describes the methods."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.method = scope["method"]
        self.root = scope.get("root_path", "")
        path = scope["path"]
        # Behind a proxy that strips a prefix, Starlette's root names it but its path does not.
        if not path.startswith(self.root):
            path = scope.get("app_root_path", "") + path
        self.path = path.removeprefix(self.root).rstrip("/")
        self.query = scope["query_string"]
        self.headers = headers_of(scope["headers"])
        self.http_version = scope.get("http_version", "1.1")
        self.client = scope.get("client")
        self.is_secure = scope.get("scheme") == "https"
        self._receive = receive
        self._send = send

    async def read(self) -> tuple[bytes, bool]:
        message = await self._receive()
        if message["type"] != "http.request":
            raise cut_short()
        return message.get("body", b""), not message.get("more_body")

    async def wait_until_gone(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def respond(self, status: int, content_type: bytes = b"", body: bytes = b"") -> None:
        headers = [(b"content-type", content_type)] if content_type else []
        if status != 204:
            headers.append((b"content-length", b"%d" % len(body)))
        await self._start(status, headers)
        await self.write(body, is_last=True)

    async def begin_stream(self, headers: HeaderList) -> None:
        await self._start(200, headers)

    async def write(self, data: bytes, is_last: bool) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})

    async def _start(self, status: int, headers: HeaderList) -> None:
        headers = [*headers, *self.added_headers]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
