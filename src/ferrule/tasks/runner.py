"""Running the tasks that this worker has claimed."""

import asyncio
import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from ferrule.core.call import Call, Finished, NeedsInput, set_scope
from ferrule.core.current import Current
from ferrule.core.errors import report_crash
from ferrule.core.events import TaskEnded
from ferrule.core.scope import RequestScope
from ferrule.core.store import StoreError, finished
from ferrule.core.threads import ThreadPool
from ferrule.registry.provider import Environment
from ferrule.tasks import record, storage
from ferrule.tasks.capacity import Capacity, Slot
from ferrule.tasks.claims import Claims, new_lease, not_rerun
from ferrule.tasks.lease import Lease
from ferrule.tasks.record import Task
from ferrule.tasks.settings import Settings
from ferrule.wire import capabilities, messages
from ferrule.wire.errors import INTERNAL_ERROR, UNAVAILABLE, ProtocolError
from ferrule.wire.messages import Json

_LOOK_SECONDS = 0.5
_RENEW_SECONDS = 0.2
_GRACE_SECONDS = 2

Ending = Json | NeedsInput | ProtocolError


class _Run(NamedTuple):
    # The task as it was claimed.
    task: Task
    slot: Slot
    handler: asyncio.Task[Ending]


class Runner:
    """Runs as many tasks as this worker has room for, each under a lease."""

    def __init__(self, environment: Environment, settings: Settings, threads: ThreadPool) -> None:
        self._environment = environment
        self._store = environment.store
        self._limits = environment.limits
        self._settings = settings
        self._threads = threads
        self._loop = asyncio.get_running_loop()
        self._runs: dict[Lease, _Run] = {}
        # The tasks that will run here once they are stored, by id.
        self._adding: dict[str, Slot] = {}
        self._chores: set[asyncio.Task[None]] = set()
        self._is_claiming = False
        # Tasks may be waiting in the store, and a new one must not overtake them.
        self._is_behind = False
        self._wake = asyncio.Event()
        self._looking: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._closed = threading.Event()

    @property
    def running_count(self) -> int:
        """How many tasks this worker is running."""
        return len(self._runs)

    def start(self) -> None:
        """Begin to look for tasks in the store, unless that has begun already."""
        if not self._looking and not self._closing:
            self._looking = self._loop.create_task(self._look(), context=contextvars.Context())
            # A thread, so that a handler which blocks the loop does not lose every lease.
            threading.Thread(target=self._renew, name="ferrule-leases", daemon=True).start()

    def wake(self) -> None:
        """Look in the store now."""
        self._wake.set()

    async def add(self, task: Task) -> Lease | None:
        """Store a task. If there is room and none is queued ahead, it starts here at once.

        Returns the lease of that run.
        """
        self.start()
        capacity = self._capacity()
        if not self._is_claiming and not self._is_behind and capacity.accepts(task):
            task.lease = new_lease()
            task.attempts = 1
            self._adding[task.id] = capacity.add(task)
        try:
            addition = storage.addition(task, self._settings)
            is_stored = await self._store.wait(self._store.write_task(addition))
        finally:
            slot = self._adding.pop(task.id, None)
        if not is_stored:
            raise ProtocolError(
                UNAVAILABLE,
                "This task was not started, because too many tasks are unfinished. "
                f"Try again later, or raise tasks.backlog from {self._settings.backlog}.",
            )
        if slot:
            return self._begin(task, addition.write.head, slot)
        self._is_behind = True
        self.wake()
        return None

    def announce(self, task: Task) -> None:
        """Tell whoever waits for a task, on any worker, that it has changed."""
        if task.is_over:
            event = TaskEnded(
                task.id,
                task.params["name"],
                task.caller,
                task.status,
                task.result,
                task.error,
                time.time() - task.created,
                task.call_id,
                task.params.get("arguments"),
            )
            self._environment.events.emit(event)
        self._publish(task.id, task.status)

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """Run something that nobody waits for. A shutdown gives it a moment to finish."""
        task = self._loop.create_task(work, context=contextvars.Context())
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)

    def begin_closing(self, seconds: float) -> None:
        """Take nothing more, and hand running tasks over at their next step, or after `seconds`."""
        self._closing = self._closing or self._loop.create_task(self._close(seconds))

    async def wait_closed(self) -> None:
        """Wait for what `begin_closing` began."""
        assert self._closing
        await self._closing
        await self._threads.close(seconds=0.3)

    def _publish(self, id: str, status: str) -> None:
        # Whoever waits also looks now and then, in case this is lost.
        self._store.publish_nowait(record.channel(id), status)

    async def _close(self, handover: float) -> None:
        self.wake()
        if self._looking:
            await asyncio.wait([self._looking], timeout=1)
            self._looking.cancel()
        for lease, run in self._runs.items():
            lease.is_stopping = run.task.rerun
        drain = self._limits.drain_seconds
        # A task that must not run twice cannot be handed over, so it gets the whole drain.
        for reruns, seconds in ((True, min(handover, drain)), (False, drain)):
            handlers = [run.handler for run in self._runs.values() if run.task.rerun == reruns]
            if handlers:
                _, unfinished = await asyncio.wait(handlers, timeout=seconds)
                for handler in unfinished:
                    handler.cancel()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                while self._chores:
                    await asyncio.wait(self._chores)
        for lease in self._runs:
            lease.is_over = True
        for chore in self._chores:
            chore.cancel()
        self._closed.set()

    def _capacity(self) -> Capacity:
        slots = list(self._adding.values())
        for lease, run in self._runs.items():
            if lease.has_saved_a_step:
                run.slot.group_size = None  # It is no longer a suspect.
            slots.append(run.slot)
        places = 0 if self._closing else self._settings.concurrency - len(slots)
        find_tool = self._environment.find_tool
        return Capacity(self._settings, slots, places, self._threads.abandoned(), find_tool)

    async def _look(self) -> None:
        last_contact = self._loop.time()
        not_before = 0.0
        # An ordinary pause must not look like an absence, also with a short lease.
        pause = min(_LOOK_SECONDS, self._settings.lease / 8)
        while not self._closing:
            self._wake.clear()
            # First, because the store may be away for the whole of this question.
            is_nothing_due = await self._is_nothing_due()
            if self._loop.time() - last_contact > self._settings.lease / 2:
                # Leases ran out while the store or this machine was away. Let their owners renew.
                not_before = self._loop.time() + _GRACE_SECONDS
            if is_nothing_due or await self._claim(is_allowed=self._loop.time() >= not_before):
                last_contact = self._loop.time()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), pause)

    async def _is_nothing_due(self) -> bool:
        """Whether a claim is known to be needless. New tasks must queue during one."""
        if self._is_behind:
            return False
        try:
            await self._store.join()
            return not await asyncio.wrap_future(
                self._store.with_tasks(lambda table: table.has_due())
            )
        except Exception:
            return False  # The claim meets the same error, and deals with it.

    async def _claim(self, is_allowed: bool) -> bool:
        """Begin the due tasks that there is room for. False if the store could not be used."""
        capacity = self._capacity()
        if not is_allowed:
            capacity.places = 0
        claims = Claims(capacity, {run.task.lease for run in self._runs.values()}, self._settings)
        has_worked = False
        self._is_claiming = True
        try:
            await self._store.join()
            # No deadline: a claim that landed unseen would count as an interrupted run.
            await asyncio.wrap_future(self._store.with_tasks(claims.look))
            has_worked = True
        except StoreError:
            pass
        except Exception as error:
            report_crash("the search for tasks", error)
        self._is_claiming = False
        self._is_behind = claims.may_have_more
        for task in claims.failed:
            self.announce(task)
        for task, head, slot in claims.claimed:
            self._begin(task, head, slot)
        return has_worked

    def _renew(self) -> None:
        while not self._closed.wait(_RENEW_SECONDS):
            for lease in list(self._runs):
                lease.renew_if_due()

    def _begin(self, task: Task, head: bytes, slot: Slot) -> Lease:
        lease = Lease(
            task,
            head,
            self._store,
            self._settings,
            on_lost=lambda: self._soon(handler.cancel),
            on_progress=lambda: self._soon(self._publish, task.id, "working"),
        )
        lease.is_stopping = bool(self._closing) and task.rerun
        running = self._run(self._call_for(task, lease), task)
        handler = self._loop.create_task(running, context=contextvars.Context())
        self._runs[lease] = _Run(task, slot, handler)
        self.in_background(self._store_ending(task, lease, handler))
        return lease

    def _soon(self, action: Callable[..., Any], *arguments: Any) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(action, *arguments)

    def _call_for(self, task: Task, lease: Lease) -> Call:
        def notify(method: str, params: Json) -> None:
            if method == "notifications/progress":
                lease.progress = {key: one for key, one in params.items() if key != "progressToken"}

        # The handler gets copies, which it may change.
        params, answers = messages.restore(messages.snapshot([task.params, task.answers]))
        params["_meta"] = {"progressToken": task.id}
        call = Call("tools/call", params, task.revision, task.capabilities, notify, task.caller)
        call.answers = answers
        call.state = task.state
        if task.progress and isinstance(task.state, dict):
            call.state = {**task.state, "progress": task.progress["progress"]}
        scope = RequestScope(task.caller)
        scope.journal_writer = lease
        scope.threads = self._threads
        set_scope(call, scope)
        return call

    async def _run(self, call: Call, task: Task) -> Ending:
        with Current(task.call_id) if task.call_id else contextlib.nullcontext():
            return await self._run_tool(call, task)

    async def _run_tool(self, call: Call, task: Task) -> Ending:
        try:
            outcome = await self._environment.run_accepted(call)
            if isinstance(outcome, NeedsInput):
                capabilities.require(outcome.requests.values(), task.capabilities)
                if task.rounds >= self._limits.rounds:
                    raise ProtocolError(
                        INTERNAL_ERROR,
                        "The task has asked for input too many times. "
                        "Ask fewer questions, or raise limits.rounds.",
                    )
                return outcome
            assert isinstance(outcome, Finished)
            if len(messages.encode(outcome.result)) > self._limits.message_bytes - 1024:
                raise ProtocolError(
                    INTERNAL_ERROR,
                    "The task's result is too large. Return less, or raise limits.message_bytes.",
                )
            return outcome.result
        except ProtocolError as error:
            return error
        except Exception as error:
            return ProtocolError(INTERNAL_ERROR, report_crash("a task", error))

    async def _store_ending(self, task: Task, lease: Lease, handler: asyncio.Task[Ending]) -> None:
        sent: list[Task] = []

        def on_status(status: str) -> None:
            if status == "cancelled":
                handler.cancel()

        def conclude(stored: Task) -> None:
            ending = None if handler.cancelled() else handler.result()
            if isinstance(ending, NeedsInput):
                stored.wait_for_answers(ending.requests, lease.without_known_steps(ending.state))
            elif ending is not None:
                stored.end(ending)
            elif not stored.rerun:
                stored.end(not_rerun())
            else:
                stored.lease = None
                stored.attempts -= lease.is_stopping  # A shutdown is not the task's fault.
            task.status, task.result, task.error = stored.status, stored.result, stored.error
            sent.append(stored)

        try:
            with self._store.subscribed(on_status, record.channel(task.id)):
                await asyncio.wait([handler])
            writing = lease.write(conclude)
            await finished(writing)
            if writing.result() or await self._has_landed(sent):
                self.announce(task)
        except Exception as error:
            report_crash("the end of a task", error)
        finally:
            lease.is_over = True
            del self._runs[lease]
            if self._is_behind:
                self.wake()

    async def _has_landed(self, sent: list[Task]) -> bool:
        """An ending whose reply was lost has ended its own lease, so its retry is refused."""
        if sent:
            with contextlib.suppress(StoreError):
                head = await self._store.wait(self._store.read_task(sent[0].id))
                return any(messages.encode(one) == head for one in sent)
        return False
