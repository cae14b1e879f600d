"""DESCRIPTION BASE_URL [PORT]: FastMCP's tools from OpenAPI, with its connections kept."""

import json
import ssl
import sys
from pathlib import Path

import httpx2
import uvloop
from fastmcp import FastMCP

description, base_url, *port = sys.argv[1:]

limits = httpx2.Limits(max_keepalive_connections=100)
client = httpx2.AsyncClient(base_url=base_url, verify=ssl.create_default_context(), limits=limits)
server = FastMCP.from_openapi(
    json.loads(Path(description).read_text()), client, mcp_names={"add": "sums_add"}
)
if port:
    import uvicorn

    quiet = {"log_level": "error", "access_log": False, "proxy_headers": False}
    uvicorn.run(server.http_app(json_response=True), port=int(port[0]), http="httptools", **quiet)
else:
    uvloop.run(server.run_stdio_async(False, "ERROR"))
