"""Long jobs. docs/tasks.md shows them."""

import time

from ferrule import Context, Server

server = Server("reports")


def tally(month: str, region: str) -> int:
    time.sleep(0.2)  # Stands for a slow query.
    return len(region) * int(month[-2:])


@server.tool(task=True)
def report(month: str, ctx: Context) -> dict[str, int]:
    """Total a month's sales in each region.

    Args:
        month: Such as 2026-11.
    """
    regions, totals = ["north", "east", "south"], {}
    for done, region in enumerate(regions):
        ctx.progress(done, len(regions), region)
        totals[region] = ctx.step(region, tally, month, region)
    return totals
