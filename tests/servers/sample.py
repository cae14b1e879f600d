"""One server with a handler for each behaviour under test."""

import asyncio
import contextlib
import contextvars
import datetime
import os
import subprocess
import sys
import threading
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ferrule import (
    Audio,
    Caller,
    Context,
    Declined,
    Image,
    Message,
    NeedsInput,
    ProtocolError,
    ResourceLink,
    Server,
    ToolError,
)

print("printed on import")

flags = defaultdict(threading.Event)
barrier = threading.Barrier(8)
current = contextvars.ContextVar("current", default=None)


@contextlib.asynccontextmanager
async def lifespan():
    print("lifespan began", file=sys.stderr)
    yield {"pid": os.getpid()}
    print("lifespan ended", file=sys.stderr)


server = Server("sample", "1.2", title="Sample", instructions="Be brief.", lifespan=lifespan)


@server.middleware
async def identify(call, next):
    if call.params.get("name") == "forbidden":
        raise ProtocolError(403, "Not for you.")
    call.caller = Caller(call.header("X-User") or "nobody")
    return await next(call)


def note(ledger, line):
    with Path(ledger).open("a") as file:
        print(line, file=file)


@server.tool(title="Add", icons=["https://example.test/add.png"], read_only=True)
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@server.tool
async def echo(text: str, times: int = 1) -> str:
    return text * times


@server.tool
def whoami(ctx: Context) -> dict:
    return {"caller": ctx.caller.name, **ctx.state}


@server.tool
def refund(ledger: str, ctx: Context) -> str:
    def price() -> Decimal:
        note(ledger, f"priced {ctx.idempotency_key('price')}")
        return Decimal("12.50")

    total = ctx.step("price", price)
    if not ctx.elicit(f"Refund {total}?", bool):
        raise ToolError("The user said no.")
    how = ctx.elicit("How?", Literal["card", "cash"])
    ctx.step("pay", note, ledger, f"paid {ctx.idempotency_key('price')}")
    return f"{total * 2} by {how}"


class Trip(BaseModel):
    city: str = Field(description="Where to")
    day: datetime.date
    seats: int = 1


@server.tool
async def plan(ctx: Context) -> str:
    try:
        trip = ctx.elicit("Which trip?", Trip)
    except Declined as refusal:
        return refusal.action
    ctx.elicit_url("Pay here", "https://example.test/pay")
    idea = ctx.sample(f"What is in {trip.city}?", system="Be a guide.", max_tokens=50)
    return f"{trip.day:%A}, {trip.seats}, {idea}, {ctx.roots()}"


@server.tool
def unsteady(ctx: Context) -> bool:
    return ctx.elicit(f"Is {os.urandom(4).hex()} right?", bool)


@server.tool
def endless(ctx: Context) -> None:
    while ctx.elicit("Again?", bool):
        pass


@server.tool
def careless(ledger: str, ctx: Context) -> str:
    try:
        sure = ctx.elicit("Sure?", bool)
    except BaseException:
        sure = "unasked"
    with contextlib.suppress(BaseException):
        ctx.step("act", note, ledger, sure)
    return str(sure)


@server.tool
async def grouped(ledger: str, ctx: Context) -> list[str]:
    asked = asyncio.Event()

    async def slow():
        note(ledger, "began")
        await asked.wait()
        note(ledger, "ended")
        return "stepped"

    async def ask(question):
        asked.set()
        return ctx.elicit(question)

    async with asyncio.TaskGroup() as group:
        parts = [ctx.step("slow", slow), ask("First?"), ask("Second?")]
        tasks = [group.create_task(part) for part in parts]
    return [task.result() for task in tasks]


@server.tool
def looped(ledger: str, ctx: Context) -> list[int]:
    async def double(number):
        note(ledger, number)
        return number * 2

    doubled = [ctx.step("double", double, number) for number in (1, 2)]
    return [*doubled, ctx.elicit("Last?", int)]


