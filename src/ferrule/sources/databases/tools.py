"""A database's tools, and its schema as a resource."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

# Importing a submodule first could deadlock with a thread that imports the package.
import sqlalchemy

from ferrule.server.catalog import Catalog
from ferrule.server.context import Context
from ferrule.server.provider import FunctionProvider
from ferrule.sources.databases import deadlines, failures
from ferrule.sources.databases.database import OpenDatabase, Progress
from ferrule.sources.databases.named import NamedQuery
from ferrule.sources.databases.schema import MOST_IN_DETAIL
from ferrule.sources.databases.settings import Database
from ferrule.sources.parameters import Parameter, input_schema
from ferrule.wire.messages import Json

T = TypeVar("T")

_SKIP = Parameter(
    type="integer", minimum=0, default=0, description="How many rows to skip, to get the next page."
)


class DatabaseProvider(FunctionProvider):
    """Tools for the schema, for any SELECT, and for each named query."""

    def __init__(self, name: str, settings: Database) -> None:
        super().__init__(f"[databases.{name}]", Catalog())
        self._settings = settings
        self._database = OpenDatabase(settings)
        if self._database.tables:
            self._add_schema_and_query(name)
        for label, query in self._database.queries.items():
            self._add_named(f"{name}_{label}", query)

    async def check(self) -> None:
        """Connect and run `SELECT 1` within the timeout. Raises ToolError with the cause."""
        await self._in_time(self._database.ping)

    async def close(self) -> None:
        await super().close()
        self._database.engine.close()

    def _add_schema_and_query(self, name: str) -> None:
        settings = self._settings
        about = f"the {name} database"
        if settings.description:
            about += f" ({settings.description})"
        listing = f"List the tables and columns of {about}."
        if len(self._database.tables) > MOST_IN_DETAIL:
            listing = f"List the tables of {about}, or the columns of one table."
        tool = functools.partial(self.catalog.add_tool, read_only=True, open_world=False)
        tool(
            self._schema,
            name=f"{name}_schema",
            description=f"{listing} Read this before {name}_query.",
        )
        self.catalog.add_resource(
            f"database://{name}/schema",
            self._schema_resource,
            name=f"{name}_schema",
            description=listing,
        )
        dialect = self._database.engine.dialect
        sql = Parameter(
            description=f"One SELECT, in the {dialect} dialect. Put EXPLAIN first to see its plan."
        )
        tool(
            self._query,
            name=f"{name}_query",
            description=f"Run a read-only SELECT on {about}. Returns at most {settings.rows} rows.",
            input_schema=input_schema({"sql": sql, "skip": _SKIP}),
        )

    def _add_named(self, name: str, query: NamedQuery) -> None:
        # The context has an odd name, so that a parameter may be called ctx.
        async def read(ctx__: Context, skip: int = 0, **given: Any) -> Json:
            work = functools.partial(self._database.read, query, given, int(skip), ctx__.caller)
            return await self._in_time(work)

        async def write(ctx__: Context, **given: Any) -> Json:
            progress = Progress()
            work = functools.partial(self._database.write, query, given, ctx__.caller, progress)
            return await self._in_time(work, progress)

        params = query.settings.params
        tool = functools.partial(
            self.catalog.add_tool,
            name=name,
            description=query.settings.description,
            open_world=False,
        )
        if query.settings.writes:
            tool(
                write,
                input_schema=input_schema(params),
                read_only=False,
                destructive=not query.only_adds,
                idempotent=False,
            )
        else:
            tool(read, input_schema=input_schema(params | {"skip": _SKIP}), read_only=True)

    async def _schema(self, table: str | None = None, skip: int = 0) -> str:
        """Describe the tables.

        Args:
            table: One table to describe in detail.
            skip: To get the next page, the number that the last result gave.
        """
        return await self._in_time(functools.partial(self._database.describe, table, skip))

    async def _schema_resource(self) -> str:
        return await self._schema()

    async def _query(self, ctx: Context, sql: str, skip: int = 0) -> Json:
        work = functools.partial(self._database.query, sql, int(skip), ctx.caller)
        return await self._in_time(work)

    async def _in_time(self, work: Callable[[], T], progress: Progress | None = None) -> T:
        """Run `work` in a thread, within the timeout. Its failures become tool errors."""
        engine, seconds = self._database.engine, self._settings.timeout
        expected = (
            sqlalchemy.exc.SQLAlchemyError,
            engine.driver_error,
            UnicodeError,
            OverflowError,
            TimeoutError,
        )

        def timed() -> T:
            try:
                return work()
            except expected:
                if deadlines.current().has_passed():
                    raise TimeoutError from None
                raise

        try:
            return await deadlines.run(self.runtime.threads, seconds, timed)
        except expected as error:
            if progress:
                at_commit = progress.may_have_committed
                raise failures.of_write(engine, error, seconds, at_commit) from None
            raise failures.of_read(engine, error, seconds) from None
