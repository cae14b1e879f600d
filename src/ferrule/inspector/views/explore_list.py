"""The side of the Explore tab: the server, a search box, and the list."""

import functools
import itertools
import json
from collections.abc import Callable

from nicegui import ui
from nicegui.events import GenericEventArguments

from ferrule.inspector.catalog import KINDS, Entry
from ferrule.inspector.language import t
from ferrule.inspector.session import Session
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.widgets import box, empty_state, text, with_props
from ferrule.wire.messages import Json

_MOST_ROWS = 5000
_LONGEST_NAME = 100
_FILTERS = {
    "all": KINDS,
    "tools": ("tool",),
    "resources": ("resource", "template"),
    "prompts": ("prompt",),
}


class _List(ui.element, component="explore_list.js"):
    pass


class Sidebar:
    """`select` is called with the entry that the user chooses, or with None for the server."""

    def __init__(self, session: Session, select: Callable[[Entry | None], None]) -> None:
        self._session = session
        self._select = select
        self._query = ""
        self._filter = "all"
        self._selected: Entry | None = None
        # A row's id is a number, because an entry's key may be very long.
        self._ids: dict[str, int] = {}
        self._numbers = itertools.count(1)
        with box("f-sidebar", "nav"):
            with box("f-server", "button").on("click", self.show_server, []) as server:
                ui.icon("dns")
                self._name = text("", "f-clip f-grow")
                self._findings = text("")
            self._server = with_props(server, aria_current=True, title=t("Server overview"))
            search = self._search_box()
            self._filter_buttons()
            self._list = _List().on("choose", self._on_choose)
            with_props(self._list, label=t("What the server offers"), search_id=search.html_id)
            with_props(self._list, headings=_headings(), marks=_marks(), content="[]")
            self._nothing = empty_state(
                t("Nothing found"), t("Try other words, or another filter."), "search_off"
            )
            self._footer = text("", "f-sidebar-footer f-clip", "div")

    def update(self) -> None:
        """Show the session's current lists and findings."""
        session, catalog = self._session, self._session.catalog
        name = session.info and session.info["name"]
        self._name.text = shortened(name, _LONGEST_NAME) if name else t("Unnamed server")
        report = session.checkup.report
        self._findings.set_visibility(bool(report and report.faults))
        if report:
            self._findings.text = t("Faults: {count}", count=report.faults)
            self._findings.classes("f-badge f-error")
        for name, count in self._counts.items():
            count.text = f"{sum(catalog.counts[kind] for kind in _FILTERS[name]):,}"
        self._ids = {key: self._ids.get(key) or next(self._numbers) for key in catalog.entries}
        self._show_rows()
        if self._selected:
            self._list.run_method("mark", self._ids.get(self._selected.key))

    def show_server(self) -> None:
        """Select the server's overview."""
        self._choose(None)

    def show_entry(self, entry: Entry) -> None:
        """Select an entry, even one that the search hides."""
        self._list.run_method("mark", self._row(entry, {})["id"])
        self._choose(entry)

    def _search_box(self) -> ui.element:
        with box("f-search"):
            ui.icon("search")
            search = box("f-input", "input").props("type=search autocomplete=off spellcheck=false")
            text("/", tag="kbd")
        with_props(search, placeholder=t("Search"), aria_label=t("Search the lists"))
        handler = "(event) => emit(event.target.value)"
        return search.on("input", self._on_search, js_handler=handler, throttle=0.08)

    def _filter_buttons(self) -> None:
        labels = {
            "all": t("All"),
            "tools": t("Tools"),
            "resources": t("Resources"),
            "prompts": t("Prompts"),
        }
        self._buttons = {}
        self._counts = {}
        with box("f-filters"):
            for name, label in labels.items():
                with box(tag="button") as button:
                    text(label)
                    if name != "all":
                        self._counts[name] = text("", "f-count")
                button.on("click", functools.partial(self._on_filter, name), [])
                self._buttons[name] = with_props(button, aria_pressed=name == self._filter)

    def _on_search(self, event: GenericEventArguments) -> None:
        self._query = str(event.args)
        self._show_rows()
        self._list.run_method("toTop")

    def _on_filter(self, chosen: str) -> None:
        self._filter = chosen
        for name, button in self._buttons.items():
            with_props(button, aria_pressed=name == chosen)
        self._show_rows()
        self._list.run_method("toTop")

    def _on_choose(self, event: GenericEventArguments) -> None:
        for key, entry in self._session.catalog.entries.items():
            if self._ids.get(key) == event.args:
                self._choose(entry)

    def _choose(self, entry: Entry | None) -> None:
        self._selected = entry
        with_props(self._server, aria_current=entry is None)
        if entry is None:
            self._list.run_method("mark", None)
        self._select(entry)

    def _show_rows(self) -> None:
        catalog = self._session.catalog
        found = catalog.search(self._query, _FILTERS[self._filter])
        severities = self._severities()
        rows: list[Json] = []
        for kind, entries in itertools.groupby(found[:_MOST_ROWS], lambda entry: entry.kind):
            rows.append({"kind": kind})
            rows += [self._row(entry, severities) for entry in entries]
        content = json.dumps(rows, ensure_ascii=False, separators=(",", ":"))
        if content != self._list.props["content"]:
            self._list.props["content"] = content
        is_empty = bool(catalog.entries and not found)
        self._list.set_visibility(not is_empty)
        self._nothing.set_visibility(is_empty)
        if len(found) > _MOST_ROWS:
            self._footer.text = t(
                "The first {shown:,} of {count:,}. Search for the rest.",
                shown=_MOST_ROWS,
                count=len(found),
            )
        elif self._query.strip():
            self._footer.text = t("{count:,} found", count=len(found))
        else:
            self._footer.text = t("All tools: ≈ {count:,} tokens", count=catalog.tokens)

    def _severities(self) -> dict[str | None, str]:
        report = self._session.checkup.report
        findings = report.findings if report else []
        return {one.tool: one.severity for one in sorted(findings, key=lambda one: one.severity)}

    def _row(self, entry: Entry, severities: dict[str | None, str]) -> Json:
        row: Json = {
            "id": self._ids.get(entry.key) or self._ids.setdefault(entry.key, next(self._numbers)),
            "kind": entry.kind,
            "name": shortened(entry.name, _LONGEST_NAME),
        }
        if entry.kind == "tool":
            row["marks"] = list(filter(None, [entry.effect, severities.get(entry.address)]))
            row["note"] = f"{entry.tokens:,}"
        return row


def _headings() -> Json:
    return {
        "tool": t("Tools"),
        "resource": t("Resources"),
        "template": t("Resource templates"),
        "prompt": t("Prompts"),
        "tokens": t("Tokens"),
    }


def _marks() -> Json:
    return {
        "read-only": {"icon": "visibility", "tone": "muted", "label": t("Read-only")},
        "destructive": {"icon": "warning_amber", "tone": "warn", "label": t("Destructive")},
        "advice": {
            "icon": "lightbulb_outline",
            "tone": "muted",
            "label": t("The doctor has advice"),
        },
        "fault": {"icon": "error", "tone": "error", "label": t("The doctor found a fault")},
    }
