"""Comparing replies, and the rules that ignore parts of them."""

import json
import random

import pytest

from ferrule import SetupError
from ferrule.replay import differences, lines, snapshots
from ferrule.replay.rules import Rule, path_of, rule_for


def between(old, new, *rules):
    replies = [snapshots.readable(snapshots.bare({"result": one})) for one in (old, new)]
    return differences.between(*replies, [Rule.parse(rule) for rule in rules])


def paths(old, new, *rules):
    return [one.path for one in between(old, new, *rules)]


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def test_json_in_text_is_compared_as_json():
    assert paths(text('{"a": 1, "b": [2.0]}'), text('{\n"b":[2],"a":1}')) == []
    assert paths(text('{"a": 1}'), text('{"a": true}')) == ["content[0].text.a"]
    assert paths(text('{"a": 1}'), text("{a")) == ["content[0].text"]
    assert paths(text("[" * 500 + "]" * 500), text("[" * 501 + "]" * 501)) == ["content[0].text"]


def test_absent_null_and_empty_differ():
    found = between({"a": None, "b": "", "c": []}, {"b": None, "c": {}, "d": 0})
    assert [one.to_json() for one in found] == [
        {"path": "a", "expected": None},
        {"path": "b", "expected": "", "actual": None},
        {"path": "c", "expected": [], "actual": {}},
        {"path": "d", "actual": 0},
    ]


def test_the_envelope_is_no_difference_but_the_servers_own_meta_is():
    meta = {"io.modelcontextprotocol/serverInfo": {"name": "a"}, "ferrule/callId": "1"}
    modern = {"resultType": "complete", "ttlMs": 5, "cacheScope": "public", "_meta": meta}
    assert paths(modern, {"isError": False}) == []
    assert paths({"_meta": meta | {"page": 1}}, {"_meta": {"page": 2}}) == ["_meta.page"]
    assert paths({}, {"isError": True}) == ["isError"]


def test_text_that_repeats_the_structured_content_is_reported_once():
    def both(data, shown=None):
        return text(json.dumps(shown or data)) | {"structuredContent": data}

    assert paths(both({"a": 1}), both({"a": 2})) == ["structuredContent.a"]
    assert paths(both({"result": 1}, 1), both({"result": 2}, 2)) == ["structuredContent.result"]
    assert paths(both({"a": 1}), both({"a": 1}, {"a": 2})) == ["content[0].text.a"]


def test_an_added_item_does_not_shift_the_rest():
    assert paths({"a": [1, 2, 3, 4]}, {"a": [1, 9, 2, 3, 4]}) == ["a[1]"]
    assert len(paths({"a": [0] * 5000}, {"a": [1] * 5000})) == differences.MOST


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ("id", ["rows[0].made_at", "说明"]),
        ("$.id", ["rows[0].id", "rows[0].made_at", "说明"]),
        ("rows[*].id", ["id", "rows[0].made_at", "说明"]),
        ("rows[1].id", ["id", "rows[0].id", "rows[0].made_at", "说明"]),
        ("*_at", ["id", "rows[0].id", "说明"]),
        ("rows.**.id", ["id", "rows[0].made_at", "说明"]),
        ("rows", ["id", "说明"]),
        (r"说明~\d+", ["id", "rows[0].id", "rows[0].made_at"]),
        (r"~\d+ ms", ["id", "rows[0].id", "rows[0].made_at"]),
        ("说明~took", ["id", "rows[0].id", "rows[0].made_at", "说明"]),
    ],
)
def test_rules(rule, left):
    def reply(n):
        return {"id": n, "rows": [{"id": n, "made_at": n}], "说明": f"a\ntook {n} ms"}

    assert paths(reply(1), reply(2), rule) == left


def test_the_rule_for_any_place_covers_it_and_no_sibling():
    chance = random.Random(1)
    for _ in range(2000):
        keys = [
            "".join(chance.choices('a.*[]"~$ \\\n中0', k=chance.randrange(4))) for _ in range(3)
        ]
        place = (keys[0], *chance.sample([*keys, 0, 12], chance.randrange(3)))
        rule = Rule.parse(rule_for(place))
        assert rule.covers(place), path_of(place)
        assert not rule.covers((*place[:-1], "other"))


@pytest.mark.parametrize(
    ("rule", "is_covered"),
    [
        ("**." * 2000 + "b", True),
        ("**." * 2000 + "c", False),
        ("a.**." * 30 + "b", True),
        ("a.**." * 30 + "c", False),
        ("a.**." * 61 + "b", False),
    ],
    ids=range(5),
)
def test_a_rule_may_have_many_steps_of_any_depth(rule, is_covered):
    assert Rule.parse(rule).covers(("a",) * 60 + ("b",)) == is_covered


@pytest.mark.filterwarnings("ignore:Possible nested set")
def test_any_text_is_a_rule_or_a_clear_error():
    chance = random.Random(2)
    refused = 0
    for _ in range(3000):
        try:
            Rule.parse("".join(chance.choices('a.*[]"~$\\(1', k=chance.randrange(7)))).covers(
                ("a",)
            )
        except SetupError:
            refused += 1
    assert 0 < refused < 3000


def test_rows_hold_both_texts_whatever_the_window(monkeypatch):
    monkeypatch.setattr(lines, "_WINDOW", 5)
    chance = random.Random(3)
    for _ in range(1000):
        old, new = (chance.choices("abcd", k=chance.randrange(25)) for _ in range(2))
        rows = list(lines.rows(old, new, context=100))
        assert [row.old for row in rows if row.old] == old
        assert [row.new for row in rows if row.new] == new
        short = list(lines.rows(old, new, context=1))
        assert sum(row.lines for row in short if row.old or row.kind == "gap") == len(old)


def test_a_long_line_is_cut_around_its_difference():
    [found] = between(text("a" * 9000 + "b" + "c" * 9000), text("a" * 9000 + "X" + "c" * 9000))
    [row] = found.rows()
    assert ("abc" in row.old, "aXc" in row.new, len(row.new) < 250) == (True, True, True)


def test_a_pattern_that_is_nested_too_deep_is_refused():
    with pytest.raises(SetupError, match="not a regular expression"):
        Rule.parse("a~" + "(" * 2000 + ")" * 2000)
