"""UPSTREAM... PORT: FastMCP's proxy in its fastest mode, with one connection kept for all calls."""

import sys

import uvicorn
import uvloop
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

first, *arguments, port = sys.argv[1:]


async def main():
    async with Client(StdioTransport(first, arguments) if arguments else first) as client:
        app = create_proxy(client).http_app(json_response=True)
        quiet = {"log_level": "error", "access_log": False, "proxy_headers": False}
        await uvicorn.Server(uvicorn.Config(app, port=int(port), http="httptools", **quiet)).serve()


uvloop.run(main())
