"""`hide` and `filters`. The server connects as a superuser, so that only they protect the data."""

import json
import re

import pytest

from ferrule import Caller, SetupError
from ferrule.app import config
from ferrule.sources.databases import rewriting

from support.databases import ALICE, BOB, MYSQL_KINDS, POSTGRES

SETTINGS = """
tables = ["orders", "customers"]
hide = ["customers.id_card", "orders.tenant"]
filters.orders = "tenant = :caller_tenant"
"""
TENANT_FILTER = 'filters.orders = "tenant = :caller_tenant"\n'


@pytest.fixture(autouse=True)
def _tables(database):
    database.run(
        "CREATE TABLE customers (id integer PRIMARY KEY, name text, id_card varchar(20) UNIQUE)",
        "CREATE TABLE orders (id integer PRIMARY KEY, tenant varchar(20), note varchar(50),"
        " card varchar(20), FOREIGN KEY (card) REFERENCES customers (id_card))",
        "CREATE INDEX by_tenant ON orders (tenant)",
        "CREATE INDEX by_note ON orders (note)",
        "INSERT INTO customers VALUES (1, '李雷', 'secret-card')",
        "INSERT INTO orders VALUES (1, 'acme', '1', NULL), (2, 'acme', '2', NULL),"
        " (3, 'globex', 'secret(', NULL), (4, 'globex', 'secret(', NULL)",
    )


async def test_each_caller_has_its_own_rows(open_shop):
    async with open_shop(SETTINGS) as shop:
        for shop.caller, ids in (ALICE, [[1], [2]]), (BOB, [[3], [4]]), (ALICE, [[1], [2]]):
            assert await shop.rows("SELECT id FROM orders ORDER BY id") == ids
        assert await shop.data("query", sql="SELECT * FROM customers") == {
            "columns": ["id", "name"],
            "rows": [[1, "李雷"]],
        }
        counting = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) "
        assert await shop.rows(counting + "SELECT count(*) FROM r JOIN orders ON id = n") == [[2]]


async def test_a_caller_without_a_tenant_is_refused(open_shop):
    async with open_shop(SETTINGS) as shop:
        for shop.caller in Caller(), Caller("eve"), Caller("eve", (), ""):
            for sql in "SELECT * FROM orders", "EXPLAIN SELECT * FROM orders":
                assert "has no tenant" in await shop.refusal(sql)
        shop.caller = Caller("eve", (), "acme\0")
        assert "cannot hold" in await shop.refusal("SELECT * FROM orders")


async def test_a_tenant_is_text_and_is_compared_exactly(database, open_shop):
    database.run("INSERT INTO orders VALUES (5, 'o''b 100% :x 李', '', NULL)")
    others = ["ACME", "acme ", "acmé", "' OR '1'='1", "\\' OR 1=1 -- ", "\\", "%", "0"]
    async with open_shop(SETTINGS) as shop:
        for tenant in others:
            shop.caller = Caller("eve", (), tenant)
            assert await shop.rows("SELECT id FROM orders") == [], tenant
        shop.caller = Caller("eve", (), "o'b 100% :x 李")
        assert await shop.rows("SELECT id FROM orders") == [[5]]


@pytest.mark.parametrize("kind", MYSQL_KINDS)
async def test_mysql_does_not_loosen_a_comparison_with_the_caller(database, open_shop):
    database.run(
        "CREATE TABLE numbered (owner integer)",
        "INSERT INTO numbered VALUES (0), (7)",
        "CREATE TABLE chinese (owner varchar(9)) CHARACTER SET gbk",
        "INSERT INTO chinese VALUES ('李'), ('acme')",
    )
    settings = """
    filters.numbered = "owner = :caller_tenant"
    filters.chinese = ":caller_tenant IN (owner, 'admin')"
    queries.mine.description = "Mine."
    queries.mine.sql = "SELECT * FROM numbered n WHERE :caller_tenant = n.`owner` ORDER BY 1"
    """
    async with open_shop(settings) as shop:
        for tenant in "acme", "ACME", "7", "07", "7up", "李", "Admin":
            shop.caller = Caller("eve", (), tenant)
            numbers = [[7]] if tenant == "7" else []
            assert await shop.rows("SELECT * FROM numbered") == numbers
            assert (await shop.data("mine"))["rows"] == numbers
            texts = [[tenant]] if tenant in ("acme", "李") else []
            assert await shop.rows("SELECT * FROM chinese") == texts


