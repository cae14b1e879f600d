"""JSON as a person types it. Nothing is changed silently on the way in or out."""

import json
import math
from typing import Any


def parse(text: str) -> Any:
    """The value of a text. Integers of any size stay exact.

    Raises:
        ValueError: It is not JSON, or reading it would lose a part.
    """
    try:
        return json.loads(
            text.removeprefix("\ufeff"),
            parse_float=_finite,
            parse_constant=_finite,
            object_pairs_hook=_object,
        )
    except RecursionError:
        raise ValueError("It is nested too deeply") from None


def write(value: Any, indent: int | None = 2) -> str:
    """The text of a value."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()  # Escapes a lone surrogate.


def is_same(first: Any, second: Any) -> bool:
    """Whether two values are the same JSON. In Python, `1 == 1.0 == True`."""
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"The key {key[:40]!r} appears twice")
        members[key] = value
    return members
