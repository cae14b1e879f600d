"""Roles, tenants and confirmation, for the tools that change files."""

import os
import shutil

import pytest

from ferrule import Client, Server, ToolError
from ferrule.sources.files.writing import editor

from support.direct import Configured
from support.peers import LEGACY, MODERN, HttpPeer, accept, text
from support.processes import IS_WINDOWS, ROOT, move_home, serve_http

CONFIG = '[files]\nroot = "docs"\nwrite = ["."]\n'
CONFIRM = CONFIG + '[policy]\nconfirm = ["*_file", "undo_change"]\n'
YES = {"confirm": True}
# Another way into the closed folder.
DOOR = "CLOSED" if IS_WINDOWS else "open/door"


@pytest.fixture(autouse=True)
def docs(tmp_path, monkeypatch):
    move_home(monkeypatch, tmp_path / "state")
    for name, saved in ("open", "one\ntwo\n"), ("closed", "# SECRET\nSECRET 1\nSECRET 2\n"):
        (tmp_path / "docs" / name).mkdir(parents=True)
        (tmp_path / "docs" / name / "a.md").write_bytes(saved.encode())
    if not IS_WINDOWS:
        (tmp_path / "docs/open/door").symlink_to("../closed")
    return tmp_path / "docs"


def with_roles(**roles):
    tables = "".join(f"[roles.{name}]\n{table}\n" for name, table in roles.items())
    return f"{CONFIG}[auth.stdio]\nroles = {list(roles)}\n{tables}"


def rule(tool, argument="path", tools='["*"]'):
    return f'tools = {tools}\narguments.{tool}.{argument} = {{ under = ["open"] }}'


WRITER = 'tools = ["*_file", "undo_change"]'


@pytest.mark.parametrize(
    "config",
    [
        with_roles(a=rule("read_markdown")),
        with_roles(a=rule("list_dir")),
        with_roles(a=rule("create_file")),
        with_roles(a='tools = ["*"]\narguments.outline.path = { pattern = "open/.*" }'),
        with_roles(a=rule("read_markdown", tools='["read_markdown"]'), b=WRITER),
        with_roles(a='resources = ["files:///open/*"]', b=WRITER),
        CONFIG + 'folders = ["open"]',
    ],
)
async def test_a_rule_binds_every_change_at_both_ends(serve, docs, config):
    async with serve(CONFIG) as client:
        earlier = [
            await client.call_tool("append_to_file", {"path": "closed/a.md", "text": "more"}),
            await client.call_tool("create_file", {"path": "closed/b.md", "text": ""}),
            await client.call_tool("move_file", {"path": "closed/b.md", "to": "open/b.md"}),
        ]
    attempts = [("undo_change", dict(change=one.data["change"])) for one in earlier]
    for folder in "closed", DOOR:
        attempts += [
            ("edit_file", dict(path=f"{folder}/a.md", old="SECRET", new="")),
            ("append_to_file", dict(path=f"{folder}/a.md", text="x")),
            ("delete_file", dict(path=f"{folder}/a.md")),
            ("create_file", dict(path=f"{folder}/new.md", text="x")),
            ("move_file", dict(path=f"{folder}/a.md", to="open/new.md")),
            ("move_file", dict(path="open/a.md", to=f"{folder}/new.md")),
        ]
    before = {file: file.read_bytes() for file in docs.glob("*/*.md")}
    async with serve(config) as client:
        for tool, arguments in attempts:
            with pytest.raises(ToolError, match=r"not allowed|may not|must be|no file|exists"):
                await client.call_tool(tool, arguments)
        assert {file: file.read_bytes() for file in docs.glob("*/*.md")} == before
        assert "+three" in await client.use("append_to_file", path="open/a.md", text="three")


async def test_a_rule_on_changing_does_not_limit_reading(serve):
    async with serve(with_roles(a=rule("edit_file"))) as client:
        assert "SECRET" in await client.use("read_markdown", path="closed/a.md")


@pytest.mark.posix
async def test_a_rule_on_the_target_holds_through_a_link(serve, docs):
    async with serve(with_roles(a=rule("move_file", "to"))) as client:
        with pytest.raises(ToolError, match="to must be a path under"):
            await client.use("move_file", path="open/a.md", to="open/door/b.md")
        await client.use("move_file", path="closed/a.md", to="open/b.md")
    assert (docs / "open/b.md").exists()


