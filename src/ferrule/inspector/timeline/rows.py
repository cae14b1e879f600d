"""What the timeline keeps in memory of each exchange, and how a record is summed up in it."""

import functools
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from ferrule.inspector.timeline.spool import Place
from ferrule.wire import messages
from ferrule.wire.messages import Json

Kind = Literal["request", "notification", "http", "stderr", "junk", "exit", "audit"]

# The statuses that "errors only" shows.
FAILURES = frozenset({"error", "refused", "unanswered", "invalid"})

_LONGEST_LABEL = 160
_TRACE_FIELDS = ("message", "text", "stderr", "http", "exit", "unanswered")
_NAME_PARAMS = ("name", "uri", "taskId", "ref", "message", "data", "requestId", "progress")
_AUDIT_SUBJECTS = ("tool", "prompt", "uri", "ref", "task_id")

_shared = functools.lru_cache(maxsize=4096)(str)


class Row(msgspec.Struct, gc=False):
    """One line of the timeline. Its records are on disk."""

    kind: Kind
    # Seconds since the epoch, or 0 if the record did not say.
    time: float = 0
    # "client" or "server". In an audit log, the caller.
    sender: str = ""
    method: str = ""
    name: str = ""
    status: str = ""
    # An error's code, or an HTTP status.
    code: str = ""
    reason: str = ""
    milliseconds: float | None = None
    size: int = 0
    # Empty once the row has been dropped.
    places: tuple[Place, ...] = ()
    # How many of its notifications are not among `places`.
    left_out: int = 0
    number: int = 0
    # The timeline's version when this row last changed.
    version: int = 0


def is_trace_record(value: Any) -> bool:
    """Whether a line's value is a record of `client/trace.py`."""
    if not isinstance(value, dict) or value.get("from") not in ("client", "server"):
        return False
    return any(field in value for field in _TRACE_FIELDS)


def is_audit_record(value: Any) -> bool:
    """Whether a line's value is a record of `guard/audit.py`."""
    return isinstance(value, dict) and "caller" in value and "outcome" in value


def audit_row(record: Json) -> Row:
    """The row for a line of an audit log."""
    subject = next((record[field] for field in _AUDIT_SUBJECTS if field in record), None)
    return Row(
        "audit",
        time=time_of(record),
        sender=label(record["caller"]),
        method=label(record.get("method") or record.get("event")),
        name=_subject(subject),
        status=label(record["outcome"]),
        code=label(record.get("code")),
        reason=label(record.get("reason")),
        milliseconds=amount(record.get("duration_ms")),
    )


def name_of(message: Json) -> str:
    """What a request or a notification is about, in a few words."""
    params = object_at(message, "params")
    return _subject(next((params[name] for name in _NAME_PARAMS if name in params), None))


def note_reply(row: Row, reply: Json) -> None:
    """Give a row the status of its reply."""
    result = object_at(reply, "result")
    if reply.get("error") is not None:
        error = object_at(reply, "error")
        row.status = "error"
        row.code = label(error.get("code"))
        row.reason = label(error.get("message"))
    elif result.get("isError"):
        content = result.get("content")
        first = content[0] if isinstance(content, list) and content else None
        row.status = "error"
        row.reason = label(first.get("text") if isinstance(first, dict) else None)
    elif result.get("resultType") in ("input_required", "task"):
        row.status = label(result["resultType"])
    else:
        row.status = "ok"


def time_of(record: Json) -> float:
    """A record's time in seconds since the epoch, or 0."""
    try:
        moment = datetime.fromisoformat(record["time"])
    except (KeyError, TypeError, ValueError):
        return 0
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def amount(value: Any) -> float | None:
    """A duration or a size, if the value can be one."""
    return value if type(value) in (int, float) and 0 <= value < 1e15 else None


def object_at(value: Json, name: str) -> Json:
    """The object under a name. It is empty if something else is there."""
    found = value.get(name)
    return found if isinstance(found, dict) else {}


def label(value: Any) -> str:
    """Any value as a short text. Equal texts share their memory."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else messages.encode(value).decode()
    return _shared(text[:_LONGEST_LABEL].strip())


def _subject(value: Any) -> str:
    if isinstance(value, dict):
        value = value.get("name") or value.get("uri") or value
    return label(value)
