"""Running a server as this process's main job."""

import asyncio
import errno
import gc
import importlib
import logging
import socket
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import msgspec

from ferrule.app import logs, worker
from ferrule.app.application import Application
from ferrule.app.baseline import Baseline
from ferrule.app.config import Config, refuse_open_port
from ferrule.app.hangup import Hangups
from ferrule.app.reload import ConfigSource, LogFollower, Reloader
from ferrule.app.running import running
from ferrule.core import console
from ferrule.core.errors import SetupError
from ferrule.core.store import StoreError
from ferrule.transport import stdio
from ferrule.transport.service import Service

log = logging.getLogger("ferrule")

# True while a command imports an author's file, whose own `server.run()` must then do nothing.
importing = False


def run(
    config: Config, load: Callable[[], Application], source: ConfigSource, watched: list[Path]
) -> None:
    """`load` is called only in a process that serves. A change in `watched` restarts it.

    `source` is read again for a reload.
    """
    logs.set_format(config.logging)
    try:
        _run(config, load, source, watched)
    except SetupError as error:
        if not logs.is_json():
            raise
        log.critical("%s", error)
        sys.exit(2)


def _run(
    config: Config, load: Callable[[], Application], source: ConfigSource, watched: list[Path]
) -> None:
    orders = worker.orders()
    # A supervisor from before an upgrade gives none.
    baseline = msgspec.convert(orders.get("baseline"), Baseline | None) if orders else None
    if baseline:
        baseline.impose(config)
    table = config.server
    on_stdio = table.transport == "stdio"
    console.use_utf8(sys.stderr)
    refuse_to_serve(config)
    hangups = Hangups()
    listener = url = None
    if not on_stdio:
        listener = worker.listener(orders) if orders else _bind(table.host, table.port)
        url = f"http://{table.url_host}:{listener.getsockname()[1]}{table.path}"

    if not orders and (watched or table.workers > 1):
        from ferrule.app.supervisor import Supervisor

        logs.set_up(config.logging)
        if watched:
            baseline = Baseline.for_development(config)
        else:
            baseline = Baseline.of(config, not on_stdio, source.names_the_server)
        drain_seconds = config.limits.drain_seconds
        supervisor = Supervisor(table.workers, listener, watched, drain_seconds, baseline)
        sys.exit(supervisor.run(url, hangups, LogFollower(source, config)))

    if on_stdio:
        stdio.claim()  # Before the author's module can print.
    else:
        importlib.import_module("ferrule.server.schemas")  # Or the first call would load pydantic.
    application = load()
    config = application.config
    if baseline:
        baseline.impose(config)
        baseline.check(config)
    logs.set_up(config.logging)
    warn_of_missing_role(config)

    def ready() -> None:
        if orders:
            worker.report_ready()
        elif url:
            log.info("Serving %s on %s", application.registry.about.info["name"], url)

    async def serve() -> None:
        loop = asyncio.get_running_loop()
        folder = orders.get("folder") if orders else None
        async with running(application, shared=not on_stdio, folder=folder) as started:
            # What start-up made is there to stay, and what a call makes is freed by its end.
            gc.freeze()
            gc.set_threshold(10_000)
            reloader = Reloader(started, source, owns_process=True)
            hangups.follow(lambda: loop.call_soon_threadsafe(reloader.request))
            try:
                async with reloader.active():
                    await serve_transport(started.service)
            finally:
                hangups.follow(None)

    async def serve_transport(service: Service) -> None:
        if listener is None:
            ready()
            await stdio.serve(service, is_relayed=bool(orders))
        else:
            from ferrule.transport.http import listener as http

            await http.serve(
                service, listener, ready, worker.report_port_closed if orders else None
            )

    try:
        _run_loop(serve())
    except SetupError as error:
        if orders and orders.get("is_replacement") and isinstance(error.__context__, StoreError):
            worker.report_store_failure(str(error))
            sys.exit(2)
        raise


def refuse_to_serve(config: Config) -> None:
    """Raise SetupError if the transport does not go with the other settings."""
    if config.server.transport == "stdio" and config.server.workers > 1:
        raise SetupError(
            "stdio has one client and one worker. Use --workers 1, or --transport http."
        )
    refuse_open_port(config)


def warn_of_missing_role(config: Config) -> None:
    """Log a warning if the only client could use nothing."""
    if config.server.transport == "stdio" and config.roles and not config.auth.stdio:
        log.warning("A stdio client has no role, and so sees nothing. Give it one in [auth.stdio].")


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def _run_loop(main: Coroutine[Any, Any, None]) -> None:
    with asyncio.Runner(loop_factory=new_loop) as runner:
        task = runner.get_loop().create_task(main)
        while not task.done():
            try:
                runner.get_loop().run_until_complete(task)
            except SystemExit:
                # asyncio lets sys.exit() in a handler's child task stop the whole loop.
                if task.done():
                    raise
        task.result()


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = (
                f"Port {port} on {host} is in use. Stop what holds it, or choose another --port."
            )
        elif error.errno == errno.EACCES and sys.platform == "win32":
            problem = f"Windows or another program has reserved port {port}. Choose another --port."
        elif error.errno == errno.EACCES:
            problem = f"Port {port} needs more privileges. Choose a --port above 1023."
        else:
            problem = f"Cannot listen on {host!r}: {error.strerror}. Give --host a local address."
        raise SetupError(problem) from None
