"""What one caller may use, as a running application itself answers."""

from dataclasses import dataclass

from ferrule.app import stores
from ferrule.app.config import Config
from ferrule.app.plural import counted
from ferrule.app.running import Running
from ferrule.core.call import Call, Finished, set_scope
from ferrule.core.caller import Caller
from ferrule.core.errors import SetupError, suggest
from ferrule.core.scope import RequestScope
from ferrule.guard import token_table
from ferrule.guard.explanation import Explainer
from ferrule.guard.identity import caller_for
from ferrule.guard.token_table import IssuedToken
from ferrule.server.definition import Definition
from ferrule.wire import apps, messages, revisions
from ferrule.wire.messages import LISTS, Json, Kind

# The files of a folder are resources too, and may be very many.
_MOST_PAGES = 100


@dataclass
class Verdict:
    """Whether a caller may use one tool, prompt, resource or template."""

    kind: Kind
    name: str
    allowed: bool
    why: str


@dataclass
class Access:
    """A caller, and all that the server offers."""

    name: str | None
    roles: list[str]
    tenant: str | None
    rate: str | None
    items: list[Verdict]


async def caller_named(name: str, config: Config, definition: Definition) -> Caller:
    """A token's holder; or else `stdio` or `anonymous`; or else somebody with just that role.

    Raises StoreError if the issued tokens are needed, and cannot be read.
    """
    auth = config.auth
    callers = {role: Caller(None, (role,)) for role in config.roles}
    callers |= {"stdio": caller_for(auth.stdio), "anonymous": caller_for(auth.anonymous)}
    if auth.issued is not None and name not in auth.tokens:
        issued = await _issued_tokens(config, definition)
        if name in issued and issued[name].has_expired:
            raise SetupError(
                f"The token of {name!r} has expired. Make another with `ferrule token create`."
            )
        callers |= {holder: token.caller(holder) for holder, token in issued.items()}
    callers |= {holder: caller_for(token, holder) for holder, token in auth.tokens.items()}
    if name in callers:
        return callers[name]
    if name.startswith(token_table.PREFIX) or name in (one.token for one in auth.tokens.values()):
        raise SetupError("--as takes the caller's name, and not the token.")
    hint = suggest(name, callers) or " Give a token's name or a role, or stdio or anonymous."
    raise SetupError(f"There is no caller {name!r}.{hint}")


async def _issued_tokens(config: Config, definition: Definition) -> dict[str, IssuedToken]:
    name = definition.about.info["name"]
    async with stores.open_for_command(config.server.store, name, definition.origin) as store:
        return await token_table.read(store)


async def access_of(caller: Caller, started: Running) -> Access:
    """List as that caller, and compare that with all that there is."""
    config, routes = started.application.config, started.application.registry.routes
    explainer = Explainer(caller, config.roles, config.policy)
    items = []
    for method, listed in LISTS.items():
        shown = {item[listed.key] for item in await _listed(started, caller, method)}
        table = routes.table(listed.entry_kind)
        for name in table.routes:
            why = explainer.why(listed.kind, name, name in shown)
            items.append(Verdict(listed.kind, name, name in shown, why))
        for name in table.withheld:
            items.append(Verdict(listed.kind, name, False, "withheld until it is pinned"))
    for provider in routes.personal:
        may_use = explainer.grant.may_allow_tools(provider.prefix)
        why = "what the roles allow, after `ferrule connect`" if may_use else "no role allows them"
        items.append(Verdict("tool", f"{provider.prefix}*", may_use, why))
    rate = explainer.grant.rate
    shown_rate = f"{counted(rate[0], 'call')} in {rate[1]} s" if rate else None
    return Access(caller.name, list(caller.roles), caller.tenant, shown_rate, items)


async def _listed(started: Running, caller: Caller, method: str) -> list[Json]:
    items: list[Json] = []
    params: Json = {"_meta": {messages.ALL_TOOLS: True}}
    for _ in range(_MOST_PAGES):
        declared = apps.with_apps({})  # A caller may use the tools that are only for Apps, too.
        call = Call(method, dict(params), revisions.MODERN, declared, lambda *_: None, caller)
        set_scope(call, RequestScope(caller))
        outcome = await started.service.handler(call)
        if not isinstance(outcome, Finished):
            break
        items += outcome.result[LISTS[method].field]
        if not outcome.result.get("nextCursor"):
            break
        params["cursor"] = outcome.result["nextCursor"]
    return items
