"""For middleware whose own items follow those of the handler further in."""

from ferrule.core.call import Call, Finished, Handler, Outcome
from ferrule.wire.errors import INVALID_PARAMS, ProtocolError
from ferrule.wire.messages import LISTS, Json


def position(digits: str) -> int:
    """A cursor is a position: a name could be one that is hidden from this caller."""
    if not digits.isdecimal() or len(digits) > 9:
        raise ProtocolError(INVALID_PARAMS, "The cursor is not valid. List again without one.")
    return int(digits)


async def inner_page(call: Call, next: Handler, mark: str) -> Outcome | tuple[Json, int]:
    """The inner handler's outcome, or else the page to add to and where among our items to start.

    Our own cursors begin with `mark`.
    """
    cursor = str(call.params.get("cursor"))
    if cursor.startswith(mark):
        return {LISTS[call.method].field: []}, position(cursor.removeprefix(mark))
    outcome = await next(call)
    if isinstance(outcome, Finished) and "nextCursor" not in outcome.result:
        return outcome.result, 0
    return outcome
