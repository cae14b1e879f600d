"""What a result costs a model, and whether it keeps its tool's promise."""

from typing import Any

from ferrule.client.result_check import misfit, result_validator
from ferrule.doctor.tools import tokens
from ferrule.inspector.blocks import Block
from ferrule.inspector.run import Run
from ferrule.wire.messages import Json


def estimated_tokens(blocks: list[Block]) -> int:
    """For the text, or else for the structured content. Hosts count images in their own ways."""
    texts = [block.content for block in blocks if block.kind == "text"]
    if texts:
        return max(tokens("\n".join(texts)), 1)
    return sum(tokens(block.content) for block in blocks if block.is_structured)


def schema_problem(run: Run, tools: list[Any]) -> str | None:
    """Why a tool's result does not fit its output schema. It may take seconds."""
    if run.method != "tools/call" or run.status != "ok" or run.result is None:
        return None
    listed = (tool for tool in tools if tool.get("name") == run.params.get("name"))
    tool: Json = next(listed, {})
    schema = tool.get("outputSchema")
    if not isinstance(schema, dict):
        return None
    return misfit(run.result, lambda: result_validator(schema))
