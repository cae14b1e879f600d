"""What a client connects to."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from ferrule.core.caller import Caller

if TYPE_CHECKING:
    from ferrule.client.auth.tokens import TokenSource


@runtime_checkable
class InProcess(Protocol):
    """A Server. It yields a function that takes a line, and sends its own lines to `write`."""

    def _connect(
        self, write: Callable[[bytes], None], caller: Caller | None = None
    ) -> contextlib.AbstractAsyncContextManager[Callable[[bytes], None]]: ...


@dataclass(frozen=True)
class Remote:
    """A server at a URL."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Known to speak the 2024 transport, so that there is no need to find out.
    sse: bool = False
    # Tokens that are kept elsewhere, in place of a login of this connection's own.
    tokens: "TokenSource | None" = field(default=None, repr=False)


@dataclass(frozen=True)
class Command:
    """A server that runs as a subprocess, over stdio."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    # It gets only the variables that any program needs, and so none of this one's secrets.
    sheltered: bool = False
    # These are left out when its stderr is logged or shown.
    secrets: Sequence[str] = field(default=(), repr=False)
    # Is given what it writes to stderr.
    on_stderr: Callable[[bytes], None] | None = field(default=None, repr=False, compare=False)


Resolved = Remote | Command | InProcess
Target = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, Any] | Resolved


def is_url(text: str) -> bool:
    """Whether the text starts with http:// or https://."""
    return text.lower().startswith(("http://", "https://"))