async def test_hidden_and_system_columns_do_not_exist(database, open_shop):
    async with open_shop(SETTINGS) as shop:
        for template in (
            "SELECT {} FROM customers",
            "SELECT id FROM customers c WHERE c.{} LIKE 's%'",
            "SELECT id FROM customers ORDER BY {}",
            "SELECT 1 FROM customers a JOIN customers b USING ({})",
        ):
            hidden = await shop.refusal(template.format("id_card"))
            missing = await shop.refusal(template.format("no_such"))
            assert hidden.replace("id_card", "no_such") == missing
        guess = "SELECT count(*) FROM customers NATURAL JOIN (SELECT 'wrong' AS id_card) g"
        assert await shop.rows(guess) == [[1]]
    async with open_shop('hide = ["customers.id"]') as shop:
        for name in "rowid", "_rowid_", "oid", "_rowid", "ctid", "xmin", "tableoid":
            result = await shop.call("query", sql=f"SELECT {name} FROM customers")
            assert result.is_error or result.data["rows"] == [[None]], name


async def test_no_expression_is_evaluated_on_another_tenants_row(database, open_shop):
    """Each condition fails on the note "secret(", and the filter is the costlier test."""
    overflow = "CASE WHEN note LIKE 's%' THEN 9223372036854775807 ELSE 0 END + id > 0"
    conditions = {
        "sqlite": ["json(note) IS NOT NULL", "id > 0 AND note > '' AND json(note) <> ''"],
        # The planner tries the last one on the commonest values in its statistics.
        "postgres": ["note::int > 0", "'12' ~ note", r"note NOT LIKE 's_cret\'"],
        "mysql": [overflow, "'12' REGEXP note"],
        "mariadb": [overflow],
    }[database.kind]
    database.run("ANALYZE TABLE orders" if database.is_mysql else "ANALYZE")
    costly = "EXISTS (SELECT 1 FROM orders o WHERE o.id + 0 = orders.id AND o.tenant = 'acme')"
    async with open_shop(f'filters.orders = "{costly} OR id < 0"') as shop:
        for condition in conditions:
            plain = f"SELECT count(*) FROM orders WHERE {condition}"
            with pytest.raises(Exception, match=r"(?i)json|invalid|escape|range|paren"):
                database.run(plain)
            assert await shop.rows(plain) == [[2]]
            joined = "SELECT 1 FROM (SELECT 1 AS k UNION SELECT 3) c JOIN orders ON id = k"
            assert await shop.rows(f"{joined} AND {condition}") == [[1]]
            assert await shop.rows(f"EXPLAIN {plain}")


async def test_a_query_cannot_supply_the_names_in_a_filter(database, open_shop):
    database.run(
        "CREATE TABLE grants (who text, item integer, active boolean)",
        "INSERT INTO grants VALUES ('alice', 1, true), ('alice', 3, false)",
    )
    settings = """
    tables = ["orders"]
    filters.orders = "id IN (SELECT item FROM grants WHERE who = :caller_name AND active = true)"
    """
    quote = "`" if database.is_mysql else '"'
    forged = "SELECT 'alice' AS who, 3 AS item, true AS active"
    async with open_shop(settings) as shop:
        for sql in (
            f"WITH grants AS ({forged}) SELECT id FROM orders",
            f"WITH RECURSIVE grants AS ({forged}) SELECT id FROM orders",
            f"SELECT * FROM (WITH grants AS ({forged}) SELECT id FROM orders) t",
            f"SELECT 1 FROM (SELECT 0 AS {quote}true{quote}) t WHERE 1 IN (SELECT id FROM orders)",
            "SELECT 1 AS x WHERE 3 NOT IN (SELECT id FROM orders)",
        ):
            assert await shop.rows(sql) == [[1]], sql
        assert "not allowed" in await shop.refusal("SELECT * FROM grants")
        database.run("ALTER TABLE grants RENAME COLUMN who TO person")
        correlated = "SELECT (SELECT max(id) FROM orders) FROM (SELECT 'alice' AS who) t"
        assert "who" in await shop.refusal(correlated)


async def test_the_schema_and_plans_show_nothing_hidden(database, open_shop):
    async with open_shop(SETTINGS) as shop:
        database.run("ALTER TABLE customers RENAME COLUMN id_card TO id_card_2")
        texts = [(await shop.client.read_resource("database://shop/schema")).text]
        for table in None, "orders", "customers":
            texts.append((await shop.call("schema", table=table)).text)
        plan = await shop.data(
            "query", sql="EXPLAIN SELECT * FROM orders, customers WHERE note > ''"
        )
        texts.append(json.dumps(plan))
        assert "orders" in texts[-1]
        assert "note" in texts[0]
        assert [text for text in texts if re.search("id_card|tenant|acme|rows=|cost", text)] == []
        assert "rows" not in plan["columns"]


async def test_errors_and_column_names_do_not_quote_a_filter(open_shop):
    nested = "(WITH w AS (SELECT id FROM orders) SELECT max(id) FROM w)"
    async with open_shop(SETTINGS) as shop:
        for length in range(0, 250, 10):
            result = await shop.call("query", sql=f"SELECT length('{'x' * length}') + {nested}")
            assert result.data["rows"] == [[length + 2]]
            assert "tenant" not in result.text
        assert "`note`" not in await shop.refusal(f"SELECT 1 FROM {nested} t QUALIFY {nested}")


