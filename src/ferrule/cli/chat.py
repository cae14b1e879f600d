"""Commands that use a model: chat and eval."""

import asyncio
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import click
import msgspec

from ferrule.app import toml
from ferrule.cli import terminal
from ferrule.cli.client_options import cancel_on_signal
from ferrule.cli.decorators import combined
from ferrule.client.targets import is_url
from ferrule.core.errors import SetupError, needs_extra
from ferrule.host.errors import ModelError
from ferrule.wire.messages import Json

_SERVERS = "An mcpServers JSON file, or one server's URL, script, module:name or folder."


_with_model = combined(
    click.option(
        "--base-url",
        metavar="URL",
        help="An OpenAI-compatible API. Default: OPENAI_BASE_URL. "
        "Its key is read from OPENAI_API_KEY.",
    ),
    click.option(
        "--model",
        metavar="NAME",
        help="The model to use. Default: OPENAI_MODEL, or else the API's only model.",
    ),
    click.option(
        "--max-tools",
        type=click.IntRange(2),
        default=128,
        metavar="N",
        help="With more tools than this, the model searches for them. Default: 128.",
    ),
)


@click.command("chat")
@click.argument("words", nargs=-1, metavar="[QUESTION]")
@click.option("--servers", required=True, metavar="FILE", help=_SERVERS)
@_with_model
@click.option("--system", metavar="TEXT", help="A system prompt.")
@click.option(
    "--allow",
    multiple=True,
    metavar="PATTERN",
    help="Run these tools without asking, as in 'wiki_*'. May be repeated.",
)
@click.option("--yes", is_flag=True, help="Approve every tool call and sampling request.")
@click.option(
    "--max-rounds",
    type=click.IntRange(1),
    default=20,
    metavar="N",
    help="The most rounds of tool calls in one turn. Default: 20.",
)
@click.option(
    "--max-result",
    type=click.IntRange(1),
    default=20_000,
    metavar="N",
    help="The most characters of one tool result that the model gets. Default: 20000.",
)
@click.option(
    "--max-context",
    type=click.IntRange(1),
    metavar="TOKENS",
    help="The model's context window. Default: what the endpoint lists, or else 128000.",
)
def chat_command(words: tuple[str, ...], allow: tuple[str, ...], yes: bool, **options: Any) -> None:
    """Let a model use the servers' tools.

    If you give a QUESTION, or pipe one to stdin, the command answers it and exits. Otherwise it
    starts a conversation.
    """
    from ferrule.host.tool_loop import ToolLoop

    try:
        from ferrule.cli.conversation import Conversation
    except ImportError:
        raise needs_extra("The chat", "chat") from None

    async def chat() -> int:
        conversation = Conversation(allow, yes)
        tool_loop = ToolLoop(
            approve=conversation.approve,
            on_event=conversation.show,
            on_elicit=conversation.elicit,
            **options,
        )
        async with tool_loop as conversation.tool_loop:
            question = " ".join(words) if words else None
            return await conversation.run(question)

    _finish(chat())


@click.command("eval")
@click.argument("file", type=Path, metavar="CASES.toml")
@click.option("--servers", metavar="FILE", help=f"{_SERVERS} Default: `servers` in CASES.toml.")
@_with_model
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def eval_command(file: Path, servers: str | None, as_json: bool, **options: Any) -> None:
    """Test whether a model chooses the expected tools.

    Each prompt of CASES.toml is sent to the model. No tool is run. The file looks like this:

    \b
    servers = "settings.json"
    [[cases]]
    prompt = "What is 5 plus 3?"
    tool = "add"                  # "" if it should use no tool
    arguments = { a = 5, b = 3 }  # the model may send others too
    """
    from ferrule.host import evaluation
    from ferrule.host.tool_loop import ToolLoop

    raw = toml.read(file)
    try:
        # A prompt's ${NAME} is text, and a date is sent as its text.
        tidied = toml.tidy(msgspec.to_builtins(raw), evaluation.Cases, expands=False)
        cases = toml.convert(tidied, evaluation.Cases)
    except SetupError as error:
        raise SetupError(f"{file}: {error}") from None
    if not servers and not cases.servers:
        raise SetupError(f'Name the servers with --servers, or servers = "FILE" in {file}.')
    own = str(cases.servers)
    default = own if is_url(own) else file.parent / own
    given = servers or default

    def on_event(event: Json) -> None:
        if event["kind"] == "problem":
            # Without all the tools, the model would face an easier choice than it will.
            raise SetupError(f"MCP server {event['server']}: {event['text']}")

    async def evaluate() -> int:
        reports = []
        tool_loop = ToolLoop(given, system=cases.system, on_event=on_event, **options)
        async with tool_loop:
            for case in cases.cases:
                evaluation.expected_name(tool_loop, case)  # Before any request is paid for.
            for case in cases.cases:
                reports.append(await evaluation.judge(tool_loop, case))
                if not as_json:
                    _show(reports[-1])
        passed = sum(report["passed"] for report in reports)
        if as_json:
            terminal.print_json({"passed": passed, "total": len(reports), "cases": reports})
        else:
            terminal.say(f"{passed} of {len(reports)} passed")
        return int(passed < len(reports))

    _finish(evaluate())


def _show(report: Json) -> None:
    def line(call: Json) -> str:
        arguments = call["arguments"]
        shown = "with malformed arguments" if arguments is None else terminal.to_json(arguments)
        return f"{call['tool']} {shown}" if call["tool"] else "no tool"

    prompt = " ".join(report["prompt"].split())
    if report["passed"]:
        return terminal.say(f"pass  {prompt}", fg="green")
    terminal.say(f"FAIL  {prompt}", fg="red")
    terminal.say(f"      expected {line(report['expected'])}")
    chosen = ", ".join(map(line, report["chosen"])) or f"no tool, and said {report['text'][:200]!r}"
    terminal.say(f"      it chose {chosen}")


def _finish(work: Coroutine[Any, Any, int]) -> None:
    try:
        sys.exit(asyncio.run(cancel_on_signal(work)))
    except ModelError as error:
        terminal.say(f"ferrule: {error}", err=True)
        sys.exit(1)
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit(130)
