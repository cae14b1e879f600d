"""Finds the tables in a JSON value or a CSV text, and sorts and pages them."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from ferrule.inspector.outline import preview
from ferrule.inspector.texts import shortened
from ferrule.wire.messages import Json

MOST_COLUMNS = 40
_MOST_TABLES = 4
_CELL_CHARACTERS = 120
_NUMBER = re.compile(r"[-+]?[0-9]{1,40}(\.[0-9]{1,40})?")
# The cell of a row that lacks the column. It is not null.
_ABSENT = object()


class Table:
    """Rows that are all objects, or all lists. `name` is the field that held them, if any."""

    def __init__(self, columns: list[str], rows: list[Any], name: str = "") -> None:
        self.name = name
        self.columns = columns
        self.rows = rows
        self.sorted_by: int | None = None
        self.is_descending = False
        self._order: Sequence[int] = range(len(rows))

    def sort(self, column: int) -> None:
        """Go to a column's next order: ascending, descending, then as the server sent it."""
        is_same = column == self.sorted_by
        if is_same and self.is_descending:
            self.sorted_by, self.is_descending = None, False
            self._order = range(len(self.rows))
            return
        self.sorted_by, self.is_descending = column, is_same
        keys = [_sort_key(self._cell(row, column)) for row in self.rows]
        self._order = sorted(range(len(keys)), key=keys.__getitem__, reverse=is_same)

    def page(self, start: int, stop: int) -> list[Json]:
        """Rows in the current order, each with its first position and its cells as short text."""
        columns = range(min(len(self.columns), MOST_COLUMNS))
        return [
            {"at": at, "cells": [_shown(self._cell(self.rows[at], one)) for one in columns]}
            for at in self._order[start:stop]
        ]

    def record(self, at: int) -> Any:
        """One whole row, with its columns' names if they tell its cells apart."""
        row = self.rows[at]
        if isinstance(row, list) and len(row) == len(set(self.columns)) == len(self.columns):
            return dict(zip(self.columns, row, strict=True))
        return row

    def _cell(self, row: Any, column: int) -> Any:
        if isinstance(row, dict):
            return row.get(self.columns[column], _ABSENT)
        return row[column] if column < len(row) else _ABSENT


def find_tables(value: Any) -> tuple[list[Table], Json]:
    """The tables that a value is, or has as fields, and the fields that are left over."""
    if not isinstance(value, dict):
        table = _of_objects(value)
        return [table] if table else [], {}
    table = _of_columns(value)
    if table:
        return [table], {key: item for key, item in value.items() if key not in ("columns", "rows")}
    found = (_of_objects(item, key) for key, item in value.items())
    tables = list(itertools.islice(filter(None, found), _MOST_TABLES))
    names = {table.name for table in tables}
    return tables, {key: item for key, item in value.items() if key not in names}


def read_csv(text: str, delimiter: str = ",") -> Table | None:
    """The table whose first line names its columns. None if the text is not valid CSV."""
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
    try:
        rows = [row for row in csv.reader(lines, delimiter=delimiter, strict=True) if row]
    except csv.Error:
        return None
    return _of_lists(rows[0], rows[1:]) if rows else None


def _of_objects(rows: Any, name: str = "") -> Table | None:
    if not (isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows)):
        return None
    columns = list(dict.fromkeys(itertools.chain.from_iterable(rows)))
    # Objects are alike if they fill more than half of the cells.
    is_alike = 2 * sum(map(len, rows)) > len(columns) * len(rows)
    return Table(columns, rows, name) if is_alike else None


def _of_columns(value: Json) -> Table | None:
    columns, rows = value.get("columns"), value.get("rows")
    if not (isinstance(columns, list) and columns and isinstance(rows, list)):
        return None
    if all(isinstance(one, str) for one in columns) and all(isinstance(one, list) for one in rows):
        return _of_lists(columns, rows)
    return None


def _of_lists(columns: list[str], rows: list[list[Any]]) -> Table:
    unnamed = max(map(len, rows), default=0) - len(columns)
    return Table(columns + [""] * unnamed, rows)


def _sort_key(value: Any) -> tuple[int, Any]:
    """Numbers, also those sent as text; then text; then other values; then empty cells."""
    if isinstance(value, int | float):
        return 0, value
    if value is None or value is _ABSENT or value == "":
        return 3, 0
    if isinstance(value, str):
        return (0, Decimal(value)) if _NUMBER.fullmatch(value) else (1, value[:200].casefold())
    return 2, preview(value, 40)


def _shown(value: Any) -> list[str]:
    """A cell's text and its kind."""
    if value is _ABSENT:
        return ["", "absent"]
    if isinstance(value, str):
        text = shortened(value, _CELL_CHARACTERS)
        return [text, "digits" if _NUMBER.fullmatch(value) else "string"]
    kind = "number" if type(value) in (int, float) else "null" if value is None else "json"
    return [preview(value, _CELL_CHARACTERS), kind]
