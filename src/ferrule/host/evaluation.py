"""Which tool a model chooses for a prompt, against which it should. No tool is run."""

from typing import Annotated, Any

import msgspec

from ferrule.core.errors import SetupError, ToolError, suggest
from ferrule.host.reply import Reply, parse_arguments
from ferrule.host.tool_loop import ToolLoop
from ferrule.host.tool_menu import query_of
from ferrule.wire.messages import Json
from ferrule.wire.schemas import schema_defaults

_MOST_SEARCH_ROUNDS = 3


class Case(msgspec.Struct):
    """A prompt, and the tool call that it should lead to."""

    prompt: Annotated[str, msgspec.Meta(min_length=1)]
    # Empty if the model should answer by itself.
    tool: str
    arguments: Json = {}


class Cases(msgspec.Struct):
    """The content of a file of cases."""

    cases: Annotated[list[Case], msgspec.Meta(min_length=1)]
    servers: str | None = None
    system: str | None = None


def expected_name(tool_loop: ToolLoop, case: Case) -> str | None:
    """Raises for a case that no model could pass."""
    tools = tool_loop.servers.tools
    if not case.tool:
        return None
    name = tool_loop.servers.find(case.tool)
    if not name:
        hint = suggest(case.tool, tools) or f" The tools are: {', '.join(tools) or 'none'}."
        raise SetupError(
            f"A case expects {case.tool!r}, but no tool has that name, or several do.{hint}"
        )
    known = _schema(tool_loop, name).get("properties") or case.arguments
    for unknown in case.arguments.keys() - known.keys():
        raise SetupError(f"{name} has no argument {unknown!r}.{suggest(unknown, known)}")
    return name


async def judge(tool_loop: ToolLoop, case: Case) -> Json:
    """A case passes if the model's first reply, after any searches, calls only that tool."""
    expected = expected_name(tool_loop, case)
    reply = await _reply_after_searches(tool_loop, case.prompt)
    chosen: list[Json] = []
    for function in (call["function"] for call in reply.calls):
        name, arguments = function["name"], parse_arguments(function)
        shown = None if isinstance(arguments, ToolError) else arguments
        chosen.append({"tool": tool_loop.servers.find(name) or name, "arguments": shown})
    expected_tools = {expected} if expected else set()
    is_right_tool = {one["tool"] for one in chosen} == expected_tools
    defaults = schema_defaults(_schema(tool_loop, expected)) if expected else {}
    passed = is_right_tool and (
        not expected
        or any(
            one["arguments"] is not None and _fits(case.arguments, defaults | one["arguments"])
            for one in chosen
        )
    )
    return {
        "prompt": case.prompt,
        "passed": passed,
        "right_tool": is_right_tool,
        "expected": {"tool": expected, "arguments": case.arguments},
        "chosen": chosen,
        "text": reply.text,
    }


async def _reply_after_searches(tool_loop: ToolLoop, prompt: str) -> Reply:
    menu = tool_loop.menu
    messages: list[Json] = [{"role": "user", "content": prompt}]
    reply = await tool_loop.next_reply(messages)
    for _ in range(_MOST_SEARCH_ROUNDS):
        is_search = [menu.is_search(call["function"]["name"]) for call in reply.calls]
        if not is_search or not all(is_search):
            break
        messages.append(reply.message())
        for call in reply.calls:
            found = menu.search(query_of(call["function"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": found})
        reply = await tool_loop.next_reply(messages)
    return reply


def _schema(tool_loop: ToolLoop, name: str) -> Json:
    schema = tool_loop.servers.tools[name].listing.get("inputSchema")
    return schema if isinstance(schema, dict) and isinstance(schema.get("properties"), dict) else {}


def _fits(wanted: Any, given: Any) -> bool:
    """An object may have further keys."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(
            _fits(one, given.get(k)) for k, one in wanted.items()
        )
    if isinstance(wanted, list):
        return (
            isinstance(given, list) and len(wanted) == len(given) and all(map(_fits, wanted, given))
        )
    return bool(wanted == given) and (type(wanted) is bool) == (type(given) is bool)
