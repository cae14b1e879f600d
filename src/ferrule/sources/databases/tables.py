"""The tables that a database serves, and how their names are typed."""

import functools
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import sqlglot
from sqlalchemy.exc import DBAPIError, NoSuchTableError
from sqlglot import exp
from sqlglot.errors import SqlglotError

from ferrule.core.errors import SetupError, suggest
from ferrule.sources import output
from ferrule.sources.databases.engines.base import Engine
from ferrule.sources.databases.engines.reflection import Grouping, Reflection
from ferrule.sources.databases.settings import Database

log = logging.getLogger("ferrule")


@dataclass(eq=False)
class Table:
    """A served table or view, as it was at start."""

    schema: str
    name: str
    # As a query must spell it.
    label: str
    # The columns that callers may see.
    columns: list[str]
    has_hidden_columns: bool = False
    # The conditions that its rows must meet. They still have their caller parameters.
    filters: list[str] = field(default_factory=list)
    # Only for a restricted table, and only with columns that callers may see.
    grouping: Grouping | None = None

    @property
    def is_restricted(self) -> bool:
        """Whether callers see only a part of it."""
        return self.has_hidden_columns or bool(self.filters)

    def shows(self, column: str) -> bool:
        """Whether callers may know of a column. One that is new may be a hidden one, renamed."""
        return not self.has_hidden_columns or column in self.columns


class Tables:
    """The tables that the setting `tables` selects. Raises SetupError for one that is missing."""

    def __init__(self, engine: Engine, reflection: Reflection, settings: Database) -> None:
        self._engine = engine
        self._tables: dict[tuple[str, str], Table] = {}
        self._listed_by_name: set[Table] = set()
        # The names of what may have a hidden column, whether or not it is served.
        self.with_hidden_columns: set[str] = set()
        names_in = functools.cache(reflection.names)
        for text in ["*"] if settings.tables is None else settings.tables:
            prefix, _, wanted = text.rpartition(".")
            schema = prefix or engine.default_schema
            there = sorted(names_in(schema))
            names = there if wanted == "*" else matching(wanted, there)
            if wanted == "*" and prefix and not names:
                raise SetupError(f"has no tables for {text!r}. Check the schema's name and grants.")
            if wanted != "*" and len(names) != 1:
                raise SetupError(f"has no table {text!r}.{suggest(wanted, there)}")
            for name in names:
                label = ".".join(spelt(engine, part) for part in (prefix, name) if part)
                table = Table(schema, name, label, _column_names(engine, reflection, schema, name))
                table = self._tables.setdefault(self._key(schema, name), table)
                if wanted != "*":
                    self._listed_by_name.add(table)

    def __iter__(self) -> Iterator[Table]:
        return iter(self._tables.values())

    def __len__(self) -> int:
        return len(self._tables)

    def get(self, schema: str | None, name: str) -> Table | None:
        """The table that the database would take these names for, if it is served."""
        return self._tables.get(self._key(schema or self._engine.default_schema, name))

    def find(self, text: str) -> Table | None:
        """The table that a person means by `name` or `schema.name`. Case matters little."""
        spellings = {}
        for table in self:
            spellings[table.label] = spellings[f"{table.schema}.{table.name}"] = table
            if self.get(None, table.name) is table:
                spellings[table.name] = table
        found = {spellings[spelling] for spelling in matching(text, spellings)}
        return found.pop() if len(found) == 1 else None

    def hint(self, text: str) -> str:
        """A sentence with the nearest name, if one is near."""
        return suggest(text, [table.label for table in self])

    def listing(self) -> str:
        """Their names, for an error."""
        labels = ", ".join(table.label for table in self)
        return labels if output.fits(labels, 2000) else output.clipped(labels, 2000) + "..."

    def read_groupings(self, reflection: Reflection) -> None:
        """Learn the keys that the database will not see behind a table's visible part."""
        for table in self:
            found = reflection.grouping(table.schema, table.name) if table.is_restricted else None
            if found and all(map(table.shows, found.key)):
                table.grouping = Grouping(found.key, list(filter(table.shows, found.others)))

    def drop_derived(self, reflection: Reflection) -> None:
        """Stop serving what could show a restricted table whole, unless the operator named it."""
        derived = functools.cache(reflection.derived)
        dropped = []
        for table in list(self):
            if table.has_hidden_columns:
                self.with_hidden_columns |= {table.name, *derived(table.schema)}
            is_chosen = table.is_restricted or table in self._listed_by_name
            if not is_chosen and table.name in derived(table.schema):
                del self._tables[self._key(table.schema, table.name)]
                dropped.append(table.label)
        if dropped:
            log.warning(
                "These views, partitions or indexes are not served, because hide and filters do "
                "not apply to them: %s. To serve one, name it under tables.",
                output.clipped(", ".join(dropped), 2000),
            )

    def _key(self, schema: str, name: str) -> tuple[str, str]:
        return self._engine.fold(schema), self._engine.fold(name)


def matching(wanted: str, names: Iterable[str]) -> list[str]:
    """The name itself if it is there, or else those that differ from it only in case."""
    similar = [name for name in names if name.lower() == wanted.lower()]
    return [wanted] if wanted in similar else similar


def spelt(engine: Engine, name: str) -> str:
    """A name as a query must have it: in quotes only if it needs them."""
    is_plain = (
        re.fullmatch(r"[^\W\d]\w*", name)
        and engine.fold(name, is_quoted=False) == engine.fold(name)
        and name.lower() not in engine.pool.dialect.identifier_preparer.reserved_words
        and _parser_takes(name, engine.dialect)
    )
    if is_plain:
        return name
    return exp.to_identifier(name, quoted=True).sql(engine.dialect)


def _parser_takes(name: str, dialect: str) -> bool:
    if name.upper() not in sqlglot.Dialect.get_or_raise(dialect).tokenizer_class.KEYWORDS:
        return True
    try:
        parsed = sqlglot.parse_one(f"SELECT {name}, 1 FROM {name}", dialect)
    except SqlglotError:
        return False
    return [one.name for one in parsed.find_all(exp.Identifier)] == [name, name]


def _column_names(engine: Engine, reflection: Reflection, schema: str, name: str) -> list[str]:
    try:
        return [column.name for column in reflection.columns(schema, name)]
    except DBAPIError as error:
        cause = engine.cause(error.orig or error)
    except NoSuchTableError:
        cause = "it has no columns that can be read"
    raise SetupError(
        f"cannot read {name!r}: {cause}. "
        "Fix it in the database, or list only the other tables under `tables`."
    )
