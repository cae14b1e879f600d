"""An HTTP request as the endpoint sees it, whichever server has received it."""

import abc
from collections.abc import Sequence

from ferrule.wire.errors import INVALID_REQUEST, ProtocolError
from ferrule.wire.headers import Headers

HeaderList = Sequence[tuple[bytes, bytes]]


class Refusal(ProtocolError):
    """An error that has an HTTP status of its own."""

    def __init__(self, status: int, message: str, code: int = INVALID_REQUEST) -> None:
        super().__init__(code, message)
        self.status = status


class HttpRequest(abc.ABC):
    """A request, and the way to answer it: by `respond`, or by `begin_stream` and `write`.

    Attributes:
        path: Below `root`, and without a slash at its end.
        root: The path at which the endpoint is mounted.
        client: The sender's address and port, if they are known.
        body: The whole body, if it came with the head. Otherwise use `read`.
        added_headers: For whatever response it gets.
    """

    method: str
    path: str
    query: bytes
    headers: Headers
    http_version: str
    client: tuple[str, int] | None
    root = ""
    is_secure = False
    body: bytes | None = None
    added_headers: HeaderList = ()

    @property
    def address(self) -> str:
        """The address from which it came."""
        return self.client[0] if self.client else ""

    def add_header(self, name: bytes, value: bytes) -> None:
        """Add a header to the response. Write its name in lower case."""
        self.added_headers = [*self.added_headers, (name, value)]

    @abc.abstractmethod
    async def read(self) -> tuple[bytes, bool]:
        """The body's next part, and whether it is the last. Raises `cut_short()`."""

    @abc.abstractmethod
    async def wait_until_gone(self) -> None:
        """Wait until the client has gone. The end of the response may also end the wait."""

    @abc.abstractmethod
    async def respond(self, status: int, content_type: bytes = b"", body: bytes = b"") -> None:
        """Send a whole response."""

    @abc.abstractmethod
    async def begin_stream(self, headers: HeaderList) -> None:
        """Send the head of a response with status 200."""

    @abc.abstractmethod
    async def write(self, data: bytes, is_last: bool) -> None:
        """Send a part of the stream. This waits while the client is behind."""


def cut_short() -> Refusal:
    """The error for a request whose sender has gone."""
    return Refusal(400, "The connection closed before the body ended.")


def headers_of(pairs: HeaderList) -> Headers:
    """A repeated header is one list, so a proxy and this server cannot each pick their own."""
    headers = dict(pairs)
    if len(headers) == len(pairs):
        return headers
    values: dict[bytes, list[bytes]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: b", ".join(parts) for name, parts in values.items()}
