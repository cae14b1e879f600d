"""Tenants that are known only while the server runs."""

from ferrule import Caller, Context, Server

server = Server("plans")
PAYING = {"acme"}


@server.allow
def by_plan(caller: Caller, kind: str, name: str) -> bool:
    return name != "forecast" or caller.tenant in PAYING


@server.tool
def forecast(ctx: Context) -> str:
    """Forecast next month's orders for the caller's company."""
    return f"More orders for {ctx.caller.tenant}."
