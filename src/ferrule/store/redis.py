"""The store for many machines: Redis or Valkey."""

import asyncio
import concurrent.futures
import contextlib
import logging
import math
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import redis
from redis.sentinel import MasterNotFoundError

from ferrule.core import redaction
from ferrule.core.store import RECOVERED, Store, StoreError, finished, stamp_record
from ferrule.core.task_table import TaskChange, TaskTable
from ferrule.store import redis_client
from ferrule.store.batches import Batches
from ferrule.store.redis_tasks import RedisTasks

T = TypeVar("T")

log = logging.getLogger("ferrule")

_UNREACHABLE = "Redis cannot be reached"
_NO_PRIMARY = (
    "No sentinel names a primary. Check their addresses, the service and sentinel_password."
)
_FORMAT = 2
# KEYS: the format, the queue of format 1, the queue of format 2. Returns the earlier format.
# A string takes the old queue's place, so that a running worker of format 1 gets an error there.
# Each task's head is migrated when it is next read.
_MIGRATE = """
local found = redis.call('GET', KEYS[1])
if found and found ~= '1' then return found end
if redis.call('TYPE', KEYS[2]).ok == 'zset' then redis.call('RENAME', KEYS[2], KEYS[3]) end
redis.call('MSET', KEYS[1], '2', KEYS[2], 'moved')
return found
"""
# KEYS: the record, its stamp's record. ARGV: the field, its old value, its new one, the stamp.
_SWAP = """
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
if ARGV[3] == '' then
    redis.call('HDEL', KEYS[1], ARGV[1])
else
    redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
end
redis.call('HSET', KEYS[2], 'stamp', ARGV[4])
return 1
"""


