"""A chat as a person sees it. The model's words go to stdout, and all else to stderr."""

import asyncio
import contextlib
import re
import signal
import sys
from collections.abc import Iterable
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.output import create_output

from ferrule.app.plural import counted
from ferrule.cli import terminal
from ferrule.cli.interaction import Interaction
from ferrule.client.results import Item
from ferrule.core.errors import Declined, SetupError
from ferrule.guard.patterns import Patterns
from ferrule.host.errors import ModelError
from ferrule.host.tool_loop import ToolLoop
from ferrule.wire.messages import Json

_SHOWN_CHARACTERS = 600


class _Interrupted(Exception):
    """Ctrl-C at a prompt, which comes as a key and not as a signal."""


class Conversation:
    """The terminal's side of `ferrule chat`: prompts, approvals and output."""

    def __init__(self, allowed: Iterable[str], allows_all: bool) -> None:
        self.tool_loop: ToolLoop
        self.messages: list[Json] = []
        self.has_terminal = sys.stdin.isatty()
        self._allowed = list(allowed)
        self._allows_all = allows_all
        self._always: set[tuple[str, str | None]] = set()
        self._interaction = Interaction(False, self._line)
        self._turn: asyncio.Task[Any] | None = None
        self._in_mid_line = False
        # What happens while the person is being asked is shown afterwards.
        self._held_back: list[Item] | None = None

    async def run(self, question: str | None) -> int:
        """Answer one question, or chat until the input ends. Returns the exit status."""
        if question is not None or not self.has_terminal:
            text = question if question is not None else await asyncio.to_thread(_piped)
            if not text.strip() or text.encode(errors="ignore").decode() != text:
                raise SetupError(
                    f"Give a question, as an argument or on stdin, in {sys.stdin.encoding}."
                )
            return await self._take_turn(text)
        tools = counted(len(self.tool_loop.servers.tools), "tool")
        keys = "/clear starts a new conversation, Ctrl-C cancels a turn, Ctrl-D ends the chat."
        terminal.say(f"{tools}. {keys}", err=True)
        session = _session()
        while True:
            try:
                text = (await session.prompt_async("> ", handle_sigint=False)).strip()
            except _Interrupted:
                continue
            except EOFError:
                return 0
            if text == "/clear":
                self.messages.clear()
            elif text:
                await self._take_turn(text)

    def show(self, event: Item) -> None:
        """Print an event of the tool loop."""
        if self._held_back is not None:
            return self._held_back.append(event)
        if event.kind == "text":
            terminal.say(event.text, nl=False)
            self._in_mid_line = not event["text"].endswith("\n")
        elif event.kind == "call":
            arguments = (
                terminal.to_json(event["arguments"]) if event["arguments"] is not None else ""
            )
            self._note(f"-> {event.name} {arguments}", fg="cyan")
        elif event.kind == "result":
            text = event["text"]
            if len(text) > _SHOWN_CHARACTERS:
                text = text[:_SHOWN_CHARACTERS] + "..."
            color = "red" if event.is_error else "green"
            self._note(f"<- {event.name}: {text}", fg=color)
        elif event.kind == "progress":
            total = f"/{event.total}" if event.total else ""
            self._note(f"   {event.name}: {event.progress}{total} {event.message or ''}", dim=True)
        elif event.kind == "shortened":
            self._note(event["text"], fg="yellow")
        else:
            self._note(f"MCP server {event.server}: {event.text}", fg="yellow")

    async def approve(self, request: Item) -> bool:
        """Whether a tool call or sampling request may run. Asks the user if needed."""
        name = request.get("name")
        if self._allows_all or (request.server, request.get("tool")) in self._always:
            return True
        if name and (
            Patterns(self._allowed).match(name)
            or name in map(self.tool_loop.servers.find, self._allowed)
        ):
            return True
        if not self.has_terminal:
            how = f"--allow {name} or --yes" if name else "--yes"
            self._note(f"There is no terminal to ask for approval. Pass {how}.", fg="yellow")
            return False
        if name:
            question = f"Run {name} {terminal.to_json(request['arguments'])}?"
        else:
            asked = "\n".join(f"{one['role']}: {one['content']}" for one in request["messages"])
            asked = re.sub(r"(?<=;base64,)[\w+/=]+(?='}})", "...", asked)  # An image.
            self._note(f"{request.server} wants to ask the model:\n{asked}", bold=True)
            question = "Allow this?"
        while True:
            try:
                answer = (await self._line(f"{question} [y]es, [a]lways, [n]o: ")).strip().lower()
            except Declined:
                return False
            if answer in ("a", "always"):
                self._always.add((request.server, request.get("tool")))
            if answer in ("y", "yes", "a", "always", "n", "no", ""):
                return answer.startswith(("y", "a"))

    async def elicit(self, question: Item) -> Any:
        """Ask the user a server's question. Without a terminal, cancel it."""
        self._end_line()
        if self.has_terminal:
            return await self._interaction.elicit(question, question.server)
        self._note(
            f"{question.server} asks for input. There is no terminal, so the request is cancelled.",
            fg="yellow",
        )
        raise Declined("cancel")

    async def _take_turn(self, question: str) -> int:
        loop = asyncio.get_running_loop()
        turn = self._turn = asyncio.create_task(self.tool_loop.ask(question, self))
        usual = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(turn.cancel))
        try:
            await asyncio.wait([turn])
        finally:
            signal.signal(signal.SIGINT, usual)
            turn.cancel()
            self._end_line()
        if turn.cancelled():
            self._note("Cancelled.", fg="yellow")
            return 130
        try:
            turn.result()
        except ModelError as error:
            self._note(f"ferrule: {error}", fg="red")
            return 1
        return 0

    async def _line(self, prompt: str) -> str:
        self._end_line()
        self._held_back = held_back = list[Item]()
        try:
            session = _session()
            # Keys typed before a question was shown are not its answer.
            with session.input.raw_mode():
                while session.input.read_keys():
                    pass
            clear_typeahead(session.input)
            with contextlib.suppress(EOFError):
                return await session.prompt_async(terminal.safe(prompt), handle_sigint=False)
        except _Interrupted:
            if self._turn:
                self._turn.cancel()
        finally:
            self._held_back = None
            for event in held_back:
                self.show(event)
        raise Declined("cancel")

    def _note(self, text: str, **style: Any) -> None:
        """Further lines are indented, so that a server's text cannot pass for a line of ours."""
        self._end_line()
        terminal.say(text.replace("\n", "\n   "), err=True, **style)

    def _end_line(self) -> None:
        if self._in_mid_line:
            terminal.say()
            self._in_mid_line = False


def _session() -> PromptSession[str]:
    return PromptSession(interrupt_exception=_Interrupted, output=create_output(sys.stderr))


def _piped() -> str:
    return sys.stdin.buffer.read().decode(sys.stdin.encoding, "surrogateescape")
