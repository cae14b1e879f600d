"""The command that opens the inspector."""

import asyncio
import contextlib
import importlib.util
import os
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ferrule.cli import terminal
from ferrule.cli.client_options import (
    TARGET_HELP,
    ClientOptions,
    cancel_on_signal,
    connection_options,
    read_options,
)
from ferrule.client import negotiation, targets
from ferrule.core.errors import SetupError, needs_extra

if TYPE_CHECKING:
    from ferrule.inspector.access import Access
    from ferrule.replay.suite import Suite

_USUAL_FILES = ("config.toml", "server.py")


@click.command("inspect", epilog=TARGET_HELP)
@click.argument("target", required=False, metavar="[TARGET | FILE.jsonl]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. Default: a free one.",
)
@click.option("--no-browser", is_flag=True, help="Print the link, but do not open a browser.")
@click.option(
    "--calls",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The file of saved calls. Default: NAME.calls.json in this folder. "
    "NAME comes from the target.",
)
@connection_options
def inspect_command(
    target: str | None, port: int, no_browser: bool, calls: Path | None, **given: Any
) -> None:
    """Explore a server, call it and watch its traffic, in a browser.

    The command prints a link. Do not share it, because it holds a secret. FILE.jsonl is a trace
    or an audit log. With no argument, the command opens this folder's config.toml or server.py.
    """
    if not importlib.util.find_spec("nicegui"):
        raise needs_extra("ferrule inspect", "inspect")
    from ferrule.inspector import launch
    from ferrule.inspector.session import Session

    def announce(access: "Access") -> None:
        print(access.url, flush=True)
        terminal.say("Do not share this link. Press Ctrl-C to stop.", err=True, dim=True)
        if not no_browser:
            # Some browsers do not return until they are closed.
            url = access.single_use_url()
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    target = target or _usual_target()
    if target is None:
        work = launch.without_target(port, announce)
    elif _is_log(target):
        work = launch.with_file(Path(target), port, announce)
    else:
        server = given["server"]
        options = read_options(target, given)
        negotiation.check_revision(options.revision)
        session = Session(
            options.target,
            argument=target,
            revision=options.revision,
            auth=options.auth,
            timeout=options.timeout,
            suite=_suite(calls, target, server, options),
        )
        work = launch.with_session(session, port, announce)
    with contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(cancel_on_signal(work))


def _suite(path: Path | None, target: str, server: str | None, options: ClientOptions) -> "Suite":
    from ferrule.replay import secrets
    from ferrule.replay.suite import Suite
    from ferrule.replay.targets import default_file, record

    path = path.absolute() if path else default_file(target, server, options.target)
    recorded = record(target, server, options.target, path)
    recorded.revision = options.revision
    return Suite(path, secrets.of_connection(options.target, options.auth), recorded)


def _usual_target() -> str | None:
    found = next(filter(os.path.isfile, _USUAL_FILES), None)
    if found:
        terminal.say(f"Inspecting {found}.", err=True, dim=True)
    return found


def _is_log(target: str) -> bool:
    """A URL or a command may also end in .jsonl."""
    if targets.is_url(target) or not target.lower().endswith(".jsonl"):
        return False
    if not os.path.isfile(target) and " " not in target:
        raise SetupError(f"There is no file {target!r}. Give a trace file or an audit log.")
    return os.path.isfile(target)
