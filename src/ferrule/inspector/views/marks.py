"""How the status of a run or of a saved call is shown."""

from ferrule.inspector.language import t
from ferrule.inspector.views.widgets import badge
from ferrule.wire.messages import Json


def marks() -> dict[str, Json]:
    """The icon, the tone and the label of each status."""
    looks = {
        "running": ("pending", "accent", t("Running")),
        "ok": ("check_circle_outline", "ok", t("OK")),
        "tool_error": ("error_outline", "error", t("Tool error")),
        "failed": ("highlight_off", "error", t("Failed")),
        "cancelled": ("block", "muted", t("Cancelled")),
        "saved": ("bookmark_border", "muted", t("Not run yet")),
        "waiting": ("schedule", "muted", t("Queued")),
        "passed": ("check_circle", "ok", t("Same as saved")),
        "differs": ("difference", "error", t("Differs")),
        "error": ("highlight_off", "error", t("Failed")),
    }
    return {
        name: {"icon": icon, "tone": tone, "label": label}
        for name, (icon, tone, label) in looks.items()
    }


def status_badge(status: str) -> None:
    """A status, in a word."""
    mark = marks()[status]
    badge(mark["label"], mark["tone"])
