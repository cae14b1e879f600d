"""A server that checks nothing itself, for the guard to stand in front of."""

import datetime
import enum
from decimal import Decimal

from ferrule import Call, Context, Server

server = Server("shop", cache_ttl=60, cache_scope="public")


@server.middleware
async def remake(call, next):
    """Passes on a call of its own making, as careless middleware might."""
    fields = call.method, call.params, call.revision, call.capabilities, call.notify, call.caller
    return await next(Call(*fields, answers=call.answers, state=call.state))


class Region(enum.Enum):
    EU = "eu"
    US = "us"


@server.tool
async def whoami(ctx: Context) -> str:
    return f"{ctx.caller.name} {ctx.caller.tenant} {','.join(ctx.caller.roles)}"


@server.tool
def export(
    region: Region = Region.US,
    limit: int = 10,
    price: Decimal = Decimal(0),
    tables: list[str] = ["orders"],  # noqa: B006
    day: datetime.date = datetime.date(2026, 1, 1),
    folder: str | None = "acme",
) -> str:
    return "exported"


@server.tool(input_schema={"type": "object", "properties": {"rows": {"default": 5}}})
def dump(rows=5000):
    return "dumped"


@server.tool
def refund(order: str, ctx: Context, password: str = "") -> str:
    return f"refunded {order} by {ctx.elicit('How?')}"


@server.tool
def crash(account: dict) -> None:
    raise RuntimeError


@server.tool
def acme_only() -> str:
    return "acme's"


@server.tool
def globex_only() -> str:
    return "globex's"


@server.tool(task=True)
async def job(ctx: Context) -> str:
    return f"job of {ctx.caller.tenant}"


@server.tool
def touch(uri: str, ctx: Context) -> None:
    server.resource_updated(uri, tenant=ctx.caller.tenant if uri == "orders://latest" else None)


@server.resource(
    "orders://{tenant}/{+id}",
    cache_ttl=60,
    cache_scope="public",
    complete={"tenant": ["acme", "globex"]},
)
def order(tenant: str, id: str) -> str:
    return f"order {id} of {tenant}"


@server.resource("orders://latest")
def latest(ctx: Context) -> str:
    return f"latest of {ctx.caller.tenant}"


@server.prompt(complete={"topic": ["pay"]})
def secret_plan(topic: str) -> str:
    return topic
