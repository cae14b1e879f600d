"""The doctor's findings, and the steps that it walked."""

import json

from nicegui import ui

from ferrule.doctor.report import STEPS, Finding, Report
from ferrule.inspector.language import t
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.widgets import badge, box, text
from ferrule.wire.messages import Json

_MOST_PROBLEMS = 5
_LONGEST_PROBLEM = 3000
_LONGEST_LINE = 400
_ICONS = {"ok": ("check_circle", "ok"), "advice": ("info", "warn"), "fault": ("cancel", "error")}


def findings_view(report: Report) -> None:
    """All findings of a report, with those of one kind together. The worst are first."""
    with box("f-findings"):
        for findings in report.by_kind():
            _kind_view(findings)


def fix_view(fix: str) -> None:
    """What to do about a finding."""
    with box("f-fix"):
        text(t("Fix"), "f-fix-label")
        text(t(fix), "f-prose")


def side_label(finding: Finding) -> str:
    """Whose fault it is."""
    labels = {
        "client": t("The fault is on the client's side."),
        "server": t("The fault is on the server's side."),
        "proxy": t("The fault is in a proxy."),
    }
    return labels[finding.side]


def evidence_view(records: list[Json]) -> None:
    """The trace records that show a fault."""
    lines = [shortened(line, _LONGEST_LINE) for record in records for line in _lines(record)]
    text("\n".join(lines[-100:]), "f-code f-evidence", "pre").props("tabindex=0")


def steps_view(report: Report) -> None:
    """Each step that the doctor reached, with what it saw."""
    names = {
        "reach": t("Reach"),
        "path": t("Path"),
        "headers": t("HTTP headers"),
        "auth": t("Credentials"),
        "revisions": t("Revisions"),
        "handshake": t("Handshake"),
        "lists": t("Lists"),
        "tools": t("Tools"),
    }
    with box("f-steps"):
        for step in STEPS:
            if step in report.steps:
                icon, tone = _ICONS[report.status(step)]
                with box("f-row").props(f"data-status={report.status(step)}") as row:
                    ui.icon(icon).classes(f"f-{tone}")
                    text(names[step])
                row.props["title"] = shortened(report.steps[step], _LONGEST_LINE)


def _kind_view(findings: list[Finding]) -> None:
    first = findings[0]
    shown = findings[:_MOST_PROBLEMS]
    with box("f-finding"):
        if first.severity == "fault":
            badge(t("Fault"), "error", first.code)
        else:
            badge(t("Advice"), "warn", first.code)
        with box("f-grow"):
            for finding in shown:
                text(shortened(finding.problem, _LONGEST_PROBLEM), "f-prose", "div")
            if len(findings) > len(shown):
                text(t("And {count:,} more.", count=len(findings) - len(shown)), "f-muted", "div")
            for fix in dict.fromkeys(finding.fix for finding in shown):
                fix_view(fix)
            if first.severity == "fault" and first.exchange:
                evidence_view(first.exchange)


def _lines(record: Json) -> list[str]:
    if "http" in record:
        lines = [record["http"], *(f"{name}: {value}" for name, value in record["headers"].items())]
    elif "message" in record:
        lines = [json.dumps(record["message"], ensure_ascii=False)]
    else:
        kind = "stderr" if "stderr" in record else "text"
        lines = [f"[{kind}] {line}" for line in record.get(kind, "").splitlines() if line]
    arrow = "→" if record["from"] == "client" else "←"
    return [f"{arrow} {line}" for line in lines]
