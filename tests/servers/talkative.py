"""A server that makes each kind of traffic. It must also run on the first release."""

import asyncio
import os
import sys

from ferrule import Context, Server, ToolError

server = Server("talkative")


@server.tool
async def count(to: int, ctx: Context) -> str:
    """Report progress, and log."""
    for done in range(to):
        ctx.progress(done + 1, to, f"step {done + 1}")
        await asyncio.sleep(0.01)
    ctx.log("Counted")
    return f"数到 {to}"


@server.tool
async def wait(seconds: float) -> str:
    """Answer late."""
    await asyncio.sleep(seconds)
    return f"waited {seconds}"


@server.tool
def login(user: str, password: str) -> str:
    """Take a secret, and write to stderr."""
    print(f"Logging {user} in", file=sys.stderr, flush=True)
    return user


@server.tool
def ask(ctx: Context) -> str:
    """Ask the user."""
    return ctx.elicit("Which colour?")


@server.tool
def fail() -> str:
    """Fail with a reason."""
    raise ToolError("库存不足 <b>none left</b>")


@server.tool
def die() -> str:
    """End the process with status 7."""
    os._exit(7)
