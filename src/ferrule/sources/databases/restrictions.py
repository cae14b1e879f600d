"""`hide` and `filters`: checked at start, and turned into the query that stands for a table."""

import itertools
from collections.abc import Mapping

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from ferrule.core.errors import SetupError, suggest
from ferrule.sources.databases import lexer, placeholders
from ferrule.sources.databases.engines.base import Engine, execute
from ferrule.sources.databases.settings import CALLER_PARAMETERS, Database
from ferrule.sources.databases.tables import Table, Tables, matching


def apply(settings: Database, tables: Tables, engine: Engine, connection: Connection) -> set[str]:
    """Restrict the tables, and return the caller parameters that their filters need."""
    _hide(settings.hide, tables)
    needed = set()
    for name, text in settings.filters.items():
        table = _served(tables, name, f"filters.{name}")
        try:
            condition = _condition(text, engine)
        except ValueError as error:
            raise SetupError(f"filters.{name} {error}") from None
        table.filters.append(condition)
        needed |= {found[1] for found in placeholders.find(condition, engine.dialect)}
        try:
            execute(connection, f"SELECT 1 FROM ({visible_part(table, engine, {})}) t LIMIT 0")
        except DBAPIError as error:
            cause = engine.cause(error.orig or error)
            raise SetupError(f"filters.{name} does not work: {cause}. Fix its SQL.") from None
    return needed


def visible_part(table: Table, engine: Engine, caller: Mapping[str, str]) -> str:
    """A SELECT of what a caller may see of a table. A missing caller parameter is NULL."""
    columns = ", ".join(map(engine.quote, table.columns)) if table.has_hidden_columns else "*"
    select = f"SELECT {columns} FROM {engine.quote(table.schema)}.{engine.quote(table.name)}"
    if not table.filters:
        return select
    condition = " AND ".join(f"({one})" for one in table.filters)
    edits = []
    for found in placeholders.find(condition, engine.dialect):
        value = engine.literal(caller[found[1]]) if found[1] in caller else "NULL"
        edits.append(lexer.Edit(*found.span(), f"({value})"))
    return engine.filtered(select, lexer.edited(condition, edits))


def _hide(entries: list[str], tables: Tables) -> None:
    hidden: dict[Table, set[str]] = {}
    for entry in entries:
        name, _, column = entry.rpartition(".")
        if not name:
            raise SetupError(f"hide has {entry!r}. Write it as TABLE.COLUMN.")
        table = _served(tables, name, f"hide has {entry!r}, which")
        columns = matching(column, table.columns)
        if not columns:
            raise SetupError(
                f"hide has {entry!r}, but {table.label} has no such column."
                f"{suggest(column, table.columns)}"
            )
        hidden.setdefault(table, set()).update(columns)
    for table, names in hidden.items():
        table.columns = [column for column in table.columns if column not in names]
        table.has_hidden_columns = True
        if not table.columns:
            raise SetupError(
                f"hide has every column of {table.label}. Remove the table from `tables` instead."
            )


def _served(tables: Tables, name: str, subject: str) -> Table:
    table = tables.find(name)
    if not table:
        advice = tables.hint(name) or " Add it to tables, or remove this entry."
        raise SetupError(f"{subject} names no table that is served.{advice}")
    return table


def _condition(text: str, engine: Engine) -> str:
    """A filter, ready to go between brackets. Raises ValueError."""
    text = lexer.without_comments(text, engine.dialect)
    tokens = lexer.split(text, engine.dialect)
    if any(token.kind == "comment" for token in tokens):  # As from --/**/ in MySQL.
        raise ValueError("has an unclear --. Put a space between the two minus signs.")
    steps = [(token.keyword == "(") - (token.keyword == ")") for token in tokens]
    depths = list(itertools.accumulate(steps))
    if not tokens or min(depths) < 0 or depths[-1] or any(t.keyword == ";" for t in tokens):
        raise ValueError("must be one condition, such as tenant = :caller_tenant.")
    for found in placeholders.find(text, engine.dialect):
        if found[1] not in CALLER_PARAMETERS:
            raise ValueError(f"uses :{found[1]}. A filter has :caller_tenant and :caller_name.")
    quoted = placeholders.quoted_caller(text, engine.dialect)
    if quoted:
        raise ValueError(f"has {quoted} in quotes, where it is only text. Remove them.")
    if engine.dialect == "sqlite":
        text = _without_fallbacks(text, tokens, engine)
    return engine.with_exact_caller(text)


def _without_fallbacks(text: str, tokens: list[lexer.Token], engine: Engine) -> str:
    """SQLite reads TRUE and "text" as values only if no query around them has such a column."""
    edits = []
    for index, token in enumerate(tokens):
        if token.kind == "name":
            edits.append(lexer.Edit(token.start, token.end, engine.quote(token.value)))
        elif token.keyword in ("true", "false"):
            number = str(int(token.keyword == "true"))
            before = [one.keyword for one in tokens[:index]]
            if before[-1:] == ["is"] or before[-2:] == ["is", "not"]:
                raise ValueError(f"has IS {token.text}. In SQLite, compare with {number} instead.")
            edits.append(lexer.Edit(token.start, token.end, number))
    return lexer.edited(text, edits)
