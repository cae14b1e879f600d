"""Runs, their questions and their tasks, on real servers and without a browser."""

import asyncio
import contextlib
import shlex

import pytest

from ferrule import Client
from ferrule.inspector.questions import web_host
from ferrule.inspector.roots import Roots
from ferrule.inspector.runs import Runs

from support.browser import everything
from support.processes import PATIENCE, SERVERS, configured

both_eras = pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])


@contextlib.asynccontextmanager
async def runs_on(target, revision=None, **limits):
    runs = Runs(lambda: client, **limits)
    client = Client(
        target,
        revision=revision,
        on_elicit=runs.on_elicit,
        on_sample=runs.on_sample,
        roots=runs.on_roots,
        on_log=runs.on_log,
        on_progress=runs.on_progress,
    )
    async with asyncio.timeout(PATIENCE), client:
        yield runs
        await runs.close()


async def until(runs, condition):
    changed = asyncio.Event()
    runs.changed.subscribe(changed.set)
    while not condition():
        await changed.wait()
        changed.clear()
    return condition()


async def question(runs):
    found = await until(runs, lambda: [one for one in runs.questions if not one.answer.done()])
    return found[0]


def call(runs, name, **arguments):
    return runs.start("tools/call", {"name": name, "arguments": arguments})


async def text_of(run):
    await run.wait()
    assert run.result, run.error
    return run.result["content"][0]["text"]


@both_eras
async def test_questions(revision, tmp_path):
    async with runs_on(SERVERS / "tried.py", revision) as runs:
        run = call(runs, "plan", url="http://127.0.0.1/pay")
        runs.roots.text = str(tmp_path)
        answers = {"form": {"city": "Oslo"}, "url": True, "sampling": "fjords", "roots": True}
        for kind, answer in answers.items():
            asked = await question(runs)
            assert (asked.kind, asked.runs) == (kind, [run])
            asked.accept(answer)
        assert await text_of(run) == f"2 seats, fjords, {[tmp_path.as_uri()]}"

        for action in ("decline", "cancel"):
            run = call(runs, "plan", url="")
            getattr(await question(runs), action)()
            assert await text_of(run) == f"refused with {action}"

        run = call(runs, "plan", url="")
        await question(runs)
        run.cancel()
        await until(runs, lambda: run.status == "cancelled" and not runs.questions)


@both_eras
async def test_tasks(revision, tmp_path):
    async with runs_on(configured(tmp_path, "tasks.wait = 0", "tried.py"), revision) as runs:
        run = call(runs, "job")
        await until(runs, lambda: run.task_id and run.progress)
        assert (run.task_status, run.progress.message) == ("working", "packing")
        run.cancel()
        await run.wait()
        assert (run.status, run.task_status) == ("cancelled", "cancelled")

        run = call(runs, "job")
        await until(runs, lambda: run.task_id and run.progress)
        call(runs, "release")
        assert await text_of(run) == "released after 1 cancelled"
        assert run.task_status == "completed"

        run = call(runs, "review")
        asked = await question(runs)
        [field] = asked.params["requestedSchema"]["properties"]
        asked.accept({field: "Li"})
        assert await text_of(run) == "approved by Li"


@pytest.mark.slow
async def test_a_task_of_2025_is_cancelled():
    async with runs_on(shlex.split(everything())) as runs:
        params = {"name": "simulate-research-query", "arguments": {"topic": "x"}, "task": {}}
        run = runs.start("tools/call", params)
        await until(runs, lambda: run.task_id)
        run.cancel()
        await run.wait()
        assert (run.status, run.task_status) == ("cancelled", "cancelled")


async def test_old_runs_go_but_those_in_progress_stay():
    async with runs_on(SERVERS / "tried.py", most_runs=3, most_bytes=1000) as runs:
        waiting = call(runs, "wait")
        for _ in range(4):
            await call(runs, "measure", text="x").wait()
        assert [run.number for run in runs] == [waiting.number, 4, 5]
        large = call(runs, "measure", text="x" * 2000)
        await large.wait()
        assert list(runs) == [waiting, large]


async def test_a_run_without_a_server_fails_and_is_safe_to_repeat():
    run = call(Runs(lambda: None), "any")
    await run.wait()
    assert (run.status, run.error["mayHaveRun"]) == ("failed", False)


def test_roots_are_paths_or_file_uris(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    roots = Roots(" ~/a b \r\n\r\nfile:///srv\nhttp://127.0.0.1/\n")
    assert roots.uris() == [(tmp_path / "a b").as_uri(), "file:///srv"]
    assert roots.wrong_lines() == ["http://127.0.0.1/"]


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://bank.test@other.test/", "other.test"),
        ("https://other.test\\@bank.test/", None),
        ("javascript:alert(1)", None),
        ("\thttps://bank.test", None),
        ("https://[", None),
        (7, None),
    ],
)
def test_the_host_shown_is_the_one_that_a_browser_opens(url, host):
    assert web_host(url) == host
