"""Serves and calls a tool while another thread is halfway through importing the module in argv."""

import asyncio
import importlib
import sys
import threading

from matplotlib.figure import Figure

from ferrule import Client, Server

module = sys.argv[1]
importer = threading.Thread(target=importlib.import_module, args=[module])
halfway, finish = threading.Event(), threading.Event()
server = Server("charts")


@server.tool
def chart() -> Figure:
    """Draw nothing."""
    return Figure()


def hold_the_importer(event, _):
    if event == "import" and module in sys.modules and threading.current_thread() is importer:
        halfway.set()
        finish.wait()


async def main():
    async with Client(server) as client:
        result = await client.call_tool("chart")
        print(result.content[0]["type"])


assert module not in sys.modules
sys.addaudithook(hold_the_importer)
importer.start()
halfway.wait()
try:
    asyncio.run(main())
finally:
    finish.set()
