"""The tables of a database, described for a model."""

import functools
from collections.abc import Iterator

from sqlalchemy import Connection

from ferrule.sources import output
from ferrule.sources.databases.engines.base import Engine
from ferrule.sources.databases.engines.reflection import Keys
from ferrule.sources.databases.tables import Table, Tables, spelt

# With more tables than this, their columns would fill a result.
MOST_IN_DETAIL = 100
_OVERVIEW = "There are {} tables. Give one as `table` to see its columns and keys."
_LONGEST_SUMMARY = 200


class Schema:
    """Reads the present state of the tables, and leaves out all that is hidden."""

    def __init__(self, engine: Engine, tables: Tables, connection: Connection, budget: int) -> None:
        self._engine = engine
        self._tables = tables
        self._reflection = engine.reflection(connection)
        self._comments = functools.cache(self._reflection.comments)
        self._budget = budget

    def of_all(self, skip: int) -> str:
        """Every table with its columns; or if there are many, one line for each."""
        rest = list(self._tables)[skip:]
        go_on = functools.partial(_go_on, skip)
        if len(self._tables) <= MOST_IN_DETAIL:
            texts = ("\n".join(self._lines(table, has_unique=False)) for table in rest)
            return output.page(texts, self._budget, go_on)
        heading = _OVERVIEW.format(len(self._tables))
        budget = self._budget - len(heading) - 1
        # Comments share the room that the names leave.
        room = budget - sum(len(table.label.encode()) + len(" -- \n") for table in self._tables)
        share = min(max(room // len(self._tables), 0), _LONGEST_SUMMARY)
        lines = (self._title(table, share) for table in rest)
        return f"{heading}\n{output.page(lines, budget, go_on)}"

    def of_one(self, table: Table, skip: int) -> str:
        """One table in detail, after its first `skip` lines."""
        lines = list(self._lines(table, has_unique=True))[skip:]
        return output.page(lines, self._budget, functools.partial(_go_on, skip))

    def _title(self, table: Table, room: int) -> str:
        comment = " ".join(self._comments(table.schema).get(table.name, "").split())
        comment = output.clipped(comment, room)
        return f"{table.label} -- {comment}" if comment else table.label

    def _lines(self, table: Table, has_unique: bool) -> Iterator[str]:
        columns = self._reflection.columns(table.schema, table.name)
        keys = self._reflection.keys(table.schema, table.name)
        yield self._title(table, self._budget // 2)
        for column in columns:
            if table.shows(column.name):
                facts = [
                    column.type,
                    "" if column.is_nullable else "not null",
                    "primary key" if column.name in keys.primary else "",
                    *self._references(keys, column.name),
                    column.comment,
                ]
                yield f"  {spelt(self._engine, column.name)}: {', '.join(filter(None, facts))}"
        for names in self._reflection.unique(table.schema, table.name) if has_unique else ():
            if all(map(table.shows, names)):
                yield f"  unique ({', '.join(spelt(self._engine, name) for name in names)})"

    def _references(self, keys: Keys, column: str) -> Iterator[str]:
        for reference in keys.references:
            target = self._tables.get(reference.schema, reference.table)
            if reference.column == column and target and target.shows(reference.target):
                yield f"references {target.label}({spelt(self._engine, reference.target)})"


def _go_on(skip: int, count: int) -> str:
    return f"Go on with skip={skip + count}."
