"""Tools made from a FastAPI app's own description, whose requests that app checks."""

import base64
import hashlib
import json

import pytest

from ferrule import SetupError, ToolError

GET = "desk_get_ticket_tickets_id_get"
ALL = 'operations = ["GET *", "POST *", "PUT *", "PATCH *"]\n'


async def names(serve, config):
    async with serve(config) as client:
        return sorted(tool.name for tool in await client.list_tools())


async def test_tags_narrow_what_is_allowed_and_switch_nothing_on(serve, desk, caplog):
    assert await names(serve, desk + 'tags = ["tickets"]') == [GET]
    assert caplog.text == ""
    assert await names(serve, desk + ALL + 'tags = ["uploads"]') == ["desk_attach", "desk_note"]
    assert "'PATCH *' gives no tool" in caplog.text
    assert await names(serve, desk + 'tags = ["uploads"]') == []
    assert "The tag 'uploads' gives no tool" in caplog.text


async def test_a_named_tool_replaces_the_generated_one(serve, desk):
    config = """
    tags = ["tickets"]
    tools.get_ticket = { operation = "get_ticket_tickets__id__get", description = "Better." }
    tools.edit = { operation = "PATCH /tickets/{id}" }
    """
    async with serve(desk + config) as client:
        edit, get = sorted(await client.list_tools(), key=lambda tool: tool.name)
        assert (edit.name, edit.annotations.destructive_hint) == ("desk_edit", True)
        assert (get.name, get.description) == ("desk_get_ticket", "Better.")
        assert await client.use(get.name, id=7.0, fields=None) == '{"id":7,"fields":null}'


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ('tags = ["ticket"]', "Did you mean 'tickets'"),
        ('tools.a.operation = "chnage"', "Did you mean 'change'"),
        ('tools.a.operation = "POST *"', "matches 2 operations"),
        ('tools."a b".operation = "change"', "ASCII letters"),
        (f'tools.{"a" * 60}.operation = "change"', "longer than 64"),
        ('allow_slashes = ["pth"]', "Did you mean 'path'"),
        ("encode_slashes = true", "needs allow_slashes"),
    ],
)
async def test_a_mistake_fails_at_start(serve, desk, setting, complaint):
    with pytest.raises(SetupError, match=complaint):
        await names(serve, desk + setting)


async def test_a_change_waits_for_confirmation_and_claims_no_safety(serve, desk):
    questions = []

    def answer(question):
        questions.append(question.message)
        return {"confirm": len(questions) == 1}

    config = desk + 'operations = ["create"]\n[policy]\nconfirm = ["desk_create"]'
    async with serve(config, on_elicit=answer) as client:
        (tool,) = await client.list_tools()
        assert tool["annotations"] == {"readOnlyHint": False, "idempotentHint": False}
        body = {"title": "甲 & b", "tags": ["x", "y=z"]}
        assert (await client.use(tool.name, body=body)).startswith("甲 & b|x|y=z")
        with pytest.raises(ToolError, match="did not allow"):
            await client.use(tool.name, body=body)
    assert "甲 & b" in questions[0]


async def test_null_decimals_maps_and_deep_fields(serve, desk):
    async with serve(desk + 'operations = ["change"]') as client:
        (tool,) = await client.list_tools()
        fields = tool["inputSchema"]["properties"]["body"]["properties"]
        assert fields["lines"]["items"]["properties"]["ship_to"]["properties"]["city"] == {
            "type": "string",
            "pattern": "^[A-Z]",
            "examples": ["Oslo"],
        }
        assert fields["labels"]["additionalProperties"] == {"type": "integer"}
        assert await client.use(tool.name, id=1, body={"assignee": None}) == '{"assignee":null}'
        line = {"price": 19.99, "ship_to": {"city": "Oslo"}}
        assert "19.99" in await client.use(tool.name, id=1, body={"lines": [line]})
        for change, complaint in [
            ({"weight": 0.7}, "not a multiple of 0.5"),
            ({"ship_to": {}}, "'city' is a required"),
            ({"ship_to": {"city": "oslo"}}, "HTTP 422.*pattern"),
        ]:
            with pytest.raises(ToolError, match=complaint):
                await client.use(tool.name, id=1, body={"lines": [line | change]})


