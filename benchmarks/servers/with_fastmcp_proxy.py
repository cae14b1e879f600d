"""[--token TOKEN] UPSTREAM... PORT: FastMCP's proxy, with one connection kept for all calls.

With a token, it also has a role and a rate limit. That limit is its quicker one, in memory.
"""

import sys

import uvicorn
import uvloop
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

token = sys.argv[2] if sys.argv[1] == "--token" else None
first, *arguments, port = sys.argv[3 if token else 1 :]


def guard():
    from fastmcp.server.auth.providers.jwt import StaticTokenVerifier
    from fastmcp.server.dependencies import get_access_token
    from fastmcp.server.middleware import AuthMiddleware
    from fastmcp.server.middleware.rate_limiting import RateLimitingMiddleware

    def allows(context):
        name = context.component.name
        return "clerk" in context.token.scopes and (name == "add" or name.startswith("report_"))

    rate = RateLimitingMiddleware(1e8 / 60, get_client_id=lambda _: get_access_token().client_id)
    return {
        "auth": StaticTokenVerifier({token: {"client_id": "alice", "scopes": ["clerk"]}}),
        "middleware": [AuthMiddleware(allows), rate],
    }


async def main():
    async with Client(StdioTransport(first, arguments) if arguments else first) as client:
        app = create_proxy(client, **(guard() if token else {})).http_app(json_response=True)
        quiet = {"log_level": "error", "access_log": False, "proxy_headers": False}
        await uvicorn.Server(uvicorn.Config(app, port=int(port), http="httptools", **quiet)).serve()


uvloop.run(main())
