"""The rules under "Elicitation and sampling" in docs/gateway.md, without processes."""

import asyncio
import contextlib

import pytest

from ferrule import Call, ProtocolError, ToolError
from ferrule.gateway import pool as pool_module
from ferrule.gateway.connection import PooledConnection, UpstreamCall
from ferrule.gateway.pool import Pool
from ferrule.gateway.settings import Upstream


class StdioClient:
    asks_during_calls = True
    has_stream_per_call = False
    has_failed = False
    is_closed = False

    async def close(self):
        self.is_closed = True


class Harness:
    def __init__(self, client=None, **settings):
        self.connections = []
        self._calls = []
        self.unusable = asyncio.Event()
        table = Upstream(command="any", **settings)
        self.pool = Pool(self._add(client), "up", table, self._connect, self.unusable.set)

    def _add(self, client=None):
        connection = PooledConnection("up", lambda *_: None)
        connection.client = client or StdioClient()
        self.connections.append(connection)
        return connection

    async def _connect(self):
        return self._add()

    async def ask_for_nobody(self):
        with pytest.raises(ProtocolError):
            await self.pool.first.route_question("elicitation/create", {}, None)
        return self

    def start(self, user, tool="a", askable=True):
        self._calls.append(Running(self, user, tool, askable))
        return self._calls[-1]


class Running:
    """A call that stays on its connection until it is finished or cancelled."""

    def __init__(self, harness, user, tool, askable):
        async def answer(question):
            return {"user": user}

        call = Call("tools/call", {"name": tool}, "2025-06-18", {}, lambda *_: None)
        self.place = asyncio.Future()
        self._done = asyncio.Event()
        call = UpstreamCall(call, user, answer if askable else None)
        self.task = asyncio.create_task(self._run(harness, call))

    async def _run(self, harness, call):
        connection = await harness.pool.acquire(call)
        self.place.set_result(connection and harness.connections.index(connection))
        if connection:
            try:
                with connection.running(call):
                    await self._done.wait()
            finally:
                harness.pool.release(call, self._done.is_set())

    async def finish(self):
        self._done.set()
        await self.task

    async def cancel(self):
        await self.place
        self.task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self.task

    async def is_waiting(self):
        for _ in range(20):
            await asyncio.sleep(0)
        return not self.place.done()


@pytest.fixture(autouse=True)
def _times(monkeypatch):
    """A turn is over at once, and a trial never, unless a test says otherwise."""
    monkeypatch.setattr(pool_module, "TURN_SECONDS", 0.001)
    monkeypatch.setattr(pool_module, "TRIAL_SECONDS", 1000)


@pytest.mark.parametrize("trait", ["asks_during_calls", "has_stream_per_call"])
async def test_users_share_a_connection_whose_questions_name_their_call(trait):
    client = StdioClient()
    setattr(client, trait, not getattr(client, trait))
    harness = Harness(client)
    assert [await harness.start(user).place for user in ("ann", "bo")] == [0, 0]


async def test_a_tools_first_call_is_alone_and_later_ones_share():
    harness = Harness()
    first = harness.start("ann")
    assert [await first.place, await harness.start("ann", askable=False).place] == [0, 0]
    second = harness.start("bo")
    assert await second.is_waiting()
    await first.finish()
    assert [await second.place, await harness.start("cy").place] == [0, 0]
    assert await harness.start("di", tool="untried").is_waiting()


async def test_a_trial_ends_after_a_time(monkeypatch):
    monkeypatch.setattr(pool_module, "TRIAL_SECONDS", 0.01)
    harness = Harness()
    assert [await harness.start(user).place for user in ("ann", "bo")] == [0, 0]


async def test_after_a_question_each_user_gets_a_connection_and_its_own_questions():
    harness = await Harness().ask_for_nobody()
    assert [await harness.start(user).place for user in ("ann", "bo", "ann")] == [0, 1, 0]
    answers = [
        await one.route_question("elicitation/create", {}, None) for one in harness.connections
    ]
    assert answers == [{"user": "ann"}, {"user": "bo"}]


async def test_a_quick_call_is_waited_for(monkeypatch):
    monkeypatch.setattr(pool_module, "TURN_SECONDS", 1000)
    harness = await Harness().ask_for_nobody()
    first, second = harness.start("ann"), harness.start("bo")
    assert await second.is_waiting()
    await first.finish()
    assert (await second.place, len(harness.connections)) == (0, 1)


async def test_one_connection_is_kept_for_callers_who_cannot_be_asked():
    harness = await Harness(connections=3).ask_for_nobody()
    assert [await harness.start(user).place for user in ("ann", "bo")] == [0, 1]
    third = harness.start("cy")
    assert [await harness.start(user, askable=False).place for user in ("di", "ed")] == [2, 2]
    assert await third.is_waiting()


async def test_the_user_who_has_waited_longest_goes_first():
    harness = await Harness(connections=1).ask_for_nobody()
    first, waiting, late = harness.start("ann"), harness.start("bo"), harness.start("ann")
    assert await late.is_waiting()
    await first.finish()
    assert (await waiting.place, await late.is_waiting()) == (0, True)
    await waiting.finish()
    assert await late.place == 0


async def test_after_a_cancelled_call_another_user_gets_another_connection():
    harness = await Harness().ask_for_nobody()
    await harness.start("ann").cancel()
    assert await harness.start("bo").place == 1
    assert await harness.start("cy", askable=False).place == 0
    with pytest.raises(ProtocolError, match="cannot tell which user"):
        await harness.pool.first.route_question("elicitation/create", {}, None)


async def test_the_only_connection_is_given_up_after_a_cancelled_call():
    harness = await Harness(connections=1).ask_for_nobody()
    await harness.start("ann").cancel()
    assert await harness.start("bo").place is None
    assert harness.unusable.is_set()


async def test_a_call_that_gets_no_turn_says_so():
    harness = await Harness(connections=1, timeout=0.01).ask_for_nobody()
    await harness.start("ann").place
    with pytest.raises(ToolError, match="busy with other users' calls, and did not run"):
        await harness.start("bo").task


async def test_idle_extra_connections_are_closed_and_busy_ones_are_not(monkeypatch):
    monkeypatch.setattr(pool_module, "IDLE_SECONDS", 0)
    harness = await Harness().ask_for_nobody()
    calls = []
    for user in ("ann", "bo", "cy"):
        calls.append(harness.start(user))
        await calls[-1].place
    await calls[0].finish()
    await calls[1].finish()
    await harness.pool.close_idle()
    assert [one.client.is_closed for one in harness.connections] == [False, True, False]
