"""Vectors for texts, from an OpenAI-compatible endpoint. This needs numpy."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import platformdirs
from numpy.typing import NDArray

from ferrule.client.errors import TransportError
from ferrule.client.transports import web
from ferrule.search.index import Ranking, combined
from ferrule.search.settings import Embeddings
from ferrule.search.vector_cache import VectorCache

log = logging.getLogger("ferrule")

# One vector of length 1, or a matrix with one such vector in each row.
Vectors = NDArray[np.float32]

UNAVAILABLE_NOTE = "The embeddings endpoint is not available, so only words were matched."
INCOMPLETE_NOTE = "Embeddings are still being made, so some items were matched only by their words."

# Some hosted endpoints take no more in one request.
_BATCH = 10
_LONGEST_TEXT = 2000
_QUERY_SECONDS = 3
_BATCH_SECONDS = 60
_RETRY_SECONDS = 5
_LARGEST_REPLY = 8 * 1024 * 1024
# The nearest row gets this bonus, about the score of one rare word. It falls to 0 at this depth.
_NEAREST_BONUS = 10
_FUSION_DEPTH = 100


class EmbeddingsUnavailable(Exception):
    """The endpoint cannot be used at the moment. The log has the cause."""


class _Item(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Reply(msgspec.Struct):
    data: list[_Item]


class Embedder:
    """After a failure it leaves the endpoint alone for some seconds, and fails at once."""

    def __init__(self, settings: Embeddings) -> None:
        base = web.parse_url(settings.base_url)
        self._url = (base / "embeddings").with_query(base.query)
        self._model = settings.model
        self._headers = {"Content-Type": "application/json"}
        if settings.api_key:
            self._headers["Authorization"] = f"Bearer {settings.api_key}"
        self._cache = VectorCache(_cache_path())
        self._web: web.Web | None = None
        # When it may be tried again. None while it works.
        self._retry_at: float | None = None

    async def close(self) -> None:
        """Close the connections. It may be used again after this."""
        if self._web:
            await self._web.close()
            self._web = None

    async def for_query(self, text: str) -> Vectors:
        """One vector. Queries are not cached, so that users' words stay off the disk."""
        (vector,) = await self._fetch([text], _QUERY_SECONDS)
        return _unit(vector)

    async def for_documents(self, texts: Sequence[str]) -> Vectors:
        """A row for each text. What was fetched before a failure stays in the cache."""
        keys = [self._key(text) for text in texts]
        found = await asyncio.to_thread(self._cache.get, keys)
        missing = [
            pair for pair in dict(zip(keys, texts, strict=True)).items() if pair[0] not in found
        ]
        for start in range(0, len(missing), _BATCH):
            batch = dict(missing[start : start + _BATCH])
            vectors = await self._fetch(list(batch.values()), _BATCH_SECONDS)
            new = {key: _unit(one).tobytes() for key, one in zip(batch, vectors, strict=True)}
            await asyncio.to_thread(self._cache.put, new)
            found |= new
        if len({len(data) for data in found.values()}) > 1:
            raise self._failure(
                f"its vectors differ in size from the cached ones. Delete {_cache_path()}"
            )
        return np.stack([np.frombuffer(found[key], np.float32) for key in keys])

    def _key(self, text: str) -> bytes:
        facts = f"{self._url.host}\0{self._model}\0{text[:_LONGEST_TEXT]}"
        return hashlib.sha256(facts.encode(errors="replace")).digest()[:16]

    async def _fetch(self, texts: list[str], seconds: float) -> list[list[float]]:
        if self._retry_at is not None and time.monotonic() < self._retry_at:
            raise EmbeddingsUnavailable
        try:
            async with asyncio.timeout(seconds):
                items = await self._post(texts)
        except TimeoutError:
            raise self._failure(f"it did not answer within {seconds} s") from None
        except (TransportError, ValueError) as error:
            raise self._failure(str(error)) from None
        if self._retry_at is not None:
            self._retry_at = None
            log.info("The embeddings endpoint works again")
        return [item.embedding for item in sorted(items, key=lambda item: item.index)]

    async def _post(self, texts: list[str]) -> list[_Item]:
        self._web = self._web or web.Web(None)
        inputs = [text[:_LONGEST_TEXT].encode(errors="replace").decode() or "." for text in texts]
        body = msgspec.json.encode({"model": self._model, "input": inputs})
        async with await self._web.open("POST", self._url, self._headers, body) as response:
            data = await web.read(response, _LARGEST_REPLY)
        if response.status != 200:  # Its own words are left out, since they may quote the key.
            raise ValueError(f"it answers HTTP {response.status}")
        items = msgspec.json.decode(data, type=_Reply).data
        if len(items) != len(texts) or not all(item.embedding for item in items):
            raise ValueError("it does not give one vector for each text")
        return items

    def _failure(self, cause: str) -> EmbeddingsUnavailable:
        if self._retry_at is None:
            log.warning(
                "Search goes on without embeddings from %s: %s. Check embeddings under [search].",
                web.shown(self._url),
                cause.rstrip("."),
            )
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        return EmbeddingsUnavailable()


def nearest(ids: Sequence[int], matrix: Vectors, query: Vectors, count: int) -> Ranking:
    """The rows that are closest to a query. `ids` has the id of each row."""
    if matrix.shape[1:] != query.shape:
        log.warning(
            "The embeddings model has changed. Delete %s, and restart the server.", _cache_path()
        )
        raise EmbeddingsUnavailable
    scores = matrix @ query
    best = np.argsort(-scores)[: max(count, _FUSION_DEPTH)]
    return [(ids[row], float(scores[row])) for row in best]


def fused(by_words: Ranking, by_meaning: Ranking) -> Ranking:
    """Add a bonus for nearness to the scores of the words.

    Those scores are not scaled. A strong match thus survives a model that lacks the language.
    """
    if not by_meaning:
        return by_words
    floor = by_meaning[:_FUSION_DEPTH][-1][1]
    span = by_meaning[0][1] - floor
    nearness = [(id, (score - floor) / span if span else 1) for id, score in by_meaning]
    return combined(by_words, nearness, _NEAREST_BONUS)


def _cache_path() -> Path:
    return platformdirs.user_cache_path("ferrule", appauthor=False) / "embeddings-1.db"


def _unit(vector: list[float]) -> Vectors:
    array = np.array(vector, np.float32)
    length = np.linalg.norm(array)
    return array / length if length else array
