"""HTTP/1.1 itself, as `ferrule run` speaks it."""

import contextlib
import http.client
import json
import random
import socket
import sys
from urllib.parse import urlsplit

import pytest

from support.peers import mirror, modern, text, tool
from support.processes import PATIENCE, SERVERS, Process, serve_http


class Raw:
    """A connection on which a test writes bytes, and reads one response after another."""

    def __init__(self, url):
        self._socket = socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self._socket.makefile("rb")
        self.send = self._socket.sendall

    def head(self):
        return int(self.file.readline().split()[1]), http.client.parse_headers(self.file)

    def response(self):
        status, headers = self.head()
        return status, self.file.read(int(headers["Content-Length"]))

    def said(self):
        status, body = self.response()
        assert status == 200, body
        return text(json.loads(body)["result"])

    def close(self):
        self.file.close()
        self._socket.close()


@pytest.fixture(scope="module", params=["usual loop", "plain loop"])
def url(request, url):
    if request.param == "usual loop":
        yield url
    else:
        with on_plain_loop(SERVERS / "sample.py") as process:
            yield process.url


def on_plain_loop(target):
    """A server without uvloop, as on Windows."""
    start = (
        "import asyncio, runpy, ferrule.app.process as process;"
        "process.new_loop = asyncio.new_event_loop;"
        "runpy.run_module('ferrule', run_name='__main__')"
    )
    return Process(sys.executable, "-c", start, "run", target, "--transport", "http", "--port", "0")


@pytest.fixture
def raw(url):
    with contextlib.closing(Raw(url)) as connection:
        yield connection


def request(params, headers=None, version="1.1", chunks=None):
    """The head and the body of a call. `chunks` is the size of each, if it is sent in chunks."""
    message = modern("tools/call", params)
    body = json.dumps(message).encode()
    framing = {"Transfer-Encoding": "chunked"} if chunks else {"Content-Length": len(body)}
    fields = {"Host": "127.0.0.1"} | mirror(message) | framing | (headers or {})
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    if chunks:
        parts = [body[start : start + chunks] for start in range(0, len(body), chunks)]
        body = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in [*parts, b""])
    return f"POST /mcp HTTP/{version}\r\n{lines}\r\n".encode(), body


def echo(word, **options):
    return b"".join(request(tool("echo", text=word), **options))


def test_requests_are_answered_in_order_however_their_bytes_are_cut(raw):
    chance = random.Random(3)
    offer = {"Connection": "Upgrade", "Upgrade": "h2c"}
    for _ in range(30):
        words = [f"{n}" * chance.choice([1, 1, 100, 100_000]) for n in range(chance.randint(1, 6))]
        stream = b"".join(
            echo(word, chunks=chance.choice([None, 7, 5000]), headers=chance.choice([None, offer]))
            for word in words
        )
        cuts = sorted(chance.choices(range(len(stream)), k=chance.choice([0, 20])))
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            raw.send(stream[start:end])
        assert [raw.said() for _ in words] == words


def test_a_body_is_asked_for_only_if_it_is_wanted(raw):
    head, body = request(tool("echo", text="a"), {"Expect": "100-Continue"})
    raw.send(head)
    assert raw.head()[0] == 100
    raw.send(body)
    assert raw.said() == "a"
    raw.send(head.replace(b"/mcp", b"/other"))
    assert raw.response()[0] == 404
    assert raw.file.read() == b""  # The next bytes might or might not be that body.


def test_http_1_0_is_never_asked_for_its_body(url, raw):
    head, body = request(tool("echo", text="a"), {"Expect": "100-continue"}, version="1.0")
    raw.send(head)
    with contextlib.closing(Raw(url)) as later:
        later.send(echo("b"))
        assert later.said() == "b"  # So the head has been read by itself.
    raw.send(body)
    assert raw.said() == "a"


def test_a_small_write_does_not_wait_for_the_one_before_it():
    with (
        on_plain_loop(SERVERS / "remembering.py") as process,
        contextlib.closing(Raw(process.url)) as raw,
    ):
        raw.send(b"".join(request(tool("writes_at_once"))))
        assert raw.said() == "true"


def test_the_body_of_a_refused_request_is_passed_over(raw):
    head, body = request(tool("echo", text="a" * 1_000_000), {"Content-Type": "text/plain"})
    raw.send(head + body + echo("b"))
    assert raw.response()[0] == 415
    assert raw.said() == "b"


def test_a_trailer_is_no_header(raw):
    head, body = request(tool("echo", text="a"), chunks=1000)
    raw.send(head + body.removesuffix(b"\r\n") + b"Origin: http://other.example\r\n\r\n")
    assert raw.said() == "a"


def test_head_has_no_body(raw):
    raw.send(b"HEAD /health HTTP/1.1\r\n\r\n" + echo("a"))
    status, headers = raw.head()
    assert (status, headers["Date"][-4:]) == (200, " GMT")
    assert raw.said() == "a"


@pytest.mark.parametrize("options", [{"version": "1.0"}, {"headers": {"Connection": "close"}}])
def test_a_last_request_is_answered_whatever_follows_it(raw, options):
    raw.send(echo("a", **options) + b"\0\0")
    assert raw.said() == "a"
    assert raw.file.read() == b""


def test_a_stream_for_http_1_0_has_no_chunks(raw):
    raw.send(echo("a", version="1.0", headers={"Accept": "text/event-stream"}))
    assert "Transfer-Encoding" not in raw.head()[1]
    assert raw.file.read().startswith(b"event: message")


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01\x02\x00", 400),
        (b"GET /\xe4\xb8\xad HTTP/1.1\r\n\r\n", 400),
        (b"POST /mcp HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        (b"POST /mcp HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (b"POST /mcp HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (b"CONNECT /mcp HTTP/1.1\r\nUpgrade: h2c\r\n\r\n", 405),
    ],
)
def test_what_is_no_request_ends_the_connection(raw, data, status):
    raw.send(data)
    assert raw.response()[0] == status
    assert raw.file.read() == b""


def test_a_context_variable_does_not_outlive_its_request():
    call = b"".join(request(tool("swap", value="x" * 300_000)))
    with (
        serve_http(SERVERS / "remembering.py") as process,
        contextlib.closing(Raw(process.url)) as raw,
    ):
        raw.send(call * 3)
        assert [raw.said() for _ in range(3)] == ["unset"] * 3
