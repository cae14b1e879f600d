"""With the demo running, and OPENAI_BASE_URL set: python examples/demo/host.py"""

import asyncio
from pathlib import Path

from ferrule import Host

SETTINGS = Path(__file__).with_name("settings.json")


async def main():
    async with Host(SETTINGS, approve=lambda asked: asked.get("name") == "demo_add") as host:
        print(await host.ask("帮我算 5 加 3"))


asyncio.run(main())
