"""A caller's call as an upstream's, and the outcome on its way back."""

import functools
import math

from ferrule.client.pending_request import CallWithHeaders
from ferrule.core.call import Call, Finished, NeedsInput, Notify, Outcome, scope_of
from ferrule.core.errors import ToolError
from ferrule.core.store import Store
from ferrule.credentials.templates import caller_headers
from ferrule.gateway.connection import UpstreamCall, user_of
from ferrule.gateway.held_calls import HeldCalls
from ferrule.gateway.upstream import Upstream
from ferrule.wire import apps, capabilities, messages, revisions
from ferrule.wire.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    LEGACY_RESOURCE_NOT_FOUND,
    UNAVAILABLE,
    ProtocolError,
)
from ferrule.wire.messages import LOG_LEVELS, Json

# What holds for one hop only.
_OWN_META = frozenset(
    {
        "progressToken",
        messages.VERSION,
        messages.CAPABILITIES,
        messages.CLIENT_INFO,
        messages.LOG_LEVEL,
        messages.SERVER_INFO,
    }
)


class Forwarder:
    """Sends calls to one upstream. None of the caller's headers goes along, and so no token."""

    def __init__(self, upstream: Upstream, store: Store) -> None:
        self.upstream = upstream
        self.held_calls = HeldCalls(upstream, store)

    async def forward(self, call: Call, changes: Json) -> Outcome:
        """Send a call, with `changes` in place of some of its params."""
        access = self.upstream.access
        try:
            outcome = await self._send(call, changes)
        except ToolError as error:
            raise as_error_of(call, error) from None
        except ProtocolError as error:
            shown = ProtocolError(
                error.code, access.hide(error.message), access.hide_in(error.data)
            )
            raise _for_caller(shown, call) from None
        if isinstance(outcome, Finished):
            result = _passed_on(outcome.result, "resultType")
            return Finished(access.hide_in(result) if result.get("isError") else result)
        if isinstance(outcome, NeedsInput) and "held" in outcome.state:
            drop = functools.partial(self.held_calls.drop, outcome.state["held"])
            scope_of(call).on_unanswered = drop
        return outcome

    async def _send(self, call: Call, changes: Json) -> Outcome:
        upstream = self.upstream
        state = call.state if isinstance(call.state, dict) else {}
        if "held" in state:
            return await self.held_calls.resume(state["held"], call.answers or {}, _relayed(call))
        askable = capabilities.essential(call.capabilities)
        has_tasks = capabilities.has_tasks(call.capabilities)
        declared = capabilities.with_tasks(askable) if has_tasks else askable
        if apps.shows_apps(call.capabilities):
            declared = apps.with_apps(declared)
        sent = CallWithHeaders(
            call.method,
            _passed_on(call.params | changes, "task"),
            call.revision,
            declared,
            _relayed(call),
            log_level=call.log_level,
            answers=call.answers,
            state=state.get("upstream"),
        )
        if upstream.table.caller_headers:
            sent.headers = caller_headers(upstream.table.caller_headers, scope_of(call).caller)
        upstream_call = UpstreamCall(sent, user_of(call))
        can_be_asked = call.method in messages.WORKING and askable.keys() & upstream.table.asks
        if can_be_asked and await upstream.asks_during_calls():
            return await self.held_calls.begin(upstream_call, askable)
        outcome = await upstream.call(upstream_call)
        if isinstance(outcome, NeedsInput):
            return NeedsInput(outcome.requests, {"upstream": outcome.state})
        return outcome


def as_error_of(call: Call, error: ToolError) -> Exception:
    """Only a tool has a result for a failure."""
    return error if call.method == "tools/call" else ProtocolError(UNAVAILABLE, str(error))


def _for_caller(error: ProtocolError, call: Call) -> ProtocolError:
    """An upstream's error, with a code that the caller's revision allows."""
    if error.code == LEGACY_RESOURCE_NOT_FOUND and call.method == "resources/read":
        return ProtocolError(INVALID_PARAMS, error.message, {"uri": call.params["uri"]})
    if revisions.forbids_code(call.revision, error.code):
        return ProtocolError(INTERNAL_ERROR, error.message, error.data)
    return ProtocolError(error.code, error.message, error.data)


def _passed_on(value: Json, without: str) -> Json:
    value = dict(value)
    value.pop(without, None)
    meta = value.pop("_meta", None)
    if isinstance(meta, dict) and not _OWN_META.issuperset(meta):
        value["_meta"] = {key: item for key, item in meta.items() if key not in _OWN_META}
    return value


def _relayed(call: Call) -> Notify:
    highest = -math.inf

    def notify(method: str, params: Json) -> None:
        nonlocal highest
        if method == "notifications/progress":
            token, done = messages.progress_token(call.params), params.get("progress")
            if token is not None and isinstance(done, int | float) and done > highest:
                highest = done
                call.notify(method, {**params, "progressToken": token})
        elif method != "notifications/message" or _is_wanted(params.get("level"), call.log_level):
            call.notify(method, params)

    return notify


def _is_wanted(level: object, least: str | None) -> bool:
    return least is not None and level in LOG_LEVELS[LOG_LEVELS.index(least) :]
