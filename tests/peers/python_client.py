"""The official Python client, 1.x or 2.x: MODE CALLS TARGET...

CALLS is JSON, a list of [tool, arguments]. Prints the revision, the tools and each result's text.
A form's one field is answered with its first choice, or else with true.
SESSIONS in the environment repeats all of it, a line each time.
"""

import asyncio
import contextlib
import json
import os
import sys

import mcp
from mcp import types

mode, calls, *target = sys.argv[1:]


async def answer(context, params):
    ((name, field),) = params.model_dump(by_alias=True)["requestedSchema"]["properties"].items()
    return types.ElicitResult(action="accept", content={name: field.get("enum", [True])[0]})


@contextlib.asynccontextmanager
async def connect():
    url = target[0] if target[0].startswith("http") else None
    child = mcp.StdioServerParameters(command=target[0], args=target[1:])
    if mode == "sse":
        from mcp.client.sse import sse_client

        streams = sse_client(url)
    elif hasattr(mcp, "Client"):
        async with mcp.Client(url or child, mode=mode, elicitation_callback=answer) as client:
            yield client, client.protocol_version
        return
    else:
        from mcp.client.streamable_http import streamable_http_client

        streams = streamable_http_client(url) if url else mcp.stdio_client(child)
    async with (
        streams as ends,
        mcp.ClientSession(*ends[:2], elicitation_callback=answer) as session,
    ):
        yield session, (await session.initialize()).model_dump(by_alias=True)["protocolVersion"]


async def session():
    async with connect() as (client, revision):
        tools = [tool.name for tool in (await client.list_tools()).tools]
        texts = [(await client.call_tool(*call)).content[0].text for call in json.loads(calls)]
    return {"revision": revision, "tools": tools, "texts": texts}


async def main():
    for _ in range(int(os.environ.get("SESSIONS", 1))):
        print(json.dumps(await session()))


asyncio.run(main())
