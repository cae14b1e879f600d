"""The inspector's connection to its one server, and what it knows of that server."""

import asyncio
import dataclasses
import logging
import time
from collections import deque
from pathlib import Path
from typing import Any, Literal

from nicegui import Event

from ferrule.client.auth.options import Auth, OAuth
from ferrule.client.client import Client
from ferrule.client.errors import TransportError, details
from ferrule.client.results import Item
from ferrule.client.targets import Remote, Resolved
from ferrule.client.watched_client import WatchedClient
from ferrule.core.errors import SetupError
from ferrule.doctor.checks import Doctor
from ferrule.doctor.diagnosis import diagnose
from ferrule.doctor.report import Finding
from ferrule.inspector import liveness
from ferrule.inspector.catalog import Catalog
from ferrule.inspector.checkup import Checkup
from ferrule.inspector.drafts import Drafts
from ferrule.inspector.runs import Runs
from ferrule.inspector.saved import SavedCalls
from ferrule.inspector.subscriptions import Subscriptions
from ferrule.inspector.timeline.timeline import Timeline
from ferrule.replay.secrets import of_connection
from ferrule.replay.suite import Suite
from ferrule.wire import apps, revisions
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule.inspector")

State = Literal["connecting", "login", "connected", "failed"]

# For each capability: the session's lists, and how each is fetched.
_LISTS = {
    "tools": {"tools": Client.list_tools},
    "resources": {"resources": Client.list_resources, "templates": Client.list_resource_templates},
    "prompts": {"prompts": Client.list_prompts},
}
# A subprocess that exits this often, in this time, is not started again unasked.
_MOST_EXITS = 3
_EXIT_SECONDS = 30
# Lists are fetched at most this often, however many changes a server announces.
_LIST_SECONDS = 0.3
_TEMPORARY_FAULTS = ("unreachable", "crash", "proxy", "silence", "session", "error")


