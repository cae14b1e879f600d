"""What a call passes on its way to the registry. A part that is not configured is left out."""

import contextlib
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ferrule.app import sources
from ferrule.app.application import Application
from ferrule.app.config import Config
from ferrule.core import redaction, telemetry
from ferrule.core.call import Handler, Middleware
from ferrule.core.events import Event, Events, HealthChanged, Observer, TaskEnded
from ferrule.core.middleware import author_chain, chain
from ferrule.core.store import Store
from ferrule.registry.own_lists import copy_lists
from ferrule.registry.provider import Environment, Provider
from ferrule.registry.short_names import ShortNames

if TYPE_CHECKING:
    from ferrule.credentials.handover import Handover
    from ferrule.transport.http.options import Options

log = logging.getLogger("ferrule")


def make_observers(config: Config, cleanup: contextlib.ExitStack) -> list[Observer]:
    """The observers that the program and its settings ask for."""
    observers: list[Observer] = []
    if telemetry.is_on():
        observers.append(telemetry.Telemetry("server", credentials=_credentials(config)))
    if config.audit:
        from ferrule.guard.audit import AuditLog

        audit = AuditLog(config.audit, _credentials(config))
        cleanup.callback(audit.close)
        observers.append(audit)
    if log.isEnabledFor(logging.DEBUG):
        observers.append(_log_event)
    return observers


def gives_ids(config: Config) -> bool:
    """Whether anything records calls, so that an id would lead somewhere."""
    return bool(config.audit or config.logging.format == "json" or telemetry.is_on())


async def make_handler(
    application: Application, environment: Environment, events: Events
) -> Handler:
    """Observers, then the policy, then the author's middleware, then the registry."""
    definition, config = application.definition, application.config
    registry, search = application.registry, application.search
    middleware, predicates = definition.middleware, definition.predicates
    if definition.included:
        from ferrule.app import includes

        inner_middleware, inner_predicates = includes.layers(definition, registry)
        middleware = [*middleware, *inner_middleware]
        predicates = [*predicates, *inner_predicates]
    # The author's middleware gets plain values of its own. They are made inside `checks`, so that
    # an outcome which middleware returns is the very one that those have seen.
    inner: list[Middleware] = [copy_lists] if middleware else []
    if middleware and config.upstreams:
        from ferrule.gateway.decoding import decode_results

        inner.append(decode_results)
    # Every call passes `checks`, also one that middleware makes. A request passes `once` too.
    checks: list[Middleware] = [events.observe] if events.observers else []
    once: list[Middleware] = []
    registry.judges = []
    if config.has_policy or predicates:
        from ferrule.guard import layers, validation

        path_tools = sources.path_tools(config)
        await validation.check_rules(registry, config.roles, config.policy, path_tools)
        is_private = config.differs_by_caller or bool(predicates)
        guard = layers.make(
            config.roles, config.policy, predicates, is_private, registry, environment
        )
        checks += guard.checks
        once += guard.once
        registry.judges = [guard.judge]
    for warning in config.auth.warnings():
        log.warning("%s", warning)
    has_unused_roles = any(token.roles for token in config.auth.tokens.values())
    if has_unused_roles and not (config.roles or predicates):
        log.warning("No [roles] are defined, so every caller may use everything.")
    outermost: list[Middleware] = []
    if any(provider.prefix for provider in registry.providers):
        outermost.append(ShortNames(registry))
    if not search:
        authors = author_chain(middleware, chain(inner, registry.handle), checks)
        return chain([*outermost, *checks, *once], authors)

    from ferrule.search.front import SearchFront

    search.registry = registry
    front = SearchFront(search, config.search.listed, definition.ignored_arguments)
    registry.judges = [front.judge, *registry.judges]
    innermost = chain([*inner, search.serve_candidates], registry.handle)
    authors = author_chain(middleware, innermost, checks)
    search.handler = chain([*checks, *once, front.check_read_only], authors)
    return chain([*outermost, front], search.handler)


def make_http_options(
    application: Application,
    previous: "Options | None",
    store: Store,
    cleanup: contextlib.ExitStack,
) -> "Options":
    """What a request passes before it becomes a call. `previous` is from before a reload."""
    from ferrule.guard.authenticator import Authenticator
    from ferrule.transport.http.options import Options

    auth, table = application.config.auth, application.config.server
    hosts = list(table.allowed_hosts)
    if table.host not in ("0.0.0.0", "::", ""):
        hosts.append(table.url_host)  # Whoever binds to one address means it to be used.
    authenticator = None
    if auth.has_credentials or auth.anonymous:
        authenticator = Authenticator(auth, store, previous.authenticator if previous else None)
        if authenticator.issued:
            cleanup.enter_context(authenticator.issued.followed())
    is_sse = table.transport == "sse"
    handover = _handover(application.registry.providers)
    return Options(table.path, hosts, table.allowed_origins, is_sse, authenticator, handover)


def _handover(providers: Sequence[Provider]) -> "Handover | None":
    keyrings = [keyring for one in providers if (keyring := getattr(one, "keyring", None))]
    if not keyrings:
        return None
    from ferrule.credentials.handover import Handover

    return Handover(keyrings)


def _credentials(config: Config) -> set[str]:
    """The secrets that are sent to other programs, which may quote them in an error."""
    upstreams, apis = config.upstreams.values(), config.apis.values()
    tables = [
        *(api.query for api in apis),
        *(api.headers for api in apis),
        *(upstream.headers for upstream in upstreams),
        *(upstream.env for upstream in upstreams),
        *(command.env for command in config.commands.values()),
    ]
    values = [
        value.removeprefix("Bearer ").removeprefix("Basic ")
        for table in tables
        for name, value in table.items()
        if redaction.is_secret_header(name)
    ]
    # A shorter one is more likely a setting, such as AUTH_MODE = "none".
    return {value for value in values if len(value) >= 8}


def _log_event(event: Event) -> None:
    """The transport logs each request itself, even one that never becomes a call."""
    if isinstance(event, TaskEnded):
        log.debug("A task of %r is %s", event.tool, event.status)
    elif isinstance(event, HealthChanged):
        log.debug("The health of %s is now: %s", event.provider, event.health)
