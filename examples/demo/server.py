from ferrule import Server

server = Server("demo-mcp")


@server.tool
def add(a: int, b: int) -> int:
    """Add two integers and return their sum.

    Args:
        a: The first integer.
        b: The second integer.
    """
    return a + b


@server.tool
def echo(text: str) -> str:
    """Repeat a text, to check that the server is reachable.

    Args:
        text: The text to repeat.
    """
    return f"echo: {text}"


if __name__ == "__main__":
    server.run()
