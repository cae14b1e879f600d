"""mcp|fastmcp async|sync [PORT], in the fastest mode: JSON replies, uvloop, httptools, no logs."""

import sys

import uvloop

library, kind, *port = sys.argv[1:]


async def add_async(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


if library == "mcp":
    from mcp.server import MCPServer

    server = MCPServer("bench", log_level="ERROR")
    make_app, on_stdio = server.streamable_http_app, server.run_stdio_async
else:
    from fastmcp import FastMCP

    server = FastMCP("bench")
    make_app, on_stdio = server.http_app, lambda: server.run_stdio_async(False, "ERROR")

server.tool(name="add")(add_async if kind == "async" else add)

if port:
    import uvicorn

    quiet = {
        "log_level": "error",
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
    }
    uvicorn.run(
        make_app(json_response=True), port=int(port[0]), loop="uvloop", http="httptools", **quiet
    )
else:
    uvloop.run(on_stdio())
