"""Asking a Ferrule server which of its sources and upstreams are not up."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from ferrule.client.errors import TransportError
from ferrule.wire import messages
from ferrule.wire.errors import ProtocolError


async def problems(
    capabilities: Mapping[str, Any], ask: Callable[[], Awaitable[Mapping[str, Any]]]
) -> list[str]:
    """A sentence for each. `ask` sends the request, which only a server that offers it gets."""
    extensions = capabilities.get("extensions")
    if isinstance(extensions, dict) and messages.HEALTH in extensions:
        with contextlib.suppress(TransportError, ProtocolError):
            states = (await ask()).get("notUp")
            if isinstance(states, dict):
                return [f"{name} is {state}." for name, state in states.items()]
    return []
