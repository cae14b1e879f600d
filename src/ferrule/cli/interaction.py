"""What a person sees and answers while a call runs. All of it goes to stderr."""

import asyncio
import contextlib
import functools
import re
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from ferrule.cli import arguments, terminal
from ferrule.client.results import Item
from ferrule.core.errors import Declined, SetupError
from ferrule.wire.messages import Json

if TYPE_CHECKING:
    from rich.progress import Progress

ReadLine = Callable[[str], Awaitable[str]]

_DECLINE = "/no"
_SEND = {"type": "boolean", "default": "y", "description": "type n to change your answers"}


class Interaction:
    """The terminal's callbacks for progress, log messages and elicitation."""

    def __init__(self, quiet: bool, read_line: ReadLine | None = None) -> None:
        self._field = functools.partial(_field, read_line or _line)
        self._quiet = quiet
        self._bar: Progress | None = None
        self._asking = asyncio.Lock()

    def progress(self, done: float, total: float | None, message: str | None) -> None:
        """Show progress: a bar on a terminal, and otherwise a line."""
        total = total if isinstance(total, int | float) else None
        if self._quiet:
            return
        if not sys.stderr.isatty():
            of_total = f"/{total:g}" if total else ""
            return terminal.say(f"progress {done:g}{of_total} {message or ''}", err=True)
        if not self._bar:
            from rich import console, progress

            label = progress.TextColumn("{task.description}", markup=False)
            columns = (
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                label,
            )
            self._bar = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=True
            )
            self._bar.add_task("", total=total)
            self._bar.start()
        words = terminal.safe(message or "")
        self._bar.update(self._bar.task_ids[0], completed=done, total=total, description=words)

    def log(self, entry: Item) -> None:
        """Print a server's log message."""
        data = entry["data"] if isinstance(entry["data"], str) else terminal.to_json(entry["data"])
        print(terminal.safe(f"[{entry.level}] {data}"), file=sys.stderr)  # A bar redirects this.

    def close(self) -> None:
        """Remove the progress bar."""
        if self._bar:
            self._bar.stop()
            self._bar = None

    async def elicit(self, question: Item, asker: str = "The server") -> Any:
        """Ask the user a server's question, and return the answer."""
        async with self._asking:
            self.close()
            terminal.say(f"{asker} asks: {question.get('message')}", err=True, bold=True)
            if question.mode == "url":
                return await self._consent_to(str(question.url))
            if sys.stdin.isatty():
                terminal.say(
                    f"  Type {_DECLINE} to decline, or Ctrl-D to cancel.", err=True, dim=True
                )
            return await self._form(question.get("requestedSchema") or {})

    async def _consent_to(self, url: str) -> Any:
        host = re.split(r"[/?#\\]", url.partition("://")[2])[0].rpartition("@")[2]
        is_odd = "xn--" in host.lower() or not host.isascii()
        terminal.say(f"  {url}", err=True)
        warning = " This name has unusual letters, and may imitate another site." if is_odd else ""
        terminal.say(f"  That page is on {host}.{warning}", err=True, bold=True)
        return await self._field("Will you open that page yourself", {"type": "boolean"}, True)

    async def _form(self, schema: Json) -> Json | None:
        while True:
            answers = {
                name: await self._field(name, one, name in schema.get("required", ()))
                for name, one in (schema.get("properties") or {}).items()
            }
            if not answers and not await self._field("Accept", {"type": "boolean"}, True):
                return None
            # A single answer can be changed for as long as its line is open.
            if (
                len(answers) < 2
                or not sys.stdin.isatty()
                or await self._field("Send", _SEND, True) is not False
            ):
                return {name: value for name, value in answers.items() if value is not None}


async def confirm(question: str) -> bool:
    """Ask for yes or no. Anything but yes is no."""
    try:
        return (await _line(f"{question} [y/N] ")).strip().lower() in ("y", "yes")
    except Declined:
        return False


async def _field(read_line: ReadLine, name: str, schema: Json, required: bool) -> Any:
    several = schema.get("type") == "array"
    item_schema = schema.get("items", {}) if several else schema
    choices = _choices(item_schema)
    if schema.get("type") == "boolean":
        hint = "y/n"
    else:
        hint = ", ".join(choices) or schema.get("type", "")
    about = f" - {schema['description']}" if schema.get("description") else ""
    default = f" [{schema['default']}]" if "default" in schema else ""
    while True:
        text = await read_line(f"  {schema.get('title') or name}{about} ({hint}){default}: ")
        if text.strip() == _DECLINE:
            raise Declined("decline")
        if not text and (not required or "default" in schema):
            return None
        picked = [part.strip() for part in text.split(",")] if several else [text.strip()]
        try:
            if choices and not set(picked) <= set(choices):
                raise SetupError(f"Choose from {', '.join(choices)}.")
            if several:
                return picked
            answer = picked[0] if choices else text
            return arguments.typed(name, answer, schema, True)
        except SetupError as error:
            terminal.say(f"  {error}", err=True)


def _choices(schema: Json) -> list[str]:
    titled = [one.get("const") for one in schema.get("oneOf") or schema.get("anyOf") or ()]
    return [str(one) for one in schema.get("enum") or titled]


async def _line(prompt: str) -> str:
    """The end of input cancels the question."""
    terminal.say(prompt, err=True, nl=False)
    typed: Future[bytes] = Future()

    def read() -> None:
        # Unbuffered, so that a thread left waiting here holds no lock at exit.
        with open(0, "rb", buffering=0, closefd=False) as keys, contextlib.suppress(Exception):
            typed.set_result(keys.readline())

    threading.Thread(target=read, daemon=True).start()
    line = await asyncio.wrap_future(typed)
    if not line:
        terminal.say(err=True)
        raise Declined("cancel")
    return line.decode(sys.stdin.encoding, errors="replace").rstrip("\r\n")
