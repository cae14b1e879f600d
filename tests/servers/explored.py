"""A server to explore. The folder $EXPLORED may hold `broken`, or `many` with a number of tools."""

import os
import sys
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ferrule import Server

folder = Path(os.environ.get("EXPLORED", "."))
if (folder / "broken").exists():
    sys.exit("ModuleNotFoundError: No module named 'orders'")

MARKUP = '<img src="http://127.0.0.1:9/x" onerror="window.ran = 1"> {{ 6 * 7 }} `${window.ran = 1}`'
server = Server("shop", version="1.4.0", instructions="Look an order up before you refund it.")
Order = Annotated[str, Field(description="The order's number.")]


@server.tool(read_only=True)
def find_order(order: Order) -> str:
    """按订单号查询订单的状态和物流信息。"""
    return order


@server.tool(destructive=True, title="Refund an order")
def refund(order: Order, reason: str = "") -> str:
    """Pay an order's money back to the customer."""
    return order


@server.tool(description=f"Shows its description as it is: {MARKUP} </script>")
def markup() -> None:
    pass


@server.tool
def grow() -> None:
    """Add a tool that has no description."""
    server.tool(name="grown")(lambda: "new")


@server.tool
def shrink() -> None:
    """Remove the tool that was added."""
    server.remove_tool("grown")


@server.tool
def die() -> None:
    """End this process at once, with status 7."""
    os._exit(7)


@server.resource("shop://policy", mime_type="text/markdown")
def policy() -> str:
    """When an order may be refunded."""
    return "# Within 30 days"


@server.resource("shop://orders/{number}")
def order_page(number: str) -> str:
    return number


@server.prompt
def apology(customer: str) -> str:
    """Apologise for a late order."""
    return f"Apologise to {customer}."


def report(order: Order, days: Annotated[int, Field(description="How far back.")] = 7) -> str:
    return order


if (folder / "many").exists():
    for number in range(int((folder / "many").read_text())):
        text = f"Make the sales report for branch {number}. 生成第{number}号门店的销售报表。"
        server.tool(report, name=f"report_{number}", description=text)
