"""Whether idle streams, and readers that never read, harm other callers."""

import asyncio
import statistics

from benchmarks import load
from benchmarks.load import LEGACY, MODERN
from benchmarks.stress.client import Http, expect
from benchmarks.stress.server import running

ROUNDS = 3
STREAMS, STREAM_KIB = 5000, 64
READERS = 8
# The default of limits.queued_bytes, and as much again for what is on its way to the socket.
READER_MIB = 2 * 32


async def others(server):
    """Another caller's rate and p99, over one second."""
    latencies = sorted(await asyncio.to_thread(load.Http(server.port, MODERN), 1))
    return len(latencies), latencies[int(len(latencies) * 0.99)]


def harm(title, pairs, least):
    """Each pair is measured close together, so that a busy moment harms both alike."""
    rate, p99 = (statistics.median(after[i] / before[i] for before, after in pairs) for i in (0, 1))
    return title, f"others' rate × {rate:.2f}, p99 × {p99:.1f}", f"rate × {least}", rate >= least


async def connections(server, count):
    return [await Http(server, (MODERN, LEGACY)[n % 2]).connect() for n in range(count)]


async def settled(server):
    """Wait until the server has nothing left to do."""
    cpu = -1
    while cpu + 0.02 < (cpu := server.cpu()):  # noqa: ASYNC110
        await asyncio.sleep(0.3)


async def hang_up(server, clients):
    for client in clients:
        client.hang_up()
    await settled(server)


async def listen(client):
    if client.revision == LEGACY:
        client.write(b"")
        await client.read()
    else:
        client.send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        expect((await client.receive())["method"], "notifications/subscriptions/acknowledged")


async def streams():
    with running(seconds=240) as server:
        await others(server)
        pairs, sizes, empty = [], [], server.mib()
        for _ in range(ROUNDS):
            before, clients = await others(server), await connections(server, STREAMS)
            for start in range(0, STREAMS, 100):
                await asyncio.gather(*map(listen, clients[start : start + 100]))
            await settled(server)
            pairs.append((before, await others(server)))
            sizes.append(server.mib())
            clients += await connections(server, 1)
            await clients[-1].call("add_tool")
            for client in clients[:-1]:
                expect((await client.receive())["method"], "notifications/tools/list_changed")
            await hang_up(server, clients)
    yield harm(f"{STREAMS:,} idle streams, which all hear a change", pairs, 0.5)
    each = (max(sizes) - empty) * 1024 / STREAMS
    shown = ", ".join(f"{one:.0f}" for one in sizes)
    figures = f"{empty:.0f} MiB, then by round {shown}: {each:.0f} KiB each"
    yield "Their memory", figures, f"under {STREAM_KIB} KiB each", each < STREAM_KIB


async def unread():
    for title, tool, arguments, requests in [
        ("async flood", "flood", {}, 1),
        ("def flood", "flood_from_thread", {}, 1),
        ("20 pipelined replies of 10 MiB", "fill", {"size": 10 * 2**20}, 20),
    ]:
        with running(seconds=120) as server:
            await others(server)
            during, after, sizes, empty = [], [], [], server.mib()
            for _ in range(ROUNDS):
                before, clients = await others(server), await connections(server, READERS)
                for client in clients * requests:
                    client.start(tool, **arguments)
                during.append((before, await others(server)))
                await settled(server)  # A flood that is never ended runs into a cap here.
                after.append((before, await others(server)))
                sizes.append(server.mib())
                for client in clients:
                    first = await client.receive()
                    expect(first.get("error") or first.get("result", {}).get("isError"), None)
                await hang_up(server, clients)
        yield harm(f"{READERS} readers, {title}: once their buffers are full", after, 0.5)
        # A flood may take its share and no more. A large reply costs the same, read or not.
        if tool != "fill":
            yield harm("In their first second", during, round(1 / (READERS + 1), 2))
        each = (max(sizes) - empty) / READERS
        shown = ", ".join(f"{one:.0f}" for one in sizes)
        figures = f"{empty:.0f} MiB, then by round {shown}: {each:.0f} MiB each"
        yield "Their memory", figures, f"under {READER_MIB} MiB each", each < READER_MIB
