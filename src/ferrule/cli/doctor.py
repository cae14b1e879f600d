"""`ferrule doctor`, and how it prints a report."""

import dataclasses
import textwrap

import click

from ferrule.cli import terminal
from ferrule.cli.client_options import ClientOptions, client_command
from ferrule.doctor.checks import Doctor
from ferrule.doctor.report import STEPS, Finding, Report

_COLORS = {"ok": "green", "advice": "yellow", "fault": "red"}
_MOST_SHOWN = {"fault": 10, "advice": 3}
_INDENT = " " * 8


@click.command("doctor")
@client_command
async def doctor_command(options: ClientOptions) -> int:
    """Find what is wrong with a server or its connection.

    It checks the connection step by step, and then the tools' names, descriptions and schemas. It
    calls no tool. The exit status is 1 if there is a fault. Advice does not change it.
    """
    doctor = Doctor(
        options.target,
        revision=options.revision,
        auth=options.auth,
        timeout=options.timeout,
        trace=options.trace,
    )
    report = await doctor.run()
    reached = [step for step in STEPS if step in report.steps]
    if options.as_json:
        steps = [
            {"step": one, "status": report.status(one), "detail": report.steps[one]}
            for one in reached
        ]
        findings = [dataclasses.asdict(one) for kind in report.by_kind() for one in kind]
        terminal.print_json({"ok": not report.faults, "steps": steps, "findings": findings})
    else:
        _print(report, reached)
    return int(report.faults > 0)


def _print(report: Report, reached: list[str]) -> None:
    for step in reached:
        status = report.status(step)
        terminal.say(f"{status:8}", nl=False, fg=_COLORS[status], bold=True)
        terminal.say(f"{step:10} {report.steps[step]}".rstrip())
    for findings in report.by_kind():
        _print_kind(findings)
    advice = len(report.findings) - report.faults
    terminal.say(f"\nFaults: {report.faults}. Advice: {advice}.")


def _print_kind(findings: list[Finding]) -> None:
    """One line for findings of one kind, then their evidence and their fix."""
    first = findings[0]
    shown = findings[: _MOST_SHOWN[first.severity]]
    problems = " ".join(one.problem for one in shown)
    if len(findings) > len(shown):
        problems += f" And {len(findings) - len(shown)} more, which --json lists."
    count = f" ({len(findings)})" if len(findings) > 1 else ""
    terminal.say(f"\n{first.severity:8}", nl=False, fg=_COLORS[first.severity], bold=True)
    terminal.say(textwrap.indent(f"{first.code}{count}: {problems}", _INDENT).lstrip())
    if first.severity == "fault":
        for record in first.exchange:
            terminal.say(terminal.show_record(record, _INDENT + "  ", 300), dim=True)
        terminal.say(f"{_INDENT}At fault: the {first.side}'s side.")
    for fix in dict.fromkeys(one.fix for one in shown):
        terminal.say(f"{_INDENT}Fix: {fix}", bold=True)
