"""Workers reserve a busy caller's calls in blocks, and still keep to its limit."""

import asyncio
import contextlib
import random

import pytest

from ferrule import Caller
from ferrule.app.stores import open_store
from ferrule.guard.rates import RateCounter

# If the store is kept waiting, each worker counts by itself.
pytestmark = pytest.mark.alone

ALICE = Caller("alice")


@contextlib.asynccontextmanager
async def workers(url, count):
    stores = [open_store(url, "rates", "") for _ in range(count)]
    for store in stores:
        await store.secret()
    yield stores, [RateCounter(store) for store in stores]
    for store in stores:
        await store.close()


async def admit(counter, most, seconds=3600):
    """How a call got in: "reserved" or "counted". None if it was refused."""
    if counter.take_reserved(ALICE, most, seconds):
        return "reserved"
    return None if await counter.take(ALICE, most, seconds) else "counted"


async def test_workers_together_admit_the_limit_and_no_more(store_url):
    chance, ways = random.Random(5), []
    async with workers(store_url, 3) as (_, counters):

        async def caller():
            for _ in range(1000):
                ways.append(await admit(chance.choice(counters), 10_000))

        await asyncio.gather(*(caller() for _ in range(16)))
    assert len(ways) - ways.count(None) == 10_000
    assert ways.count("reserved") > 5000


async def test_a_worker_that_falls_idle_holds_back_at_most_a_hundredth(store_url):
    async with workers(store_url, 2) as (_, (first, second)):
        assert all([await admit(first, 2000) for _ in range(500)])
        later = [await admit(second, 2000) for _ in range(2000)]
    assert 1500 - 20 <= len(later) - later.count(None) <= 1500


async def test_a_block_ends_with_its_window(store_url):
    async with workers(store_url, 1) as ((store,), (counter,)):
        while await admit(counter, 100_000, 1) != "reserved":
            pass
        # Another worker's first call opens the next window.
        while (await store.count('rate ["alice",null,1]', 0, 1))[0]:
            pass
        assert not counter.take_reserved(ALICE, 100_000, 1)


async def test_a_lower_limit_cannot_use_a_higher_ones_block(store_url):
    async with workers(store_url, 1) as (_, (counter,)):
        assert all([await admit(counter, 100_000) for _ in range(50)])
        assert await admit(counter, 20) is None


async def test_calls_counted_alone_use_up_a_block_that_comes_late(store_url, monkeypatch):
    async with workers(store_url, 1) as ((store,), (counter,)):
        count, may_answer, has_answered = store.count, asyncio.Event(), asyncio.Event()

        async def count_slowly(record, more, seconds):
            answer = await count(record, more, seconds)
            if more > 1:  # It asks for a block.
                await may_answer.wait()
                has_answered.set()
            return answer

        monkeypatch.setattr(store, "count", count_slowly)
        ways = [await admit(counter, 1000) for _ in range(1100)]
        may_answer.set()
        await has_answered.wait()
        ways += [await admit(counter, 1000) for _ in range(100)]
    assert len(ways) - ways.count(None) == 1000
