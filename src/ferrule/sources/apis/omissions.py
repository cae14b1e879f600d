"""Telling the operator what is left out of an API, in a few lines however large it is."""

import logging
from collections import defaultdict

log = logging.getLogger("ferrule")

_MOST_LINES = 25
_MOST_NAMES = 10


class Omissions:
    """Gathers what is left out, by cause."""

    def __init__(self, api: str) -> None:
        self._api = api
        self._unused: list[str] = []
        self._whole: dict[str, list[str]] = defaultdict(list)
        self._parts: dict[str, list[str]] = defaultdict(list)

    def whole(self, what: str, why: str) -> None:
        """Note something that gives no tool at all."""
        self._whole[why].append(what)

    def unused(self, setting: str, why: str) -> None:
        """Note a setting that chooses nothing."""
        self._unused.append(f"{setting} gives no tool, and its operations are left out: {why}")

    def parts(self, tool: str, lost: set[str]) -> None:
        """Note what a tool lacks."""
        for what in sorted(lost):
            self._parts[what].append(tool)

    def report(self) -> None:
        """Log a warning for each cause. Whatever those have no room for is logged at DEBUG."""
        for text in self._unused:
            self._log(logging.WARNING, text)
        causes = []
        for why, names in self._whole.items():
            verb = "is" if len(names) == 1 else "are"
            causes.append((f"{_tools(names)} {verb} left out: {why}", names))
        for what, names in sorted(self._parts.items(), key=lambda pair: -len(pair[1])):
            causes.append((f"Part of {_tools(names)} is left out: {what}", names))
        for index, (cause, names) in enumerate(causes):
            shown = names[:_MOST_NAMES] if index < _MOST_LINES else []
            rest = names[len(shown) :]
            if shown:
                more = f", and {len(rest)} more (listed at the log level DEBUG)" if rest else ""
                self._log(logging.WARNING, f"{cause}. See {', '.join(shown)}{more}")
            if rest:
                self._log(logging.DEBUG, f"{cause}. See {', '.join(rest)}")
        if len(causes) > _MOST_LINES:
            count = len(causes) - _MOST_LINES
            more = "1 more cause" if count == 1 else f"{count} more causes"
            text = f"More is left out. The log level DEBUG shows {more}"
            self._log(logging.WARNING, text)

    def _log(self, level: int, text: str) -> None:
        # A description may come from anyone, and must not write lines or colours of its own.
        log.log(level, "%s: %s", self._api, text if text.isprintable() else repr(text)[1:-1])


def _tools(names: list[str]) -> str:
    return "1 tool" if len(names) == 1 else f"{len(names)} tools"
