"""Markdown files: reading, searching, editing and undoing."""

import functools
import json
import sqlite3
from contextlib import suppress

from benchmarks.fuzz.engine import raw, target
from ferrule.core import matching
from ferrule.core.errors import ToolError
from ferrule.search import terms
from ferrule.search.index import Query, TextIndex
from ferrule.sources.files import front_matter, links
from ferrule.sources.files.passages import splitter
from ferrule.sources.files.text import headings_of
from ferrule.sources.files.writing import locating, record, reverting
from ferrule.sources.files.writing.change import Change, Place
from ferrule.sources.files.writing.content import BOM, Content, with_plain_ends

WORDS = ["\n\n", "\r\n", "\n# ", "\n---\n", "\n===\n", "\n```\n", "<!--", "-->", "文。" * 450]
PAGE = "---\ntitle: 'A'\n---\n# B {#c}\n\nd\n\nE\n---\n```\n# f\n```\n## [G](h) ##\ni"


@target([PAGE], ["+++\na = 1\n+++\n# B"], ["---\n\na: b\n- c\n...\nD\n=\n"], words=WORDS)
def fuzz_front_matter(text):
    text = with_plain_ends(text)
    lines = text.split("\n")
    length = front_matter.length(lines)
    assert length == 0 or 2 <= length <= len(lines)
    # The splitter gives it lines with their ends.
    assert length == front_matter.length(matching.lines_of(text))
    assert all(length < one.line <= len(lines) for one in headings_of(text))


@target(["/a/C#.md#b%20c", ["B c", "b-c", "`d` {#e}", '<a id="f"></a> [G](h)']], words=[".md"])
def fuzz_links(text, headings):
    link = links.Link.of(text, (".md",))
    path = "/" * link.is_from_top + link.path
    assert path == text or (text.startswith(f"{path}#") and path.lower().endswith(".md"))
    headings = list(map(str, headings))
    assert links.heading_for(link.anchor, headings) in (None, *range(len(headings)))
    slugs = links._slugs(headings)
    assert len(set(slugs)) == len(slugs)
    assert all(links.heading_for(one, headings) is not None for one in slugs)


@target([PAGE], ["a b. " * 500 + "\n# C\n"], words=WORDS)
def fuzz_passages(text):
    text = with_plain_ends(text)
    passages, lines = list(splitter.split([text])), text.split("\n")
    assert "".join("".join(one.text for one in passages).split()) == "".join(text.split())
    assert passages == list(splitter.split(matching.lines_of(text)))
    for one in passages:
        assert one.text in "\n".join(lines[one.start_line - 1 : one.end_line])
        assert len(one.text.encode()) <= 3 * splitter.LONGEST_BYTES


@target(["a\r\nb c\nd\r", "b c\nd", "e\n\nc"], [BOM + PAGE, "d\n", "E"], words=WORDS[:5])
def fuzz_edits(text, old, new):
    """The same steps as `edit_file`, `append_to_file` and `undo` take."""

    def content(data):
        return Content("a.md", data, "utf-8")

    old, new = with_plain_ends(old), with_plain_ends(new)
    if BOM in text[1:] + new or "\0" in text + new or not old or not new:
        return
    before = content(text.encode())
    with suppress(ToolError):
        position = locating.only_occurrence("a.md", before.text, old, True)
        after = content(before.edited(position, old, new))
        assert after.text == before.text.replace(old, new)
        if before.text.rstrip("\n") != after.text.rstrip("\n"):
            undone = content(reverting.reverted(before, after, after))
            assert undone.text.rstrip("\n") == before.text.rstrip("\n")
    for heading in (None, new):
        with suppress(ToolError):
            position, lines = locating.addition("a.md", before.text, new, heading, True)
            after = content(before.replaced(position, position, lines))
            assert after.text == before.text[:position] + lines + before.text[position:]


@target(["a b c a\nd", "c a b\nd e"], ["abc " * 110 + "d", "e " + "abc " * 105 + "d f"])
def fuzz_matching(old, new):
    assert "".join(matching.lines_of(old)) == "".join(matching.words_of(old)) == old
    start, old_end, new_end = matching.difference(old, new)
    assert old[:start] + new[start:new_end] + old[old_end:] == new
    old, new, old_end, new_end = matching.words_of(old), matching.words_of(new), 0, 0
    for block in matching.blocks(old, new):
        assert block.old >= old_end
        assert block.new >= new_end
        old_end, new_end = block.old + block.size, block.new + block.size
        assert old[block.old : old_end] == new[block.new : new_end]


HEADER = {"id": "a", "author": "b", "path": "/c", "size_before": 1, "replaced": [0, 1]}


@target(["a\nb\n", "a\nc\n", HEADER | {"attributes": {"mode": 1, "extended": {"a": "YQ=="}}}])
def fuzz_history(before, after, header):
    place = Place("a", "/b", (before,))
    for old, new in [(raw(before), raw(after)), (None, raw(after)), (raw(before), None)]:
        data = record.encode(Change(place, old, new), "a", "b", [])
        found = record.Record(data)
        assert (found.before, found.after, found.header.path) == (old, new, place.on_disk)
    with suppress(ValueError):
        record.Record(data[: len(after) % len(data)])
        raise AssertionError("A part of a record was taken for a whole one.")
    for line in (json.dumps(header).encode(), raw(after)):
        with suppress(ValueError):
            record.Record(line + data[data.index(b"\n") :])


@functools.cache
def text_index():
    index = TextIndex(sqlite3.connect(":memory:"), [1])
    index.create()
    return index


@target(['getUserByID "a" NEAR(b*) user_ids 如何退\n货 Ｃafé हिन्दी'], ["the"], ["货"])
def fuzz_search_terms(text):
    """Nothing in a query is syntax, and a text is found by its own words."""
    index, query = text_index(), Query.of(text[:500])
    assert terms.without_question_words(text) or not text
    index.add(1, [text[:500]])
    try:
        found = index.rank(query, 1), index.rank_quickly(query, 1)
    finally:
        index.remove(1)
    if any(map(str.isalnum, "".join(query.main))):
        assert all(found)
