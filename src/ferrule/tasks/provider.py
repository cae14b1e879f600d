"""Tasks as a provider: the extension's methods, and two tools for clients that lack it."""

import functools
from collections.abc import Iterable, Sequence
from typing import Protocol

from ferrule.core.call import Call, Outcome
from ferrule.registry.entry import Entry, ToolEntry
from ferrule.registry.listener import Listener
from ferrule.registry.provider import Environment, Provider
from ferrule.server.catalog import Catalog
from ferrule.server.runtime import Runtime
from ferrule.tasks.entry import TaskTool
from ferrule.tasks.service import TaskService
from ferrule.tasks.worker import TaskWorker
from ferrule.wire import capabilities, messages
from ferrule.wire.messages import EntryKind


class RemoteTasks(Protocol):
    """Tasks that run on other servers. The methods are those of `TaskService`, and three more."""

    def start(self, environment: Environment) -> None:
        """Prepare to serve."""

    def owns(self, id: str) -> bool:
        """Whether an id has the form of one of these tasks'."""

    async def call_tool(self, call: Call, id: str) -> Outcome:
        """Pass on a call to `task_status` or `task_cancel`."""

    async def handle(self, call: Call, id: str) -> Outcome: ...

    async def known(self, call: Call, ids: list[str]) -> list[str]: ...

    async def report(self, call: Call, ids: list[str]) -> None: ...


class TaskProvider(Provider):
    """Its tools are listed from the moment that any of `others` has a tool that starts tasks.

    It must come after them, because `wrap` is where it learns of their tools.
    """

    def __init__(
        self, worker: TaskWorker, others: Sequence[Provider], remote: RemoteTasks | None
    ) -> None:
        self.name = "[tasks]"
        self.methods = dict.fromkeys(messages.TASK_METHODS, self._handle)
        self.extensions = [messages.TASKS] if remote else []
        self._service = worker.service
        self._runtime = Runtime()
        self._others = others
        self._remote = remote
        self._lists_tools = False
        self._has_local_tasks = False

    def wrap(self, entry: Entry) -> Entry:
        """The entry itself, or if it should run as a task, a wrapper that does that."""
        if not isinstance(entry, ToolEntry) or entry.task is None:
            return entry
        self._has_local_tasks = True
        self.extensions = [messages.TASKS]
        return TaskTool(entry, entry.task, self._service)

    def entries(self, kind: EntryKind) -> Iterable[Entry]:
        if kind != "tool":
            return ()
        self._lists_tools = self._lists_tools or self._has_local_tasks or self._has_remote_tasks()
        return self._tools.values() if self._lists_tools else ()

    def unlisted_tool(self, name: str) -> ToolEntry | None:
        """A caller may follow a task whose upstream has not yet listed its tools here."""
        return self._tools[name] if self._remote and name in messages.TASK_TOOLS else None

    async def start(self, environment: Environment) -> None:
        self._shares = environment.shares
        self._runtime.ignored_arguments = environment.ignored_arguments
        if self._remote:
            self._remote.start(environment)
        if self._has_local_tasks:
            await environment.store.join()
            self._service.runner.start()

    async def add_listener(self, listener: Listener) -> None:
        if not listener.task_ids:
            return
        call = listener.call
        capabilities.require_tasks(call.capabilities)
        agreed = listener.agreed["taskIds"] = []
        for owner in dict.fromkeys(map(self._owner, listener.task_ids)):
            asked = [id for id in listener.task_ids if self._owner(id) is owner]
            known = await owner.known(call, asked)
            agreed += known
            listener.jobs.append(functools.partial(owner.report, call, known))

    async def _pass_on(self, call: Call, id: str) -> Outcome | None:
        if not (self._remote and self._remote.owns(id)):
            return None
        with self._shares.uncounted(self):  # The task's own server answers for the wait.
            return await self._remote.call_tool(call, id)

    async def _handle(self, call: Call) -> Outcome:
        capabilities.require_tasks(call.capabilities)
        id = messages.field(call.params, "taskId", str)
        return await self._owner(id).handle(call, id)

    def _owner(self, id: str) -> TaskService | RemoteTasks:
        return self._remote if self._remote and self._remote.owns(id) else self._service

    def _has_remote_tasks(self) -> bool:
        return any(provider.starts_tasks for provider in self._others) or any(
            isinstance(entry, ToolEntry) and entry.starts_tasks
            for provider in self._others
            if provider.is_remote
            for entry in provider.entries("tool")
        )

    @functools.cached_property
    def _tools(self) -> dict[str, ToolEntry]:
        from ferrule.tasks.tools import TaskTools

        functions = TaskTools(self._service, self._pass_on)
        catalog = Catalog()
        meta = {messages.UNFINISHED_TASK: True}
        tools = [
            catalog.add_tool(functions.task_status, read_only=True, meta=meta),
            catalog.add_tool(functions.task_cancel, idempotent=True, meta=meta),
        ]
        for tool in tools:
            tool.follows_tasks = tool.gives_way = True
        return {tool.name: tool.with_runtime(self._runtime) for tool in tools}