async def test_uploads_carry_their_content_and_never_read_a_file(serve, desk, tmp_path):
    data, secret = bytes(range(256)) * 5000, tmp_path / "secret"
    secret.write_text("private")
    file = {"filename": '报告 "1".pdf', "base64": base64.encodebytes(data).decode()}
    more = [{"filename": "a", "text": str(secret), "content_type": "text/x-a"}]
    async with serve(desk + ALL) as client:
        seen = await client.use("desk_attach", body={"file": file, "note": "甲", "more": more})
        assert json.loads(seen) == {
            "note": "甲",
            "files": [
                ["报告 %221%22.pdf", "application/pdf", hashlib.sha256(data).hexdigest()],
                ["a", "text/x-a", hashlib.sha256(bytes(secret)).hexdigest()],
            ],
        }
        for bad, complaint in [
            (str(secret), "is not of type 'object'"),
            ({"filename": "a", "path": str(secret)}, "No file is read"),
            ({"filename": "a", "text": "", "base64": ""}, "either text or base64"),
            ({"filename": "a", "base64": "no!"}, "not valid base64"),
            ({"filename": "../a", "text": ""}, "no folder"),
            ({"filename": "a\r\nX: 1", "text": ""}, "plain name"),
            ({"filename": "a", "text": "", "content_type": "a/b\r\nX: 1"}, "media type"),
        ]:
            with pytest.raises(ToolError, match=complaint):
                await client.use("desk_attach", body={"file": bad, "note": "n"})
        assert await client.use("desk_note", body='{"第一行"}\n2') == '{"第一行"}\n2'


async def test_calls_share_a_connection_and_no_cookie(serve, desk, helpdesk):
    # aiohttp's usual jar would ignore an IP address's cookies, but not those of a name.
    base = f'base_url = "{helpdesk.replace("127.0.0.1", "localhost")}"\n'
    async with serve(desk + base + 'headers.Cookie = "key=ours"') as client:
        first = json.loads(await client.use("desk_me", theme="YQ+/=="))
        second = json.loads(await client.use("desk_me", theme="a; key=theirs"))
    assert first["cookies"] == {"key": "ours", "theme": "YQ+/=="}
    assert second["cookies"] == {"key": "ours", "theme": "a%3B%20key=theirs"}
    assert first["port"] == second["port"]


async def test_slashes_only_where_allowed_and_dots_never(serve, desk):
    async with serve(desk) as client:
        with pytest.raises(ToolError, match="allow_slashes"):
            await client.use("desk_contents", path="src/app.py")
    desk += 'allow_slashes = ["path"]\n'
    async with serve(desk) as client:
        seen = await client.use("desk_contents", path="src/a b?.py")
        assert json.loads(seen) == ["src/a b?.py", "/contents/src/a%20b%3F.py"]
        for path in ("..", "a/../b", "a/..", "a/%2e%2e/b", "a/..;/b", "/a", "a//b", "a\\b", "./a"):
            with pytest.raises(ToolError, match="relative path"):
                await client.use("desk_contents", path=path)
        with pytest.raises(ToolError, match="one path segment"):
            await client.use("desk_reply", kind="a/b")
    async with serve(desk + "encode_slashes = true") as client:
        assert "/contents/src%2Fa.py" in await client.use("desk_contents", path="src/a.py")


async def test_files_come_back_whole_and_text_comes_back_as_text(serve, desk, helpdesk):
    async with serve(desk + 'query.key = "hunter2"') as client:

        async def reply(kind):
            return (await client.call_tool("desk_reply", {"kind": kind})).content

        (pdf,) = await reply("pdf")
        assert base64.b64decode(pdf.resource.blob).startswith(b"%PDF-1.4\n")
        assert pdf.resource.mime_type == "application/pdf"
        assert pdf.resource.uri == f"{helpdesk}/replies/pdf"
        sheet, name = await reply("sheet")
        assert (len(base64.b64decode(sheet.resource.blob)), "may.xls" in name.text) == (
            100_005,
            True,
        )
        assert len(base64.b64decode((await reply("mislabelled"))[0].resource.blob)) == 200_000
        assert [(await reply(kind))[0].type for kind in ("png", "sound")] == ["image", "audio"]
        assert "larger than 8 MiB" in (await reply("huge"))[0].text
        assert (await reply("unlabelled"))[0].text == "只是文字"
        for kind in (
            "utf-16",
            "utf-16-be",
            "utf-16-le",
            "utf-16-json",
            "bom",
            "gbk",
            "odd-charset",
        ):
            assert (await reply(kind))[0].text.strip('"') == "你好 hi", kind
        assert (await reply("low-byte-0"))[0].text == "一 hi"
        assert "not utf-8" in (await reply("no-charset"))[0].text


async def test_a_location_is_given_without_our_secrets(serve, desk):
    address = "Location: /tickets/7?key=[redacted]&view=full"
    async with serve(desk + ALL + 'query.key = "hunter2"') as client:
        quiet = await client.use("desk_create", body={"title": "quiet", "tags": ["a"]})
        loud = await client.call_tool("desk_create", {"body": {"title": "t", "tags": ["a"]}})
    assert quiet == f"HTTP 201, with no content. {address}"
    assert [block.text for block in loud.content] == ["t|a", address]
