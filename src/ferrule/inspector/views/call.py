"""The form that calls one item, and its latest run."""

import functools
import time
from typing import Any

from nicegui import ui

from ferrule.client.errors import TransportError
from ferrule.client.task_follower import takes_task_requests
from ferrule.inspector import drafts
from ferrule.inspector.forms.fields import ABSENT, unreadable_parts
from ferrule.inspector.language import t
from ferrule.inspector.run import Run
from ferrule.inspector.session import Session
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.call_run import run_view
from ferrule.inspector.views.copy_menu import copy_menu
from ferrule.inspector.views.forms.form import FormView
from ferrule.inspector.views.widgets import (
    badge,
    box,
    button,
    empty_state,
    follow,
    text,
    with_props,
)
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json


def call_panel(session: Session, kind: str, item: Json) -> None:
    """`kind` is tool, resource, template or prompt."""
    _CallPanel(session, kind, item)


class _CallPanel:
    def __init__(self, session: Session, kind: str, item: Json) -> None:
        self._session, self._kind, self._item = session, kind, item
        self._draft = session.drafts.of(kind, item)
        self._form: FormView | None = None
        self._subscribe: ui.button | None = None
        self._shown_run: Run | None = None
        self._other_runs: list[Run] = []
        with box("f-call"):
            with box("f-call-request"):
                self._draw_request()
            self._run_box = box("f-call-run")
            with box("f-call-hint"):
                advice = t("Press Ctrl+Enter to send the request.")
                empty_state(t("No result yet"), advice, "output")
            self._update()
            for event in (session.changed, session.drafts.changed, session.subscriptions.changed):
                follow(event, self._update)
            follow(session.runs.changed, self._show_other_runs)

    def _draw_request(self) -> None:
        kind, session = self._kind, self._session
        if kind != "resource":
            heading = t("Variables") if kind == "template" else t("Arguments")
            suggest = None if kind == "tool" else self._suggest
            self._form = FormView(self._draft.form, heading, session.drafts.changed, suggest)
        self._uri = text("", "f-mono f-prose f-call-uri", "div")
        self._draw_actions()
        self._note = box("f-row f-call-note").props("role=status")
        self._others = box("f-row f-wrap f-call-note f-call-others")

    def _draw_actions(self) -> None:
        label = {"tool": t("Run"), "prompt": t("Get prompt")}.get(self._kind, t("Read"))
        with box("f-row"):
            run = button(label, self._run, icon="play_arrow", primary=True)
            with_props(run, aria_keyshortcuts="Control+Enter", data_action="run")
            text("Ctrl+Enter", tag="kbd")
            if self._kind in ("resource", "template"):
                self._subscribe = button(t("Subscribe"), self._toggle_subscription)
            copy_menu(self._session, drafts.METHODS[self._kind], self._submit)
            if self._task_support() == "optional":
                ui.checkbox(t("As a task")).bind_value(self._draft, "as_task")

    def _update(self) -> None:
        uri = (self._params() or {}).get("uri")
        self._uri.text = shortened(uri or "", 2000)
        self._uri.set_visibility(self._kind == "template")
        if self._subscribe:
            self._show_subscription(self._subscribe, uri or "")
        run = self._session.runs.get(self._draft.run_number or 0)
        if run and run is not self._shown_run:
            self._shown_run = run
            with self._run_box.clear():
                run_view(self._session, run)
        self._show_other_runs()

    def _show_other_runs(self) -> None:
        """Running again leaves the earlier run going, so it must stay within reach."""
        others = [
            run
            for run in self._session.runs
            if run.is_running and run is not self._shown_run and self._is_own(run)
        ]
        if others == self._other_runs:
            return
        self._other_runs = others
        with self._others.clear():
            if others:
                text(t("Also in progress:"), "f-muted")
            for run in others:
                label = t("Run #{number}", number=run.number)
                button(label, functools.partial(self._show, run)).props("flat").classes("f-accent")

    def _is_own(self, run: Run) -> bool:
        is_alike = run.method == drafts.METHODS[self._kind]
        return is_alike and drafts.value_in(self._kind, self._item, run.params) is not None

    def _show(self, run: Run) -> None:
        self._draft.run_number = run.number
        self._session.drafts.changed.emit()
        with self._run_box:  # The button that was pressed may be about to go.
            self._update()
            ui.run_javascript(f"revealRun(getHtmlElement({self._run_box.id}))")

    def _params(self) -> Json | None:
        """The request that the form makes now, if it makes one."""
        value = self._draft.form.value()
        if unreadable_parts(value):
            return None
        try:
            return drafts.params_of(self._kind, self._item, value, self._needs_task())
        except ValueError:
            return None

    def _submit(self) -> Json | None:
        """The request that the form makes. If it makes none, the user is told why."""
        if self._form and self._form.submit() is ABSENT:
            return None
        params = self._params()
        if params is None:
            ui.notify(t("These values cannot fill in the template. Give an object of strings."))
        return params

    def _run(self) -> None:
        params = self._submit()
        if params is None:
            return
        self._show(self._session.runs.start(drafts.METHODS[self._kind], params))

    def _needs_task(self) -> bool:
        support = self._task_support()
        return bool(support == "required" or (support == "optional" and self._draft.as_task))

    def _task_support(self) -> Any:
        """In 2025-11-25 it is the client that asks for a task. Later the server decides."""
        info = self._session.info
        if info and takes_task_requests(info["revision"], info["capabilities"]):
            return _at(self._item, "execution", "taskSupport")
        return None

    def _capability(self, *path: str) -> Any:
        return _at(self._session.info, "capabilities", *path)

    async def _suggest(self, argument: str, typed: str) -> list[str]:
        client = self._session.client
        if client is None:
            return []
        if self._capability("completions") is None and client.revision != "2024-11-05":
            return []  # Only that revision has no way to declare them.
        others = self._draft.form.root.input.properties
        values = {name: field.value() for name, field in others.items() if name != argument}
        known = {name: value for name, value in values.items() if isinstance(value, str)}
        try:
            target = drafts.name_of(self._kind, self._item)
            found = await client.complete(target, argument, typed, known)
        except (ProtocolError, TransportError, ValueError):
            return []  # The Traffic tab shows the error.
        return [value for value in found if isinstance(value, str)]

    def _show_subscription(self, toggle: ui.button, uri: str) -> None:
        subscription = self._session.subscriptions.get(uri)
        is_wanted = subscription is not None and not subscription.problem
        toggle.text = t("Unsubscribe") if is_wanted else t("Subscribe")
        toggle.set_visibility(is_wanted or bool(self._capability("resources", "subscribe")))
        with self._note.clear():
            if subscription is None:
                return
            if subscription.problem:
                text(shortened(subscription.problem, 1000), "f-error f-prose")
            elif subscription.updated:
                at = time.strftime("%H:%M:%S", time.localtime(subscription.updated))
                badge(t("Updates: {count}", count=subscription.updates), "accent")
                text(t("The last came at {time}. Read it to see the change.", time=at), "f-muted")
            elif subscription.client and subscription.client is self._session.client:
                text(t("Subscribed. No update has come yet."), "f-muted")

    async def _toggle_subscription(self) -> None:
        params, subscriptions = self._params(), self._session.subscriptions
        if params is None:
            return
        subscription = subscriptions.get(params["uri"])
        if subscription and not subscription.problem:
            await subscriptions.remove(params["uri"])
        else:
            await subscriptions.add(params["uri"])


def _at(value: Any, *path: str) -> Any:
    """What a path of keys leads to, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
