import asyncio
import gc

from ferrule import Call, Server, ToolError

server = Server("garbage")
gc.set_debug(gc.DEBUG_SAVEALL)


@server.tool
async def add(a: int, b: int) -> int:
    return a + b


@server.tool
def multiply(a: int, b: int) -> int:
    return a * b


@server.tool
def fail():
    raise ToolError("No.")


@server.tool
async def slow() -> str:
    await asyncio.sleep(0.2)  # Long enough for its connection to be watched.
    return "done"


@server.tool(task=True)
async def job() -> str:
    return "done"


@server.tool
async def left_in_cycles() -> int:
    gc.collect()
    return sum(isinstance(one, Call | asyncio.Task) for one in gc.garbage)
