"""The parts of the guard that a configuration needs, in the order in which they act."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ferrule.core.call import Middleware, Predicate
from ferrule.guard import settings
from ferrule.guard.confirmation import Consents
from ferrule.guard.grants import Grants
from ferrule.guard.policy import Policy, keep_private
from ferrule.guard.rates import RateLimit
from ferrule.registry.provider import Environment
from ferrule.registry.registry import Judge, Registry


class Layers(NamedTuple):
    """Middleware for every call, middleware for each request, and the registry's judge."""

    checks: list[Middleware]
    once: list[Middleware]
    judge: Judge


def make(
    roles: Mapping[str, settings.Role],
    common: settings.Policy,
    predicates: Sequence[Predicate],
    is_private: bool,
    registry: Registry,
    environment: Environment,
) -> Layers:
    """`is_private` says that callers may get different results."""
    grants = Grants(roles, common)
    subscriptions = environment.limits.subscriptions
    policy = Policy(grants, predicates, registry, environment.events, subscriptions)
    tables = [common, *roles.values()]
    once: list[Middleware] = []
    if any(table.rate for table in tables):
        once.append(RateLimit(grants, registry.routes, environment.store).check)
    if any(table.confirm for table in tables):
        once.append(Consents(grants))
    if is_private:
        once.append(keep_private)
    return Layers([policy.check_names], once, policy.judge)
