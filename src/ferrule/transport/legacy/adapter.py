"""Legacy requests as calls, and outcomes as legacy replies."""

import asyncio
import secrets

from ferrule.core.call import Call, Finished
from ferrule.core.caller import Caller
from ferrule.core.errors import tool_error
from ferrule.core.scope import RequestScope
from ferrule.transport.exchange import Exchange
from ferrule.transport.legacy.session import Session
from ferrule.transport.service import Service
from ferrule.wire import apps, downgrade, messages, revisions
from ferrule.wire.capabilities import essential
from ferrule.wire.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    MISSING_CAPABILITY,
    ProtocolError,
)
from ferrule.wire.headers import Headers
from ferrule.wire.messages import Json
from ferrule.wire.revisions import Legacy

_LONGEST_URI = 8192


class _Unanswered(Exception):
    """The client was asked and gave no answer."""


def negotiate(params: Json) -> tuple[Legacy, Json]:
    """The revision and the client's capabilities that an `initialize` request settles."""
    wanted, declared = params.get("protocolVersion"), params.get("capabilities")
    revision = revisions.LEGACY.get(str(wanted), revisions.NEWEST_LEGACY)
    declared = declared if isinstance(declared, dict) else {}
    able = essential(declared)
    if apps.shows_apps(declared):
        able = apps.with_apps(able)
    return revision, downgrade.capabilities(able, revision)


async def serve(
    service: Service, session: Session, exchange: Exchange, caller: Caller, headers: Headers | None
) -> Json:
    method, params, revision = exchange.request.method, exchange.request.params, session.revision
    if method != "tools/call" and await _housekeeping(service, session, method, params):
        return {}

    def notify(name: str, details: Json) -> None:
        exchange.notify(name, downgrade.fields(details, revision))

    asks = "server/discover" if method == "initialize" else method
    sent = messages.snapshot(params)  # Each run gets the arguments as they came.
    answers, state, rounds = None, None, 0
    try:
        while True:
            scope = RequestScope(caller, headers)
            call = Call(
                asks,
                messages.restore(sent) if rounds else params,
                revision.name,
                session.capabilities,
                notify,
                caller,
                session.level,
                answers,
                state,
                scope,
            )
            outcome = await service.handler(call)
            if type(outcome) is Finished:
                if method == "initialize":
                    return _greeting(service, outcome.result, revision)
                return downgrade.result(method, outcome.result, revision)
            try:
                asked = service.questions(call, outcome, rounds)
                state, rounds = asked.state, rounds + 1
                answers = {
                    key: await _ask(service, session, exchange, question)
                    for key, question in asked.requests.items()
                }
            except BaseException as error:
                if scope.on_unanswered:
                    cause = error.__cause__
                    scope.on_unanswered(cause if isinstance(cause, ProtocolError) else None)
                raise
    except ProtocolError as error:
        if error.code != MISSING_CAPABILITY:
            raise downgrade.error(method, error) from None
        problem = error.message
    except _Unanswered as error:
        problem = str(error)
    if method == "tools/call":
        return tool_error(problem)
    raise ProtocolError(INTERNAL_ERROR, problem)


async def _housekeeping(service: Service, session: Session, method: str, params: Json) -> bool:
    """Serve a method that only the legacy revisions have. False for any other."""
    if method == "logging/setLevel":
        await session.share("level", messages.log_level(params.get("level")))
    elif method == "resources/unsubscribe":
        await session.share("unsubscribe", messages.field(params, "uri", str))
    elif method == "resources/subscribe":
        uri, most = messages.field(params, "uri", str), service.limits.subscriptions
        if len(uri) > _LONGEST_URI or (len(session.uris) >= most and uri not in session.uris):
            raise ProtocolError(
                INVALID_PARAMS,
                f"A session subscribes to at most {most} URIs (limits.subscriptions) of at most "
                f"{_LONGEST_URI} characters. Unsubscribe from one first.",
            )
        await session.share("subscribe", uri)
    else:
        return method == "ping"
    return True


def _greeting(service: Service, discovered: Json, revision: Legacy) -> Json:
    info = (service.identity | discovered.get("_meta", {}))[messages.SERVER_INFO]
    capabilities = {k: v for k, v in discovered["capabilities"].items() if k != "extensions"}
    if apps.EXTENSION in discovered["capabilities"].get("extensions", ()):
        capabilities["extensions"] = {apps.EXTENSION: {}}  # The others need the newest revision.
    return {
        "protocolVersion": revision.name,
        "capabilities": downgrade.fields(capabilities, revision),
        "serverInfo": downgrade.fields(info, revision),
        **({"instructions": discovered["instructions"]} if "instructions" in discovered else {}),
    }


async def _ask(service: Service, session: Session, exchange: Exchange, question: Json) -> Json:
    method = question["method"]
    params = downgrade.question(method, question.get("params") or {}, session.revision)
    if exchange.unreachable:
        raise _Unanswered(f"This call has a question for the client, but {exchange.unreachable}.")
    # Random, because workers that share a session do not share a counter.
    id = secrets.token_urlsafe(12)
    waiting = asyncio.get_running_loop().create_future()
    session.questions[id] = exchange.question = waiting
    exchange.send(messages.request(id, method, params))
    try:
        async with asyncio.timeout(service.limits.answer_seconds):
            answer: Json | ProtocolError = await waiting
    except TimeoutError:
        exchange.notify(messages.CANCELLED, {"requestId": id, "reason": "No answer in time."})
        raise _Unanswered(
            f"The client did not answer {method} within {service.limits.answer_seconds:g} s "
            "(limits.answer_seconds)."
        ) from None
    finally:
        session.questions.pop(id, None)
    if isinstance(answer, ProtocolError):
        raise _Unanswered(f"The client could not answer {method}: {answer.message}") from answer
    return answer
