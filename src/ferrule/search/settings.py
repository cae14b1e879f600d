"""The [search] table. docs/search.md describes each key."""

import re

import msgspec


class Embeddings(msgspec.Struct, kw_only=True, frozen=True):
    """An OpenAI-compatible endpoint that turns text into vectors."""

    base_url: str
    model: str
    api_key: str | None = None

    def __post_init__(self) -> None:
        if not re.match(r"https?://.", self.base_url, re.IGNORECASE):
            raise ValueError("base_url must start with http:// or https://")
        if not re.fullmatch(r"[!-~]*", self.api_key or ""):
            raise ValueError("api_key must be ASCII without spaces")


class Search(msgspec.Struct, kw_only=True):
    """Whether tools are found by search, and how text is ranked."""

    tools: bool = False
    listed: list[str] = []
    embeddings: Embeddings | None = None

    def __post_init__(self) -> None:
        if self.listed and not self.tools:
            raise ValueError("listed has an effect only with tools = true. Add tools = true")
