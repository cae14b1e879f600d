"""The folders that the inspector offers to a server as its roots."""

import os
from dataclasses import dataclass

from ferrule.client.callbacks import root_uri


@dataclass
class Roots:
    """`text` is what the user typed: a path or a `file://` URI on each line."""

    text: str = ""

    def uris(self) -> list[str]:
        """The URI of each line that is a root."""
        return [uri for uri in map(_uri, self._lines()) if uri]

    def wrong_lines(self) -> list[str]:
        """The lines that are not roots."""
        return [line for line in self._lines() if not _uri(line)]

    def _lines(self) -> list[str]:
        return [line.strip() for line in self.text.splitlines() if line.strip()]


def _uri(line: str) -> str | None:
    try:
        return root_uri(os.path.expanduser(line))
    except (ValueError, OSError, RuntimeError):
        return None