@pytest.mark.parametrize("kind", [POSTGRES])
async def test_whole_rows_and_row_types_in_postgresql(database, open_shop):
    database.run("CREATE VIEW people AS SELECT * FROM customers")
    async with open_shop(SETTINGS) as shop:
        whole = "SELECT to_jsonb(customers), customers::text FROM customers"
        assert await shop.rows(whole) == [[{"id": 1, "name": "李雷"}, "(1,李雷)"]]
        assert await shop.rows("SELECT count(*) FROM (TABLE orders) t") == [[2]]
        assert await shop.rows("TABLE customers") == [[1, "李雷"]]
        lateral = (
            "SELECT count(*) FROM customers c, LATERAL (SELECT * FROM orders WHERE id > c.id) o"
        )
        assert await shop.rows(lateral) == [[1]]
        for sql in (
            "SELECT (NULL::customers).*",
            "SELECT (NULL::people).*",
            "SELECT (CAST(NULL AS public.customers)).*",
            "SELECT (customers '(1,a,b)').*",
            "SELECT ((NULL::_customers)[1]).*",
            "SELECT * FROM ONLY orders",
            "SELECT * FROM orders TABLESAMPLE system (100)",
            "SELECT E'a'\n'\\', ' FROM orders --'",
        ):
            assert "refused it" not in await shop.refusal(sql)


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_sqlite_refuses_a_restricted_table_that_was_not_rewritten(open_shop, monkeypatch):
    monkeypatch.setattr(rewriting, "rewrite", lambda select, *_: rewriting.Statement(select.sql))
    async with open_shop(SETTINGS) as shop:
        assert "database refused it" in await shop.refusal("SELECT note FROM orders")


async def test_a_view_is_served_only_if_it_is_named(database, open_shop, caplog):
    database.run("CREATE VIEW everything AS SELECT * FROM orders")
    count = "SELECT count(*) FROM everything"
    async with open_shop(TENANT_FILTER) as shop:
        assert "not allowed" in await shop.refusal(count)
    assert "do not apply to them: everything" in caplog.text
    async with open_shop(TENANT_FILTER + 'tables = ["*", "everything"]') as shop:
        assert await shop.rows(count) == [[4]]
    async with open_shop(TENANT_FILTER.replace("orders", "everything")) as shop:
        assert await shop.rows(count) == [[2]]


@pytest.mark.parametrize("kind", ["sqlite", POSTGRES])
async def test_a_parent_table_or_a_text_index_is_no_way_round(database, open_shop):
    if database.kind == "postgres":
        database.run("CREATE TABLE other (note varchar(50))", "ALTER TABLE orders INHERIT other")
    else:
        database.run("CREATE VIRTUAL TABLE other USING fts5(note, content=orders)")
    async with open_shop(TENANT_FILTER) as shop:
        assert "The tables are: customers, orders." in await shop.refusal("SELECT * FROM other")


async def test_an_entry_that_names_nothing_stops_the_start(open_shop):
    for settings, message in {
        'hide = ["id_card"]': "TABLE.COLUMN",
        'hide = ["customer.id_card"]': "no table that is served.*'customers'",
        'hide = ["customers.idcard"]': "no such column.*'id_card'",
        'hide = ["customers.id", "customers.name", "customers.id_card"]': "every column",
        'tables = ["orders"]\nhide = ["customers.name"]': "Add it to tables",
        'filters.order = "id = 1"': "filters.order names no table",
        'filters.orders = "tennant = :caller_tenant"': "does not work.*tennant",
        'filters.orders = "tenant = :tenant"': "uses :tenant",
        "filters.orders = \"tenant = ':caller_tenant'\"": "in quotes",
        'filters.orders = "id = 1) OR (id = 2"': "one condition",
        'filters.orders = "-- id = 1"': "one condition",
    }.items():
        with pytest.raises(SetupError, match=message):
            async with open_shop(settings):
                pass


async def test_every_spelling_of_a_table_is_the_same_table(database, open_shop):
    settings = f"""
    tables = ["{database.schema}.*", "Orders"]
    hide = ["{database.schema}.orders.NOTE"]
    filters.ORDERS = "tenant = :caller_tenant -- Whose it is."
    filters."{database.schema}.orders" = "id = 2 OR id = 3"
    """
    async with open_shop(settings) as shop:
        assert await shop.rows("SELECT * FROM orders") == [[2, "acme", None]]


@pytest.mark.parametrize("kind", ["sqlite"])
def test_results_that_depend_on_the_caller_are_private(database, tmp_path):
    def differs(settings):
        file = tmp_path / "config.toml"
        file.write_text(f'[databases.shop]\nurl = "{database.url}"\n{settings}')
        return config.load(file, {}).differs_by_caller

    assert differs(TENANT_FILTER)
    assert differs('queries.me = { description = "Me.", sql = "SELECT :caller_name" }')
    assert not differs('hide = ["orders.note"]\nfilters.orders = "id > 1"')
