"""The task table in Redis.

A task's head is a list of its version and its data, and its parts are a hash. Both expire. Two
sorted sets say when each open task is due. A write compares the head's data. It also counts the
version, which earlier releases compare.
"""

from typing import Any

import redis

from ferrule.core.task_table import TaskChange
from ferrule.store.batches import Batch

Command = tuple[Any, ...]

# Times come from Redis, so that the workers' clocks need not agree.
_NOW = "local clock = redis.call('TIME') local now = clock[1] + clock[2] / 1e6\n"

# KEYS: the head, the parts, the queue to be in, the other queue.
# Only a new task has a backlog.
_WRITE = """
local id, old, head, due_in, keep, backlog, deletes_parts = unpack(ARGV, 1, 7)
local version, stored = unpack(redis.call('LRANGE', KEYS[1], 0, 1))
if backlog == '' then
  if stored ~= old then return 0 end
else
  local open = redis.call('ZCARD', KEYS[3]) + redis.call('ZCARD', KEYS[4])
  if stored or open >= tonumber(backlog) then return 0 end
end
-- Redis refuses only a script's first write when its memory is full, so this one must add.
redis.call('RPUSH', KEYS[1], (version or 0) + 1, head)
redis.call('LTRIM', KEYS[1], -2, -1)
if deletes_parts == '1' then redis.call('UNLINK', KEYS[2]) end
for i = 8, #ARGV, 2 do redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1]) end
redis.call('PEXPIRE', KEYS[1], keep)
redis.call('PEXPIRE', KEYS[2], keep)
redis.call('ZREM', KEYS[4], id)
if due_in == '' then redis.call('ZREM', KEYS[3], id)
else redis.call('ZADD', KEYS[3], now + due_in, id) end
return 1
"""

# KEYS: the queue. ARGV: how many, seconds to postpone them, the prefix of heads' keys.
_TAKE = """
local taken = {}
for _, id in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'LIMIT', 0, ARGV[1])) do
  if redis.call('EXISTS', ARGV[3] .. id) == 0 then redis.call('ZREM', KEYS[1], id)
  else redis.call('ZADD', KEYS[1], now + ARGV[2], id) table.insert(taken, id) end
end
return taken
"""

# KEYS: the queues.
_HAS_DUE = """
return redis.call('ZCOUNT', KEYS[1], '-inf', now) + redis.call('ZCOUNT', KEYS[2], '-inf', now)
"""

# Format 1 kept a head as a hash. KEYS: the head.
_MIGRATE_HEAD = """
if redis.call('TYPE', KEYS[1]).ok ~= 'hash' then return end
local fields, left = redis.call('HMGET', KEYS[1], 'version', 'data'), redis.call('PTTL', KEYS[1])
redis.call('DEL', KEYS[1])
redis.call('RPUSH', KEYS[1], fields[1], fields[2])
if left > 0 then redis.call('PEXPIRE', KEYS[1], left) end
"""


class RedisTasks:
    """`TaskTable` describes the methods."""

    def __init__(self, client: Any, prefix: str) -> None:
        self._redis = client
        self._heads = f"{prefix}task "
        self._parts = f"{prefix}parts "
        self._queues = {False: f"{prefix}due", True: f"{prefix}suspects"}
        self._take_script = client.register_script(_NOW + _TAKE)
        self._due_script = client.register_script(_NOW + _HAS_DUE)

    def get(self, id: str) -> bytes | None:
        head: bytes | None = self._execute(self.reading(id))
        return head

    def parts(self, id: str) -> dict[str, bytes]:
        return {name.decode(): data for name, data in self._redis.hgetall(self._parts + id).items()}

    def write(self, change: TaskChange) -> bool:
        return bool(self._execute(self.writing(change)))

    def has_due(self) -> bool:
        return bool(self._due_script(list(self._queues.values())))

    def take_due(self, most: int, postpone: float, suspects: bool = False) -> list[str]:
        ids = self._take_script([self._queues[suspects]], [most, postpone, self._heads])
        return [id.decode() for id in ids]

    def reading(self, id: str) -> Command:
        """The command that does `get`."""
        return "LINDEX", self._heads + id, 1

    def writing(self, change: TaskChange) -> Command:
        """The command that does `write`."""
        id, old, write, backlog = change
        queues = self._queues[write.is_suspect], self._queues[not write.is_suspect]
        keys = self._heads + id, self._parts + id, *queues
        values = [
            id,
            old or b"",
            write.head,
            "" if write.due_in is None else write.due_in,
            int(write.keep * 1000),
            backlog if old is None else "",
            int(write.deletes_parts),
        ]
        for part in write.parts.items():
            values += part
        # Not EVALSHA: to load a lost script and try again would change a batch's order.
        return "EVAL", _NOW + _WRITE, len(keys), *keys, *values

    def send(self, batch: Batch[Command]) -> None:
        """Run commands in one round trip. One that Redis refuses does not affect the others."""
        pipeline = self._redis.pipeline(transaction=False)
        for command, _ in batch:
            pipeline.execute_command(*command)
        replies = pipeline.execute(raise_on_error=False)
        failure = None
        for (command, done), reply in zip(batch, replies, strict=True):
            try:
                is_refused = isinstance(reply, redis.ResponseError)
                done.set_result(self._repeat(command, reply) if is_refused else reply)
            except redis.ResponseError as error:
                failure = error
        if failure:
            raise failure

    def _execute(self, command: Command) -> Any:
        try:
            return self._redis.execute_command(*command)
        except redis.ResponseError as refusal:
            return self._repeat(command, refusal)

    def _repeat(self, command: Command, refusal: redis.ResponseError) -> Any:
        """If a read met a head of format 1, migrate it and read again. Otherwise raise."""
        if command[0] != "LINDEX" or "WRONGTYPE" not in str(refusal):
            raise refusal
        self._redis.eval(_MIGRATE_HEAD, 1, command[1])
        return self._redis.execute_command(*command)
