"""A server whose tools fill a form, take time, and ask questions."""

import asyncio
import os
from typing import Annotated, Literal

from pydantic import BaseModel, Field, WithJsonSchema

from ferrule import Context, Declined, Server

server = Server("tried")
gate = asyncio.Event()
cancelled = []


class Line(BaseModel):
    sku: str = Field(description="The product's code.", pattern=r"^[A-Z]-\d+$")
    count: int = Field(1, ge=1)


class Category(BaseModel):
    name: str
    parent: "Category | None" = None


@server.tool
def order(
    ctx: Context,
    customer: Annotated[int, Field(description="The customer's number.")],
    lines: list[Line],
    note: Annotated[str | None, WithJsonSchema({"type": ["string", "null"]})] = None,
    shipping: Literal["post", "courier"] = "post",
    discount: float = 0,
    gift: bool = False,
    category: Category | None = None,
    labels: dict[str, str] | None = None,
) -> str:
    """Place an order. It answers with the arguments as they came."""
    return f"got {ctx.call.params['arguments']!r}"


@server.tool
def measure(text: str) -> str:
    return f"length {len(text)}"


@server.tool
def reshape() -> None:
    """Give `measure` one more parameter."""

    def measure(text: str, unit: str = "characters") -> str:
        return f"length {len(text)} {unit}"

    server.remove_tool("measure")
    server.tool(measure)


async def wait_for_release(ctx):
    ctx.progress(1, 4, "packing")
    ctx.log("<b>began</b>", "warning", logger="depot")
    try:
        await gate.wait()
    except asyncio.CancelledError:
        cancelled.append(True)
        raise
    gate.clear()
    return f"released after {len(cancelled)} cancelled"


@server.tool
async def wait(ctx: Context) -> str:
    return await wait_for_release(ctx)


@server.tool(task="manual")
async def job(ctx: Context) -> str:
    ctx.detach()
    return await wait_for_release(ctx)


@server.tool(task="manual")
def review(ctx: Context) -> str:
    ctx.detach()
    return f"approved by {ctx.elicit('Who approves?')}"


@server.tool
async def release() -> None:
    gate.set()


class Trip(BaseModel):
    city: str = Field(description="Where to go.")
    seats: int = 2


@server.tool
def plan(url: str, ctx: Context) -> str:
    try:
        trip = ctx.elicit("Which <i>trip</i>?", Trip)
        ctx.elicit_url("Pay here.", url)
    except Declined as refusal:
        return f"refused with {refusal.action}"
    idea = ctx.sample(f"What is in {trip.city}?", system="Be a guide.")
    return f"{trip.seats} seats, {idea}, {ctx.roots()}"


@server.tool
def touch() -> None:
    server.resource_updated("notes://today")


@server.resource("notes://today")
def today() -> str:
    return f"Sunny in {os.getpid()}."


def cities(typed: str, country: str = "") -> list[str]:
    known = {"cn": ["北京", "北海", "上海"], "no": ["Oslo"]}
    return [city for city in known.get(country, []) if city.startswith(typed)]


@server.resource("weather://{country}/{city}", complete={"city": cities})
def weather(country: str, city: str) -> str:
    return f"Rain in {city}, {country}."


@server.prompt(complete={"language": ["English", "中文"]})
def greet(name: str, language: str = "English") -> str:
    return f"Greet {name} in {language}."