@server.tool
def raw(ctx: Context):
    if not ctx.call.answers:
        return NeedsInput({"where": {"method": "roots/list", "params": {}}}, state="kept")
    return [ctx.call.state, ctx.call.answers["where"]]


@server.tool
def report(ctx: Context) -> str:
    for done in (1, 1, 2):
        ctx.progress(done, 2, "working")
    ctx.log("detail", "debug")
    ctx.log({"rows": 2}, "warning", logger="db")
    return "reported"


@server.tool
def raise_flag(name: str) -> None:
    flags[name].set()


@server.tool
def await_flag(name: str, ctx: Context) -> bool:
    ctx.progress(0)
    return flags[name].wait(30)


@server.tool
async def hang(flag: str, ctx: Context) -> None:
    try:
        ctx.progress(0)
        await asyncio.Future()
    finally:
        flags[flag].set()


@server.tool
def spin(flag: str, ctx: Context) -> None:
    try:
        ctx.progress(0)
        while not flags["never"].wait(0.01):
            ctx.progress(0)
    finally:
        flags[flag].set()


@server.tool(timeout=0.05)
async def slow() -> None:
    await asyncio.Future()


@server.tool
def meet(mine: int, seen: list[int] = []) -> list:  # noqa: B006
    before = current.get()
    current.set(mine)
    seen.append(mine)
    barrier.wait(30)
    return [before, current.get(), seen]


@server.tool
async def flood(ctx: Context) -> None:
    while True:
        ctx.log("x" * 10_000)
        await asyncio.sleep(0)


@server.tool
def noisy() -> str:
    print("printed by a tool")
    os.write(1, b"written to the descriptor\n")
    child = "import sys; print('child read', repr(sys.stdin.read()))"
    subprocess.run([sys.executable, "-c", child], check=True)
    return "done"


@server.tool
async def misbehave(how: str):
    async def leave():
        sys.exit(3)

    circle = []
    circle.append(circle)
    values = {"object": object(), "circle": circle, "surrogate": "\ud800"}
    errors = {
        "secret": RuntimeError("password=hunter2"),
        "exit": SystemExit(3),
        "interrupt": KeyboardInterrupt(),
        "cancelled": asyncio.CancelledError(),
        "timeout": TimeoutError(),
    }
    if how in errors:
        raise errors[how]
    if how == "cancel-self":
        asyncio.current_task().cancel()
        await asyncio.Future()
    if how == "child-exit":
        await asyncio.gather(leave())
    return values[how]


@server.tool
def misbehave_in_thread(how: str):
    raise {"exit": SystemExit(3), "stop": StopIteration()}[how]


@server.tool
def media():
    return ["caption", Image(b"png"), Audio(b"wav"), ResourceLink("notes://today", "today")]


@server.tool
def query(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return region


@server.tool
def toggle(kind: Literal["tools", "prompts", "resources"]) -> None:
    if kind == "tools":
        server.tool(lambda: None, name="passing")
        server.remove_tool("passing")
    elif kind == "prompts":
        server.prompt(lambda: "", name="passing")
        server.remove_prompt("passing")
    else:
        server.resource("notes://passing")(lambda: "")
        server.remove_resource("notes://passing")


@server.tool
def touch(uri: str) -> None:
    server.resource_updated(uri)


@server.resource("notes://today", cache_ttl=60, cache_scope="public")
def today() -> str:
    return "Sunny."


@server.resource("notes://locked")
def locked(ctx: Context) -> str:
    return ctx.elicit("Why?")


@server.resource("notes://broken")
def broken() -> str:
    raise RuntimeError("password=hunter2")


@server.prompt
def review(code: str):
    return [f"Review {code}", Message(Audio(b"wav"), "assistant")]


@server.tool
async def pause(ctx: Context) -> str:
    ctx.progress(0)
    await asyncio.sleep(1)
    return "finished"
