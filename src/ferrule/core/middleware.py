"""Putting middleware around a handler."""

import copy
import functools
from collections.abc import Awaitable, Sequence

from ferrule.core.call import Call, Handler, Middleware, Outcome, scope_of, set_scope, subject_of
from ferrule.core.caller import ANONYMOUS, Caller
from ferrule.core.scope import RequestScope, Subject, Trail


def chain(middleware: Sequence[Middleware], handler: Handler) -> Handler:
    """Wrap a handler in Ferrule's own middleware. The first in the list is outermost."""
    for layer in reversed(middleware):
        handler = _around(layer, handler)
    return handler


def author_chain(
    middleware: Sequence[Middleware], handler: Handler, checks: Sequence[Middleware]
) -> Handler:
    """Wrap a handler in an author's middleware, which may pass on any `Call` that it likes.

    Each such call keeps the request's scope. `checks` have so far seen only the client's request,
    so every other call goes through them too, and so does a second run of that request.
    """
    if not middleware:
        return handler
    if checks:
        handler = functools.partial(_leave, handler, chain(checks, handler))
    for layer in reversed(middleware):
        handler = functools.partial(_call_author_layer, layer, handler)
    return functools.partial(_enter, handler) if checks else handler


def _around(layer: Middleware, next: Handler) -> Handler:
    return lambda call: layer(call, next)  # Quicker than a partial, which is called through C.


def _call_author_layer(layer: Middleware, next: Handler, call: Call) -> Awaitable[Outcome]:
    return layer(call, functools.partial(_pass_on, scope_of(call), call.caller, next))


def _pass_on(scope: RequestScope, caller: Caller, next: Handler, call: Call) -> Awaitable[Outcome]:
    if scope_of(call) is not scope:
        set_scope(call, scope)
        if call.caller is ANONYMOUS:  # The middleware did not give one.
            call.caller = caller
    return next(call)


async def _enter(next: Handler, call: Call) -> Outcome:
    scope = scope_of(call)
    method, target = subject_of(call)
    trail = scope.trail = Trail(Subject(method, copy.deepcopy(target)))
    try:
        outcome = await next(call)
    except BaseException as error:
        trail.end(error)
        raise
    trail.end(outcome)
    return outcome


def _leave(handler: Handler, checked_handler: Handler, call: Call) -> Awaitable[Outcome]:
    trail = scope_of(call).trail
    assert trail
    if not trail.has_request_run and subject_of(call) == trail.requested:
        trail.has_request_run = True
        return handler(call)
    return _run_other_call(checked_handler, call, trail)


async def _run_other_call(checked_handler: Handler, call: Call, trail: Trail) -> Outcome:
    """It gets a copy of the scope, so that its refusal is not taken for the request's."""
    scope = scope_of(call)
    own_scope = copy.copy(scope)
    own_scope.refusal = None
    call = copy.copy(call)
    set_scope(call, own_scope)
    try:
        outcome = await checked_handler(call)
    except BaseException as error:
        trail.other_endings.append(error)
        raise
    trail.other_endings.append(outcome)
    scope.on_unanswered = own_scope.on_unanswered
    return outcome
