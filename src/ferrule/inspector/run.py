"""One request that the user made, and all that is known about it."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Literal

from ferrule.inspector.texts import shortened
from ferrule.replay.answers import SavedAnswers
from ferrule.wire import messages
from ferrule.wire.messages import Json

# "tool_error" is a result with `isError`. "failed" is a JSON-RPC error, or no answer at all.
Status = Literal["running", "ok", "tool_error", "failed", "cancelled"]

MOST_LOGS = 200
_LONGEST_LOG = 4000


@dataclass(frozen=True)
class Progress:
    """The latest progress notification."""

    done: float
    total: float | None
    message: str | None


@dataclass(frozen=True)
class Log:
    """One log message of the server, as text of a bounded length."""

    level: str
    logger: str
    text: str

    @classmethod
    def of(cls, params: Json) -> "Log":
        """The log for a `notifications/message` of any shape."""
        data = params.get("data")
        text = data if isinstance(data, str) else messages.encode(data).decode()
        level, logger = str(params.get("level")), str(params.get("logger") or "")
        return cls(level[:20], logger[:100], shortened(text, _LONGEST_LOG))


class Logs:
    """The `latest` log messages. `count` includes those that were dropped."""

    def __init__(self) -> None:
        self.latest: deque[Log] = deque(maxlen=MOST_LOGS)
        self.count = 0

    def add(self, params: Json) -> None:
        """Keep a `notifications/message`."""
        self.latest.append(Log.of(params))
        self.count += 1


@dataclass(eq=False)
class Run:
    """A request and its outcome.

    Attributes:
        number: Counts from 1 in each session.
        started: Seconds since the epoch.
        seconds: How long it took. None while it runs.
        task_status: The status of the task that the call became, as the protocol spells it.
        result: The server's result, for the statuses "ok" and "tool_error".
        error: For the status "failed". It has `message`. A JSON-RPC error also has `code`, and may
            have `data`. A failure of the transport has `mayHaveRun`, and may have `httpStatus`.
        answers: What the user answered to its questions, as a file of saved calls has them.
        saved_answers: For a saved call. They answer its questions in place of the user.
        size: The bytes that it holds, once it has ended.
    """

    number: int
    method: str
    params: Json
    started: float = field(default_factory=time.time)
    seconds: float | None = None
    status: Status = "running"
    progress: Progress | None = None
    logs: Logs = field(default_factory=Logs)
    task_id: str | None = None
    task_status: str | None = None
    task_message: str | None = None
    result: Json | None = field(default=None, repr=False)
    error: Json | None = None
    answers: list[Json] = field(default_factory=list, repr=False)
    saved_answers: SavedAnswers | None = field(default=None, repr=False)
    size: int = 0
    worker: asyncio.Task[None] | None = field(default=None, repr=False)

    @property
    def is_running(self) -> bool:
        """Whether it has no outcome yet."""
        return self.status == "running"

    @property
    def name(self) -> str:
        """The tool's or prompt's name, the resource's URI, or else the method."""
        return str(self.params.get("name") or self.params.get("uri") or self.method)

    @property
    def reply(self) -> Json | None:
        """The server's `{"result": ...}` or `{"error": ...}`. None if it gave neither."""
        if self.result is not None:
            return {"result": self.result}
        return {"error": self.error} if self.error and "code" in self.error else None

    def cancel(self) -> None:
        """Cancel the request, or the task that it became."""
        if self.worker:
            self.worker.cancel()

    async def wait(self) -> None:
        """Wait until it has an outcome. Cancelling the wait does not cancel the run."""
        if self.worker:
            await asyncio.wait([self.worker])

    def set_progress(self, done: float, total: object, message: object) -> None:
        """Take a progress notification, whose optional parts may have any shape."""
        self.progress = Progress(
            done,
            total if isinstance(total, int | float) else None,
            None if message is None else str(message)[:_LONGEST_LOG],
        )
