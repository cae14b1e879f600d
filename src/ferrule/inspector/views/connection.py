"""What the Explore tab shows while there is no connection."""

from collections.abc import Callable

from nicegui import ui

from ferrule.client import targets
from ferrule.doctor.report import Finding, Report
from ferrule.inspector.language import t
from ferrule.inspector.session import Session
from ferrule.inspector.texts import shortened
from ferrule.inspector.views import findings
from ferrule.inspector.views.status import reconnect_label, target_label
from ferrule.inspector.views.widgets import box, button, section, text, waiting_state

_LONGEST_PROBLEM = 4000


def connection_view(session: Session) -> None:
    """The whole tab, before the first connection."""
    if session.state == "login":
        advice = t("Log in on the page that has opened. This page then goes on by itself.")
        with waiting_state(t("Waiting for login"), advice):
            _login_link(session)
    elif session.failure:
        with box("f-scroll"), box("f-document f-diagnosis"):
            with box("f-row").props("role=alert"):
                ui.icon("error_outline").classes("f-error")
                text(t("Cannot connect to {target}", target=target_label(session)), "f-title", "h2")
            diagnosis_view(session, session.failure)
    else:
        title = t("Connecting to {target}", target=target_label(session))
        waiting_state(title, t("If this takes long, the Traffic tab shows what has come so far."))


def connection_banner(session: Session, show_diagnosis: Callable[[], None]) -> None:
    """One line above the lists of a server that has gone."""
    with box("f-banner").props("role=alert") as banner:
        if session.state == "login":
            text(t("The server needs you to log in again."))
            _login_link(session)
        elif session.failure:
            banner.classes("f-banner-failed")
            text(t("The connection is lost. What you typed is kept."), "f-strong")
            text(shortened(session.failure.problem, 300), "f-clip f-grow")
            button(t("Show the diagnosis"), show_diagnosis)
        else:
            box("f-spinner")
            text(t("Connecting again. What you typed is kept."))


def diagnosis_view(session: Session, failure: Finding) -> None:
    """The cause, the fix and the evidence. The doctor's own finding is used once it is there."""
    report = session.checkup.report or Report()
    same = [one for one in report.findings if one.code == failure.code]
    finding = same[0] if same else failure
    with box("f-card f-column"):
        text(shortened(finding.problem, _LONGEST_PROBLEM), "f-prose f-problem", "div")
        if finding.code != "unreachable":  # The server may be stopped, or the address wrong.
            text(findings.side_label(finding), "f-muted")
        findings.fix_view(finding.fix)
    with box("f-row"):
        button(reconnect_label(session), session.reconnect, icon="refresh", primary=True)
        if session.will_retry:
            text(t("The inspector connects by itself when the server answers."), "f-muted")
    if not same:
        return
    with section(t("Steps")):
        findings.steps_view(report)
    if finding.exchange:
        with section(t("Evidence")):
            findings.evidence_view(finding.exchange)
    others = [one for one in report.findings if one is not finding]
    if others:
        with section(t("Other findings")):
            findings.findings_view(Report(findings=others))


def _login_link(session: Session) -> None:
    if session.login_url and targets.is_url(session.login_url):
        link = text(t("Open the login page"), tag="a")
        link.props.update(href=session.login_url, target="_blank", rel="noopener noreferrer")
