"""JSON as a person types it. Nothing is changed silently on the way in or out."""

import json
import math
from decimal import Decimal
from typing import Any

from ferrule.pins.text import without_repeats
from ferrule.wire import messages

_DEEPEST = 100


class Inexact(ValueError):
    """A number has more digits than a 64-bit float. `nearest` is what would be sent."""

    def __init__(self, text: str, nearest: float) -> None:
        super().__init__(f"{text[:40]} would be sent as {nearest!r}")
        self.nearest = nearest


def parse(text: str) -> Any:
    """The value of a text. Integers of up to 4,300 digits stay exact.

    Raises:
        ValueError: It is not JSON, or reading it would lose a part.
    """
    try:
        value = json.loads(
            text.removeprefix("\ufeff"),
            parse_float=_exact,
            parse_constant=_exact,
            object_pairs_hook=without_repeats,
        )
        is_too_deep = messages.deeper_than(value, _DEEPEST)
    except RecursionError:
        is_too_deep = True
    if is_too_deep:
        raise ValueError(f"It nests deeper than {_DEEPEST} levels")
    return value


def write(value: Any, indent: int | None = 2) -> str:
    """The text of a value."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()  # Escapes a lone surrogate.


def _exact(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text[:40]} is not a finite number")
    digits = text.lower().partition("e")[0]  # Decimal cannot read a huge exponent.
    is_exact = Decimal(text) == Decimal(repr(number)) if number else not Decimal(digits)
    if not is_exact:
        raise Inexact(text, number)
    return number
