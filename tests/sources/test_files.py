import asyncio
import os
import random
import re
import time
import tracemalloc

import pytest

from ferrule import ProtocolError, ToolError
from ferrule.sources.files import text as reading
from ferrule.sources.files.scanner import Scanner
from ferrule.sources.files.settings import Files
from ferrule.sources.files.tree import Tree

from support.processes import IS_WINDOWS

CONFIG = '[files]\nroot = "documents"\n'
NO_LINE = "No line contains that text. To search by words or by a question, use find_passages."
PLAN = "---\ntitle: x\n---\n# 计划\n```\n# not a heading\n```\n"
PLAN += "## 订单\n查询订单数据\n### Deep\nx\n\nRisks\n-----\nNone.\n"


@pytest.fixture(autouse=True)
def root(tmp_path):
    root = tmp_path / "documents"
    for name, content in {
        "documents/plan.md": PLAN,
        "documents/team/2026年 Café.MD": "Hello",
        "documents/team/a.md": "team",
        "documents/old/a.md": "old",
        "documents/.hidden/pay.md": "salary",
        "documents/pay.key": "salary",
        "documents-private/pay.md": "salary",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode())
    if IS_WINDOWS:  # A user may make no links there.
        (root / "link.md").write_text("team")
        return root
    (root / "out").symlink_to(tmp_path / "documents-private")
    (root / "out.md").symlink_to(tmp_path / "documents-private/pay.md")
    (root / "key.md").symlink_to(root / "pay.key")
    (root / "link.md").symlink_to(root / "team/a.md")
    os.mkfifo(root / "pipe.md")
    return root


async def test_listing_reading_and_outlining(serve):
    async with serve(CONFIG) as client:
        assert (
            await client.use("list_dir") == "[DIR] old\n[DIR] team\n[FILE] link.md\n[FILE] plan.md"
        )
        assert await client.use("read_markdown", path="plan.md") == PLAN
        assert await client.use("read_markdown", path="link.md") == "team"
        assert (
            await client.use("read_markdown", path="plan.md", start_line=8, end_line=9)
            == "## 订单\n查询订单数据\n"
        )
        assert (
            await client.use("read_markdown", path="plan.md", heading="## 订单")
            == "## 订单\n查询订单数据\n### Deep\nx\n\n"
        )
        assert (
            await client.use("outline", path="plan.md")
            == "4: # 计划\n8: ## 订单\n10: ### Deep\n13: ## Risks"
        )
        assert (
            await client.use("search", query="订单")
            == "plan.md:8: ## 订单\nplan.md:9: 查询订单数据"
        )
        assert (
            await client.use("search", query="hELLO", path="team") == "team/2026年 Café.MD:1: Hello"
        )
        assert (await client.get_prompt("summarize", {"path": "plan.md"})).text.startswith(PLAN)
        assert await client.complete("summarize", "path", "pl") == ["plan.md"]
        with pytest.raises(ToolError, match=r"No heading fits.*Risks \(line 13\)"):
            await client.use("read_markdown", path="plan.md", heading="not a heading")
        with pytest.raises(ToolError, match="ends before line 99"):
            await client.use("read_markdown", path="plan.md", start_line=99)


async def test_no_tool_leaves_the_allowlists(serve, root):
    outside = root.with_name("documents-private")
    files = [
        "../documents-private/pay.md",
        str(outside / "pay.md"),
        str(root / "plan.md"),
        "out/pay.md",
        "out.md",
        "key.md",
    ]
    files += [
        "pay.key",
        ".hidden/pay.md",
        "..\\documents-private\\pay.md",
        "%2e%2e/documents-private/pay.md",
        "pipe.md",
        "a\0.md",
    ]
    async with serve(CONFIG) as client:
        for path in files:
            for tool in ("read_markdown", "count_words", "outline"):
                with pytest.raises(ToolError, match="relative to the served folder"):
                    await client.use(tool, path=path)
            with pytest.raises(ProtocolError):
                await client.read_resource(f"files:///{path}")
        for path in ("..", str(outside), "out", ".hidden"):
            for tool, more in ("list_dir", {}), ("search", {"query": "salary"}):
                with pytest.raises(ToolError, match="relative to the served folder"):
                    await client.use(tool, path=path, **more)
        assert await client.use("search", query="salary") == NO_LINE
    async with serve(CONFIG + 'folders = ["old"]') as client:
        assert await client.use("list_dir") == "[DIR] old"
        assert [one.name for one in await client.list_resources()] == ["old/a.md"]
        assert await client.use("search", query="team") == NO_LINE
        with pytest.raises(ToolError, match="under old"):
            await client.use("read_markdown", path="team/a.md")


@pytest.mark.posix
def test_a_link_put_in_place_after_the_check_is_not_followed(root, monkeypatch):
    tree = Tree(Files(root=str(root)), {"": str(root)}, Scanner((".md",), False), None)
    (root / "team/pay.md").write_text("fine")
    check = tree.real

    def check_then_swap(*arguments):
        found = check(*arguments)
        (root / "team").rename(root / "gone")
        (root / "team").symlink_to(root.with_name("documents-private"))
        return found

    monkeypatch.setattr(tree, "real", check_then_swap)
    with pytest.raises(ToolError, match="Cannot open"):
        tree.open(("team", "pay.md"))


