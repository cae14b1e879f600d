"""A server on the official Python SDK, 1.x or 2.x: [streamable-http|sse]"""

import sys

import uvicorn

try:
    from mcp.server.mcpserver import Context
    from mcp.server.mcpserver import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as Server
from pydantic import BaseModel

server = Server("official")


class Name(BaseModel):
    name: str


@server.tool()
async def add(a: int, b: int, ctx: Context) -> int:
    """Add two integers."""
    await ctx.report_progress(1, 2)
    return a + b


@server.tool()
async def greet(ctx: Context) -> str:
    """Ask for a name, and greet it."""
    return f"Hello, {(await ctx.elicit('Who?', Name)).data.name}"


@server.resource("notes://{name}")
def note(name: str) -> str:
    return f"Note {name}"


@server.prompt()
def review(code: str) -> str:
    return f"Review {code}"


if sys.argv[1:]:
    uvicorn.run(
        server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app(),
        port=0,
        access_log=False,
    )
else:
    server.run()
