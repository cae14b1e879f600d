"""The rows of the two lists."""

import time
from collections.abc import Callable
from typing import Any

from nicegui import ui

from ferrule.core import redaction
from ferrule.inspector.run import Run
from ferrule.inspector.saved import SavedCalls
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.figures import duration_text
from ferrule.inspector.views.marks import marks
from ferrule.inspector.views.widgets import with_props
from ferrule.replay.file import SavedCall
from ferrule.wire import messages
from ferrule.wire.messages import Json

_LENGTH = 100


class Rows(ui.element, component="rows.js"):
    """A list box. `choose` gets the id of the row that the user selects."""

    def __init__(self, label: str, choose: Callable[[Any], None]) -> None:
        super().__init__()
        with_props(self, label=label, prefix=f"{self.html_id}-", marks=marks(), rows=[])
        self.on("choose", lambda event: choose(event.args))

    def show(self, rows: list[Json]) -> None:
        """Show these rows. They are sent only if they are new."""
        if rows != self.props["rows"]:
            self.props["rows"] = rows
        self.set_visibility(bool(rows))

    def select(self, row_id: int | str | None) -> None:
        """Mark a row as the selected one."""
        self.run_method("mark", row_id)


def run_row(run: Run, earlier: Json | None = None) -> Json:
    """The row of a run. Its `earlier` row saves going through large arguments again."""
    started = time.strftime("%H:%M:%S", time.localtime(run.started))
    sent = earlier["summary"] if earlier else summary(run.params.get("arguments"))
    note = started if run.seconds is None else f"{duration_text(run.seconds * 1000)} · {started}"
    return {
        "id": run.number,
        "title": f"#{run.number} {shortened(run.name, _LENGTH)}",
        "note": note,
        "summary": sent or run.method,
        "mark": run.status,
    }


def saved_row(saved: SavedCalls, name: str, call: SavedCall) -> Json:
    """The row of a saved call."""
    return {
        "id": name,
        "title": shortened(name, _LENGTH),
        "note": "",
        "summary": call_summary(call.params),
        "mark": saved_status(saved, name),
    }


def saved_status(saved: SavedCalls, name: str) -> str:
    """A key of `marks`."""
    if name in saved.waiting:
        return "running" if name == saved.waiting[0] else "waiting"
    return saved.verdicts[name].status if name in saved.verdicts else "saved"


def call_summary(params: Json) -> str:
    """A request in one short line."""
    item = shortened(params.get("name") or params.get("uri"), _LENGTH)
    return f"{item} {summary(params.get('arguments'))}".strip()


def summary(arguments: object) -> str:
    """Arguments in one short line. A list is always in view, so it shows no password."""
    if not arguments:
        return ""
    start = messages.encode(redaction.value(arguments))[: 4 * _LENGTH + 4]
    return shortened(start.decode(errors="ignore"), _LENGTH)
