"""Searching what a server lists."""

import pytest

from ferrule.client.results import Item
from ferrule.inspector.catalog import Catalog

SCHEMA = {"type": "object", "properties": {"courier": {}}}
CATALOG = Catalog(
    {
        "tool": [
            Item(name="refund", description="Pay an order back.", title="Money back"),
            Item(name="find_order", description="按订单号查询物流信息。", inputSchema=SCHEMA),
            Item(name="order", annotations={"readOnlyHint": True, "destructiveHint": True}),
        ],
        "resource": [Item(name="policy", uri="shop://order-policy")],
        "prompt": [Item(name="apology", description="为订单延误道歉")],
    }
)


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("  ", ["refund", "find_order", "order", "policy", "apology"]),
        ("order", ["order", "find_order", "refund", "policy"]),
        ("ＯＲＤＥＲ　pay", ["refund"]),
        ("订单", ["find_order", "apology"]),
        ("物流 订单", ["find_order"]),
        ("courier", ["find_order"]),
        ("money", ["refund"]),
        ("read-only", ["order"]),
        ("destructive", []),
        (".*", []),
    ],
)
def test_search(query, names):
    assert [entry.name for entry in CATALOG.search(query)] == names


def test_search_in_one_kind():
    assert [entry.name for entry in CATALOG.search("订单", ["prompt"])] == ["apology"]


def test_only_tools_cost_tokens():
    costs = {entry.kind for entry in CATALOG.entries.values() if entry.tokens}
    assert costs == {"tool"}
    assert CATALOG.tokens > CATALOG.entries["tool:1:find_order"].tokens > 20


def test_a_faulty_list_loses_no_item():
    odd = Item(name=7, title=[], description={"a": 1}, annotations="x", inputSchema=[])
    catalog = Catalog({"tool": [Item(name="twice"), Item(name="twice"), Item(), odd]})
    assert [entry.name for entry in catalog.search("")] == ["twice", "twice", "?", "7"]
