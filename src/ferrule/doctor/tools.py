"""Whether a model, and every host, can work with these tools."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ferrule.doctor.report import Finding
from ferrule.wire import schemas
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json

_MOST_PARAMETERS = 10
_DEEPEST = 3
_FEWEST_WORDS = 3
_MOST_TOKENS = 10_000
_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
# Two Han or kana characters say about as much as one word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_FILLER = frozenset(
    "a an the this that it is to of for tool function does do some stuff things helper todo".split()
)

_FIXES = {
    "invalid-tool": "Correct the definition. Otherwise hosts ignore the tool, or the whole server.",
    "name": "Use at most 64 ASCII letters, digits, _ and -, and start with a letter or _.",
    "description": "Say what it does, what it returns and when to use it.",
    "parameter-description": "Describe each parameter, with its format or unit.",
    "parameters": "Split the tool, or remove parameters that the model does not have to choose.",
    "depth": "Flatten the parameters: models misplace deeply nested values.",
    "unportable": (
        "Replace each $ref by its schema. Add items to each array. Do not use anyOf, oneOf or "
        "allOf at the root."
    ),
    "tokens": (
        "The listing is sent with every turn. Shorten it, or serve it through Ferrule with "
        "[search] tools = true, so that a model searches for tools."
    ),
}


def check(tools: list[Json], rejected: dict[str, str]) -> tuple[str, list[Finding]]:
    """A summary, and the findings."""
    findings = [
        _finding("invalid-tool", f"{brief(name)}: {why}.", name) for name, why in rejected.items()
    ]
    for name, count in Counter(str(tool.get("name")) for tool in tools).items():
        if count > 1:
            problem = f"{brief(name)} is listed {count} times."
            findings.append(_finding("invalid-tool", problem, name))
    for tool in tools:
        for code, text in _problems(tool):
            problem = f"{brief(tool.get('name'))} {text}."
            findings.append(_finding(code, problem, str(tool.get("name"))))
    total = tokens([shown_to_model(tool) for tool in tools])
    if total > _MOST_TOKENS:
        findings.append(_finding("tokens", f"The listing costs about {total:,} tokens."))
    return f"the listing costs about {total:,} tokens", findings


def shown_to_model(tool: Json) -> Json:
    """The fields of a listing that a host sends to the model with every turn."""
    return {key: tool.get(key) for key in ("name", "description", "inputSchema")}


def tokens(value: Any) -> int:
    """A rule of thumb: four ASCII characters to a token, and one for any other character."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    plain = len(text.encode("ascii", "ignore"))
    return plain // 4 + len(text) - plain


def _finding(code: str, problem: str, tool: str | None = None) -> Finding:
    finding = Finding("tools", code, "server", problem, _FIXES[code], tool=tool)
    if code != "invalid-tool":
        finding.severity = "advice"
    return finding


def _problems(tool: Json) -> Iterator[tuple[str, str]]:
    name, schema, description = tool.get("name"), tool.get("inputSchema"), tool.get("description")
    if not isinstance(name, str) or not name:
        yield "invalid-tool", "is not a valid name for a tool"
    elif not _PORTABLE_NAME.fullmatch(name):
        yield "name", "is a name that some model APIs refuse"
    if not isinstance(description, str) or not description.strip():
        yield "description", "has no description"
    elif _is_vague(description, str(name)):
        yield "description", f"has a vague description, {brief(description)}"
    if "outputSchema" in tool:
        why = schemas.fault(tool["outputSchema"])
        if why:
            yield "invalid-tool", f"has an invalid outputSchema: {why}"
    if not isinstance(schema, dict) or schema.get("type") != "object":
        yield "invalid-tool", 'needs an inputSchema with "type": "object"'
        return
    why = schemas.fault(schema)
    if why:
        yield "invalid-tool", f"has an invalid inputSchema: {why}"
    else:
        yield from _shape(schema)


def _is_vague(description: str, name: str) -> bool:
    words = [word for word in _WORD.findall(description.lower()) if word not in _FILLER]
    return len(words) < _FEWEST_WORDS or set(words) <= set(_WORD.findall(name.lower()))


def _shape(schema: Json) -> Iterator[tuple[str, str]]:
    parameters = schema.get("properties", {})
    if len(parameters) > _MOST_PARAMETERS:
        yield "parameters", f"has {len(parameters)} parameters"
    bare = [
        name
        for name, one in parameters.items()
        if not isinstance(one, dict) or not one.get("description")
    ]
    if bare:
        yield "parameter-description", f"does not describe {', '.join(bare[:10])}"
    nodes = list(_nodes(schema, 0))
    depth = max(level for node, level in nodes)
    if depth > _DEEPEST:
        yield "depth", f"nests its parameters {depth} levels deep"
    root = [keyword for keyword in ("anyOf", "oneOf", "allOf") if keyword in schema]
    if root:
        yield "unportable", f"has {root[0]} at the root of its schema"
    if any("$ref" in node for node, _ in nodes):
        yield "unportable", "uses $ref, which some hosts do not follow"
    if any(node.get("type") == "array" and "items" not in node for node, _ in nodes):
        yield "unportable", "has an array without items"


def _nodes(schema: Any, level: int) -> Iterator[tuple[Json, int]]:
    if isinstance(schema, dict):
        yield schema, level
        for child in schema.get("properties", {}).values():
            yield from _nodes(child, level + 1)
        options = [
            one for key in ("anyOf", "oneOf", "allOf") for one in schemas.listed(schema, key)
        ]
        for child in (schema.get("items"), schema.get("additionalProperties"), *options):
            yield from _nodes(child, level)
