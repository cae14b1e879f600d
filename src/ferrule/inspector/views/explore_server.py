"""The server's overview: what it says of itself, and what the doctor says of it."""

from nicegui import ui

from ferrule.client.results import Item
from ferrule.inspector.language import t
from ferrule.inspector.session import Session
from ferrule.inspector.texts import shortened
from ferrule.inspector.views import findings
from ferrule.inspector.views.connection import diagnosis_view
from ferrule.inspector.views.json_tree import json_tree
from ferrule.inspector.views.logs import LogsView
from ferrule.inspector.views.roots import roots_editor
from ferrule.inspector.views.widgets import badge, box, disclosure, follow, section, text

_LONGEST_NAME = 200
_LONGEST_TEXT = 20_000
_MOST_CAPABILITIES = 40
_COSTLIEST = 5


def server_view(session: Session, info: Item) -> None:
    """The overview, with the diagnosis first if the connection is lost."""
    with box("f-document"):
        with box("f-row f-wrap f-title-row"):
            name = shortened(info["name"], _LONGEST_NAME) if info["name"] else t("Unnamed server")
            text(name, "f-title", "h2")
            if info["version"]:
                badge(shortened(info["version"], 40))
            if info.get("title"):
                text(shortened(info["title"], _LONGEST_NAME), "f-muted")
        if session.failure:
            diagnosis_view(session, session.failure)
        _facts(session, info)
        _list_problems(session)
        with section(t("Capabilities")):
            _capabilities(info["capabilities"])
        if info["instructions"]:
            with section(t("Instructions")):
                instructions = shortened(info["instructions"], _LONGEST_TEXT)
                text(instructions, "f-card f-prose f-instructions", "div").props("tabindex=0")
        if not session.failure:
            with section(t("Doctor")):
                _doctor(session)
        if session.catalog.counts["tool"] > _COSTLIEST:
            with section(t("Tools that cost the most tokens")):
                _costliest(session)
        with section(t("Roots")):
            roots_editor(session.runs.roots)
            hint = t("Some servers ask for roots only once. Reconnect to make them ask again.")
            text(hint, "f-muted")
        follow(session.runs.changed, LogsView(session.runs.other_logs).update, seconds=0.2)
        disclosure(t("Raw server information"), lambda: json_tree(dict(info)))


def _facts(session: Session, info: Item) -> None:
    counts = session.catalog.counts
    facts = [
        (t("Protocol revision"), info["revision"]),
        (t("Transport"), info["transport"]),
        (t("Tools"), f"{counts['tool']:,}"),
        (t("Resources"), f"{counts['resource'] + counts['template']:,}"),
        (t("Prompts"), f"{counts['prompt']:,}"),
        (t("Tokens for all tools"), f"≈ {session.catalog.tokens:,}"),
    ]
    with box("f-facts", "dl"):
        for label, value in facts:
            with box():
                text(label, tag="dt")
                text(value, tag="dd")


def _list_problems(session: Session) -> None:
    titles = {
        "tools": t("Tools"),
        "resources": t("Resources"),
        "templates": t("Resource templates"),
        "prompts": t("Prompts"),
    }
    for name, error in session.list_errors.items():
        with box("f-card").props("role=alert"):
            text(t("Cannot fetch a list: {name}", name=titles[name]), "f-error f-strong", "div")
            text(shortened(error, 2000), "f-prose", "div")
    if not session.catalog.entries and not session.list_errors:
        advice = t("This server lists nothing. Add a tool to it, or check what your login may see.")
        text(advice, "f-card", "div")


def _capabilities(capabilities: dict[str, object]) -> None:
    with box("f-row f-wrap"):
        for name, features in list(capabilities.items())[:_MOST_CAPABILITIES]:
            with box("f-capability"):
                text(shortened(name, 60))
                if isinstance(features, dict):
                    names = [key for key, value in features.items() if value is not False]
                    if names:
                        text(shortened(", ".join(names), 120), "f-muted")
        if not capabilities:
            text(t("The server declares none."), "f-muted")


def _doctor(session: Session) -> None:
    report = session.checkup.report
    if report:
        findings.steps_view(report)
        if report.findings:
            findings.findings_view(report)
        else:
            text(t("The doctor found no fault, and has no advice."), "f-muted")
    elif session.checkup.is_running:
        with box("f-row"):
            box("f-spinner")
            text(t("The doctor is checking the server. It calls no tool."), "f-muted")
    else:
        text(t("There is no report. Run ferrule doctor in a terminal."), "f-muted")


def _costliest(session: Session) -> None:
    entries = sorted(session.catalog.entries.values(), key=lambda entry: -entry.tokens)
    with box("f-costs"):
        for entry in entries[:_COSTLIEST]:
            text(shortened(entry.name, _LONGEST_NAME), "f-mono f-clip")
            ui.element().classes("f-bar").style(f"width: {entry.tokens / entries[0].tokens:.0%}")
            text(f"{entry.tokens:,}", "f-list-note")
