"""Finding a value among a JWT's claims."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ferrule.guard.settings import ClaimPath
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json

_DEEPEST_HINT = 4


def find(claims: Json, path: ClaimPath) -> Any:
    """The value at `path`, or None.

    A list names one key at each level. In a string, a claim's own name may hold dots. Failing
    that, they lead into objects.
    """
    if isinstance(path, list):
        value: Any = claims
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value
    if path in claims:
        return claims[path]
    first, _, rest = path.partition(".")
    return find(claims[first], rest) if isinstance(claims.get(first), dict) else None


def absence(claims: Json, setting: str, path: ClaimPath) -> str:
    """The warning for a claim that is absent. It shows names, and no values."""
    last = path[-1] if isinstance(path, list) else path.rpartition(".")[2]
    similar = [shown(one) for one in _paths_to(last, claims, [])][:5]
    if similar:
        hint = f"The token has these: {', '.join(similar)}."
    else:
        hint = f"The token's claims are {brief(', '.join(claims), 300)}."
    return (
        f"A token has no claim {shown(path)}. Check the key {setting} under [auth.jwt]. "
        f"{hint} This is logged only once."
    )


def shown(path: ClaimPath) -> str:
    """A path as it is written in the configuration."""
    return msgspec.json.format(msgspec.json.encode(path), indent=0).decode()


def _paths_to(key: str, value: Any, above: list[str]) -> Iterator[list[str]]:
    if isinstance(value, dict) and len(above) < _DEEPEST_HINT:
        for name, inner in value.items():
            if name == key:
                yield [*above, name]
            yield from _paths_to(key, inner, [*above, name])
