"""A run's App: its frame, what it asks of the host, and its messages."""

import asyncio

from nicegui import Event, app, background_tasks

from ferrule.client.errors import TransportError
from ferrule.inspector.apps.activity import MOST_LINES, Activity
from ferrule.inspector.apps.host import State
from ferrule.inspector.apps.page import NotAPage, Page
from ferrule.inspector.apps.server_calls import ServerCalls
from ferrule.inspector.language import t
from ferrule.inspector.run import Run
from ferrule.inspector.session import Session
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.app_frame import AppFrame
from ferrule.inspector.views.widgets import (
    badge,
    box,
    button,
    empty_state,
    failed_state,
    follow,
    icon_button,
    text,
    waiting_state,
    with_props,
)
from ferrule.wire import apps
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json


def app_view(session: Session, run: Run) -> None:
    """Show the App of the tool that a run calls. Nothing is shown if it has none."""
    if run.method != "tools/call":
        return
    tool = session.find_tool(run.name)
    uri = apps.page_of(tool)
    if uri:
        _AppView(session, run, tool, uri)


def app_badges(tool: Json) -> None:
    """Say whether a tool has an App, and who may not call it."""
    uri = apps.page_of(tool)
    if uri:
        badge(t("MCP App"), hint=shortened(uri, 300))
    if not apps.is_visible(tool, "model"):
        badge(t("Hidden from the model"), hint="_meta.ui.visibility")
    if not apps.is_visible(tool, "app"):
        badge(t("Hidden from Apps"), hint="_meta.ui.visibility")


class _AppView:
    def __init__(self, session: Session, run: Run, tool: Json, uri: str) -> None:
        self._session, self._run, self._tool, self._uri = session, run, tool, uri
        self._changed: Event[[]] = Event()
        self._frame: AppFrame | None = None
        self._loading: asyncio.Task[None] | None = None
        self._state: State | None = None
        self._notes: dict[str, str] = {}
        with with_props(box("f-app", "section"), aria_label=t("MCP App")) as self._section:
            with box("f-row f-app-head"):
                text(t("MCP App"), "f-heading", "h4")
                text(shortened(uri, 300), "f-mono f-muted f-clip f-grow")
                hint = t(
                    "The server wrote this page. It cannot reach the network or the inspector."
                )
                badge(t("Sandboxed"), hint=hint)
                icon_button("refresh", t("Reload the App"), self._load)
                self._close_button = icon_button("close", t("Close the App"), self._close)
            self._stage = box("f-app-stage")
            self._hint = box().props("role=status")
            self._note_rows = box("f-app-notes").props("role=status")
            with box("f-disclosure f-app-messages", "details") as self._messages:
                self._count = text("", tag="summary")
                with box("f-log-scroll").props("tabindex=0"):
                    self._lines = text("", tag="pre")
            follow(self._changed, self._update)
            if run.is_running:
                self._load()
            else:  # An App may call tools as it starts, so looking at a past run must not start it.
                self._reset()
                self._show_state("closed")

    def _reset(self) -> None:
        if self._loading:
            self._loading.cancel()
        self._frame, self._state, self._notes = None, None, {}
        self._hint.clear()
        self._note_rows.clear()
        self._messages.set_visibility(False)
        self._close_button.set_visibility(False)

    def _load(self) -> None:
        self._reset()
        self._section.props["data-state"] = "loading"
        with self._stage.clear():
            waiting_state(t("Reading the App's page"))
        self._loading = background_tasks.create(self._show_page(), name="app page")

    def _close(self) -> None:
        if self._frame:
            self._frame.host.close("The user closed the App.")

    async def _show_page(self) -> None:
        session = self._session
        try:
            if session.client is None:
                raise TransportError("The server is not connected.", may_have_run=False)
            result = await session.client.request("resources/read", {"uri": self._uri})
            listed = (one for one in session.resources if one.get("uri") == self._uri)
            page = Page.of(result, next(listed, None))
        except (NotAPage, ProtocolError, TransportError) as error:
            if not self._section.is_deleted:
                self._show_failure(str(error))
            return
        if self._section.is_deleted:
            return
        calls = ServerCalls(session.runs, session.find_tool)
        with self._stage.clear():
            self._frame = AppFrame(self._tool, self._run, page, calls, self._changed.emit)
            wanted = shortened(", ".join(page.requested_access()), 500)
            if wanted:
                note = t("The inspector does not allow what the App asks for: {list}", list=wanted)
                text(note, "f-app-warning f-prose", "p")
            self._update()

    def _show_failure(self, problem: str) -> None:
        self._section.props["data-state"] = "failed"
        with self._stage.clear(), failed_state(t("Cannot show the App"), shortened(problem, 1000)):
            button(t("Try again"), self._load)

    def _update(self) -> None:
        if self._frame is None:
            return
        host = self._frame.host
        self._show_activity(host.activity)
        if not self._frame.is_deleted and self._frame.props["height"] != host.height:
            self._frame.props["height"] = host.height
        if host.state != self._state:
            self._state = host.state
            self._show_state(host.state)

    def _show_state(self, state: State) -> None:
        self._section.props["data-state"] = state
        self._close_button.set_visibility(state != "closed")
        hints = {
            "sandbox": t(
                "The browser has not reached {origin}. If you forward the inspector's port, "
                "forward this one too.",
                origin=app.state.sandbox.origin,
            ),
            "initialize": t(
                "The App has not sent ui/initialize. Look for its errors in the browser's console."
            ),
            "initialized": t("The App must send ui/notifications/initialized to get the result."),
        }
        with self._hint.clear():
            if state in hints:
                text(hints[state], "f-app-warning f-app-late", "p")
        if state == "closed":
            advice = t("If you open it, it shows this result. The tool does not run again.")
            with self._stage.clear(), empty_state(t("The App is closed"), advice, "web_asset"):
                button(t("Open the App"), self._load)

    def _show_activity(self, activity: Activity) -> None:
        self._messages.set_visibility(True)
        self._lines.text = "\n".join(activity.lines)
        count = activity.count
        if count > MOST_LINES:
            title = t("Messages: the last {shown} of {count}", shown=MOST_LINES, count=count)
        else:
            title = t("Messages: {count}", count=count)
        self._count.text = title
        if activity.notes != self._notes:
            self._notes = dict(activity.notes)
            with self._note_rows.clear():
                for kind, content in self._notes.items():
                    _note(kind, content)


def _note(kind: str, content: str) -> None:
    labels = {
        "link": t("Link to open"),
        "message": t("Message for the chat"),
        "context": t("Context for the model"),
    }
    text(labels[kind], "f-muted")
    element = text(content, f"f-prose f-app-{kind}", "a" if kind == "link" else "span")
    if kind == "link":
        with_props(element, href=content, target="_blank", rel="noopener noreferrer")
