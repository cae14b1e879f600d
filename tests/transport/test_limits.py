import contextlib
import http.client
import json
import socket
from urllib.parse import urlsplit

import pytest

from support.http import Reply, post
from support.peers import (
    MODERN,
    PREFIX,
    HttpPeer,
    StdioPeer,
    mirror,
    modern,
    open_session,
    post_modern,
    rpc,
    text,
    tool,
)
from support.processes import PATIENCE, SERVERS, serve_http, serve_stdio

WATCHED = {"_meta": {"progressToken": 1}}
FLOOD = {**tool("flood"), "_meta": {PREFIX + "logLevel": "info"}}


@pytest.fixture
def limited(tmp_path):
    def options(**limits):
        file = tmp_path / "config.toml"
        file.write_text(
            "[limits]\n" + "".join(f"{name} = {value}\n" for name, value in limits.items())
        )
        return SERVERS / "sample.py", "--config", file

    return options


def test_an_announced_excess_is_refused_before_the_body_comes(url):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
    connection.request("POST", "/mcp", headers={"Content-Length": str(16 * 1024 * 1024 + 1)})
    response = connection.getresponse()
    assert (response.status, b"limits.message_bytes" in response.read()) == (413, True)
    connection.close()


def test_size_and_nesting_over_http(limited):
    with serve_http(*limited(message_bytes=2000, nesting=8)) as process:
        assert post(process.url, iter([b" " * 1500] * 2)).status == 413
        for depth in (9, 900):
            assert "limits.nesting" in post(process.url, b"[" * depth + b"]" * depth).error
        large = post_modern(process.url, "tools/call", tool("echo", text="x", times=3000))
        assert "reply is larger" in large.error


def test_an_endless_line_is_refused_before_it_ends(limited):
    with serve_stdio(*limited(message_bytes=2000)) as process:
        send, receive = process.popen.stdin, process.popen.stdout
        send.write(b"x" * 5000)
        send.flush()
        assert b"limits.message_bytes" in receive.readline()
        send.write(b"x" * 5000 + b"\n" + json.dumps(rpc("ping")).encode() + b"\n")
        send.flush()
        assert json.loads(receive.readline())["result"] == {}


def test_calls_and_streams_are_counted_apart(limited):
    with serve_http(*limited(calls=1, streams=1, subscriptions=1)) as process:
        url = process.url
        with HttpPeer(url) as peer:
            peer.listen("a://1")
            assert "limits.streams" in Reply("GET", url, headers=peer.headers).error
            assert (
                "limits.subscriptions"
                in peer.request("resources/subscribe", {"uri": "a://2"})["error"]["message"]
            )
            with post_modern(url, "tools/call", tool("hang", flag="f") | WATCHED):
                busy = post_modern(url, "tools/list")
                assert (busy.status, "limits.calls" in busy.error) == (503, True)


def test_a_caller_that_does_not_read_loses_its_call_over_http(limited):
    with serve_http(*limited(queued_bytes=100_000), env={"FERRULE_LOG_LEVEL": "debug"}) as process:
        reply = post_modern(process.url, "tools/call", FLOOD)
        process.logged("'flood': error")
        assert post_modern(process.url, "tools/list").status == 200
        *_, last = reply.messages()
        assert "limits.queued_bytes" in last["error"]["message"]


def test_a_caller_that_does_not_read_loses_its_call_over_stdio(limited):
    with serve_stdio(*limited(queued_bytes=100_000), env={"FERRULE_LOG_LEVEL": "debug"}) as process:
        process.popen.stdin.write(json.dumps(modern("tools/call", FLOOD)).encode() + b"\n")
        process.popen.stdin.flush()
        process.logged("'flood': error")
        last = next(one for one in map(json.loads, process.popen.stdout) if "id" in one)
        assert "limits.queued_bytes" in last["error"]["message"]
        assert text(StdioPeer(process, MODERN).call("add", a=5, b=3)) == "8"


