import asyncio
import contextlib
import dataclasses
import http.server
import json
import logging
import os
import random
import shutil
import sqlite3
import sys
import tempfile
import threading
import tracemalloc

import platformdirs
import pytest

from ferrule import Caller, Client, Server, ToolError
from ferrule.search import index as ranking
from ferrule.sources.files.passages import finder, indexer, splitter, vectors

from support.direct import Configured
from support.processes import IS_WINDOWS, is_private, move_home

CONFIG = '[files]\nroot = "documents"\n'
GUIDE = """---
title: Build guide
---
# Building

## Caching

```sh
# not a heading
```
Docker can keep a cache
mount between builds.

Keys
----
表的自增 ID 不连续。计算属
性有缓存。
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.fixture(autouse=True)
def root(tmp_path):
    write(tmp_path / "documents", {"guide.md": GUIDE, "team/holidays.md": "Ask first."})
    return tmp_path / "documents"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    move_home(monkeypatch, tmp_path / "cache")
    return platformdirs.user_cache_path("ferrule", appauthor=False)


async def find(client, query, **more):
    return (await client.call_tool("find_passages", {"query": query, **more})).data


async def paths(client, query, **more):
    return [one["path"] for one in (await find(client, query, **more))["passages"]]


async def until_found(client, query, expected, **more):
    """Nothing announces that an index has changed, so this asks until it has."""
    async with asyncio.timeout(20):
        while True:
            found = await find(client, query, **more)
            if "note" not in found and [one["path"] for one in found["passages"]] == expected:
                return found


async def test_a_first_search_gives_the_section_and_where_to_read_on(serve, cache):
    async with serve(CONFIG) as client:
        assert not cache.exists()
        text = "\n".join(GUIDE.split("\n")[:12])
        place = {"path": "guide.md", "start_line": 1, "end_line": 12}
        passage = place | {"heading": "Build guide > Building > Caching", "text": text}
        assert await find(client, "how is a docker mount cached?") == {"passages": [passage]}
        assert await client.use("read_markdown", **place) == text + "\n"
        for query in "自增ID", "计算属性 缓存", "ＩＤ为什么不连续", '"自增" OR (NEAR* -':
            (found,) = (await find(client, query))["passages"]
            assert (found["heading"], found["start_line"]) == ("Build guide > Building > Keys", 14)
        assert await paths(client, "holiday") == ["team/holidays.md"]
        assert await find(client, "zeppelin") == await find(client, "*") == {"passages": []}
        with pytest.raises(ToolError, match="Give a question"):
            await find(client, " ")
        assert list(cache.glob("*.db"))
        assert all(map(is_private, [cache, *cache.iterdir()]))


async def test_listing_the_tools_begins_the_index(serve, cache):
    async with serve(CONFIG) as client, asyncio.timeout(20):
        while not list(cache.glob("*.db")):
            await client.list_tools()
        assert await paths(client, "docker") == ["guide.md"]


async def test_a_file_from_windows_gives_the_same_passages(serve, root):
    write(root, {"windows/guide.md": "\ufeff" + GUIDE.replace("\n", "\r\n")})
    async with serve(CONFIG) as client:
        first, second = (await find(client, "docker"))["passages"]
    assert first | {"path": ""} == second | {"path": ""}


async def test_the_words_of_a_question_do_not_outweigh_its_subject(serve, root):
    write(root, {"faq.md": "# 问答\n## 系统表有哪些\n很多。", "keys.md": "外键不能用于分区表。"})
    async with serve(CONFIG) as client:
        assert await paths(client, "外键有哪些") == ["keys.md"]


@pytest.mark.posix
async def test_only_files_that_may_be_read_are_indexed(serve, root, tmp_path):
    write(tmp_path, {"private/pay.md": "salary"})
    write(root, {".hidden/pay.md": "salary", "pay.key": "salary", "gbk.md": "工资".encode("gbk")})
    (root / "out").symlink_to(tmp_path / "private")
    (root / "out.md").symlink_to(tmp_path / "private/pay.md")
    (root / "inside").symlink_to(root / "team")
    os.mkfifo(root / "pipe.md")
    async with serve(CONFIG) as client, serve(CONFIG + "hidden = true") as other:
        assert await paths(other, "salary") == [".hidden/pay.md"]
        found = await find(client, "salary")
        assert (found["passages"], "such as gbk.md" in found["note"]) == ([], True)
        assert await paths(client, "ask docker", path="inside") == ["team/holidays.md"]
        for path in "..", "out", ".hidden":
            with pytest.raises(ToolError, match="relative to the served folder"):
                await find(client, "salary", path=path)
        (root / "guide.md").unlink()
        (root / "guide.md").symlink_to(tmp_path / "private/pay.md")
        assert await paths(client, "docker salary") == []


async def test_rules_and_folders_apply_before_the_best_are_chosen(serve, root, monkeypatch):
    monkeypatch.setattr(ranking, "_MOST_EXACT", 100)
    monkeypatch.setattr(ranking, "_MOST_SCORED", 100)
    write(root, {f"private/{number}.md": "# Refund\nrefund" for number in range(300)})
    write(root, {"team/late.md": "One refund among " + "other words " * 50})
    role = """
        [auth.stdio]
        roles = ["member"]
        [roles.member]
        tools = ["find_passages"]
        arguments.read_markdown.path = { under = ["team"] }
    """
    async with serve(CONFIG) as client:
        await until_found(client, "refund", ["team/late.md"], path="team")
        assert "team/late.md" not in await paths(client, "refund")
    for more in role, 'folders = ["team"]':
        async with serve(CONFIG + more) as client:
            await until_found(client, "refund", ["team/late.md"])
            with pytest.raises(ToolError, match="No folder"):
                await find(client, "refund", path="private")


async def test_each_tenant_has_its_own_index(serve, root, cache):
    write(root, {"acme/a.md": "refund", "globex/g.md": "refund"})
    for tenant in "acme", "globex":
        config = f'files.root = "documents/{{tenant}}"\nauth.stdio.tenant = "{tenant}"'
        async with serve(config) as client:
            assert await paths(client, "refund") == [f"{tenant[0]}.md"]
    assert len(list(cache.glob("passages-*.db"))) == 2


async def test_a_closed_index_is_caught_up_when_it_is_next_used(tmp_path, root, monkeypatch):
    monkeypatch.setattr(finder, "_MOST_OPEN", 1)
    write(root, {"acme/a.md": "refund", "globex/g.md": "refund"})
    server = Server("tenants")
    tenant = "acme"

    @server.middleware
    async def choose_tenant(call, next):
        return await next(dataclasses.replace(call, caller=Caller("ann", (), tenant)))

    others = set(threading.enumerate())
    async with Client(Configured(server, tmp_path, 'files.root = "documents/{tenant}"')) as client:
        await until_found(client, "refund", ["a.md"])
        threads = [
            one for one in set(threading.enumerate()) - others if one.name == "ferrule-index"
        ]
        tenant = "globex"
        await until_found(client, "refund", ["g.md"])
        for thread in threads:
            await asyncio.to_thread(thread.join, 20)
        assert [thread.is_alive() for thread in threads] == [False, False]
        (root / "acme/a.md").rename(root / "acme/b.md")
        tenant = "acme"
        await until_found(client, "refund", ["b.md"])


@pytest.mark.posix
async def test_two_servers_share_an_index_and_follow_edits(serve, root, cache):
    write(root, {"long.md": "".join(f"# Part\nword{number}\n" for number in range(500))})
    async with serve(CONFIG) as one, serve(CONFIG) as two:
        await asyncio.gather(*(until_found(each, "499", ["long.md"]) for each in (one, two)))
        write(root, {"guide.md": "Podman", "new/deep/a.md": "zeppelin"})
        assert await paths(one, "docker") == []
        await until_found(two, "podman", ["guide.md"])
        await until_found(one, "zeppelin", ["new/deep/a.md"])
        (root / "new").rename(root / "moved")
        await until_found(two, "zeppelin", ["moved/deep/a.md"])
        write(root, {"moved/deep/a.md": "airship"})
        await until_found(one, "airship", ["moved/deep/a.md"])
    assert len(list(cache.glob("*.db"))) == 1


@pytest.mark.parametrize("more", ["", 'folders = ["team"]'])
@pytest.mark.parametrize("is_moved", [True, False])
@pytest.mark.posix
async def test_a_folder_that_is_replaced_is_still_followed(serve, root, more, is_moved):
    async with serve(CONFIG + more) as client:
        await until_found(client, "ask", ["team/holidays.md"])
        if is_moved:
            root.rename(root.with_name("old"))
        else:
            shutil.rmtree(root)
        for word in "zeppelin", "airship":
            write(root, {f"team/{word}.md": word})
            await until_found(client, word, [f"team/{word}.md"])


async def test_a_served_folder_may_be_made_later(serve, root):
    config = 'files = { root = "{tenant}", folders = ["later"] }\nauth.stdio.tenant = "documents"'
    async with serve(config) as client:
        await until_found(client, "zeppelin", [])
        write(root, {"later/a.md": "zeppelin"})
        await until_found(client, "zeppelin", ["later/a.md"])


@pytest.mark.posix
@pytest.mark.skipif(sys.platform != "linux", reason="It needs a name that is not UTF-8.")
@pytest.mark.parametrize("is_served", [True, False])
async def test_edits_are_found_when_the_watch_fails(serve, root, caplog, is_served):
    async with serve(CONFIG + ("" if is_served else 'folders = ["team"]')) as client:
        await until_found(client, "ask", ["team/holidays.md"])
        write(root, {os.fsdecode(b"\xff.md"): "A watch that sees this name fails."})
        for word in "zeppelin", "airship":
            write(root, {f"team/{word}.md": word})
            await until_found(client, word, [f"team/{word}.md"])
    assert ("Cannot watch" in caplog.text) == is_served


@pytest.mark.posix
async def test_edits_made_while_the_server_was_off_are_caught_up(serve, root):
    async with serve(CONFIG) as client:
        assert await paths(client, "docker ask") != []
    before = (root / "guide.md").stat()
    write(root, {"guide.md": GUIDE.replace("Docker", "Podman")})
    os.utime(root / "guide.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    shutil.rmtree(root / "team")
    async with serve(CONFIG) as client:
        assert await paths(client, "podman") == ["guide.md"]
        assert await find(client, "docker ask") == {"passages": []}


@pytest.mark.parametrize("kept_bytes", [0, 4096, 20_000])
async def test_a_damaged_or_deleted_index_is_rebuilt(serve, cache, kept_bytes):
    async with serve(CONFIG) as client:
        await find(client, "docker")
    (file,) = cache.glob("*.db")
    data = file.read_bytes()
    file.write_bytes(data[:kept_bytes].ljust(len(data), b"x"))
    async with serve(CONFIG) as client:
        assert await paths(client, "docker") == ["guide.md"]
        if not IS_WINDOWS:  # There, an open file cannot be deleted.
            shutil.rmtree(cache)
        assert await paths(client, "docker") == ["guide.md"]
        assert file.exists()


@pytest.mark.parametrize("text", [b"Docker can", b"guide.md", b"TABLE texts"])
async def test_an_index_with_a_damaged_text_is_rebuilt(serve, cache, text):
    async with serve(CONFIG) as client:
        await find(client, "docker")
    (file,) = cache.glob("*.db")
    damaged = b"\xff" + text[1:]
    file.write_bytes(file.read_bytes().replace(text, damaged))
    async with serve(CONFIG) as client:
        await until_found(client, "docker", ["guide.md"])
    # On Windows, a search may have the file open. The new index is then in a temporary folder.
    assert IS_WINDOWS or damaged not in file.read_bytes()


async def test_an_index_that_has_lost_rows_is_rebuilt(serve, cache):
    async with serve(CONFIG) as client:
        await find(client, "docker")
    with contextlib.closing(sqlite3.connect(*cache.glob("*.db"))) as db, db:
        db.execute("DELETE FROM texts")
    async with serve(CONFIG) as client:
        assert await paths(client, "docker") == ["guide.md"]


@pytest.mark.parametrize("has_temporary_folder", [True, False])
async def test_search_works_without_a_cache_folder(
    serve, cache, monkeypatch, caplog, has_temporary_folder
):
    cache.parent.mkdir(parents=True)
    cache.write_text("A file is in the way.")
    if not has_temporary_folder:
        monkeypatch.setattr(tempfile, "tempdir", str(cache))
    with caplog.at_level(logging.WARNING):
        async with serve(CONFIG) as client:
            assert await paths(client, "docker") == ["guide.md"]
    assert "XDG_CACHE_HOME" in caplog.text


async def test_results_say_when_the_index_is_incomplete(serve, root, cache, monkeypatch):
    async with serve(CONFIG) as client:
        await find(client, "docker")
    monkeypatch.setattr(indexer, "_PATIENCE_SECONDS", 0.1)
    write(root, {"new.md": "zeppelin"})
    with contextlib.closing(sqlite3.connect(*cache.glob("*.db"))) as other_worker:
        other_worker.execute("BEGIN IMMEDIATE")
        async with serve(CONFIG) as client:
            assert "incomplete" in (await find(client, "zeppelin"))["note"]
            other_worker.rollback()
            await until_found(client, "zeppelin", ["new.md"])


async def test_a_small_budget_gives_the_part_that_matched(serve, root):
    lines = [f'第 {number} 行 "没有"别的内容。' for number in range(400)]
    lines[250] = "这里讲飞艇。"
    write(root, {"long.txt": "\n".join(lines)})
    async with serve(CONFIG + "output_bytes = 1000") as client:
        result = await client.call_tool("find_passages", {"query": "飞艇"})
    (found,) = result.data["passages"]
    assert len(result.text.encode()) <= 1000
    assert "飞艇" in found["text"]
    assert found["text"] == "\n".join(lines[found["start_line"] - 1 : found["end_line"]])


async def test_a_users_own_tool_keeps_the_name_and_its_rules(tmp_path):
    server = Server("own")

    @server.tool
    def find_passages(path: str) -> str:
        return "mine"

    role = """
        [auth.stdio]
        roles = ["member"]
        [roles.member]
        tools = ["*"]
        arguments.find_passages.path = { under = ["elsewhere"] }
    """
    async with Client(Configured(server, tmp_path, CONFIG + role)) as client:
        assert (await client.call_tool("find_passages", {"path": "elsewhere"})).text == "mine"
        assert "guide.md" in (await client.call_tool("list_dir", {})).text


async def test_search_points_to_passages_only_for_a_caller_who_has_them(serve, cache):
    role = '[auth.stdio]\nroles = ["member"]\n[roles.member]\ntools = ["search"]'
    async with serve(CONFIG + role) as client:
        await client.list_tools()
        assert await client.use("search", query="zeppelin") == "No line contains that text."
    assert not cache.exists()
    async with serve(CONFIG) as client:
        assert "find_passages" in await client.use("search", query="zeppelin")


class Embeddings(http.server.BaseHTTPRequestHandler):
    """A model that knows one synonym."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.texts += texts
        is_near = ["vacation" in text or "Ask first" in text for text in texts]
        data = [{"embedding": [int(near), int(not near)]} for near in is_near]
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def endpoint():
    with http.server.HTTPServer(("127.0.0.1", 0), Embeddings) as server:
        server.texts, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


