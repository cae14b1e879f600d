"""The header's account of the connection."""

import os
from pathlib import Path

from ferrule.client.targets import Command, Remote
from ferrule.core import redaction
from ferrule.inspector.language import t
from ferrule.inspector.session import Session
from ferrule.inspector.views.widgets import follow, icon_button, text


def connection_status(session: Session) -> None:
    """The target, the state of the connection, and a button to connect again."""
    text(target_label(session), "f-target f-mono f-muted f-clip")
    status = text("", "f-status").props("role=status")
    icon_button("refresh", reconnect_label(session), session.reconnect)

    def update() -> None:
        labels = {
            "connecting": (t("Connecting"), "f-warn"),
            "login": (t("Waiting for login"), "f-warn"),
            "connected": (t("Connected"), "f-ok"),
            "failed": (t("Not connected"), "f-error"),
        }
        status.text, tone = labels[session.state]
        status.classes(replace=f"f-status {tone}")
        status.props["data-state"] = session.state

    update()
    follow(session.changed, update)


def reconnect_label(session: Session) -> str:
    """What `Session.reconnect` does to this server."""
    return t("Reconnect") if isinstance(session.target, Remote) else t("Restart the server")


def target_label(session: Session) -> str:
    """The target without its secrets. A command's arguments may hold some."""
    target = session.target
    if isinstance(target, Remote):
        return redaction.url(target.url)
    if isinstance(target, Command) and " " in session.argument:
        is_file = os.path.exists(session.argument)
        return Path(session.argument).name if is_file else f"{Path(target.argv[0]).name} …"
    return Path(session.argument).name or session.argument
