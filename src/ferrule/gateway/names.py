"""One name for each tool of many servers, which fits what hosts and models accept."""

import hashlib
import re
from collections.abc import Callable, Iterable

from anyascii import anyascii

_LONGEST = 60


def plain(text: str) -> str:
    """Only the characters that every model API takes in a name."""
    return re.sub(r"[^\w-]+", "_", anyascii(text))


def prefix_for(server: str) -> str:
    return f"{plain(server)[:40]}_"


def exposed(
    server: str,
    name: str,
    prefix: str,
    prefixes: Iterable[str],
    is_taken: Callable[[str], bool],
    for_model: bool = False,
) -> str:
    """Prefix and name, or else an alias that is the same on every worker and after a restart."""
    shown = plain(name) if for_model else name
    whole = prefix + shown
    # a + b_c must not depend on whether the server a_b is up, or happens to have a tool c.
    is_anothers = any(len(other) > len(prefix) and whole.startswith(other) for other in prefixes)
    if len(whole) <= _LONGEST and not is_anothers and not is_taken(whole):
        return whole
    digest = hashlib.sha256(f"{server}\0{name}".encode()).hexdigest()[:8]
    # Nor may it fit a pattern such as a_b_*, which is meant for that server.
    return (
        f"{prefix}{digest}_{shown}"[:_LONGEST]
        if is_anothers
        else f"{whole[: _LONGEST - 9]}_{digest}"
    )
