"""Which records make one row, and what stays when there are too many."""

import codecs
import copy
import gc
import json
import random
import sys

import pytest

from ferrule.inspector.timeline.filter import Filter, Matches
from ferrule.inspector.timeline.parts import parts_of

from support.traces import calls, lines, notification, read_into, record, reply, reply_text, request


def summary(timeline):
    return [(row.kind, row.name, row.status, row.milliseconds) for row in timeline.rows]


async def matching(timeline, **wanted):
    matches = Matches(timeline, Filter(**wanted))
    await matches.update()
    return matches


async def exported(timeline, **wanted):
    matches = await matching(timeline, **wanted)
    return b"".join([chunk async for chunk in matches.export()])


def mixed_traffic(chance, names_connections):
    """Four connections that use the same ids in both directions, and how each call ends."""
    records, waiting, expected = [], {}, {}
    for step in range(300):
        at = step * 5
        key = chance.choice("abcd"), chance.choice(["client", "server"]), chance.choice([1, "1", 2])
        connection, side, id = key
        fields = {"at": at} | ({"connection": connection} if names_connections else {})
        if key not in waiting:
            name = f"call {step}"
            waiting[key], expected[name] = (name, at), None
            records.append(request(id, name, side, **fields))
        else:
            name, began = waiting.pop(key)
            is_error = chance.random() < 0.3
            other = "server" if side == "client" else "client"
            records.append(reply(id, name, other, is_error, elapsed_ms=at - began, **fields))
            expected[name] = (name, "error" if is_error else "ok", at - began)
    return records, expected


@pytest.mark.parametrize("names_connections", [True, False])
@pytest.mark.parametrize("seed", range(10))
async def test_each_reply_finds_its_own_request(new_timeline, seed, names_connections):
    records, expected = mixed_traffic(random.Random(seed), names_connections)
    timeline = read_into(new_timeline(), lines(*records))
    found = {}
    for row in timeline.rows:
        text = reply_text(timeline, row)
        found[row.name] = text and (text, row.status, row.milliseconds)
    assert found == expected
    assert summary(read_into(new_timeline(), await exported(timeline))) == summary(timeline)


def damaged(value, chance):
    """A copy in which one value, at any depth, is missing or has another type."""
    value = node = copy.deepcopy(value)
    name = chance.choice(list(node))
    while isinstance(node[name], dict) and node[name] and chance.random() < 0.7:
        node = node[name]
        name = chance.choice(list(node))
    node[name] = chance.choice([None, True, -1, 1e308, 10**30, "", "x" * 999, [], [[1]], {"a": {}}])
    if chance.random() < 0.2:
        del node[name]
    return value


@pytest.mark.parametrize("seed", range(10))
async def test_no_damaged_line_is_lost_or_stops_the_reading(timeline, seed):
    chance = random.Random(seed)
    samples = [
        record("client", exchange=1, http="POST http://127.0.0.1/mcp", headers={"Accept": "*/*"}),
        record("server", exchange=1, http="502 Bad Gateway", headers={}),
        request(1, exchange=1, bytes=90),
        request(1, method="initialize"),
        reply(1, is_error=True, elapsed_ms=3),
        record("server", message={"id": 1, "error": {"code": -1, "message": "No."}}),
        notification("progress", {"progressToken": 1, "progress": 1}),
        notification("cancelled", {"requestId": 1}, "client"),
        notification("message", {"level": "info", "data": "Hello"}),
        record("client", unanswered=1, reason="cancelled"),
        record("server", stderr="Starting"),
        record("server", text="Hello"),
        record("server", exit=1),
        {"time": "2026-03-01T09:00:00Z", "caller": "ann", "tool": "add", "outcome": "ok"},
    ]
    for _ in range(500):
        line = json.dumps(damaged(chance.choice(samples), chance)).encode()
        timeline.add_line(line[: chance.randint(1, len(line))] if chance.random() < 0.1 else line)
    for row in timeline.rows:
        parts = parts_of(row, timeline.records(row))
        assert len(parts.sent + parts.received + parts.notifications) == len(row.places)
    assert (await exported(timeline)).count(b"\n") == 500
    assert (await matching(timeline, text="bad gateway", errors_only=True)).rows


