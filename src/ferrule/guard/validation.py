"""Checking at start that the rules name real tools and arguments, so that none is skipped."""

import logging
from collections.abc import Collection, Mapping

from ferrule.core.caller import TENANT
from ferrule.core.errors import SetupError, suggest
from ferrule.guard.patterns import Patterns
from ferrule.guard.settings import Policy, Role
from ferrule.registry.registry import Registry
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule")


async def check_rules(
    registry: Registry, roles: Mapping[str, Role], policy: Policy, path_tools: Collection[str]
) -> None:
    """Raise SetupError for a misspelt rule.

    A rule on `path` for one of `path_tools` also holds for the others.
    """
    routes = registry.routes
    tables = {"policy": policy} | {f"roles.{name}": role for name, role in roles.items()}
    named = [(f"{where}.confirm", tool) for where, one in tables.items() for tool in one.confirm]
    named += [(f"roles.{name}.deny", tool) for name, role in roles.items() for tool in role.deny]
    named += [
        (f"roles.{name}.arguments", tool) for name, role in roles.items() for tool in role.arguments
    ]
    if any(tool not in routes.table("tool").routes for _, tool in named):
        await registry.wait_until_started()
    schemas = {
        name: route.entry.listing["inputSchema"]
        for name, route in routes.table("tool").routes.items()
    }
    unreached = [provider.prefix for provider in routes.remote if provider.health != "up"]
    known = [*schemas, *routes.table("tool").withheld]
    personal = [provider.prefix for provider in routes.personal]
    for where, tool in named:
        if tool not in known and not _may_have_prefix(tool, personal):
            _check_unknown_tool(where, tool, known, unreached)
    for name, role in roles.items():
        _check_arguments(f"roles.{name}", role, schemas, path_tools)
        _warn_of_negations(f"roles.{name}", role)
        if not routes.remote:
            _warn_of_unknown_tools(f"roles.{name}", role, known)


def _check_unknown_tool(where: str, name: str, known: Collection[str], down: list[str]) -> None:
    """`down` holds the prefixes of the upstreams whose tools are not known yet."""
    pattern = Patterns([name.replace(TENANT, "*")])
    if where.endswith(("confirm", "deny")) and any(map(pattern.match, known)):
        return
    if where.endswith("deny") and "*" in name and "://" not in name:
        # It may be meant for tools that come later.
        log.warning("%s has %r, which matches no tool", where, name)
        return
    if not _may_have_prefix(name, down):
        raise SetupError(f"{where} names {name!r}, which is not a tool.{suggest(name, known)}")
    log.warning("%s names %r, which cannot be checked while an upstream is down", where, name)


def _may_have_prefix(name: str, prefixes: list[str]) -> bool:
    pattern = Patterns([name.replace(TENANT, "*")])
    return any(name.startswith(prefix) or pattern.may_match(prefix) for prefix in prefixes)


def _check_arguments(
    where: str, role: Role, schemas: dict[str, Json], path_tools: Collection[str]
) -> None:
    allowed = Patterns(name.replace(TENANT, "*") for name in role.tools)
    for tool, rules in role.arguments.items():
        known = schemas[tool].get("properties", {}) if tool in schemas else rules
        for name in rules.keys() - known.keys():
            hint = suggest(name, known) or f" Its arguments are: {', '.join(known) or 'none'}."
            raise SetupError(
                f"{where} has a rule on {name!r}, which is not an argument of {tool}.{hint}"
            )
        binds_other_tools = tool in path_tools and rules.keys() == {"path"}
        if not allowed.match(tool) and not binds_other_tools:
            raise SetupError(
                f"{where} has rules on {tool}, but does not allow that tool. "
                "Add it to the role's tools, or move the rules."
            )


def _warn_of_negations(where: str, role: Role) -> None:
    for name in role.tools:
        if name.startswith("!"):
            log.warning(
                "%s has %r in tools, but ! has no effect. To exclude a tool, write deny = [%r].",
                where,
                name,
                name[1:],
            )
    for name in (*role.prompts, *role.resources):
        if name.startswith("!"):
            log.warning(
                "%s has %r, but ! has no effect. List only the allowed prompts and resources.",
                where,
                name,
            )


def _warn_of_unknown_tools(where: str, role: Role, known: Collection[str]) -> None:
    for tool in role.tools:
        if tool not in known and not set(tool) & set("*{!"):
            log.warning("%s names %r, which is not a tool.%s", where, tool, suggest(tool, known))
