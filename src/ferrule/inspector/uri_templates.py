"""Filling in a URI template (RFC 6570) with the strings of a form."""

import re
from collections.abc import Mapping
from urllib.parse import quote

_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")
_VARIABLE = re.compile(r"([^:*]*)(?::(\d{1,4})\b)?")
_RESERVED = ":/?#[]@!$&'()*+,;="
_BARE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
# For each operator: what comes before the first value, and what comes between values.
_MARKS = {
    "": ("", ","),
    "+": ("", ","),
    "#": ("#", ","),
    ".": (".", "."),
    "/": ("/", "/"),
    ";": (";", ";"),
    "?": ("?", "&"),
    "&": ("&", "&"),
}


def variables(template: str) -> list[str]:
    """The names in a template, in order."""
    expressions = _EXPRESSION.findall(template)
    return list(dict.fromkeys(name for _, body in expressions for name, _ in _parts(body)))


def expand(template: str, values: Mapping[str, str]) -> str:
    """The URI. A variable that has no value is left out."""

    def fill(expression: re.Match[str]) -> str:
        operator, body = expression.groups()
        first, between = _MARKS[operator]
        pieces = [
            _piece(operator, name, values[name][:length])
            for name, length in _parts(body)
            if name in values
        ]
        return first + between.join(pieces) if pieces else ""

    return _EXPRESSION.sub(fill, template)


def _parts(body: str) -> list[tuple[str, int | None]]:
    """Each variable's name, and how many characters of its value are used."""
    found = filter(None, map(_VARIABLE.match, body.split(",")))
    return [(one[1], int(one[2]) if one[2] else None) for one in found]


def _piece(operator: str, name: str, value: str) -> str:
    if operator in ("+", "#"):
        return _BARE_PERCENT.sub("%25", quote(value, safe=_RESERVED + "%"))
    escaped = quote(value, safe="")
    if operator in ("?", "&") or (operator == ";" and value):
        return f"{name}={escaped}"
    return name if operator == ";" else escaped
