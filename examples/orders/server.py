"""A tour of the server API. docs/servers.md shows its parts."""

import contextlib
import logging
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from ferrule import Context, Server, ToolError


class Order(BaseModel):
    id: str
    total: Decimal
    status: Literal["open", "refunded"] = "open"


@contextlib.asynccontextmanager
async def lifespan():
    yield {"o-1": Order(id="o-1", total=Decimal("12.50"))}  # Open a pool or a client here.


server = Server("orders", "1.0.0", instructions="Order ids look like o-1.", lifespan=lifespan)


@server.tool(read_only=True, timeout=10)
def find_orders(
    ctx: Context, status: Literal["open", "refunded"] | None = None, limit: int = Field(20, le=100)
) -> list[Order]:
    """List the orders in the shop.

    Args:
        status: Only orders in this state.
        limit: The most to return.
    """
    return [order for order in ctx.state.values() if status in (None, order.status)][:limit]


@server.tool(destructive=True)
def refund(order_id: str, ctx: Context) -> str:
    """Refund an order, once the user has confirmed it.

    Args:
        order_id: The order, such as o-1.
    """
    if order_id not in ctx.state:
        raise ToolError(f"There is no order {order_id!r}. Use find_orders.")
    total = ctx.step("price", lambda: ctx.state[order_id].total)
    if not ctx.elicit(f"Refund {total}?", bool):
        raise ToolError("The user said no.")
    return ctx.step("pay", pay_back, ctx.state[order_id], ctx.idempotency_key("pay"))


def pay_back(order: Order, key: str) -> str:
    order.status = "refunded"
    server.resource_updated(f"orders://{order.id}")
    return f"Refunded {order.id} under reference {key}."


@server.resource("orders://{order_id}", cache_ttl=5)
def order(order_id: str, ctx: Context) -> Order | None:
    """One order."""
    return ctx.state.get(order_id)


@server.prompt(complete={"language": ["English", "中文"]})
def apology(order_id: str, language: str = "English") -> str:
    """Draft an apology for a late order."""
    return f"In {language}, apologise for the delay to order {order_id}."


@server.middleware
async def count_calls(call, next):
    outcome = await next(call)
    logging.info("%r ended in %s", call.method, type(outcome).__name__)
    return outcome


if __name__ == "__main__":
    server.run()
