"""Upstreams' tasks, under ids of our own.

To an upstream all our callers are one, so whose task it is must be known here.
"""

import asyncio
import contextlib
import dataclasses
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any

from ferrule.core.call import Call, Finished, Outcome, Started
from ferrule.core.errors import ToolError, no_task
from ferrule.core.store import Store
from ferrule.gateway.upstream import Upstream
from ferrule.wire import capabilities, messages
from ferrule.wire.errors import UNAVAILABLE, ProtocolError
from ferrule.wire.messages import Json

Forward = Callable[[Upstream, Call, Json], Awaitable[Outcome]]

_PREFIX = "via-"


def is_ours(id: Any) -> bool:
    return isinstance(id, str) and id.startswith(_PREFIX)


class Tasks:
    def __init__(
        self, upstreams: list[Upstream], forward: Forward, store: Store, keep: float
    ) -> None:
        self._upstreams = {upstream.name: upstream for upstream in upstreams}
        self._forward = forward
        self._store = store
        self._keep = keep

    async def adopt(self, upstream: Upstream, call: Call, outcome: Outcome) -> Outcome:
        """The outcome of a tool, with our id if it stands for a task."""
        if isinstance(outcome, Started):
            theirs, ttl = outcome.task["taskId"], outcome.task.get("ttlMs")
        elif isinstance(outcome, Finished) and (theirs := _unfinished(outcome.result)):
            ttl = None
        else:
            return outcome
        id = _PREFIX + secrets.token_hex(16)
        seconds = self._keep + (min(max(ttl / 1000, 0), 1e8) if type(ttl) is int else 0)
        facts = [call.caller.name, call.caller.tenant, upstream.name, theirs]
        await self._store.write(f"upstream task {id}", "task", facts, time.time() + seconds)
        return _renamed(outcome, theirs, id)

    async def handle(self, call: Call) -> Outcome:
        """Serve tasks/get, tasks/update and tasks/cancel."""
        capabilities.require_tasks(call.capabilities)
        upstream, theirs = await self._own(call, id := call.params["taskId"])
        return _renamed(await self._forward(upstream, call, {"taskId": theirs}), theirs, id)

    async def call_tool(self, call: Call, arguments: Json) -> Outcome:
        """Serve the tools with which a client without the extension follows a task."""
        try:
            upstream, theirs = await self._own(call, id := str(arguments.get("task_id")))
        except ProtocolError as error:
            raise ToolError(error.message) from None
        changes = {"arguments": {**arguments, "task_id": theirs}}
        return _renamed(await self._forward(upstream, call, changes), theirs, id)

    async def known(self, call: Call, ids: list[str]) -> list[str]:
        capabilities.require_tasks(call.capabilities)
        return [id for id in ids if await self._find(call, id)]

    async def report(self, call: Call, id: str) -> None:
        """Send a task's status now and whenever it changes, until it is over."""
        asking, shown = dataclasses.replace(call, method="tasks/get", params={"taskId": id}), None
        while not shown or shown.get("status") in ("working", "input_required"):
            try:
                with contextlib.suppress(ToolError):  # The upstream may come back.
                    outcome = await self.handle(asking)
                    task = outcome.result if isinstance(outcome, Finished) else {}
                    if (facts := task | {"pollIntervalMs": 0}) != shown:
                        shown = facts
                        call.notify("notifications/tasks", task)
            except ProtocolError as error:
                if error.code != UNAVAILABLE:
                    return
            await asyncio.sleep(0.5)

    async def _find(self, call: Call, id: str) -> tuple[Upstream, str] | None:
        if facts := (await self._store.read(f"upstream task {id[:100]}")).get("task"):
            name, tenant, upstream, theirs = facts
            if (name, tenant) == (
                call.caller.name,
                call.caller.tenant,
            ) and upstream in self._upstreams:
                return self._upstreams[upstream], theirs
        return None

    async def _own(self, call: Call, id: str) -> tuple[Upstream, str]:
        if found := await self._find(call, id):
            return found
        raise no_task(id)


def _unfinished(result: Json) -> str | None:
    id = result.get("_meta", {}).get(messages.UNFINISHED_TASK)
    return id if isinstance(id, str) and id.isascii() and len(id) > 16 else None


def _renamed(outcome: Outcome, theirs: str, id: str) -> Outcome:
    if isinstance(outcome, Started):
        return Started({**outcome.task, "taskId": id})
    if isinstance(outcome, Finished) and outcome.result.get("taskId") == theirs:
        return Finished({**outcome.result, "taskId": id})
    if isinstance(outcome, Finished) and _unfinished(outcome.result) == theirs:
        # A Ferrule server's stand-in has the id in its text as well.
        data = messages.snapshot(outcome.result).replace(theirs.encode(), id.encode())
        return Finished(messages.restore(data))
    return outcome
