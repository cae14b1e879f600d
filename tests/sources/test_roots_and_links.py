import asyncio
import random
from urllib.parse import quote

import pytest

from ferrule import ToolError
from ferrule.core.errors import SetupError
from ferrule.sources.files import links

from support.processes import IS_WINDOWS

ROOTS = '[files]\nroots = { wiki = "pages", api = "code/docs" }\n'
SECTIONS = {
    "install": "## Install\nfirst\n",
    "install-1": "## Install\nsecond\n",
    "whats-new-in-v20": "## What's *new* in [`v2.0`](/new.md)?\nnews\n",
    "自增-id": "## 自增 ID\n主键\n",
    "own": "## Named {#own}\nby id\n",
}


@pytest.fixture(autouse=True)
def _files(tmp_path):
    for name, text in {
        "pages/guide.md": "".join(SECTIONS.values()),
        "pages/C#.md": "sharp",
        "pages/公开/a b.md": "# Open\nrefund",
        "code/docs/orders.md": "refund",
        "code/secret.md": "refund",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    if IS_WINDOWS:  # A user may make no links there.
        (tmp_path / "code/docs/same.md").write_text("refund")
        return
    (tmp_path / "code/docs/out.md").symlink_to("../secret.md")
    (tmp_path / "code/docs/same.md").symlink_to("orders.md")


def role(rule):
    return f"""
        [auth.stdio]
        roles = ["member"]
        [roles.member]
        tools = ["*"]
        arguments.read_markdown.path = {rule}
    """


async def test_several_roots_are_top_folders(serve, tmp_path):
    changes = asyncio.Queue()
    async with serve(ROOTS, on_change=lambda *change: changes.put_nowait(change)) as client:
        assert await client.use("list_dir") == "[DIR] api\n[DIR] wiki"
        assert (
            await client.use("list_dir", path="api") == "[FILE] api/orders.md\n[FILE] api/same.md"
        )
        for path in "api/same.md", "/api/orders.md", "orders":
            assert await client.use("read_markdown", path=path) == "refund"
        for path in "api/out.md", "api/../secret.md", "code/secret.md", "api", "/":
            with pytest.raises(ToolError, match="relative to the served folder"):
                await client.use("read_markdown", path=path)
        assert (await client.use("search", query="refund")).count("refund") == 3
        found = (await client.call_tool("find_passages", {"query": "refund"})).data["passages"]
        copies = {"api/same.md"} if IS_WINDOWS else set()
        assert {one["path"] for one in found} == {"api/orders.md", "wiki/公开/a b.md"} | copies
        assert await client.complete("summarize", "path", "ord") == ["api/orders.md"]
        assert len(await client.list_resources()) == 5
        assert (await client.read_resource("files:///api/orders.md")).text == "refund"
        await client.subscribe("files:///api/orders.md")
        (tmp_path / "code/docs/orders.md").write_text("Changed")
        assert await changes.get() == ("resource", "files:///api/orders.md")


@pytest.mark.parametrize("more", ['folders = ["wiki/公开"]', role('{ under = ["wiki/公开"] }')])
async def test_rules_and_folders_name_the_root(serve, more):
    async with serve(ROOTS + more) as client:
        assert await client.use("list_dir") == "[DIR] wiki"
        assert await client.use("search", query="refund") == "wiki/公开/a b.md:2: refund"


async def test_a_tenant_sees_the_shared_roots_and_its_own(serve):
    config = 'files.roots = { wiki = "pages", own = "code/{tenant}" }\nauth.stdio.tenant = '
    for tenant, listing in ("docs", "[DIR] own\n[DIR] wiki"), ("other", "[DIR] wiki"):
        async with serve(f'{config}"{tenant}"') as client:
            assert await client.use("list_dir") == listing


async def test_a_tenants_root_appears_once_its_folder_is_made(serve, tmp_path):
    config = 'files.roots = { wiki = "pages", own = "code/{tenant}" }\nauth.stdio.tenant = "new"'
    async with serve(config) as client:
        assert await client.use("list_dir") == "[DIR] wiki"
        (tmp_path / "code/new").mkdir()
        assert await client.use("list_dir") == "[DIR] own\n[DIR] wiki"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (ROOTS + 'root = "pages"', "exclude each other"),
        (ROOTS + 'folders = ["docs"]', "Begin it with a name in roots"),
        (ROOTS + 'folders = ["api/gone"]', "gone is not a folder"),
        ('files.roots = { "a/b" = "pages" }', "without a slash"),
        ('files.roots = { ".." = "pages" }', "leading dot"),
        ('files.roots = { a = "gone" }', "gone is not a folder"),
        ("files.hidden = true", "root is missing"),
    ],
)
async def test_a_mistake_in_roots_stops_the_start(serve, config, message):
    with pytest.raises(SetupError, match=message):
        async with serve(config):
            pass


