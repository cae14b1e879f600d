"""An App's page knows its tools by their own names, and not the prefix that they have here."""

import dataclasses
from collections.abc import Awaitable

from ferrule.core.call import Call, Handler, Outcome
from ferrule.registry.entry import Entry
from ferrule.registry.registry import Registry
from ferrule.registry.routes import Route
from ferrule.wire import apps, messages


class ShortNames:
    """Middleware that adds the prefix, if that can mean only one tool.

    It goes before the observers and the policy, so they see the tool's public name.
    """

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def __call__(self, call: Call, next: Handler) -> Awaitable[Outcome]:
        if call.method != "tools/call" or not apps.shows_apps(call.capabilities):
            return next(call)
        name = call.params.get("name")
        if not isinstance(name, str) or self._registry.routes.for_tool(name):
            return next(call)
        return self._with_prefix(call, next)

    async def _with_prefix(self, call: Call, next: Handler) -> Outcome:
        await self._registry.wait_until_started()  # A late upstream may have this name too.
        name = messages.field(call.params, "name", str)
        table, personal = self._registry.routes.table("tool"), self._registry.personal
        matches = table.app_tools.get(name, [])
        if len(matches) != 1 or table.holder_of(name):
            return await next(call)
        own = await personal.routes(call, "tool") if personal else []
        if any(name in (route.name, route.entry.name) for route in own):
            return await next(call)
        route = matches[0]
        if not apps.is_visible(route.entry.listing, "app") or self._is_anothers(name, route):
            return await next(call)
        return await next(dataclasses.replace(call, params={**call.params, "name": route.name}))

    def _is_anothers(self, name: str, route: Route[Entry]) -> bool:
        """A call to b_pay is meant for the server b, even while that is down or lacks the tool."""
        others = (one for one in self._registry.providers if one is not route.provider)
        return any(one.prefix and name.startswith(one.prefix) for one in others)
