"""Trying a configuration, and everything that it depends on, without serving it."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from ferrule.app import process, sources, stores
from ferrule.app.access import Access, access_of, caller_named
from ferrule.app.config import Config
from ferrule.app.parts import Parts
from ferrule.app.plural import counted
from ferrule.app.running import Running
from ferrule.app.target import Target
from ferrule.app.trial import trial
from ferrule.core import files
from ferrule.core.errors import SetupError, ToolError
from ferrule.core.store import StoreError
from ferrule.guard.settings import Policy
from ferrule.registry.provider import Provider
from ferrule.registry.registry import Registry

_STORE = "the store"


@dataclass
class Part:
    """A source, an upstream, the store or the audit log."""

    name: str
    ok: bool
    detail: str


@dataclass
class Report:
    """What the check has found."""

    parts: list[Part] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    caller: Access | None = None

    @property
    def ok(self) -> bool:
        """Whether every part works."""
        return all(part.ok for part in self.parts)


async def check(target: Target, caller_name: str | None) -> Report:
    """Raises SetupError for a mistake that keeps the rest from being tried."""
    report = Report()
    written: Config

    def adjust(config: Config) -> None:
        nonlocal written
        process.refuse_to_serve(config)
        process.warn_of_missing_role(config)
        # The trial changes the store and the audit log, and must not change this copy.
        written = msgspec.structs.replace(config, server=msgspec.structs.replace(config.server))
        report.parts += _take_out_broken_sources(config)
        if not report.ok and config.has_policy:
            config.roles, config.policy = {}, Policy()
            report.warnings.append("The rules are not checked until every source can start.")

    with _logged_warnings() as logged:
        async with trial(target, adjust, with_http=True) as started:
            registry = started.application.registry
            has_all_sources = report.ok
            tried = (_try_provider(one, registry, logged) for one in registry.providers)
            report.parts += filter(None, await asyncio.gather(*tried))
            report.parts += await _try_own_files(written)
            if started.application.pins:
                started.application.pins.withheld()  # It logs each, and so makes it a warning.
            if caller_name is not None and has_all_sources:
                await _add_caller(report, caller_name, written, started)
    details = {part.detail for part in report.parts}
    report.warnings += [line for line in dict.fromkeys(logged) if line not in details]
    return report


async def _add_caller(report: Report, name: str, written: Config, started: Running) -> None:
    try:
        caller = await caller_named(name, written, started.application.definition)
    except StoreError as error:
        if all(part.ok for part in report.parts if part.name == _STORE):
            report.parts = [part for part in report.parts if part.name != _STORE]
            report.parts.append(Part(_STORE, False, error.detail))
        report.warnings.append("The caller is not shown until the issued tokens can be read.")
        return
    for role in caller.roles if written.roles else ():
        if role not in written.roles:
            report.warnings.append(
                f"{name!r} has the role {role!r}, which is not defined. Add [roles.{role}], "
                "or revoke the token and create another."
            )
    report.caller = await access_of(caller, started)
    auth = written.auth
    if name == "anonymous" and not caller.name and auth.has_credentials and not auth.anonymous:
        for item in report.caller.items:
            item.allowed = False
            item.why = "credentials are required, since [auth.anonymous] is not set"


def _take_out_broken_sources(config: Config) -> list[Part]:
    """Each is made alone, so that one which cannot start does not hide the next."""
    broken = []
    if config.files:
        broken += _try_alone("[files]", files=config.files)
        if broken:
            config.files = None
    for kind in ("commands", "databases", "apis"):
        tables = getattr(config, kind)
        for name, table in list(tables.items()):
            problems = _try_alone(f"[{kind}.{name}]", **{kind: {name: table}})
            if problems:
                del tables[name]
            broken += problems
    return broken


def _try_alone(name: str, **tables: Any) -> list[Part]:
    try:
        sources.providers(Config(**tables), Parts({}))
    except SetupError as error:
        return [Part(name, False, str(error).removeprefix(f"{name} "))]
    return []


async def _try_provider(provider: Provider, registry: Registry, logged: list[str]) -> Part | None:
    name = f"[upstreams.{provider.name}]" if provider.is_remote else provider.name
    try:
        await provider.check()
    except ToolError as error:
        return Part(name, False, str(error))
    if provider.health != "up":
        causes = [line for line in logged if line.startswith(f"{provider.label} is down")]
        return Part(name, False, causes[-1] if causes else f"It is {provider.health}.")
    if provider.is_personal:
        return Part(name, True, "not tried, because each caller has a credential of their own")
    routes = registry.routes.table("tool").routes.values()
    own = [route.name for route in routes if route.provider is provider]
    count = len({*own, *provider.reserved_tools})
    if not count and not provider.is_remote:
        return None
    return Part(name, True, counted(count, "tool"))


async def _try_own_files(config: Config) -> list[Part]:
    parts = []
    if config.server.store:
        problem = await asyncio.to_thread(stores.problem_with, config.server.store)
        parts.append(Part(_STORE, not problem, problem or "it can be reached"))
    if config.audit:
        path = config.audit.path
        place = path if os.path.exists(path) else os.path.dirname(path)
        if os.access(place, os.W_OK) and not os.path.isdir(path):
            parts.append(Part("[audit]", True, "it can be written"))
        else:
            fix = "Check that its folder exists and is writable, or change `path` under [audit]."
            parts.append(Part("[audit]", False, f"Cannot write to {path}. {fix}"))
    if config.metrics and config.metrics.folder:
        folder = Path(config.metrics.folder)
        if not files.can_write_in(folder):
            fix = "Check its permissions, or change `folder` under [metrics]."
            parts.append(Part("[metrics]", False, f"Cannot write to {folder}. {fix}"))
    return parts


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(self.format(record))


@contextlib.contextmanager
def _logged_warnings() -> Iterator[list[str]]:
    """What a real start would log."""
    log, collector = logging.getLogger("ferrule"), _Collector()
    log.addHandler(collector)
    try:
        yield collector.lines
    finally:
        log.removeHandler(collector)
