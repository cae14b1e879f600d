"""The Traffic tab: filters, the timeline's table, and the selected row."""

import asyncio
import dataclasses
from typing import Any

from nicegui import app, ui

from ferrule.inspector.downloads import Download
from ferrule.inspector.language import t
from ferrule.inspector.timeline.filter import Filter, Matches
from ferrule.inspector.timeline.timeline import Timeline
from ferrule.inspector.views.download_route import DownloadOwner
from ferrule.inspector.views.traffic import words
from ferrule.inspector.views.traffic.detail import TrafficDetail
from ferrule.inspector.views.traffic.table import TrafficTable
from ferrule.inspector.views.widgets import (
    box,
    button,
    empty_state,
    text,
    waiting_state,
    with_props,
)

_REFRESH_SECONDS = 0.2


def traffic_view(timeline: Timeline) -> None:
    """Show a timeline, and keep up with it."""
    _TrafficView(timeline)


class _TrafficView:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._filter = Filter()
        self._matches = Matches(timeline, self._filter)
        self._search: asyncio.Task[None] | None = None
        self._state_name = ""
        with DownloadOwner().classes("traffic") as self._element:
            self._toolbar()
            with box("traffic-body"):
                with box("traffic-list"):
                    self._table = TrafficTable(self._draw)
                    self._state = box("traffic-state")
                self._detail = TrafficDetail(timeline, self._close_detail)
            with box("traffic-footer f-row f-muted"):
                self._count = text("", "traffic-count")
                self._activity = text("")
                self._dropped = text("", "f-warn f-clip").props("role=status")
                self._problem = text("", "f-warn f-clip").props("role=status")
        self._draw()
        ui.timer(_REFRESH_SECONDS, self._refresh)

    def _toolbar(self) -> None:
        with box("f-toolbar traffic-toolbar"):
            search = ui.input(on_change=lambda event: self._set_filter(text=event.value or ""))
            search.props("debounce=150 type=search").classes("traffic-search")
            hint = t("Filter by any text in the messages")
            with_props(search, placeholder=hint, aria_label=hint)
            self._kinds = self._choice("kind", t("Kind of row"))
            self._kinds.set_options({"": t("All kinds"), **words.kind_names()}, value="")
            self._callers = self._choice("caller", t("Caller"))
            ui.checkbox(
                t("Errors only"), on_change=lambda event: self._set_filter(errors_only=event.value)
            )
            ui.checkbox(
                t("Slower than 1 s"),
                on_change=lambda event: self._set_filter(slow_only=event.value),
            )
            box("f-grow")
            self._pause = button(t("Pause"), self._toggle_follow, icon="pause")
            button(t("Clear"), self._clear, icon="block")
            self._export_button = button(t("Export"), self._export, icon="download")

    def _choice(self, field: str, name: str) -> ui.select:
        choice = ui.select(
            {}, on_change=lambda event: self._set_filter(**{field: event.value or ""})
        )
        with_props(choice, aria_label=name)
        return choice.classes("traffic-choice")

    def _set_filter(self, **fields: Any) -> None:
        self._filter = dataclasses.replace(self._filter, **fields)
        if self._search and self._filter != self._matches.filter:
            self._search.cancel()

    def _toggle_follow(self) -> None:
        self._table.follow(not self._table.is_following)

    def _close_detail(self) -> None:
        self._table.select(None)
        ui.run_javascript(f"getHtmlElement({self._table.id}).focus()")

    def _clear(self) -> None:
        self._timeline.clear()
        self._table.select(None)
        self._table.follow(True)

    def _export(self) -> None:
        name = "audit.jsonl" if self._timeline.is_audit else "traffic.jsonl"
        self._element.withdraw()
        url = self._element.offer(Download(name, self._matches.export))
        # NiceGUI puts the page's prefix in front.
        ui.download.from_url(url.removeprefix(app.state.access.prefix), name)

    async def _refresh(self) -> None:
        """The old rows stay in view until a new filter has judged them all."""
        matches = self._matches
        if matches.filter != self._filter:
            matches = Matches(self._timeline, self._filter)
            self._activity.set_text(t("Searching…"))
        self._search = search = asyncio.create_task(matches.update())
        try:
            await asyncio.wait([search])
        finally:
            search.cancel()
        if not search.cancelled():
            search.result()
            self._matches = matches
            self._table.show(matches.rows, self._timeline.is_audit)
            self._draw()

    def _draw(self) -> None:
        is_following = self._table.is_following
        self._pause.set_text(t("Pause") if is_following else t("Follow"))
        self._pause.set_icon("pause" if is_following else "play_arrow")
        self._export_button.set_enabled(bool(self._matches.rows))
        self._detail.show(self._table.selected)
        self._draw_callers()
        self._draw_state()
        self._draw_footer()

    def _draw_callers(self) -> None:
        timeline = self._timeline
        self._kinds.set_visibility(not timeline.is_audit)
        self._callers.set_visibility(timeline.is_audit)
        names = sorted((timeline.callers | {self._filter.caller}) - {""})
        if list(self._callers.options) != ["", *names]:
            options = {"": t("All callers")} | {name: name for name in names}
            self._callers.set_options(options, value=self._filter.caller)

    def _draw_state(self) -> None:
        if self._matches.rows:
            name = ""
        elif self._timeline.rows and self._matches.filter != Filter():
            name = "no match"
        else:
            name = "file" if self._timeline.path else "session"
        if name == self._state_name:
            return
        self._state_name = name
        self._state.clear()
        with self._state:
            if name == "no match":
                empty_state(t("No row matches"), t("Change or remove a filter."), "filter_alt_off")
            elif name == "file":
                waiting_state(t("Waiting for lines"), t("They appear here as the file grows."))
            elif name == "session":
                advice = t("Call a tool in the Explore tab, and its messages appear here.")
                empty_state(t("No traffic yet"), advice, "swap_horiz")

    def _draw_footer(self) -> None:
        timeline = self._timeline
        shown, total = f"{len(self._matches.rows):,}", f"{len(timeline.rows):,}"
        if self._matches.filter == Filter():
            self._count.set_text(t("Rows: {count}", count=shown))
        else:
            self._count.set_text(t("Rows: {count} of {total}", count=shown, total=total))
        activity = ""
        if timeline.share_read < 1:
            activity = t("Reading the file: {share}", share=f"{timeline.share_read:.0%}")
        elif not self._table.is_following:
            activity = t("Paused. New rows are still added at the end.")
        self._activity.set_text(activity)
        dropped = t("Older rows dropped at the limit: {count}", count=f"{timeline.dropped:,}")
        self._dropped.set_text(dropped if timeline.dropped else "")
        self._problem.set_text(_problem(timeline))


def _problem(timeline: Timeline) -> str:
    if timeline.spool.failure:
        cause = timeline.spool.failure
        return t("Messages cannot be kept: {cause}. Free some space in TMPDIR.", cause=cause)
    return {
        "truncated": t("The file was truncated, and is read again from its start."),
        "rotated": t("The file was rotated. The new one is followed."),
        "unreadable": t("The file cannot be read now. Check its permissions."),
    }.get(timeline.file_event, "")
