"""Middleware that decodes an upstream's large result, for middleware that may read it."""

from ferrule.core.call import Call, Finished, Handler, Outcome
from ferrule.wire import encoded


async def decode_results(call: Call, next: Handler) -> Outcome:
    """Put this inside the author's middleware. Without any, a result is never decoded."""
    outcome = await next(call)
    return Finished(encoded.decoded(outcome.result)) if type(outcome) is Finished else outcome
