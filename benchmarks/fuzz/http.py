"""HTTP/1.1 framing, in the server and in the client. In a stream, | marks where one read ends."""

import asyncio
import functools
import gzip

from yarl import URL

from benchmarks.fuzz.engine import raw, target
from ferrule.client.transports.direct_connection import BrokenResponse, DirectConnection
from ferrule.transport.http.protocol import Protocol
from ferrule.transport.http.request import Refusal
from ferrule.transport.http.socket_request import ServerState

WORDS = [
    *("|", "\r\n", "\r\n\r\n", "0\r\n\r\n", "Content-Length: 1\r\n", "Connection: close\r\n"),
    *("Transfer-Encoding: chunked\r\n", "Connection: upgrade\r\nUpgrade: h2c\r\n"),
]


class Transport(asyncio.Transport):
    """In memory, with no socket."""

    def __init__(self):
        super().__init__()
        self.written = b""
        self.is_closed = self.is_paused = False

    def write(self, data):
        self.written += data

    def is_closing(self):
        return self.is_closed

    def close(self):
        self.is_closed = True

    abort = close

    def pause_reading(self):
        self.is_paused = True

    def resume_reading(self):
        self.is_paused = False


@functools.cache
def loop():
    return asyncio.new_event_loop()


def reads(stream):
    return [one for one in raw(stream).split(b"|") if one]


def chunked(parts):
    return b"".join(b"%x\r\n%s\r\n" % (len(one), one) for one in [*parts, b""])


def halves(data, seed):
    middle = len(seed) * 7 % len(data) or 1
    return [data[:middle], data[middle:]]


async def served(chunks):
    """The requests that came whole, and whether the server then kept the connection."""
    requests = []

    async def serve(request):
        body, is_whole = request.body or b"", request.body is not None
        try:
            while not is_whole:
                part, is_whole = await request.read()
                body += part
        except Refusal:
            return
        requests.append((request.method, request.path, request.query, request.headers, body))
        await request.respond(204)

    state, transport = ServerState(serve), Transport()
    protocol = Protocol(state, set())
    protocol.connection_made(transport)
    for chunk in chunks:
        if transport.is_closed:
            break
        protocol.data_received(chunk)
        for _ in range(4 + 2 * chunk.count(b"\n")):
            await asyncio.sleep(0)
        assert transport.is_closed or not transport.is_paused
    is_open = not transport.is_closed
    transport.close()
    protocol.connection_lost(None)
    await asyncio.gather(*state.tasks.values())
    assert b"HTTP/1.1 500" not in transport.written
    assert not is_open or transport.written.count(b"HTTP/1.1 204") == len(requests)
    return requests, is_open


@target(
    ["POST /a?b HTTP/1.1\r\nHost: c\r\nContent-Le|ngth: 2\r\n\r\n{|}GET / HTTP/1.0\r\n\r\n", "a|b"],
    ["POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;a\r\nb|\r\n0\r\nC: d\r\n\r\n", ""],
    ["PUT / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\n|a", "a"],
    ["POST http://a/%41 HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n|a", "a"],
    words=WORDS,
)
def fuzz_http_server(stream, body):
    run = loop().run_until_complete
    whole, is_open = run(served([b"".join(reads(stream))]))
    in_parts, is_still_open = run(served(reads(stream)))
    # A fault ends the connection, even before the sound requests in the same read have their turn.
    assert whole == (in_parts if is_open else in_parts[: len(whole)])
    assert is_open == is_still_open

    sent = b"".join(reads(body))
    data = b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(sent), sent)
    data += b"POST / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\n"
    data += b"Transfer-Encoding: chunked\r\n\r\n" + chunked(reads(body))
    assert [one[-1] for one in run(served(halves(data, stream)))[0]] == [sent, sent]


async def received(chunks):
    """The response's status, headers and body. None if it is broken."""
    connection, transport = DirectConnection(set(), lambda _: None), Transport()
    connection.connection_made(transport)
    response = connection.send(URL(), b"")
    for chunk in chunks:
        if not transport.is_closed:
            connection.data_received(chunk)
    connection.connection_lost(None)
    body = b""
    try:
        async with asyncio.timeout(5):
            await response.wait_for_head()
            while part := await response.content.readany():
                body += part
    except BrokenResponse:
        return None
    return response.status, response.reason, list(response.headers.items()), body


@target(
    ["HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 O|K\r\nContent-Length: 2\r\n\r\n{|}", "a|b"],
    [
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1 \r\na|\r\n0\r\nB: c\r\n\r\n",
        "",
    ],
    ["HTTP/1.0 404 \xe4\xb8\xad\nA: b\n\nc|d", "a"],
    ["HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\nx\x9cK\x04|\x00\x00b\x00b", "a"],
    words=WORDS,
)
def fuzz_http_client(stream, body):
    run = loop().run_until_complete
    assert run(received(reads(stream))) == run(received([b"".join(reads(stream))]))

    members = [gzip.compress(one, 1) for one in reads(body)]
    data = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
    data += chunked(members)
    assert run(received(halves(data, stream)))[-1] == b"".join(reads(body))
    assert run(received(halves(data, stream)[:1])) is None
