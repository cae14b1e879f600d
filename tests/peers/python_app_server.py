"""An MCP App on the official Python SDK. Its argument is the text of its page."""

import sys

from mcp.server.apps import Apps, ResourceCsp, client_supports_apps
from mcp.server.mcpserver import Context, MCPServer

URI = "ui://shared/page.html"
apps = Apps()
apps.add_html_resource(URI, sys.argv[1], csp=ResourceCsp(connect_domains=["https://a.example"]))


@apps.tool(resource_uri=URI)
def show(ctx: Context) -> str:
    return "for an App" if client_supports_apps(ctx) else "plain"


@apps.tool(resource_uri=URI, visibility=["app"], name=f"refresh_{sys.argv[1]}")
def refresh() -> str:
    return sys.argv[1]


MCPServer("official", extensions=[apps]).run()
