"""A table that is sorted and paged here, so that the browser gets one page of it."""

import asyncio
import functools
import math

from nicegui import ui
from nicegui.events import GenericEventArguments

from ferrule.inspector.language import t
from ferrule.inspector.tables import MOST_COLUMNS, Table
from ferrule.inspector.views.json_tree import json_tree
from ferrule.inspector.views.result.pager import Pager
from ferrule.inspector.views.widgets import box, text, with_props

_PAGE_ROWS = 50


class _Grid(ui.element, component="table.js"):
    pass


class TableView:
    """A click on a heading sorts. A click on a row shows all of that row."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._sorting = asyncio.Lock()
        if table.name:
            text(table.name[:200], "f-mono f-muted", "div")
        self._grid = _Grid().on("pick", self._pick)
        self._grid.props["columns"] = [name[:100] for name in table.columns[:MOST_COLUMNS]]
        with box("f-row f-wrap"):
            text(t("Rows: {count}", count=f"{len(table.rows):,}"), "f-muted")
            if len(table.columns) > MOST_COLUMNS:
                text(t("Select a row to see all {count} columns.", count=len(table.columns)))
            box("f-grow")
            pager = Pager(math.ceil(len(table.rows) / _PAGE_ROWS), self._show)
        # As an attribute, the pager would make a cycle that keeps the rows in memory.
        self._grid.on("sort", functools.partial(self._sort, pager))
        self._record = box("result-record")
        self._show(0)

    def _show(self, page: int) -> None:
        table = self._table
        rows = table.page(page * _PAGE_ROWS, (page + 1) * _PAGE_ROWS)
        with_props(self._grid, rows=rows, sorted_by=table.sorted_by, descending=table.is_descending)

    async def _sort(self, pager: Pager, event: GenericEventArguments) -> None:
        async with self._sorting:
            await asyncio.to_thread(self._table.sort, int(event.args))
            if not self._grid.is_deleted:
                pager.go(0)

    def _pick(self, event: GenericEventArguments) -> None:
        at = int(event.args)
        was_picked = self._grid.props.get("picked") == at
        self._grid.props["picked"] = None if was_picked else at
        with self._record.clear():
            if not was_picked:
                tree = json_tree(self._table.record(at))
                found = f"getHtmlElement({tree.id})"
                ui.run_javascript(f"{found}?.scrollIntoView({{block: 'nearest'}})")
