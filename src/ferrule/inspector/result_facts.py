"""What a result costs a model, and whether it fits its tool's output schema."""

from ferrule.client.result_check import mismatch, result_validator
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


def schema_problem(run: Run, tool: Json) -> str | None:
    """Why a tool's result does not fit its output schema. It may take seconds."""
    if run.method != "tools/call" or run.status != "ok" or run.result is None:
        return None
    schema = tool.get("outputSchema")
    if not isinstance(schema, dict):
        return None
    return mismatch(run.result, lambda: result_validator(schema))