async def test_meaning_is_fused_in_while_the_endpoint_works(serve, root, endpoint, monkeypatch):
    monkeypatch.setattr(vectors, "_BLOCK_ROWS", 1)
    monkeypatch.setattr(vectors, "_BATCH", 1)
    write(root, {"other/a.md": "Nothing"})
    url = f"http://127.0.0.1:{endpoint.server_port}"
    config = f'search.embeddings = {{ base_url = "{url}", model = "tiny" }}\n{CONFIG}'
    for _ in range(2):
        async with serve(config) as client:
            found = await find(client, "vacation")
            assert (found["passages"][0]["path"], "note" in found) == ("team/holidays.md", False)
            assert await paths(client, "vacation", path="other") == ["other/a.md"]
    assert endpoint.texts.count("Ask first.") == 1
    endpoint.status = 503
    async with serve(config) as client:
        found = await find(client, "docker")
        assert (found["passages"][0]["path"], "not available" in found["note"]) == (
            "guide.md",
            True,
        )


async def test_damage_that_only_embedding_meets_is_repaired(serve, cache, endpoint, monkeypatch):
    monkeypatch.setattr(vectors, "_RETRY_SECONDS", 0.01)
    async with serve(CONFIG) as client:
        await find(client, "docker")
    (file,) = cache.glob("*.db")
    file.write_bytes(file.read_bytes().replace(b"Keys\n", b"\xffeys\n"))
    url = f"http://127.0.0.1:{endpoint.server_port}"
    config = f'search.embeddings = {{ base_url = "{url}", model = "tiny" }}\n{CONFIG}'
    async with serve(config) as client:
        await until_found(client, "vacation", ["team/holidays.md"], path="team")


