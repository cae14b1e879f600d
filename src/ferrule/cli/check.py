"""The command that tries a configuration."""

import asyncio
import dataclasses
from pathlib import Path

import click

from ferrule.app import check
from ferrule.app.access import Access
from ferrule.app.target import Target
from ferrule.cli import terminal
from ferrule.core.errors import SetupError

_COLORS = {"ok": "green", "yes": "green", "warning": "yellow", "fault": "red", "no": "red"}


@click.command("check")
@click.argument("target", default=".")
@click.option("--config", type=Path, metavar="FILE", help="Read this configuration file.")
@click.option(
    "--as",
    "name",
    metavar="NAME",
    help="Also show what a caller may use. NAME is a token's name, a role, stdio or anonymous.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def check_command(target: str, config: Path | None, name: str | None, as_json: bool) -> None:
    """Check a configuration without serving it.

    TARGET is as for `ferrule run`. Each source and upstream is tried, but no tool is called.

    The exit status is 1 if a part does not work, and 2 if a setting is wrong. Warnings do not
    change it.
    """
    try:
        report = asyncio.run(check.check(Target.find(target, config), name))
    except Exception as error:  # The author's script may raise anything.
        if as_json:
            cause = str(error) if isinstance(error, SetupError) else repr(error)
            terminal.print_json({"ok": False, "error": cause})
        raise
    if as_json:
        terminal.print_json({"ok": report.ok, **dataclasses.asdict(report)})
    else:
        _print(report)
    raise SystemExit(0 if report.ok else 1)


def _print(report: check.Report) -> None:
    for part in report.parts:
        _line("ok" if part.ok else "fault", f"{part.name}: {part.detail}")
    for warning in report.warnings:
        _line("warning", warning)
    if report.caller:
        _print_access(report.caller)
    faults = sum(not part.ok for part in report.parts)
    terminal.say(f"\nFaults: {faults}. Warnings: {len(report.warnings)}.")


def _print_access(access: Access) -> None:
    facts = [f"roles: {', '.join(access.roles) or 'none'}"]
    if access.tenant:
        facts.append(f"tenant: {access.tenant}")
    if access.rate:
        facts.append(f"at most {access.rate}")
    terminal.say(f"\n{access.name or 'A caller without a name'} ({'; '.join(facts)})", bold=True)
    for item in sorted(access.items, key=lambda item: not item.allowed):
        _line("yes" if item.allowed else "no", f"{item.kind} {item.name}: {item.why}")


def _line(status: str, text: str) -> None:
    terminal.say(f"{status:8}", nl=False, fg=_COLORS[status], bold=True)
    terminal.say(text)
