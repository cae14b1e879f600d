"""Whether ten times the size costs at most ten times the server's CPU time."""

import functools
import itertools
import statistics

from benchmarks.stress.client import Http, Stdio, expect, text
from benchmarks.stress.server import running

# Ten, and half as much again because the larger causes more page faults and cache misses.
LINEAR, CONSTANT = 15, 2
ROUNDS = 3


async def cost(server, act):
    """CPU seconds for one act. The clock ticks at 10 ms, so it takes many."""
    await act()
    began, count = server.cpu(), 0
    while (spent := server.cpu() - began) < 0.5 or count < 3:
        await act()
        count += 1
    return spent / count


def growth(title, small, large, most):
    figures = f"{small * 1e3:,.2f} to {large * 1e3:,.2f} ms CPU: × {large / small:.1f}"
    return title, figures, f"at most × {most}", large / small <= most


async def with_tools(count):
    async def listing():
        listed = (await client.ask("tools/list", {}))["result"]["tools"]
        expect(sum(one["name"].startswith("extra_") for one in listed), count)

    async def call():
        expect(text(await client.call(f"extra_{count - 1}", a=5, b=3)), "8")

    with running(seconds=120, extra_tools=count) as server:
        client = await Http(server).connect()
        await listing()
        costs = server.cpu(), await cost(server, listing), await cost(server, call), server.mib()
        client.hang_up()
    return costs


async def tools():
    with running(seconds=60):
        pass  # Compiling bytecode would count in a first start.
    small, large = await with_tools(1000), await with_tools(10_000)
    yield growth("1,000 to 10,000 tools: start and first list", small[0], large[0], LINEAR)
    yield growth("List", small[1], large[1], LINEAR)
    yield growth("Call", small[2], large[2], CONSTANT)
    yield (
        "Memory",
        f"{small[3]:.0f} to {large[3]:.0f} MiB",
        "at most × 10",
        large[3] <= 10 * small[3],
    )


async def echo(client, items):
    expect(text(await client.call("echo", items=items)), "".join(items))


async def with_messages(transport, word, shape):
    """The costs at 1 and 10 MiB, on a new server: a large message leaves spare memory."""
    costs = []
    with running(seconds=60, transport=transport) as server:
        client = await Http(server).connect() if transport == "http" else Stdio(server)
        for mib in (1, 10):
            items = [word] * (mib * 2**20 // 32)  # 32 bytes with quotes and comma.
            items = items if shape == "many" else [" - ".join(items)]
            costs.append(await cost(server, functools.partial(echo, client, items)))
        if transport == "http":
            client.hang_up()
    return costs


async def messages():
    words = {"ASCII": "abcdefghijklmnopqrstuvwxyz012", "Chinese": "工具调用的参数很长12"}
    for transport, script, shape in itertools.product(("http", "stdio"), words, ("one", "many")):
        rounds = [await with_messages(transport, words[script], shape) for _ in range(ROUNDS)]
        costs = map(statistics.median, zip(*rounds, strict=True))
        title = "one long string" if shape == "one" else "many small items"
        yield growth(f"1 to 10 MiB, {transport}, {script}, {title}", *costs, LINEAR)
