"""Middleware that writes one JSON line for each call and each refusal."""

import asyncio
import logging
import os
import time
from datetime import UTC, datetime
from typing import Any

from ferrule.core import redaction
from ferrule.core.call import Call, Caller, Handler, NeedsInput, Outcome, Started
from ferrule.core.errors import SetupError
from ferrule.guard import settings
from ferrule.wire import messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule")

# The methods that are recorded, with the line's field for what each one names.
_SUBJECTS = {
    "tools/call": ("tool", "name"),
    "prompts/get": ("prompt", "name"),
    "resources/read": ("uri", "uri"),
    "completion/complete": ("ref", "ref"),
    "tasks/update": ("task_id", "taskId"),
    "tasks/cancel": ("task_id", "taskId"),
}
_LONGEST_TEXT = 1000
_MOST_ITEMS = 200


class Audit:
    def __init__(self, table: settings.Audit) -> None:
        self._path = table.path
        self._secrets = frozenset(name.casefold() for name in table.redact)
        self._entries: list[Json] = []
        self._is_failing = False
        self._file: tuple[int, os.stat_result] | None = None
        try:
            self._append(b"")
        except OSError as error:
            raise SetupError(
                f"Cannot write to {table.path}: {error.strerror}. Correct path under [audit]."
            ) from None

    async def __call__(self, call: Call, next: Handler) -> Outcome:
        if not (subject := _SUBJECTS.get(call.method)):
            return await next(call)
        (label, key), params, caller = subject, call.params, call.caller
        named, began = params.get(key), time.perf_counter()
        entry: Json = {
            "time": datetime.now(UTC),
            "caller": caller.name,
            "tenant": caller.tenant,
            "method": call.method,
            label: _bounded(redaction.url(str(named)) if key == "uri" else named),
            "outcome": "error",
        }
        if key == "name":
            entry["arguments"] = self._shown(params.get("arguments") or {})
        try:
            outcome = await next(call)
            _note_ending(entry, outcome, call._refused)
            return outcome
        except ProtocolError as error:
            entry["code"] = error.code
            if call._refused:
                entry.update(outcome="refused", reason=error.message)
            raise
        except asyncio.CancelledError:
            entry["outcome"] = "cancelled"
            raise
        finally:
            entry["duration_ms"] = int((time.perf_counter() - began) * 1e6) / 1000
            self._write(entry)

    def turned_away(self, caller: Caller, reason: str) -> None:
        who = {"time": datetime.now(UTC), "caller": caller.name, "tenant": caller.tenant}
        self._write(who | {"outcome": "refused", "reason": reason})

    def close(self) -> None:
        self.flush()
        self._release()

    def flush(self) -> None:
        """One appending write, which the system keeps whole among those of other workers."""
        if not self._entries:
            return
        data, self._entries = messages.encode_lines(self._entries), []
        try:
            # A full disk may have left half a line.
            self._append(b"\n" * self._is_failing + data)
            self._is_failing = False
        except OSError as error:
            self._is_failing = True
            text = data.decode().rstrip()
            log.error("Cannot write to %s (%s), so here:\n%s", self._path, error.strerror, text)

    def _shown(self, arguments: Any) -> Any:
        shown = redaction.value(arguments, self._secrets)
        if len(messages.snapshot(shown)) <= _LONGEST_TEXT:
            return shown
        if not isinstance(shown, dict):
            return _bounded(shown)
        # Each by itself, so that a long one cannot push another out.
        kept = {_clipped(name): _bounded(one) for name, one in list(shown.items())[:_MOST_ITEMS]}
        return kept | ({"[cut]": len(shown) - len(kept)} if len(kept) < len(shown) else {})

    def _write(self, entry: Json) -> None:
        if not self._entries:
            asyncio.get_running_loop().call_soon(self.flush)
        self._entries.append(entry)

    def _append(self, data: bytes) -> None:
        if not self._file or not self._is_in_place(self._file[1]):
            self._release()
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
            descriptor = os.open(self._path, flags, 0o600)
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


def _note_ending(entry: Json, outcome: Outcome, refused: bool) -> None:
    """A tool's own error text is left out, since it may quote a secret."""
    if isinstance(outcome, NeedsInput):
        entry["outcome"] = "input_required"
    elif isinstance(outcome, Started):
        entry.update(outcome="task", task_id=outcome.task.get("taskId"))
    elif refused:
        entry.update(outcome="refused", reason=outcome.result["content"][0]["text"])
    elif "_meta" in outcome.result and (
        id := outcome.result["_meta"].get(messages.UNFINISHED_TASK)
    ):
        entry.update(outcome="task", task_id=id)
    elif not outcome.result.get("isError"):
        entry["outcome"] = "ok"


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}[cut]"


def _bounded(value: Any) -> Any:
    """A long list or object becomes the beginning of its JSON."""
    if isinstance(value, str):
        return _clipped(value)
    data = messages.snapshot(value)
    return value if len(data) <= _LONGEST_TEXT else _clipped(data.decode())
