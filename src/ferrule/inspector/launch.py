"""The three ways to start the inspector. Each serves until it is cancelled."""

import asyncio
import functools
from collections.abc import Callable
from pathlib import Path

from ferrule.inspector import web
from ferrule.inspector.access import Access
from ferrule.inspector.session import Session
from ferrule.inspector.timeline.file import check_file, follow_file
from ferrule.inspector.timeline.timeline import Timeline
from ferrule.inspector.views import page

Ready = Callable[[Access], None]


async def with_session(session: Session, port: int, ready: Ready) -> None:
    """Inspect a server. It is started only once the port is ours."""

    def start(access: Access) -> None:
        session.start()
        ready(access)

    try:
        await web.serve(functools.partial(page.session_page, session), port, start)
    finally:
        await session.close()


async def with_file(path: Path, port: int, ready: Ready) -> None:
    """Show a trace file or an audit log."""
    check_file(path)
    timeline = Timeline()
    reading = asyncio.create_task(follow_file(path, timeline))
    try:
        await web.serve(functools.partial(page.file_page, path, timeline), port, ready)
    finally:
        reading.cancel()
        timeline.close()


async def without_target(port: int, ready: Ready) -> None:
    """Show how to name a server."""
    await web.serve(page.start_page, port, ready)
