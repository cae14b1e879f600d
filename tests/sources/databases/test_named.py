"""Named queries: their parameters, the caller, and writes."""

import pytest

from ferrule import Caller, SetupError

from support.databases import ALICE, BOB, MYSQL_KINDS, POSTGRES

CANCEL = """
[databases.shop.queries.cancel]
description = "Cancel orders."
sql = "UPDATE orders SET status = :caller_name WHERE id IN (:ids) AND tenant = :caller_tenant"
params.ids = { type = "array", items = "integer" }
writes = true
max_rows = 2
"""
STATUSES = "SELECT status FROM orders ORDER BY id"


def query(name, sql, *lines):
    head = f"[databases.shop.queries.{name}]\ndescription = 'A query.'\nsql = '''{sql} '''\n"
    return head + "".join(f"{line}\n" for line in lines)


@pytest.fixture(autouse=True)
def _tables(database):
    database.run(
        "CREATE TABLE orders (id integer PRIMARY KEY, tenant varchar(9), status varchar(9))",
        "INSERT INTO orders VALUES (1, 'acme', 'a'), (2, 'acme', 'b'), (3, 'acme', 'c''%'),"
        " (4, 'globex', 'd')",
    )


async def test_lists(open_shop):
    optional = "params.v = { type = 'array', optional = true }"
    select = "SELECT id FROM orders WHERE {} ORDER BY id"
    settings = query("among", select.format("status IN :v"), optional)
    settings += query("others", select.format("status NOT IN ( :v )"), optional)
    settings += query("maybe", select.format(":v IS NULL OR status in (:v)"), optional)
    async with open_shop(settings) as shop:
        for tool, given, ids in (
            ("among", {"v": ["a", "c'%", "x') OR ('1'='1", "\\"]}, [1, 3]),
            ("among", {"v": []}, []),
            ("others", {"v": ["a", "b"]}, [3, 4]),
            ("others", {"v": []}, [1, 2, 3, 4]),
            ("maybe", {}, [1, 2, 3, 4]),
            ("maybe", {"v": ["d"]}, [4]),
            ("maybe", {"v": []}, []),
        ):
            assert (await shop.data(tool, **given))["rows"] == [[one] for one in ids]
        assert "Invalid arguments" in await shop.error("among", v=["a"] * 101)


async def test_a_colon_in_a_string_or_a_comment_is_only_text(open_shop):
    sql = r"""SELECT '{"a":1} :x 5%', '\:y', :ctx /* :z */"""
    async with open_shop(query("odd", sql, "params.ctx = {}")) as shop:
        assert (await shop.data("odd", ctx="%s"))["rows"] == [['{"a":1} :x 5%', ":y", "%s"]]


@pytest.mark.parametrize("kind", [POSTGRES])
async def test_casts_and_arrays_in_postgresql(open_shop):
    settings = query("day", "SELECT :since::date + 1, :since::date::text", "params.since = {}")
    numbers = "params.ids = { type = 'array', items = 'number' }"
    settings += query("any", "SELECT count(*) FROM orders WHERE id = ANY(:ids)", numbers)
    async with open_shop(settings) as shop:
        found = await shop.data("day", since="2026-01-02")
        assert found["rows"] == [["2026-01-03", "2026-01-02"]]
        assert (await shop.data("any", ids=[1, 2.5, 4]))["rows"] == [[2]]
        assert "NUL" in await shop.error("day", since="\0")


async def test_the_model_cannot_choose_the_caller(open_shop):
    sql = "SELECT :caller_name, count(*) FROM orders WHERE tenant = :caller_tenant"
    async with open_shop("tables = []\n" + query("mine", sql)) as shop:
        (tool,) = await shop.client.list_tools()
        assert list(tool.input_schema["properties"]) == ["skip"]
        for shop.caller, row in (ALICE, ["alice", 3]), (BOB, ["bob", 1]):
            assert (await shop.data("mine"))["rows"] == [row]
        assert "Invalid arguments" in await shop.error("mine", caller_tenant="acme")
        shop.caller = Caller("eve")
        assert "has no tenant" in await shop.error("mine")


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_an_ordinary_parameter_may_be_called_caller_name(open_shop, caplog):
    async with open_shop(query("calls", "SELECT :caller_name", "params.caller_name = {}")) as shop:
        assert (await shop.data("calls", caller_name="李雷"))["rows"] == [["李雷"]]
    assert "lets the model choose :caller_name" in caplog.text


