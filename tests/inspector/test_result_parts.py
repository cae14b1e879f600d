"""How a result is taken apart, with no browser."""

import json
import random
from html.parser import HTMLParser

import pytest

from ferrule.inspector import markdown, tables
from ferrule.inspector.blocks import Block, blocks_of, json_in, page_starts
from ferrule.inspector.downloads import Download, byte_range
from ferrule.inspector.outline import MOST_ROWS, Outline, preview

SAFE_TAGS = set(
    "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s span strong".split()
    + "table tbody td th thead tr ul".split()
)
SAFE_ATTRIBUTES = {"href", "title", "target", "rel", "class", "style", "start"}


def text(content):
    return {"type": "text", "text": content}


def tags_in(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


def cells(table):
    return [[cell for cell, _ in row["cells"]] for row in table.page(0, 50)]


def test_structured_content_is_shown_once_unless_it_differs():
    (same,) = blocks_of(
        "tools/call", {"content": [text("[1]")], "structuredContent": {"result": [1]}}
    )
    assert (same.content, same.is_structured) == ("[1]", True)
    blocks = blocks_of("tools/call", {"content": [text("One.")], "structuredContent": {"n": 1}})
    assert [(one.kind, one.content) for one in blocks] == [("text", "One."), ("value", {"n": 1})]


@pytest.mark.parametrize(
    "item", [None, 7, "a", [], {"type": "text"}, {"type": "image", "data": 1}, {"type": "video"}]
)
def test_an_improper_block_is_shown_as_json(item):
    assert blocks_of("tools/call", {"content": [item]}) == [Block("value", item)]
    assert blocks_of("resources/read", {"contents": [item]}) == [Block("value", item)]
    assert blocks_of("prompts/get", {"messages": [item]}) == [Block("value", item)]


@pytest.mark.parametrize(
    ("uri", "media_type", "name"),
    [
        ("file:///a/%E6%8A%A5%E8%A1%A8.pdf?v=2", "", "报表.pdf"),
        ("x://a/..%2F..%5C.bashrc", "", "bashrc.bin"),
        ('x://a/b"%0D%0Ac', "image/png", "b___c.png"),
        ("", "", "result.bin"),
    ],
)
def test_file_names(uri, media_type, name):
    assert Block("binary", "", media_type, uri).file_name == name


@pytest.mark.parametrize("media_type", ["text/html", "application/xhtml+xml", "image/png\r\nA: b"])
def test_only_images_and_audio_keep_their_type(media_type):
    headers = Download("a", bytes, media_type).headers()
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"].startswith("attachment")


def test_byte_ranges():
    assert byte_range("bytes=2-", 10) == byte_range("bytes=2-99", 10) == range(2, 10)
    assert byte_range("bytes=0-0", 10) == range(1)
    for header in ("", "bytes=10-", "bytes=5-4", "bytes=0-1,4-5"):
        assert byte_range(header, 10) is None


def test_json_in_a_text():
    assert json_in('\ufeff\r\n {"a": 1}\r\n') == {"a": 1}
    assert json_in("[INFO] started") is None
    assert json_in("[" * 100_000 + "]" * 100_000) is None


def test_pages_are_bounded_and_end_with_a_line():
    generator = random.Random(17)
    for pieces in (["x"], ["word ", "中" * 70, "\n"], ["y" * 300 + "\r\n", "\r\n"]):
        content = "".join(generator.choices(pieces, k=50_000))
        starts = page_starts(content)
        sizes = [
            stop - start for start, stop in zip(starts, [*starts[1:], len(content)], strict=True)
        ]
        assert len(sizes) > 1
        assert all(0 < size <= 20_000 for size in sizes)
        assert "\n" not in content or all(content[start - 1] == "\n" for start in starts[1:])


def test_markdown_never_makes_markup_that_runs_or_loads():
    pieces = [
        *"[]()<>!\"'`*|#\\ \n",
        *["\n\n", "```", "[a]", "![a]", "[a]: ", "\n|-|\n", "<script>", "<img src=x onerror=y>"],
        *["(javascript:x)", "(JaVa&#83;cript:x)", "(data:text/html,x)", "(//127.0.0.1)", "(/a)"],
        *["<javascript:x>", '(http://127.0.0.1/"on=x "t")', "(http://127.0.0.1/a.png)", "()"],
    ]
    generator = random.Random(17)
    links = 0
    for _ in range(1500):
        source = "".join(generator.choices(pieces, k=20))
        for tag, attributes in tags_in(markdown.render(source)):
            assert tag in SAFE_TAGS, source
            assert attributes.keys() <= SAFE_ATTRIBUTES, source
            if "href" in attributes:
                links += 1
                assert attributes["href"].startswith("http://127.0.0.1/"), source
                assert attributes["rel"] == "noopener noreferrer"
    assert links > 10


def test_markdown_goes_on_with_a_code_block_from_the_page_before():
    source = "```\none\n# two\n```\n# three"
    assert markdown.render(source, 8) == "<pre><code># two\n</code></pre>\n<h1>three</h1>\n"


def test_markdown_that_would_grow_hugely_is_plain():
    source = f"[a]: http://127.0.0.1/{'x' * 5000}\n\n{'[a] ' * 200}"
    assert tags_in(markdown.render(source)) == [("pre", {})]


@pytest.mark.parametrize(
    ("content", "is_markdown"),
    [
        ("\ufeff# Title\r\n\r\nText", True),
        ("这是**重点**内容", True),
        ("| a |\n|---|\n| 1 |", True),
        ("# a comment\nkey: value\n- item", False),
        ("def f(**options): return 2**3**4", False),
        ("src/**/*.py and lib/**/*.js", False),
    ],
)
def test_markdown_is_told_from_plain_text(content, is_markdown):
    assert markdown.looks_like_markdown(content) == is_markdown


def test_tables_are_found_in_lists_fields_and_columns():
    rows = [{"a": 1, "b": None}, {"a": "2"}]
    (table,), rest = tables.find_tables({"items": rows, "next": "c2"})
    assert (table.name, cells(table), rest) == ("items", [["1", "null"], ["2", ""]], {"next": "c2"})
    (table,), rest = tables.find_tables({"columns": ["a"], "rows": [[1, 2], []]})
    assert (table.columns, cells(table), rest) == (["a", ""], [["1", "2"], ["", ""]], {})
    for value in ([], [1], [{}], [{"a": 1}, {"b": 1}, {"c": 1}], "text"):
        assert tables.find_tables(value)[0] == []


def test_a_column_of_mixed_values_sorts_three_ways():
    values = ["b", None, "10", 9, "A", [1]]
    (table,), _ = tables.find_tables([{"v": value} for value in values])
    ascending = [["9"], ["10"], ["A"], ["b"], ["[1]"], ["null"]]
    for expected in (ascending, ascending[::-1], cells(table)):
        table.sort(0)
        assert cells(table) == expected


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_csv_as_people_save_it(mark, end):
    table = tables.read_csv(mark + end.join(["城市,note", '北京,"a, ""b"""', "", ""]))
    assert (table.columns, cells(table)) == (["城市", "note"], [["北京", 'a, "b"']])


def test_a_broken_csv_is_no_table():
    assert tables.read_csv('a,b\n"open') is None


def test_every_item_of_a_long_list_can_be_reached():
    outline = Outline(list(range(123_456)))
    while (last := outline.rows()[-1]).get("open") is False:
        outline.toggle(last["id"])
    assert (last["name"], last["text"]) == ("123455", "123455")
    assert len(outline.rows()) < 200


def test_an_outline_stays_small_however_much_is_opened():
    outline = Outline({f"k{number}": [["长" * 50_000] * 300] * 300 for number in range(300)})
    generator = random.Random(17)
    for _ in range(150):
        closed = [row["id"] for row in outline.rows() if row.get("open") is False]
        outline.toggle(chosen := generator.choice(closed))
        rows = {row["id"]: row for row in outline.rows()}
        assert rows[chosen]["open"]
        assert len(rows) <= MOST_ROWS + 1


def test_a_preview_is_the_start_of_the_json():
    value = {"名": [1, 2**70, None, {"a": 'b"\n'}], "c": True}
    whole = json.dumps(value, ensure_ascii=False)
    assert (preview(value), preview(value, 20)) == (whole, whole[:20] + "…")
