"""Commands that use a server: list, call, task, read and prompt."""

import base64
import contextlib
import functools
import textwrap
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, cast

import click

from ferrule.cli import arguments, crashes, terminal
from ferrule.cli.client_options import ClientOptions, client_command
from ferrule.cli.interaction import Interaction
from ferrule.client import health
from ferrule.client.client import Client
from ferrule.client.results import Result
from ferrule.core.errors import SetupError, suggest
from ferrule.wire import messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.listings import (
    Listing,
    PromptListing,
    ResourceListing,
    TemplateListing,
    ToolListing,
)
from ferrule.wire.messages import Json
from ferrule.wire.schemas import listed, types_of

_RANKED = 10


@click.command("list")
@client_command
@click.option(
    "--search", metavar="QUERY", help="Show only the 10 tools that best match these words."
)
async def list_command(options: ClientOptions, search: str | None) -> int:
    """List a server's tools, resources and prompts."""
    if search is not None:
        return await _show_ranking(options, search)
    async with _client(options) as client:
        info, revision = client.info, client.revision
        tools = cast(list[ToolListing], await client.list_tools())
        resources: list[ResourceListing] = []
        templates: list[TemplateListing] = []
        prompts: list[PromptListing] = []
        if "resources" in info.capabilities:
            resources += cast(list[ResourceListing], await client.list_resources())
            templates += cast(list[TemplateListing], await client.list_resource_templates())
        if "prompts" in info.capabilities:
            prompts += cast(list[PromptListing], await client.list_prompts())
        ask = functools.partial(client.request, messages.HEALTH)
        for problem in await health.problems(info.capabilities, ask):
            terminal.say(f"Warning: {problem} The server's log has the cause.", err=True)
    if options.as_json:
        lists = {
            "tools": tools,
            "resources": resources,
            "resourceTemplates": templates,
            "prompts": prompts,
        }
        terminal.print_json({"server": info, "revision": revision, **lists})
        return 0
    terminal.say(f"{info.name} {info.version}, protocol {revision}")
    sections: list[tuple[str, list[tuple[str, Listing]]]] = [
        ("Tools", [(_tool_line(one), one) for one in tools]),
        ("Resources", [(_resource_line(one), one) for one in resources + templates]),
        ("Prompts", [(_prompt_line(one), one) for one in prompts]),
    ]
    for title, items in sections:
        if items or title == "Tools":
            terminal.say(f"\n{title} ({len(items)})", bold=True)
        for line, item in items:
            _show_item(line, item)
    return 0


async def _show_ranking(options: ClientOptions, query: str) -> int:
    from ferrule.cli import tool_search

    async with _client(options) as client:
        tools = await tool_search.best_tools(client, query, _RANKED)
    if options.as_json:
        terminal.print_json({"query": query, "tools": tools})
    elif not tools:
        terminal.say("No tool matches. Try other words.")
    else:
        for place, tool in enumerate(tools, 1):
            _show_item(f"{place}. {_tool_line(tool)}", tool)
    return 0


def _show_item(line: str, item: Listing) -> None:
    terminal.say(f"  {line}", fg="cyan")
    description = str(item.get("description") or "").strip()
    summary = " ".join(description.split("\n\n")[0].split())
    if summary:
        terminal.say(textwrap.fill(summary, 96, initial_indent=" " * 6, subsequent_indent=" " * 6))


@click.command("call")
@client_command
@click.argument("tool")
@click.argument("words", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--detach", is_flag=True, help="If the call becomes a task, print its id and leave it running."
)
async def call_command(
    options: ClientOptions, tool: str, words: tuple[str, ...], detach: bool
) -> int:
    """Call a tool. The exit status is 1 if the tool returns an error.

    \b
    The tool's input schema decides how a value is read:
      code=007        text for a string, the number 7 for an integer
      code=           the empty text
      code=null       null (but text, if code is a required string)
      ids='[1, 2]'    a list or an object, as JSON
      code:='"null"'  any JSON, sent as it is
    """
    async with _client(options) as client:
        tools = cast(list[ToolListing], await client.list_tools())
        schemas = {str(one.get("name")): one.get("inputSchema") for one in tools}
        schema = schemas.get(tool)
        if not isinstance(schema, dict):
            schema = {}
        values = arguments.parse(words, schema)
        try:
            result = await client.call_tool(tool, values, check=False, detach=detach)
        except ProtocolError as error:
            if tool not in schemas:
                error.message += suggest(tool, schemas)
            raise
    if detach and result.task_id:
        if options.as_json:
            terminal.print_json({"task_id": result.task_id})
        else:
            terminal.say(result.task_id)
    else:
        _show(result, options.as_json)
    return int(result.is_error)


