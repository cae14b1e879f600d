"""Middleware that hides and refuses what a caller may not use."""

import inspect
import itertools
import math
import re
from collections.abc import Awaitable, Callable, Iterable
from urllib.parse import unquote

from ferrule.core.call import Call, Caller, Finished, Handler, Kind, Outcome, Predicate, TurnedAway
from ferrule.core.errors import not_found, tool_error, unknown
from ferrule.core.store import Store
from ferrule.guard.confirmation import Confirmation
from ferrule.guard.grants import Checks, Grant, broken_rule
from ferrule.guard.rates import Rates
from ferrule.wire import messages
from ferrule.wire.errors import RATE_LIMITED, ProtocolError
from ferrule.wire.messages import LISTS, Json

_NO_ROLE = " This caller has no role, and so may use nothing. Give it one under [auth]."


class Policy:
    """`is_private` says that callers may get different results, which no cache may share.

    `task_tools` names the tools whose calls may become tasks.
    """

    def __init__(
        self,
        grant: Callable[[Caller], Grant],
        predicates: list[Predicate],
        task_tools: Callable[[], Iterable[str]],
        subscriptions: int,
        store: Store,
        is_private: bool,
        turned_away: TurnedAway,
    ) -> None:
        self._grant = grant
        self._predicates = predicates
        self._task_tools = task_tools
        self._most_subscriptions = subscriptions
        self._rates = Rates(store)
        self._is_private = is_private
        self._turned_away = turned_away

    def __call__(self, call: Call, next: Handler) -> Awaitable[Outcome]:
        serve = self._call_tool if call.method == "tools/call" else self._other
        return serve(call, self._grant(call.caller), next)

    async def _other(self, call: Call, grant: Grant, next: Handler) -> Outcome:
        method = call.method
        if method == "prompts/get":
            await self._require(call, grant, "prompt", messages.field(call.params, "name", str))
        elif method == "resources/read":
            await self._require(call, grant, "resource", messages.field(call.params, "uri", str))
        elif method == "completion/complete":
            return await self._complete(call, grant, next)
        elif method == messages.LISTEN:
            await self._narrow_subscriptions(call, grant)
        if method in messages.WORKING and (wait := await self._wait(call, grant)):
            call._refused = True
            raise ProtocolError(RATE_LIMITED, _slow_down(wait), {"retryAfterSeconds": wait})
        outcome = await next(call)
        if not isinstance(outcome, Finished):
            return outcome
        result = dict(outcome.result)
        if listed := LISTS.get(method):
            result[listed.field] = [
                item
                for item in result[listed.field]
                if await self._shows(call.caller, grant, listed.kind, item[listed.key])
            ]
        if self._is_private and "cacheScope" in result:
            result["cacheScope"] = "private"
        return Finished(result)

    async def _call_tool(self, call: Call, grant: Grant, next: Handler) -> Outcome:
        name = messages.field(call.params, "name", str)
        alternatives, needs_confirmation = grant.terms(name[:200])
        if name in messages.TASK_TOOLS and await self._may_start_tasks(call.caller, grant):
            alternatives = alternatives or [{}]  # They reach only the caller's own tasks.
        elif not alternatives or (
            self._predicates and not await self._agree(call.caller, "tool", name)
        ):
            raise _hidden(call, grant, unknown("tool", name))
        elif grant.rate and (wait := await self._wait(call, grant)):
            call._refused = True
            return Finished(tool_error(_slow_down(wait)))
        if not (needs_confirmation or all(alternatives)):
            return await next(call)
        confirmation = Confirmation(call, name) if needs_confirmation else None
        call._admit = gate = _Gate(alternatives, confirmation)
        try:
            outcome = await next(call)
        finally:
            call._refused |= gate.has_refused
        return confirmation.carried(outcome) if confirmation else outcome

    async def _shows(self, caller: Caller, grant: Grant, kind: Kind, name: str) -> bool:
        if (
            kind == "tool"
            and name in messages.TASK_TOOLS
            and await self._may_start_tasks(caller, grant)
        ):
            return True
        is_template = kind == "resource" and "{" in name
        granted = grant.shows_template(name) if is_template else grant.allows(kind, name)
        return granted and await self._agree(caller, kind, name)

    async def _may_start_tasks(self, caller: Caller, grant: Grant) -> bool:
        for name in self._task_tools():
            if grant.allows("tool", name) and await self._agree(caller, "tool", name):
                return True
        return False

    async def _agree(self, caller: Caller, kind: Kind, name: str) -> bool:
        # A URI may be served under its decoded form, so that must pass too.
        names = {name, unquote(name)} if kind == "resource" else [name]
        for predicate, name in itertools.product(self._predicates, names):
            verdict = predicate(caller, kind, name)
            if not (await verdict if inspect.isawaitable(verdict) else verdict):
                return False
        return True

    async def _may_use(self, call: Call, grant: Grant, kind: Kind, name: str) -> bool:
        return grant.allows(kind, name) and await self._agree(call.caller, kind, name)

    async def _require(self, call: Call, grant: Grant, kind: Kind, name: str) -> None:
        if not await self._may_use(call, grant, kind, name):
            raise _hidden(
                call, grant, not_found(name) if kind == "resource" else unknown(kind, name)
            )

    async def _complete(self, call: Call, grant: Grant, next: Handler) -> Outcome:
        reference = messages.field(call.params, "ref", dict)
        if reference.get("type") == "ref/prompt":
            await self._require(call, grant, "prompt", messages.field(reference, "name", str))
            return await next(call)
        template = messages.field(reference, "uri", str)
        known = messages.field(
            messages.field(call.params, "context", dict, {}), "arguments", dict, {}
        )
        if not await self._shows(call.caller, grant, "resource", template):
            raise _hidden(call, grant, unknown("resource template", template))
        if not isinstance(outcome := await next(call), Finished):
            return outcome
        # Only suggestions that could lead to a URI which this caller may read.
        name, found = str(call.params["argument"].get("name")), outcome.result["completion"]
        values = [
            value
            for value in found["values"]
            if await self._shows(
                call.caller, grant, "resource", _filled(template, known | {name: value})
            )
        ]
        return (
            outcome if values == found["values"] else Finished({"completion": {"values": values}})
        )

    async def _narrow_subscriptions(self, call: Call, grant: Grant) -> None:
        wanted = messages.field(call.params, "notifications", dict)
        asked = messages.strings(wanted, "resourceSubscriptions", self._most_subscriptions)
        allowed = [uri for uri in asked if await self._may_use(call, grant, "resource", uri)]
        if len(allowed) < len(asked):
            self._turned_away(call.caller, "A subscription to a resource is not allowed.")
        wanted["resourceSubscriptions"] = allowed

    async def _wait(self, call: Call, grant: Grant) -> int:
        return math.ceil(await self._rates.take(call.caller, *grant.rate)) if grant.rate else 0


class _Gate:
    """Judges a tool's final arguments.

    It must not refer to the call that holds it, or each request would wait for the collector.
    """

    has_refused = False

    def __init__(self, alternatives: list[Checks], confirmation: Confirmation | None) -> None:
        self._alternatives = alternatives
        self._confirmation = confirmation

    def __call__(self, values: Json) -> Outcome | None:
        obstacle = broken_rule(self._alternatives, values) or (
            self._confirmation.obstacle(values) if self._confirmation else None
        )
        if not isinstance(obstacle, str):
            return obstacle
        self.has_refused = True
        return Finished(tool_error(obstacle))


def _hidden(call: Call, grant: Grant, error: ProtocolError) -> ProtocolError:
    """The very error for something that does not exist."""
    call._refused = True
    return ProtocolError(error.code, error.message + _NO_ROLE * grant.is_empty, error.data)


def _slow_down(seconds: int) -> str:
    return f"This caller has reached its rate limit. Try again in {seconds} s."


def _filled(template: str, values: Json) -> str:
    return re.sub(r"\{\+?(\w+)\*?\}", lambda found: str(values.get(found[1], found[0])), template)
