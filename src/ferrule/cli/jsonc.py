"""Setting one member in JSON with comments, leaving every other byte as it is."""

import json
import re
from typing import Any

_TOKEN = re.compile(
    r"""//[^\r\n\u2028\u2029]*|/\*.*?\*/|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
    r"|[{}\[\]:,]|[^\s\ufeff{}\[\]:,/]+",
    re.DOTALL,
)


def put(text: str, path: list[str], value: Any) -> str:
    """`text` must be a valid object, and so must whatever of `path` exists, but for its end."""
    tokens = [one for one in _TOKEN.finditer(text) if not one[0].startswith("/")]
    newline = "\r\n" if "\r\n" in text else "\n"
    indented = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    unit = indented[1] if indented else "  "

    def written(item: Any, depth: int) -> str:
        return json.dumps(item, ensure_ascii=False, indent=unit).replace(
            "\n", newline + unit * depth
        )

    at = 0
    for depth, key in enumerate(path, 1):
        if (found := _member(tokens, at, key)) is None:
            for outer in reversed(path[depth:]):
                value = {outer: value}
            # First in its object, where no comma or comment of a neighbour is in the way.
            is_empty, start = tokens[at + 1][0] == "}", tokens[at].end()
            after = (
                "," if not is_empty else newline + unit * (depth - 1) if text[start] == "}" else ""
            )
            member = f"{newline}{unit * depth}{written(key, 0)}: {written(value, depth)}"
            return text[:start] + member + after + text[start:]
        at = found
    return (
        text[: tokens[at].start()]
        + written(value, len(path))
        + text[tokens[_last(tokens, at)].end() :]
    )


def _member(tokens: list[re.Match[str]], opening: int, key: str) -> int | None:
    """Where the value of `key` begins. Of two with one key, the later counts."""
    import pyjson5

    at, found = opening + 1, None
    while tokens[at][0] != "}":
        name = tokens[at][0]
        if (pyjson5.decode(name) if name[0] in "\"'" else name) == key:
            found = at + 2
        at = _last(tokens, at + 2) + 1
        at += tokens[at][0] == ","
    return found


def _last(tokens: list[re.Match[str]], at: int) -> int:
    """The last token of the value that begins at `at`."""
    depth = 0
    while depth := depth + (tokens[at][0] in ("{", "[")) - (tokens[at][0] in ("}", "]")):
        at += 1
    return at
