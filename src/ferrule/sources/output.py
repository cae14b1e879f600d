"""Keeping a result within what a host will pass to its model."""

from collections.abc import Callable, Iterable


def fits(text: str, budget: int) -> bool:
    """Whether the text has at most `budget` bytes."""
    return len(text) * 4 <= budget or len(text.encode(errors="replace")) <= budget


def clipped(text: str, budget: int) -> str:
    """As much of the text as fits in `budget` bytes."""
    return text[:budget].encode(errors="replace")[:budget].decode(errors="ignore")


def marker(how: str) -> str:
    """The note that ends a result which was cut. `how` says how to get the rest."""
    return f"[Cut here. {how}]"


def page(lines: Iterable[str], budget: int, go_on: Callable[[int], str]) -> str:
    """The lines that fit. `go_on` is given how many did, and says how to get the rest."""
    shown: list[str] = []
    for line in lines:
        budget -= len(line.encode(errors="replace")) + 1
        if budget < 0 and shown:
            return "\n".join([*shown, marker(go_on(len(shown)))])
        shown.append(line)
    return "\n".join(shown)
