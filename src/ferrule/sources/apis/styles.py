"""How OpenAPI writes a value in a path, a query, a header, a cookie or a form."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from ferrule.sources.apis.document import mapping
from ferrule.wire.messages import Json, encode

# Makes a name or a single value safe for its place.
Escape = Callable[[str], str]

_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_KNOWN = {"simple", "label", "matrix", "form", "deepObject", "cookie", *_SEPARATORS}
# The reserved characters that can neither end a value nor change its meaning in a query.
_HARMLESS_RESERVED = ":/?@!$'()*,="
_ENCODED_TWICE = re.compile("%25(?=[0-9A-Fa-f]{2})")


@dataclass(frozen=True)
class Style:
    """The way in which one parameter, or one field of a form, is written."""

    name: str
    explodes: bool
    allows_reserved: bool = False
    # The whole value is sent as its JSON.
    is_json: bool = False
    # Between the items of a list within a list.
    inner_separator: str = ","

    @classmethod
    def of(cls, parameter: Json, lost: set[str]) -> "Style":
        """The style of a Parameter Object or an Encoding Object."""
        usual = "simple" if parameter.get("in") in ("path", "header") else "form"
        name = str(parameter.get("style") or usual)
        if name not in _KNOWN:
            lost.add(f"the style {name!r}, which OpenAPI does not define")
            name = usual
        return cls(
            name,
            bool(parameter.get("explode", name in ("form", "cookie"))),
            parameter.get("allowReserved") is True,
            any("json" in kind for kind in mapping(parameter, "content")),
            str(parameter.get("x-inner-separator", ",")),
        )

    def pairs(self, name: str, value: Any, escape: Escape) -> Iterator[tuple[str, str]]:
        """For a query, a form or cookies: the names as they are, each with its escaped value."""
        if value is None:
            return
        if self.is_json:
            yield name, escape(encode(value).decode())
        elif self.name == "deepObject" and isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self.pairs(f"{name}[{key}]", item, escape)
        elif self.explodes and isinstance(value, dict):
            for key, item in value.items():
                yield from self.pairs(key, item, escape)
        elif self.explodes and isinstance(value, list):
            yield from ((name, item) for item in self._items(value, escape))
        else:
            yield name, self._separator(escape).join(self._items(value, escape))

    def expand(self, name: str, value: Any, escape: Escape) -> str:
        """For a path or a header: the whole text."""
        if self.is_json:
            return escape(encode(value).decode())
        items = self._items(value, escape)
        has_own_names = self.explodes and isinstance(value, dict)
        if has_own_names:
            items = [f"{key}={item}" for key, item in zip(items[::2], items[1::2], strict=True)]
        if self.name == "label":
            return "." + ("." if self.explodes else ",").join(items)
        if self.name != "matrix":
            return self._separator(escape).join(items)
        if has_own_names:
            return "".join(f";{item}" for item in items)
        values = items if self.explodes else [",".join(items)]
        return "".join(f";{escape(name)}={one}" if one else f";{escape(name)}" for one in values)

    def escape_in_query(self, value: str) -> str:
        """A value as it goes in a query or a URL-encoded form."""
        if not self.allows_reserved:
            return percent_encoded(value)
        return keeping_escapes(value, _HARMLESS_RESERVED)

    def _separator(self, escape: Escape) -> str:
        return escape(_SEPARATORS[self.name]) if self.name in _SEPARATORS else ","

    def _items(self, value: Any, escape: Escape) -> list[str]:
        """A list's items, an object's names and values in turn, or the one value."""
        if isinstance(value, dict):
            value = [part for pair in value.items() if pair[1] is not None for part in pair]
        items = value if isinstance(value, list) else [value]
        return [escape(text(one, self.inner_separator)) for one in items if one is not None]


SIMPLE = Style("simple", explodes=False)


def text(value: Any, separator: str = ",") -> str:
    """A value as plain text. OpenAPI does not say how an object goes here, so it is JSON."""
    if isinstance(value, list):
        return separator.join(map(text, value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # JSON Schema takes 1.0 as an integer, but servers do not.
    return value if isinstance(value, str) else encode(value).decode()


def is_one_line(value: str) -> bool:
    """Whether text has only visible characters and spaces, such as the wide one of Chinese."""
    if value.isprintable():
        return True
    return all(one.isprintable() or unicodedata.category(one) == "Zs" for one in value)


def percent_encoded(value: str, safe: str = "") -> str:
    """Text with all but letters, digits, `-._~` and `safe` percent-encoded."""
    return quote(value, safe, errors="replace")


def keeping_escapes(value: str, safe: str) -> str:
    """As `percent_encoded`, for text in which an escape such as %20 is already encoded."""
    return _ENCODED_TWICE.sub("%", percent_encoded(value, safe))
