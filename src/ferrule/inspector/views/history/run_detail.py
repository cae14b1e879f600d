"""A past run, and what differs between it and another."""

import asyncio
import functools
from collections.abc import Callable

from nicegui import ui

from ferrule.inspector import comparison
from ferrule.inspector.language import t
from ferrule.inspector.run import Run
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.call_run import run_view
from ferrule.inspector.views.copy_menu import copy_menu
from ferrule.inspector.views.history.actions import Actions
from ferrule.inspector.views.history.differences import differences_view
from ferrule.inspector.views.history.rows import run_row
from ferrule.inspector.views.json_tree import json_tree
from ferrule.inspector.views.widgets import (
    badge,
    box,
    button,
    failed_state,
    follow,
    section,
    text,
    waiting_state,
)


class RunDetail:
    """Shows one run. `select` is given the number of the run that repeats it."""

    def __init__(self, actions: Actions, run: Run, select: Callable[[int], None]) -> None:
        self._actions, self._run, self._select = actions, run, select
        self._session = actions.session
        with box("f-row f-wrap history-head"):
            text(shortened(run.name, 200), "f-title f-mono", "h2")
            badge(run.method)
            box("f-grow")
            button(t("Run again"), self._run_again, icon="replay", primary=True)
            button(t("Edit"), lambda: actions.edit(run.method, run.params), icon="edit")
            copy_menu(self._session, run.method, run.params)
            with button(t("Compare"), icon="difference") as self._compare_button:
                self._menu = ui.menu().classes("history-menu").on("before-show", self._fill_menu)
                self._menu.props('anchor="bottom right" self="top right"')
        self._body = box("f-column history-body")
        self._show_run()
        self._update()
        follow(self._session.runs.changed, self._update)

    def _update(self) -> None:
        self._compare_button.enabled = comparison.is_comparable(self._run)

    def _show_run(self) -> None:
        run = self._run
        with self._body.clear():
            if run.params.get("arguments"):
                with section(t("Arguments")), box("f-card history-value"):
                    json_tree(run.params["arguments"])
            run_view(self._session, run)

    async def _run_again(self) -> None:
        run = self._run
        if await self._actions.may_repeat([(run.method, run.params)]):
            self._select(self._session.runs.start(run.method, run.params).number)

    def _fill_menu(self) -> None:
        others = comparison.others(self._run, list(self._session.runs))
        with self._menu.clear():
            for other in others:
                row = run_row(other)
                # The number, so that the menu keeps no result which the history has dropped.
                with ui.menu_item(on_click=functools.partial(self._compare, other.number)):
                    text(row["title"], "f-mono")
                    text(row["summary"], "f-mono f-muted f-clip")
            if not others:
                text(t("There is no other result yet. Run the call again."), "q-item f-muted")
        self._menu.run_method("updatePosition")

    async def _compare(self, number: int) -> None:
        other = self._session.runs.get(number)
        if other is None:
            ui.notify(t("That run is no longer kept."))
            return
        old, new = sorted((self._run, other), key=lambda run: run.number)
        with self._body.clear():
            with box("f-row"):
                title = t("Run #{old} and run #{new}", old=old.number, new=new.number)
                text(title, "f-grow", "h3")
                button(t("Close the comparison"), self._show_run, icon="close").props("flat")
            with box("f-column history-comparison") as holder:
                waiting_state(t("Comparing"))
        try:
            found = await asyncio.to_thread(comparison.compare, old, new)
        except RecursionError:
            found = None
        if not holder.is_deleted:
            with holder.clear():
                _show_comparison(found, old, new)


def _show_comparison(found: comparison.Comparison | None, old: Run, new: Run) -> None:
    if found is None:
        advice = t("A value is nested too deeply. Download both results, and compare the files.")
        failed_state(t("Cannot compare these runs"), advice)
        return
    titles = run_row(old)["title"], run_row(new)["title"]
    parts = [
        (t("Request"), found.request, t("The requests are the same.")),
        (t("Result"), found.reply, t("The results are the same.")),
    ]
    for title, differences, when_same in parts:
        with section(title):
            if differences:
                differences_view(differences, titles)
            else:
                text(when_same, "f-ok")
