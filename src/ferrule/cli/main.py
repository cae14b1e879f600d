"""The `ferrule` command."""

import gc
import importlib
import io
import sys

import click

from ferrule.cli import terminal
from ferrule.core import console
from ferrule.core.errors import SetupError, suggest
from ferrule.core.version import VERSION

# Each command's module is imported only when it is used, which keeps `run` quick to start.
_COMMANDS = {
    "run": "run",
    "files": "run",
    "check": "check",
    "list": "call",
    "call": "call",
    "read": "call",
    "prompt": "call",
    "task": "call",
    "doctor": "doctor",
    "inspect": "inspect",
    "pin": "pin",
    "replay": "replay",
    "trace": "trace",
    "chat": "chat",
    "eval": "chat",
    "new": "new",
    "install": "install",
    "connect": "connect",
    "token": "token",
}


class _Commands(click.Group):
    """A command group that imports each command on first use."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """The commands' names, in the order of the help page."""
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        """Import a command, or suggest a name that is close."""
        if name not in _COMMANDS:
            raise click.UsageError(f"No such command {name!r}.{suggest(name, _COMMANDS)}", ctx)
        module = importlib.import_module(f"ferrule.cli.{_COMMANDS[name]}")
        command: click.Command = getattr(module, f"{name}_command")
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION)
def _ferrule() -> None:
    """A toolkit for the Model Context Protocol.

    Exit status: 0 done, 1 the call or check failed, 2 wrong usage or configuration.
    """


def main() -> None:
    """Run the command line. A SetupError exits with status 2."""
    gc.set_threshold(100_000)  # Imports make many objects, and no garbage.
    console.use_utf8(sys.stdin, sys.stdout, sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal has every character.
    try:
        # On Windows, click would expand ${NAME} and * in every argument, even in a quoted one.
        _ferrule(prog_name="ferrule", windows_expand_args=False)
    except SetupError as error:
        terminal.say(f"ferrule: {error}", err=True)
        sys.exit(2)
