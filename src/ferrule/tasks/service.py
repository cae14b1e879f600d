"""What callers can do with tasks, with the extension or without it."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any

from ferrule.core.call import Call, Finished, NeedsInput, Outcome, Started
from ferrule.core.current import call_id
from ferrule.core.errors import no_task, tool_error
from ferrule.core.store import StoreError
from ferrule.core.threads import ThreadPool
from ferrule.registry.provider import Environment
from ferrule.tasks import record, storage
from ferrule.tasks.lease import Lease
from ferrule.tasks.record import Task
from ferrule.tasks.runner import Runner
from ferrule.tasks.settings import Settings
from ferrule.wire import capabilities, messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json

# Events can be lost, so whoever waits also looks this often.
_LOOK_SECONDS = 1


class TaskService:
    """The tasks that this server runs. Call `open` before any other method."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._waiting: set[asyncio.Event] = set()

    def open(self, environment: Environment, threads: ThreadPool) -> None:
        """Prepare to serve. The runner starts with the first task, unless it is started sooner."""
        self.runner = Runner(environment, self.settings, threads)
        self._store = environment.store
        self._closing = False

    def begin_closing(self, seconds: float) -> None:
        """Callers who wait get their task's id now, and can follow it on another worker."""
        self._closing = True
        for changed in self._waiting:
            changed.set()
        self.runner.begin_closing(seconds)

    async def close(self) -> None:
        """Wait until the running tasks are handed over."""
        await self.runner.wait_closed()

    async def submit(self, call: Call, state: Any, rerun: bool) -> Outcome:
        """Only the caller's identity is stored: no header, and so no token."""
        params = {"name": call.params["name"], "arguments": call.params.get("arguments") or {}}
        now = time.time()
        id = secrets.token_hex(16)
        able = capabilities.essential(call.capabilities)
        task = Task(id, call.caller, params, call.revision, able, rerun, now, now, state=state)
        task.call_id = call_id()
        with self._cancelled_with(call, id):
            lease = await self.runner.add(task)
        if capabilities.has_tasks(call.capabilities):
            return Started(task.view(self.settings.keep))
        return await self.wait_in_call(call, id, lease)

    async def wait_in_call(self, call: Call, id: str, lease: Lease | None = None) -> Outcome:
        """For a client without the extension, follow a task in the call that made it."""
        with self._cancelled_with(call, id):
            return await self.follow(call, id, self.settings.wait, lease)

    async def follow(
        self, call: Call, id: str, seconds: float, lease: Lease | None = None
    ) -> Outcome:
        """The task's result or question if one comes in time, or else how to ask again.

        `lease` is that of the run which this call has just begun, if it has.
        """
        if call.answers:
            await self._answer(call, id, call.answers)
        deadline, shown, task = time.monotonic() + seconds, None, None
        token = messages.progress_token(call.params)
        with self._watching([id]) as changed:
            if lease and not self._closing:  # There is nothing to read before its first change.
                await _wait(changed, min(seconds, _LOOK_SECONDS))
            while True:
                changed.clear()
                try:
                    task = (lease and lease.ended_task()) or await self._own(call, id)
                except StoreError:
                    if not seconds:
                        raise
                if task and task.status != "working":
                    return _ending(task)
                if task and task.progress and task.progress != shown and token is not None:
                    call.notify("notifications/progress", {"progressToken": token, **task.progress})
                    shown = task.progress
                if self._closing or (left := deadline - time.monotonic()) <= 0:
                    return Finished(_unfinished(id, task))
                await _wait(changed, min(left, _LOOK_SECONDS))

    async def cancel(self, call: Call, id: str) -> Task:
        def end(task: Task) -> bool:
            if is_open := not task.is_over:
                task.end(None)
            return is_open

        return await self._amend(call, id, end)

    async def handle(self, call: Call, id: str) -> Outcome:
        """Serve tasks/get, tasks/update and tasks/cancel."""
        if call.method == "tasks/get":
            task = await self._own(call, id)
            return Finished(task.view(self.settings.keep))
        if call.method == "tasks/cancel":
            await self.cancel(call, id)
        else:
            await self._answer(call, id, call.answers or {})
        return Finished({})

    async def known(self, call: Call, ids: list[str]) -> list[str]:
        """Those of `ids` that are the caller's."""
        return [id for id in ids if await self._find(call, id)]

    async def report(self, call: Call, ids: list[str]) -> None:
        """Send each task's status now and whenever it changes, until all are over."""
        shown: dict[str, object] = dict.fromkeys(ids)
        with self._watching(ids) as changed:
            while shown:
                changed.clear()
                for id, before in list(shown.items()):
                    with contextlib.suppress(StoreError):
                        task = await self._find(call, id)
                        shown[id] = task and (task.status, task.progress, task.open_questions())
                        if task and shown[id] != before:
                            call.notify("notifications/tasks", task.view(self.settings.keep))
                        if not task or task.is_over:
                            del shown[id]
                await _wait(changed, _LOOK_SECONDS * 5)

    async def _answer(self, call: Call, id: str, responses: Json) -> None:
        await self._amend(call, id, lambda task: task.answer(responses))
        self.runner.wake()

    async def _amend(self, call: Call, id: str, change: Callable[[Task], bool]) -> Task:
        before = await self._own(call, id)
        amending = self._store.with_tasks(
            lambda table: storage.amend(table, id, change, self.settings)
        )
        head = await self._store.wait(amending)
        if not head:
            return before
        after = storage.decode_head(head)
        self.runner.announce(after)
        return after

    async def _find(self, call: Call, id: str) -> Task | None:
        head = await self._store.wait(self._store.read_task(id[:100]))
        task = storage.decode_head(head) if head else None
        is_theirs = task and (task.caller.name, task.caller.tenant) == (
            call.caller.name,
            call.caller.tenant,
        )
        return task if is_theirs else None

    async def _own(self, call: Call, id: str) -> Task:
        if task := await self._find(call, id):
            return task
        raise no_task(id)

    @contextlib.contextmanager
    def _watching(self, ids: list[str]) -> Iterator[asyncio.Event]:
        self._waiting.add(changed := asyncio.Event())
        try:
            with self._store.subscribed(lambda _: changed.set(), *map(record.channel, ids)):
                yield changed
        finally:
            self._waiting.discard(changed)

    @contextlib.contextmanager
    def _cancelled_with(self, call: Call, id: str) -> Iterator[None]:
        """A caller who never learns the id could never reach the task."""

        async def cancel() -> None:
            for _ in range(120):  # A write that timed out may land once the store is back.
                try:
                    await self.cancel(call, id)
                except StoreError:
                    await asyncio.sleep(0.5)
                    continue
                except ProtocolError:
                    pass
                return

        try:
            yield
        except (asyncio.CancelledError, StoreError):
            self.runner.in_background(cancel())
            raise


async def _wait(changed: asyncio.Event, seconds: float) -> None:
    timer = asyncio.get_running_loop().call_later(seconds, changed.set)
    try:
        await changed.wait()
    finally:
        timer.cancel()


def _ending(task: Task) -> Outcome:
    if task.status == "input_required":
        return NeedsInput(task.open_questions(), {"task": task.id})
    if task.result is not None:
        return Finished(task.result)
    return Finished(tool_error(task.summary() or "The task was cancelled."))


def _unfinished(id: str, task: Task | None) -> Json:
    summary = task and task.summary()
    text = (
        f"Still working{f' ({summary})' if summary else ''}; do not start it again. Call "
        f'task_status(task_id="{id}") for its progress and then its result, or '
        f'task_cancel(task_id="{id}") to stop it.'
    )
    return {
        "content": [{"type": "text", "text": text}],
        "structuredContent": {
            "task_id": id,
            "status": "working",
            **((task and task.progress) or {}),
        },
        "_meta": {messages.UNFINISHED_TASK: id},
    }
