"""One database: what is read at start, and the blocking work of each kind of call."""

import itertools
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from ferrule.core.caller import ANONYMOUS, Caller
from ferrule.core.errors import SetupError, ToolError
from ferrule.sources.databases import (
    deadlines,
    failures,
    parsing,
    placeholders,
    restrictions,
    rewriting,
    values,
)
from ferrule.sources.databases.engines import choice
from ferrule.sources.databases.engines.base import Result, execute
from ferrule.sources.databases.named import NamedQuery
from ferrule.sources.databases.rewriting import Statement
from ferrule.sources.databases.rules import Rules
from ferrule.sources.databases.schema import Schema
from ferrule.sources.databases.settings import Database
from ferrule.sources.databases.tables import Tables
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json


@dataclass
class Progress:
    """How far a write has come. The call reads this if its thread does not answer in time."""

    may_have_committed: bool = False


class OpenDatabase:
    """Raises SetupError if the database cannot be reached, or does not fit its settings."""

    def __init__(self, settings: Database) -> None:
        self.settings = settings
        self.engine = choice.for_settings(settings)
        try:
            self._read_catalog()
        except (DBAPIError, self.engine.driver_error) as error:
            cause = failures.cause(self.engine, error)
            raise SetupError(f"cannot open the database: {cause}. Check the setting url.") from None
        finally:
            self.engine.close()  # An application may be built and never started.
        self._rules = Rules(self.engine, self.tables)
        self._whole_tables = {
            self.engine.fold(table.name) for table in self.tables if not table.is_restricted
        }

    def _read_catalog(self) -> None:
        engine, settings = self.engine, self.settings
        with engine.pool.connect() as connection:
            engine.learn(connection)
            self.tables = Tables(engine, engine.reflection(connection), settings)
            self.queries = {
                label: NamedQuery(label, settings, engine) for label in settings.queries
            }
            for query in self.queries.values():
                if query.settings.writes:
                    query.check_rollback(connection)
        self._caller_names: set[str] = set()
        if settings.is_restricted:
            with engine.reading(ANONYMOUS) as connection:
                self._caller_names = restrictions.apply(settings, self.tables, engine, connection)
                reflection = engine.reflection(connection)
                self.tables.drop_derived(reflection)
                self.tables.read_groupings(reflection)

    def ping(self) -> None:
        """Run the smallest query."""
        with self.engine.reading(ANONYMOUS) as connection:
            execute(connection, "SELECT 1").all()

    def describe(self, name: str | None, skip: int) -> str:
        """The schema of one table, or of all."""
        table = self.tables.find(name) if name else None
        if name and not table:
            advice = self.tables.hint(name) or " Leave out `table` to list them."
            raise ToolError(f"There is no table {brief(name)}.{advice}")
        with self.engine.reading(ANONYMOUS) as connection:
            schema = Schema(self.engine, self.tables, connection, self.settings.output_bytes)
            return schema.of_one(table, skip) if table else schema.of_all(skip)

    def query(self, sql: str, skip: int, caller: Caller) -> Json:
        """Run or explain a caller's SELECT."""
        engine = self.engine
        with engine.reading(caller) as connection:
            statement, is_explained = self.checked(sql, caller, connection)
            try:
                with engine.confined(connection, self._whole_tables, statement.trusted):
                    if is_explained:
                        return self._explain(connection, statement, skip)
                    found = self._select(connection, statement.sql, None, skip)
            except (DBAPIError, engine.driver_error) as error:
                if deadlines.current().has_passed():
                    raise
                failure = failures.of_read(engine, error, self.settings.timeout)
                raise ToolError(statement.as_typed(str(failure))) from None
        return found | {"columns": [statement.as_typed(name) for name in found["columns"]]}

    def checked(self, sql: str, caller: Caller, connection: Connection) -> tuple[Statement, bool]:
        """What to send for a caller's SQL, and whether to explain it. Raises ToolError."""
        engine = self.engine
        caller_values = placeholders.caller_values(caller, self._caller_names)
        select = parsing.parse(sql, engine.dialect)
        references = self._rules.resolve(select)
        for name in engine.unsafe_among(connection, self._rules.calls(select)):
            raise ToolError(
                f"The function {name} is not allowed, since it could reach beyond the tables. "
                "Ordinary text, number, date, JSON and aggregate functions are. "
                "The operator can list others under `functions`."
            )
        if self.settings.hide and engine.dialect == "postgres":
            rewriting.check_row_types(select, self.tables, engine)
        # MySQL and MariaDB differ on which WITH a name belongs to, so that is never left to them.
        if self.settings.is_restricted or engine.dialect == "mysql":
            statement = rewriting.rewrite(select, references, self._rules, engine, caller_values)
            return statement, select.is_explained
        return Statement(select.sql), select.is_explained

    def read(self, query: NamedQuery, given: Json, skip: int, caller: Caller) -> Json:
        """Run a named query that changes nothing."""
        sql, bound = query.bind(given, caller)
        with self.engine.reading(caller) as connection, self.engine.confined(connection, None):
            return self._select(connection, sql, bound, skip)

    def write(self, query: NamedQuery, given: Json, caller: Caller, progress: Progress) -> Json:
        """Run a named query in a transaction, once."""
        sql, bound = query.bind(given, caller)
        found: Json = {}
        with self.engine.writing(caller) as connection:
            result = execute(connection, sql, bound, preserve_rowcount=True)
            if result.returns_rows:
                rows, has_more = values.page(result, self.settings)
                found = {"columns": list(result.keys()), "rows": rows}
                if has_more:
                    found["cut"] = "There were more rows. Do not call again to get them."
                result.close()
            changed = self.engine.rows_changed(connection, result)
            most = query.settings.max_rows
            if most and changed > most:
                raise ToolError(
                    f"This would change {changed} rows, and max_rows is {most}. "
                    "It was rolled back, so nothing was changed."
                )
            # In this order: a call that ends without seeing the flag has expired the deadline.
            progress.may_have_committed = True
            if deadlines.current().has_passed():
                progress.may_have_committed = False
                raise TimeoutError
            connection.commit()
        return {"rows_changed": changed} | found

    def _explain(self, connection: Connection, statement: Statement, skip: int) -> Json:
        # A whole plan has the filters, and estimates that come from every tenant's rows.
        explain = self.engine.outline if self.settings.is_restricted else self.engine.plan
        columns, rows = explain(connection, statement.sql)
        return self._page(Result(columns, itertools.islice(rows, skip, None)), skip)

    def _select(
        self, connection: Connection, sql: str, bound: dict[str, Any] | None, skip: int
    ) -> Json:
        # One more than fits, to learn whether there are more.
        with self.engine.select(connection, sql, bound, skip, self.settings.rows + 1) as result:
            return self._page(result, skip)

    def _page(self, result: Result, skip: int) -> Json:
        rows, has_more = values.page(result.rows, self.settings)
        found: Json = {"columns": result.columns, "rows": rows}
        if has_more:
            found["cut"] = f"There are more rows. Go on with skip={skip + len(rows)}."
        return found
