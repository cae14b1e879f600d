async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def greet(name: str, greeting: str = "Hello") -> str:
    """Greet someone.

    Args:
        name: Whom to greet.
        greeting: The first word.
    """
    return f"{greeting}, {name}!"


TOOLS = [add, greet]
