"""The client's POSTs, against a server that writes exactly the bytes that a test gives it."""

import asyncio
import contextlib
import gzip
import random
import re
import socket
import ssl

import pytest
from yarl import URL

from ferrule import SetupError, TransportError
from ferrule.client.transports import direct, direct_connection, web

from support.databases import certificate
from support.processes import PATIENCE

OK = b"HTTP/1.1 200 OK\r\n"
LIMIT = 3_000_000


class Scripted:
    """A response is a list of pieces. None closes the connection, and an event is waited for."""

    def __init__(self):
        self.responses, self.heads, self.connections = [], [], 0
        self.has_lost_one = asyncio.Event()
        self.client = web.Web(None)

    async def serve(self, reader, writer):
        self.connections += 1
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
            while True:
                self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
                await reader.readexactly(int(re.search(r"Content-Length: (\d+)", head)[1]))
                for piece in self.responses.pop():
                    if piece is None:
                        return
                    if isinstance(piece, asyncio.Event):
                        await piece.wait()
                        continue
                    writer.write(piece)
                    await writer.drain()
                    await asyncio.sleep(0)
        self.has_lost_one.set()

    async def post(self, *pieces, headers=None):
        self.responses = [pieces]
        async with await self.client.post_message(self.url, headers or {}, b"{}") as response:
            return response.status, await web.read(response, LIMIT)


@contextlib.asynccontextmanager
async def scripted(context=None):
    server = Scripted()
    async with await asyncio.start_server(server.serve, "127.0.0.1", 0, ssl=context) as listener:
        port = listener.sockets[0].getsockname()[1]
        server.url = URL(f"http{'s' if context else ''}://localhost:{port}/a b?c=中")
        try:
            yield server
        finally:
            await server.client.close()


def sized(body, more=b""):
    return b"%s%sContent-Length: %d\r\n\r\n%s" % (OK, more, len(body), body)


def chunked(body, more=b""):
    parts = [body[start : start + 70_000] for start in range(0, len(body), 70_000)]
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in parts)
    return b"%s%sTransfer-Encoding: chunked\r\n\r\n%s0\r\nA: b\r\n\r\n" % (OK, more, chunks)