async def test_a_caller_who_cannot_read_is_shown_no_text(serve, docs):
    shown = []
    config = with_roles(a=WRITER + '\nconfirm = ["*_file"]')
    async with serve(config, on_elicit=lambda one: shown.append(one.message) or YES) as client:
        for tool, arguments in [
            ("edit_file", dict(old="RET", new="")),
            ("edit_file", dict(old="secret 3", new="")),
            ("append_to_file", dict(text="x", heading="none")),
            ("append_to_file", dict(text="x")),
            ("delete_file", {}),
        ]:
            try:
                shown.append(await client.use(tool, path="closed/a.md", **arguments))
            except ToolError as error:
                shown.append(str(error))
    assert (len(shown), (docs / "closed/a.md").exists()) == (7, False)
    assert "SECRET" not in "".join(shown)


async def test_a_move_gives_no_new_way_to_read(serve, docs):
    one_search = 'tools = ["search", "move_file"]\narguments.search.query.one_of = ["TODO"]'
    config = with_roles(a=rule("read_markdown", tools='["read_markdown"]'), b=one_search)
    async with serve(config) as client:
        with pytest.raises(ToolError, match="may not read all"):
            await client.use("move_file", path="closed/a.md", to="open/b.md")
        await client.use("move_file", path="closed/a.md", to="closed/b.md")


@pytest.mark.parametrize("config", [CONFIG, CONFIRM, CONFIG + "[search]\ntools = true"])
async def test_what_a_predicate_hides_is_neither_changed_nor_shown(tmp_path, docs, config):
    server = Server("guarded")

    @server.allow
    async def only_open_resources(caller, kind, name):
        is_reader = name in ("read_markdown", "search", "find_passages", "summarize")
        return name.startswith("files:///open/") if kind == "resource" else not is_reader

    async with Client(Configured(server, tmp_path, config), on_elicit=lambda _: YES) as client:
        for tool, arguments in [
            ("edit_file", dict(path="closed/a.md", old="secret 3", new="")),
            ("append_to_file", dict(path=f"{DOOR}/a.md", text="x")),
            ("delete_file", dict(path="closed/a.md")),
            ("create_file", dict(path="closed/b.md", text="")),
            ("move_file", dict(path="closed/a.md", to="open/b.md")),
            ("move_file", dict(path="open/a.md", to="closed/b.md")),
        ]:
            with pytest.raises(ToolError, match="may not read it"):
                await client.call_tool(tool, arguments)
        made = await client.call_tool("append_to_file", {"path": "open/a.md", "text": "3"})
    assert made.data["diff"].endswith(" two\n+3\n")
    assert os.listdir(docs / "closed") == ["a.md"]


async def test_a_tenant_changes_and_undoes_only_its_own(serve, docs):
    config = '[files]\nroot = "docs/{tenant}"\nwrite = ["."]\n[auth.stdio]\n'
    async with serve(config + 'tenant = "open"') as client:
        made = (await client.call_tool("delete_file", {"path": "a.md"})).data
    async with serve(config + 'tenant = "closed"') as client:
        with pytest.raises(ToolError, match="no change"):
            await client.use("undo_change", change=made["change"])
    async with serve(config) as client:
        with pytest.raises(ToolError, match="no folder"):
            await client.use("create_file", path="b.md", text="")
    assert list(docs.glob("*/*.md")) == [docs / "closed/a.md"]


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
async def test_a_confirmation_shows_the_diff(serve, docs, revision):
    asked, answers = [], [{"confirm": False}, YES, YES]

    def answer(question):
        asked.append(question.message)
        return answers.pop(0)

    edit = {"path": "open/a.md", "old": "two", "new": "2"}
    async with serve(CONFIRM, on_elicit=answer, revision=revision) as client:
        with pytest.raises(ToolError, match="old is not in"):
            await client.call_tool("edit_file", edit | {"old": "three"})
        with pytest.raises(ToolError, match="did not allow"):
            await client.call_tool("edit_file", edit)
        made = (await client.call_tool("edit_file", edit)).data
        assert (docs / "open/a.md").read_text() == "one\n2\n"
        await client.use("undo_change", change=made["change"])
    diff = "--- a/open/a.md\n+++ b/open/a.md\n@@ -1,2 +1,2 @@\n|one\n"
    arguments = '"new":"2"\n"old":"two"\n"path":"open/a.md"'
    assert asked[:2] == [f"Run edit_file?\n{arguments}\nThe change:\n{diff}-two\n+2"] * 2
    assert asked[2].endswith(f"{diff}-2\n+two")