class Session:
    """Keeps a client connected in the background. All browser pages share it.

    What is known of the server stays while it is away, so that the page can stay too.

    Attributes:
        target: The server.
        argument: TARGET as it was typed. It may hold secrets.
        revision: The revision that the user asked for, if any.
        client: The open client, or None. A reconnection makes a new one.
        info: The client's `info`, with `revision` and `transport`. None before any connection.
        catalog: All four lists, for search.
        list_errors: Why a list could not be fetched, by its name.
        failure: Why the state is `failed`.
        will_retry: Whether another attempt will follow that failure unasked.
        login_url: The page to log in at, while the state is `login`.
        changed: Fires when the state, a list or the doctor's report changes.
    """

    def __init__(
        self,
        target: Resolved,
        *,
        argument: str = "",
        revision: str | None = None,
        auth: Auth | None = None,
        timeout: float | None = None,
        suite: Suite | None = None,
    ) -> None:
        self.target = target
        self.argument = argument
        self.revision = revision
        self.auth = auth
        self.timeout = timeout
        self.client: Client | None = None
        self.state: State = "connecting"
        self.info: Item | None = None
        self.tools: list[Item] = []
        self.resources: list[Item] = []
        self.templates: list[Item] = []
        self.prompts: list[Item] = []
        self.catalog = Catalog({})
        self.list_errors: dict[str, str] = {}
        self.failure: Finding | None = None
        self.will_retry = False
        self.login_url: str | None = None
        self.changed: Event[[]] = Event()
        self.runs = Runs(lambda: self.client)
        self.saved = SavedCalls(suite or Suite(Path("server.calls.json")), self.runs)
        self.drafts = Drafts()
        self.subscriptions = Subscriptions(lambda: self.client)
        self.timeline = Timeline()
        self.timeline.secrets = of_connection(target, auth)
        self.checkup = Checkup(self._new_doctor, self.changed.emit)
        self._outdated: set[str] = set()
        self._has_outdated = asyncio.Event()
        self._wants_restart = asyncio.Event()
        self._failures = 0
        self._clients: set[Client] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def find_tool(self, name: object) -> Json:
        """The listing of a tool. It is empty if the server does not list that name."""
        return next((tool for tool in self.tools if tool.get("name") == name), {})

    def start(self) -> None:
        """Begin to connect."""
        self._in_background(self._run())

    def reconnect(self) -> None:
        """Cancel the runs in progress, and connect afresh. A subprocess is started again."""
        self._wants_restart.set()

    async def close(self) -> None:
        """End the runs, and the server's session or subprocess."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._disconnect()
        self.timeline.close()

    async def _run(self) -> None:
        while True:
            connection = self._in_background(self._stay_connected())
            await self._wants_restart.wait()
            connection.cancel()
            await asyncio.wait([connection])
            self.failure = None
            self._set_state("connecting")
            await self._disconnect()
            self._wants_restart.clear()

    async def _disconnect(self) -> None:
        self.client = None
        await self.saved.stop()
        await self.runs.close()
        await asyncio.gather(self.checkup.stop(), *(client.close() for client in self._clients))
        self._clients.clear()

    async def _stay_connected(self) -> None:
        exits: deque[float] = deque(maxlen=_MOST_EXITS)
        while True:
            failure = await self._use_connection()
            was_connected, self.client = self.client is not None, None
            self._failures += 1
            if isinstance(self.target, Remote):
                self.will_retry = failure.code in _TEMPORARY_FAULTS
            else:
                exits.append(time.monotonic())
                is_looping = len(exits) == _MOST_EXITS and exits[-1] - exits[0] < _EXIT_SECONDS
                self.will_retry = was_connected and not is_looping
            is_new = self.failure is None or self.failure.code != failure.code
            self.failure = failure
            self._set_state("failed")
            if is_new and not was_connected:
                await self.checkup.restart()
            if not self.will_retry:
                return
            if isinstance(self.target, Remote):
                await liveness.wait_for_return(self.target, self._failures)
            else:
                self.failure = None
                self._set_state("connecting")

    async def _use_connection(self) -> Finding:
        """Connect, and follow the server until the connection fails. Returns why it did."""
        is_open = False
        client = self._new_client()
        self._clients.add(client)
        try:
            await client.__aenter__()
            is_open = True
            await self._follow(client)
        except* (TransportError, ProtocolError) as errors:
            error: Any = errors.exceptions[0]
            failure = diagnose(error, self.target, connected=is_open and self.client is None)
        except* SetupError as errors:
            fix = "Correct the command line, and run it again."
            failure = Finding("reach", "setup", "client", str(errors.exceptions[0]), fix)
        except* Exception as errors:
            log.error("The connection failed", exc_info=errors)
            fix = "The terminal of ferrule inspect has the details."
            failure = Finding("reach", "unexpected", "client", repr(errors.exceptions[0]), fix)
        self._in_background(self._retire(client))
        return failure

    async def _follow(self, client: WatchedClient) -> None:
        is_legacy = client.revision in revisions.LEGACY
        self._outdated = set(_LISTS)
        await self._fetch_lists(client)
        self.info = Item(client.info, revision=client.revision, transport=client.transport)
        await self.checkup.restart(self.tools, is_legacy)
        self.client, self.failure, self._failures = client, None, 0
        self._set_state("connected")
        async with asyncio.TaskGroup() as group:
            group.create_task(liveness.watch(client, self.target))
            group.create_task(self.subscriptions.restore())
            while True:
                await self._has_outdated.wait()
                before = self.tools
                await self._fetch_lists(client)
                if self.tools != before:
                    self.checkup.update_tools(self.tools, is_legacy)
                self.changed.emit()
                await asyncio.sleep(_LIST_SECONDS)

    async def _retire(self, client: Client) -> None:
        """A server that is shutting down may still answer the calls that it has."""
        for run in self.runs:
            await run.wait()
        await client.close()
        self._clients.discard(client)

    async def _fetch_lists(self, client: Client) -> None:
        outdated, self._outdated = self._outdated, set()
        self._has_outdated.clear()
        fetched: dict[str, list[Item]] = {}
        for capability in sorted(outdated, reverse=True):
            # Some servers have tools, but do not declare them.
            is_offered = capability == "tools" or capability in client.info["capabilities"]
            for name, fetch in _LISTS[capability].items():
                self.list_errors.pop(name, None)
                try:
                    fetched[name] = await fetch(client) if is_offered else []
                except (TransportError, ProtocolError) as error:
                    if isinstance(error, TransportError) and details(error).kind != "garbled":
                        raise
                    self.list_errors[name] = str(error)
        for name, items in fetched.items():
            setattr(self, name, items)
        lists = dict(
            tool=self.tools, resource=self.resources, template=self.templates, prompt=self.prompts
        )
        self.catalog = Catalog(lists)

    def _on_change(self, kind: str, uri: str | None) -> None:
        if kind in _LISTS:
            self._outdated.add(kind)
            self._has_outdated.set()
        elif uri is not None:
            self.subscriptions.on_update(uri)

    def _set_state(self, state: State, login_url: str | None = None) -> None:
        self.state, self.login_url = state, login_url
        self.changed.emit()

    def _in_background(self, work: Any) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _new_client(self) -> WatchedClient:
        auth = self.auth
        if isinstance(auth, OAuth) and auth.open_url:
            auth = dataclasses.replace(auth, open_url=self._open_login)
        return WatchedClient(
            self.target,
            revision=self.revision,
            auth=auth,
            timeout=self.timeout or 60,
            on_progress=self.runs.on_progress,
            on_log=self.runs.on_log,
            log_level="debug",
            on_elicit=self.runs.on_elicit,
            on_sample=self.runs.on_sample,
            roots=self.runs.on_roots,
            on_change=self._on_change,
            trace=self.timeline.add,
            extensions=apps.SUPPORT,
        )

    def _open_login(self, url: str) -> Any:
        if self.client is None:
            self._set_state("login", url)
        assert isinstance(self.auth, OAuth)
        assert self.auth.open_url
        return self.auth.open_url(url)

    def _new_doctor(self) -> Doctor:
        auth = self.auth
        if isinstance(auth, OAuth):
            auth = dataclasses.replace(auth, open_url=None)  # It uses the login that is saved.
        return Doctor(self.target, revision=self.revision, auth=auth, timeout=self.timeout)
