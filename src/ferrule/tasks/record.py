"""A task's record, and how it changes."""

import time
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from ferrule.core.caller import Caller
from ferrule.wire import messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json

Status = Literal["working", "input_required", "completed", "failed", "cancelled"]


class Task(msgspec.Struct, omit_defaults=True):
    """Part of the store's format: add fields only with defaults."""

    id: str
    caller: Caller
    params: Json
    revision: str
    capabilities: Json
    rerun: bool
    created: float
    updated: float
    status: Status = "working"
    # Names the one run that may write. None while the task is queued, parked or over.
    lease: str | None = None
    # Runs begun since the task last got any further.
    attempts: int = 0
    rounds: int = 0
    state: Any = None
    questions: dict[str, Json] = {}
    answers: Json = {}
    progress: Json | None = None
    result: Json | None = None
    error: Json | None = None
    # Some of it is stored apart from this record; see storage.py.
    has_parts: bool = False
    # The id of the call that started it, if that had one.
    call_id: str | None = None

    @property
    def is_over(self) -> bool:
        return self.status not in ("working", "input_required")

    def end(self, outcome: Json | ProtocolError | None) -> None:
        """None means cancelled. What only a run needs is dropped."""
        if isinstance(outcome, ProtocolError):
            self.status, self.error = "failed", messages.response(None, outcome)["error"]
        else:
            self.status, self.result = "cancelled" if outcome is None else "completed", outcome
        self.params = {"name": self.params["name"]}
        self.lease, self.state, self.questions, self.answers = None, None, {}, {}

    def wait_for_answers(self, questions: dict[str, Json], state: Any) -> None:
        """End a round. Without questions, the next one may begin at once."""
        self.status = "input_required" if questions else "working"
        self.questions = questions
        self.answers = {}
        self.state = state
        self.lease = None
        self.attempts = 0
        self.rounds += 1

    def open_questions(self) -> dict[str, Json]:
        """Keyed by round too, since a key must never mean two questions."""
        return {f"{self.rounds}:{key}": one for key, one in self.questions.items()}

    def answer(self, responses: Json) -> bool:
        """Whether any of the responses was wanted."""
        given = [key for key in self.questions if f"{self.rounds}:{key}" in responses]
        for key in given:
            del self.questions[key]
            self.answers[key] = responses[f"{self.rounds}:{key}"]
        if given and not self.questions:
            self.status = "working"
        return bool(given)

    def summary(self) -> str | None:
        if self.error:
            return str(self.error["message"])
        if not self.progress or self.is_over:
            return None
        total = f"/{self.progress['total']:.15g}" if "total" in self.progress else ""
        done = f"{self.progress['progress']:.15g}"
        return f"{done}{total} {self.progress.get('message', '')}".strip()

    def view(self, keep: float) -> Json:
        """The task as the extension shows it."""
        shown = {
            "taskId": self.id,
            "status": self.status,
            "statusMessage": self.summary(),
            "createdAt": _instant(self.created),
            "lastUpdatedAt": _instant(self.updated),
            "ttlMs": int((self.updated - self.created + keep) * 1000),
            # A young task is likely to end soon.
            "pollIntervalMs": int(min(max((time.time() - self.created) * 250, 50), 1000)),
            "inputRequests": self.open_questions() or None,
            "result": None if self.result is None else {**self.result, "resultType": "complete"},
            "error": self.error,
            "_meta": self.progress and {messages.TASK_PROGRESS: self.progress},
        }
        return {name: value for name, value in shown.items() if value is not None}


def channel(id: str) -> str:
    """Where a task's changes are announced, each as its new status."""
    return f"task {id}"


def _instant(seconds: float) -> str:
    return (
        datetime.fromtimestamp(seconds, UTC)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
    )