async def test_a_write_reports_its_rows_and_rolls_back_past_the_limit(database, open_shop):
    async with open_shop(CANCEL) as shop:
        before = database.run(STATUSES)
        assert "change 3 rows, and max_rows is 2" in await shop.error("cancel", ids=[1, 2, 3])
        assert await shop.data("cancel", ids=[4]) == {"rows_changed": 0}
        assert database.run(STATUSES) == before
        for _ in range(2):
            assert await shop.data("cancel", ids=[1, 2, 4]) == {"rows_changed": 2}
        assert database.run(STATUSES) == [["alice"], ["alice"], ["c'%"], ["d"]]
        assert "single SELECT" in await shop.refusal("DELETE FROM orders")


async def test_a_write_that_fails_changes_nothing(database, open_shop):
    database.run("CREATE TABLE items (id integer, FOREIGN KEY (id) REFERENCES orders (id))")
    sql = "INSERT INTO items VALUES (1), (:id)"
    async with open_shop(query("add", sql, "params.id.type = 'integer'", "writes = true")) as shop:
        for wrong in 9, 2**70:
            assert (await shop.error("add", id=wrong)).endswith("Nothing was changed.")
        assert await shop.data("add", id=2) == {"rows_changed": 2}
    assert database.run("SELECT * FROM items ORDER BY 1") == [[1], [2]]


@pytest.mark.parametrize("kind", ["sqlite", POSTGRES])
async def test_with_returning_and_a_deferred_constraint(database, open_shop):
    database.run("CREATE TABLE items (id integer REFERENCES orders DEFERRABLE INITIALLY DEFERRED)")
    sql = (
        "WITH w AS (SELECT 0 AS n) DELETE FROM orders WHERE id > (SELECT n FROM w) RETURNING 7 AS x"
    )
    settings = "rows = 1\n" + query("few", sql, "writes = true", "max_rows = 3")
    settings += query("all", sql, "writes = true")
    settings += query("late", "INSERT INTO items VALUES (9)", "writes = true")
    async with open_shop(settings) as shop:
        assert (await shop.error("late")).endswith("Nothing was changed.")
        assert "change 4 rows" in await shop.error("few")
        found = await shop.data("all")
        assert (found["rows_changed"], found["columns"], found["rows"]) == (4, ["x"], [[7]])
        assert "Do not call again" in found["cut"]
    assert database.run("SELECT id FROM orders UNION SELECT id FROM items") == []


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_annotations_and_confirmation(database, open_shop):
    insert = "INSERT INTO orders (id) VALUES (5)"
    settings = "tables = []\n" + CANCEL + query("read", "SELECT 1")
    settings += query("add", insert, "writes = true")
    settings += query("put", f"{insert} ON CONFLICT DO UPDATE SET status = ''", "writes = true")
    answers = [False, True]
    async with open_shop(
        settings + '[policy]\nconfirm = ["shop_cancel"]', on_elicit=lambda _: answers.pop(0)
    ) as shop:
        hints = {
            tool.name: (tool.annotations["readOnlyHint"], tool.annotations.get("destructiveHint"))
            for tool in await shop.client.list_tools()
        }
        assert hints == {
            "shop_cancel": (False, True),
            "shop_read": (True, None),
            "shop_add": (False, False),
            "shop_put": (False, True),
        }
        await shop.error("cancel", ids=[1])
        assert database.run(STATUSES)[0] == ["a"]
        assert await shop.data("cancel", ids=[1]) == {"rows_changed": 1}
        assert (answers, database.run(STATUSES)[0]) == ([], ["alice"])


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_mistakes_stop_the_start(open_shop):
    gone = "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone"
    own = "DELETE FROM orders WHERE tenant = :caller_tenant"
    for lines, message in {
        ("UPDATE orders SET id = 1",): "add writes = true",
        ("/* x */ WITH w AS (SELECT 1) delete FROM orders",): "add writes = true",
        (gone,): "add writes = true",
        (gone, "writes = true"): "must be a single INSERT",
        ("SELECT 1", "writes = true"): "must be a single INSERT",
        ("DROP TABLE orders", "writes = true"): "must be a single INSERT",
        ("DELETE FROM orders; COMMIT", "writes = true"): "must be a single INSERT",
        ("SELECT 1", "max_rows = 1"): "Add writes = true",
        ("SELECT :since",): "uses :since, but has no params.since",
        ("SELECT 1", "params.since = {}"): "its sql has no :since",
        ("SELECT :v", "params.v.pattern = '(?i)a'"): r"Write \(\?i:TEXT\)",
        ("SELECT :skip", "params.skip = {}"): "Rename it",
        ("SELECT :v", "params.v.type = 'array'"): r"Use it as IN \(:v\)",
        (own, "writes = true", "params.caller_tenant = {}"): "lets the model choose",
    }.items():
        with pytest.raises(SetupError, match=message):
            async with open_shop(query("wrong", *lines)):
                pass