class RedisStore(Store):
    """Servers with different names can share one Redis. Blocking calls run in threads."""

    lag = 0.01

    def __init__(self, url: str, name: str, migrates: bool = True) -> None:
        """Without `migrates`, an older format stays as it is, and only records may be used."""
        super().__init__()
        self._migrates = migrates
        self._shown = redaction.url(url)
        self._redis = redis_client.connect(url)
        self._prefix = f"ferrule:{{{name}}}:"
        # Channels, unlike keys, are shared by all of a Redis's databases.
        database = self._redis.connection_pool.connection_kwargs.get("db", 0)
        self._channel = f"{self._prefix}events:{database}"
        self._table = RedisTasks(self._redis, self._prefix)
        self._threads = concurrent.futures.ThreadPoolExecutor(8, "ferrule-store")
        # One thread keeps the batches in order, and the next batch fills while it is busy.
        self._batch_thread = concurrent.futures.ThreadPoolExecutor(1, "ferrule-store-batches")
        self._batches = Batches(self._submit_batch, RedisTasks.send)
        # Why, if the last attempt could not reach Redis.
        self._unreachable: str | None = None
        self._probing = threading.Lock()
        self._origin = os.urandom(8).hex()
        self._secret = os.urandom(32)
        self._checked = False
        self._joined = asyncio.Lock()
        self._listener: threading.Thread | None = None
        self._closed = threading.Event()

    async def join(self) -> None:
        async with self._joined:
            if not self._listener:
                arguments = await self._run(self._subscribe), asyncio.get_running_loop()
                self._listener = threading.Thread(target=self._listen, args=arguments, daemon=True)
                self._listener.start()

    async def close(self) -> None:
        self._closed.set()
        # Events that nobody waits for may still be queued.
        await finished(self._batch_thread.submit(lambda: None), redis_client.TIMEOUT_SECONDS)
        await asyncio.to_thread(self._shut)

    async def secret(self) -> bytes:
        return await self._run(self._agree_on_secret)

    async def read(self, record: str) -> dict[str, Any]:
        fields = await self._run(lambda: self._redis.hgetall(self._prefix + record))
        return {name.decode(): msgspec.json.decode(value) for name, value in fields.items()}

    async def write(self, record: str, field: str, value: Any, expires: float) -> None:
        key, batch = self._prefix + record, self._redis.pipeline()
        if value is None:
            batch.hdel(key, field)
        else:
            batch.hset(key, field, msgspec.json.encode(value)).expireat(key, math.floor(expires))
        await self._run(batch.execute)

    async def swap(self, record: str, field: str, old: Any, new: Any) -> bool:
        key, stamp_key = self._prefix + record, self._prefix + stamp_record(record)
        value = b"" if new is None else msgspec.json.encode(new)
        stamp = msgspec.json.encode(os.urandom(8).hex())

        def compare_and_set() -> bool:
            # Values are compared here, because equal values may be encoded differently.
            found = self._redis.hget(key, field) or b""
            if (msgspec.json.decode(found) if found else None) != old:
                return False
            return bool(self._redis.eval(_SWAP, 2, key, stamp_key, field, found, value, stamp))

        return await self._run(compare_and_set)

    async def count(self, record: str, more: int, seconds: float) -> tuple[int, float]:
        key, batch = self._prefix + record, self._redis.pipeline()
        batch.set(key, 0, nx=True, px=int(seconds * 1000)).incrby(key, more).pttl(key)
        _, total, left = await self._run(batch.execute)
        return total, left / 1000

    def with_tasks(self, work: Callable[[TaskTable], T]) -> concurrent.futures.Future[T]:
        return self._threads.submit(self._attempt, lambda: work(self._table))

    def write_task(self, change: TaskChange) -> concurrent.futures.Future[bool]:
        return self._batches.add(self._table.writing(change))

    def read_task(self, id: str) -> concurrent.futures.Future[bytes | None]:
        return self._batches.add(self._table.reading(id))

    def _broadcast(self, channel: str, event: Any) -> concurrent.futures.Future[int] | None:
        if not self._listener:
            return None
        data = msgspec.json.encode([self._origin, channel, event])
        return self._batches.add(("PUBLISH", self._channel, data))

    def _submit_batch(self, work: Callable[[RedisTasks], None]) -> concurrent.futures.Future[None]:
        # While Redis is unreachable, a batch must fail at once, and not wait behind an attempt.
        threads = self._threads if self._unreachable else self._batch_thread
        return threads.submit(self._attempt, lambda: work(self._table))

    async def _run(self, work: Callable[[], T]) -> T:
        return await self.wait(self._threads.submit(self._attempt, work))

    def _attempt(self, work: Callable[[], T]) -> T:
        """While Redis is unreachable, one thread tries it, and all other work fails at once."""
        detail = self._unreachable
        if detail is None:
            return self._use_redis(work)
        if not self._probing.acquire(blocking=False):
            raise StoreError(_UNREACHABLE, detail)
        try:
            return self._use_redis(work)
        finally:
            self._probing.release()

    def _use_redis(self, work: Callable[[], T]) -> T:
        try:
            if not self._checked:
                self._check_format()
            result = work()
        except (redis.RedisError, OSError) as error:
            is_down = isinstance(error, redis.ConnectionError | redis.TimeoutError | OSError)
            cause = _UNREACHABLE if is_down else f"Redis says: {error}"
            # This error's own text describes each sentinel's connection, password included.
            problem = _NO_PRIMARY if isinstance(error, MasterNotFoundError) else error
            detail = (
                f"Cannot use the store {self._shown}: {problem} Fix that, or use another store."
            )
            self._unreachable = detail if is_down else None
            raise self.outages.begin(cause, detail) from None
        self._unreachable = None
        self.outages.end()
        return result

    def _check_format(self) -> None:
        keys = [self._prefix + name for name in ("format", "schedule", "due")]
        if self._migrates:
            found = self._redis.eval(_MIGRATE, len(keys), *keys)
            if found == b"1":
                log.warning("The Redis store is converted, and an older Ferrule cannot open it")
        else:
            found = self._redis.get(keys[0])
        if found not in (None, b"1", b"%d" % _FORMAT):
            raise redis.DataError(
                f"a newer Ferrule wrote it in format {found.decode()}, and this one reads up to "
                f"{_FORMAT}, so upgrade Ferrule."
            )
        self._checked = True

    def _agree_on_secret(self) -> bytes:
        key = f"{self._prefix}secret"
        self._redis.set(key, self._secret, nx=True)
        self._secret = self._redis.get(key) or self._secret
        return self._secret

    def _subscribe(self) -> Any:
        subscription = self._redis.pubsub()
        try:
            subscription.subscribe(self._channel)
            subscription.get_message(timeout=redis_client.TIMEOUT_SECONDS)  # Its confirmation.
        except BaseException:
            subscription.close()
            raise
        return subscription

    def _listen(self, subscription: Any, loop: asyncio.AbstractEventLoop) -> None:
        while subscription:
            with contextlib.closing(subscription), contextlib.suppress(redis.RedisError, OSError):
                self._pass_on(subscription, loop)
            subscription = None
            while not subscription and not self._closed.wait(0.25):
                with contextlib.suppress(StoreError):
                    # A Redis that came back empty gets the key that sessions were signed with.
                    self._checked = False
                    self._attempt(self._agree_on_secret)
                    subscription = self._attempt(self._subscribe)
                    loop.call_soon_threadsafe(self.deliver, RECOVERED, None)

    def _pass_on(self, subscription: Any, loop: asyncio.AbstractEventLoop) -> None:
        quiet = 0
        while not self._closed.is_set() and quiet < 40:
            message = subscription.get_message(timeout=0.25)
            quiet = 0 if message else quiet + 1
            if quiet == 20:
                subscription.ping()  # A connection can die without a sound.
            if message and message["type"] == "message":
                origin, channel, event = msgspec.json.decode(message["data"])
                if origin != self._origin:
                    loop.call_soon_threadsafe(self.deliver, channel, event)

    def _shut(self) -> None:
        self._batch_thread.shutdown(cancel_futures=True)
        self._threads.shutdown(cancel_futures=True)
        if self._listener:
            self._listener.join()
        redis_client.close(self._redis)
