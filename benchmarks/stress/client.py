"""Clients that can also misbehave: stop reading, or hang up in the middle of a call."""

import asyncio
import collections

import httptools

from benchmarks import load
from benchmarks.load import LEGACY, MODERN, decode, encode

CAPABILITIES = {"elicitation": {}}
META = load.META | {"io.modelcontextprotocol/clientCapabilities": CAPABILITIES}
HELLO = {"protocolVersion": LEGACY, "capabilities": CAPABILITIES, "clientInfo": load.CLIENT}


def expect(found, wanted):
    if found != wanted:
        raise RuntimeError(f"Expected {wanted!r:.300}, but got {found!r:.300}")


def text(reply):
    return reply["result"]["content"][0]["text"]


class Client:
    revision = MODERN

    def send(self, method, params):
        meta = (META if self.revision == MODERN else {}) | params.get("_meta", {})
        self._id = next(load.ids)
        body = load.message(method, params | {"_meta": meta}, id=self._id)
        self.write(body, method, params.get("name") or params.get("uri"))

    def start(self, tool, **arguments):
        params = {"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}}
        self.send("tools/call", params)

    async def reply(self):
        reply = await self.receive()
        expect(reply.get("id"), self._id)
        return reply

    async def ask(self, method, params):
        self.send(method, params)
        return await self.reply()

    async def call(self, tool, **arguments):
        self.start(tool, **arguments)
        return await self.reply()


class Stdio(Client):
    def __init__(self, server):
        self._process = server.process

    def write(self, body, method, name):
        self._process.stdin.write(body + b"\n")
        self._process.stdin.flush()

    async def receive(self):
        return decode(self._process.stdout.readline())


class Http(Client):
    """One connection, which reads only when asked to."""

    def __init__(self, server, revision=MODERN, session=None):
        self.server, self.revision, self.session = server, revision, session

    async def connect(self):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self.server.port)
        self._parser = httptools.HttpResponseParser(self)
        self._messages, self._body, self._unanswered = collections.deque(), bytearray(), 0
        if self.revision == LEGACY and not self.session:
            await self.initialize()
        return self

    async def initialize(self):
        self.session = None
        expect((await self.ask("initialize", HELLO))["result"]["protocolVersion"], LEGACY)
        await self.tell(load.INITIALIZED)

    async def tell(self, body):
        self.write(body)
        expect(await self.status(), 202)

    async def answer(self, question, result):
        """On another connection, since this one is busy with the call that asks."""
        other = await Http(self.server, LEGACY, self.session).connect()
        await other.tell(encode({"jsonrpc": "2.0", "id": question["id"], "result": result}))
        other.hang_up()

    def hang_up(self):
        self._writer.transport.abort()

    def write(self, body, method=None, name=None):
        headers = load.HEADERS | {
            "Host": "127.0.0.1",
            "Content-Length": len(body),
            "MCP-Protocol-Version": self.revision,
        }
        if self.revision == MODERN:
            headers |= {"Mcp-Method": method, "Mcp-Name": name}
        else:
            headers["Mcp-Session-Id"] = self.session
        lines = "".join(f"{key}: {value}\r\n" for key, value in headers.items() if value)
        head = f"{'POST' if body else 'GET'} /mcp HTTP/1.1\r\n{lines}\r\n"
        self._writer.write(head.encode() + body)
        self._unanswered += 1

    async def receive(self):
        while not self._messages:
            await self.read()
        return self._messages.popleft()

    async def status(self):
        while self._unanswered:
            await self.read()
        return self._parser.get_status_code()

    async def read(self):
        if not (chunk := await self._reader.read(2**20)):
            raise ConnectionError("The server hung up.")
        self._parser.feed_data(chunk)

    def on_header(self, name, value):
        if name == b"mcp-session-id":
            self.session = value.decode()
        elif name == b"content-type":
            self._streaming = value == b"text/event-stream"

    def on_body(self, chunk):
        self._body += chunk
        if self._streaming and b"\n" in chunk:
            *lines, self._body = self._body.split(b"\n")
            self._messages += [decode(line[5:]) for line in lines if line.startswith(b"data:")]

    def on_message_complete(self):
        self._unanswered -= 1
        if self._body:
            self._messages.append(decode(self._body))
            self._body.clear()
