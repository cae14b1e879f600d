"""A server's values as texts of a bounded length."""


def shortened(value: object, length: int) -> str:
    """Any value as a text of at most this length, and then an ellipsis if it was longer."""
    content = str(value)
    return content if len(content) <= length else f"{content[:length]}…"
