"""The timeline's table. The browser gets only the rows in view."""

import bisect
import math
from collections.abc import Callable
from operator import attrgetter

from nicegui import ui
from nicegui.events import GenericEventArguments

from ferrule.inspector.language import t
from ferrule.inspector.timeline.filter import SLOW_MILLISECONDS
from ferrule.inspector.timeline.rows import Row
from ferrule.inspector.views.figures import duration_text, size_text
from ferrule.inspector.views.traffic import words
from ferrule.wire.messages import Json

_MOST_SENT = 300
# The bar's scale is logarithmic, and is full at this duration.
_FULL_BAR_MILLISECONDS = 10_000


class TrafficTable(ui.element, component="traffic_table.js"):
    """Shows a list of rows, of which one may be selected."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        """`on_change` is called when `selected` or `is_following` changes."""
        super().__init__()
        self.selected: Row | None = None
        self.is_following = True
        self._on_change = on_change
        self._rows: list[Row] = []
        self._first = 0
        self._count = 100
        self.props["words"] = _words()
        self.on("range", self._scroll, throttle=0.03)
        self.on("pick", self._pick)
        self.on("move", self._move)
        self.on("leave", lambda: self.follow(False))
        self.on("dismiss", lambda: self.select(None))
        self._send()

    def show(self, rows: list[Row], is_audit: bool) -> None:
        """Show these rows. Unless it follows the end, the rows in view stay in view."""
        if not self.is_following and rows is not self._rows and self._first < len(self._rows):
            first = _index(rows, self._rows[self._first].number)
            first = min(first, max(len(rows) - self._count, 0), len(rows))
            if len(rows) < len(self._rows) or rows[self._first] is not self._rows[self._first]:
                self.run_method("shift", first - self._first)
                self._first = first
        self._rows = rows
        self._send(audit=is_audit)

    def follow(self, is_following: bool) -> None:
        """Keep the last row in view, or stop doing so."""
        self.is_following = is_following
        self._send()
        self._on_change()

    def select(self, row: Row | None) -> None:
        """Select a row, or none."""
        self.selected = row
        # An earlier row would soon be scrolled away.
        is_earlier = row is not None and row is not self._rows[-1]
        self.follow(self.is_following and not is_earlier)

    def _scroll(self, event: GenericEventArguments) -> None:
        self._first = max(int(event.args["first"]), 0)
        self._count = min(int(event.args["count"]), _MOST_SENT)
        self._send()

    def _pick(self, event: GenericEventArguments) -> None:
        index = _index(self._rows, event.args)
        if index < len(self._rows) and self._rows[index].number == event.args:
            self.select(self._rows[index])

    def _move(self, event: GenericEventArguments) -> None:
        if not self._rows:
            return
        steps = int(event.args["steps"])
        last = len(self._rows) - 1
        if self.selected:
            start = _index(self._rows, self.selected.number)
        elif steps > 0:
            start = int(event.args["top"]) - 1
        else:
            start = min(int(event.args["bottom"]), last) + 1
        index = min(max(start + steps, 0), last)
        self.select(self._rows[index])
        self.run_method("reveal", index)

    def _send(self, **more: bool) -> None:
        first = max(len(self._rows) - self._count, 0)
        if not self.is_following:
            first = min(self._first, first)
        props = {
            "rows": [_cells(row) for row in self._rows[first : first + self._count]],
            "first": first,
            "total": len(self._rows),
            "selected": self.selected.number if self.selected else 0,
            "following": self.is_following,
            **more,
        }
        if any(self.props.get(name) != value for name, value in props.items()):
            self.props.update(props)


def _index(rows: list[Row], number: int) -> int:
    return bisect.bisect_left(rows, number, key=attrgetter("number"))


def _cells(row: Row) -> Json:
    milliseconds = row.milliseconds or 0
    share = math.log1p(milliseconds) / math.log1p(_FULL_BAR_MILLISECONDS)
    return {
        "number": row.number,
        "kind": row.kind,
        "time": row.time,
        "sender": row.sender,
        "method": row.method,
        "name": row.name,
        "status": row.status,
        "tone": words.tone_of(row),
        "code": row.code,
        "reason": row.reason,
        "duration": duration_text(row.milliseconds),
        "share": round(min(share, 1), 3),
        "slow": milliseconds >= SLOW_MILLISECONDS,
        "size": size_text(row.size) if row.size else "",
    }


def _words() -> Json:
    return {
        "table": t("Traffic. Arrow keys select a row, and Escape closes its details."),
        "time": t("Time"),
        "direction": t("Direction"),
        "caller": t("Caller"),
        "anonymous": t("Anonymous"),
        "method": t("Method"),
        "name": t("Name"),
        "status": t("Status"),
        "duration": t("Duration"),
        "size": t("Size"),
        "reason": t("Reason"),
        "client": t("From the client"),
        "server": t("From the server"),
        "kinds": words.kind_names(),
        "statuses": words.status_names(),
    }
