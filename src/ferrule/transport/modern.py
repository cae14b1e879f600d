"""Requests that carry their own version and capabilities."""

import hashlib
import time

import msgspec

from ferrule.core.call import Call, Finished, Notify, Started, scope_of
from ferrule.core.caller import Caller
from ferrule.core.events import CallerRefused
from ferrule.core.scope import RequestScope
from ferrule.transport.exchange import Exchange
from ferrule.transport.service import Service
from ferrule.wire import headers as header_rules
from ferrule.wire import lists, messages, revisions
from ferrule.wire.errors import INVALID_PARAMS, ProtocolError
from ferrule.wire.headers import NAMED_BY, Headers
from ferrule.wire.messages import CAPABILITIES, VERSION, Json, Request

_ONLY_MODERN = frozenset({"server/discover", messages.LISTEN})
_CACHEABLE = frozenset(
    {
        "server/discover",
        "tools/list",
        "prompts/list",
        "resources/list",
        "resources/templates/list",
        "resources/read",
    }
)
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_NO_META: Json = {}


def claims(request: Request) -> bool:
    meta = request.params.get("_meta", _NO_META)
    return VERSION in meta or CAPABILITIES in meta or request.method in _ONLY_MODERN


def accept(exchange: Exchange, caller: Caller, headers: Headers | None, mirrored: bool) -> Call:
    """The request as a call. `mirrored` says that the transport repeats the body in headers."""
    method, params = exchange.request.method, exchange.request.params
    meta = params.get("_meta", _NO_META)
    version, capabilities = meta.get(VERSION), meta.get(CAPABILITIES)
    if type(version) is str:
        if mirrored:
            header_rules.check_request(headers or {}, method, params, version)
        if version != revisions.MODERN:
            raise revisions.unsupported(version)
    if type(version) is not str or type(capabilities) is not dict:
        raise ProtocolError(
            INVALID_PARAMS,
            f'The request needs params._meta with "{VERSION}": "{revisions.MODERN}" '
            f'and "{CAPABILITIES}": {{}}.',
        )
    level = meta.get(messages.LOG_LEVEL)
    return Call(
        method,
        params,
        version,
        capabilities,
        _tagged(exchange) if exchange.listens else exchange.notify,
        caller,
        None if level is None else messages.log_level(level),
        None,
        None,
        RequestScope(caller, headers, messages.snapshot(params) if mirrored else None),
    )


async def serve(service: Service, call: Call) -> Json:
    # The handler may change the call, and the state must be bound to what the client sends.
    caller, method = call.caller, call.method
    sent = scope_of(call).mirrored_params or messages.snapshot(call.params)
    is_retry = "requestState" in call.params or "inputResponses" in call.params
    rounds = await _resume(service, call) if is_retry else 0
    handler = service.listen if method == messages.LISTEN else service.handler
    outcome = await handler(call)
    if type(outcome) is Finished:
        result = {**outcome.result, "resultType": "complete"}
        meta = result.get("_meta")
        result["_meta"] = service.identity | meta if meta else service.identity
        if method not in _CACHEABLE:
            return result
        if method in messages.LISTS:
            result = lists.with_encoded_items(method, result)
        return _UNCACHED | result
    if type(outcome) is Started:
        return {**outcome.task, "resultType": "task", "_meta": service.identity}

    asked = service.questions(call, outcome, rounds)
    expires = time.time() + service.limits.answer_seconds
    sealer = await service.sealer()
    return {
        "resultType": "input_required",
        "inputRequests": asked.requests,
        "requestState": sealer.seal(
            [rounds + 1, asked.state], _binding(caller, method, messages.restore(sent)), expires
        ),
        "_meta": service.identity,
    }


async def _resume(service: Service, call: Call) -> int:
    """Move a retry's answers and state into the call. Returns the number of rounds so far."""
    params = call.params
    call.answers = messages.field(params, "inputResponses", dict, {})
    token = messages.field(params, "requestState", str, "")
    params.pop("inputResponses", None)
    params.pop("requestState", None)
    if not all(type(answer) is dict for answer in call.answers.values()):
        raise ProtocolError(INVALID_PARAMS, "Each value in inputResponses must be a result object.")
    if not token:
        return 0
    opened = (await service.sealer()).open(token, _binding(call.caller, call.method, params))
    if opened is None:
        why = "The requestState has expired, was changed, or belongs to another request or caller."
        service.events.emit(CallerRefused(call.caller, why, "state"))
        raise ProtocolError(INVALID_PARAMS, f"{why} Start the call again without it.")
    rounds, call.state = opened
    return int(rounds)


def _binding(caller: Caller, method: str, params: Json) -> bytes:
    target = params.get(NAMED_BY.get(method, ""))
    facts = [caller.name, caller.tenant, method, target, params.get("arguments") or {}]
    return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).digest()


def _tagged(exchange: Exchange) -> Notify:
    def notify(method: str, params: Json) -> None:
        meta = {**params.get("_meta", {}), messages.SUBSCRIPTION_ID: exchange.request.id}
        exchange.notify(method, {**params, "_meta": meta})

    return notify
