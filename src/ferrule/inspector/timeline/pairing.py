"""Finding the row to which each trace record of one connection belongs."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from ferrule.inspector.timeline import rows
from ferrule.inspector.timeline.rows import Row, label, object_at
from ferrule.inspector.timeline.spool import Place
from ferrule.wire import messages
from ferrule.wire.messages import Json

K = TypeVar("K")
# The side that sent a request, and the request's id or progress token.
Key = tuple[str, Any]

_MOST_RIVALS = 16
_MOST_NOTIFICATIONS = 200
# With room for the reply, after the notifications.
_MOST_RECORDS = _MOST_NOTIFICATIONS + 20
_LONGEST_STDERR_START = 1000
_OTHER_SIDE = {"client": "server", "server": "client"}
_UNFINISHED = ("pending", "open")


class Pairing:
    """Joins requests, replies, notifications and HTTP lines. Fields may have any shape."""

    def __init__(self, on_change: Callable[[Row], None]) -> None:
        """`on_change` gets each row that is new or has changed."""
        self._on_change = on_change
        # Requests without a reply. A cancelled one stays, since its reply may still come.
        self._requests: dict[Key, Row] = {}
        # Those of them that were sent since the server last ended.
        self._unfinished: dict[Key, Row] = {}
        # Earlier requests with the same id. A trace without `connection` may mix several runs.
        self._rivals: dict[Key, list[Row]] = {}
        self._tokens: dict[Key, Row] = {}
        self._exchanges: dict[Any, Row] = {}
        # The client's requests that are still running, by id.
        self._running: dict[Any, Row] = {}
        # HTTP requests without a status, in a trace that does not number its exchanges.
        self._unnumbered = 0
        # The row of a line on stderr that has not ended yet, and how that line begins.
        self._stderr_row: Row | None = None
        self._stderr_start = ""

    def add(self, record: Json, place: Place) -> None:
        """Put a record, which is not a batch, into a new row or an earlier one."""
        if "message" in record:
            row = self._message(record, place)
        elif "http" in record:
            row = self._http(record)
        elif "unanswered" in record:
            row = self._unanswered(record)
        elif "stderr" in record:
            row = self._stderr(record)
        elif "exit" in record:
            self._end()
            status = "ok" if record["exit"] == 0 else "error"
            row = _new_row("exit", record, status=status, code=label(record["exit"]))
        else:
            row = self._junk(record, record["text"])
        _attach(row, place, _MOST_RECORDS)
        row.size += _size(record)
        self._on_change(row)

    def forget_dropped(self) -> None:
        """Let go of the rows that the timeline has dropped."""
        self._requests = _still_kept(self._requests)
        self._unfinished = _still_kept(self._unfinished)
        self._tokens = _still_kept(self._tokens)
        self._exchanges = _still_kept(self._exchanges)
        self._running = _still_kept(self._running)
        self._rivals = {key: found for key, found in self._rivals.items() if key in self._requests}

    def _message(self, record: Json, place: Place) -> Row:
        message = record["message"]
        if isinstance(message, dict):
            if isinstance(message.get("method"), str):
                if "id" in message:
                    return self._request(record, message)
                return self._notification(record, message, place)
            if "result" in message or "error" in message:
                return self._reply(record, message)
        return self._junk(record, message)

    def _request(self, record: Json, message: Json) -> Row:
        side, id = record["from"], _hashable(message["id"])
        if message["method"] == "initialize" and "connection" not in record:
            self._end()  # The only sign of a new run, if the last one was killed.
        earlier = self._requests.get((side, id))
        self._give_up(earlier)
        if earlier and "connection" not in record:
            rivals = self._rivals.setdefault((side, id), [])
            rivals.append(earlier)
            del rivals[:-_MOST_RIVALS]
        row = self._start("request", record, message)
        row.status = "open" if message["method"] == messages.LISTEN else "pending"
        self._requests[side, id] = self._unfinished[side, id] = row
        if side == "client" and row.status == "pending":
            self._running[id] = row
        token = object_at(object_at(message, "params"), "_meta").get("progressToken")
        if token is not None:
            self._tokens[side, _hashable(token)] = row
        return row

    def _reply(self, record: Json, message: Json) -> Row:
        asker, id = _OTHER_SIDE[record["from"]], _hashable(message.get("id"))
        row = _kept(self._take_request((asker, id), record))
        if self._unfinished.get((asker, id)) is row:
            self._unfinished.pop((asker, id), None)
        carrier = self._carrier(record)
        if asker == "client":
            self._running.pop(id, None)
            if not row and "error" in message and carrier and carrier.kind != "http":
                row = carrier  # An error that is raised early has no id, or any id.
        elif carrier and carrier.kind == "http":
            # The POST that carries an answer is a row of its own, beside the server's request.
            carrier.name = label(f"{carrier.name} (id {id})")
        if row:
            row.milliseconds = _elapsed(row, record)
        else:
            row = _new_row("request", record, name=label(f"id {id}"))
        if row.status != "cancelled":
            rows.note_reply(row, message)
        return row

    def _take_request(self, key: Key, reply: Json) -> Row | None:
        """The request that a reply answers. Among several, `elapsed_ms` says when it was sent."""
        row = self._requests.pop(key, None)
        rivals = self._rivals.pop(key, None)
        if not row or not rivals:
            return row
        candidates = [*rivals, row]
        elapsed = rows.amount(reply.get("elapsed_ms"))
        if elapsed is not None:
            sent = rows.time_of(reply) - elapsed / 1000
            row = min(candidates, key=lambda one: abs(one.time - sent))
        rest = [one for one in candidates if one is not row]
        self._requests[key] = rest.pop()
        if rest:
            self._rivals[key] = rest
        return row

    def _notification(self, record: Json, message: Json, place: Place) -> Row:
        request = _kept(self._subject(record, message))
        if request:
            is_cancellation = message["method"] == messages.CANCELLED
            if is_cancellation and request.status in _UNFINISHED:
                request.status = "cancelled"
                request.milliseconds = _elapsed(request, record)
            _attach(request, place, _MOST_NOTIFICATIONS)
            self._on_change(request)
        return self._start("notification", record, message)

    def _subject(self, record: Json, message: Json) -> Row | None:
        """The request that a notification is about."""
        side, method, params = record["from"], message["method"], object_at(message, "params")
        if method == "notifications/progress":
            return self._tokens.get((_OTHER_SIDE[side], _hashable(params.get("progressToken"))))
        if method == messages.CANCELLED:
            id = _hashable(params.get("requestId"))
            if side == "client":
                self._running.pop(id, None)
            return self._requests.get((side, id))
        if side == "client":
            return None
        subscription = object_at(params, "_meta").get(messages.SUBSCRIPTION_ID)
        if subscription is not None:
            return self._requests.get(("client", _hashable(subscription)))
        if "exchange" in record:
            carrier = self._carrier(record)
            return carrier if carrier and carrier.kind == "request" else None
        # On a shared channel, a log names no request. It is placed only if there is no choice.
        if method == "notifications/message" and len(self._running) == 1:
            return next(iter(self._running.values()))
        return None

    def _http(self, record: Json) -> Row:
        first, _, rest = label(record["http"]).partition(" ")
        exchange = _hashable(record.get("exchange"))
        if record["from"] == "client":
            row = _new_row("http", record, method=label(first), name=label(rest))
            self._unnumbered += exchange is None
            self._exchanges[exchange] = row
            return row
        request = _kept(self._exchanges.get(exchange))
        if exchange is None:
            if self._unnumbered != 1:
                request = None  # It could be the response to any of them.
                self._exchanges.pop(None, None)
            self._unnumbered = max(self._unnumbered - 1, 0)
        row = request or _new_row("http", record, name=label(record["http"]))
        is_accepted = first.startswith("2")
        if row.kind == "http" or not is_accepted:
            row.status = "ok" if is_accepted else "error"
            row.code = label(first)
            row.reason = "" if is_accepted else label(rest)
            row.milliseconds = _elapsed(row, record) if request else None
        return row

    def _unanswered(self, record: Json) -> Row:
        id = _hashable(record["unanswered"])
        self._running.pop(id, None)
        row = _kept(self._requests.get(("client", id)))
        row = row or _new_row("request", record, name=label(f"id {id}"), status="pending")
        if row.status in _UNFINISHED:
            row.status = "cancelled" if record.get("reason") == "cancelled" else "unanswered"
        if row.milliseconds is None:
            row.milliseconds = _elapsed(row, record)
        if row.status == "unanswered":
            row.reason = label(record.get("reason"))
        return row

    def _stderr(self, record: Json) -> Row:
        """A pipe may deliver one line in several pieces."""
        row, piece = _kept(self._stderr_row), str(record["stderr"])
        if not row or len(row.places) >= _MOST_RECORDS:
            row, self._stderr_start = _new_row("stderr", record), ""
        self._stderr_start = (self._stderr_start + piece)[:_LONGEST_STDERR_START]
        self._stderr_row = None if piece.endswith("\n") else row
        row.name = label(click.unstyle(self._stderr_start))
        return row

    def _junk(self, record: Json, value: Any) -> Row:
        carrier = self._carrier(record)
        if carrier and carrier.status == "error":
            return carrier  # The body of an HTTP error, such as a proxy's page.
        return _new_row("junk", record, name=label(value), status="invalid")

    def _start(self, kind: rows.Kind, record: Json, message: Json) -> Row:
        """A message's row. If it is the body of an HTTP request, the two share one."""
        row = self._carrier(record) if record["from"] == "client" else None
        if not row or row.kind != "http":
            row = _new_row(kind, record)
        row.kind = kind
        row.method = label(message["method"])
        row.name = rows.name_of(message)
        return row

    def _carrier(self, record: Json) -> Row | None:
        """The row of the HTTP exchange in which a record travelled."""
        if "exchange" not in record and "connection" in record:
            return None
        return _kept(self._exchanges.get(_hashable(record.get("exchange"))))

    def _end(self) -> None:
        """The server is gone, so no reply can come."""
        for row in self._unfinished.values():
            self._give_up(row)
        self._unfinished.clear()
        self._running.clear()

    def _give_up(self, row: Row | None) -> None:
        if row and row.places and row.status in _UNFINISHED:
            row.status = "unanswered"
            self._on_change(row)


def _new_row(kind: rows.Kind, record: Json, **fields: Any) -> Row:
    return Row(kind, time=rows.time_of(record), sender=label(record["from"]), **fields)


def _kept(row: Row | None) -> Row | None:
    """The row, unless the timeline has dropped it."""
    return row if row and row.places else None


def _still_kept(table: dict[K, Row]) -> dict[K, Row]:
    return {key: row for key, row in table.items() if row.places}


def _attach(row: Row, place: Place, most: int) -> None:
    if len(row.places) <= most:
        row.places += (place,)
    else:
        row.left_out += 1


def _hashable(id: Any) -> Any:
    """An id of bounded size. The number 1 and the string "1" stay different."""
    return id if id is None or type(id) is int else label(id)


def _elapsed(row: Row, record: Json) -> float | None:
    measured = rows.amount(record.get("elapsed_ms"))
    if measured is not None or not row.time:
        return measured
    return rows.amount(round((rows.time_of(record) - row.time) * 1000))


def _size(record: Json) -> int:
    stated = rows.amount(record.get("bytes"))
    if stated is not None:
        return int(stated)
    if "message" in record:
        return len(messages.encode(record["message"]))
    return len(str(record.get("stderr") or record.get("text") or "").encode(errors="replace"))
