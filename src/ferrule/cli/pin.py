"""`ferrule pin`: record what a server offers, or compare it with the record."""

import asyncio
import contextlib
import sys
from dataclasses import dataclass
from pathlib import Path

import click

from ferrule.app import logs, process
from ferrule.app.config import Config, LoggingTable, real_path
from ferrule.app.pins import recorder_for
from ferrule.app.plural import counted
from ferrule.app.target import Target
from ferrule.app.trial import trial
from ferrule.cli import terminal
from ferrule.core.errors import ToolError
from ferrule.core.scripts import Script
from ferrule.guard.settings import Policy
from ferrule.pins import difference, file
from ferrule.pins.file import Pins
from ferrule.pins.record import source_of


@dataclass
class _Offer:
    """What a target offers now."""

    pins: Pins
    # The sources whose lists could not be read.
    unread: list[str]
    # The upstreams that only a caller's credential can read.
    personal: list[str]


@click.command("pin")
@click.argument("target", default=".")
@click.option("--config", type=Path, metavar="FILE", help="Read this configuration file.")
@click.option(
    "--check",
    is_flag=True,
    help="Write nothing, and show the changes. The exit status is 1 if there are any.",
)
@click.option(
    "--as", "caller", metavar="NAME", help="Read personal upstreams with this caller's credentials."
)
def pin_command(target: str, config: Path | None, check: bool, caller: str | None) -> None:
    """Record a server's tools in a file, to notice changes.

    TARGET is as for `ferrule run`. Its tools, prompts and instructions are recorded.

    The setting `pins` under [server] names the file. The server then serves only what matches that
    file. Without the setting, the file is tools.lock.json beside TARGET.
    """
    found = Target.find(target, config)
    plan = found.plan({})
    setting = plan.config.server.pins
    path = Path(setting) if setting else _folder_of(found, plan.script) / file.FILE_NAME
    is_first = not check and not path.exists()
    old = {} if is_first else file.read(path)

    logs.set_up(LoggingTable("WARNING"))
    with asyncio.Runner(loop_factory=process.new_loop) as runner:
        offer = runner.run(_read_offer(found, plan.config.server.store, caller))
    new = {key: pin for key, pin in offer.pins.items() if key.source not in offer.unread}
    new |= {key: pin for key, pin in old.items() if key.source in offer.unread}
    changes = difference.compare(old, new)

    if check:
        _summarise(path, changes, _show(changes), is_whole=not offer.unread)
    else:
        if changes or is_first:
            file.write(path, new)
        if not is_first:
            _show(changes)
        terminal.say(f"{path} pins {_contents(new)}.")
        if not setting:
            terminal.say(f'To serve only what is pinned, set pins = "{path.name}" under [server].')
    for source in offer.unread:
        if check:
            outcome = "it is not checked"
        elif any(key.source == source for key in old):
            outcome = "its pins stay as they were"
        else:
            outcome = "it has no pins yet. Run `ferrule pin` again when it is up"
        terminal.say(f"Cannot read what {source} offers now, so {outcome}.", err=True)
        if source in offer.personal:
            advice = "Add --as NAME, for a caller who has run `ferrule connect` for it."
            terminal.say(f"It needs a caller's own credential. {advice}", err=True)
    if offer.unread or (check and changes):
        sys.exit(1)


def _folder_of(target: Target, script: Script | None) -> Path:
    if target.file:
        return real_path(target.file).parent
    if script:
        return script.folder
    if target.upstreams and Path(target.upstreams).is_file():
        return Path(target.upstreams).absolute().parent
    return Path.cwd()


async def _read_offer(target: Target, store: str | None, caller: str | None) -> _Offer:
    async with trial(target, _without_restrictions) as started:
        registry = started.application.registry
        unread = [source_of(one) for one in registry.providers if not await one.has_current_lists()]
        recorder = recorder_for(started.application.config)
        personal = [source_of(provider) for provider in registry.routes.personal]
        offer = _Offer(recorder.everything(registry), unread, personal)
        if caller is not None and registry.personal:
            from ferrule.app.borrowing import borrowed

            async with borrowed(started.application, store, caller) as call:
                for provider in registry.personal.providers:
                    with contextlib.suppress(ToolError):
                        offer.pins |= await recorder.personal(registry.personal, provider, call)
                        offer.unread.remove(source_of(provider))
        return offer


def _without_restrictions(config: Config) -> None:
    """A rule that names a removed tool would stop the start, and hide that very change."""
    config.server.pins = None
    config.roles = {}
    config.policy = Policy()


def _show(changes: list[difference.Change]) -> int:
    """Print the changes. Returns how many would break a caller."""
    breaking = 0
    for change in changes:
        terminal.say(change.headline, bold=True)
        for line in change.details():
            terminal.say(f"  {line}")
        breaks = change.breaks()
        for reason in breaks:
            terminal.say(f"  BREAKING: {reason}", fg="red")
        breaking += bool(breaks)
    return breaking


def _summarise(path: Path, changes: list[difference.Change], breaking: int, is_whole: bool) -> None:
    if changes:
        terminal.say(
            f"{counted(len(changes), 'change')}, of which {breaking} would break a caller. "
            "To approve, run `ferrule pin` without --check."
        )
    elif is_whole:
        terminal.say(f"Everything matches {path}.")


def _contents(pins: Pins) -> str:
    kinds = [key.kind for key in pins]
    tools, prompts = counted(kinds.count("tool"), "tool"), counted(kinds.count("prompt"), "prompt")
    return f"{tools}, {prompts} and {counted(kinds.count('instructions'), 'set')} of instructions"
