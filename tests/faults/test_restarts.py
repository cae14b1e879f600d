"""Shutdown answers every request that has reached the machine."""

import collections
import contextlib
import http.client
import json
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from support.http import USUAL, post
from support.peers import LEGACY, MODERN, mirror, modern, open_session, rpc, tool
from support.processes import PATIENCE, SERVERS, serve_http
from support.services import free_port, nginx

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps the queue whole"),
]

SERVER = SERVERS / "shutdown.py"


def message_for(url, revision, name="pid", **arguments):
    """A call and its headers."""
    if revision == MODERN:
        message = modern("tools/call", tool(name, **arguments))
        return message, USUAL | mirror(message)
    return rpc("tools/call", tool(name, **arguments)), USUAL | open_session(url)


def raw(message, headers):
    body = json.dumps(message)
    headers = headers | {"Host": "127.0.0.1", "Content-Length": len(body)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /mcp HTTP/1.1\r\n{lines}\r\n{body}".encode()


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE)


def response(connection):
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, b'"result"' in reply.read(), reply.headers["Connection"]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_refused(url):
    try:
        connect(url).close()
    except ConnectionRefusedError:
        return True
    return False


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_requests_that_are_on_their_way_are_answered(workers, revision):
    with serve_http(SERVER, "--workers", workers) as process, contextlib.ExitStack() as stack:
        url = process.url
        data = raw(*message_for(url, revision))
        kept_alive = stack.enter_context(connect(url))
        kept_alive.sendall(data)
        assert response(kept_alive) == (200, True, None)
        unsent = {kept_alive: data}
        for sent in (0, 30, len(data) - 10):
            connection = stack.enter_context(connect(url))
            connection.sendall(data[:sent])
            unsent[connection] = data[sent:]
        process.stop()
        wait_until(lambda: is_refused(url))
        for connection, rest in unsent.items():
            connection.sendall(rest)
        assert [response(connection)[:2] for connection in unsent] == [(200, True)] * 4
        assert process.wait() == 0


@pytest.mark.parametrize("workers", [1, 2])
def test_connections_in_the_accept_queue_are_answered(workers, tmp_path):
    with serve_http(SERVER, "--workers", workers) as process, contextlib.ExitStack() as stack:
        url, gate = process.url, tmp_path / "gate"
        stack.callback(gate.touch)
        connections = []

        def send(data):
            connections.append(stack.enter_context(connect(url)))
            connections[-1].sendall(data)

        for count in range(1, workers + 1):
            send(raw(*message_for(url, MODERN, "block_loop", gate=str(gate))))
            process.logged("loop blocked", count)
        for _ in range(300):
            send(raw(*message_for(url, MODERN)))
        process.stop()
        if workers > 1:
            wait_until(lambda: is_refused(url))
        gate.touch()
        answers = [response(connection)[:2] for connection in connections]
        assert answers == [(200, True)] * (300 + workers)
        assert process.wait() == 0


def test_busy_kept_alive_clients_are_told_to_close_and_lose_nothing():
    def keep_calling():
        with connect(url) as connection:
            connection.sendall(data)
            assert response(connection) == (200, True, None)
            calling.wait(PATIENCE)
            while True:
                connection.sendall(data)
                answer = response(connection)
                if answer != (200, True, None):
                    return answer

    calling = threading.Barrier(25)
    with serve_http(SERVER) as process, ThreadPoolExecutor(24) as pool:
        url = process.url
        data = raw(*message_for(url, MODERN))
        callers = [pool.submit(keep_calling) for _ in range(24)]
        calling.wait(PATIENCE)
        process.stop()
        assert [caller.result() for caller in callers] == [(200, True, "close")] * 24
        assert process.wait() == 0


@pytest.mark.parametrize(
    ("drain_seconds", "sent"), [(3600, 0), (0.2, 30), (0.2, -10)], ids=["idle", "head", "body"]
)
def test_a_client_that_says_no_more_cannot_hold_up_shutdown(tmp_path, drain_seconds, sent):
    config = tmp_path / "config.toml"
    config.write_text(f"[limits]\ndrain_seconds = {drain_seconds}\nrequest_seconds = 3600")
    with serve_http(SERVER, "--config", config) as process, connect(process.url) as connection:
        connection.sendall(raw(*message_for(process.url, MODERN))[:sent])
        process.stop()
        assert process.wait() == 0
        assert connection.recv(100) == b""
    assert "Traceback" not in process.log


def test_a_stream_that_opens_during_shutdown_is_ended():
    message = modern("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    data = raw(message, USUAL | mirror(message))
    with serve_http(SERVER) as process, connect(process.url) as connection:
        connection.sendall(data[:30])
        process.stop()
        wait_until(lambda: is_refused(process.url))
        connection.sendall(data[30:])
        assert response(connection) == (200, True, "close")
        assert process.wait() == 0


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_the_documented_rolling_restart_behind_nginx_with_24_callers(redis, tmp_path, workers):
    answered, failures, is_over = collections.Counter(), [], threading.Event()

    def keep_calling(message, headers):
        while not is_over.is_set():
            try:
                *_, reply = post(url, message, headers).messages()
                answered[reply["result"]["structuredContent"]["result"]] += 1
            except Exception as error:
                failures.append(repr(error))

    def start(port):
        options = "--store", redis.url, "--port", port, "--workers", workers
        process = stack.enter_context(serve_http(SERVER, *options))
        assert process.url
        return process

    with contextlib.ExitStack() as stack:
        instances = {port: start(port) for port in (free_port() for _ in range(3))}
        stack.enter_context(nginx(tmp_path, front := free_port(), instances))
        url = f"http://127.0.0.1:{front}/mcp"
        pool = stack.enter_context(ThreadPoolExecutor(24))
        try:
            for revision in [MODERN, LEGACY] * 12:
                pool.submit(keep_calling, *message_for(url, revision))
            wait_until(lambda: len(answered) == 3 * workers)
            for port, instance in instances.items():
                instance.stop()
                assert instance.wait() == 0
                known = len(answered)
                start(port)
                # nginx leaves an instance out for a while after it has refused a connection.
                wait_until(lambda known=known: len(answered) > known)
        finally:
            is_over.set()
            pool.shutdown()
    assert failures == []
