"""The header's account of the connection."""

from ferrule.inspector.language import t
from ferrule.inspector.session import Session
from ferrule.inspector.views.widgets import follow, text


def connection_status(session: Session) -> None:
    """The state of the connection."""
    status = text("", "f-status").props("role=status")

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
