"""The command that runs saved calls as a regression test."""

import asyncio
import collections
import dataclasses
import functools
import sys
from pathlib import Path
from typing import Any

import click

from ferrule.cli import crashes, terminal
from ferrule.cli.client_options import (
    ClientOptions,
    cancel_on_signal,
    connection_options,
    exit_on_error,
    read_options,
)
from ferrule.cli.interaction import confirm
from ferrule.client.client import Client
from ferrule.core.errors import SetupError
from ferrule.replay import differences, file, secrets, targets
from ferrule.replay.file import Document
from ferrule.replay.rules import Rule
from ferrule.replay.sender import Sender
from ferrule.replay.suite import Suite, Verdict, needs_consent
from ferrule.wire import apps
from ferrule.wire.messages import Json

_COLOURS = {
    "passed": "green",
    "accepted": "green",
    "differs": "red",
    "error": "red",
    "skipped": "yellow",
}
_LONGEST_QUESTION = 300


@click.command("replay")
@click.argument("path", type=Path, metavar="FILE")
@click.argument("names", nargs=-1, metavar="[CALL]...")
@click.option("--target", metavar="TARGET", help="Use this server instead of the one in the file.")
@click.option(
    "--ignore",
    multiple=True,
    metavar="RULE",
    help="Do not compare this field. Examples: created_at, orders[*].id, 'text~[0-9]+'. "
    "May be repeated.",
)
@click.option("--accept", is_flag=True, help="Save the new results as the expected ones.")
@click.option("--yes", is_flag=True, help="Run tools that are not read-only without asking.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, errors included.")
@connection_options
def replay_command(
    path: Path,
    names: tuple[str, ...],
    target: str | None,
    ignore: tuple[str, ...],
    accept: bool,
    yes: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Run the calls that `ferrule inspect` saved, and print what differs.

    CALL is the name of a saved call. With no CALL, all of them run, in order. The exit status
    is 1 if a result differs or a call does not run.
    FILE can name a command to run. Use only a file that you trust.
    """
    with exit_on_error(as_json):
        document = file.read(path)
        if not document.calls:
            raise SetupError(f"{path} has no calls. Save one in `ferrule inspect`.")
        rules = [Rule.parse(text) for text in ignore]
        options = _options(path, document, target, given)
        options.as_json = as_json
        known = secrets.of_connection(options.target, options.auth)
        suite = Suite(path, known)
        chosen = list(names or document.calls)
        for name in chosen:  # Mistakes come before any effect.
            _, used = suite.request(name, suite.find(document, name))
            known |= used
        options.target = secrets.hidden_in_stderr(options.target, known)
        work = _run(options, suite, document, chosen, rules, yes)
        verdicts = asyncio.run(cancel_on_signal(work))
        if accept:
            verdicts = _accepted(suite, verdicts)
        _summarize(verdicts, as_json)
    sys.exit(0 if all(one.status in ("passed", "accepted") for one in verdicts) else 1)


def _options(
    path: Path, document: Document, target: str | None, given: dict[str, Any]
) -> ClientOptions:
    if target:
        return read_options(target, given)
    if not document.target:
        raise SetupError(f"{path} names no server. Give one with --target.")
    given["revision"] = given["revision"] or document.target.revision
    return read_options(targets.restore(document.target, path, given["server"]), given)


async def _run(
    options: ClientOptions,
    suite: Suite,
    document: Document,
    names: list[str],
    rules: list[Rule],
    yes: bool,
) -> list[Verdict]:
    sender = Sender()
    verdicts = []
    with crashes.shown(options.target) as target:
        async with Client(
            target,
            revision=options.revision,
            auth=options.auth,
            timeout=options.timeout or 60,
            on_elicit=sender.on_elicit,
            on_sample=sender.on_sample,
            # The inspector declares these two, and a server's tools or results may depend on them.
            roots=[],
            extensions=apps.SUPPORT,
        ) as client:
            send = functools.partial(sender.send, client)
            for name in names:
                call = document.calls[name]
                refusal = None if yes else await _refusal(client, call)
                if refusal:
                    verdict = Verdict(name, call, "skipped", reason=refusal)
                else:
                    verdict = await suite.run(document, name, send, rules)
                verdicts.append(verdict)
                if not options.as_json:
                    _show(verdict)
    return verdicts


async def _refusal(client: Client, call: file.SavedCall) -> str | None:
    """Why the call must not run. None if it may."""
    if call.tool is None or not needs_consent(call.method, call.params, await client.list_tools()):
        return None
    fact = f"The server does not list {call.tool!r} as read-only."
    if not sys.stdin.isatty():
        return f"{fact} To run it without a terminal, add --yes."
    arguments = terminal.to_json(call.arguments)
    if len(arguments) > _LONGEST_QUESTION:
        arguments = f"{arguments[:_LONGEST_QUESTION]}..."
    return None if await confirm(f"{fact} Run it with {arguments}?") else "You chose not to run it."


def _accepted(suite: Suite, verdicts: list[Verdict]) -> list[Verdict]:
    changed = [one for one in verdicts if one.status == "differs"]
    if changed:
        suite.accept(changed)
    return [
        dataclasses.replace(one, status="accepted") if one.status == "differs" else one
        for one in verdicts
    ]


def _show(verdict: Verdict) -> None:
    terminal.say(f"{verdict.status:<8} ", nl=False, fg=_COLOURS[verdict.status])
    _say(verdict.name)
    for line in verdict.reason.splitlines():
        _say(f"  {line}")
    for difference in verdict.differences:
        _say(f"  {difference.path or '(the whole reply)'}", bold=True)
        for row in difference.rows():
            if row.kind == "gap":
                _say("    ...", dim=True)
            elif row.kind == "same":
                _say(f"      {row.old}".rstrip(), dim=True)
            else:
                if row.old is not None:
                    _say(f"    - {row.old}", fg="red")
                if row.new is not None:
                    _say(f"    + {row.new}", fg="green")
    if len(verdict.differences) == differences.MOST:
        _say(f"  Only the first {differences.MOST} differences are shown.")


def _say(line: str, **style: Any) -> None:
    terminal.say(line.replace("\n", "\\n"), **style)


def _summarize(verdicts: list[Verdict], as_json: bool) -> None:
    if as_json:
        terminal.print_json({"calls": [_to_json(one) for one in verdicts]})
        return
    counts = collections.Counter(one.status for one in verdicts)
    terminal.say("\n" + ", ".join(f"{status}: {count}" for status, count in counts.items()))
    if counts["differs"]:
        terminal.say(
            "Use --accept if the changes are intended, or --ignore for a field that varies."
        )


def _to_json(verdict: Verdict) -> Json:
    found = [difference.to_json() for difference in verdict.differences]
    reason = {"reason": verdict.reason} if verdict.reason else {}
    return {"name": verdict.name, "status": verdict.status, "differences": found, **reason}
