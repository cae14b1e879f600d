"""Quoting for a POSIX shell."""

import json
import shlex
from typing import Any

from ferrule.replay.call_secrets import Text


def word(text: Text) -> str:
    """One word. The shell stops with a message if a variable in it is not set."""
    quoted, literal = "", ""
    for piece in text:
        if isinstance(piece, str):
            literal += piece
        else:
            quoted += (shlex.quote(literal) if literal else "") + f'"${{{piece.name}?}}"'
            literal = ""
    return quoted + (shlex.quote(literal) if literal or not quoted else "")


def command(pieces: list[str]) -> str:
    """One command, on several lines if it is long."""
    line = " ".join(pieces)
    return line if len(line) <= 100 else " \\\n  ".join(pieces)


def json_text(value: Any, indent: int | None = None) -> str:
    """JSON in which every character that is not printable is an escape."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    escapes = {ord(one): json.dumps(one)[1:-1] for one in set(text) if not one.isprintable()}
    return text.translate(escapes | {ord("\n"): "\n"})