def test_a_windows_file_reads_like_a_clean_one(new_timeline):
    clean = lines(request(1), reply(1, at=12))
    timeline = new_timeline()
    for line in (codecs.BOM_UTF8 + clean).splitlines():
        timeline.add_line(line + b"\r")
    assert summary(timeline) == [("request", "add", "ok", 12)]


def test_lines_that_are_no_records_are_shown_as_they_are(timeline):
    read_into(timeline, b'Traceback \xff\n{"time": "2026\n' + b"[" * 5000)
    assert [row.status for row in timeline.rows] == ["invalid"] * 3
    assert timeline.records(timeline.rows[0]) == [{"line": "Traceback \ufffd"}]


def test_a_line_of_stderr_is_one_row_without_colours(timeline):
    for piece in ("\x1b[32mINFO\x1b[0m ", "Ready", "\n", "Next\n"):
        timeline.add(record("server", stderr=piece))
    assert [row.name for row in timeline.rows] == ["INFO Ready", "Next"]


def test_a_batch_becomes_a_row_for_each_request(timeline):
    timeline.add(record("client", message=[request(n, f"tool {n}")["message"] for n in (1, 2)]))
    timeline.add(record("server", message=[reply(n, f"text {n}")["message"] for n in (2, 1)]))
    found = [(row.name, reply_text(timeline, row)) for row in timeline.rows]
    assert found == [("tool 1", "text 1"), ("tool 2", "text 2")]


def test_a_cancelled_request_stays_so_and_keeps_its_late_reply(timeline):
    cancel = notification("cancelled", {"requestId": 1}, "client")
    read_into(timeline, lines(request(1), cancel, reply(1, "late")))
    [row] = calls(timeline)
    assert (row.status, reply_text(timeline, row)) == ("cancelled", "late")


def test_an_exit_ends_only_its_own_connections_requests(timeline):
    ended = record("server", connection="a", exit=1)
    read_into(timeline, lines(request(1, connection="a"), request(1, connection="b"), ended))
    assert [row.status for row in calls(timeline)] == ["unanswered", "pending"]


def test_endless_progress_leaves_room_for_the_reply(timeline):
    progress = notification("progress", {"progressToken": 1, "progress": 1})
    read_into(timeline, lines(request(1), *[progress] * 500, reply(1)))
    [row] = calls(timeline)
    assert (len(row.places), row.left_out, reply_text(timeline, row)) == (202, 300, "done")
    assert len(timeline.rows) == 501


def test_past_the_limit_on_bytes_the_newest_rows_stay_whole(new_timeline):
    timeline = new_timeline(most_bytes=10_000)
    for number in range(200):
        read_into(timeline, lines(request(number, str(number)), reply(number, str(number))))
    kept = [row.name for row in timeline.rows]
    assert 20 < len(kept) < 40
    assert kept == [str(number) for number in range(timeline.dropped, 200)]
    assert [reply_text(timeline, row) for row in timeline.rows] == kept


def test_requests_without_replies_are_forgotten_with_their_rows(new_timeline):
    timeline = new_timeline(most_rows=100)
    gc.collect()
    before = sys.getallocatedblocks()
    for number in range(20_101):
        timeline.add(request(number, connection=str(number % 3)))
    gc.collect()
    assert (len(timeline.rows), timeline.dropped) == (100, 20_001)
    assert sys.getallocatedblocks() - before < 20_000


async def test_filters_combine_and_follow_changes(timeline):
    read_into(
        timeline,
        lines(
            request(1, "quick"),
            reply(1, 'Say "Hello" to 张三'),
            request(2, "slow"),
            reply(2, is_error=True, at=1500),
            record("server", stderr="hello"),
            request(3, "waiting"),
        ),
    )

    async def names(**wanted):
        return [row.name for row in (await matching(timeline, **wanted)).rows]

    assert await names(text="HELLO") == ["quick", "hello"]
    assert await names(text='"hello" to 张三') == ["quick"]
    assert await names(text="hello", kind="stderr") == ["hello"]
    assert await names(slow_only=True) == ["slow", "waiting"]
    errors = await matching(timeline, errors_only=True)
    timeline.add(reply(3, is_error=True))
    await errors.update()
    assert [row.name for row in errors.rows] == ["slow", "waiting"]
    assert (await exported(timeline, text="张三")).count(b"\n") == 2
