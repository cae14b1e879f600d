"""The file of saved calls. docs/replay.md describes its format."""

import contextlib
import json
import math
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from ferrule.core import files
from ferrule.core.errors import SetupError
from ferrule.pins.text import visible, without_repeats
from ferrule.replay import snapshots
from ferrule.replay.rules import Rule
from ferrule.wire.messages import Json

_VERSION = 1
_MOST_BYTES = 64 * 1024 * 1024

# A text, or the environment variable that holds it.
Word = str | Json


class _Part(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class SavedTarget(_Part):
    """The server. Paths are relative to the file."""

    url: Word | None = None
    path: str | None = None
    command: list[Word] | None = None
    # The entry of an mcpServers file.
    server: str | None = None
    cwd: str = "."
    revision: str | None = None

    def __post_init__(self) -> None:
        if [bool(self.url), bool(self.path), bool(self.command)].count(True) != 1:
            raise ValueError("A target needs exactly one of `url`, `path` and `command`")


class Answer(_Part):
    """What the user answered to one elicitation, or with `sample` to one sampling request."""

    action: Literal["accept", "decline", "cancel"] | None = None
    content: Json | None = None
    sample: Json | None = None

    def __post_init__(self) -> None:
        if (self.action is None) == (self.sample is None):
            raise ValueError("An answer needs exactly one of `action` and `sample`")


class SavedCall(_Part):
    """One request, and the reply that it should get."""

    note: str = ""
    tool: Word | None = None
    resource: Word | None = None
    prompt: Word | None = None
    arguments: Json = {}
    # In 2025-11-25 it is the client that asks for a task.
    task: bool = False
    answers: list[Answer] = []
    ignore: list[str] = []
    result: Json | None = None
    error: Json | None = None

    def __post_init__(self) -> None:
        if [self.tool, self.resource, self.prompt].count(None) != 2:
            raise ValueError("A call needs exactly one of `tool`, `resource` and `prompt`")
        if self.result is not None and self.error is not None:
            raise ValueError("A call has a `result` or an `error`, not both")

    @property
    def method(self) -> str:
        """The request's JSON-RPC method."""
        if self.resource is not None:
            return "resources/read"
        return "tools/call" if self.prompt is None else "prompts/get"

    @property
    def params(self) -> Json:
        """The request's parameters. Secrets are still variables."""
        if self.resource is not None:
            return {"uri": self.resource}
        task: Json = {"task": {}} if self.task else {}
        return {"name": self.tool or self.prompt, "arguments": self.arguments, **task}

    @property
    def expected(self) -> Json | None:
        """`{"result": ...}` or `{"error": ...}`. None if the call has neither yet."""
        if self.error is not None:
            return {"error": self.error}
        return None if self.result is None else {"result": self.result}

    def expect(self, reply: Json) -> None:
        """Make this reply the expected one."""
        self.result, self.error = reply.get("result"), reply.get("error")


class _Name(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1)]


class _Names(msgspec.Struct):
    calls: list[_Name] = []


class Document(_Part):
    """The whole file."""

    version: int
    target: SavedTarget | None = None
    ignore: list[str] = []
    # The file has a list, because a formatter may sort an object's keys, and the order matters.
    calls: dict[str, SavedCall] = {}

    def rules(self, name: str) -> list[Rule]:
        """What to ignore in one call."""
        return [Rule.parse(text) for text in (*self.ignore, *self.calls[name].ignore)]


def read(path: Path, *, may_be_missing: bool = False) -> Document:
    """Raises SetupError if the file is missing, damaged or from a later release."""
    if files.is_missing(path):
        if may_be_missing:
            return Document(_VERSION)
        raise SetupError(f"{path} does not exist. Save a call in `ferrule inspect` to make it.")
    if os.path.isfile(path) and path.stat().st_size > _MOST_BYTES:
        raise SetupError(f"{path} is over 64 MiB. Split its calls into several files.")
    text = files.read_text(path)
    if not text.strip():
        return Document(_VERSION)
    try:
        return _parse(text, path)
    except json.JSONDecodeError as error:
        raise SetupError(
            f"{path} is not valid JSON: {error}. "
            "Correct that place. JSON allows no comments and no trailing commas."
        ) from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} has a mistake: {error}. Edit the file to correct it.") from None


@contextlib.contextmanager
def editing(path: Path) -> Iterator[Document]:
    """Yield the file as it is now, so that no edit by hand is lost, then replace it in one step."""
    before = files.stamp(path)
    document = read(path, may_be_missing=True)
    yield document
    data = f"{visible(_to_json(document), indent=2, sort_keys=False)}\n".encode()
    if len(data) > _MOST_BYTES:
        raise SetupError(f"{path} would be over 64 MiB. Use another file for this call.")
    try:
        _parse(data.decode(), path)
    except (ValueError, RecursionError) as error:
        raise SetupError(f"This change would make {path} invalid: {error}.") from None
    if files.stamp(path) != before:
        raise SetupError(f"Another program has just changed {path}. Try again.")
    try:
        mode = stat.S_IMODE(path.stat().st_mode) if before else 0o644
        path.parent.mkdir(parents=True, exist_ok=True)
        files.replace(path.resolve(), data, mode)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


def _to_json(document: Document) -> Json:
    data: Json = msgspec.to_builtins(document)
    calls = [{"name": name, **call} for name, call in data.pop("calls", {}).items()]
    return data | {"calls": calls}


def _parse(text: str, path: Path) -> Document:
    data = json.loads(
        text, object_pairs_hook=without_repeats, parse_float=_finite, parse_constant=_finite
    )
    files.check_version(data, path, _VERSION)
    msgspec.json.encode(data)  # Half of a surrogate pair could be neither sent nor shown.
    names = [call.name for call in msgspec.convert(data, _Names).calls]
    calls = data.pop("calls", [])
    document = msgspec.convert(data, Document)
    for name, call in zip(names, calls, strict=True):
        if name in document.calls:
            raise ValueError(f"two calls have the name {name!r}")
        del call["name"]
        try:
            document.calls[name] = msgspec.convert(call, SavedCall)
            _check(document.calls[name])
        except (ValueError, RecursionError, SetupError) as error:
            raise ValueError(f"in the call {name!r}: {str(error).rstrip('.')}") from None
    for rule in document.ignore:
        try:
            Rule.parse(rule)
        except SetupError as error:
            raise ValueError(str(error).rstrip(".")) from None
    return document


def _check(call: SavedCall) -> None:
    for rule in call.ignore:
        Rule.parse(rule)
    for value in (call.params, call.expected, msgspec.to_builtins(call.answers)):
        snapshots.readable(value)


def _finite(text: str) -> float:
    """Python reads NaN and 1e999, which would be sent as null."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a number that can be sent as JSON")
    return number
