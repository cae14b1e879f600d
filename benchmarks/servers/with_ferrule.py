from ferrule import Server

async_server, sync_server = Server("bench"), Server("bench")


@async_server.tool(name="add")
async def add_async(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@sync_server.tool
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b
