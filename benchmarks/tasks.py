"""Tasks a second: each is stored, run, stored again and read back within one call."""

import asyncio
import contextlib
import secrets
import subprocess
import sys
import time

from benchmarks import harness, load
from ferrule import Caller
from ferrule.app import stores
from ferrule.tasks import record, storage
from ferrule.tasks.settings import Settings


async def fill(url, count):
    def add_finished(table):
        for _ in range(count):
            now = time.time()
            task = record.Task(
                secrets.token_hex(16), Caller(), {"name": "add"}, load.MODERN, {}, True, now, now
            )
            task.end({"content": [{"type": "text", "text": "8"}]})
            assert table.write(storage.addition(task, Settings()))

    store = stores.open_store(url, "bench", "")
    await asyncio.wrap_future(store.with_tasks(add_finished))
    await store.close()


@contextlib.contextmanager
def serving(kind, stored, seconds):
    with contextlib.ExitStack() as stack:
        url = f"sqlite:///{harness.SCRATCH}/tasks-{secrets.token_hex(4)}.db"
        if kind == "Redis":
            redis = ["redis-server", "--bind", "127.0.0.1", "--save", "", "--port"]
            url = f"redis://127.0.0.1:{stack.enter_context(harness.listening(redis))[1]}"
            # A server imports this after its port opens. Compiling it would count as memory.
            subprocess.run([sys.executable, "-c", "import redis"], env=harness.ENV, check=True)
        if stored:
            asyncio.run(fill(url, stored))
        argv = [*harness.FERRULE, "run", harness.SERVERS / "with_tasks.py", "--store", url]
        process, port = stack.enter_context(
            harness.listening([*argv, "--transport", "http", "--port"])
        )
        yield harness.meter(process.pid, load.Http(port, load.MODERN), seconds)


def tables(options):
    # An earlier commit may not be able to open a store that today's code has filled.
    sizes = [0] if options.against else [300_000, 30_000]
    for kind in ("SQLite", "Redis"):
        contenders = {
            f"{stored:,} stored": serving(kind, stored, options.seconds) for stored in sizes
        }
        yield f"Tasks on {kind}", contenders
