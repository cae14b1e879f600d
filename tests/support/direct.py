"""One modern request to a Server in this process, through its ASGI application."""

import asyncio
import json

from support.peers import mirror, modern, tool


def respond(server, method, params=None):
    message, sent = modern(method, params), []
    headers = [(name.lower().encode(), value.encode()) for name, value in mirror(message).items()]
    headers.append((b"accept", b"application/json"))
    scope = {
        "type": "http",
        "method": "POST",
        "path": "/mcp",
        "query_string": b"",
        "headers": headers,
    }

    async def exchange():
        incoming = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": json.dumps(message).encode()})

        async def send(part):
            sent.append(part.get("body", b""))

        app = server.asgi()
        async with app.lifespan():
            await app(scope, incoming.get, send)

    asyncio.run(exchange())
    return json.loads(b"".join(sent))


def result(server, method, params=None):
    found = respond(server, method, params)["result"]
    return {key: value for key, value in found.items() if key not in ("_meta", "resultType")}


def call(server, name, /, **arguments):
    return result(server, "tools/call", tool(name, **arguments))


def listed(server):
    (only,) = result(server, "tools/list")["tools"]
    return only
