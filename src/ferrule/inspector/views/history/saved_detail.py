"""A saved call, and how its last run differs from what the file expects."""

import functools
from collections.abc import Awaitable

import msgspec

from ferrule.core.errors import SetupError
from ferrule.inspector.language import t
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.dialogs import confirm
from ferrule.inspector.views.history.actions import Actions, report
from ferrule.inspector.views.history.differences import differences_view
from ferrule.inspector.views.history.rows import saved_status
from ferrule.inspector.views.json_tree import json_tree
from ferrule.inspector.views.marks import status_badge
from ferrule.inspector.views.widgets import (
    box,
    button,
    icon_button,
    section,
    text,
)
from ferrule.replay import secrets
from ferrule.replay.differences import Difference
from ferrule.replay.file import SavedCall
from ferrule.replay.rules import rule_for
from ferrule.replay.suite import Verdict

_MOST_RULES = 100


class SavedDetail:
    """Shows one saved call. Its buttons stay through an `update`, so they keep the focus."""

    def __init__(self, actions: Actions, name: str) -> None:
        self.name = name
        self._actions, self._saved = actions, actions.session.saved
        self._shown: tuple[SavedCall, Verdict | None, str] | None = None
        with box("f-row f-wrap history-head"):
            text(shortened(name, 200), "f-title", "h2")
            self._status = box("f-row").props("role=status")
            box("f-grow")
            button(t("Run"), lambda: actions.run_saved([name]), icon="play_arrow", primary=True)
            button(t("Edit"), self._edit, icon="edit")
            button(t("Remove"), self._remove, icon="delete_outline")
        self._body = box("f-column history-body")

    def update(self, call: SavedCall) -> None:
        """Show the call as the file has it now."""
        verdict, status = self._saved.verdicts.get(self.name), saved_status(self._saved, self.name)
        shown = self._shown
        if shown and shown[0] is call and shown[1] is verdict and shown[2] == status:
            return
        self._shown = call, verdict, status
        with self._status.clear():
            status_badge(status)
        with self._body.clear():
            if call.note:
                text(shortened(call.note, 2000), "f-prose", "p")
            if verdict:
                self._verdict(verdict)
            self._rules(call)
            _request(call)
            if call.expected:
                with section(t("Saved result")), box("f-card"):
                    json_tree(call.expected.get("result", call.expected))

    def _verdict(self, verdict: Verdict) -> None:
        if verdict.reason:
            text(shortened(verdict.reason, 2000), "f-card f-error f-prose", "p").props("role=alert")
        if not verdict.differences:
            return
        with box("f-column", "section"):
            with box("f-row"):
                text(t("Differences"), "f-heading f-grow", "h3")
                accept = functools.partial(self._saved.accept, verdict)
                button(t("Accept the new result"), lambda: self._change(accept()), icon="check")
            differences_view(
                verdict.differences, (t("Saved result"), t("New result")), self._ignore
            )

    def _rules(self, call: SavedCall) -> None:
        shared = self._saved.document.ignore if self._saved.document else []
        if not (call.ignore or shared):
            return
        with section(t("Ignored fields")), box("f-row f-wrap"):
            for rule in shared[:_MOST_RULES]:
                text(shortened(rule, 200), "history-rule f-muted")
            for rule in call.ignore[:_MOST_RULES]:
                with box("f-row history-rule"):
                    text(shortened(rule, 200))
                    label = t("Compare {rule} again", rule=shortened(rule, 200))
                    icon_button("close", label, functools.partial(self._stop_ignoring, rule))

    async def _ignore(self, difference: Difference) -> None:
        await self._change(self._saved.ignore(self.name, rule_for(difference.place)))

    async def _stop_ignoring(self, rule: str) -> None:
        await self._change(self._saved.stop_ignoring(self.name, rule))

    async def _remove(self) -> None:
        explanation = t("It is deleted from the file.")
        with self._actions.panel:
            title, name = t("Remove this saved call?"), shortened(self.name, 200)
            if await confirm(title, explanation, name, t("Remove")):
                await self._change(self._saved.delete(self.name))

    async def _change(self, change: Awaitable[None]) -> None:
        with self._actions.panel:
            try:
                await change
            except SetupError as error:
                report(error)

    def _edit(self) -> None:
        assert self._shown
        try:
            request, _ = self._saved.suite.request(self.name, self._shown[0])
        except SetupError as error:
            report(error)
        else:
            self._actions.edit(request.method, request.params)


def _request(call: SavedCall) -> None:
    sent = {"method": call.method, **call.params}
    if call.answers:
        sent["answers"] = msgspec.to_builtins(call.answers)
    with section(t("Request")):
        with box("f-card history-value"):
            json_tree(sent)
        names = shortened(", ".join(secrets.variables_in(sent)), 1000)
        if names:
            text(t("Its secrets come from the environment: {names}", names=names), "f-muted", "p")
