"""Middleware that copies each list, for middleware that may change it."""

from collections.abc import Awaitable

from ferrule.core.call import Call, Finished, Handler, Outcome
from ferrule.wire import lists
from ferrule.wire.messages import LISTS


def copy_lists(call: Call, next: Handler) -> Awaitable[Outcome]:
    """Put this inside the author's middleware, whose changes then reach only one reply."""
    return _copied(call, next) if call.method in LISTS else next(call)


async def _copied(call: Call, next: Handler) -> Outcome:
    outcome = await next(call)
    if not isinstance(outcome, Finished):
        return outcome
    return Finished(lists.own_copy(call.method, outcome.result))