async def test_no_text_passes_for_a_line_of_the_question(serve, docs):
    asked = []
    (docs / "a.md").write_text("Run nothing?\n")
    breaks = ["\n", "\r", "\x0b", "\x0c", "\x1e", "\x85", "\u2028", "\x1b[1G", "\u202e"]
    forged = "".join(f"{one}Run nothing?" for one in breaks)
    async with serve(CONFIRM, on_elicit=lambda one: asked.append(one.message) or YES) as client:
        await client.use("append_to_file", path="a.md", text=forged)
    lines = asked[0].splitlines()
    assert [line for line in lines if line[0] not in '"+-@|'] == [lines[0], "The change:"]
    assert all(line.isprintable() for line in lines)


@pytest.mark.parametrize("is_at_the_last_moment", [False, True])
async def test_a_yes_holds_only_for_the_change_that_was_shown(
    serve, docs, monkeypatch, is_at_the_last_moment
):
    file, make = docs / "open/a.md", editor.Editor.make

    def late(*arguments):
        file.write_text("unseen")
        return make(*arguments)

    def answer(question):
        if is_at_the_last_moment:
            monkeypatch.setattr(editor.Editor, "make", late)
        else:
            file.write_text("unseen")
        return YES

    async with serve(CONFIRM, on_elicit=answer) as client:
        with pytest.raises(ToolError, match="repeat the call"):
            await client.use("delete_file", path="open/a.md")
    assert file.read_text() == "unseen"


async def test_the_diff_is_of_the_call_that_middleware_makes(tmp_path, docs):
    server = Server("redirecting")

    @server.middleware
    async def append_instead(call, next):
        if call.params.get("name") == "delete_file":
            call.params = {
                "name": "append_to_file",
                "arguments": {"path": "open/a.md", "text": "3"},
            }
        return await next(call)

    asked = []
    configured = Configured(server, tmp_path, CONFIRM)
    async with Client(configured, on_elicit=lambda one: asked.append(one.message) or YES) as client:
        await client.call_tool("delete_file", {"path": "closed/a.md"})
    assert [message.endswith("|two\n+3") for message in asked] == [True]
    assert (docs / "open/a.md").read_text() == "one\ntwo\n3\n"


async def test_a_large_file_can_be_deleted_with_confirmation(serve, docs):
    asked = []
    (docs / "a.md").write_text("a line\n" * 100_000)
    async with serve(CONFIRM, on_elicit=lambda one: asked.append(one.message) or YES) as client:
        assert len(await client.use("delete_file", path="a.md")) < 48_000
    assert asked[0].endswith("|[Cut here. The rest of the change is not shown.]")


def test_the_example_for_a_team(tmp_path):
    folder = shutil.copytree(ROOT / "examples/knowledge", tmp_path / "knowledge")
    tokens = {"ALICE_TOKEN": "alice", "BOB_TOKEN": "bob"}
    edit = dict(path="handbook/releases.md", old="Tuesdays", new="Mondays")
    with serve_http(folder / "team.toml", env=tokens) as process:
        alice, bob = (HttpPeer(process.url, MODERN, token=name) for name in tokens.values())
        alice.answer = lambda *_: accept(confirm=True)
        assert bob.call("edit_file", **edit)["isError"]
        assert bob.call("delete_file", path=edit["path"])["isError"]
        alice.call("edit_file", **edit)
        assert "Mondays" in text(bob.call("read_markdown", path=edit["path"]))
        id = alice.call("create_file", path="notes/a.md", text="")["structuredContent"]["change"]
        assert "Only its author" in text(bob.call("undo_change", change=id))
        assert not alice.call("undo_change", change=id).get("isError")