async def test_a_body_is_whole_however_it_is_framed_packed_and_cut():
    chance = random.Random(2)
    async with scripted() as server:
        for _ in range(60):
            body = sent = chance.randbytes(4) * chance.choice([0, 1, 1000, 2**18, 600_000])
            more = chance.choice([b"", b"Content-Encoding: gzip\r\n"])
            if more:
                middle = chance.choice([0, len(body) // 2])
                sent = gzip.compress(body[:middle], 1) + gzip.compress(body[middle:], 1)
            hints = chance.choice([b"", b"HTTP/1.1 103 Early Hints\r\nLink: <a>\r\n\r\n"])
            data = hints + chance.choice([sized, chunked])(sent, more)
            cuts = sorted(chance.choices(range(min(len(data), 300)), k=4))
            pieces = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
            assert await server.post(*pieces) == (200, body)
        assert server.connections == 1
        assert server.heads[0].startswith("POST /a%20b?c=%E4%B8%AD HTTP/1.1\r\nHost: localhost:")


@pytest.mark.parametrize(
    "pieces",
    [
        [b"HTTP/1.0 200 OK\nServer: old\n\na", b"b", None],
        [sized(b"ab", b"Connection: close\r\n")],
        [sized(b"ab") + sized(b"for nobody")],
    ],
)
async def test_a_connection_that_cannot_be_trusted_again_is_replaced(pieces):
    async with scripted() as server:
        assert await server.post(*pieces) == (200, b"ab")
        assert await server.post(sized(b"c")) == (200, b"c")
        assert server.connections == 2


@pytest.mark.parametrize(
    "pieces",
    [
        [None],
        [b"SSH-2.0-OpenSSH\r\n"],
        [sized(b"abc")[:-1], None],
        [chunked(b"abc")[:-12], None],
        [OK + b"A: " + b"a" * 300_000],
        [b"HTTP/1.1 100 Continue\r\n\r\n" * 20_000],
        [sized(b"not packed", b"Content-Encoding: gzip\r\n")],
    ],
    ids=["nothing", "ssh", "short", "last chunk", "long head", "no last head", "gzip"],
)
async def test_a_broken_response_is_an_error(pieces):
    async with scripted() as server:
        with pytest.raises(TransportError, match="broke, or the reply was not HTTP") as raised:
            await server.post(*pieces)
        assert raised.value.may_have_run


async def test_a_connection_is_kept_if_the_end_comes_just_after_what_was_wanted(monkeypatch):
    monkeypatch.setattr(direct_connection, "_END_SECONDS", PATIENCE)
    async with scripted() as server:
        data, was_read = chunked(b"a"), asyncio.Event()
        server.responses = [[data[:-11], was_read, data[-11:]]]
        async with await server.client.post_message(server.url, {}, b"{}") as response:
            assert await response.content.readany() == b"a"
            response.release()
        was_read.set()
        while not response.content.is_whole:
            await response.content.wait()
        assert await server.post(sized(b"b")) == (200, b"b")
        assert server.connections == 1


async def test_a_connection_whose_response_goes_on_is_not_kept():
    async with scripted() as server:
        server.responses = [[chunked(b"a")[:-11]]]
        response = await server.client.post_message(server.url, {}, b"{}")
        response.release()
        assert await server.post(sized(b"b")) == (200, b"b")
        await asyncio.wait_for(server.has_lost_one.wait(), PATIENCE)
        assert server.connections == 2


async def test_new_connections_share_a_lookup_and_write_at_once(monkeypatch):
    loop, lookups = asyncio.get_running_loop(), []
    look_up = loop.getaddrinfo

    def counted(*place, **options):
        lookups.append(options)
        return look_up(*place, **options)

    async with scripted() as server:
        monkeypatch.setattr(loop, "getaddrinfo", counted)
        for _ in range(3):
            assert await server.post(sized(b"a", b"Connection: close\r\n")) == (200, b"a")
    assert [one.get("proto") for one in lookups] == [socket.IPPROTO_TCP]


@pytest.mark.parametrize("host", ["a..example", "a" * 64 + ".example"])
def test_a_host_that_cannot_be_looked_up_is_no_valid_url(host):
    with pytest.raises(SetupError, match="not a valid URL"):
        web.parse_url(f"http://{host}/mcp")


async def test_a_packed_body_is_unpacked_only_a_little_past_the_limit():
    packed = gzip.compress(bytes(50_000_000), 1)
    async with scripted() as server:
        _, body = await server.post(sized(packed, b"Content-Encoding: gzip\r\n"))
    assert LIMIT < len(body) <= LIMIT + 2**20


async def test_cookies_come_back_and_a_header_is_one_line():
    async with scripted() as server:
        await server.post(sized(b"", b"Set-Cookie: route=a1\r\nSet-Cookie: x=1; Path=/other\r\n"))
        await server.post(sized(b""), headers={"cookie": "mine=2", "user-agent": "张三"})
        assert "\r\nCookie: mine=2; route=a1\r\n" in server.heads[1]
        assert re.findall("(?i)user-agent: (.*)\r", server.heads[1]) == ["张三"]
        with pytest.raises(ValueError, match="line break"):
            await server.post(sized(b""), headers={"A": "b\r\nC: d"})


async def test_a_proxy_is_used_if_the_environment_names_one(monkeypatch):
    async with scripted() as server:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.url.port}")
        server.url = URL("http://mcp.example.test/mcp")
        assert await server.post(sized(b"a")) == (200, b"a")
        assert server.heads[0].startswith("POST http://mcp.example.test/mcp ")


async def test_a_certificate_must_be_trusted_and_for_this_host(tmp_path, monkeypatch, request):
    trusted = certificate(tmp_path, "a")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(trusted, tmp_path / "a.key")
    request.addfinalizer(direct._tls_context.cache_clear)
    async with scripted(context) as server:
        server.url = server.url.with_host("127.0.0.1")
        with pytest.raises(TransportError, match="not trusted") as raised:
            await server.post()
        assert not raised.value.may_have_run
        monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
        direct._tls_context.cache_clear()
        for _ in range(2):
            assert await server.post(sized(b"a" * 2_000_000)) == (200, b"a" * 2_000_000)
        assert server.connections == 1
        server.url = server.url.with_host("localhost")
        with pytest.raises(TransportError, match="not trusted"):
            await server.post()


async def test_https_to_a_plain_server_names_the_fix(url):
    client = web.Web(None)
    with pytest.raises(TransportError, match="use http://"):
        await client.post_message(URL(url).with_scheme("https"), {}, b"{}")
    await client.close()
