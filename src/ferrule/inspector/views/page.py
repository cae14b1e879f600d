"""The page: its header, its tabs, and the view in each."""

from pathlib import Path

from fastapi import Request
from nicegui import ui

from ferrule.inspector.language import t
from ferrule.inspector.session import Session
from ferrule.inspector.timeline.timeline import Timeline
from ferrule.inspector.views.explore import explore_view
from ferrule.inspector.views.frame import Frame
from ferrule.inspector.views.history import history_view
from ferrule.inspector.views.questions import questions_view
from ferrule.inspector.views.status import connection_status
from ferrule.inspector.views.traffic.tab import traffic_view
from ferrule.inspector.views.widgets import empty_state, text

_EXAMPLES = """\
ferrule inspect server.py
ferrule inspect http://127.0.0.1:8000/mcp
ferrule inspect "npx -y some-server"
ferrule inspect trace.jsonl"""


def session_page(session: Session, request: Request) -> None:
    """The page for a server."""
    frame = Frame(request)
    with frame.status:
        connection_status(session)
    questions_view(session.runs)
    with frame.tab("explore", t("Explore")):
        show_entry = explore_view(session)
    with frame.tab("traffic", t("Traffic")):
        traffic_view(session.timeline)
    with frame.tab("history", t("History")):
        history_view(session, show_entry)


def file_page(path: Path, timeline: Timeline, request: Request) -> None:
    """The page for a trace file or an audit log."""
    frame = Frame(request)
    with frame.status:
        text(path.name, "f-target f-mono f-muted f-clip")
    with frame.tab("traffic", t("Traffic")):
        traffic_view(timeline)


def start_page(request: Request) -> None:
    """The page for no target."""
    Frame(request)
    advice = t(
        "This folder has no config.toml or server.py. "
        "Stop this command, and run it again with a server or a trace file."
    )
    with (
        ui.element("main").classes("f-panel"),
        empty_state(t("No server to inspect"), advice, "cable"),
    ):
        text(_EXAMPLES, "f-code f-examples", "pre")
