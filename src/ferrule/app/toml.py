"""Reading a TOML file into structs, strictly."""

import os
import re
import tomllib
import typing
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ferrule.core import files
from ferrule.core.errors import SetupError, suggest

T = TypeVar("T")

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")
_BAD_ESCAPE = re.compile(r"Unescaped '\\'|Invalid hex value|Escaped character")
_BACKSLASH_FIX = r" Put text that has a backslash in single quotes, as in 'C:\docs'."
# msgspec's names for types, as someone who writes TOML knows them.
_TYPE_NAMES = {
    "object": "a table",
    "array": "a list",
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "date": "a date",
    "datetime": "a date and time",
    "time": "a time",
}


def read(path: Path) -> dict[str, Any]:
    """A file's tables. Raises SetupError."""
    text = files.read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}.{_fix(str(error), text)}") from None
    except RecursionError:
        raise SetupError(
            f"{path} nests its lists or tables too deeply. Use fewer levels."
        ) from None


def _fix(problem: str, text: str) -> str:
    if _BAD_ESCAPE.match(problem):
        return _BACKSLASH_FIX
    place = re.search(r"at line (\d+), column (\d+)", problem)
    if not place:
        return ""
    # A web page or a Chinese keyboard gives spaces, quotes and commas that only look right.
    line = text.split("\n")[int(place[1]) - 1]
    character = line[int(place[2]) - 1 :][:1]
    if character.isascii():
        return ""
    if character.isalnum():
        return " Put quotes around a key or text that is not ASCII."
    return f" The character there is U+{ord(character):04X}. Type it again in ASCII."


def tidy(value: Any, kind: Any, where: str = "", expands: bool = True) -> Any:
    """Check each key against the structs of `kind`, in any letter case, and expand ${NAME}."""
    if isinstance(value, str):
        return _VARIABLE.sub(lambda found: _expand(found, where), value) if expands else value
    if typing.get_origin(kind) is typing.Annotated:
        kind = typing.get_args(kind)[0]
    options = (kind, *typing.get_args(kind))
    if isinstance(value, list):
        return [tidy(item, options[-1], where, expands) for item in value]
    if not isinstance(value, dict):
        return value
    if typing.get_origin(kind) is dict:
        named = {
            key: tidy(item, options[-1], _join(where, key), expands) for key, item in value.items()
        }
        for key, item in named.items():
            convert(item, options[-1], _join(where, key))  # Later, an error would not say which.
        return named
    struct = next((one for one in options if hasattr(one, "__struct_fields__")), None)
    if struct is None:
        return value
    fields = {field.encode_name: field.type for field in msgspec.structs.fields(struct)}
    tidied = {}
    for key, item in value.items():
        name = key.lower()
        if name in tidied:
            raise SetupError(f"{_join(where, name)} is given twice. Remove one.")
        if name not in fields:
            raise SetupError(f"Unknown key {_join(where, key)!r}.{_hint(name, fields)}")
        tidied[name] = tidy(item, fields[name], _join(where, name), expands)
    return tidied


def convert(value: Any, kind: type[T], where: str = "") -> T:
    """Numbers and booleans may be text, as they are when they come from the environment."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).replace("`", "").partition(" - at $.")
        where, sentence = _join(where, inner).rstrip("."), _as_sentence(problem)
        raise SetupError(f"{where}: {sentence}" if where else sentence) from None


def _as_sentence(problem: str) -> str:
    """msgspec's message, in TOML's terms."""
    missing = re.fullmatch(r"Object missing required field (\w+)", problem)
    if missing:
        return f"The key {missing[1]} is missing. Add it."
    types = re.fullmatch(r"Expected ([\w| ]+), got (\w+)", problem)
    if types:
        wanted = [_TYPE_NAMES.get(one, one) for one in types[1].split(" | ") if one != "null"]
        return f"Expected {' or '.join(wanted)}, but got {_TYPE_NAMES.get(types[2], types[2])}."
    return problem if problem.endswith("?") else f"{problem.rstrip('.')}."


def _hint(name: str, fields: dict[str, Any]) -> str:
    for table, kind in fields.items():
        if name in getattr(kind, "__struct_fields__", ()):
            return f" It belongs under [{table}]."
    return suggest(name, fields) or f" The keys here are: {', '.join(fields)}."


def _expand(found: re.Match[str], where: str) -> str:
    escaped, name = found.groups()
    if escaped:
        return found[0][1:]
    if name not in os.environ:
        raise SetupError(f"{where} needs the environment variable {name}. Set it.")
    return os.environ[name]


def _join(where: str, key: str) -> str:
    return f"{where}.{key}" if where else key
