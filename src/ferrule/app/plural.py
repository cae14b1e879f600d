"""A number with its noun, for text that people read."""


def counted(number: int, noun: str) -> str:
    """Such as "1 tool" or "2 tools"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
