import asyncio
import itertools
import os

from ferrule import Context, Server, ToolError

server = Server("stress")
numbers = itertools.count()


@server.tool
async def add(a: int, b: int) -> int:
    return a + b


@server.tool
def multiply(a: int, b: int) -> int:
    return a * b


@server.tool
def fail(text: str) -> str:
    raise ToolError(text)


@server.tool
def count(ctx: Context) -> str:
    for done in (1, 2, 3):
        ctx.progress(done, 3)
    return "counted"


@server.tool
async def ask(ctx: Context) -> str:
    return ctx.elicit("Which word?")


@server.tool
async def linger(ctx: Context) -> None:
    ctx.progress(1)
    await asyncio.sleep(0.2)


@server.tool
async def flood(ctx: Context) -> None:
    for done in itertools.count(1):
        ctx.progress(done, message="x" * 1000)
        await asyncio.sleep(0)


@server.tool
def flood_from_thread(ctx: Context) -> None:
    for done in itertools.count(1):
        ctx.progress(done, message="x" * 1000)


@server.tool
async def fill(size: int) -> str:
    return "x" * size


@server.tool
async def echo(items: list[str]) -> str:
    return "".join(items)


@server.tool
def add_tool() -> str:
    def extra(a: int, b: int, note: str = "") -> int:
        """Add two integers."""
        return a + b

    server.tool(extra, name=(name := f"extra_{next(numbers)}"))
    return name


@server.resource("notes://{name}")
def note(name: str) -> str:
    return name


@server.prompt
def greet(name: str) -> str:
    return name


for _ in range(int(os.environ.get("EXTRA_TOOLS", 0))):
    add_tool()
