"""A tool with a chart. Try it with `ferrule inspect examples/chart/server.py`."""

from typing import Annotated, Literal

from pydantic import Field

from ferrule import Server

server = Server("chart")

Region = Annotated[Literal["north", "south"], Field(description="The sales region.")]
MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug"]
ORDERS = {
    "north": [128, 142, 171, 158, 204, 236, 221, 268],
    "south": [96, 188, 154, 122, 139, 117, 176, 193],
}


@server.tool(ui="chart.html", read_only=True)
def show_orders(region: Region = "north") -> dict[str, int]:
    """Show a region's orders for each month."""
    return dict(zip(MONTHS, ORDERS[region], strict=True))


if __name__ == "__main__":
    server.run()
