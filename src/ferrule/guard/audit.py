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
        self._lines: list[bytes] = []
        self._is_failing = False
        try:
            self._append(b"")
        except OSError as error:
            raise SetupError(
                f"Cannot write to {table.path}: {error.strerror}. Correct path under [audit]."
            ) from None

    async def __call__(self, call: Call, next: Handler) -> Outcome:
        if not (subject := _SUBJECTS.get(call.method)):
            return await next(call)
        (label, key), params, began = subject, call.params, time.perf_counter()
        entry = self._entry(call.caller)
        entry["method"], entry[label] = call.method, _bounded(params.get(key))
        if key == "name":
            entry["arguments"] = self._shown(params.get("arguments") or {})
        elif key == "uri":
            entry["uri"] = redaction.url(str(entry["uri"]))
        entry["outcome"] = "error"
        try:
            outcome = await next(call)
            entry.update(_ending(outcome, call._refused))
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
        self._write(self._entry(caller) | {"outcome": "refused", "reason": reason})

    def flush(self) -> None:
        """One appending write, which the system keeps whole among those of other workers."""
        if not self._lines:
            return
        data, self._lines = b"\n".join([*self._lines, b""]), []
        try:
            # A full disk may have left half a line.
            self._append(b"\n" * self._is_failing + data)
            self._is_failing = False
        except OSError as error:
            self._is_failing = True
            text = data.decode().rstrip()
            log.error("Cannot write to %s (%s), so here:\n%s", self._path, error.strerror, text)

    def _entry(self, caller: Caller) -> Json:
        return {"time": datetime.now(UTC), "caller": caller.name, "tenant": caller.tenant}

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
        if not self._lines:
            asyncio.get_running_loop().call_soon(self.flush)
        self._lines.append(messages.encode(entry))

    def _append(self, data: bytes) -> None:
        # Opened each time, so that rotating the file needs no signal.
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
        descriptor = os.open(self._path, flags, 0o600)
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        finally:
            os.close(descriptor)


def _ending(outcome: Outcome, refused: bool) -> Json:
    """A tool's own error text is left out, since it may quote a secret."""
    if isinstance(outcome, NeedsInput):
        return {"outcome": "input_required"}
    if isinstance(outcome, Started):
        return {"outcome": "task", "task_id": outcome.task.get("taskId")}
    result = outcome.result
    if refused:
        return {"outcome": "refused", "reason": result["content"][0]["text"]}
    if "_meta" in result and (id := result["_meta"].get(messages.UNFINISHED_TASK)):
        return {"outcome": "task", "task_id": id}
    return {"outcome": "error" if result.get("isError") else "ok"}


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}[cut]"


def _bounded(value: Any) -> Any:
    """A long list or object becomes the beginning of its JSON."""
    if isinstance(value, str):
        return _clipped(value)
    data = messages.snapshot(value)
    return value if len(data) <= _LONGEST_TEXT else _clipped(data.decode())
