"""Calls the orders server: python examples/orders/client.py"""

import asyncio
from pathlib import Path

from ferrule import Client


def confirm(question):
    print(question.message)
    return True


async def main():
    async with Client(Path(__file__).with_name("server.py"), on_elicit=confirm) as client:
        print([tool.name for tool in await client.list_tools()])
        orders = await client.call_tool("find_orders", {"status": "open"})
        refunded = await client.call_tool("refund", {"order_id": orders.data[0]["id"]})
        print(refunded.text)


asyncio.run(main())