@pytest.mark.parametrize("kind", MYSQL_KINDS)
async def test_a_table_that_cannot_roll_back_is_not_written(database, open_shop):
    database.run("ALTER TABLE orders ENGINE = MyISAM")
    with pytest.raises(SetupError, match="changes orders, whose storage engine cannot roll back"):
        async with open_shop(CANCEL):
            pass


async def test_an_integer_may_be_sent_with_a_decimal_point(open_shop):
    ids = "params.ids = { type = 'array', items = 'integer' }"
    sql = "SELECT id, :most FROM orders WHERE id IN (:ids) ORDER BY id LIMIT :most"
    async with open_shop(query("first", sql, ids, "params.most.type = 'integer'")) as shop:
        result = await shop.call("first", ids=[1.0, 2], most=1.0)
        assert '"rows":[[1,1]]' in result.text


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_a_parameter_in_quotes_stops_the_start(open_shop):
    for settings, message in {
        query("a", "SELECT 1 FROM orders WHERE tenant <> ':caller_tenant'"): "in quotes",
        query("a", "SELECT 1 FROM orders WHERE tenant LIKE '%:caller_name%'"): "in quotes",
        query("a", "SELECT 1 WHERE 'a' LIKE '%:word%'", "params.word = {}"): "outside quotes",
        "filters.orders = \"tenant NOT LIKE ':caller_tenant%'\"": "in quotes",
    }.items():
        with pytest.raises(SetupError, match=message):
            async with open_shop(settings):
                pass
    async with open_shop(query("a", r"SELECT '\:caller_name'")) as shop:
        assert (await shop.data("a"))["rows"] == [[":caller_name"]]


@pytest.mark.parametrize("kind", [POSTGRES])
async def test_errors_of_postgresql_name_their_fix(database, open_shop):
    database.run("CREATE TABLE tags (name varchar(9))")
    sql = "INSERT INTO tags SELECT :tag WHERE NOT EXISTS (SELECT FROM tags WHERE name = :tag)"
    more = ["params.tag = {}", "writes = true"]
    typed = query("typed", sql.replace(":tag", ":tag::text"), *more)
    async with open_shop(query("add", sql, *more) + typed) as shop:
        assert "as in :name::text" in await shop.error("add", tag="new")
        assert await shop.data("typed", tag="new") == {"rows_changed": 1}
        assert '"tags.name"' in await shop.refusal("SELECT nme FROM tags")
        assert "explicit type casts" in await shop.refusal("SELECT round(1::float, 2)")