def test_bounded_ranking_finds_the_best_rows_and_can_reach_all():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        index = ranking.TextIndex(db, (3, 1))
        index.create()
        for id in range(6000):
            index.add(id, ["note", "filler" if id % 3 else "order refund and more words"])
        index.add(6000, ["refund", "order"])
        index.add(6001, ["note", "zeppelin"])
        index.add(6002, ["note", "zeppelin order order"])
        index.add(6003, ["note", "refund " * 9])
        assert index.rank_quickly(ranking.Query.of("refund"), 1)[0][0] == 6000
        assert {id for id, _ in index.rank_quickly(ranking.Query.of("order zeppelin"), 2)} == {
            6001,
            6002,
        }
        assert len(index.rank_quickly(ranking.Query.of("order zeppelin"), 5000)) == 2003


@pytest.mark.parametrize("block", ["<!--\n# No\n-->", "<!-- -->", "```md\n    ```\n# No\n```"])
def test_comments_and_nested_fences_hold_no_headings(block):
    passages = splitter.split([f"# One\n{block}\ntext\n# Two\ntext"])
    assert [passage.trail for passage in passages] == [("One",), ("Two",)]


@pytest.mark.parametrize("seed", range(30))
def test_passages_hold_all_the_text_at_the_lines_that_they_name(seed):
    chance = random.Random(seed)
    kinds = [
        "",
        "",
        "# A",
        "### B ##",
        "#",
        "```",
        "~~~",
        "---",
        "===",
        "title: x",
        "a\x0cb\u2028c",
    ]
    kinds += ["word " * 60, "字" * 3000, "Sentence. " * 700, " " * 3000]
    lines = [*chance.choices(kinds, k=chance.randrange(80)), "end"]
    passages = list(splitter.split(["\n".join(lines)]))
    assert "".join("".join(one.text for one in passages).split()) == "".join("".join(lines).split())
    for one in passages:
        assert one.text in "\n".join(lines[one.start_line - 1 : one.end_line])
        assert one.text.count("\n") == one.end_line - one.start_line
        assert len(one.text.encode()) <= 2 * splitter.LONGEST_BYTES


@pytest.mark.parametrize("piece", ["word " * 20_000, "a line\n" * 1000, "\n" * 1000])
def test_splitting_takes_little_memory(piece):
    tracemalloc.start()
    count = sum(1 for _ in splitter.split(piece for _ in range(40)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count > 0, peak < 1_500_000) == (True, True)


def test_the_title_in_front_matter_may_be_in_any_letter_case():
    (passage,) = splitter.split(["---\nTitle: Guide\n---\ntext\n"])
    assert passage.trail == ("Guide",)
