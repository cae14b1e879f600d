"""The two lists, beside the run or the saved call that is selected."""

import collections
import itertools
import os
import shlex
from collections.abc import Callable

from nicegui import ui

from ferrule.inspector.catalog import Entry
from ferrule.inspector.language import t
from ferrule.inspector.session import Session
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.history.actions import Actions
from ferrule.inspector.views.history.rows import Rows, run_row, saved_row
from ferrule.inspector.views.history.run_detail import RunDetail
from ferrule.inspector.views.history.saved_detail import SavedDetail
from ferrule.inspector.views.widgets import (
    box,
    button,
    copy_button,
    empty_state,
    follow,
    show_tab,
    text,
)
from ferrule.wire.messages import Json

_MOST_SAVED_ROWS = 1000
_FILE_SECONDS = 1


def history_view(session: Session, show_entry: Callable[[Entry], None]) -> None:
    """`show_entry` selects an item in the Explore tab."""
    with box("history") as panel:
        view = _History(Actions(session, panel, show_entry))
        follow(session.runs.changed, view.update_runs, seconds=0.1)
        follow(session.saved.changed, view.update_saved, seconds=0.1)
        ui.timer(_FILE_SECONDS, session.saved.refresh)


class _History:
    def __init__(self, actions: Actions) -> None:
        self._actions, self._session = actions, actions.session
        self._saved = actions.session.saved
        self._run_number: int | None = None
        self._saved_detail: SavedDetail | None = None
        self._rows_by_number: dict[int, Json] = {}
        self._is_empty: bool | None = None
        with box("f-sidebar history-side", "aside"):
            self._draw_runs()
            self._draw_saved()
        self._detail = box("history-detail")
        self.update_runs()
        self.update_saved()

    def update_runs(self) -> None:
        runs = list(self._session.runs)[::-1]
        rows = [run_row(run, self._rows_by_number.get(run.number)) for run in runs]
        self._rows_by_number = {row["id"]: row for row in rows}
        self._run_rows.show(rows)
        self._no_runs.set_visibility(not rows)
        self._clear.enabled = not all(run.is_running for run in runs)
        if self._run_number is None or self._session.runs.get(self._run_number) is None:
            self._run_number = None
            self._show_hint()

    def update_saved(self) -> None:
        saved = self._saved
        calls = saved.document.calls if saved.document else {}
        shown = itertools.islice(calls.items(), _MOST_SAVED_ROWS)
        self._saved_rows.show([saved_row(saved, name, call) for name, call in shown])
        self._run_all.set_visibility(bool(calls) and not saved.waiting)
        self._stop.set_visibility(bool(saved.waiting))
        self._command.set_visibility(bool(calls))
        counts = collections.Counter(one.status for one in saved.verdicts.values())
        tally = t("{same} of {count} passed", same=counts["passed"], count=counts.total())
        self._tally.text = tally if counts and calls else ""
        with self._notes.clear():
            self._draw_notes(len(calls))
        if self._saved_detail and self._saved_detail.name in calls:
            self._saved_detail.update(calls[self._saved_detail.name])
        else:
            if self._saved_detail:
                self._saved_rows.select(None)
            self._saved_detail = None
            self._show_hint()

    def _draw_runs(self) -> None:
        with box("history-runs", "section"):
            with box("f-toolbar"):
                text(t("Runs"), "f-heading f-grow", "h2")
                self._clear = button(t("Clear"), self._session.runs.clear).props("flat")
            self._run_rows = Rows(t("Runs"), self._select_run)
            advice = t("Each call that you make appears here, until the inspector stops.")
            self._no_runs = text(advice, "history-note f-muted", "p")

    def _draw_saved(self) -> None:
        with box("history-saved", "section"):
            with box("f-toolbar"):
                text(t("Saved calls"), "f-heading", "h2")
                self._tally = text("", "f-muted f-grow f-clip history-tally").props("role=status")
                run_all = self._actions.run_saved
                self._run_all = button(t("Run all"), lambda: run_all(), icon="play_arrow")
                self._stop = button(t("Stop"), self._saved.stop, icon="stop")
            self._notes = box()
            self._saved_rows = Rows(t("Saved calls"), self._select_saved)
            path = str(self._saved.suite.path).removeprefix(os.getcwd() + os.sep)
            # Backslashes would be quoted in a way that Windows' cmd does not read.
            command = shlex.join(["ferrule", "replay", path.replace(os.sep, "/")])
            with box("f-row history-command") as self._command:
                text(command, "f-mono f-muted f-clip f-grow").props["title"] = command
                copy_button(command, t("Copy the command"))

    def _draw_notes(self, count: int) -> None:
        saved = self._saved
        if saved.problem:
            with box("f-column history-note").props("role=alert"):
                text(t("Cannot read the saved calls"), "f-error f-strong")
                text(shortened(saved.problem, 1000), "f-prose")
        elif not count:
            advice = t("Press Save on a result, to keep the call and to use it as a test.")
            text(advice, "history-note f-muted", "p")
        elif saved.document and saved.suite.is_for_another_target(saved.document):
            warning = t("This file names another target, and ferrule replay will use that one.")
            text(warning, "history-note f-warn", "p")
        if count > _MOST_SAVED_ROWS:
            limit = t("Only the first {count} are listed.", count=_MOST_SAVED_ROWS)
            text(limit, "history-note f-muted", "p")

    def _select_run(self, number: int) -> None:
        run = self._session.runs.get(number)
        if run is None:
            return
        self._run_number, self._saved_detail, self._is_empty = number, None, None
        self._run_rows.select(number)
        self._saved_rows.select(None)
        with self._detail.clear(), box("f-column"):
            RunDetail(self._actions, run, self._select_repeat)

    def _select_repeat(self, number: int) -> None:
        self._select_run(number)
        self._run_rows.run_method("focus")  # The button that had it is gone.

    def _select_saved(self, name: str) -> None:
        self._run_number, self._is_empty = None, None
        self._run_rows.select(None)
        with self._detail.clear(), box("f-column"):
            self._saved_detail = SavedDetail(self._actions, name)
        self.update_saved()

    def _show_hint(self) -> None:
        """Say what to do, unless something is selected."""
        document = self._saved.document
        is_empty = not (len(self._session.runs) or (document and document.calls))
        if self._run_number or self._saved_detail or is_empty == self._is_empty:
            return
        self._is_empty = is_empty
        with self._detail.clear():
            if is_empty:
                advice = t("Call a tool. Then you can run it again, compare results and save it.")
                with empty_state(t("No calls yet"), advice, "history"):
                    button(t("Go to Explore"), lambda: show_tab("explore"))
            else:
                advice = t("You can run it again, edit it, or see what has changed.")
                empty_state(t("Select a run or a saved call"), advice, "history")
