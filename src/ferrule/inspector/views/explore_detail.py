"""One tool, resource, template or prompt, and the form that calls it."""

from ferrule.doctor.report import Finding, Report
from ferrule.inspector.catalog import Entry
from ferrule.inspector.language import t
from ferrule.inspector.session import Session
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.app import app_badges
from ferrule.inspector.views.call import call_panel
from ferrule.inspector.views.figures import tokens_text
from ferrule.inspector.views.findings import findings_view
from ferrule.inspector.views.json_tree import json_tree
from ferrule.inspector.views.widgets import (
    Tone,
    badge,
    box,
    copy_button,
    disclosure,
    text,
)

_LONGEST_NAME = 300
_LONGEST_TEXT = 20_000


class ItemView:
    """The listing and its form. `update` leaves the form as it is."""

    def __init__(self, session: Session, entry: Entry) -> None:
        self.entry = entry
        self._session = session
        self._findings: list[Finding] = []
        with box("f-item"):
            with box("f-column f-item-head"):
                _heading(entry)
                self._gone = text(t("The server no longer lists this."), "f-warn f-strong", "div")
                description = shortened(entry.text("description"), _LONGEST_TEXT)
                if description:
                    text(description, "f-prose f-description", "div")
                with box("f-disclosures"):
                    self._findings_box = box()
                    disclosure(t("Raw listing"), lambda: json_tree(entry.item))
            with box("f-item-body"):
                call_panel(session, entry.kind, entry.item)
        self.update()

    def update(self) -> None:
        """Show the doctor's latest findings, and whether the item is still listed."""
        entry, report = self.entry, self._session.checkup.report
        self._gone.set_visibility(entry.key not in self._session.catalog.entries)
        if report is None or entry.kind != "tool":
            return
        own = Report(findings=[one for one in report.findings if one.tool == entry.address])
        if own.findings == self._findings:
            return
        self._findings = own.findings
        with self._findings_box.clear():
            if own.findings:
                title = t("The doctor's findings ({count})", count=len(own.findings))
                details = disclosure(title, lambda: findings_view(own), is_open=own.faults > 0)
                details.classes("f-has-faults" if own.faults else "f-has-advice")


def _heading(entry: Entry) -> None:
    with box("f-row f-wrap f-title-row"):
        text(shortened(entry.name, _LONGEST_NAME), "f-title f-mono", "h2")
        copy_button(
            entry.address, t("Copy the name") if entry.address == entry.name else t("Copy the URI")
        )
        if entry.title and entry.title != entry.name:
            text(shortened(entry.title, _LONGEST_NAME), "f-muted")
        box("f-grow")
        _badges(entry)
    if entry.address != entry.name:
        text(shortened(entry.address, 2000), "f-mono f-muted f-prose", "div")


def _badges(entry: Entry) -> None:
    hints: list[tuple[str, bool, str, Tone]] = [
        ("readOnlyHint", True, t("Read-only"), "ok"),
        ("idempotentHint", True, t("Idempotent"), "muted"),
        ("openWorldHint", True, t("Open world"), "muted"),
        ("openWorldHint", False, t("Closed world"), "muted"),
    ]
    if entry.effect != "read-only":  # Only then does this hint have a meaning.
        hints.insert(0, ("destructiveHint", True, t("Destructive"), "warn"))
        hints.insert(0, ("destructiveHint", False, t("Not destructive"), "muted"))
    for name, wanted, label, tone in hints:
        if entry.hint(name) is wanted:
            badge(label, tone, f"{name}: {str(wanted).lower()}")
    for name in ("audience", "priority", "lastModified"):
        value = entry.hint(name)
        if value is not None:
            shown = ", ".join(map(str, value)) if isinstance(value, list) else value
            badge(shortened(f"{name}: {shown}", 60))
    if entry.text("mimeType"):
        badge(shortened(entry.text("mimeType"), 60))
    if isinstance(entry.item.get("size"), int):
        badge(t("Bytes: {count:,}", count=entry.item["size"]))
    if entry.kind == "tool":
        app_badges(entry.item)
        hint = t("An estimate for its name, description and input schema.")
        badge(tokens_text(entry.tokens), "accent", hint)