async def test_links_between_documents_are_read(serve):
    async with serve('files.root = "pages"') as client:
        for anchor, section in SECTIONS.items():
            for path in f"guide.md#{anchor}", f"/guide.md#{quote(anchor)}":
                assert await client.use("read_markdown", path=path) == section
        for path in "/guide.md", "guide.md#":
            assert await client.use("read_markdown", path=path) == "".join(SECTIONS.values())
        assert await client.use("read_markdown", path="/C#.md") == "sharp"
        with pytest.raises(ToolError, match="No heading fits"):
            await client.use("read_markdown", path="guide.md#gone")
        for path in "/../code/secret.md", "/%2e%2e/code/secret.md", "//guide.md", "/a b.md":
            with pytest.raises(ToolError, match="not allowed"):
                await client.use("read_markdown", path=path)


async def test_a_link_from_the_top_needs_no_name_of_a_root(serve, tmp_path):
    async with serve(ROOTS) as client:
        assert await client.use("read_markdown", path="/guide.md#own") == SECTIONS["own"]
        (tmp_path / "code/docs/guide.md").write_text("Another")
        with pytest.raises(ToolError, match=r"one of: api/guide\.md, wiki/guide\.md"):
            await client.use("read_markdown", path="/guide.md")
    async with serve(ROOTS + role("{ pattern = '(api/)?guide[.]md' }")) as client:
        assert await client.use("read_markdown", path="/guide.md") == "Another"


@pytest.mark.parametrize("rule", ['{ under = ["公开"] }', "{ pattern = '公开/.*[.]md' }"])
async def test_a_rule_judges_the_file_that_a_link_names(serve, rule):
    async with serve('files.root = "pages"' + role(rule)) as client:
        for path in "/公开/a b.md#open", quote("/公开/a b.md"):
            assert await client.use("read_markdown", path=path) == "# Open\nrefund"
        for path in "/guide.md", "guide.md#/公开/a b.md", "/公开/%2e%2e/guide.md":
            with pytest.raises(ToolError, match=r"For this caller|not allowed"):
                await client.use("read_markdown", path=path)


@pytest.mark.parametrize("seed", range(10))
def test_any_anchor_survives_percent_encoding(seed):
    anchor = "".join(random.Random(seed).choices("a#%/ .md中?", k=12))
    link = links.Link.of(f"/C#/a.md#{quote(anchor)}", (".md",))
    assert link == ("C#/a.md", anchor, True)


def test_a_repeated_heading_never_takes_the_anchor_of_another():
    headings = ["Step 1", "Step", "Step", "Step 2"]
    anchors = ["step-1", "step", "step-2", "step-2-1"]
    assert [links.heading_for(one, headings) for one in anchors] == [0, 1, 2, 3]


def test_a_very_long_anchor_is_not_matched_loosely():
    found = [links.heading_for("a" + "\u0301" * count, ["A"]) for count in (1, 5000)]
    assert found == [0, None]
