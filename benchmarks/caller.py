"""Ferrule|mcp REVISION TARGET...: for each line of seconds on stdin, call for that long."""

import asyncio
import json
import sys
import time

import uvloop

library, revision, *target = sys.argv[1:]
url = target[0] if target[0].startswith("http") else None

if library == "Ferrule":
    from ferrule import Client

    client = Client(url or target, revision=revision)
else:
    import mcp

    # Without its check of results against the output schema, which Ferrule's does not make.
    client = mcp.Client(
        url or mcp.StdioServerParameters(command=target[0], args=target[1:]),
        mode="auto" if revision == "2026-07-28" else "legacy",
        validate_tool_results=False,
    )


async def keep_calling(deadline, latencies):
    while (began := time.perf_counter()) < deadline:
        result = await client.call_tool("add", {"a": 5, "b": 3})
        if result.content[0].text != "8":
            raise RuntimeError(f"Wrong reply: {result}")
        latencies.append(time.perf_counter() - began)


async def main():
    async with client:
        while line := await asyncio.to_thread(sys.stdin.readline):
            deadline, latencies = time.perf_counter() + float(line), []
            await asyncio.gather(*(keep_calling(deadline, latencies) for _ in range(32)))
            print(json.dumps(latencies), flush=True)


uvloop.run(main())
