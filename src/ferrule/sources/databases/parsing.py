"""A caller's text as one parsed SELECT. Text that the server might read differently is refused."""

import collections
import itertools
import logging
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from ferrule.core.errors import ToolError
from ferrule.sources.databases import lexer, placeholders
from ferrule.sources.databases.lexer import Token
from ferrule.wire.errors import brief

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # It would log the SQL that it cannot parse.

_LONGEST = 20_000
_WRITES = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command, exp.NextValueFor)
_ONLY_SELECT = "Only a single SELECT is allowed, and it may change nothing and lock nothing."
_STARTS = ("select", "with", "values", "(")
_BEFORE_QUERY = ("(", ")", "explain", "union", "intersect", "except", "all", "distinct")
_BLANK = Token("symbol", "", -1)
_AFTER_FROM = frozenset("where group having order limit union except intersect values".split())


@dataclass(frozen=True)
class Select:
    """One SELECT. Positions in `tokens` and in `tree` are positions in `sql`."""

    # Without comments, semicolons and EXPLAIN.
    sql: str
    tokens: list[Token]
    tree: exp.Query
    is_explained: bool


def parse(text: str, dialect: str) -> Select:
    """Raises ToolError for anything but a SELECT, or the EXPLAIN of one."""
    if len(text) > _LONGEST:
        raise ToolError(f"The SQL is too long. Send at most {_LONGEST} characters.")
    if not placeholders.is_storable(text):
        raise ToolError("The SQL has a NUL or a character that is not valid Unicode. Remove it.")
    if dialect == "mysql":
        _check_comments(lexer.split(text, dialect))
    if dialect == "postgres":
        text = _without_table_commands(text)
    tokens, is_explained = _without_explain(lexer.code(text, dialect))
    if not tokens or tokens[0].keyword not in _STARTS:
        raise ToolError(_ONLY_SELECT)
    sql = lexer.without_comments(text, dialect)[tokens[0].start : tokens[-1].end]
    tokens = lexer.split(sql, dialect)
    _check_tokens(tokens, dialect)
    try:
        tree = sqlglot.parse_one(lexer.for_parser(sql, tokens), dialect)
    except (SqlglotError, RecursionError) as error:
        problem = str(error).partition("\n")[0][:200]
        raise ToolError(f"This cannot be read as one {dialect} SELECT: {problem}") from None
    if not isinstance(tree, exp.Query) or tree.find(*_WRITES):
        raise ToolError(_ONLY_SELECT)
    _restore_names(tokens, tree)
    _check_no_table_is_missed(tokens, tree)
    return Select(sql, tokens, tree, is_explained)


def _without_table_commands(text: str) -> str:
    """sqlglot does not know `TABLE name`, which is short for `SELECT * FROM name`."""
    edits = []
    for before, token in itertools.pairwise([_BLANK, *lexer.code(text, "postgres")]):
        if token.keyword == "table" and (before is _BLANK or before.keyword in _BEFORE_QUERY):
            edits.append(lexer.Edit(token.start, token.end, "SELECT * FROM"))
    return lexer.edited(text, edits)


def _restore_names(tokens: list[Token], tree: exp.Query) -> None:
    """Put back the names that `lexer.for_parser` kept from the parser."""
    names = {token.start: token.text for token in tokens if token.looks_like_keyword}
    for identifier in tree.find_all(exp.Identifier) if names else ():
        identifier.set("this", names.get(identifier.meta.get("start", -1), identifier.name))


def _without_explain(tokens: list[Token]) -> tuple[list[Token], bool]:
    words = [token.keyword for token in tokens[:3]]
    if words[:1] != ["explain"]:
        return tokens, False
    rest = tokens[3:] if words[1:] == ["query", "plan"] else tokens[1:]
    first = next((token.keyword for token in rest if token.keyword != "("), None)
    if first not in _STARTS:
        raise ToolError(
            "Write EXPLAIN and then one SELECT, with no options. "
            "EXPLAIN ANALYZE is not allowed, since it runs the query."
        )
    return rest, True