def test_a_long_call_streams_keep_alives_and_so_does_a_get(limited):
    with serve_http(*limited(stream_after_seconds=0.01, keepalive_seconds=0.01)) as process:
        url = process.url
        with Reply("GET", url, headers=open_session(url)) as stream:
            assert [stream.frame()[0] for _ in range(3)] == [":"] * 3
        with post_modern(url, "tools/call", tool("await_flag", name="late")) as reply:
            assert [reply.frame()[0] for _ in range(3)] == [":"] * 3
            list(post_modern(url, "tools/call", tool("raise_flag", name="late")).messages())
            assert text(reply.message()["result"]) == "true"


def test_an_unanswered_question_is_given_up(limited):
    with serve_stdio(*limited(answer_seconds=0.05)) as process:
        peer = StdioPeer(process)
        peer.answer = lambda *_: None
        assert "limits.answer_seconds" in text(peer.call("plan"))
        assert "requestId" in peer.hear("notifications/cancelled")


def test_the_drain_is_bounded(limited):
    with serve_http(*limited(drain_seconds=0.1)) as process:
        reply = post_modern(process.url, "tools/call", tool("hang", flag="f") | WATCHED)
        process.stop()
        *_, last = reply.messages()
        assert "limits.drain_seconds" in last["error"]["message"]
        assert process.wait() == 0


def test_an_abandoned_question_frees_its_place(limited):
    with serve_http(*limited(calls=1), env={"FERRULE_LOG_LEVEL": "debug"}) as process:
        with post(process.url, rpc("tools/call", tool("plan")), open_session(process.url)) as reply:
            assert reply.message()["method"] == "elicitation/create"
        process.logged("'plan': tool error")
        assert post_modern(process.url, "tools/list").status == 200


def test_a_head_without_end_is_refused(url):
    with socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE) as connection:
        connection.sendall(b"POST /mcp HTTP/1.1\r\nX: ".ljust(256 * 1024 + 1, b"x"))
        assert connection.recv(100).startswith(b"HTTP/1.1 431")


def test_trailers_without_end_are_cut_off(url):
    parts = urlsplit(url)
    with socket.create_connection((parts.hostname, parts.port), PATIENCE) as connection:
        connection.sendall(
            b"POST /mcp HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n0\r\nA: "
        )
        with pytest.raises(ConnectionError):
            connection.sendall(b"a" * 64 * 2**20)


def test_a_reply_that_is_never_read_is_dropped(limited):
    message = modern("tools/call", tool("echo", text="a" * 1000, times=12_000))
    with serve_http(*limited(unread_seconds=0.5)) as process:
        connection = http.client.HTTPConnection(urlsplit(process.url).netloc, timeout=PATIENCE)
        connection.request("POST", "/mcp", json.dumps(message), mirror(message))
        process.logged("has not read its reply")
        with (
            contextlib.closing(connection),
            pytest.raises((http.client.IncompleteRead, ConnectionError)),
        ):
            connection.getresponse().read()


def test_an_ended_stream_is_freed_without_the_collector():
    with serve_http(SERVERS / "garbage.py") as process:
        session = HttpPeer(process.url).headers
        stream = Reply("GET", process.url, headers=session)
        assert Reply("DELETE", process.url, headers=session).status < 300
        assert list(stream.messages()) == []
        assert text(HttpPeer(process.url).call("left_in_cycles")) == "0"


def test_a_watched_call_is_freed_without_the_collector():
    with serve_http(SERVERS / "garbage.py") as process:
        peer = HttpPeer(process.url)
        assert text(peer.call("slow")) == "done"
        assert text(peer.call("left_in_cycles")) == "0"


@pytest.mark.parametrize("name", ["fail", "job", "absent"])
def test_a_call_is_freed_without_the_collector(name):
    with serve_stdio(SERVERS / "garbage.py") as process:
        peer = StdioPeer(process)
        peer.request("tools/call", tool(name))
        assert text(peer.call("left_in_cycles")) == "0"
