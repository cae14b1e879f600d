"""What a caller may see and use."""

import functools
import inspect
import re
from collections import OrderedDict
from collections.abc import Awaitable, Iterable, Sequence
from urllib.parse import unquote

from ferrule.core.call import Call, Finished, Handler, Outcome, Predicate, scope_of
from ferrule.core.caller import Caller
from ferrule.core.errors import ToolError, not_found, tool_error, unknown
from ferrule.core.events import CallerRefused, Events
from ferrule.guard import confirmation
from ferrule.guard.grants import Grant, Grants, broken_rule
from ferrule.registry.entry import ToolEntry
from ferrule.registry.registry import Registry, Verdict
from ferrule.registry.routes import Route
from ferrule.wire import apps, messages, uris
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import LISTS, Json, Kind

_MOST_CACHED_GRANTS = 64
_NO_ROLE = " This caller has no role, and so may use nothing. Give it one under [auth]."


class Policy:
    """It acts twice, and both times for the caller that the transport identified.

    `check_names` is middleware, which hides and refuses by name. The registry calls `judge` with
    the tool that it has resolved and the arguments that this has bound.
    """

    def __init__(
        self,
        grants: Grants,
        predicates: Sequence[Predicate],
        registry: Registry,
        events: Events,
        most_subscriptions: int,
    ) -> None:
        self._grants = grants
        self._predicates = predicates
        self._routes = registry.routes
        self._personal = registry.personal
        self._events = events
        self._most_subscriptions = most_subscriptions
        # For one version of the table of tools. The grant that has listed last is at the end.
        self._verdicts = OrderedDict[Grant, dict[str, bool]]()
        self._verdicts_version: object = None

    def check_names(self, call: Call, next: Handler) -> Awaitable[Outcome]:
        """Refuse a call to something that the caller may not use, and filter lists."""
        caller = scope_of(call).caller
        if call.method == "tools/call":
            name = messages.field(call.params, "name", str)
            if not self._predicates and self._grants.of(caller).rules_for(name).alternatives:
                return next(call)
        return self._check_names(call, caller, next)

    def judge(self, call: Call, route: Route[ToolEntry], arguments: Json) -> Verdict:
        """A refusal or a request for confirmation, or None if the tool may run."""
        scope = scope_of(call)
        grant = self._grants.of(scope.caller)
        rules = grant.rules_for(route.name)
        alternatives = rules.alternatives
        if not alternatives:
            needs_no_role = route.entry.follows_tasks or route.entry.comes_with_every_role
            if not needs_no_role or grant.denies(route.name):
                raise self._hidden(call, unknown("tool", route.name))
        has_rules = bool(alternatives) and all(alternatives)
        if not (has_rules or rules.needs_confirmation):
            return None
        try:
            values = route.entry.final_values(arguments)
            problem = broken_rule(alternatives, values)
            if problem:
                raise ToolError(problem)
        except ToolError as error:
            scope.refusal = str(error)
            return Finished(tool_error(scope.refusal))
        if rules.needs_confirmation:
            return confirmation.question_for(call, route, arguments, values)
        return None

    async def _check_names(self, call: Call, caller: Caller, next: Handler) -> Outcome:
        match call.method:
            case "tools/call":
                if self._predicates:
                    scope_of(call).ask_predicates = functools.partial(
                        self._predicates_agree, caller
                    )
                await self._require(call, "tool", messages.field(call.params, "name", str))
            case "prompts/get":
                await self._require(call, "prompt", messages.field(call.params, "name", str))
            case "resources/read":
                uri = messages.field(call.params, "uri", str)
                may_read = await self._may_read(caller, uri)
                if not may_read and not await self._may_read_personal_page(call, caller, uri):
                    raise self._hidden(call, not_found(uri))
            case "completion/complete":
                return await self._complete(call, caller, next)
            case messages.LISTEN:
                await self._narrow_subscriptions(call, caller)
            case method if method in LISTS:
                return await self._list(call, caller, next)
        return await next(call)

    async def _list(self, call: Call, caller: Caller, next: Handler) -> Outcome:
        listed = LISTS[call.method]
        outcome = await next(call)
        if not isinstance(outcome, Finished):
            return outcome
        items = outcome.result[listed.field]
        verdicts = self._verdicts_by_role(caller) if listed.kind == "tool" else {}
        shown = []
        for item in items:
            is_shown = verdicts.get(item[listed.key])
            if is_shown is None:
                is_shown = await self._shows(caller, listed.kind, item[listed.key])
            if is_shown:
                shown.append(item)
        return Finished({**outcome.result, listed.field: shown})

    def _verdicts_by_role(self, caller: Caller) -> dict[str, bool]:
        """Whether a caller sees each tool for which its roles alone decide that."""
        table = self._routes.table("tool")
        if table.version is not self._verdicts_version:
            self._verdicts_version = table.version
            self._verdicts.clear()
        grant = self._grants.of(caller)
        verdicts = self._verdicts.pop(grant, None)
        if verdicts is None:
            verdicts = {}
            for name, route in table.routes.items():
                is_granted = grant.allows("tool", name)
                needs_no_role = route.entry.follows_tasks or route.entry.comes_with_every_role
                if not (self._predicates if is_granted else needs_no_role):
                    verdicts[name] = is_granted
        self._verdicts[grant] = verdicts
        if len(self._verdicts) > _MOST_CACHED_GRANTS:
            self._verdicts.popitem(last=False)
        return verdicts

    async def _complete(self, call: Call, caller: Caller, next: Handler) -> Outcome:
        reference = messages.field(call.params, "ref", dict)
        if reference.get("type") == "ref/prompt":
            await self._require(call, "prompt", messages.field(reference, "name", str))
            return await next(call)
        template = messages.field(reference, "uri", str)
        context = messages.field(call.params, "context", dict, {})
        known = messages.field(context, "arguments", dict, {})
        if not await self._shows(caller, "resource", template):
            raise self._hidden(call, unknown("resource template", template))
        outcome = await next(call)
        if not isinstance(outcome, Finished):
            return outcome
        # Keep only the suggestions that could lead to a URI which this caller may read.
        name = str(messages.field(call.params, "argument", dict).get("name"))
        suggested = outcome.result["completion"]["values"]
        values = [
            value
            for value in suggested
            if await self._shows(caller, "resource", _filled(template, known | {name: value}))
        ]
        return outcome if values == suggested else Finished({"completion": {"values": values}})

    async def _narrow_subscriptions(self, call: Call, caller: Caller) -> None:
        wanted = messages.field(call.params, "notifications", dict)
        asked = messages.strings(wanted, "resourceSubscriptions", self._most_subscriptions)
        allowed = [uri for uri in asked if await self._may_read(caller, uri)]
        if len(allowed) < len(asked):
            self._events.emit(CallerRefused(caller, "A subscription to a resource is not allowed."))
        wanted["resourceSubscriptions"] = allowed

    async def _require(self, call: Call, kind: Kind, name: str) -> None:
        if not await self._allows(scope_of(call).caller, kind, name):
            raise self._hidden(call, unknown(kind, name))

    async def _may_read(self, caller: Caller, uri: str) -> bool:
        return await self._allows(caller, "resource", self._routes.spelling(uri))

    async def _shows(self, caller: Caller, kind: Kind, name: str) -> bool:
        if kind == "resource" and "{" in name:
            is_granted = self._grants.of(caller).shows_template(name)
            return is_granted and await self._predicates_agree(caller, kind, name)
        return await self._allows(caller, kind, name)

    async def _allows(self, caller: Caller, kind: Kind, name: str) -> bool:
        is_granted = self._grants.of(caller).allows(kind, name)
        if not is_granted and kind == "resource":
            is_granted = await self._is_page_of_allowed_tool(caller, name)
        if is_granted and await self._predicates_agree(caller, kind, name):
            return True
        tool = self._routes.find_tool(name) if kind == "tool" else None
        if not tool or self._grants.of(caller).denies(name):
            return False
        if tool.comes_with_every_role:
            return not self._grants.of(caller).is_empty
        if not tool.follows_tasks:
            return False
        # Such a tool reaches only the caller's own tasks.
        if self._routes.personal and self._may_use_personal_tools(caller):
            return True
        return await self._allows_any(caller, self._routes.table("tool").task_starters)

    async def _is_page_of_allowed_tool(self, caller: Caller, uri: str) -> bool:
        if not uri.startswith(apps.SCHEME):
            return False
        page = self._routes.table("resource").routes.get(uri)
        if page is None or not page.entry.is_page:
            return False
        tools = self._routes.table("tool").by_page.get(uri, ())
        own = [tool.name for tool in tools if tool.provider is page.provider]
        return await self._allows_any(caller, own)

    async def _may_read_personal_page(self, call: Call, caller: Caller, uri: str) -> bool:
        if not self._personal or not self._may_use_personal_tools(caller):
            return False
        page = await self._personal.page(call, uri)
        if page is None or not await self._allows_any(caller, [tool.name for tool in page.tools]):
            return False
        return await self._predicates_agree(caller, "resource", uri)

    async def _allows_any(self, caller: Caller, tools: Iterable[str]) -> bool:
        for tool in tools:
            if await self._allows(caller, "tool", tool):
                return True
        return False

    def _may_use_personal_tools(self, caller: Caller) -> bool:
        """Which of them start tasks is not known on a worker that the caller has yet to use."""
        grant = self._grants.of(caller)
        return any(grant.may_allow_tools(one.prefix) for one in self._routes.personal)

    async def _predicates_agree(self, caller: Caller, kind: Kind, name: str) -> bool:
        for predicate in self._predicates:
            for form in _forms_of(name) if kind == "resource" else [name]:
                verdict = predicate(caller, kind, form)
                if inspect.isawaitable(verdict):
                    verdict = await verdict
                if not verdict:
                    return False
        return True

    def _hidden(self, call: Call, error: ProtocolError) -> ProtocolError:
        """Refuse with the very error for something that does not exist."""
        scope = scope_of(call)
        if self._grants.of(scope.caller).is_empty:
            error = ProtocolError(error.code, error.message + _NO_ROLE, error.data)
        scope.refusal = error.message
        return error


def keep_private(call: Call, next: Handler) -> Awaitable[Outcome]:
    """Middleware for a server whose callers get different results, which no cache may share."""
    return next(call) if call.method == "tools/call" else _private_outcome(call, next)


async def _private_outcome(call: Call, next: Handler) -> Outcome:
    outcome = await next(call)
    if isinstance(outcome, Finished) and "cacheScope" in outcome.result:
        return Finished({**outcome.result, "cacheScope": "private"})
    return outcome


def _forms_of(uri: str) -> set[str]:
    """A URI may be served decoded and without its `.` segments, so those forms must pass too."""
    return {uri, unquote(uri), uris.without_dots(unquote(uri))}


def _filled(template: str, values: Json) -> str:
    return re.sub(r"\{\+?(\w+)\*?\}", lambda found: str(values.get(found[1], found[0])), template)
