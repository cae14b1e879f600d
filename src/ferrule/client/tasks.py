"""Following a task to its end: by the extension, or by a Ferrule server's task tools."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ferrule.client.connection import Connection
from ferrule.client.errors import DetailedTransportError, Silence, TransportError, details
from ferrule.client.modern import ModernConnection
from ferrule.client.reconnector import Reconnector
from ferrule.client.results import Result
from ferrule.core.call import Call, Finished, Notify
from ferrule.core.errors import ToolError, tool_error
from ferrule.wire import capabilities, messages
from ferrule.wire.errors import UNAVAILABLE, ProtocolError, brief
from ferrule.wire.messages import Json

_SETTLE_SECONDS = 2
_SHORTEST_POLL_MS = 10
_LONGEST_POLL_MS = 86_400_000


class TaskWaiters:
    """Who follows a task or is cancelling one, so that closing loses no cancellation."""

    def __init__(self) -> None:
        self.waiting: list[asyncio.Task[object]] = []
        self.cancellations: set[asyncio.Task[None]] = set()

    async def settle(self) -> None:
        """Wait a short time for cancellations to reach the server."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SETTLE_SECONDS):
                # One that was cancelled a moment ago has yet to hear of it.
                while self.cancellations or any(one.cancelling() for one in self.waiting):  # noqa: ASYNC110
                    await asyncio.sleep(0.001)


