"""An observer that writes one JSON line for each call, each refusal and each end of a task."""

import asyncio
import itertools
import logging
import os
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import pydantic_core

from ferrule.core import files, reasons, redaction
from ferrule.core.call import Finished, Started
from ferrule.core.current import call_id
from ferrule.core.errors import SetupError
from ferrule.core.events import CallEnded, CallerRefused, CallStarted, Event, TaskEnded
from ferrule.core.scope import Subject
from ferrule.guard import settings
from ferrule.wire import messages
from ferrule.wire.errors import ProtocolError, brief
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule")

# The methods that are recorded, with the line's field for what each one names.
_SUBJECT_FIELDS = {
    "tools/call": "tool",
    "prompts/get": "prompt",
    "resources/read": "uri",
    "completion/complete": "ref",
    "tasks/update": "task_id",
    "tasks/cancel": "task_id",
}
_LONGEST_TEXT = 1000
_MOST_ITEMS = 200


class AuditLog:
    """Lines are written together, at the end of each turn of the event loop."""

    def __init__(self, table: settings.Audit, credentials: Collection[str] = ()) -> None:
        """`credentials` are kept out of reasons, wherever they stand."""
        self._credentials = credentials
        self._path = table.path
        self._secrets = frozenset(name.casefold() for name in table.redact)
        self._lines: list[Json] = []
        # The line of each running call, and its arguments before middleware took any away.
        self._unfinished: dict[CallStarted, tuple[Json, Any]] = {}
        self._is_failing = False
        self._file: tuple[int, os.stat_result] | None = None
        try:
            self._append(b"")
        except OSError as error:
            raise SetupError(
                f"Cannot write to {table.path}: {error.strerror}. "
                "Check that its folder exists and is writable, or change `path` under [audit]."
            ) from None

    def __call__(self, event: Event) -> None:
        if type(event) is CallStarted:
            if event.subject.method in _SUBJECT_FIELDS:
                arguments = event.call.params.get("arguments")
                kept = arguments.copy() if type(arguments) is dict else arguments
                self._unfinished[event] = self._begin_line(event), kept
        elif type(event) is CallEnded:
            line, arguments = self._unfinished.pop(event.start, (None, None))
            if line and not event.is_replaced:
                self._add_ending(line, event, arguments)
                self._write(line)
        elif type(event) is TaskEnded:
            self._write(self._task_line(event))
        elif type(event) is CallerRefused:
            caller = event.caller
            line = {"time": datetime.now(UTC), "caller": caller.name, "tenant": caller.tenant}
            line |= {"outcome": "refused", "reason": event.reason}
            if id := call_id():
                line["call_id"] = id
            self._write(line)

    def close(self) -> None:
        self.flush()
        self._release()

    def flush(self) -> None:
        """One appending write, which the system keeps whole among those of other workers."""
        if not self._lines:
            return
        data, self._lines = messages.encode_lines(self._lines), []
        try:
            # A full disk may have left half a line.
            self._append(b"\n" * self._is_failing + data)
            self._is_failing = False
        except OSError as error:
            self._is_failing = True
            text = data.decode().rstrip()
            log.error(
                "Cannot write to %s (%s). Its lines follow:\n%s", self._path, error.strerror, text
            )

    def _begin_line(self, event: CallStarted) -> Json:
        method = event.subject.method
        line: Json = {
            "time": datetime.now(UTC),
            "caller": event.caller.name,
            "tenant": event.caller.tenant,
            "method": method,
            _SUBJECT_FIELDS[method]: _shown_target(event.subject),
            "outcome": "error",
            "call_id": call_id(),
        }
        arguments = event.call.params.get("arguments") or {}
        if event.requested:
            line["requested"] = _shown_target(event.requested) or event.requested.method
            # These come from middleware, and so may hold any Python value.
            arguments = pydantic_core.to_jsonable_python(
                arguments, serialize_unknown=True, bytes_mode="base64"
            )
        if method in ("tools/call", "prompts/get"):
            line["arguments"] = self._shown(arguments)
        return line

    def _add_ending(self, line: Json, event: CallEnded, arguments: Any) -> None:
        ending = event.ending
        outcome = line["outcome"] = event.outcome
        if isinstance(ending, ProtocolError):
            line["code"] = ending.code
        if outcome == "error" and isinstance(ending, Finished) and _follows_task(line):
            # The text is the task's, and only the task's own line knows which secrets it had.
            line["reason"] = "The task is unknown, or did not succeed."
        elif outcome == "error":
            call = event.start.call
            given = [arguments, call.params.get("arguments"), call.answers]
            line["reason"] = self._reason(_failure(ending), given)
        elif outcome == "refused":
            line["reason"] = _without_uri(event.refusal or "", ending)
        elif isinstance(ending, Started):
            line["task_id"] = ending.task.get("taskId")
        elif outcome == "task" and isinstance(ending, Finished):
            line["task_id"] = ending.result["_meta"][messages.UNFINISHED_TASK]
        line["duration_ms"] = int(event.seconds * 1e6) / 1000

    def _task_line(self, event: TaskEnded) -> Json:
        """It has no method, so that it is not counted as one more call."""
        line: Json = {
            "time": datetime.now(UTC),
            "caller": event.caller.name,
            "tenant": event.caller.tenant,
            "event": "task_ended",
            "tool": event.tool,
            "task_id": event.task_id,
            "outcome": event.outcome,
            "call_id": event.call_id,
        }
        if event.error:
            line["code"] = event.error["code"]
            line["reason"] = self._reason(event.error["message"], event.arguments)
        elif event.result and event.outcome == "error":
            line["reason"] = self._reason(_text_of(event.result), event.arguments)
        return line | {"duration_ms": int(event.seconds * 1e6) / 1000}

    def _reason(self, text: str, given: Any) -> str:
        return reasons.redacted(text, given, self._secrets, self._credentials)

    def _shown(self, arguments: Any) -> Any:
        if len(messages.encode(arguments)) <= _LONGEST_TEXT:
            return redaction.value(arguments, self._secrets)
        if not isinstance(arguments, dict):
            return self._excerpt("", arguments)
        # Each by itself, so that a long one cannot push another out.
        first = itertools.islice(arguments.items(), _MOST_ITEMS)
        kept = {_clipped(name): self._excerpt(name, one) for name, one in first}
        if len(kept) < len(arguments):
            kept[redaction.CUT] = len(arguments) - len(kept)
        return kept

    def _excerpt(self, name: str, value: Any) -> Any:
        return _bounded(redaction.excerpt(name, value, self._secrets, _LONGEST_TEXT))

    def _write(self, line: Json) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_soon(self.flush)
        self._lines.append(line)

    def _append(self, data: bytes) -> None:
        if not self._file or not self._is_in_place(self._file[1]):
            self._release()
            descriptor = files.open_to_append(self._path)
            self._file = descriptor, os.fstat(descriptor)
        while data:
            data = data[os.write(self._file[0], data) :]

    def _is_in_place(self, opened: os.stat_result) -> bool:
        """Looked at each time, so that rotating the file needs no signal."""
        try:
            return os.path.samestat(opened, os.stat(self._path))
        except OSError:
            return False

    def _release(self) -> None:
        if self._file:
            os.close(self._file[0])
            self._file = None


