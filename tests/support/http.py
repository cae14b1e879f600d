"""Plain HTTP, with every header under the test's control."""

import contextlib
import http.client
import json
import socket
from urllib.parse import urlsplit

from support.processes import PATIENCE

USUAL = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


class Reply:
    """A header whose value is None is not sent."""

    def __init__(self, method, url, body=None, headers=None):
        parts = urlsplit(url)
        connection = http.client.HTTPConnection(parts.netloc, timeout=PATIENCE)
        sent = {k: v for k, v in {**USUAL, **(headers or {})}.items() if v is not None}
        data = json.dumps(body).encode() if isinstance(body, dict | list) else body
        connection.request(method, url.split(parts.netloc, 1)[1], data, sent)
        self._socket = connection.sock
        self._connection = connection
        self._response = connection.getresponse()
        self.status = self._response.status
        self.headers = self._response.headers
        self.streams = self.headers.get("Content-Type", "").startswith("text/event-stream")
        if not self.streams:
            self.body = self._response.read()
            self.close()

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.json["error"]["message"]

    def frame(self):
        """The next event or comment, as text. Empty at the end of the stream."""
        lines = []
        while (line := self._response.readline()) not in (b"\n", b""):
            lines.append(line.decode())
        return "".join(lines)

    def message(self):
        """The next JSON-RPC message. None at the end of the stream."""
        while frame := self.frame():
            if frame.startswith("event: message"):
                return json.loads(frame.partition("data: ")[2])
        return None

    def messages(self):
        with self:
            yield from (
                iter(self.message, None) if self.streams else [self.json] if self.body else []
            )

    def drop(self):
        """Cut the connection, from any thread."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._response.close()
        self._connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


def post(url, body, headers=None):
    return Reply("POST", url, body, headers)
