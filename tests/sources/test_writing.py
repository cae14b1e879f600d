"""The tools that change files, as a model calls them."""

import asyncio
import os
import shutil
import stat
import tempfile
import time
from pathlib import Path

import pytest

from ferrule import Client, Server, ToolError
from ferrule.core.errors import SetupError
from ferrule.sources.files.writing import disk, history, location

from support.direct import Configured
from support.peers import StdioPeer, accept
from support.processes import FERRULE, IS_WINDOWS, ROOT, Process, is_private, move_home, serve_stdio

CONFIG = '[files]\nroot = "docs"\nwrite = ["."]\n'
CHANGING = "create_file edit_file append_to_file move_file delete_file undo_change".split()
PLAN = "# Plan\n\n## Now\n\n- 写文档\n- test\n\n## Later\n\n- rest\n"


@pytest.fixture(autouse=True)
def docs(tmp_path, monkeypatch):
    move_home(monkeypatch, tmp_path / "state")
    (tmp_path / "docs/notes").mkdir(parents=True)
    (tmp_path / "docs/plan.md").write_bytes(PLAN.encode())
    return tmp_path / "docs"


def contents(folder):
    """Every entry, hidden ones too, with a file's bytes."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


async def change(client, tool, /, **arguments):
    return (await client.call_tool(tool, arguments)).data


async def undo(client, made):
    return await change(client, "undo_change", change=made["change"])


async def refusal(client, tool, /, **arguments):
    with pytest.raises(ToolError) as caught:
        await client.call_tool(tool, arguments)
    assert "Internal error" not in str(caught.value)
    return str(caught.value)


async def test_writing_is_off_until_configured_and_the_hints_are_true(serve, tmp_path):
    async with serve('files.root = "docs"') as client:
        assert not {tool.name for tool in await client.list_tools()} & set(CHANGING)
    assert not (tmp_path / "state/ferrule/history").exists()
    async with serve(CONFIG) as client:
        hints = {tool.name: tool["annotations"] for tool in await client.list_tools()}

    def having(hint):
        return {name.partition("_")[0] for name in CHANGING if hints[name][hint]}

    assert having("readOnlyHint") == having("openWorldHint") == set()
    assert having("destructiveHint") == {"edit", "move", "delete", "undo"}
    assert having("idempotentHint") == {"create", "move", "delete", "undo"}


@pytest.mark.parametrize("flags", [[], ["--write"]])
def test_the_files_command_writes_only_with_its_flag(docs, flags):
    with Process(*FERRULE, "files", docs, *flags) as process:
        call = {"name": "create_file", "arguments": {"path": "a.md", "text": "A"}}
        StdioPeer(process).request("tools/call", call)
    assert (docs / "a.md").exists() == bool(flags)


async def test_each_change_has_a_diff_and_can_be_undone_and_redone(serve, docs):
    steps = [
        (
            "create_file",
            dict(path="a/b/新.md", text="one\n"),
            "+++ b/a/b/新.md\n@@ -0,0 +1,1 @@\n+one",
        ),
        ("edit_file", dict(path="plan.md", old="test", new=r"$& \1"), "\n-- test\n+- $& \\1\n"),
        ("append_to_file", dict(path="plan.md", text="- end"), "\n - rest\n+- end\n"),
        ("move_file", dict(path="plan.md", to="old/plan.txt"), "rename to old/plan.txt"),
        ("delete_file", dict(path="plan.md"), "+++ /dev/null\n@@ -1,10 +0,0 @@\n-# Plan\n"),
    ]
    async with serve(CONFIG) as client:
        for tool, arguments, diff in steps:
            before = contents(docs)
            made = await change(client, tool, **arguments)
            after = contents(docs)
            assert diff in made["diff"]
            assert after != before
            undone = await undo(client, made)
            assert contents(docs) == before
            assert "already undone" in await refusal(client, "undo_change", change=made["change"])
            redone = await undo(client, undone)
            assert contents(docs) == after
            await undo(client, redone)


@pytest.mark.parametrize(
    ("setting", "codec", "bom"),
    [
        ("utf-8", "utf-8", ""),
        ("utf-8", "utf-8", "\ufeff"),
        ("utf-8-sig", "utf-8", ""),
        ("utf-16", "utf-16-le", "\ufeff"),
        ("utf-16", "utf-16-be", "\ufeff"),
        ("gbk", "gbk", ""),
        ("gb18030", "gb18030", "\ufeff"),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
async def test_text_is_quoted_as_it_was_read_and_written_as_it_was_saved(
    serve, docs, setting, codec, bom, end
):
    def saved(plain):
        return (bom + plain.replace("\n", end)).encode(codec)

    (docs / "plan.md").write_bytes(saved(PLAN))
    async with serve(f'{CONFIG}encoding = "{setting}"') as client:
        read = await client.use("read_markdown", path="plan.md", end_line=5)
        await change(client, "edit_file", path="plan.md", old=read, new=f"前言\n{read}- 新\n")
        await change(client, "append_to_file", path="plan.md", text="- 甲\r\n- 乙", heading="Now")
        await change(client, "create_file", path="new.md", text="新\n")
        assert await client.use("read_markdown", path="new.md") == "新\n"
    assert (docs / "plan.md").read_bytes() == saved(
        "前言\n" + PLAN.replace("- test\n", "- 新\n- test\n- 甲\n- 乙\n")
    )


async def test_bytes_outside_an_edit_stay(serve, docs):
    (docs / "mixed.md").write_bytes(b"a\r\nb\nc\r\nd\re\nlast")
    # Code page 932 has two codes for this sign, and encodes it as the other one.
    (docs / "twice.md").write_bytes(b"\x87\x90 x \x87\x90")
    async with serve(CONFIG + 'encoding = "cp932"') as client:
        await change(client, "edit_file", path="mixed.md", old="a\nb\nc\nd", new="A\nnew\nb\nc\nD")
        await change(client, "edit_file", path="mixed.md", old="e\nlast", new="\nlast")
        await change(client, "edit_file", path="twice.md", old="x", new="y")
    assert (docs / "mixed.md").read_bytes() == b"A\r\nnew\nb\nc\r\nD\r\n\nlast"
    assert (docs / "twice.md").read_bytes() == b"\x87\x90 y \x87\x90"


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("edit_file", dict(path="a.md", old="aa", new="b"), "occurs 2 times"),
        ("edit_file", dict(path="a.md", old="same", new="b"), "line 2: 'same 1'\nline 3: 'same 2'"),
        ("edit_file", dict(path="a.md", old="", new="b"), "old is empty"),
        ("edit_file", dict(path="a.md", old="aaa", new="aaa"), "nothing to change"),
        ("edit_file", dict(path="a.md", old='Say "Hi" now', new=""), "line 4:\n  say “hi”  now"),
        (
            "edit_file",
            dict(path="a.md", old="退款要三天,不含周末", new=""),
            ":\n退款需要三天，不含周末",
        ),
        ("edit_file", dict(path="a.md", old="qqqq", new=""), "Read the file"),
        ("edit_file", dict(path="a.md", old="aaa", new="😀"), "cannot hold '😀' (U+1F600)"),
        ("edit_file", dict(path="a.md", old="aaa", new="\0"), "NUL"),
        ("edit_file", dict(path="binary.md", old="a", new="b"), "is not gbk text"),
        ("edit_file", dict(path="A.md", old="aaa", new="b"), "Did you mean 'a.md'?"),
        ("delete_file", dict(path=" a.md"), "exact path"),
        ("delete_file", dict(path="notes"), "not allowed"),
        ("append_to_file", dict(path="gone.md", text="b"), "no file"),
        ("append_to_file", dict(path="a.md", text=""), "nothing to add"),
        ("create_file", dict(path="a.md", text="b"), "already exists"),
        ("create_file", dict(path="a.md/b.md", text="b"), "already exists"),
        ("create_file", dict(path="A.MD", text="b"), "only in letter case"),
        pytest.param(
            "create_file",
            dict(path="Notes/b.md", text="b"),
            "differs from notes only",
            marks=pytest.mark.posix,
        ),
        ("create_file", dict(path="new/b.md", text="😀"), "cannot hold"),
        ("create_file", dict(path="b.py", text=""), "not allowed"),
        ("create_file", dict(path=".git/b.md", text=""), "not allowed"),
        ("create_file", dict(path="../b.md", text=""), "not allowed"),
        ("create_file", dict(path="/b.md", text=""), "not allowed"),
        ("create_file", dict(path="notes\\b.md", text=""), "cannot be a name"),
        ("create_file", dict(path="b\n.md", text=""), "cannot be a name"),
        ("create_file", dict(path="长" * 90 + ".md", text=""), "too long"),
        ("create_file", dict(path="a/" * 40 + "b.md", text=""), "too long"),
        ("move_file", dict(path="a.md", to="plan.md"), "already exists"),
        ("move_file", dict(path="a.md", to="a.md"), "already exists"),
        ("move_file", dict(path="a.md", to="PLAN.md"), "only in letter case"),
        ("move_file", dict(path="a.md", to="a.sh"), "not allowed"),
        ("undo_change", dict(change="../format"), "no change"),
    ],
)
async def test_a_refusal_says_why_and_changes_nothing(serve, docs, tool, arguments, words):
    saved = "aaa\nsame 1\nsame 2\n  say “hi”  now\n退款需要三天，不含周末\n"
    (docs / "a.md").write_bytes(saved.encode("gbk"))
    (docs / "binary.md").write_bytes(b"a\xff\xff")
    before = contents(docs.parent / "docs")
    async with serve(CONFIG + 'encoding = "gbk"') as client:
        assert words in await refusal(client, tool, **arguments)
    assert contents(docs) == before


@pytest.mark.parametrize(
    ("saved", "old", "is_the_cause"),
    [
        ("cafe\u0301", "caf\xe9", True),
        ("caf\xe9", "cafe\u0301", True),
        ("caf\xe9", "cafe", False),
        pytest.param("\xe9" * 3000, "e\u0301" * 3000, False, id="too long to normalize"),
    ],
)
async def test_a_refusal_says_if_only_the_unicode_form_differs(
    serve, docs, saved, old, is_the_cause
):
    (docs / "a.md").write_bytes(f"a {saved} here".encode())
    async with serve(CONFIG) as client:
        reason = await refusal(client, "edit_file", path="a.md", old=f"{old} here", new="b")
    assert ("another Unicode form" in reason) == is_the_cause


@pytest.mark.parametrize(
    ("before", "heading", "after"),
    [
        ("", None, "new\n"),
        ("no end", None, "no end\nnew\n"),
        ("# A\nno end", "a", "# A\nno end\nnew\n"),
        ("# A\n\n\n# B\n", "A", "# A\nnew\n\n\n# B\n"),
        ("# A\n## In\nx  \n\n# B\n", "# A", "# A\n## In\nx  \nnew\n\n# B\n"),
        ("# A\nB\n===\n", "A", "# A\nnew\n\nB\n===\n"),
        ("# A\n```\n# B\n```\n# B\n", "A", "# A\n```\n# B\n```\nnew\n# B\n"),
        ("# A\n## N\n# B\n## N\n", "A > N", "# A\n## N\nnew\n# B\n## N\n"),
        ("# N\n## N\n## B\n", "## N", "# N\n## N\nnew\n## B\n"),
    ],
)
async def test_appending_adds_whole_lines(serve, docs, before, heading, after):
    (docs / "a.md").write_bytes(before.encode())
    async with serve(CONFIG) as client:
        await change(client, "append_to_file", path="a.md", text="new", heading=heading)
    assert (docs / "a.md").read_bytes() == after.encode()


async def test_a_heading_must_name_one_section(serve, docs):
    (docs / "a.md").write_text("# Setup\n## Notes\n# Use\n## Notes\n")
    async with serve(CONFIG) as client:
        several = await refusal(client, "append_to_file", path="a.md", text="x", heading="Notes")
        none = await refusal(client, "append_to_file", path="a.md", text="x", heading="Set")
    assert several.endswith("\nline 2: Setup > Notes\nline 4: Use > Notes")
    assert "no heading 'Set'" in none


@pytest.mark.parametrize(
    ("opening", "headings"),
    [
        ("---\n\n# a comment\ntitle: T\ntags:\n- a\n---\n", []),
        ("---\n \n标题: T\n---\n", []),
        ("+++\n\n# a comment\ntitle = 'T'\n+++\n", []),
        ("---\n\n# Slide\n\nSome words.\n\n---\n", ["Slide"]),
    ],
)
async def test_front_matter_may_begin_with_a_blank_line(serve, docs, opening, headings):
    (docs / "a.md").write_text(opening + "# Body\nzebra\n", "utf-8")
    async with serve(CONFIG) as client:
        outline = (await client.use("outline", path="a.md")).splitlines()
        found = await change(client, "find_passages", query="zebra comment title 标题 slide")
    assert [line.partition("# ")[2] for line in outline] == [*headings, "Body"]
    trails = {one["heading"].removeprefix("T > ") for one in found["passages"]}
    assert trails == {*headings, "Body"}


@pytest.mark.posix
async def test_a_file_keeps_its_mode_owner_and_attributes(serve, docs):
    file = docs / "plan.md"
    file.chmod(0o654)
    os.setxattr(file, "user.label", b"blue")
    if os.geteuid() == 0:
        os.chown(file, 1234, 5678)

    def facts(path):
        status = path.stat()
        return status.st_mode, status.st_uid, status.st_gid, os.getxattr(path, "user.label")

    before = facts(file)
    async with serve(CONFIG) as client:
        await change(client, "edit_file", path="plan.md", old="test", new="tests")
        modified = file.stat().st_mtime_ns
        await undo(client, await change(client, "delete_file", path="plan.md"))
        await change(client, "move_file", path="plan.md", to="Plan.md")
        await change(client, "create_file", path="new.md", text="")
    assert (facts(docs / "Plan.md"), (docs / "Plan.md").stat().st_mtime_ns) == (before, modified)
    (docs / "usual.md").touch()
    assert (docs / "new.md").stat().st_mode == (docs / "usual.md").stat().st_mode


async def test_files_that_an_edit_would_harm_are_refused(serve, docs):
    (docs / "locked.md").write_text("a")
    (docs / "locked.md").chmod(0o444)
    os.link(docs / "plan.md", docs / "twin.md")
    if not IS_WINDOWS:
        os.mkfifo(docs / "pipe.md")
    (docs / "full.md").write_bytes(b"a" * disk.LARGEST_BYTES)
    (docs / "huge.md").touch()
    os.truncate(docs / "huge.md", 10**8 if IS_WINDOWS else 10**10)  # Windows fills it with zeros.
    async with serve(CONFIG) as client:
        for path, words in [
            ("locked.md", "read-only"),
            ("twin.md", "hard link"),
            ("pipe.md", "no file"),
            ("full.md", "32 MiB"),
            ("huge.md", "32 MiB"),
        ]:
            assert words in await refusal(client, "append_to_file", path=path, text="b")
        assert "read-only" in await refusal(client, "delete_file", path="locked.md")


async def test_a_file_of_very_many_lines_is_changed_but_not_parsed(serve, docs):
    (docs / "a.md").write_text("# A\n" + "\n" * 600_000 + "end\n")
    async with serve(CONFIG) as client:
        made = await change(client, "edit_file", path="a.md", old="end", new="End")
        assert made["diff"].endswith("@@ -599999,4 +599999,4 @@\n \n \n \n-end\n+End\n")
        assert "too large" in await refusal(
            client, "append_to_file", path="a.md", text="b", heading="A"
        )
        await change(client, "append_to_file", path="a.md", text="b")
        assert "too many lines" in await refusal(client, "undo_change", change=made["change"])
        deleted = await change(client, "delete_file", path="a.md")
    assert "@@ -1,600003 +0,0 @@\n-# A\n-\n" in deleted["diff"]


@pytest.mark.posix
async def test_a_link_is_followed_only_within_the_writable_folders(serve, docs, tmp_path):
    (docs / "notes/real.md").write_text("a\n")
    for name, target in {
        "in.md": "real.md",
        "out.md": "../plan.md",
        "up": "..",
        "away": tmp_path,
        "dangling.md": tmp_path / "made.md",
    }.items():
        (docs / "notes" / name).symlink_to(target)
    async with serve('[files]\nroot = "docs"\nwrite = ["notes"]') as client:
        made = await change(client, "append_to_file", path="notes/in.md", text="b")
        assert "symbolic link" in await refusal(client, "delete_file", path="notes/in.md")
        for path in "plan.md", "notes/out.md", "notes/up/plan.md":
            assert "only under notes" in await refusal(client, "delete_file", path=path)
        for path in "new.md", "notes/up/new.md", "notes/away/made.md", "notes/dangling.md":
            await refusal(client, "create_file", path=path, text="")
            await refusal(client, "move_file", path="notes/real.md", to=path)
    assert (made["path"], (docs / "notes/in.md").is_symlink()) == ("notes/real.md", True)
    assert (docs / "notes/real.md").read_text() == "a\nb\n"
    assert not (tmp_path / "made.md").exists()
    assert not (docs / "new.md").exists()


@pytest.fixture
def at_the_last_moment(monkeypatch):
    """Has something happen after a change is planned and recorded, and before it is made."""

    def arrange(event):
        apply = disk.apply

        def late(*arguments):
            monkeypatch.setattr(disk, "apply", apply)
            event()
            apply(*arguments)

        monkeypatch.setattr(disk, "apply", late)

    return arrange


@pytest.mark.posix
async def test_a_link_that_is_swapped_in_leads_nowhere(serve, docs, tmp_path, at_the_last_moment):
    outside = tmp_path / "outside"
    outside.mkdir()
    for folder in outside, docs / "notes":
        (folder / "a.md").write_text("a\n")

    def swap():
        (docs / "notes").rename(docs / "aside")
        (docs / "notes").symlink_to(outside)

    async with serve(CONFIG) as client:
        made = await change(client, "create_file", path="notes/b.md", text="a\n")
        (outside / "b.md").write_text("a\n")
        for tool, arguments in [
            ("append_to_file", dict(path="notes/a.md", text="b")),
            ("create_file", dict(path="notes/deep/c.md", text="b")),
            ("move_file", dict(path="plan.md", to="notes/c.md")),
            ("delete_file", dict(path="notes/a.md")),
            ("undo_change", dict(change=made["change"])),
        ]:
            at_the_last_moment(swap)
            await refusal(client, tool, **arguments)
            await refusal(client, tool, **arguments)
            assert contents(outside) == {"a.md": b"a\n", "b.md": b"a\n"}
            (docs / "notes").unlink()
            (docs / "aside").rename(docs / "notes")


@pytest.mark.parametrize(
    ("tool", "arguments", "saved"),
    [
        ("edit_file", dict(path="plan.md", old="test", new="b"), "plan.md"),
        ("delete_file", dict(path="plan.md"), "plan.md"),
        ("create_file", dict(path="new.md", text="b"), "new.md"),
        ("move_file", dict(path="plan.md", to="new.md"), "new.md"),
    ],
)
async def test_what_a_person_saves_meanwhile_stays(
    serve, docs, at_the_last_moment, tool, arguments, saved
):
    expected = contents(docs) | {saved: b"mine"}
    async with serve(CONFIG) as client:
        at_the_last_moment(lambda: (docs / saved).write_bytes(b"mine"))
        await refusal(client, tool, **arguments)
    assert contents(docs) == expected


@pytest.mark.parametrize(
    ("old", "new", "saved", "undone"),
    [
        ("10", "20", "top\nA\nIt is 20 a day\nC\nend", "top\nA\nIt is 10 a day\nC\nend"),
        ("10", "20", "\ufeffA\r\nIt is 20 a day\r\nC\r\n", "\ufeffA\r\nIt is 10 a day\r\nC\r\n"),
        ("10", "20", "A\nIt is 20 a week\nC\n", "A\nIt is 10 a week\nC\n"),
        ("a day", "每天三次", "A\nIt is 10 每天三次\nC", "A\nIt is 10 a day\nC"),
        ("10", "20", "A\nIt is 25 a day\nC\n", None),
        ("10", "20", "A\nIt is 20.5 a day\nC\n", None),
        ("10", "20", "A\nWe have 20 rooms\nC\n", None),
        ("10", "20", "A\nC\n", None),
        ("It is 10 a day\n", "", "a\nC\n", "a\nIt is 10 a day\nC\n"),
        ("It is 10 a day\n", "", "other\n", None),
        ("C\n", "C\nD\n", "A\nIt is 10 a day\nC\n- D\n", None),
    ],
)
async def test_an_undo_keeps_what_a_person_has_written_since(serve, docs, old, new, saved, undone):
    file = docs / "a.md"
    file.write_bytes(b"A\nIt is 10 a day\nC\n")
    async with serve(CONFIG) as client:
        made = await change(client, "edit_file", path="a.md", old=old, new=new)
        file.write_bytes(saved.encode())
        if undone:
            await undo(client, made)
        else:
            assert "would be lost" in await refusal(client, "undo_change", change=made["change"])
    assert file.read_bytes() == (undone or saved).encode()


def tasks(*states):
    return "".join(f"## Task\nstatus: {state}\ntitle: {title}\n" for title, state in states)


@pytest.mark.parametrize(
    ("before", "after", "saved"),
    [
        # A new task on top begins as the edited one does.
        (tasks("A0"), tasks("A1"), tasks("B1", "A1")),
        (tasks("A0"), tasks("A1"), tasks("B1", "A1", "C0")),
        # The edited task is gone, and the next one has its place.
        (tasks("A0", "B1"), tasks("A1", "B1"), tasks("B1")),
        ("# Mon\ngym\n# Tue\nwork\n", "# Mon\ngym\ndone\n# Tue\nwork\n", "# Tue\ndone\n"),
    ],
)
async def test_an_undo_does_not_take_other_text_for_its_own(serve, docs, before, after, saved):
    file = docs / "a.md"
    file.write_text(before)
    async with serve(CONFIG) as client:
        made = await change(client, "edit_file", path="a.md", old=before, new=after)
        file.write_text(saved)
        assert "would be lost" in await refusal(client, "undo_change", change=made["change"])
    assert file.read_text() == saved


async def test_copies_that_were_always_there_do_not_stop_an_undo(serve, docs):
    file = docs / "a.md"
    file.write_text(tasks("A1", "B0", "C1"))
    async with serve(CONFIG) as client:
        made = await change(client, "edit_file", path="a.md", old="0", new="1")
        file.write_text(tasks("A0", "B1", "C1", "D1"))
        await undo(client, made)
    assert file.read_text() == tasks("A0", "B0", "C1", "D1")


async def test_a_diff_shows_a_change_in_a_long_line_and_fits_the_budget(serve, docs):
    (docs / "long.md").write_text("word " * 40_000 + "needle" + " word" * 40_000)
    (docs / "quotes.md").write_text('"\\\t\n' * 40_000)
    (docs / "controls.md").write_text("\x01" * 40_000)
    async with serve(CONFIG) as client:
        made = await change(client, "edit_file", path="long.md", old="needle", new="pin")
        assert ("needle" in made["diff"], "pin" in made["diff"]) == (True, True)
        assert len(made["diff"]) < 500
        for path in "quotes.md", "controls.md":
            assert 20_000 < len(await client.use("delete_file", path=path)) < 48_000


async def test_long_headings_do_not_hold_up_other_changes(serve, docs):
    (docs / "a.md").write_text(f"# {'long ' * 100_000}\n" + "## B\n" * 10_000)
    async with serve(CONFIG) as client:
        arguments = dict(path="a.md", text="x", heading="none " * 100_000)
        assert "has no heading" in await refusal(client, "append_to_file", **arguments)


async def test_an_undo_neither_deletes_nor_overwrites_later_work(serve, docs):
    (docs / "b.md").write_text("b")
    async with serve(CONFIG) as client:
        changes = [
            await change(client, "create_file", path="a.md", text="a"),
            await change(client, "edit_file", path="b.md", old="b", new="c"),
        ]
        await change(client, "delete_file", path="b.md")
        changes.append(await change(client, "move_file", path="plan.md", to="notes/plan.md"))
        (docs / "notes/c.md").write_text("c")
        changes.append(await change(client, "delete_file", path="notes/c.md"))
        for name in "a.md", "plan.md", "notes/c.md":
            (docs / name).write_text("later")
        before = contents(docs)
        for made in changes:
            assert "would be lost" in await refusal(client, "undo_change", change=made["change"])
    assert contents(docs) == before


async def test_the_history_is_private_outlives_a_restart_and_expires(
    serve, docs, tmp_path, monkeypatch
):
    folder = tmp_path / "state/ferrule/history"
    async with serve(CONFIG + "undo_seconds = 1000") as client:
        kept = await change(client, "append_to_file", path="plan.md", text="a")
        late = await change(client, "create_file", path="a.md", text="a")
    assert all(map(is_private, [folder, *folder.rglob("*")]))
    async with serve(CONFIG) as client:
        await undo(client, kept)
        later = time.time() + 1002
        monkeypatch.setattr(history.time, "time", lambda: later)
        assert "expired" in await refusal(client, "undo_change", change=late["change"])
    assert len(list(folder.glob("*/*-*"))) == 3
    async with serve(CONFIG):
        assert len(list(folder.glob("*/*-*"))) == 1


async def test_a_full_history_refuses_changes_and_forgets_none(serve, docs):
    async with serve(CONFIG + "history_bytes = 1048576") as client:
        made = [await change(client, "create_file", path=f"{n}.md", text="") for n in range(32)]
        assert "history_bytes" in await refusal(client, "delete_file", path="plan.md")
        await undo(client, made[0])
    assert ((docs / "plan.md").exists(), (docs / "0.md").exists()) == (True, False)


async def test_the_history_is_counted_only_when_it_may_be_full(serve, monkeypatch):
    counts, expire = [], history.History._expire
    monkeypatch.setattr(history.History, "_expire", lambda *one: counts.append(1) or expire(*one))
    async with serve(CONFIG + "history_bytes = 1048576\nundo_seconds = 1000") as client:
        for n in range(32):
            await change(client, "create_file", path=f"{n}.md", text="")
        assert len(counts) == 1
        later = time.time() + 1002
        monkeypatch.setattr(history.time, "time", lambda: later)
        await change(client, "delete_file", path="plan.md")


@pytest.mark.posix
async def test_the_history_stays_outside_a_served_home_folder(serve, docs, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(docs / ".local/state"))
    monkeypatch.setattr(location, "SPARE_PARENT", tmp_path)
    spare = tmp_path / f"ferrule-history-{os.geteuid()}"
    before = contents(docs)
    async with serve(CONFIG) as client:
        await undo(client, await change(client, "delete_file", path="plan.md"))
    assert (contents(docs), stat.S_IMODE(spare.stat().st_mode)) == (before, 0o700)
    spare.chmod(0o777)
    with pytest.raises(SetupError, match="another user"):
        async with serve(CONFIG):
            pass


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('write = ["gone"]', "gone is not a folder. Create it, or correct write"),
        ('write = ["../docs"]', "inside the served one"),
        ('write = ["/notes"]', "inside the served one"),
        ('write = ["notes"]\nfolders = ["other"]', "not served"),
        ('write = ["."]\nhistory = "docs/.history"', "Set history to a folder outside"),
    ],
)
async def test_a_mistake_in_the_settings_stops_the_start(serve, docs, settings, words):
    (docs / "other").mkdir()
    with pytest.raises(SetupError, match=words):
        async with serve(f'[files]\nroot = "docs"\n{settings}'):
            pass


@pytest.mark.posix
async def test_a_file_moves_between_roots_on_two_disks(serve, docs):
    (docs / "plan.md").chmod(0o640)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        assert os.stat(other).st_dev != docs.stat().st_dev
        roots = f'[files]\nroots = {{ a = "docs", b = "{other}", c = "docs/notes" }}\n'
        async with serve(roots + 'write = ["a", "b"]') as client:
            for path in "new.md", "c/new.md", "d/new.md":
                assert "only under a, b" in await refusal(client, "create_file", path=path, text="")
            made = await change(client, "move_file", path="a/plan.md", to="b/x/plan.md")
            assert contents(Path(other)) == {"x": None, "x/plan.md": PLAN.encode()}
            assert not (docs / "plan.md").exists()
            await undo(client, made)
        assert contents(Path(other)) == {}
    assert stat.S_IMODE((docs / "plan.md").stat().st_mode) == 0o640


async def test_readers_learn_of_a_change(serve):
    heard = asyncio.Queue()
    async with serve(CONFIG, on_change=lambda *change: heard.put_nowait(change)) as client:

        async def found():
            result = await change(client, "find_passages", query="zebra")
            return [one["path"] for one in result["passages"]]

        assert await found() == []
        await client.subscribe("files:///plan.md")
        await change(client, "append_to_file", path="plan.md", text="zebra")
        assert await found() == ["plan.md"]
        while await heard.get() != ("resource", "files:///plan.md"):
            pass
        await change(client, "move_file", path="plan.md", to="new/plan.md")
        assert await found() == ["new/plan.md"]


async def test_tool_search_finds_the_tools_and_knows_that_they_write(serve, docs):
    async with serve(CONFIG + "[search]\ntools = true") as client:
        tools = (await change(client, "search_tools", query="rename a file"))["tools"]
        call = dict(name="delete_file", arguments={"path": "plan.md"})
        assert "not marked read-only" in await refusal(client, "call_read_only_tool", **call)
        await change(client, "call_tool", **call)
    assert (tools[0]["name"], (docs / "plan.md").exists()) == ("move_file", False)


async def test_a_users_own_tool_keeps_its_name_and_its_rules(tmp_path, docs):
    server = Server("own")

    @server.tool
    def edit_file(path: str) -> str:
        return "mine"

    rules = """
        [auth.stdio]
        roles = ["all"]
        [roles.all]
        tools = ["*"]
        arguments.edit_file.path = { under = ["elsewhere"] }
    """
    async with Client(Configured(server, tmp_path, CONFIG + rules)) as client:
        assert (await client.call_tool("edit_file", {"path": "elsewhere/a"})).text == "mine"
        await change(client, "delete_file", path="plan.md")
    assert not (docs / "plan.md").exists()


async def test_passages_can_be_left_out(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    async with serve(CONFIG + "passages = false") as client:
        assert "find_passages" not in [tool.name for tool in await client.list_tools()]
        assert await client.use("search", query="zebra") == "No line contains that text."
        await change(client, "append_to_file", path="plan.md", text="zebra")
    assert not (tmp_path / "cache").exists()


def test_the_knowledge_example(tmp_path):
    folder = shutil.copytree(ROOT / "examples/knowledge", tmp_path / "knowledge")
    before, asked = contents(folder), []
    with serve_stdio(folder) as process:
        peer = StdioPeer(process)
        peer.answer = lambda _, params: asked.append(params["message"]) or accept(confirm=True)
        note = dict(path="notes/decisions.md")
        results = [
            peer.call("append_to_file", **note, text="- Logs are JSON.", heading="Agreed"),
            peer.call("edit_file", **note, old="30 minutes", new="1 hour"),
        ]
        (found,) = peer.call("find_passages", query="logs")["structuredContent"]["passages"]
        assert found["text"].endswith("1 hour.\n- Logs are JSON.")
        assert peer.call("delete_file", path="handbook/releases.md")["isError"]
        results.append(peer.call("delete_file", **note))
        for result in reversed(results):
            undone = peer.call("undo_change", change=result["structuredContent"]["change"])
            assert not undone.get("isError"), undone
    assert ["-- Logs are JSON." in message for message in asked] == [True]
    assert contents(folder) == before
