"""Making one call, with a further round each time that the server needs input."""

import asyncio

from ferrule.client.connection import Connection
from ferrule.client.errors import TransportError
from ferrule.client.reconnector import Reconnector
from ferrule.core.call import Call, Finished, NeedsInput, Notify
from ferrule.wire import capabilities
from ferrule.wire.messages import Json


async def call(
    reconnector: Reconnector, method: str, params: Json, timeout: float | None, notify: Notify
) -> tuple[Json, bool]:
    """The result, and whether it took more than one round."""
    connection = await reconnector.connection(timeout)
    try:
        return await _call_over(connection, method, params, timeout, notify)
    except TransportError as error:
        if error.may_have_run or not connection.has_failed:
            raise
    # The server had died before any of the request was sent.
    connection = await reconnector.connection(timeout)
    return await _call_over(connection, method, params, timeout, notify)


async def _call_over(
    connection: Connection, method: str, params: Json, timeout: float | None, notify: Notify
) -> tuple[Json, bool]:
    options = connection.link.options
    declared = capabilities.with_tasks(options.capabilities)
    call = Call(method, params, connection.revision, declared, notify, log_level=options.log_level)
    for rounds in range(options.limits.rounds + 1):
        try:
            outcome = await connection.observed(call, timeout)
        except TransportError as error:
            error.may_have_run |= rounds > 0  # An earlier round may have had its effects.
            raise
        if not isinstance(outcome, NeedsInput):
            result = outcome.result if isinstance(outcome, Finished) else outcome.task
            return result, rounds > 0
        call.state, call.answers = outcome.state, {}
        for key, one in outcome.requests.items():
            call.answers[key] = await options.ask(one["method"], one.get("params") or {}, call)
        if not call.answers:
            await asyncio.sleep(min(0.05 * 2**rounds, 0.5))  # It only wants time.
    raise TransportError(
        f"{connection.label} still asks for input to {method}, and limits.rounds is {rounds}. "
        "Raise that limit, or check the server for a loop."
    )
