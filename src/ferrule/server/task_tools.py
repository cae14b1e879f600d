"""The tools through which a client without the tasks extension follows a task."""

from typing import Annotated

from pydantic import Field

from ferrule.core.call import Outcome
from ferrule.core.errors import ToolError
from ferrule.server.context import Context
from ferrule.wire.errors import ProtocolError


async def task_status(
    task_id: str, ctx: Context, wait_seconds: Annotated[float, Field(ge=0)] = 0
) -> Outcome:
    """Get the progress of a long task that another tool started or, once it is done, its result.

    Args:
        task_id: The id that the other tool returned.
        wait_seconds: How long to wait for the result before reporting progress. Try 20.
    """
    desk = ctx._runtime.desk
    try:
        return await desk.follow(ctx.call, task_id, min(wait_seconds, max(desk.settings.wait, 20)))
    except ProtocolError as error:
        raise ToolError(error.message) from None


async def task_cancel(task_id: str, ctx: Context) -> str:
    """Stop a long task that another tool started. What it has already done stays done.

    Args:
        task_id: The id that the other tool returned.
    """
    try:
        task = await ctx._runtime.desk.cancel(ctx.call, task_id)
    except ProtocolError as error:
        raise ToolError(error.message) from None
    return (
        "The task is cancelled."
        if task.status == "cancelled"
        else f"The task had already {task.status}."
    )
