"""What goes on the wire for each style, place and kind of body."""

import json
from urllib.parse import unquote

import pytest

from ferrule import ToolError

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
VALUES = ["a b", [1, "x,y"], {"k": 1, "m": True}]
FILE = {"filename": "a.txt", "text": "hi"}


def body(kind, schema=None, **more):
    return {"requestBody": {"required": True, "content": {kind: {"schema": schema, **more}}}}


@pytest.mark.parametrize(
    ("place", "style", "explode", "expected"),
    [
        ("path", None, None, ["a%20b", "1,x%2Cy", "k,1,m,true"]),
        ("path", "simple", True, ["a%20b", "1,x%2Cy", "k=1,m=true"]),
        ("path", "label", None, [".a%20b", ".1,x%2Cy", ".k,1,m,true"]),
        ("path", "label", True, [".a%20b", ".1.x%2Cy", ".k=1.m=true"]),
        ("path", "matrix", None, [";v=a%20b", ";v=1,x%2Cy", ";v=k,1,m,true"]),
        ("path", "matrix", True, [";v=a%20b", ";v=1;v=x%2Cy", ";k=1;m=true"]),
        ("query", None, None, ["v=a%20b", "v=1&v=x%2Cy", "k=1&m=true"]),
        ("query", "form", False, ["v=a%20b", "v=1,x%2Cy", "v=k,1,m,true"]),
        ("query", "spaceDelimited", None, ["v=a%20b", "v=1%20x%2Cy", "v=k%201%20m%20true"]),
        ("query", "pipeDelimited", None, ["v=a%20b", "v=1%7Cx%2Cy", "v=k%7C1%7Cm%7Ctrue"]),
        (
            "query",
            "deepObject",
            None,
            ["v=a%20b", "v%5B0%5D=1&v%5B1%5D=x%2Cy", "v%5Bk%5D=1&v%5Bm%5D=true"],
        ),
        ("header", None, None, ["a b", "1,x,y", "k,1,m,true"]),
        ("header", "simple", True, ["a b", "1,x,y", "k=1,m=true"]),
        ("cookie", None, None, ["v=a%20b", "v=1; v=x%2Cy", "k=1; m=true"]),
        ("cookie", "form", False, ["v=a%20b", "v=1,x%2Cy", "v=k,1,m,true"]),
    ],
)
async def test_each_style_in_each_place(one_tool, place, style, explode, expected):
    given = {"name": "v", "in": place, "style": style, "explode": explode}
    parameter = {key: value for key, value in given.items() if value is not None}
    async with one_tool({"parameters": [parameter]}, "/{v}" if place == "path" else "/") as client:
        sent = [await client.echo(v=value) for value in VALUES]
    read = {
        "path": lambda seen: seen["path"][1:],
        "query": lambda seen: seen["query"],
        "header": lambda seen: seen["headers"]["v"],
        "cookie": lambda seen: seen["headers"]["cookie"],
    }
    assert [read[place](seen) for seen in sent] == expected


async def test_content_and_reserved_characters(one_tool, caplog):
    as_json = {"application/json": {"schema": {"type": "object"}}}
    parameters = [
        {"name": "where", "in": "query", "content": as_json},
        {"name": "X-Arg", "in": "header", "content": as_json},
        {"name": "to", "in": "query", "allowReserved": True},
        {"name": "action", "in": "query"},
    ]
    async with one_tool({"parameters": parameters}, "/x?action=go#2") as client:
        seen = await client.echo(where={"a": 1}, to="a/b:c%20%&k=#", **{"X-Arg": {"b": [2]}})
    assert seen["query"] == "where=%7B%22a%22%3A1%7D&to=a/b:c%20%25%26k=%23&action=go"
    assert (seen["path"], seen["headers"]["x-arg"]) == ("/x", '{"b":[2]}')
    assert "'action', since the URL already has one" in caplog.text


async def test_no_style_lets_a_value_leave_its_place(one_tool):
    parameters = [
        {"name": "v", "in": "path", "style": "label", "explode": True},
        {"name": "filter", "in": "query"},
        {"name": "tenant", "in": "query"},
        {"name": "h", "in": "header"},
        {"name": "c", "in": "cookie"},
    ]
    ours = 'query.key = "k"\nheaders.cookie = "id=ours"'
    async with one_tool({"parameters": parameters}, "/{v}", ours) as client:
        seen = await client.echo(
            v=1, filter={"KEY": "x", "key[]": "x", "a&b": 1}, c={"ID": "x", "a; id": 1}
        )
        assert (seen["query"], seen["headers"]["cookie"]) == (
            "a%26b=1&key=k",
            "id=ours; a%3B%20id=1",
        )
        for bad, complaint in [
            ({"v": ["", ""]}, "only dots"),
            ({"v": {"a": "/"}}, "one path segment"),
            ({"v": None}, "cannot be null"),
            ({"filter": {"tenant": "b"}}, "another argument"),
            ({"h": {"a": "\r\nHost: b"}}, "one line"),
        ]:
            with pytest.raises(ToolError, match=complaint):
                await client.echo(**{"v": 1} | bad)


