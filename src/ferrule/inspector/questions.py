"""A server's elicitation, sampling and roots requests, while they wait for the user."""

import asyncio
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from ferrule.core.errors import Declined
from ferrule.inspector.run import Run
from ferrule.wire.messages import Json
from ferrule.wire.schemas import listed

_URL_ELICITATION_REQUIRED = -32042
_MOST_PAGES = 10


@dataclass(eq=False)
class Question:
    """One request of the server. Only the first answer counts, since any page may give it.

    Attributes:
        runs: The runs that may have caused it. A shared channel does not say which one did.
        draft: What the user has typed, kept for a page that is drawn again.
    """

    kind: Literal["form", "url", "sampling", "roots"]
    params: Json
    runs: list[Run]
    answer: asyncio.Future[Any] = field(default_factory=asyncio.Future)
    draft: Any = None

    def accept(self, value: Any = True) -> None:
        """Send a form's content, a sampling request's reply, or consent to a URL or the roots."""
        if not self.answer.done():
            self.answer.set_result(value)

    def decline(self) -> None:
        """Say no."""
        self.accept(None)

    def cancel(self) -> None:
        """Close the question without a choice. Only an elicitation can tell the server so."""
        if self.kind in ("sampling", "roots"):
            self.decline()
        elif not self.answer.done():
            self.answer.set_exception(Declined("cancel"))


def pages_to_open(error: Json | None) -> list[Json]:
    """The URL elicitations in an error of 2025-11-25 that says "open these, then try again"."""
    if not error or error.get("code") != _URL_ELICITATION_REQUIRED:
        return []
    data = error.get("data")
    found = listed(data, "elicitations") if isinstance(data, dict) else []
    return [one for one in found[:_MOST_PAGES] if isinstance(one, dict)]


def web_host(url: object) -> str | None:
    """The host that a browser would open, or None unless this is a plain http or https URL."""
    # Browsers read a backslash as a slash, and drop some other characters. Python does not.
    if not isinstance(url, str) or not url.isprintable() or "\\" in url or " " in url:
        return None
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    return parts.hostname if parts.scheme in ("http", "https") else None
