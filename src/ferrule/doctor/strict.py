"""Valid schemas that fail a client which checks results, as the official TypeScript one does."""

from collections.abc import Iterator
from typing import Any

from ferrule.doctor.report import Finding
from ferrule.wire import patterns, schemas
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json

_OFTEN_BROKEN = {
    "date-time": "a time without a zone",
    "time": "a time without a zone",
    "duration": "a negative duration, or a fraction of a second",
}
_SCHEMA_FIX = "Correct the schema. A strict client refuses the tool, or the whole list."
_RESULT_FIX = "Make sure that the tool never returns that, or loosen its output schema."


def check(tools: list[Json], is_legacy: bool) -> list[Finding]:
    """Faults for schemas that such a client cannot load, and advice for risky ones."""
    findings = []
    for tool in tools:
        name = str(tool.get("name"))
        output = tool.get("outputSchema")
        if output is not None and schemas.fault(output):
            continue  # That is already a finding.
        nodes = [] if output is None else _nodes(output)
        faults = [fault for node in nodes for fault in _faults(node)]
        if is_legacy:
            faults += _legacy_faults(tool)
        for text in dict.fromkeys(faults):
            problem = f"{brief(name)} {text}."
            findings.append(
                Finding("tools", "strict-schema", "server", problem, _SCHEMA_FIX, tool=name)
            )
        risks = dict.fromkeys(risk for node in nodes for risk in _risks(node))
        if risks:
            problem = f"{brief(name)} fails a strict client if it returns {', or '.join(risks)}."
            findings.append(
                Finding(
                    "tools", "strict-result", "server", problem, _RESULT_FIX, "advice", tool=name
                )
            )
    return findings


def _faults(node: Json) -> Iterator[str]:
    for pattern in (node.get("pattern", ""), *node.get("patternProperties", ())):
        part = patterns.unportable_part(pattern)
        if part:
            yield f"has an output pattern with {brief(part)}, which JavaScript cannot compile"
    if "nullable" in node and "type" not in node:
        yield 'has "nullable" without "type" in its outputSchema'
    if "id" in node:
        yield 'has the keyword "id" in its outputSchema, where "$id" is expected'


def _legacy_faults(tool: Json) -> Iterator[str]:
    output = tool.get("outputSchema")
    if isinstance(output, dict) and output.get("type") != "object":
        yield 'needs "type": "object" in its outputSchema, in this revision'
    for key in ("inputSchema", "outputSchema"):
        schema = tool.get(key)
        properties = schema.get("properties") if isinstance(schema, dict) else None
        if isinstance(properties, dict) and bool in map(type, properties.values()):
            yield f"has true or false as a property's schema in its {key}, in place of an object"


def _risks(node: Json) -> Iterator[str]:
    if node.get("format") in _OFTEN_BROKEN:
        yield _OFTEN_BROKEN[node["format"]]
    types = schemas.types_of(node)
    if node.get("default", ...) is None and types and "null" not in types:
        yield "a default of null that the property's type does not allow"


def _nodes(root: Any) -> list[Json]:
    """A valid schema and all those inside it."""
    from referencing import Resource
    from referencing.jsonschema import DRAFT202012

    found = [Resource.from_contents(root, default_specification=DRAFT202012)]
    for resource in found:
        found += resource.subresources()
    return [resource.contents for resource in found if isinstance(resource.contents, dict)]