@dataclass
class RemoteTask:
    """A task on the server, which can be polled, awaited or cancelled."""

    reconnector: Reconnector
    id: str
    # Makes a request, answering its questions.
    request: Callable[[str, Json], Awaitable[Json]]
    notify: Notify
    waiters: TaskWaiters

    @property
    def connection(self) -> Connection:
        """The latest connection. A task outlives the one on which it began."""
        return self.reconnector.latest

    async def status(self) -> Json:
        """The task as the extension shows it."""
        if isinstance(self.connection, ModernConnection):
            return await self._send("tasks/get")
        result = await self._tool("task_status")
        if not Result(result).task_id:
            return {"taskId": self.id, "status": "completed", "result": dict(result)}
        found = result.get("structuredContent") or {}
        progress = {"_meta": {messages.TASK_PROGRESS: found}} if "progress" in found else {}
        return {"taskId": self.id, "status": "working", "pollIntervalMs": 250, **progress}

    async def cancel(self) -> None:
        """Ask the server to cancel the task."""
        if isinstance(self.connection, ModernConnection):
            await self._send("tasks/cancel")
            return
        result = await self._tool("task_cancel")
        if result.get("isError"):
            raise ToolError(result["content"][0]["text"])

    async def result(self, timeout: float | None, first_wait: object = 0) -> Json:
        """`timeout` bounds the time without news. Giving up cancels the task."""
        waiters, waiter = self.waiters, asyncio.current_task()
        assert waiter
        waiters.waiting.append(waiter)
        try:
            return await self._poll(timeout, first_wait)
        except (asyncio.CancelledError, Silence):
            cancellation = asyncio.create_task(self._cancel_quietly())
            waiters.cancellations.add(cancellation)
            cancellation.add_done_callback(waiters.cancellations.discard)
            raise
        finally:
            waiters.waiting.remove(waiter)

    async def _poll(self, timeout: float | None, wait: object) -> Json:
        options, label = self.connection.link.options, self.connection.label
        began = changed = time.monotonic()
        answered: set[str] = set()
        shown = None
        while True:
            # A long interval must not carry the wait past a limit.
            deadline = min(began + options.max_timeout, changed + (timeout or math.inf))
            left = max(deadline - time.monotonic(), _SHORTEST_POLL_MS / 1000)
            await asyncio.sleep(min(poll_seconds(wait), left))
            task = await self._with_retries(self.status)
            status = task.get("status")
            wait = task.get("pollIntervalMs")
            now = time.monotonic()
            if status not in ("working", "input_required"):
                return self._final_result(task)
            progress = _progress(task)
            if progress and progress != shown:
                shown, changed = progress, now
                self.notify("notifications/progress", progress)
            if status == "input_required" and await self._answer(task, answered):
                began += time.monotonic() - now  # The time spent on answering does not count.
                changed = time.monotonic()
                wait = 0
            elif now - began > options.max_timeout:
                raise Silence(
                    f"The task at {label} ran past max_timeout, so it was cancelled. "
                    "Raise max_timeout, or detach the call."
                )
            elif timeout and now - changed > timeout:
                raise Silence(
                    f"The task at {label} was cancelled after {timeout:g} s without progress. "
                    "Raise the timeout, or detach the call."
                )

    async def _with_retries(self, ask: Callable[[], Awaitable[Json]]) -> Json:
        """A task outlives its server, so wait for that to come back. Asking twice is harmless."""
        link = self.connection.link
        deadline = time.monotonic() + link.options.timeout
        while True:
            try:
                return await ask()
            except ProtocolError as error:
                if error.code != UNAVAILABLE or time.monotonic() > deadline:
                    raise
            except TransportError as error:
                is_final = details(error).kind in ("closed", "auth") or (error.status or 500) < 500
                if is_final or time.monotonic() > deadline:
                    raise DetailedTransportError(
                        f"{error} The task may still be running. Resume it by its id, {self.id}.",
                        kind=details(error).kind,
                        status=error.status,
                    ) from None
            await asyncio.sleep(0.25)

    async def _answer(self, task: Json, answered: set[str]) -> bool:
        options, asked = self.connection.link.options, task.get("inputRequests")
        if not isinstance(asked, dict) or not all(map(capabilities.is_question, asked.values())):
            raise self.connection.garbled("tasks/get", "has malformed inputRequests")
        if len(answered) > 10 * options.limits.rounds:
            raise self.connection.garbled("tasks/get", "never stops asking for input")
        answers = {
            key: await options.ask(one["method"], one.get("params") or {}, None)
            for key, one in asked.items()
            if key not in answered
        }
        answered.update(answers)
        if answers:
            await self._with_retries(lambda: self._send("tasks/update", answers))
        return bool(answers)

    def _final_result(self, task: Json) -> Json:
        if task.get("status") == "cancelled":
            return tool_error("The task was cancelled.")
        if task.get("status") not in ("completed", "failed"):
            raise self.connection.garbled(
                "tasks/get", f"has the status {brief(task.get('status'))}"
            )
        outcome = messages.outcome(task)
        if isinstance(outcome, ProtocolError):
            raise outcome
        return outcome

    async def _cancel_quietly(self) -> None:
        with contextlib.suppress(ProtocolError, ToolError, TransportError):
            await self.cancel()

    async def _send(self, method: str, answers: Json | None = None) -> Json:
        connection = await self.reconnector.connection()
        declared = capabilities.with_tasks(connection.link.options.capabilities)
        call = Call(
            method, {"taskId": self.id}, connection.revision, declared, self.notify, answers=answers
        )
        outcome = await connection.handle(call)
        if not isinstance(outcome, Finished):
            raise connection.garbled(method, "is not complete")
        return outcome.result

    async def _tool(self, name: str) -> Json:
        return await self.request("tools/call", {"name": name, "arguments": {"task_id": self.id}})


def poll_seconds(interval_ms: object) -> float:
    """How long to wait, given a task's `pollIntervalMs`."""
    if not isinstance(interval_ms, int | float):
        return 1
    return min(max(interval_ms, _SHORTEST_POLL_MS), _LONGEST_POLL_MS) / 1000


def _progress(task: Json) -> Json | None:
    meta = task.get("_meta")
    exact = meta.get(messages.TASK_PROGRESS) if isinstance(meta, dict) else None
    if isinstance(exact, dict):
        return exact
    return {"progress": 0, "message": task["statusMessage"]} if task.get("statusMessage") else None
