from ferrule import Server

server = Server("bench")


@server.tool(task=True)
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b