@click.command("task")
@client_command
@click.argument("task_id")
@click.option(
    "--status", "action", flag_value="status", help="Print the task's status, and do not wait."
)
@click.option("--cancel", "action", flag_value="cancel", help="Cancel the task.")
async def task_command(options: ClientOptions, task_id: str, action: str | None) -> int:
    """Wait for a task, and print its result.

    TASK_ID is what `ferrule call --detach` has printed.
    """
    async with _client(options) as client:
        if not action:
            result = await client.resume_task(task_id, check=False)
            _show(result, options.as_json)
            return int(result.is_error)
        if action == "cancel":
            await client.cancel_task(task_id)
        task = await client.get_task(task_id)
    if options.as_json:
        terminal.print_json(task)
    else:
        terminal.say(f"{task.status} {task.status_message or ''}".strip())
    return 0


@click.command("read")
@client_command
@click.argument("uri")
@click.option(
    "--out",
    type=Path,
    metavar="FILE",
    help="Write the exact content to this file. It may be binary.",
)
async def read_command(options: ClientOptions, uri: str, out: Path | None) -> int:
    """Read a resource."""
    async with _client(options) as client:
        result = await client.read_resource(uri)
    if out is None:
        _show(result, options.as_json)
        return 0
    try:
        parts = [
            base64.b64decode(one.blob) if one.blob else str(one.text or "").encode()
            for one in result.content
        ]
        out.write_bytes(b"".join(parts))
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot write {out}: {getattr(error, 'strerror', error)}.") from None
    return 0


@click.command("prompt")
@client_command
@click.argument("name")
@click.argument("words", nargs=-1, metavar="[NAME=VALUE]...")
async def prompt_command(options: ClientOptions, name: str, words: tuple[str, ...]) -> int:
    """Get a prompt's messages."""
    names = [word.partition("=")[0] for word in words]
    all_text = {"properties": {one: {"type": "string"} for one in names}, "required": names}
    values = arguments.parse(words, all_text)
    async with _client(options) as client:
        result = await client.get_prompt(name, values)
    if options.as_json:
        terminal.print_json(result)
        return 0
    for message, block in zip(listed(result, "messages"), result.content, strict=False):
        terminal.say(f"[{message.get('role')}]", bold=True)
        terminal.say(_block_text(block))
    return 0


@contextlib.asynccontextmanager
async def _client(options: ClientOptions) -> AsyncIterator[Client]:
    trace = options.trace if options.traces else None
    with (
        crashes.shown(options.target) as target,
        contextlib.closing(Interaction(quiet=options.as_json)) as person,
    ):
        async with Client(
            target,
            revision=options.revision,
            auth=options.auth,
            timeout=options.timeout or 60,
            on_progress=person.progress,
            on_log=person.log,
            on_elicit=person.elicit,
            trace=trace,
        ) as client:
            yield client


def _show(result: Result, as_json: bool) -> None:
    if as_json:
        return terminal.print_json(result)
    for block in result.content:
        terminal.say(_block_text(block), err=result.is_error)
    if not result.content and result.data is not None:
        terminal.print_json(result.data)


def _block_text(block: Json) -> str:
    inner = block["resource"] if isinstance(block.get("resource"), dict) else block
    if "text" in inner:
        return str(inner["text"])
    encoded = inner.get("data") or inner.get("blob")
    if encoded:
        size = len(str(encoded).rstrip("=")) * 3 // 4
        return f"[{inner.get('mimeType', 'binary')}, {size} bytes; use --json to get them]"
    return f"[{block.get('type', 'resource')} {inner.get('uri', '')}]"


def _tool_line(tool: ToolListing) -> str:
    schema: Any = tool.get("inputSchema")
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if not isinstance(properties, dict):
        properties = {}
    parameters = []
    for name, one in properties.items():
        mark = "" if name in listed(schema, "required") else "?"
        parameters.append(f"{name}{mark}: {'|'.join(sorted(types_of(one))) or 'any'}")
    return f"{tool.get('name')}({', '.join(parameters)})"


def _resource_line(resource: ResourceListing | TemplateListing) -> str:
    return str(resource.get("uri") or resource.get("uriTemplate"))


def _prompt_line(prompt: PromptListing) -> str:
    given = prompt.get("arguments")
    if not isinstance(given, list):
        given = []
    names = []
    for argument in given:
        if isinstance(argument, dict):
            mark = "" if argument.get("required") else "?"
            names.append(f"{argument.get('name')}{mark}")
    return f"{prompt.get('name')}({', '.join(names)})"
