"""Serves as many tools as its argument says, and four more that each return 10 MB."""

import random
import sys
from typing import Any

from ferrule import Resource, Server, ToolResult

server = Server("large results")
BYTES = 10_000_000
CITIES = ["北京", "上海", "Berlin", "São Paulo"]


@server.tool(structured=False)
def text() -> str:
    """One text, in Markdown."""
    part = "## Order\n\n" + "An order of **three** items went to 北京, as `A-17`. " * 8 + "\n\n"
    return part * (BYTES // len(part.encode()))


@server.tool
def rows() -> list[dict[str, Any]]:
    """A table, which is sent twice: as structured content and as text."""
    return [
        {"id": number, "city": CITIES[number % 4], "total": number * 37 % 1001, "paid": True}
        for number in range(85_000)
    ]


@server.tool
def deep() -> ToolResult:
    """Structured content that is 80 levels deep, with 260,000 objects."""
    value: Any = {"name": "a leaf node", "size": 1}
    for _ in range(17):
        value = {"left": value, "right": value, "label": "one more branch"}
    for _ in range(62):
        value = {"inner": value}
    return ToolResult("A tree.", value)


@server.tool
def blob() -> Resource:
    """A file, in base64."""
    return Resource("files://export.zip", random.randbytes(BYTES * 3 // 4), "application/zip")


async def find(**arguments) -> str:
    return "done"


for number in range(int(sys.argv[1]) - 4):
    fields = {
        f"field_{place}": {"type": "string", "description": f"Filter {place} of search {number}."}
        for place in range(8)
    }
    server.tool(
        find,
        name=f"find_{number:04}",
        description=f"Find the orders of shop {number} by their fields. 按字段查询订单。" * 3,
        input_schema={"type": "object", "properties": fields},
    )

server.run()
