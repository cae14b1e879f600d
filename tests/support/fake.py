"""A small legacy server, for tests to break on purpose.

A `quirk` gets each request first. It returns None to leave the request alone, a dict to send as
the JSON-RPC reply's body, or (status, headers, body). A body may be an iterator of chunks.
"""

import contextlib
import http.server
import json
import threading
import uuid
from types import SimpleNamespace

TOOL = {
    "name": "hello",
    "description": "Greet the caller with a short text.",
    "inputSchema": {"type": "object", "properties": {}},
}
STREAM = {"Content-Type": "text/event-stream"}
HTML = {"Content-Type": "text/html"}


def error(code, message="No.", data=None):
    return {"error": {"code": code, "message": message, "data": data}}


def on(method, reply):
    """A quirk for one JSON-RPC method."""
    return lambda request: reply if request.rpc == method else None


def event(message):
    return b"data: %s\n\n" % json.dumps({"jsonrpc": "2.0", **message}).encode()


class Fake(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, quirk=None, tools=(TOOL,)):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.quirk = quirk or (lambda request: None)
        self.tools = list(tools)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.sessions = set()
        self.requests = []
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def methods(self):
        return [request.rpc for request in self.requests if request.rpc]

    def __exit__(self, *error):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def usual(self, request):
        if request.path != "/mcp":
            return 404, {}, b"Not Found"
        if request.verb != "POST":
            return 405, {}, b""
        if request.rpc == "initialize":
            self.sessions.add(session := uuid.uuid4().hex)
            result = {
                "protocolVersion": request.params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "fake", "version": "1"},
            }
            return 200, {"Mcp-Session-Id": session}, {"result": result}
        if (session := request.headers["Mcp-Session-Id"]) not in self.sessions:
            return (
                404 if session else 400,
                {},
                b"Unknown session" if session else b"Missing session",
            )
        if request.id is None or not request.rpc:
            return 202, {}, b""
        results = {
            "tools/list": {"tools": self.tools},
            "tools/call": {"content": [{"type": "text", "text": "hi"}]},
        }
        return {"result": results[request.rpc]} if request.rpc in results else error(-32601)


class _Handler(http.server.BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        message = json.loads(body) if body.startswith(b"{") else {}
        request = SimpleNamespace(
            verb=self.command,
            path=self.path,
            headers=self.headers,
            body=body,
            rpc=message.get("method"),
            id=message.get("id"),
            params=message.get("params", {}),
            server=self.server,
        )
        self.server.requests.append(request)
        reply = self.server.quirk(request) or self.server.usual(request)
        if reply in ("silence", "hang up"):
            return reply == "silence" and self.server.closed.wait()
        status, headers, body = (200, {}, reply) if isinstance(reply, dict) else reply
        if isinstance(body, dict):
            envelope = {"jsonrpc": "2.0", "id": request.id} if request.rpc else {}
            headers, body = (
                {"Content-Type": "application/json", **headers},
                json.dumps(envelope | body).encode(),
            )
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)
        return None

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *details):
        pass
