"""A caller's call as an upstream's, and the outcome on its way back."""

import math

from ferrule.core.call import Call, Finished, NeedsInput, Notify, Outcome
from ferrule.gateway.holding import Holding
from ferrule.gateway.lane import Visit, party_of
from ferrule.gateway.upstream import Upstream
from ferrule.wire import capabilities, messages
from ferrule.wire.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    LEGACY_RESOURCE_NOT_FOUND,
    ProtocolError,
    is_retired,
)
from ferrule.wire.messages import LOG_LEVELS, Json
from ferrule.wire.revisions import MODERN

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


async def forward(upstream: Upstream, holding: Holding, call: Call, changes: Json) -> Outcome:
    """`changes` replace parameters. No header goes along, and so no token."""
    state = call.state if isinstance(call.state, dict) else {}
    able = capabilities.essential(call.capabilities)
    try:
        if "held" in state:
            outcome = await holding.resume(call, _relayed(call))
        else:
            sent = Call(
                call.method,
                _passed_on(call.params | changes, "task"),
                call.revision,
                capabilities.with_tasks(able)
                if capabilities.has_tasks(call.capabilities)
                else able,
                _relayed(call),
                log_level=call.log_level,
                answers=call.answers,
                state=state.get("upstream"),
            )
            visit = Visit(sent, party_of(call))
            can_be_asked = call.method in messages.WORKING and able.keys() & upstream.table.asks
            if can_be_asked and await upstream.may_ask():
                outcome = await holding.begin(upstream, visit, able)
            elif isinstance(outcome := await upstream.call(visit), NeedsInput):
                return NeedsInput(outcome.requests, {"upstream": outcome.state})
    except ProtocolError as error:
        if error.code == LEGACY_RESOURCE_NOT_FOUND and call.method == "resources/read":
            raise ProtocolError(
                INVALID_PARAMS, error.message, {"uri": call.params["uri"]}
            ) from None
        if call.revision == MODERN and is_retired(error.code):
            raise ProtocolError(INTERNAL_ERROR, error.message, error.data) from None
        raise
    if isinstance(outcome, Finished):
        return Finished(_passed_on(outcome.result, "resultType"))
    return outcome


def _passed_on(value: Json, without: str) -> Json:
    value = dict(value)
    value.pop(without, None)
    meta = value.pop("_meta", None)
    if isinstance(meta, dict) and (kept := {k: v for k, v in meta.items() if k not in _OWN_META}):
        value["_meta"] = kept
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
        elif method != "notifications/message" or (
            call.log_level and params.get("level") in LOG_LEVELS[LOG_LEVELS.index(call.log_level) :]
        ):
            call.notify(method, params)

    return notify
