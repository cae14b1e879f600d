"""The inspector as a host of MCP Apps."""
