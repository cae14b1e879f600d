"""Files that Ferrule writes and a person may edit: saved calls, pins, traces and audit logs."""

import json
from contextlib import closing, suppress
from pathlib import Path

from benchmarks.fuzz.engine import raw, target
from ferrule.core.errors import SetupError
from ferrule.inspector.timeline.timeline import Timeline
from ferrule.pins import difference
from ferrule.pins import file as pins_file
from ferrule.replay import differences, snapshots
from ferrule.replay import file as calls_file
from ferrule.replay.rules import Rule, rule_for

SAMPLES = Path(__file__).parents[2] / "tests/stored"
# What JSON's text can hold, and a mutation of its value cannot make.
WORDS = ["\\ud800", "NaN", "1e999", "-Infinity"]


def sample(name):
    return json.loads((SAMPLES / name).read_bytes())


def sample_lines(name, count):
    return [json.loads(one) for one in (SAMPLES / name).read_bytes().splitlines()[:count]]


def files_with(*texts):
    for text in texts:
        path = Path("file.json")
        path.write_text(text, "utf-8")
        yield path


CALL = '{"version": 1, "calls": [{"name": "a", "tool": "b", "arguments": {"c": [ ]}}]}'


@target([sample("calls-1/orders.calls.json"), CALL], words=WORDS)
def fuzz_saved_calls(value, text):
    for path in files_with(json.dumps(value), text):
        try:
            document = calls_file.read(path)
        except SetupError:
            continue
        for name in document.calls:
            document.rules(name)
        written = json.dumps(calls_file._to_json(document), allow_nan=False)
        assert calls_file._parse(written, path) == document


@target(
    ['$.a[*]["b.c"].d*~[0-9]+', {"a": [{"b.c": 1}], "$": {"d": "e\nf"}}, {"a": [], "": '{"g":1}'}],
    ["**.a[0]", {"a": [1, 2, 3], "b": True}, {"a": [0, 3], "b": 1}],
    words=["**", "~", "(", "(?", "$"],
)
def fuzz_ignore_rules(text, expected, actual):
    replies = [{"result": snapshots.readable({"a": one})} for one in (expected, actual)]
    assert differences.between(replies[0], replies[0]) == []
    for one in differences.between(*replies):
        one.rows()
        assert Rule.parse(rule_for(one.place)).covers(one.place)
    for key in expected:
        rule = Rule.parse(rule_for((key,)))
        assert [other for other in expected if rule.covers((other,))] == [key]
    with suppress(SetupError):
        rule = Rule.parse(text)
        if text.count("*") + text.count("+") < 6:  # With more, a pattern may take for ever.
            differences.between(*replies, [rule])


PINS = sample("pins-1/tools.lock.json")
SCHEMA = {
    "properties": {
        "a": {"anyOf": [{"$ref": "#/$defs/b"}, {"type": ["array"], "items": {"maximum": 1}}]}
    },
    "required": ["a"],
    "$defs": {"b": {"enum": [1], "allOf": [{"maxLength": 1}], "additionalProperties": False}},
}
TOOL = {"inputSchema": SCHEMA, "outputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}


@target(
    [PINS, '{"version": 1, "sources": {"a": {"tools": {"b": {"c": [ ]}}}}}'],
    [{"version": 1, "sources": {"a": {"tools": {"b": TOOL}}}}, json.dumps(PINS)],
    words=WORDS,
)
def fuzz_pins(value, text):
    usual = {pins_file.Key("a", "tool", "b"): TOOL}
    for path in files_with(json.dumps(value), text):
        try:
            pins = pins_file.read(path)
        except SetupError:
            continue
        pins_file.write(path, pins)
        assert difference.compare(pins_file.read(path), pins) == []
        for change in difference.compare(usual, pins) + difference.compare(pins, usual):
            assert "".join([change.headline, *change.details(), *change.breaks()]).isprintable()


ENDS = [
    {"from": "client", "message": [{"id": 1, "method": "a", "params": {"_meta": {}}}]},
    {"from": "server", "message": {"method": "notifications/progress", "params": {}}},
    {"from": "client", "unanswered": 1, "reason": "cancelled", "connection": "a"},
    {"from": "server", "stderr": "a://b:c@d", "bytes": 1},
    {"from": "server", "exit": 1},
]


@target(
    [sample_lines("traces-1/client.jsonl", 4), '{"from": "server", "text": "a"}'],
    [sample_lines("traces-1/audit.jsonl", 3), "\xef\xbb\xbfa"],
    [ENDS, '{"caller": "a", "outcome": "b", "time": "0001-01-01T00:00+01:00"}'],
    words=WORDS,
)
def fuzz_timeline(records, junk):
    with closing(Timeline(most_rows=4)) as timeline:
        for line in [*(json.dumps(one).encode() for one in records), raw(junk)]:
            version = timeline.version
            timeline.add_line(line)
            assert timeline.version > version
        for row in timeline.rows:
            assert len(timeline.records(row)) == len(row.places) > 0
            assert all(timeline.exported(place).endswith(b"\n") for place in row.places)
