"""Cutting a list into pages."""

from collections.abc import Sequence

from ferrule.core.call import Call
from ferrule.registry.entry import Entry
from ferrule.registry.provider import Provider
from ferrule.registry.routes import Table
from ferrule.wire.errors import INVALID_PARAMS, ProtocolError
from ferrule.wire.listings import Listing

# A page's items, and the cursor of the next page if there is one.
Page = tuple[list[Listing], str | None]

RESOURCES_ON_A_PAGE = 1000


def position(digits: str) -> int:
    """Read a cursor. It is a position, because a name could be hidden from the caller."""
    if not digits.isdecimal() or len(digits) > 9:
        raise _invalid_cursor()
    return int(digits)


def table_page(table: Table[Entry], cursor: str, page_size: int | None, most_remote: int) -> Page:
    """Local entries come `page_size` at a time. Remote ones begin on the last of those pages."""
    start = position(cursor or "0")
    if page_size and start + page_size < table.local_count:
        end = start + page_size
    else:
        end = max(start, table.local_count) + most_remote
    next_cursor = str(end) if end < len(table.listings) else None
    return table.cached_listings[start:end], next_cursor


async def resource_page(
    table: Table[Entry],
    cursor: str,
    page_size: int | None,
    providers: Sequence[Provider],
    call: Call,
) -> Page:
    """After the table come the resources that `providers` list for each caller by themselves.

    The cursor of such a page is the provider's index, a colon, and the provider's own cursor.
    """
    items: list[Listing] = []
    digits, colon, own_cursor = cursor.partition(":")
    first = position(digits) if colon else 0
    if not colon:
        items, next_cursor = table_page(table, cursor, page_size, RESOURCES_ON_A_PAGE)
        if next_cursor:
            return items, next_cursor
    elif first >= len(providers):
        raise _invalid_cursor()
    for index in range(first, len(providers)):
        more, next_cursor = await providers[index].list_resources(call, own_cursor or None)
        items += more
        if next_cursor:
            return items, f"{index}:{next_cursor}"
        own_cursor = ""
    return items, None


def _invalid_cursor() -> ProtocolError:
    return ProtocolError(INVALID_PARAMS, "The cursor is not valid. List again without one.")
