"""The inspector's connection: it follows changes, explains failures, and outlasts restarts."""

import asyncio
import contextlib
import functools
import json
import socket
from urllib.parse import urljoin, urlsplit

import pytest

from ferrule.client.resolver import resolve
from ferrule.inspector.session import Session
from ferrule.inspector.timeline.filter import Filter, Matches

from support.fake import TOOL, Fake, error, on
from support.peers import LEGACY, MODERN
from support.processes import PATIENCE, SERVERS, serve_http

EXPLORED = SERVERS / "explored.py"


@contextlib.asynccontextmanager
async def started(target, **options):
    session = Session(resolve(target), **options)
    session.start()
    try:
        yield session
    finally:
        await session.close()


async def until(session, is_true):
    async with asyncio.timeout(PATIENCE):
        while not is_true():
            await session.changed.emitted()


async def reaches(session, state):
    await until(session, lambda: session.state == state)


async def call(session, name, **arguments):
    run = session.runs.start("tools/call", {"name": name, "arguments": arguments})
    await run.wait()
    return run.status


def names(session):
    return [tool["name"] for tool in session.tools]


def findings(session, tool=None):
    report = session.checkup.report
    return {one.code for one in report.findings if one.tool == tool} if report else set()


@pytest.mark.slow
@pytest.mark.parametrize("revision", [MODERN, LEGACY])
async def test_a_subprocess_is_followed_through_changes_and_exits(revision):
    async with started(EXPLORED, revision=revision) as session:
        await reaches(session, "connected")
        assert (session.info["revision"], session.info["transport"]) == (revision, "stdio")
        assert session.catalog.counts == {"tool": 6, "resource": 1, "template": 1, "prompt": 1}

        await call(session, "grow")
        await until(session, lambda: "description" in findings(session, "grown"))
        assert findings(session, "refund") == {"parameter-description"}
        await call(session, "shrink")
        await until(session, lambda: not findings(session, "grown"))
        assert "grown" not in names(session)

        first = session.client
        assert await call(session, "die") == "failed"
        await until(session, lambda: session.client not in (first, None))
        assert await call(session, "find_order", order="1") == "ok"


@pytest.mark.slow
async def test_a_subprocess_that_keeps_exiting_is_left_until_the_user_asks():
    async with started(EXPLORED) as session:
        for _ in range(3):
            await reaches(session, "connected")
            client = session.client
            await call(session, "die")
            await until(session, lambda client=client: session.client is not client)
        assert (session.state, session.will_retry) == ("failed", False)
        assert "code 7" in session.failure.problem
        session.reconnect()
        await reaches(session, "connected")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "revision"), [("http", MODERN), ("http", LEGACY), ("sse", None)])
async def test_a_server_at_a_url_is_found_again_after_a_restart(tmp_path, kind, revision):
    serve = functools.partial(serve_http, EXPLORED, "--transport", kind, cwd=tmp_path)
    with serve() as first:
        url = urljoin(first.url, "sse" if kind == "sse" else "mcp")
        async with started(url, revision=revision) as session:
            await reaches(session, "connected")
            assert kind.upper() in session.info["transport"]
            first.popen.terminate()
            await reaches(session, "failed")
            assert session.will_retry
            assert "refund" in names(session)

            (tmp_path / "many").write_text("1")
            with serve("--port", urlsplit(url).port):
                await reaches(session, "connected")
                assert await call(session, "report_0", order="1") == "ok"
                await call(session, "grow")
                await until(session, lambda: {"report_0", "grown"} < set(names(session)))
                await session.close()


@pytest.mark.slow
async def test_a_server_that_can_run_only_once_has_no_fault(tmp_path):
    lock = f"import filelock\nheld = filelock.FileLock({str(tmp_path / 'lock')!r}).acquire(0)\n"
    (tmp_path / "server.py").write_text(lock + EXPLORED.read_text("utf-8"), "utf-8")
    async with started(tmp_path / "server.py") as session:
        await until(session, lambda: findings(session, "refund"))
        assert (session.state, session.checkup.report.faults) == ("connected", 0)
        assert "second copy" in session.checkup.report.findings[0].problem


async def test_a_server_that_is_not_there_yet_is_waited_for():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        async with started(f"http://127.0.0.1:{unused.getsockname()[1]}/mcp") as session:
            await reaches(session, "failed")
            assert (session.failure.code, session.will_retry) == ("unreachable", True)


async def test_for_a_wrong_path_the_doctor_finds_the_right_one():
    with Fake() as fake:
        async with started(f"{fake.origin}/wrong") as session:
            await until(session, lambda: session.checkup.report)
            assert (session.state, session.will_retry) == ("failed", False)
            assert fake.url in session.checkup.report.findings[0].fix


async def test_a_list_that_fails_does_not_end_the_connection():
    with Fake(on("tools/list", error(-32603, "The table is locked."))) as fake:
        async with started(fake.url) as session:
            await reaches(session, "connected")
            assert "The table is locked." in session.list_errors["tools"]
            fake.quirk = lambda request: None
            session.reconnect()
            await until(session, lambda: session.tools == [TOOL])
            assert session.list_errors == {}


async def test_an_export_lacks_the_secrets_that_a_server_repeats():
    token = 'tok-"SECRET"-123'
    said = f"Refused {token} at postgres://app:SECRET@db/shop"
    with Fake(on("tools/call", error(-32603, said))) as fake:
        async with started(fake.url, auth=token) as session:
            await reaches(session, "connected")
            await call(session, "hello")
            matches = Matches(session.timeline, Filter())
            await matches.update()
            exported = b"".join([chunk async for chunk in matches.export()])
    assert b"SECRET" not in exported
    sent = [json.loads(line).get("message", {}) for line in exported.splitlines()]
    assert sent[-1]["error"]["message"] == "Refused [redacted] at postgres://[redacted]@db/shop"