@pytest.mark.parametrize("kind", [FORM, f"{FORM}; charset=utf-8", MULTIPART])
async def test_a_form_follows_its_encoding(one_tool, kind):
    encoding = {
        "items": {"style": "deepObject", "explode": True},
        "ids": {"explode": False},
        "flat": {"style": "form"},
        "list": {"contentType": "application/json"},
    }
    value = {
        "items": [{"price": "p", "tax": ["t"]}],
        "ids": [1, 2],
        "flat": {"a": "甲 +&"},
        "list": [1],
        "plain": {"b": 1},
        "many": [True, 2],
        "none": None,
    }
    async with one_tool(body(kind, {"type": "object"}, encoding=encoding)) as client:
        assert (await client.echo(body=value))["form"] == [
            ["items[0][price]", "p"],
            ["items[0][tax][0]", "t"],
            ["ids", "1,2"],
            ["a", "甲 +&"],
            ["list", "[1]"],
            ["plain", '{"b":1}'],
            ["many", "true"],
            ["many", "2"],
        ]


@pytest.mark.parametrize(
    ("kind", "schema", "value", "sent_as", "sent"),
    [
        ("*/*", {"type": "object"}, {"a": 1}, "application/json", b'{"a":1}'),
        ("*/*", {"type": "string"}, "hi", "text/plain", b"hi"),
        ("*/*", {"format": "binary"}, {"base64": "AP8="}, "application/octet-stream", b"\0\xff"),
        ("image/png", None, {"base64": "AP8="}, "image/png", b"\0\xff"),
        ("image/*", None, {"text": "", "content_type": "image/gif"}, "image/gif", b""),
        ("text/csv", None, "甲", "text/csv; charset=utf-8", "甲".encode()),
        ("text/plain;charset=GBK", None, "甲", "text/plain;charset=GBK", "甲".encode("gbk")),
        ("text/json;charset=GBK", None, "甲", "text/json; charset=utf-8", '"甲"'.encode()),
        ("application/xml", {"type": "object"}, "<a/>", "application/xml", b"<a/>"),
        ("application/*+json", {"type": ["object", "null"]}, None, "application/json", b"null"),
        ("application/x-ndjson", None, [{"a": 1}, 2], "application/x-ndjson", b'{"a":1}\n2\n'),
    ],
)
async def test_other_bodies(one_tool, kind, schema, value, sent_as, sent):
    async with one_tool(body(kind, schema)) as client:
        seen = await client.echo(body=value)
    assert (seen["headers"]["content-type"], seen["body"].encode("latin-1")) == (sent_as, sent)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "format": "binary"},
        {"type": "string", "contentMediaType": "image/png"},
        {"type": "string", "contentEncoding": "binary"},
        {"anyOf": [{"type": "string", "format": "binary"}, {"type": "null"}]},
        {},
    ],
)
async def test_files_beside_a_json_body_make_it_a_multipart_form(one_tool, schema):
    content = {
        "application/json": {"schema": {"type": "object"}},
        MULTIPART: {"schema": {"allOf": [{"properties": {"photo": schema}}]}},
    }
    configured = 'headers.Content-Type = "application/json"'
    async with one_tool({"requestBody": {"content": content}}, more=configured) as client:
        assert json.loads((await client.echo(body={"a": 1}, files={}))["body"]) == {"a": 1}
        seen = await client.echo(body={"a": 1}, files={"photo": FILE})
        assert seen["form"] == [["a", "1"], ["photo", ["a.txt", "hi"]]]
        with pytest.raises(ToolError, match="The files are: photo"):
            await client.echo(files={"a": FILE})


async def test_arguments_keep_the_names_of_the_first_release(one_tool):
    places = [("id", "cookie"), ("id", "path"), ("id[]", "query"), ("$id", "query")]
    parameters = [{"name": name, "in": place} for name, place in [*places, ("body", "cookie")]]
    async with one_tool({"parameters": parameters} | body("application/json"), "/{id}") as client:
        seen = await client.echo(id=1, id_query=2, id_query_2=3, id_cookie=4, body=5, body_cookie=6)
    assert (seen["path"], seen["query"], seen["body"]) == ("/1", "%24id=2&id%5B%5D=3", "5")
    assert seen["headers"]["cookie"] == "id=4; body=6"


@pytest.mark.parametrize("space", ["\u3000", "\u00a0", "\u202f"])
async def test_a_name_may_hold_any_kind_of_space(one_tool, space):
    name = f"年报{space}1.txt"
    operation = body(MULTIPART, {"properties": {"file": {"format": "binary"}}})
    async with one_tool(operation | {"parameters": [{"name": "p", "in": "path"}]}, "/{p}") as a:
        seen = await a.echo(p=name, body={"file": {"filename": name, "text": "hi"}})
    assert (unquote(seen["path"]), seen["form"]) == (f"/{name}", [["file", [name, "hi"]]])


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("/Patient/$match", "/Patient/$match"),
        ("/Users('me')/a+b", "/Users('me')/a+b"),
        ("/my%20files/a%2Fb", "/my%20files/a%2Fb"),
        ("/my files/100%/单", "/my%20files/100%25/%E5%8D%95"),
    ],
)
async def test_a_path_is_sent_as_the_description_spells_it(one_tool, path, sent):
    async with one_tool({}, path) as client:
        assert (await client.echo())["path"] == sent