def _follows_task(line: Json) -> bool:
    return str(line.get("tool")) in messages.TASK_TOOLS


def _failure(ending: object) -> str:
    """What the caller was told. A crash's own text is only in the log."""
    if isinstance(ending, Finished):
        return _text_of(ending.result)
    if isinstance(ending, ProtocolError):
        return _without_uri(str(ending.message), ending)
    return f"Internal error. The server's log has the details under id {call_id()}."


def _text_of(result: Json) -> str:
    """An upstream's or middleware's result may have any shape."""
    content = result.get("content")
    blocks = content if isinstance(content, list) else []
    texts = [block.get("text") for block in blocks if isinstance(block, dict)]
    return "\n".join(text for text in texts if isinstance(text, str)) or "The tool gave no reason."


def _without_uri(reason: str, ending: object) -> str:
    """An error about a resource quotes the beginning of its URI, which may hold a secret."""
    data = ending.data if isinstance(ending, ProtocolError) else None
    uri = data.get("uri") if isinstance(data, dict) else None
    if not isinstance(uri, str):
        return reason
    return reason.replace(brief(uri, 200), brief(_shown_uri(uri), 200))


def _shown_target(subject: Subject) -> Any:
    method, target = subject
    return _shown_uri(str(target)) if method == "resources/read" else _bounded(target)


def _shown_uri(uri: str) -> str:
    # Only the query is cut before redaction: a password is known by the @ that follows it.
    place, mark, query = uri.partition("?")
    return _clipped(redaction.url(place + mark + _clipped(query)))


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}{redaction.CUT}"


def _bounded(value: Any) -> Any:
    """A long list or object becomes the beginning of its JSON."""
    if isinstance(value, str):
        return _clipped(value)
    data = messages.encode(value)
    return value if len(data) <= _LONGEST_TEXT else _clipped(data.decode())
