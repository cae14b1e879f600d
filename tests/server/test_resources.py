import random
from urllib.parse import quote

import pytest

from ferrule import Image, Resource, ToolError
from ferrule.wire.templates import Template

from support.direct import respond, result


def read(server, uri):
    return result(server, "resources/read", {"uri": uri})["contents"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("hi", {"mimeType": "text/plain", "text": "hi"}),
        ("", {"mimeType": "text/plain", "text": ""}),
        ([1], {"mimeType": "application/json", "text": "[1]"}),
        (b"a", {"mimeType": "application/octet-stream", "blob": "YQ=="}),
        (Image(b"a"), {"mimeType": "image/png", "blob": "YQ=="}),
        ([Resource("a://part", "x")], {"uri": "a://part", "mimeType": "text/plain", "text": "x"}),
    ],
)
def test_contents(server, value, expected):
    server.resource("a://b")(lambda: value)
    assert read(server, "a://b") == [{"uri": "a://b", **expected}]


def test_fixed_and_templated_are_listed_apart_and_fixed_wins(server):
    @server.resource("orders://{id}{?full}", mime_type="text/csv")
    async def order(id: int, full: bool = False) -> str:
        """One order."""
        return repr((id, full))

    server.resource("orders://latest", name="latest", cache_ttl=2, cache_scope="public")(
        lambda: "new"
    )
    assert result(server, "resources/list")["resources"] == [
        {"uri": "orders://latest", "name": "latest"}
    ]
    assert result(server, "resources/templates/list")["resourceTemplates"] == [
        {
            "uriTemplate": "orders://{id}{?full}",
            "name": "order",
            "description": "One order.",
            "mimeType": "text/csv",
        }
    ]
    assert read(server, "orders://7?full=true")[0]["text"] == "(7, True)"
    latest = result(server, "resources/read", {"uri": "orders://latest"})
    assert (latest["contents"][0]["text"], latest["ttlMs"], latest["cacheScope"]) == (
        "new",
        2000,
        "public",
    )


@pytest.mark.parametrize("uri", ["other://1", "orders://x", "orders://0", "orders://1/2"])
def test_not_found_names_the_uri(server, uri):
    @server.resource("orders://{id}")
    def order(id: int):
        return None

    error = respond(server, "resources/read", {"uri": uri})["error"]
    assert (error["code"], error["data"]) == (-32602, {"uri": uri})


def test_a_tool_error_keeps_its_text(server):
    @server.resource("a://b")
    def closed():
        raise ToolError("Closed today.")

    assert (
        respond(server, "resources/read", {"uri": "a://b"})["error"]["message"] == "Closed today."
    )


@pytest.mark.parametrize(
    ("uri", "fn", "complaint"),
    [
        ("a://{x}", lambda: 1, "no parameter"),
        ("a://b", lambda x: 1, "'x' is required, but its URI can lack it"),
        ("a://{#x}", lambda x: 1, "unknown"),
        ("a://{x", lambda x: 1, "braces"),
        ("plain", lambda: 1, "scheme"),
    ],
)
def test_a_mistake_fails_at_registration(server, uri, fn, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        server.resource(uri)(fn)


@pytest.mark.parametrize(
    ("template", "uri", "values"),
    [
        ("f://{name}.md", "f://a.b.md", {"name": "a.b"}),
        ("f://{+path}", "f://a/b c", {"path": "a/b c"}),
        ("f://{path*}/meta/{id}", "f://a/b/meta/1", {"path": "a/b", "id": "1"}),
        ("f://订单/{id}", "f://%E8%AE%A2%e5%8d%95/%E7%94%B2", {"id": "甲"}),
        ("f://{+folder}/{name}", "f://a/b/c.txt", {"folder": "a/b", "name": "c.txt"}),
        ("f://{+path}", "f://a/../b", None),
        ("f://{name}", "f://..%2Fb", None),
        ("f://{a}-{b}-{c}!", "f://" + "-" * 8000, None),
    ],
    ids=range(8),
)
def test_matching(template, uri, values):
    assert Template(template).match(uri) == values


def test_matching_undoes_expansion():
    chance, template = random.Random(1), Template("x://{a}/v/{b}{?c}")
    for _ in range(500):
        a, b, c = (
            "".join(chance.choices("aZ0 /?#%&=+-中\n", k=chance.randint(1, 8))) for _ in "abc"
        )
        uri = f"x://{quote(a, '')}/v/{quote(b, '')}?c={quote(c, '')}"
        assert template.match(uri) == {"a": a, "b": b, "c": c}
