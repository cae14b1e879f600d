"""The inspector's connection to its one server, and what it knows of that server."""

import asyncio
from typing import Literal

from nicegui import Event

from ferrule.client.auth.options import Auth
from ferrule.client.client import Client
from ferrule.client.errors import TransportError
from ferrule.client.results import Item
from ferrule.client.targets import Resolved
from ferrule.inspector.runs import Runs
from ferrule.inspector.timeline import Timeline
from ferrule.wire.errors import ProtocolError

State = Literal["connecting", "login", "connected", "failed"]


class Session:
    """Keeps a client connected in the background. All browser pages share it.

    Attributes:
        target: The server.
        argument: TARGET as it was typed. It may hold secrets.
        client: The open client, or None. A reconnection makes a new one.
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
    ) -> None:
        self.target = target
        self.argument = argument
        self.revision = revision
        self.auth = auth
        self.timeout = timeout
        self.client: Client | None = None
        self.state: State = "connecting"
        self.tools: list[Item] = []
        self.resources: list[Item] = []
        self.templates: list[Item] = []
        self.prompts: list[Item] = []
        self.changed: Event[[]] = Event()
        self.runs = Runs(lambda: self.client)
        self.timeline = Timeline()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Begin to connect."""
        self._task = asyncio.create_task(self._stay_connected())

    async def close(self) -> None:
        """End the runs, and the server's session or subprocess."""
        await self.runs.close()
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _new_client(self) -> Client:
        return Client(
            self.target,
            revision=self.revision,
            auth=self.auth,
            timeout=self.timeout or 60,
            on_progress=self.runs.on_progress,
            on_log=self.runs.on_log,
            log_level="debug",
            on_elicit=self.runs.on_elicit,
            on_sample=self.runs.on_sample,
            trace=self.timeline.add,
        )

    async def _stay_connected(self) -> None:
        try:
            async with self._new_client() as client:
                self.tools = await client.list_tools()
                self.resources = await client.list_resources()
                self.templates = await client.list_resource_templates()
                self.prompts = await client.list_prompts()
                self.client, self.state = client, "connected"
                self.changed.emit()
                await asyncio.Future()
        except (TransportError, ProtocolError):
            self.client, self.state = None, "failed"
            self.changed.emit()
