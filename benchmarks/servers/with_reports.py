"""An upstream with 300 tools. Two of them give a result of 1 MB."""

import json

from ferrule import Finished, Server

server = Server("reports")

LINE = 'Order {0} of "Shop {1}" was shipped on time. 订单已发货。\n'
TEXT = "".join(LINE.format(number, number % 90) for number in range(14_000))
ROWS = {
    "rows": [
        {"id": number, "customer": f"客户 {number}", "total": number * 1.25, "tags": ["paid"]}
        for number in range(7_000)
    ]
}
ROWS_AS_TEXT = json.dumps(ROWS, ensure_ascii=False, separators=(",", ":"))


@server.tool
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


# These are ready, so that the upstream leaves the processor to the gateway.


@server.tool(structured=False)
async def text(a: int, b: int) -> str:
    """A long report."""
    return TEXT


@server.tool
async def rows(a: int, b: int) -> Finished:
    """A table, as text and as structured content."""
    content = [{"type": "text", "text": ROWS_AS_TEXT}]
    return Finished({"content": content, "structuredContent": ROWS})


async def report(branch: str, days: int = 7) -> str:
    """Make a branch's sales report."""
    return branch


for number in range(297):
    server.tool(report, name=f"report_{number}")
