"""Items of lists that are encoded once, however often they are sent."""

from collections.abc import Callable
from typing import Any

from msgspec import Raw

from ferrule.wire import messages
from ferrule.wire.messages import LISTS, Json
from ferrule.wire.revisions import MODERN

Rewrite = Callable[[Json], Json]


class CachedListing(dict[str, Any]):
    """A listing that nobody changes, so it keeps its JSON. A copy of it is an ordinary dict."""

    __slots__ = ("encoded",)

    def __init__(self, listing: Any) -> None:
        super().__init__(listing)
        # By the name of a revision.
        self.encoded: dict[str, Raw] = {}


def with_encoded_items(
    method: str, result: Json, revision: str = MODERN, rewrite: Rewrite | None = None
) -> Json:
    """A list's result that is only fit to be encoded. `rewrite` gives an item for `revision`."""
    field = LISTS[method].field
    if not rewrite and type(result.get(field)) is not list:
        return result  # Middleware may answer with anything.
    items = [
        (type(item) is CachedListing and item.encoded.get(revision))
        or _prepared(item, revision, rewrite)
        for item in result[field]
    ]
    return {**result, field: items}


def own_copy(method: str, result: Json) -> Json:
    """A list's result that shares nothing with the original."""
    copy: Json = messages.restore(messages.encode(with_encoded_items(method, result)))
    return copy


def _prepared(item: Json, revision: str, rewrite: Rewrite | None) -> Json | Raw:
    shown = rewrite(item) if rewrite else item
    if type(item) is not CachedListing:
        return shown
    if shown is not item:
        item.encoded[revision] = Raw(messages.encode(shown))
    else:
        # Most items are the same in several revisions, which then share the bytes.
        data = item.encoded.get(MODERN) or Raw(messages.encode(item))
        item.encoded[MODERN] = item.encoded[revision] = data
    return item.encoded[revision]
