"""Whether any caller ever gets what belongs to another's credential, or to one that it replaced."""

import asyncio
import contextlib
import json
import random
import signal
import time
from collections import Counter

import aiohttp
from aiohttp import web

from benchmarks import harness, load
from benchmarks.load import LEGACY, MODERN

CALLERS = 200
SECONDS = 45
RELOADS = 4
# Fewer than the callers, so that this upstream's connections are closed and opened all the time.
PLACES = 40
SOURCES = "roomy", "tight", "api"


def settings(number, upstream_port, api_port):
    """Each version has another `tight`, so a reload makes that provider anew."""
    common = "personal.headers.X-Key = '{secret}'\ncaller_headers.X-User = '{name}'"
    url = f"url = 'http://127.0.0.1:{upstream_port}/mcp'"
    tokens = "\n".join(f"u{one}.token = 'the-token-of-the-user-u{one}'" for one in range(CALLERS))
    return f"""
        server = {{ workers = 2, store = 'sqlite:///personal.db' }}
        [auth.tokens]
        {tokens}
        [upstreams.roomy]
        {url}
        {common}
        [upstreams.tight]
        {url}
        {common}
        revision = '{LEGACY}'
        personal.max_callers = {PLACES}
        timeout = {60 + number}
        [apis.api]
        spec = 'personal.json'
        base_url = 'http://127.0.0.1:{api_port}'
        {common}
    """


class Caller:
    """Each request takes any connection, and so goes to either worker."""

    def __init__(self, name, session, url, counts):
        self.name, self.session, self.url, self.counts = name, session, url, counts
        self.headers = {"Authorization": f"Bearer the-token-of-the-user-{name}"}
        self.secrets = {}
        self.random = random.Random(name)

    async def post(self, path, body, headers):
        headers = load.HEADERS | self.headers | headers
        async with self.session.post(self.url + path, data=body, headers=headers) as response:
            text = await response.text()
        events = [line[5:] for line in text.splitlines() if line.startswith("data:")]
        return json.loads(events[-1] if events else text)

    async def ask(self, method, **params):
        headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}
        if "name" in params:
            headers["Mcp-Name"] = params["name"]
        body = load.message(method, params | {"_meta": load.META}, id=1)
        return await self.post("", body, headers)

    async def hand_over(self, source, secret):
        fields = {"action": "save", "secret": secret} if secret else {"action": "forget"}
        answer = await self.post("/credentials", json.dumps({"name": source, **fields}), {})
        self.counts["changes" if answer.get("caller") == self.name else "failed"] += 1
        self.secrets[source] = secret

    async def renew(self, source):
        await self.hand_over(source, f"key-{self.name}-{self.random.getrandbits(32)}")

    def judge(self, found, source):
        if not found.startswith(f"key-{self.name}-"):
            self.counts["crossed"] += 1
        elif found != self.secrets[source]:
            self.counts["stale"] += 1

    async def call(self, source):
        result = (await self.ask("tools/call", name=f"{source}_who")).get("result")
        text = result["content"][0]["text"] if result else ""
        self.counts["calls"] += 1
        if not result or result.get("isError"):
            self.counts["failed"] += bool(self.secrets[source]) or "ferrule connect" not in text
        else:
            name, key = text.split()
            self.counts["crossed"] += name != self.name
            self.judge(key, source)

    async def list_tools(self):
        tools = (await self.ask("tools/list"))["result"]["tools"]
        self.counts["lists"] += 1
        own = {tool["name"].removesuffix("_who"): tool["description"] for tool in tools}
        del own["api"]
        self.counts["short lists"] += len(own) < 2
        for source, key in own.items():
            self.judge(key, source)

    async def work_until(self, end):
        while time.monotonic() < end:
            source, chance = self.random.choice(SOURCES), self.random.random()
            if chance < 0.05:
                await self.hand_over(source, None)
                await self.call(source)
                await self.renew(source)
            elif chance < 0.1:
                await self.renew(source)
            elif chance < 0.2:
                await self.list_tools()
            await self.call(source)


async def serve_api(stack):
    async def who(request):
        return web.Response(text=f"{request.headers['X-User']} {request.headers['X-Key']}")

    description = {"openapi": "3.1.0", "paths": {"/who": {"get": {"operationId": "who"}}}}
    (harness.SCRATCH / "personal.json").write_text(json.dumps(description))
    runner = web.ServerRunner(web.Server(who, access_log=None))
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return runner.addresses[0][1]


async def personal():
    config, counts = harness.SCRATCH / "personal.toml", Counter()
    over_http = ["--transport", "http", "--port"]
    async with contextlib.AsyncExitStack() as stack:
        upstream = [*harness.FERRULE, "run", harness.SERVERS / "with_accounts.py", *over_http]
        ports = stack.enter_context(harness.listening(upstream))[1], await serve_api(stack)
        config.write_text(settings(0, *ports))
        argv = [*harness.FERRULE, "run", config, *over_http]
        gateway, port = stack.enter_context(harness.listening(argv))
        stack.callback(gateway.wait, 30)
        stack.callback(gateway.terminate)  # Killed, it would not wait for its workers.
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=90)
        )
        await stack.enter_async_context(session)
        url = f"http://127.0.0.1:{port}/mcp"
        callers = [Caller(f"u{one}", session, url, counts) for one in range(CALLERS)]
        await asyncio.gather(*(caller.renew(source) for caller in callers for source in SOURCES))

        async def reload():
            for number in range(1, RELOADS + 1):
                await asyncio.sleep(SECONDS / (RELOADS + 1))
                config.write_text(settings(number, *ports))
                gateway.send_signal(signal.SIGHUP)

        end = time.monotonic() + SECONDS
        await asyncio.gather(reload(), *(caller.work_until(end) for caller in callers))
    title = f"{CALLERS} callers with personal credentials, two workers, {RELOADS} reloads"
    work = "{calls:,} calls, {lists:,} lists and {changes:,} changes".format_map(counts)
    measured = f"{counts['crossed']} crossed in {work}"
    yield title, measured, "none", not counts["crossed"] and counts["calls"] > CALLERS
    measured = f"{counts['stale']} used a replaced or removed credential"
    yield "The same", measured, "none", not counts["stale"]
    measured = f"{counts['failed']} failed, and {counts['short lists']} lists lacked an upstream"
    yield "The same", measured, "none", not counts["failed"] + counts["short lists"]
