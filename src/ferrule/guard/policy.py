"""Middleware that hides and refuses what a caller may not use."""

import inspect
import math
from collections.abc import Callable, Iterable

from ferrule.core.call import Call, Caller, Finished, Handler, Kind, Outcome, Predicate
from ferrule.core.errors import not_found, tool_error, unknown
from ferrule.core.store import Store
from ferrule.guard.confirmation import Confirmation
from ferrule.guard.grants import Grant, broken_rule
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
    ) -> None:
        self._grant = grant
        self._predicates = predicates
        self._task_tools = task_tools
        self._most_subscriptions = subscriptions
        self._rates = Rates(store)
        self._is_private = is_private

    async def __call__(self, call: Call, next: Handler) -> Outcome:
        grant, method = self._grant(call.caller), call.method
        if method == "tools/call":
            return await self._call_tool(call, grant, next)
        if method == "prompts/get":
            await self._require(call, grant, "prompt", messages.field(call.params, "name", str))
        elif method == "resources/read":
            await self._require(call, grant, "resource", messages.field(call.params, "uri", str))
        elif method == "completion/complete":
            await self._require_reference(call, grant)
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
        if name in messages.TASK_TOOLS and await self._may_start_tasks(call.caller, grant):
            return await next(call)  # They reach only the caller's own tasks.
        alternatives = grant.checks(name)
        if not alternatives or (
            self._predicates and not await self._agree(call.caller, "tool", name)
        ):
            raise _hidden(call, grant, unknown("tool", name))
        if grant.rate and (wait := await self._wait(call, grant)):
            return _refusal(call, _slow_down(wait))
        confirmation = Confirmation(call, name) if grant.confirm.fit(name) else None

        def admit(values: Json) -> Outcome | None:
            obstacle = broken_rule(alternatives, values) or (
                confirmation.obstacle(values) if confirmation else None
            )
            return _refusal(call, obstacle) if isinstance(obstacle, str) else obstacle

        if confirmation or all(alternatives):
            call._admit = admit
        outcome = await next(call)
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
        for predicate in self._predicates:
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

    async def _require_reference(self, call: Call, grant: Grant) -> None:
        reference = messages.field(call.params, "ref", dict)
        if reference.get("type") == "ref/prompt":
            await self._require(call, grant, "prompt", messages.field(reference, "name", str))
        else:
            uri = messages.field(reference, "uri", str)
            if not await self._shows(call.caller, grant, "resource", uri):
                raise _hidden(call, grant, unknown("resource template", uri))

    async def _narrow_subscriptions(self, call: Call, grant: Grant) -> None:
        wanted = messages.field(call.params, "notifications", dict)
        wanted["resourceSubscriptions"] = [
            uri
            for uri in messages.strings(wanted, "resourceSubscriptions", self._most_subscriptions)
            if await self._may_use(call, grant, "resource", uri)
        ]

    async def _wait(self, call: Call, grant: Grant) -> int:
        return math.ceil(await self._rates.take(call.caller, *grant.rate)) if grant.rate else 0


def _hidden(call: Call, grant: Grant, error: ProtocolError) -> ProtocolError:
    """The very error for something that does not exist."""
    call._refused = True
    return ProtocolError(error.code, error.message + _NO_ROLE * grant.is_empty, error.data)


def _refusal(call: Call, text: str) -> Finished:
    call._refused = True
    return Finished(tool_error(text))


def _slow_down(seconds: int) -> str:
    return f"This caller has reached its rate limit. Try again in {seconds} s."
