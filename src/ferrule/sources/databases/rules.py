"""What a caller's SQL may say. The database enforces read-only again by itself."""

import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from ferrule.core.errors import ToolError
from ferrule.sources.databases.authorizer import fold
from ferrule.wire.errors import brief

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # It would log the SQL that it cannot parse.

_LONGEST = 20_000
_WRITES = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command)


@dataclass(frozen=True)
class Rules:
    dialect: str
    default_schema: str
    # As (schema, name), in the form that the database compares.
    tables: set[tuple[str, str]]
    columns: set[str]
    shown: str

    def check(self, sql: str, unsafe_among: Callable[[set[str], set[str]], list[str]]) -> None:
        """`unsafe_among` is given the names called with brackets, and those written after a dot."""
        if len(sql) > _LONGEST or "\0" in sql:
            raise ToolError(f"Send at most {_LONGEST} characters of SQL, without NUL.")
        try:
            tokens = sqlglot.tokenize(sql, self.dialect)
            statements = [
                one
                for one in sqlglot.parse(sql, self.dialect)
                if one and not isinstance(one, exp.Semicolon)
            ]
            if (
                len(statements) != 1
                or not isinstance(statements[0], exp.Query)
                or statements[0].find(*_WRITES)
            ):
                raise ToolError("Only a single SELECT is allowed, and it may change nothing.")
            for table in normalize_identifiers(statements[0], self.dialect).find_all(exp.Table):
                self._check_table(table)
        except (SqlglotError, RecursionError) as error:
            problem = str(error).partition("\n")[0][:200]
            raise ToolError(
                f"This cannot be read as one {self.dialect} SELECT: {problem}"
            ) from None

        # By token, since the parser renames functions. In PostgreSQL, x.f can also mean f(x).
        pairs = list(itertools.pairwise(tokens))
        if any(
            a.token_type == TokenType.AMP
            and b.token_type == TokenType.IDENTIFIER
            and a.end + 1 == b.start
            for a, b in pairs
        ):
            raise ToolError('Write names plainly, not as U&"...".')
        if self.dialect == "sqlite" and any(
            a.token_type == TokenType.IN and b.token_type != TokenType.L_PAREN for a, b in pairs
        ):
            raise ToolError("Write IN (SELECT ... FROM name), not IN name.")
        called = {a.text for a, b in pairs if b.token_type == TokenType.L_PAREN}
        dotted = {
            b.text
            for a, b in pairs
            if a.token_type == TokenType.DOT and b.text.lower() not in self.columns
        }
        if unsafe := unsafe_among(_both_cases(called), _both_cases(dotted)):
            raise ToolError(
                f"The function {unsafe[0]} is not allowed, since it could reach beyond the tables. "
                "Ordinary text, number, date, JSON and aggregate functions are."
            )

    def _check_table(self, table: exp.Table) -> None:
        name, is_sqlite = table.name, self.dialect == "sqlite"
        if not isinstance(table.this, exp.Identifier):
            # In SQLite, name(...) is a virtual table. In PostgreSQL it is checked as a function.
            name = fold(table.this.name) if isinstance(table.this, exp.Anonymous) else ""
            if not is_sqlite or name in ("json_each", "json_tree"):
                return
        elif not table.db and _is_common_table(table, is_sqlite):
            return
        if table.catalog or (table.db or self.default_schema, name) not in self.tables:
            raise ToolError(
                f"The table {brief(name)} is not allowed. The tables are: {self.shown}."
            )


def _is_common_table(table: exp.Table, always_recursive: bool) -> bool:
    """Whether a WITH that is in scope here defines the name. One elsewhere must not count."""
    node: exp.Expr = table
    while parent := node.parent:
        if isinstance(parent, exp.With):
            sees_all = always_recursive or parent.recursive
            defined = parent.expressions if sees_all else parent.expressions[: node.index or 0]
        else:
            clauses = [
                one
                for one in parent.iter_expressions()
                if isinstance(one, exp.With) and one is not node
            ]
            defined = clauses[0].expressions if clauses else []
        if any(one.alias == table.name for one in defined):
            return True
        node = parent
    return False


def _both_cases(names: set[str]) -> set[str]:
    return names | {name.lower() for name in names}
