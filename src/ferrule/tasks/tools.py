"""The two tools with which a client that lacks the extension follows a task."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from ferrule.core.call import Call, Outcome
from ferrule.core.errors import ToolError
from ferrule.server.context import Context
from ferrule.tasks.service import TaskService
from ferrule.wire.errors import ProtocolError

# `task_status` may always wait this long, however short `wait` is.
_STATUS_SECONDS = 20


class TaskTools:
    """`pass_on` answers for a task that runs on another server, and gives None for any other."""

    def __init__(
        self, service: TaskService, pass_on: Callable[[Call, str], Awaitable[Outcome | None]]
    ) -> None:
        self._service = service
        self._pass_on = pass_on

    async def task_status(
        self, task_id: str, ctx: Context, wait_seconds: Annotated[float, Field(ge=0)] = 0
    ) -> Outcome:
        """Get the progress of a long task that another tool started or, once it is done, its result.

        Args:
            task_id: The id that the other tool returned.
            wait_seconds: How long to wait for the result before reporting progress. Try 20.
        """  # noqa: E501 - Models are shown the first line as it is.
        outcome = await self._pass_on(ctx.call, task_id)
        if outcome:
            return outcome
        longest = max(self._service.settings.wait, _STATUS_SECONDS)
        try:
            return await self._service.follow(ctx.call, task_id, min(wait_seconds, longest))
        except ProtocolError as error:
            raise ToolError(error.message) from None

    async def task_cancel(self, task_id: str, ctx: Context) -> str | Outcome:
        """Stop a long task that another tool started. What it has already done stays done.

        Args:
            task_id: The id that the other tool returned.
        """
        outcome = await self._pass_on(ctx.call, task_id)
        if outcome:
            return outcome
        try:
            task = await self._service.cancel(ctx.call, task_id)
        except ProtocolError as error:
            raise ToolError(error.message) from None
        if task.status == "cancelled":
            return "The task is cancelled."
        return f"The task had already {task.status}."
