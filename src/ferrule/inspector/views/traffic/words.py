"""How the timeline's kinds and statuses are written."""

from ferrule.inspector.language import t
from ferrule.inspector.timeline.rows import FAILURES, Row
from ferrule.inspector.views.widgets import Tone


def kind_names() -> dict[str, str]:
    """The name of each kind of row in a trace."""
    return {
        "request": t("Request"),
        "notification": t("Notification"),
        "http": t("Other HTTP"),
        "stderr": t("stderr"),
        "junk": t("Not a message"),
        "exit": t("Server exit"),
    }


def status_names() -> dict[str, str]:
    """The name of each status. An audit log of a later release may have others."""
    return {
        "ok": t("OK"),
        "error": t("Error"),
        "refused": t("Refused"),
        "cancelled": t("Cancelled"),
        "pending": t("No reply yet"),
        "open": t("Listening"),
        "unanswered": t("No reply"),
        "invalid": t("Invalid"),
        "input_required": t("Needs input"),
        "task": t("Task"),
    }


def tone_of(row: Row) -> Tone:
    """The colour of a row's status."""
    if row.status in FAILURES:
        return "error"
    if row.status == "cancelled":
        return "warn"
    return "ok" if row.status == "ok" else "accent"
