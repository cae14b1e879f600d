"""Closed-loop load, light enough to leave the server the bottleneck.

Every reply to `add(5, 3)` is decoded, and its id and text are checked.
"""

import asyncio
import contextlib
import http.client
import itertools
import os
import time

import httptools
import msgspec
import uvloop

IN_FLIGHT = 32
MODERN, LEGACY = "2026-07-28", "2025-11-25"
CLIENT = {"name": "bench", "version": "1"}
META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": CLIENT,
}
HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}

encode, decode = msgspec.json.encode, msgspec.json.decode
ids = itertools.count(1)


def message(method, params, **id):
    return encode({"jsonrpc": "2.0", **id, "method": method, "params": params})


INITIALIZE = message(
    "initialize", {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": CLIENT}, id=0
)
INITIALIZED = message("notifications/initialized", {})


def call_template(revision, tool="add"):
    params = {"name": tool, "arguments": {"a": 5, "b": 3}}
    return message(
        "tools/call", params | ({"_meta": META} if revision == MODERN else {}), id="ID"
    ).replace(b'"ID"', b"%d")


class _Result(msgspec.Struct):
    content: msgspec.Raw


class _Reply(msgspec.Struct):
    id: int
    result: _Result | None = None


_right_content = {}
_decode_reply = msgspec.json.Decoder(_Reply).decode


def checked_id(data, text="8"):
    reply = _decode_reply(data)
    content = bytes(reply.result.content) if reply.result else b"null"
    # Comparing with bytes that were right before is far quicker than decoding a long text again.
    if content != _right_content.get(text):
        if decode(content) != [{"type": "text", "text": text}]:
            raise RuntimeError(f"Wrong reply: {data[:2000]!r}")
        _right_content[text] = content
    return reply.id


def post(port, body, headers):
    """One request by itself."""
    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    ) as connection:
        connection.request("POST", "/mcp", body, headers)
        response = connection.getresponse()
        response.read()
        return response


class Http:
    def __init__(self, port, revision, headers=None, tool="add", text="8"):
        self._port = port
        self._text = text
        self._body = call_template(revision, tool)
        headers = {**HEADERS, "Host": f"127.0.0.1:{port}", **(headers or {})}
        if revision == MODERN:
            headers |= {"Mcp-Method": "tools/call", "Mcp-Name": tool}
        else:
            headers["Mcp-Session-Id"] = post(port, INITIALIZE, headers).headers["Mcp-Session-Id"]
            post(port, INITIALIZED, headers)
        lines = [f"{name}: {value}\r\n" for name, value in headers.items()]
        lines.append(f"MCP-Protocol-Version: {revision}\r\nContent-Length: ")
        self._head = f"POST /mcp HTTP/1.1\r\n{''.join(lines)}".encode()

    def __call__(self, seconds):
        latencies = []

        async def connection():
            loop = asyncio.get_running_loop()
            caller = _Caller(self._request, self._text, latencies, time.perf_counter() + seconds)
            await loop.create_connection(lambda: caller, "127.0.0.1", self._port)
            await caller.done

        async def run():
            async with asyncio.timeout(seconds + 30):
                await asyncio.gather(*(connection() for _ in range(IN_FLIGHT)))

        uvloop.run(run())
        return latencies

    def _request(self, id):
        body = self._body % id
        return b"%s%d\r\n\r\n%s" % (self._head, len(body), body)


class _Caller(asyncio.Protocol):
    def __init__(self, request, text, latencies, deadline):
        self.done = asyncio.get_running_loop().create_future()
        self._request = request
        self._text = text
        self._latencies = latencies
        self._deadline = deadline
        self._parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport):
        self._transport = transport
        self._send()

    def data_received(self, data):
        self._parser.feed_data(data)

    def connection_lost(self, error):
        if not self.done.done():
            self.done.set_exception(error or ConnectionError("The server hung up."))

    def on_body(self, chunk):
        self._parts.append(chunk)

    def on_message_complete(self):
        now = time.perf_counter()
        if checked_id(b"".join(self._parts), self._text) != self._id:
            raise RuntimeError(f"Reply to another request than {self._id}")
        self._latencies.append(now - self._sent)
        if now < self._deadline:
            self._send()
        else:
            self.done.set_result(None)
            self._transport.close()

    def _send(self):
        self._id, self._parts, self._sent = next(ids), [], time.perf_counter()
        self._transport.write(self._request(self._id))


class Stdio:
    def __init__(self, process, revision):
        self._process = process
        self._line = call_template(revision) + b"\n"
        if revision != MODERN:
            self.ask(INITIALIZE)
            os.write(process.stdin.fileno(), INITIALIZED + b"\n")

    def ask(self, line):
        os.write(self._process.stdin.fileno(), line + b"\n")
        return decode(self._process.stdout.readline())["result"]

    def __call__(self, seconds):
        sink, source = self._process.stdin.fileno(), self._process.stdout.fileno()
        latencies, sent, rest = [], {}, b""
        now = time.perf_counter()
        deadline = now + seconds
        while now < deadline or sent:
            if now < deadline and (new := [next(ids) for _ in range(IN_FLIGHT - len(sent))]):
                sent.update(dict.fromkeys(new, time.perf_counter()))
                os.write(sink, b"".join(self._line % id for id in new))
            if not (chunk := os.read(source, 65536)):
                raise ConnectionError("The server hung up.")
            *lines, rest = (rest + chunk).split(b"\n")
            now = time.perf_counter()
            latencies += [now - sent.pop(checked_id(line)) for line in lines]
        return latencies


class Lists:
    """`tools/list` over HTTP, one at a time.

    Decoding a long list takes longer than serving it. So a reply is decoded, and its tools are
    counted, only if its bytes differ from those of the last one.
    """

    def __init__(self, port, revision, headers, count):
        self._port = port
        self._count = count
        self._checked = None
        self._body = message("tools/list", {"_meta": META} if revision == MODERN else {}, id=1)
        self._headers = headers = HEADERS | headers
        if revision == MODERN:
            headers["Mcp-Method"] = "tools/list"
        else:
            headers["Mcp-Session-Id"] = post(port, INITIALIZE, headers).headers["Mcp-Session-Id"]
            post(port, INITIALIZED, headers)
        headers["MCP-Protocol-Version"] = revision

    def __call__(self, seconds):
        latencies = []
        deadline = time.perf_counter() + seconds
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)
        with contextlib.closing(connection):
            while (began := time.perf_counter()) < deadline:
                connection.request("POST", "/mcp", self._body, self._headers)
                data = connection.getresponse().read()
                latencies.append(time.perf_counter() - began)
                self._check(data)
        return latencies

    def _check(self, data):
        if data != self._checked:
            if len(decode(data).get("result", {}).get("tools", ())) != self._count:
                raise RuntimeError(f"Not a list of {self._count} tools: {data[:2000]!r}")
            self._checked = data