async def test_a_name_is_found_as_people_type_it(serve):
    typed = [
        "team/2026 年 cafe\u0301.md",
        "`[FILE] team/2026年 Café.MD`",
        "./team\\2026年\u00a0Café.MD",
        "２０２６年 Café",
    ]
    async with serve(CONFIG) as client:
        for path in [*typed, "documents/team/2026年%20Café.MD"]:
            assert await client.use("read_markdown", path=path) == "Hello"
        with pytest.raises(ToolError, match=r"Choose one of: old/a\.md, team/a\.md"):
            await client.use("read_markdown", path="a.md")


async def test_counts_and_encodings(serve, root):
    (root / "words.md").write_bytes("\ufeff你好世界 hello world\r\n# don't，かな".encode())
    (root / "gbk.md").write_bytes("查询订单".encode("gbk"))
    (root / "ruled.md").write_text("---\n\n# नमस्ते दुनिया 3,000\n\n---\n", "utf-8")
    async with serve(CONFIG) as client:
        assert (await client.call_tool("count_words", {"path": "ruled.md"})).data["words"] == 3
        assert "3,000" in await client.use("outline", path="ruled.md")
        counted = await client.call_tool("count_words", {"path": "words.md"})
        assert counted.data == {"words": 9, "characters": 27, "lines": 2}
        assert (
            await client.use("read_markdown", path="words.md", end_line=1)
            == "你好世界 hello world\n"
        )
        with pytest.raises(ToolError, match=r"gbk\.md.*encoding"):
            await client.use("read_markdown", path="gbk.md")
        assert "such as gbk.md" in await client.use("search", query="订单")
    async with serve(CONFIG + 'encoding = "GBK"') as client:
        assert "gbk.md:1: 查询订单" in await client.use("search", query="订单")


async def test_following_the_cuts_gives_everything_once(serve, root, monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK", 700)
    chance = random.Random(1)
    lines = [
        "".join(chance.choices("ab 中", k=chance.choice([0, 5, 300, 2500]))) for _ in range(60)
    ]
    (root / "long.md").write_text("\n".join(lines), "utf-8")
    (root / "many").mkdir()
    for number in range(300):
        (root / f"many/{number:03}.md").write_text("x\nneedle")

    async def gather(tool, **arguments):
        parts = []
        while cut := re.search(r"\n\[Cut here.*$", part := await client.use(tool, **arguments)):
            assert len(part.encode()) < 1200
            arguments |= {"start_column": 1} if tool == "read_markdown" else {}
            arguments |= {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", cut[0])}
            parts.append(part[: cut.start() + ("start_column" not in cut[0])])
        return "".join([*parts, part])

    async with serve(CONFIG + "output_bytes = 1000") as client:
        assert await gather("read_markdown", path="long.md") == "\n".join(lines)
        assert (
            await gather("read_markdown", path="long.md", start_line=20, end_line=40)
            == "\n".join(lines[19:40]) + "\n"
        )
        assert (await gather("list_dir", path="many")).splitlines() == [
            f"[FILE] many/{n:03}.md" for n in range(300)
        ]
        assert (await gather("search", query="needle")).splitlines() == [
            f"many/{n:03}.md:2: needle" for n in range(300)
        ]


async def test_a_range_of_a_large_file_takes_little_memory(serve, root):
    (root / "large.md").write_bytes((b"x" * 99 + b"\n") * 500_000)
    async with serve(CONFIG) as client:
        tracemalloc.start()
        found = await client.use(
            "read_markdown", path="large.md", start_line=400_000, end_line=400_019
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (len(found), peak < 5_000_000) == (2000, True)


async def test_files_are_resources_whose_changes_are_announced(serve, root):
    changes = asyncio.Queue()
    async with serve(CONFIG, on_change=lambda *change: changes.put_nowait(change)) as client:
        (uri,) = (one.uri for one in await client.list_resources() if "Café" in one.name)
        assert (await client.read_resource(uri)).text == "Hello"
        await client.subscribe(uri)
        (root / "team/2026年 Café.MD").write_text("Changed")
        assert await changes.get() == ("resource", uri)
        (root / "new.md").touch()
        while await changes.get() != ("resources", None):
            pass


def test_a_large_folders_names_are_kept_only_until_it_changes(tmp_path, monkeypatch):
    for number in range(300):
        (tmp_path / f"{number}.md").touch()
    scanner, changed = Scanner((".md",), False), tmp_path.stat().st_ctime_ns
    monkeypatch.setattr(time, "time_ns", lambda: changed)
    assert scanner.scan(str(tmp_path)) is not scanner.scan(str(tmp_path))
    monkeypatch.setattr(time, "time_ns", lambda: changed + 10**10)
    assert scanner.scan(str(tmp_path)) is scanner.scan(str(tmp_path))
    (tmp_path / "0.md").unlink()
    while tmp_path.stat().st_ctime_ns == changed:  # The file system's clock must move on too.
        tmp_path.touch()
    assert scanner.scan(str(tmp_path)).files == sorted(f"{number}.md" for number in range(1, 300))


@pytest.mark.posix
def test_a_linked_folder_shows_only_what_its_real_place_allows(root):
    (root / "team/up").symlink_to("..")
    (root / "payroll.md").write_text("salary 987")
    settings = Files(root=str(root), folders=["team"])
    tree = Tree(settings, {"": str(root)}, Scanner((".md",), False), None)
    with tree.listed(("team", "up")) as (_, entries):
        assert entries.files == ["link.md"]  # It leads back into team.
