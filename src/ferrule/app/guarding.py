"""Wrapping a handler in policy, audit and telemetry, once the rules are known to fit it."""

import contextlib
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ferrule.app.config import Config
from ferrule.core import telemetry
from ferrule.core.call import TENANT, wrapped
from ferrule.core.errors import SetupError, suggest
from ferrule.guard.audit import Audit
from ferrule.guard.grants import granting
from ferrule.guard.identity import caller_for
from ferrule.guard.policy import Policy
from ferrule.guard.rules import Patterns
from ferrule.serve.service import Service
from ferrule.server.authoring import Authoring
from ferrule.wire import messages

if TYPE_CHECKING:
    from ferrule.gateway.router import Router

log = logging.getLogger("ferrule")


@contextlib.contextmanager
def guarded(
    service: Service, server: Authoring, config: Config, router: "Router | None"
) -> Iterator[None]:
    def task_tools() -> Iterator[str]:
        yield from (name for name, tool in list(server._catalog.tools.items()) if tool.background)
        for name, route in list(router.routes.tables["tools/list"].items()) if router else ():
            if name not in messages.TASK_TOOLS and route.upstream.has_task_tools:
                yield name

    is_private = config.differs_by_caller or bool(server._predicates)
    if is_private or config.policy.rate or config.policy.confirm:
        grant, most = granting(config.roles, config.policy), config.limits.subscriptions
        policy = Policy(grant, server._predicates, task_tools, most, service.store, is_private)
        service.handler = wrapped(service.handler, policy)
    audit = Audit(config.audit) if config.audit else None
    service.handler = wrapped(service.handler, audit)
    service.turned_away = audit.turned_away if audit else None
    service.local_caller = caller_for(config.auth.stdio)
    if telemetry.is_on():
        service.handler = wrapped(service.handler, telemetry.Telemetry("server"))
    try:
        yield
    finally:
        if audit:
            audit.flush()


async def check_names(server: Authoring, config: Config, router: "Router | None") -> None:
    """A misspelt rule must never be skipped."""
    schemas = {name: tool.listing["inputSchema"] for name, tool in server._catalog.tools.items()}
    tables = {"policy": config.policy} | {f"roles.{n}": role for n, role in config.roles.items()}
    confirmed = [
        (f"{where}.confirm", name) for where, one in tables.items() for name in one.confirm
    ]
    ruled = [
        (f"roles.{role_name}.arguments", tool, rules)
        for role_name, role in config.roles.items()
        for tool, rules in role.arguments.items()
    ]
    unreached: tuple[str, ...] = ()
    if router and any(name not in schemas for _, name, *_ in (*confirmed, *ruled)):
        await router.started()
        routes = router.routes.tables["tools/list"]
        schemas = {name: route.listing["inputSchema"] for name, route in routes.items()} | schemas
        unreached = tuple(one.prefix for one in router.upstreams if one.health != "up")

    for where, name in [*confirmed, *((where, tool) for where, tool, _ in ruled)]:
        if TENANT in name and where.endswith("confirm"):
            continue
        is_pattern = "*" in name and where.endswith("confirm")
        if name in schemas or (is_pattern and any(map(Patterns([name]).fit, schemas))):
            continue
        if not is_pattern and not name.startswith(unreached):
            raise SetupError(f"{where} names {name!r}, which is no tool.{suggest(name, schemas)}")
        log.warning("%s names %r, which fits no tool that is known yet", where, name)
    for where, tool, rules in ruled:
        known = schemas[tool].get("properties", {}) if tool in schemas else rules
        for name in rules.keys() - known.keys():
            hint = suggest(name, known) or f" Its arguments are: {', '.join(known) or 'none'}."
            raise SetupError(f"{where}.{tool} has a rule on {name!r}, which is no argument.{hint}")
