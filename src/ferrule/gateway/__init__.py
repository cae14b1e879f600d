"""Many MCP servers as one handler."""
