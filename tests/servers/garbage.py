import asyncio
import gc

from ferrule import Call, Server

server = Server("garbage")
gc.set_debug(gc.DEBUG_SAVEALL)


@server.tool
async def add(a: int, b: int) -> int:
    return a + b


@server.tool
def multiply(a: int, b: int) -> int:
    return a * b


@server.tool
async def left_in_cycles() -> int:
    gc.collect()
    return sum(isinstance(one, Call | asyncio.Task) for one in gc.garbage)
