"""The `[apis]` tables. docs/apis.md describes each key."""

import re

import msgspec

from ferrule.credentials import templates
from ferrule.credentials.settings import PersonalHeaders
from ferrule.sources.settings import Seconds, Source


def is_url(spec: str) -> bool:
    """Whether `spec` names a URL, and not a file."""
    return spec.lower().startswith(("http://", "https://"))


class NamedTool(msgspec.Struct, kw_only=True):
    """An operation that the operator has given a name."""

    operation: str
    description: str | None = None


class Api(Source, kw_only=True):
    """One HTTP API."""

    spec: str
    base_url: str | None = None
    # None stands for every GET, and is no mistake where there is none.
    operations: list[str] | None = None
    headers: dict[str, str] = {}
    query: dict[str, str] = {}
    forward_headers: list[str] = []
    timeout: Seconds = 30
    tags: list[str] | None = None
    tools: dict[str, NamedTool] = {}
    allow_slashes: list[str] = []
    encode_slashes: bool = False
    caller_headers: dict[str, str] = {}
    personal: PersonalHeaders | None = None

    def __post_init__(self) -> None:
        if self.base_url is None and not is_url(self.spec):
            raise ValueError("spec is a file, so base_url is needed. Add the API's address")
        for name in self.tools:
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
                raise ValueError(f"tools.{name} needs a name of ASCII letters, digits, _ and -")
        if self.encode_slashes and not self.allow_slashes:
            raise ValueError("encode_slashes needs allow_slashes. List the path parameters there")
        templates.check_headers("caller_headers", self.caller_headers, templates.CALLER_FIELDS)
        if self.personal:
            templates.check_apart(self.caller_headers, self.personal.headers)

    @property
    def operator_headers(self) -> dict[str, str]:
        """All the headers that the operator sets, with any placeholders still in them."""
        return self.headers | self.caller_headers | (self.personal.headers if self.personal else {})
