"""Raw clients for each era and transport, behind one small interface."""

import base64
import contextlib
import http.client
import itertools
import json
import queue
import threading
from concurrent.futures import Future
from urllib.parse import urljoin

from support.http import Reply, post
from support.processes import PATIENCE

MODERN = "2026-07-28"
LEGACY = "2025-11-25"
PREFIX = "io.modelcontextprotocol/"
EVERYTHING = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}


def rpc(method, params=None, id=1):
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}
    return {key: value for key, value in message.items() if value is not None}


def initialize(revision=LEGACY, capabilities=EVERYTHING):
    client = {"name": "test", "version": "1"}
    params = {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": client}
    return rpc("initialize", params, 0)


def modern(method, params=None, id=1, capabilities=EVERYTHING):
    meta = {PREFIX + "protocolVersion": MODERN, PREFIX + "clientCapabilities": capabilities}
    params = params or {}
    return rpc(method, {**params, "_meta": meta | params.get("_meta", {})}, id)


def mirror(message):
    headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": message["method"]}
    params = message["params"]
    if name := params.get("name") or params.get("uri") or params.get("taskId"):
        encoded = f"=?base64?{base64.b64encode(name.encode()).decode()}?="
        headers["Mcp-Name"] = name if name.isascii() else encoded
    return headers


def post_modern(url, method, params=None, headers=None, **keywords):
    message = modern(method, params, **keywords)
    return post(url, message, mirror(message) | (headers or {}))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def open_session(url, revision=LEGACY, capabilities=EVERYTHING):
    """The headers of a new legacy session."""
    reply = post(url, initialize(revision, capabilities))
    return {"Mcp-Session-Id": reply.headers["Mcp-Session-Id"]}


def tool(name, /, **arguments):
    return {"name": name, "arguments": arguments}


def text(result):
    return "".join(block["text"] for block in result["content"])


def accept(**content):
    return {"action": "accept", "content": content}


class Peer:
    """Set `answer` to a function of a question's method and params."""

    def __init__(self, revision, capabilities):
        self.revision = revision
        self.capabilities = capabilities
        self.answer = None
        self.heard = queue.SimpleQueue()
        self.strays = []
        self._ids = itertools.count(1)
        self._waiting = {}
        if revision != MODERN:
            self.greeting = self._start(initialize(revision, capabilities)).result(PATIENCE)[
                "result"
            ]
            self.send(rpc("notifications/initialized", id=None))

    def start(self, method, params=None):
        """A future of the response. Its `id` is the request's."""
        id = next(self._ids)
        if self.revision == MODERN:
            return self._start(modern(method, params, id, self.capabilities))
        return self._start(rpc(method, params, id))

    def request(self, method, params=None):
        """The response, after answering any questions."""
        response = self.start(method, params).result(PATIENCE)
        while (result := response.get("result", {})).get("resultType") == "input_required":
            answers = {
                key: self.answer(one["method"], one["params"])
                for key, one in result["inputRequests"].items()
            }
            retry = {**params, "inputResponses": answers, "requestState": result["requestState"]}
            response = self.start(method, retry).result(PATIENCE)
        return response

    def result(self, method, params=None):
        response = self.request(method, params)
        assert "result" in response, response
        return response["result"]

    def call(self, name, /, **arguments):
        return self.result("tools/call", tool(name, **arguments))

    def hear(self, method):
        """The params of the next notification of this kind."""
        while (message := self.heard.get(timeout=PATIENCE))["method"] != method:
            pass
        return message["params"]

    def listen(self, *uris):
        if self.revision == MODERN:
            lists = {f"{kind}ListChanged": True for kind in ("tools", "prompts", "resources")}
            wanted = {**lists, "resourceSubscriptions": list(uris)}
            listening = self.start("subscriptions/listen", {"notifications": wanted})
            self.hear("notifications/subscriptions/acknowledged")
            return listening
        for uri in uris:
            self.result("resources/subscribe", {"uri": uri})
        return None

    def cancel(self, started):
        self.send(rpc("notifications/cancelled", {"requestId": started.id}, None))

    def close(self):
        pass

    def _start(self, message):
        future = self._waiting[message["id"]] = Future()
        future.id = message["id"]
        self.send(message)
        return future

    def _receive(self, message):
        if "method" not in message:
            future = self._waiting.pop(message.get("id"), None)
            future.set_result(message) if future else self.strays.append(message)
        elif "id" in message:
            answer = self.answer(message["method"], message["params"])
            if answer is not None:
                self.send({"jsonrpc": "2.0", "id": message["id"], "result": answer})
        else:
            self.heard.put(message)

    def _follow(self, messages):
        def pump():
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                for message in messages():
                    self._receive(message)

        threading.Thread(target=pump, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


class StdioPeer(Peer):
    def __init__(self, process, revision=LEGACY, capabilities=EVERYTHING):
        self.process = process
        self._lock = threading.Lock()
        self._follow(lambda: map(json.loads, process.popen.stdout))
        super().__init__(revision, capabilities)

    def send(self, message):
        with self._lock:
            self.process.popen.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.popen.stdin.flush()


class HttpPeer(Peer):
    """Given several URLs, it sends each message to the next."""

    def __init__(self, urls, revision=LEGACY, capabilities=EVERYTHING, token=None):
        self._urls = itertools.cycle([urls] if isinstance(urls, str) else urls)
        self._replies = {}
        self.headers = bearer(token) if token else {}
        super().__init__(revision, capabilities)

    def send(self, message):
        url = next(self._urls)
        headers = self.headers | (mirror(message) if self.revision == MODERN else {})

        def exchange():
            reply = self._replies[message["id"]] = post(url, message, headers)
            if session := reply.headers["Mcp-Session-Id"]:
                self.headers |= {"Mcp-Session-Id": session, "MCP-Protocol-Version": self.revision}
            return reply.messages()

        if "method" in message and "id" in message:
            self._follow(exchange)
        else:
            assert post(url, message, headers).status == 202

    def listen(self, *uris):
        if self.revision != MODERN:
            reply = self._replies["GET"] = Reply("GET", next(self._urls), headers=self.headers)
            self._follow(reply.messages)
        return super().listen(*uris)

    def cancel(self, started):
        self._replies[started.id].drop() if self.revision == MODERN else super().cancel(started)

    def close(self):
        for reply in list(self._replies.values()):
            reply.drop()


class SsePeer(Peer):
    """The 2024 transport. `posts_to` sends the POSTs to another worker."""

    def __init__(self, url, revision=LEGACY, capabilities=EVERYTHING, posts_to=None):
        self._stream = Reply("GET", url)
        kind, data = self._stream.frame().splitlines()
        assert kind == "event: endpoint"
        self.endpoint = urljoin(posts_to or url, data.removeprefix("data: "))
        self._follow(self._stream.messages)
        super().__init__(revision, capabilities)

    def send(self, message):
        assert post(self.endpoint, message).status == 202

    def close(self):
        self._stream.drop()
