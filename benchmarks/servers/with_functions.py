"""A Python peer that serves a module's TOOLS, in the same fast mode as with_python_peer.py."""

import argparse
import importlib
import json
import sys
from pathlib import Path

import uvloop

parser = argparse.ArgumentParser()
parser.add_argument("library", choices=["mcp", "fastmcp"])
parser.add_argument("module", type=Path)
parser.add_argument("--token", help="FastMCP asks for it")
parser.add_argument("--allowed", type=Path, help="a JSON list of the tools that the token may use")
parser.add_argument("--port", type=int)
options = parser.parse_args()

sys.path.insert(0, str(options.module.parent))
functions = importlib.import_module(options.module.stem).TOOLS

if options.library == "mcp":
    from mcp.server import MCPServer

    server = MCPServer("bench", log_level="ERROR")
    make_app, on_stdio = server.streamable_http_app, server.run_stdio_async
else:
    from fastmcp import FastMCP

    server = FastMCP("bench")
    make_app, on_stdio = server.http_app, lambda: server.run_stdio_async(False, "ERROR")

if options.token:
    from fastmcp.server.auth import StaticTokenVerifier, require_scopes

    server.auth = StaticTokenVerifier({options.token: {"client_id": "alice", "scopes": ["clerk"]}})
    allowed = set(json.loads(options.allowed.read_text()))
    for function in functions:
        scope = "clerk" if function.__name__ in allowed else "admin"
        server.tool(auth=require_scopes(scope))(function)
else:
    for function in functions:
        server.tool()(function)

if options.port:
    import uvicorn

    quiet = {"log_level": "error", "access_log": False, "proxy_headers": False}
    uvicorn.run(make_app(json_response=True), port=options.port, http="httptools", **quiet)
else:
    uvloop.run(on_stdio())
