"""A model's SQL: the lexer, the parser's checks and the rewriter."""

import functools
import re
import sqlite3
from contextlib import closing, suppress

from benchmarks.fuzz.engine import SECRET, target
from ferrule.core.caller import Caller
from ferrule.core.errors import ToolError
from ferrule.sources.databases import lexer, parsing
from ferrule.sources.databases.database import OpenDatabase
from ferrule.sources.databases.settings import Database

DIALECTS = ("sqlite", "postgres", "mysql")
KEYWORDS = "select from where with as join on in union values table not null order by group main"
WORDS = [*(f" {one} " for one in KEYWORDS.split()), *"().`$;", "--", "/*", "*/", "''", "ß"]
TEXTS = [
    ['select E\'a\\\'\', $b$c$b$, "d""", `e`, [f], 1_0.5e3, 0xF /* /* g */ */ -- h\n# i'],
    ["explain with a as (select 1) select b::int, c[1] from a, lateral (table d) e;"],
    ["select 1-/**/-2, '/*! 3 */'"],
    ["select straße, cast(a as char(1)), interval 1 day, b -> '$.c' from d join e using (f)"],
]


@target(*TEXTS, words=WORDS)
def fuzz_sql_lexer(sql):
    for dialect in DIALECTS:
        tokens = lexer.split(sql, dialect)
        assert all(sql[one.start : one.end] == one.text for one in tokens)
        rest = lexer.edited(sql, [lexer.Edit(one.start, one.end, "") for one in tokens])
        assert not rest.strip(" \t\r\n\f")
        assert len(lexer.masked(sql, dialect)) == len(lexer.for_parser(sql, tokens)) == len(sql)
        cleaned = lexer.split(lexer.without_comments(sql, dialect), dialect)
        # The parser refuses what is then left of these kinds.
        if all(one.kind not in ("comment", "other") for one in cleaned):
            assert cleaned == [one for one in tokens if one.kind != "comment"]


@target(*TEXTS, words=WORDS)
def fuzz_sql_parser(sql):
    for dialect in DIALECTS:
        with suppress(ToolError):
            select = parsing.parse(sql, dialect)
            assert all(one.kind not in ("comment", "other") for one in select.tokens)
            assert all(one.keyword != ";" for one in select.tokens)


@functools.cache
def database(name, hidden):
    """All that the caller may not see depends on `hidden`."""
    with closing(sqlite3.connect(name)) as connection, connection:
        connection.execute("create table orders (id, tenant, card)")
        connection.execute("create table items (id, name)")
        connection.execute("insert into items values (1, 'a'), (2, 'b')")
        rows = [(1, "t", hidden), *((number, hidden, hidden) for number in range(len(hidden)))]
        connection.executemany("insert into orders values (?, ?, ?)", rows)
    filters = {"orders": "tenant = :caller_tenant"}
    return OpenDatabase(Database(url=f"sqlite:///{name}", hide=["orders.card"], filters=filters))


@target(
    ["select * from main.orders, items i where main.orders.id = i.id"],
    ['with orders as (select * from main."orders") select count(*) from orders o join [ORDERS]'],
    ["select (select max(tenant) from`orders`) from items union select id from (orders)"],
    ["select tenant, count(*) from orders where id in (select id from items) group by 1"],
    words=[*WORDS, " orders ", " card ", "rowid", "ferrule_1_"],
)
def fuzz_sql_rewriter(sql):
    """Two databases that differ only in what is hidden must give the same answer."""

    def answer(opened):
        try:
            return opened.query(sql, 0, Caller(name="a", tenant="t"))
        except ToolError as error:
            return str(error)

    if not re.search("random|now|current|time|date|julian|epoch", sql, re.IGNORECASE):
        assert answer(database("a.db", SECRET)) == answer(database("b.db", "u"))
