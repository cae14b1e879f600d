"""The selected row: a request beside its reply, with their headers and notifications."""

from collections.abc import Callable
from typing import Any

import click
from nicegui import ui

from ferrule.inspector.language import t
from ferrule.inspector.timeline.parts import parts_of
from ferrule.inspector.timeline.rows import Row, label, object_at, time_of
from ferrule.inspector.timeline.timeline import Timeline
from ferrule.inspector.views.figures import duration_text, size_text
from ferrule.inspector.views.json_tree import json_tree
from ferrule.inspector.views.traffic import words
from ferrule.inspector.views.widgets import badge, box, icon_button, text, with_props
from ferrule.wire.messages import Json

_LONGEST_TEXT = 100_000
_MOST_HEADERS = 100


class TrafficDetail:
    """When the row changes, only its new records are drawn, so that open trees stay open."""

    def __init__(self, timeline: Timeline, on_close: Callable[[], None]) -> None:
        self._timeline = timeline
        self._row: Row | None = None
        self._version = 0
        # How many records each container shows.
        self._drawn: dict[ui.element, int] = {}
        self._element = with_props(box("traffic-detail", "section"), aria_label=t("Details"))
        self._element.set_visibility(False)
        with self._element:
            with box("traffic-summary f-row"):
                self._summary = box("f-row f-grow")
                icon_button("close", t("Close details"), on_close)
            self._body = box("traffic-sides")

    def show(self, row: Row | None) -> None:
        """Show a row, or what is new in it. None hides the details."""
        if row is self._row and (not row or row.version == self._version):
            return
        if row is not self._row:
            self._row = row
            self._drawn.clear()
            self._body.clear()
            self._element.set_visibility(row is not None)
        if row:
            self._version = row.version
            records = self._timeline.records(row)
            self._draw_summary(row, records)
            self._draw_records(row, records)

    def _draw_summary(self, row: Row, records: list[Json]) -> None:
        self._summary.clear()
        with self._summary:
            text(row.method or words.kind_names().get(row.kind, ""), "f-mono traffic-title", "h2")
            if row.kind not in ("stderr", "junk"):
                text(row.name, "f-mono f-clip")
            if row.status:
                badge(words.status_names().get(row.status, row.status), words.tone_of(row))
            size = size_text(row.size) if row.size else ""
            for fact in (row.code, duration_text(row.milliseconds), size):
                if fact:
                    text(fact, "f-muted traffic-fact")
            if row.left_out:
                more = t("More notifications, shown only in the table: {count}", count=row.left_out)
                text(more, "f-muted f-clip")
            if records and "connection" in records[0]:
                box("f-grow")
                connection = t("Connection {name}", name=label(records[0]["connection"]))
                text(connection, "f-muted traffic-fact")

    def _draw_records(self, row: Row, records: list[Json]) -> None:
        if row.kind == "stderr":
            self._drawn.clear()
            self._body.clear()
            pieces = [str(record["stderr"]) for record in records]
            records = [{"stderr": click.unstyle("".join(pieces))}]
        parts = parts_of(row, records)
        if not self._drawn:
            self._lay_out(row)
        for record in self._new(self._sent, parts.sent):
            with self._sent:
                _record(record, row)
        for record in self._new(self._received, parts.received):
            with self._received:
                _record(record, row)
        for record in self._new(self._notifications, parts.notifications):
            with self._notifications:
                _notification(record, row)
        self._no_request.set_visibility(not parts.sent)
        self._notifications.set_visibility(bool(parts.notifications))
        has_reply = any("http" not in record for record in parts.received)
        self._no_reply.set_visibility(row.kind == "request" and not has_reply)
        self._reply_side.set_visibility(row.kind == "request" or bool(parts.received))

    def _lay_out(self, row: Row) -> None:
        titles = words.kind_names() | {"http": t("Request"), "audit": t("Audit record")}
        with self._body:
            with box("traffic-side f-column").props("data-side=request"):
                text(titles[row.kind], "f-heading", "h3")
                self._sent = box("f-column")
                self._no_request = text(t("This message is not in the timeline."), "f-muted")
            with box("traffic-side f-column").props("data-side=reply") as self._reply_side:
                text(t("Reply"), "f-heading", "h3")
                self._received = box("f-column")
                self._no_reply = text(t("No reply has come."), "f-muted")
                with box("traffic-notifications") as self._notifications:
                    text(t("Notifications during the request"), "f-heading", "h3")

    def _new(self, container: ui.element, records: list[Json]) -> list[Json]:
        drawn = self._drawn.get(container, 0)
        self._drawn[container] = max(len(records), drawn)
        return records[drawn:]


def _record(record: Json, row: Row) -> None:
    if row.kind == "audit":
        if record.get("reason"):
            _plain(record["reason"]).classes("f-error")
        json_tree(record)
    elif "message" in record:
        if "batch" in record:
            text(t("Part of a batch of {count}", count=label(record["batch"])), "f-muted")
        json_tree(record["message"], closed_key="_meta")  # It is long, and seldom changes.
    elif "http" in record:
        _http(record)
    elif "unanswered" in record:
        if record.get("reason") == "cancelled":
            text(t("The client cancelled the request."), "f-warn")
        else:
            _plain(record.get("reason")).classes("f-error")
    elif "exit" in record:
        text(t("The server exited with status {status}.", status=label(record["exit"])))
    else:
        _plain(record.get("stderr") or record.get("text") or record.get("line") or "")


def _plain(value: Any) -> ui.element:
    content = str(value)
    if len(content) > _LONGEST_TEXT:
        return json_tree(content)
    return text(content, "f-code", "pre")


def _http(record: Json) -> None:
    headers = list(object_at(record, "headers").items())[:_MOST_HEADERS]
    with box("traffic-http f-mono", "details").props("open"):
        text(str(record["http"])[:2000], tag="summary")
        with box(tag="dl"):
            for name, value in headers:
                text(label(name), "f-muted", "dt")
                text(str(value)[:2000], tag="dd")


def _notification(record: Json, row: Row) -> None:
    message = record["message"]
    method, params = label(message["method"]), object_at(message, "params")
    if method == "notifications/progress":
        amounts = [label(params[name]) for name in ("progress", "total") if name in params]
        content = f"{' / '.join(amounts)}  {label(params.get('message'))}"
    elif method == "notifications/message":
        content = f"[{label(params.get('level'))}]  {label(params.get('data'))}"
    else:
        content = label({name: params[name] for name in params if name != "_meta"} or None)
    since = max(time_of(record) - row.time, 0) * 1000
    with box("traffic-notification f-mono"):
        text(f"+{duration_text(since)}", "f-muted")
        text(method.removeprefix("notifications/"), "f-muted f-clip")
        text(content, "f-prose")
