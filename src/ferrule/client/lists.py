"""One of a server's lists, from all its pages or from the cache."""

from collections.abc import Awaitable, Callable

from ferrule.client.cache import Cache, lifetime
from ferrule.client.connection import Connection
from ferrule.client.results import Item
from ferrule.wire.errors import METHOD_NOT_FOUND, ProtocolError
from ferrule.wire.messages import LISTS, Json


async def items(
    connection: Connection, method: str, cache: Cache, fetch: Callable[[Json], Awaitable[Json]]
) -> list[Item]:
    """The items of a list. `fetch` sends the request for one page."""
    generation = cache.generation
    whole = cache.get(method)
    if whole is None:
        try:
            pages = await connection.pages(method, fetch)
        except ProtocolError as error:
            if error.code == METHOD_NOT_FOUND and _may_lack(connection, method):
                return []
            raise
        listed = [item for page in pages for item in page[LISTS[method].field]]
        whole = {"items": listed, "ttlMs": min(map(lifetime, pages)) * 1000}
        cache.put(method, "", whole, generation)
    return [Item(item) for item in whole["items"]]


def _may_lack(connection: Connection, method: str) -> bool:
    """Many servers that offer resources do not implement the list of templates."""
    return method == "resources/templates/list" or not connection.offers(method.partition("/")[0])
