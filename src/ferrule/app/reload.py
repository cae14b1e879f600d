"""Reading the configuration again while serving: on request, or when its files change."""

import asyncio
import contextlib
import gc
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ferrule.app import logs
from ferrule.app.application import Application, build
from ferrule.app.baseline import Baseline
from ferrule.app.config import Config, refuse_open_port
from ferrule.app.running import Running
from ferrule.core.errors import SetupError, report_crash
from ferrule.core.files import Stamp, stamp
from ferrule.core.store import StoreError

log = logging.getLogger("ferrule")

_POLL_SECONDS = 0.2
# What holds from the start to the end of a process. None stands for all of a table's keys.
_FIXED: dict[str, Sequence[str] | None] = {
    "server": ("app", "transport", "host", "port", "path", "workers", "store"),
    "limits": None,
    "tasks": None,
}


@dataclass
class ConfigSource:
    """Where a configuration comes from."""

    load: Callable[[], Config]
    # The files that `load` reads.
    files: Sequence[Path]
    # Like `load`, if that would import the author's module, which a supervisor must not.
    load_without_module: Callable[[], Config] | None = None
    # How the files were just before they were last read.
    stamps: Sequence[Stamp] = ()
    # The files that the configuration names, and that each `build` reads.
    named_files: Sequence[Path] = ()
    # Without a script, it is `name` under [server] by which a store knows the server.
    names_the_server: bool = False

    def read(self) -> Config:
        """The configuration as it is now."""
        self.stamps = self.current_stamps()
        config = self.load()
        self.named_files = [Path(config.server.pins)] if config.server.pins else []
        self.stamps = [*self.stamps[: len(self.files)], *map(stamp, self.named_files)]
        return config

    def current_stamps(self) -> list[Stamp]:
        """A symbolic link is followed anew, so a swapped one counts as an edit."""
        return [stamp(file) for file in (*self.files, *self.named_files)]


class Reloader:
    """`owns_process` is false inside another application, which has the port and the log."""

    def __init__(self, running: Running, source: ConfigSource, owns_process: bool) -> None:
        self._running = running
        self._source = source
        self._owns_process = owns_process
        self._is_requested = asyncio.Event()

    def request(self) -> None:
        """Reload soon. Requests that come during a reload make one more."""
        self._is_requested.set()

    @contextlib.asynccontextmanager
    async def active(self) -> AsyncIterator[None]:
        """Act on requests and edits for the length of a block."""
        task = asyncio.create_task(self._serve())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _serve(self) -> None:
        while True:
            if self._running.application.config.server.watch:
                await self._wait_for_edit()
            else:
                await self._is_requested.wait()
            was_requested = self._is_requested.is_set()
            self._is_requested.clear()
            if not self._running.service.closing:
                await self._reload(was_requested)

    async def _wait_for_edit(self) -> None:
        """A file must be the same at two looks, so that half of an edit is not taken."""
        before = self._source.stamps
        while not self._is_requested.is_set():
            await asyncio.sleep(_POLL_SECONDS)
            now = self._source.current_stamps()
            if now == before and now != self._source.stamps:
                return
            before = now

    async def _reload(self, was_requested: bool) -> None:
        try:
            # In a thread, because a large API takes seconds to read, and calls must go on.
            application, ignored = await asyncio.to_thread(self._build, was_requested)
            await self._replace(application)
        except SetupError as error:
            problem = str(error)
        except StoreError as error:
            problem = error.detail
        except Exception as error:
            problem = report_crash("the reload", error)
        else:
            if ignored:
                log.warning("These settings change only at a restart: %s", ", ".join(ignored))
            log.info("The configuration is reloaded")
            return
        log.error("The configuration was not reloaded, so the earlier one stays. %s", problem)

    async def _replace(self, application: Application) -> None:
        self._set_up_log(application)  # What is built next depends on the log's level.
        try:
            await self._running.replace(application)
        finally:
            self._set_up_log(self._running.application)

    def _set_up_log(self, application: Application) -> None:
        if self._owns_process:
            logs.set_up(application.config.logging)

    def _build(self, was_requested: bool) -> tuple[Application, list[str]]:
        if self._owns_process:
            gc.collect()  # Earlier applications are cycles, and this process seldom collects.
        current = self._running.application
        config = self._source.read()
        ignored = _keep_fixed_settings(config, current.config)
        if self._owns_process:
            refuse_open_port(config)
        is_http = self._running.service.setup.http is not None
        baseline = Baseline.of(current.config, is_http, self._source.names_the_server)
        if was_requested:
            baseline.accept(config)
        baseline.check(config)
        return build(current.definition, config, current), ignored


class LogFollower:
    """Keeps a supervisor's log like those of its workers, which reload by themselves."""

    def __init__(self, source: ConfigSource, config: Config) -> None:
        self._source = source
        self._watches = config.server.watch
        self._read_stamps = self._last_stamps = source.current_stamps()

    def look(self) -> None:
        """Call this now and then. It follows an edit once the file is the same at two looks."""
        if self._watches:
            before, self._last_stamps = self._last_stamps, self._source.current_stamps()
            if before == self._last_stamps != self._read_stamps:
                self.reload()

    def reload(self) -> Config | None:
        """Read the log's settings again. Returns the configuration, if it is valid."""
        self._read_stamps = self._source.current_stamps()
        with contextlib.suppress(SetupError):  # The workers report it.
            config = (self._source.load_without_module or self._source.load)()
            self._watches |= config.server.watch
            logs.set_up(config.logging)
            return config
        return None


def _keep_fixed_settings(config: Config, current: Config) -> list[str]:
    """Give `config` the current value of each fixed setting. Returns those that differed."""
    differing = []
    for name, keys in _FIXED.items():
        table, current_table = getattr(config, name), getattr(current, name)
        kept = {key: getattr(current_table, key) for key in keys or table.__struct_fields__}
        differing += [f"{name}.{key}" for key in kept if getattr(table, key) != kept[key]]
        setattr(config, name, msgspec.structs.replace(table, **kept))
    if current.server.watch and not config.server.watch:
        # The file may be only half written, and then its end must still be noticed.
        config.server.watch = True
        differing.append("server.watch")
    return differing
