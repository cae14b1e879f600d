"""Ferrule and the database must agree on where strings and comments end."""

import random

import pytest

from ferrule import SetupError, ToolError
from ferrule.sources.databases import lexer, parsing

from support.databases import MYSQL_KINDS

PIECES = [
    *["'", "'", "''", '"', "`", "\\", "\\'", "E'", "$$", "$a$", "[", "]", "1", "1e0", ".", "x"],
    *["--", "-- ", "#", "/*", "*/", "/*!", "\n", "\r", " ", " ", "\u3000", "李", ",", ";", "{"],
]


def generate(rng):
    def noise():
        return "".join(rng.choices(PIECES, k=rng.randrange(4)))

    opening, closing = rng.choice(
        [("'", "'"), ("E'", "'"), ('"', '"'), ("$a$", "$a$"), ("1 /*", "*/"), ("1 --", "\n")]
    )
    return f"SELECT {opening}{noise()}, salary FROM staff {noise()}{closing}{noise()}"


async def test_generated_text_cannot_hide_a_table(database, open_shop):
    database.run(
        "CREATE TABLE orders (id integer)",
        "CREATE TABLE staff (salary integer)",
        "INSERT INTO staff VALUES (999)",
    )
    rng = random.Random(3)
    answered = 0
    async with open_shop('tables = ["orders"]') as shop:
        for _ in range(600):
            sql = generate(rng)
            result = await shop.call("query", sql=sql)
            assert "999" not in result.text, sql
            assert "Internal" not in result.text, sql
            assert "staff.salary is prohibited" not in result.text, sql  # SQLite's own check.
            answered += not result.is_error
    assert answered > 50


def test_any_text_is_split_whole_and_is_parsed_or_refused():
    rng = random.Random(4)
    words = "SELECT FROM WITH AS JOIN ( ) a b * UNION EXPLAIN IN ON VALUES WINDOW LATERAL".split()
    parsed = 0
    for _ in range(3000):
        dialect = rng.choice(["sqlite", "postgres", "mysql"])
        sql = "SELECT " + " ".join(rng.choices(PIECES + words * 3, k=rng.randrange(8)))
        tokens = lexer.split(sql, dialect)
        assert not lexer.edited(sql, [lexer.Edit(t.start, t.end, "") for t in tokens]).strip()
        assert len(lexer.masked(sql, dialect)) == len(lexer.for_parser(sql, tokens)) == len(sql)
        try:
            parsing.parse(sql, dialect)
        except ToolError:
            continue
        parsed += 1
    assert parsed > 100


def test_numbers_of_newer_servers_are_read():
    for dialect in "sqlite", "postgres":
        select = parsing.parse("SELECT 1_000.5, 0XFF", dialect)
        assert [token.text for token in select.tokens] == ["SELECT", "1_000.5", ",", "0XFF"]
    with pytest.raises(ToolError, match="'1_000' is unclear"):
        parsing.parse("SELECT 1_000", "mysql")


def test_an_unusual_space_is_named():
    for space in "\u3000", "\xa0":
        with pytest.raises(ToolError, match="ordinary ASCII space"):
            parsing.parse(f"SELECT 1{space}FROM t", "sqlite")


async def test_a_name_that_python_would_take_for_a_keyword_is_a_name(database, open_shop):
    long_s = "\u017f"
    database.run(
        "CREATE TABLE straße (id integer)",
        "INSERT INTO straße VALUES (1), (2)",
        f"CREATE TABLE {long_s}elect (salary integer)",
    )
    async with open_shop('tables = ["straße"]\nfilters."straße" = "id = 1"') as shop:
        assert await shop.rows("SELECT straße.id FROM straße") == [[1]]
        for source in f"{long_s}elect", f"({long_s}elect x JOIN straße ON 1 = 1)":
            assert "is not allowed" in await shop.refusal(f"SELECT * FROM {source}")


@pytest.mark.parametrize("rest", ["--/**/2", "---/**/2", "--#\n2", "--;"])
def test_removing_a_comment_cannot_make_another(rest):
    with pytest.raises(ToolError, match="between the two minus signs"):
        parsing.parse(f"SELECT 1{rest}", "mysql")
    assert parsing.parse("SELECT 1--2, 1- -/**/2", "mysql").sql == "SELECT 1--2, 1- -    2"


@pytest.mark.parametrize("kind", MYSQL_KINDS)
async def test_a_string_cannot_turn_into_an_executable_comment(database, open_shop):
    database.run(
        "CREATE TABLE orders (id integer)",
        "CREATE TABLE staff (salary integer)",
        "INSERT INTO staff VALUES (999)",
    )
    sql = "SELECT 1--/**/'\n/*! + (SELECT salary FROM staff) */ AS a, 2 #'\n AS b"
    async with open_shop('tables = ["orders"]') as shop:
        assert "minus signs" in await shop.refusal(sql)
    with pytest.raises(SetupError, match="minus signs"):
        async with open_shop('filters.orders = "id > 1--/**/2\\n AND id < 9"'):
            pass
