"""Reaching any MCP server, and treating it as a handler."""
