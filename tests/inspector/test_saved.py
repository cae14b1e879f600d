"""Saved calls and comparisons in the inspector, without a browser."""

import asyncio
import json

import pytest

from ferrule import Client, Context, Server, SetupError
from ferrule.inspector import comparison
from ferrule.inspector.runs import Runs
from ferrule.inspector.saved import SavedCalls
from ferrule.replay.file import SavedTarget
from ferrule.replay.suite import Suite


@pytest.fixture
async def runs():
    server = Server("kept")
    counted = []

    @server.tool
    def count(step: int = 1) -> dict:
        counted.append(step)
        return {"total": sum(counted)}

    @server.tool
    def ask(ctx: Context) -> str:
        return f"{ctx.elicit('Your name?')} {ctx.sample('A word?')}"

    @server.tool
    async def hang() -> None:
        await asyncio.Event().wait()

    runs = Runs(lambda: client)
    async with Client(server, on_elicit=runs.on_elicit, on_sample=runs.on_sample) as client:
        yield runs
        await runs.close()


@pytest.fixture
def saved(runs, tmp_path):
    return SavedCalls(Suite(tmp_path / "calls.json"), runs)


def start(runs, name, arguments=None):
    return runs.start("tools/call", {"name": name, "arguments": arguments or {}})


async def ended(run):
    await run.wait()
    return run


async def write(saved, **calls):
    listed = [{"name": name, **call} for name, call in calls.items()]
    saved.suite.path.write_text(json.dumps({"version": 1, "calls": listed}))
    await saved.refresh()


async def run_all(saved):
    saved.start(saved.document, list(saved.document.calls))
    await saved.wait()
    return statuses(saved)


def statuses(saved):
    return {name: verdict.status for name, verdict in saved.verdicts.items()}


async def test_answers_are_saved_and_given_again(runs, saved):
    run = start(runs, "ask")
    for kind, answer in [("form", {"value": "张"}), ("sampling", "tea")]:
        while [one.kind for one in runs.questions] != [kind]:
            await runs.changed.emitted(30)
        runs.questions[0].accept(answer)
    await saved.save("ask", await ended(run))
    assert "张 tea" in saved.suite.path.read_text("utf-8")
    assert await run_all(saved) == {"ask": "passed"}

    await write(saved, ask={"tool": "ask"})
    assert saved.verdicts == {}
    assert await run_all(saved) == {"ask": "error"}
    assert "no answer is saved" in saved.verdicts["ask"].reason


async def test_a_verdict_follows_the_file(runs, saved):
    await saved.save("count", await ended(start(runs, "count")))
    assert await run_all(saved) == {"count": "differs"}
    await saved.ignore("count", "total")
    assert statuses(saved) == {"count": "passed"}
    await saved.stop_ignoring("count", "total")
    assert statuses(saved) == {"count": "differs"}
    await saved.accept(saved.verdicts["count"])
    assert saved.document.calls["count"].result["structuredContent"] == {"total": 2}
    assert statuses(saved) == {"count": "passed"}


async def test_stopping_cancels_one_call_and_skips_the_rest(runs, saved):
    await write(saved, first={"tool": "hang"}, second={"tool": "count"})
    saved.start(saved.document, ["first", "second"])
    await runs.changed.emitted(30)
    await saved.stop()
    assert [(await ended(run)).status for run in runs] == ["cancelled"]
    assert (saved.waiting, saved.verdicts) == ([], {})


async def test_nothing_is_sent_while_a_variable_is_missing(runs, saved):
    needy = {"tool": "count", "arguments": {"step": {"$env": "NOT_SET_ANYWHERE"}}}
    await write(saved, first={"tool": "count"}, second=needy)
    with pytest.raises(SetupError, match="NOT_SET_ANYWHERE"):
        await run_all(saved)
    assert len(runs) == 0


async def test_verdicts_hold_a_bounded_number_of_bytes(runs, tmp_path):
    size = (await ended(start(runs, "count"))).size
    saved = SavedCalls(Suite(tmp_path / "calls.json"), runs, most_bytes=2 * size)
    await write(saved, **{name: {"tool": "count"} for name in "abcd"})
    assert list(await run_all(saved)) == ["c", "d"]


async def test_a_call_that_the_file_cannot_hold_leaves_it_as_it_was(runs, saved):
    await saved.save("good", await ended(start(runs, "count")))
    before = saved.suite.path.read_bytes()
    with pytest.raises(SetupError, match="not an object"):
        await saved.save("bad", await ended(start(runs, "count", [1])))
    assert saved.suite.path.read_bytes() == before


async def test_a_file_for_another_server_is_noticed(runs, tmp_path):
    one, pinned, other = (
        Suite(tmp_path / "calls.json", target=SavedTarget(path=path, revision=revision))
        for path, revision in [("a.py", None), ("a.py", "2025-11-25"), ("b.py", None)]
    )
    await SavedCalls(one, runs).save("count", await ended(start(runs, "count")))
    assert not pinned.is_for_another_target(one.read())
    assert other.is_for_another_target(one.read())


async def test_two_runs_differ_in_their_requests_and_their_replies(runs):
    first = await ended(start(runs, "count", {"step": 1}))
    second = await ended(start(runs, "count", {"step": 2}))
    unknown = await ended(start(runs, "unknown"))
    found = comparison.compare(first, second)
    assert [one.to_json() for one in found.request + found.reply] == [
        {"path": "arguments.step", "expected": 1, "actual": 2},
        {"path": "structuredContent.total", "expected": 1, "actual": 3},
    ]
    assert [one.path for one in comparison.compare(first, unknown).reply] == [""]
    start(runs, "hang")
    assert comparison.others(first, list(runs)) == [second, unknown]
