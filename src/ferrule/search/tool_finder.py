"""Ranking a running server's tools, which may change at any time."""

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ferrule.search.index import Ranking
from ferrule.search.tool_index import ToolIndex
from ferrule.wire.listings import ToolListing

if TYPE_CHECKING:
    from ferrule.search.embeddings import Embedder, Vectors

# How long after the tools have changed a search waits for their vectors.
_VECTOR_WAIT_SECONDS = 10


class Meaning(NamedTuple):
    """Every tool by its nearness to a query, and what the caller should know about that."""

    ranking: Ranking
    note: str | None = None


class ToolFinder:
    """`current` gives the tools. It must give the same list object until they change."""

    def __init__(
        self, current: Callable[[], list[ToolListing]], embedder: "Embedder | None"
    ) -> None:
        self._current = current
        self._embedder = embedder
        self._index = ToolIndex()
        self._indexed: list[ToolListing] | None = None
        self._updating = asyncio.Lock()
        self._vectors: tuple[list[int], Vectors] | None = None
        # The listings that `_vectors` stands for.
        self._embedded: dict[int, ToolListing] | None = None
        self._embedding: asyncio.Task[None] | None = None
        self._embedding_began = 0.0
        self._has_failed = False

    async def close(self) -> None:
        """Stop the work in the background, and free the index."""
        if self._embedding:
            self._embedding.cancel()
            await asyncio.wait([self._embedding])
        await asyncio.to_thread(self._index.close)

    async def update(self) -> None:
        """Index what has changed, and begin to fetch its vectors."""
        async with self._updating:
            listings = self._current()
            if listings is not self._indexed:
                await asyncio.to_thread(self._index.update, listings)
                self._indexed = listings
        is_idle = not self._embedding or self._embedding.done()
        if self._embedder and is_idle and self._embedded is not self._index.listings:
            self._embedding_began = time.monotonic()
            self._embedding = asyncio.create_task(self._embed(self._embedder))

    async def meaning(self, query: str) -> Meaning:
        """An empty ranking if there are no embeddings."""
        if (
            not self._embedder
            or not self._embedding
            or not self._index.listings
            or not query.strip()
        ):
            return Meaning([])
        from ferrule.search import embeddings

        try:
            vector = await self._embedder.for_query(query)
            seconds = self._embedding_began + _VECTOR_WAIT_SECONDS - time.monotonic()
            if not self._embedding.done():
                await asyncio.wait([self._embedding], timeout=seconds)
            ranking = []
            if self._vectors:
                ids, matrix = self._vectors
                ranking = embeddings.nearest(ids, matrix, vector, len(ids))
        except embeddings.EmbeddingsUnavailable:
            return Meaning([], embeddings.UNAVAILABLE_NOTE)
        if self._embedded is self._index.listings:
            return Meaning(ranking)
        if self._has_failed and not ranking:
            return Meaning([], embeddings.UNAVAILABLE_NOTE)
        return Meaning(ranking, embeddings.INCOMPLETE_NOTE)

    async def best(self, query: str, meaning: Meaning, count: int) -> list[ToolListing]:
        """The best tools, best first. Fewer than `count` means that no more match."""
        ranking = await asyncio.to_thread(self._index.rank, query, count)
        if meaning.ranking:
            from ferrule.search import embeddings

            ranking = embeddings.fused(ranking, meaning.ranking[:count])
        return self._index.listings_for(query, ranking)[:count]

    async def _embed(self, embedder: "Embedder") -> None:
        from ferrule.search.embeddings import EmbeddingsUnavailable

        listings = self._index.listings
        if not listings:
            return
        try:
            matrix = await embedder.for_documents(list(map(_text_of, listings.values())))
        except EmbeddingsUnavailable:
            self._has_failed = True  # The next search tries again.
        else:
            self._has_failed = False
            self._vectors = list(listings), matrix
            self._embedded = listings


def _text_of(tool: ToolListing) -> str:
    return f"{tool['name'].replace('_', ' ')}: {tool.get('description', '')}"