def _check_comments(tokens: list[Token]) -> None:
    for token in tokens:
        if token.kind == "comment" and token.text.lower().startswith(("/*!", "/*m!", "/*+")):
            raise ToolError("Executable comments and optimizer hints are not allowed. Remove them.")


def _check_tokens(tokens: list[Token], dialect: str) -> None:
    for before, token in itertools.pairwise([_BLANK, *tokens]):
        touches = before.end == token.start
        is_label = before.keyword in (".", "as")
        # In MySQL, removing /**/ from --/**/ starts a new comment, which hides unchecked text.
        if token.kind == "comment":
            raise ToolError("-- is unclear here. Put a space between the two minus signs.")
        if token.text == "@" and dialect == "mysql":
            raise ToolError("Variables such as @name and @@name are not allowed.")
        if token.kind == "other" and token.text.isspace():
            raise ToolError(f"Replace the space {token.text!r} with an ordinary ASCII space.")
        if token.kind == "other":
            raise ToolError(
                f"This cannot be read as one {dialect} SELECT: {token.text[:2]!r} is not allowed "
                "here, or begins a string, a name or a comment that does not end."
            )
        if token.keyword == ";" or (token.keyword == "into" and not is_label):
            raise ToolError(_ONLY_SELECT)
        if token.keyword == "table" and not is_label:
            raise ToolError("Write SELECT * FROM name, not TABLE name.")
        # MySQL reads 1e0FROM as two tokens.
        if token.kind == "word" and touches and before.kind == "number":
            word = before.text + token.text
            raise ToolError(f"{brief(word)} is unclear. Add a space, or put the name in quotes.")
        if touches and before.keyword == "&" and token.kind == "name" and dialect == "postgres":
            raise ToolError('Write names plainly, not as U&"...".')
        # PostgreSQL would read the second string with the escapes of the first.
        if before.kind == token.kind == "string" and before.text[0] in "eE":
            raise ToolError("Join the two strings with ||.")
        if dialect == "sqlite" and before.keyword == "in" and token.keyword != "(":
            raise ToolError("Write IN (SELECT ... FROM name), not IN name.")


def _check_no_table_is_missed(tokens: list[Token], tree: exp.Query) -> None:
    """sqlglot knows the syntax of many databases, and might take a table for a part of it."""
    parsed = collections.Counter(table.name.lower() for table in tree.find_all(exp.Table))
    for name in collections.Counter(_table_names(tokens)) - parsed:
        raise ToolError(
            f"It is unclear whether {brief(name)} is a table here. "
            "Write the FROM clause more plainly, with AS before each alias."
        )


def _table_names(tokens: list[Token]) -> list[str]:
    """The names that stand where a table would, judged by keywords and brackets alone."""
    names = []
    words = [*(token.keyword for token in tokens), "", ""]
    clauses = [""]  # For each open bracket: "select", "from" or neither.
    expects_table = False
    for index, token in enumerate(tokens):
        word, before, after = words[index], words[index - 1], words[index + 1]
        is_table_place, expects_table = expects_table, False
        if before == "." and not is_table_place:
            continue
        if word in ("(", "["):
            clauses.append("from" if is_table_place else "")
            expects_table = is_table_place
        elif word in (")", "]"):
            clauses = clauses[:-1] or [""]
        elif before == "as":
            continue
        elif word in ("select", "with") and (word == "select" or is_table_place):
            clauses[-1] = "select"
        elif word == "from" and clauses[-1] == "select" and before != "distinct":
            clauses[-1] = "from"
            expects_table = True
        elif word in _AFTER_FROM or (word == "window" and words[index + 2] == "as"):
            clauses[-1] = ""
        elif word in (",", "join", "straight_join"):
            expects_table = clauses[-1] == "from" and before != "for"
        elif is_table_place and (word in (".", "lateral", "only") or after == "."):
            expects_table = True
        elif is_table_place and after not in ("(", "from"):
            names.append((token.text[1:-1] if token.kind == "string" else token.value).lower())
    return names
