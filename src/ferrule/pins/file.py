"""The pins file. docs/pins.md describes its format."""

import json
import stat
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from ferrule.core import files
from ferrule.core.errors import SetupError
from ferrule.pins.text import label, visible, without_repeats
from ferrule.wire.messages import Json

FILE_NAME = "tools.lock.json"
_VERSION = 1

Kind = Literal["instructions", "prompt", "tool"]


class Key(NamedTuple):
    """What one pin is for."""

    # "server", or a table of the configuration, such as "upstreams.jira".
    source: str
    kind: Kind
    # The public name. Instructions have none.
    name: str = ""

    def __str__(self) -> str:
        source = self.source if self.source.isprintable() else visible(self.source)
        if self.kind == "instructions":
            return f"instructions of {source}"
        return f"{self.kind} {label(self.name)} of {source}"


# A listing without its name, or the text of instructions.
Pins = dict[Key, Any]


class _Source(msgspec.Struct, forbid_unknown_fields=True):
    instructions: str | None = None
    prompts: dict[str, Json] = {}
    tools: dict[str, Json] = {}


class _File(files.Versioned):
    sources: dict[str, _Source]


def read(path: Path) -> Pins:
    """Raises SetupError if the file is missing, damaged or from a later release."""
    if files.is_missing(path):
        raise SetupError(
            f"The pins file {path} does not exist. Run `ferrule pin` on this server to make it."
        )
    text = files.read_text(path)
    try:
        data = json.loads(text, parse_float=parse_number, object_pairs_hook=without_repeats)
        files.check_version(data, path, _VERSION)
        sources = msgspec.convert(data, _File).sources
    except (ValueError, RecursionError) as error:
        raise SetupError(
            f"{path} is not a valid pins file: {error}. Fix that error, or restore the file. To "
            "approve all that the server offers now, delete the file and run `ferrule pin`."
        ) from None
    pins: Pins = {}
    for name, source in sources.items():
        if source.instructions:
            pins[Key(name, "instructions")] = source.instructions
        pins |= {Key(name, "prompt", one): pin for one, pin in source.prompts.items()}
        pins |= {Key(name, "tool", one): pin for one, pin in source.tools.items()}
    return pins


def write(path: Path, pins: Pins) -> None:
    """Replace the file in one step. A symbolic link and the file's mode are kept."""
    sources: dict[str, Json] = {}
    for key, pin in pins.items():
        source = sources.setdefault(key.source, {})
        if key.kind == "instructions":
            source["instructions"] = pin
        else:
            source.setdefault(f"{key.kind}s", {})[key.name] = pin
    text = visible({"version": _VERSION, "sources": sources}, indent=2)
    try:
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644
        path.parent.mkdir(parents=True, exist_ok=True)
        files.replace(path.resolve(), f"{text}\n".encode(), mode)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


def parse_number(text: str) -> int | float:
    """In JSON, 1.0 and 1 are the same number."""
    number = float(text)
    return int(number) if number.is_integer() else number
