"""Sends a run's request, and follows the task that it may become."""

import asyncio
import contextlib
from collections.abc import Callable

from ferrule.client.client import Client
from ferrule.client.errors import TransportError
from ferrule.client.tasks import poll_seconds
from ferrule.inspector.run import Run
from ferrule.wire import revisions
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json

_UNFINISHED = ("working", "input_required")
_CONFIRM_SECONDS = 2
_LONGEST_TASK_SECONDS = 3600


class Sender:
    """One run on one client. `changed` is called whenever the run has news."""

    def __init__(self, client: Client, run: Run, changed: Callable[[], None]) -> None:
        self._client = client
        self._run = run
        self._changed = changed

    async def result(self) -> Json:
        """The final result. Nothing comes from a cache."""
        client, method, params = self._client, self._run.method, self._run.params
        if method == "tools/call" and _is_plain_call(params):
            result = await client.call_tool(
                params["name"],
                params["arguments"],
                check=False,
                on_progress=self._on_progress,
                detach=True,
            )
        else:
            result = await client.request(method, params)
        if method != "tools/call" or params.get("name") == "task_status":
            return dict(result)
        if isinstance(result.task_id, str):
            return await self._follow(result.task_id, result)
        task = result.get("task")
        if "task" in params and isinstance(task, dict) and isinstance(task.get("taskId"), str):
            return await self._follow_legacy(task)
        return dict(result)

    async def _follow(self, task_id: str, first: Json) -> Json:
        """A task of the extension, or of a Ferrule server's task tools."""
        self._run.task_id = task_id
        self._note({"status": "working"} | first)
        is_abandoned = True
        try:
            result = await self._client.resume_task(
                task_id, check=False, on_progress=self._on_progress
            )
            is_abandoned = False
            return dict(result)
        finally:
            await self._confirm_end(task_id, is_abandoned)

    async def _confirm_end(self, task_id: str, is_abandoned: bool) -> None:
        """Show the server's own last word, since it may ignore a cancellation."""
        with contextlib.suppress(ProtocolError, TransportError, TimeoutError):
            async with asyncio.timeout(_CONFIRM_SECONDS):
                while True:
                    task = await self._client.get_task(task_id)
                    if is_abandoned and self._is_cancelled_by_tool(task):
                        task["status"] = "cancelled"
                    self._note(task)
                    if self._run.task_status not in _UNFINISHED:
                        return
                    await asyncio.sleep(0.2)

    def _is_cancelled_by_tool(self, task: Json) -> bool:
        """The task tools have no status for that. They end the task with a tool error."""
        is_legacy = self._client.revision in revisions.LEGACY
        return is_legacy and task.get("result", {}).get("isError") is True

    async def _follow_legacy(self, task: Json) -> Json:
        """A task of 2025-11-25. Its questions arrive only while `tasks/result` is open."""
        client, params = self._client, {"taskId": task["taskId"]}
        self._run.task_id = task["taskId"]
        self._note(task)
        ending = asyncio.create_task(
            client.request("tasks/result", params, timeout=_LONGEST_TASK_SECONDS)
        )
        try:
            while not ending.done():
                await asyncio.wait([ending], timeout=poll_seconds(task.get("pollInterval")))
                with contextlib.suppress(ProtocolError, TransportError):  # `ending` reports it.
                    task = await client.request("tasks/get", params)
                    self._note(task)
            return dict(ending.result())
        except asyncio.CancelledError:
            with contextlib.suppress(ProtocolError, TransportError):
                self._note(await client.request("tasks/cancel", params, timeout=_CONFIRM_SECONDS))
            raise
        finally:
            ending.cancel()
            await asyncio.gather(ending, return_exceptions=True)

    def _note(self, task: Json) -> None:
        message = task.get("statusMessage")
        self._run.task_status = str(task.get("status"))[:40]
        self._run.task_message = None if message is None else str(message)[:1000]
        self._changed()

    def _on_progress(self, done: float, total: object, message: object) -> None:
        self._run.set_progress(done, total, message)
        self._run.task_message = None  # The client reports a newer status message as progress.
        self._changed()


def _is_plain_call(params: Json) -> bool:
    """Whether `call_tool` would send exactly these parameters."""
    return params.keys() == {"name", "arguments"} and isinstance(params["arguments"], dict)
