"""Following the task that a request has become, for a program that sends requests as given.

Unlike `Client.call_tool`, this also knows the tasks of 2025-11-25, which the client asks for.
"""

import asyncio
import contextlib
from collections.abc import Callable

from ferrule.client.client import Client
from ferrule.client.errors import TransportError
from ferrule.client.notifications import OnProgress
from ferrule.client.results import Result
from ferrule.client.tasks import poll_seconds
from ferrule.wire import revisions
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json

_UNFINISHED = ("working", "input_required")
_CONFIRM_SECONDS = 2
_LONGEST_TASK_SECONDS = 3600


def takes_task_requests(revision: str, capabilities: Json) -> bool:
    """Whether a client may ask this server to run a tool as a task, as in 2025-11-25."""
    match capabilities:
        case {"tasks": {"requests": {"tools": {"call": dict()}}}}:
            return revision in revisions.LEGACY
    return False


def allowed_params(client: Client, params: Json) -> Json:
    """The parameters without `task`, unless the server has declared that it takes one."""
    if takes_task_requests(client.revision, client.info["capabilities"]):
        return params
    return {name: value for name, value in params.items() if name != "task"}


class TaskFollower:
    """Waits for the end of a task. Cancelling the wait cancels the task.

    `on_status` gets the task's id and its state, each time that the state is learnt.
    """

    def __init__(
        self,
        client: Client,
        on_status: Callable[[str, Json], None] | None = None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self._client = client
        self._on_status = on_status
        self._on_progress = on_progress

    async def final_result(self, method: str, params: Json, first: Result) -> Json:
        """The result of a request whose reply was `first`. That is it, unless it began a task."""
        if method != "tools/call" or params.get("name") == "task_status":
            return dict(first)
        if isinstance(first.task_id, str):
            return await self._follow(first.task_id, first)
        match first:
            case {"task": {"taskId": str(task_id)}} if "task" in params:
                return await self._follow_legacy(task_id, first["task"])
        return dict(first)

    async def _follow(self, task_id: str, first: Json) -> Json:
        """A task of the extension, or of a Ferrule server's task tools."""
        self._report(task_id, {"status": "working"} | first)
        is_abandoned = True
        try:
            result = await self._client.resume_task(
                task_id, check=False, on_progress=self._on_progress
            )
            is_abandoned = False
            return dict(result)
        finally:
            if self._on_status:
                await self._report_end(task_id, is_abandoned)

    async def _report_end(self, task_id: str, is_abandoned: bool) -> None:
        """Ask for the final status, since a server may ignore a cancellation."""
        with contextlib.suppress(ProtocolError, TransportError, TimeoutError):
            async with asyncio.timeout(_CONFIRM_SECONDS):
                while True:
                    task = await self._client.get_task(task_id)
                    if is_abandoned and self._is_cancelled_by_tool(task):
                        task["status"] = "cancelled"
                    self._report(task_id, task)
                    if task.get("status") not in _UNFINISHED:
                        return
                    await asyncio.sleep(0.2)

    def _is_cancelled_by_tool(self, task: Json) -> bool:
        """The task tools have no status for that. They end the task with a tool error."""
        is_legacy = self._client.revision in revisions.LEGACY
        return is_legacy and task.get("result", {}).get("isError") is True

    async def _follow_legacy(self, task_id: str, task: Json) -> Json:
        """A task of 2025-11-25. Its questions arrive only while `tasks/result` is open."""
        client, params = self._client, {"taskId": task_id}
        self._report(task_id, task)
        ending = asyncio.create_task(
            client.request("tasks/result", params, timeout=_LONGEST_TASK_SECONDS)
        )
        try:
            while not ending.done():
                await asyncio.wait([ending], timeout=poll_seconds(task.get("pollInterval")))
                with contextlib.suppress(ProtocolError, TransportError):  # `ending` reports it.
                    task = await client.request("tasks/get", params)
                    self._report(task_id, task)
            return dict(ending.result())
        except asyncio.CancelledError:
            with contextlib.suppress(ProtocolError, TransportError):
                task = await client.request("tasks/cancel", params, timeout=_CONFIRM_SECONDS)
                self._report(task_id, task)
            raise
        finally:
            ending.cancel()
            await asyncio.gather(ending, return_exceptions=True)

    def _report(self, task_id: str, task: Json) -> None:
        if self._on_status:
            self._on_status(task_id, task)
