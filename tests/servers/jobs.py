"""Task tools. A file that a test creates lets a waiting step go on."""

import asyncio
import os
import time
from pathlib import Path

import psutil

from ferrule import Caller, Context, Server, ToolError

server = Server("jobs")


@server.middleware
async def identify(call, next):
    call.caller = Caller(call.header("X-User"))
    return await next(call)


def say(line):
    os.write(2, f"{line}\n".encode())


def act(name, gate=None):
    say(f"began {name}")
    while gate and not Path(gate).exists():
        time.sleep(0.01)
    return os.getpid()


def stages(gate, ctx):
    pids = [ctx.step("first", act, "first")]
    ctx.progress(1, 3, "waiting")
    return [*pids, ctx.step("second", act, "second", gate), ctx.step("third", act, "third")]


@server.tool(task=True)
def staged(gate: str, ctx: Context) -> list[int]:
    try:
        return stages(gate, ctx)
    finally:
        say("run ended")


@server.tool(task=True, rerun=False)
def once(gate: str, ctx: Context) -> list[int]:
    return stages(gate, ctx)


@server.tool
def add(a: int, b: int) -> int:
    return a + b


@server.tool(task=True)
async def double(number: int, ctx: Context) -> dict:
    if number < 0:
        raise ToolError("Not negative.")
    return {"doubled": number * 2, "for": ctx.caller.name}


@server.tool(task=True)
async def forever() -> None:
    try:
        say("began forever")
        await asyncio.Future()
    finally:
        say("cleaned up")


@server.tool(task=True, task_required=True)
def strict() -> int:
    return 1


@server.tool(task="manual")
def interview(ctx: Context) -> str:
    key = ctx.step("key", ctx.idempotency_key, "key")
    before = ctx.elicit("Before?")
    ctx.detach()
    inside, again = ctx.elicit("Inside?"), ctx.elicit("Again?")
    return f"{before} {inside} {again} {key == ctx.idempotency_key('key')}"


@server.tool(task=True)
def confirm(ctx: Context) -> bool:
    return ctx.elicit("Sure?", bool)


@server.tool(task=True)
def poison() -> None:
    psutil.Process().kill()


@server.tool(task=True)
async def counted(number: int, ledger: str, ctx: Context) -> list[int]:
    """Notes each time that a step runs, and each time that one is known to be recorded."""

    def note(what, step):
        with Path(ledger).open("a") as file:
            file.write(f"{what} {number}.{step} {os.getpid()}\n")

    async def work(step):
        note("ran", step)
        await asyncio.sleep(0.15)
        return number + step

    results = []
    for step in range(5):
        results.append(await ctx.step("work", work, step))
        note("recorded", step)
    return results


@server.tool(task=True)
async def slow(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return "done"


@server.tool(task=True)
async def late_poison(gate: str) -> None:
    await asyncio.to_thread(act, "poison", gate)
    await asyncio.sleep(0.2)
    psutil.Process().kill()


@server.tool(task=True)
def hung(gate: str) -> int:
    return act("hung", gate)


@server.tool(timeout=0.5)
def hung_call(gate: str) -> int:
    return act("hung", gate)


@server.tool(task=True)
def many_steps(count: int, ctx: Context) -> int:
    return sum(ctx.step("one", int, 1) for _ in range(count))


@server.tool(task=True)
def bulky(text: str, gate: str, ctx: Context) -> list[int]:
    """Reports progress until the gate opens, with large arguments and a large answer."""
    first = ctx.step("first", act, "first")
    answer = ctx.elicit("More?")
    say("began reporting")
    while not Path(gate).exists():
        ctx.progress(time.time())
        time.sleep(0.01)
    return [len(text), len(answer), first]
