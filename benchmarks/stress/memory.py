"""Whether resident memory stays flat over very many calls and sessions."""

import asyncio
import random

from benchmarks.load import IN_FLIGHT, LEGACY, MODERN
from benchmarks.stress.client import Http, expect, text
from benchmarks.stress.server import running

MOST_GROWTH_MIB = 4

# Every call carries its own number, so that a cache without a bound would show.


async def async_tool(client, n):
    expect(text(await client.call("add", a=n, b=1)), str(n + 1))


async def def_tool(client, n):
    expect(text(await client.call("multiply", a=n, b=2)), str(n * 2))


async def tool_error(client, n):
    reply = await client.call("fail", text=f"no {n}")
    expect((reply["result"]["isError"], text(reply)), (True, f"no {n}"))


async def bad_arguments(client, n):
    expect((await client.call("add", a=f"x{n}"))["result"]["isError"], True)


async def unknown_tool(client, n):
    expect((await client.call(f"absent_{n}"))["error"]["code"], -32602)


async def progress(client, n):
    client.start("count")
    expect([(await client.receive())["params"]["progress"] for _ in range(3)], [1, 2, 3])
    expect(text(await client.reply()), "counted")


async def question(client, n):
    answer = {"action": "accept", "content": {"value": f"word {n}"}}
    client.start("ask")
    asked = await client.receive()
    if client.revision == LEGACY:
        await client.answer(asked, answer)
    else:
        answers = dict.fromkeys(asked["result"]["inputRequests"], answer)
        state = asked["result"]["requestState"]
        client.send("tools/call", {"name": "ask", "inputResponses": answers, "requestState": state})
    expect(text(await client.reply()), f"word {n}")


async def resource(client, n):
    reply = await client.ask("resources/read", {"uri": f"notes://n{n}"})
    expect(reply["result"]["contents"][0]["text"], f"n{n}")


async def prompt(client, n):
    reply = await client.ask("prompts/get", {"name": "greet", "arguments": {"name": f"n{n}"}})
    expect(reply["result"]["messages"][0]["content"]["text"], f"n{n}")


async def listing(client, n):
    kind, name = ("tools", "add") if n % 2 else ("prompts", "greet")
    listed = (await client.ask(f"{kind}/list", {}))["result"][kind]
    expect([one["name"] for one in listed].count(name), 1)


async def dropped(client, n):
    client.start("ask" if n % 2 else "linger")
    expect((await client.receive()).get("error"), None)
    client.hang_up()
    await client.connect()


MIX = {
    async_tool: 30,
    def_tool: 20,
    tool_error: 6,
    bad_arguments: 6,
    unknown_tool: 3,
    progress: 8,
    question: 3,
    resource: 10,
    prompt: 8,
    listing: 5,
    dropped: 1,
}


async def tenths(server, revisions, total, act):
    """Run `act` for each number below `total`, and judge the memory after each tenth."""

    async def work(client, numbers):
        for n in numbers:
            await act(client, n)

    clients = [await Http(server, one).connect() for one in revisions]
    sizes, cpu = [], server.cpu()
    for start in range(0, total, total // 10):
        numbers = iter(range(start, start + total // 10))
        await asyncio.gather(*(work(client, numbers) for client in clients))
        sizes.append(server.mib())
    for client in clients:
        client.hang_up()
    growth, each = max(sizes[2:]) - sizes[1], (server.cpu() - cpu) / total * 1e6
    return (
        f"MiB by tenths: {', '.join(f'{one:.1f}' for one in sizes)}; {each:.0f} µs CPU each",
        f"grows under {MOST_GROWTH_MIB} MiB after two tenths",
        growth < MOST_GROWTH_MIB,
    )


async def calls():
    total = 1_000_000
    acts = random.Random(0).choices(list(MIX), list(MIX.values()), k=total)
    with running(seconds=900) as server:
        revisions = [MODERN, LEGACY] * (IN_FLIGHT // 2)
        row = await tenths(server, revisions, total, lambda client, n: acts[n](client, n))
    yield f"{total:,} mixed calls", *row


async def sessions():
    async def abandon(client, n):
        await client.initialize()
        await async_tool(client, n)

    total = 100_000
    with running(seconds=300) as server:
        row = await tenths(server, [LEGACY] * IN_FLIGHT, total, abandon)
    yield f"{total:,} sessions, left after one call", *row
