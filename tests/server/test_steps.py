import asyncio
import datetime
import threading

import pytest
from pydantic import BaseModel, Field, SecretStr

from ferrule import Client, Context


@pytest.fixture(params=["2026-07-28", "2025-11-25"])
def run(request, server):
    async def run(fn, **arguments):
        server.tool(fn, name="t")
        async with Client(server, revision=request.param, on_elicit=lambda _: "yes") as client:
            return await client.call_tool("t", arguments, check=False)

    return run


class Receipt(BaseModel, strict=True):
    receipt_id: str = Field(serialization_alias="receiptId")
    day: datetime.date


async def test_a_typed_result_comes_back_as_it_was(run):
    made, seen = Receipt(receipt_id="r", day=datetime.date(2026, 1, 2)), []

    def pay() -> Receipt:
        return made

    def tool(ctx: Context):
        seen.append(ctx.step("pay", pay))
        ctx.elicit("?")

    await run(tool)
    assert seen == [made, made]


@pytest.mark.parametrize("value", [b"\x89", [SecretStr("s")], {"x": float("inf")}, object()])
async def test_a_result_that_json_would_change_is_refused(run, value, caplog):
    def tool(ctx: Context):
        ctx.step("fetch", lambda: value)

    assert (await run(tool)).is_error
    assert "The step 'fetch#1' ran, but its result cannot be recorded" in caplog.text


async def test_a_nested_step_does_not_take_a_later_ones_place(run):
    charged = []

    def tool(ctx: Context):
        ctx.step("book", lambda: ctx.step("charge", charged.append, "deposit"))
        ctx.elicit("?")
        ctx.step("charge", charged.append, "balance")

    await run(tool)
    assert charged == ["deposit", "balance"]


async def test_a_failure_is_replayed_so_that_a_retry_keeps_its_place(run):
    tries = []

    def pay(who):
        tries.append(who)
        if len(tries) == 1:
            raise ConnectionError(104, "reset")
        return who

    def tool(ctx: Context):
        receipts = []
        for who in ("ann", "ann", "bob"):
            try:
                receipts.append(ctx.step("pay", pay, who))
            except ConnectionError as error:
                receipts.append(error.args[1])
        return [*receipts, ctx.elicit("?")]

    assert ((await run(tool)).data, tries) == (
        ["reset", "ann", "bob", "yes"],
        ["ann", "ann", "bob"],
    )


async def test_concurrent_tasks_cannot_share_a_name(run, caplog):
    async def tool(ctx: Context):
        async def price(item):
            return ctx.step("price", len, item)

        return await asyncio.gather(price("a"), price("bb"))

    assert (await run(tool)).is_error
    assert "Concurrent tasks share the step name 'price'" in caplog.text


async def test_a_step_cannot_ask(run, caplog):
    def tool(ctx: Context):
        ctx.step("ask", ctx.elicit, "?")

    assert (await run(tool)).is_error
    assert "Ask before the step" in caplog.text


async def test_a_step_in_a_thread_finishes_before_a_siblings_question_goes_out(run):
    paid, began, unwound = [], threading.Event(), threading.Event()

    def pay():
        began.set()
        unwound.wait(30)
        paid.append(1)

    async def tool(ctx: Context):
        async def ask():
            await asyncio.to_thread(began.wait, 30)
            return ctx.elicit("?")

        try:
            return await asyncio.gather(asyncio.to_thread(ctx.step, "pay", pay), ask())
        finally:
            unwound.set()

    assert ((await run(tool)).data, paid) == ([None, "yes"], [1])


async def test_each_run_gets_the_arguments_as_they_were_sent(run, server):
    @server.middleware
    async def add_tenant(call, next):
        call.params.get("arguments", {})["tenant"] = "acme"
        return await next(call)

    def tool(order: dict, tenant: str, ctx: Context):
        order["items"].append(tenant)
        ctx.elicit("?")
        return order

    assert (await run(tool, order={"items": []})).data == {"items": ["acme"]}
