from ferrule import Server

server = Server("sums")


@server.tool
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b
