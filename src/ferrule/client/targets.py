"""What a client connects to."""

import contextlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from ferrule.core.errors import SetupError


@runtime_checkable
class InProcess(Protocol):
    """A Server. It yields a function that takes a line, and sends its own lines to `write`."""

    def _connect(
        self, write: Callable[[bytes], None]
    ) -> contextlib.AbstractAsyncContextManager[Callable[[bytes], None]]: ...


@dataclass(frozen=True)
class Remote:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Known to speak the 2024 transport, so that there is no need to find out.
    sse: bool = False


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    # It gets only the variables that any program needs, and so none of this one's secrets.
    sheltered: bool = False


Resolved = Remote | Command | InProcess
Target = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, Any] | Resolved


def resolve(target: Target, name: str | None = None) -> Resolved:
    """`name` picks an entry of an mcpServers file."""
    from ferrule.client import settings

    if isinstance(target, Remote | Command | InProcess):
        return target
    if isinstance(target, Mapping):
        return settings.choose(target, name, Path.cwd(), "The settings")
    if not isinstance(target, str | os.PathLike):
        if not target:
            raise SetupError("The command is empty. Name the program that runs the server.")
        return Command([os.fspath(part) for part in target])
    text = os.fspath(target)
    if is_url(text):
        return Remote(text)
    path = Path(text.rpartition(":")[0] if ".py:" in text.lower() else text)
    if not os.path.exists(path):
        scheme = (
            f" If it is an address, write http://{text}." if ":" in text and " " not in text else ""
        )
        raise SetupError(f"{text!r} is neither an http(s) URL nor an existing file.{scheme}")
    if path.suffix.lower() in settings.SUFFIXES:
        return settings.load(path, name)
    return Command(_argv(path.absolute(), os.path.abspath(text)))


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _argv(path: Path, text: str) -> list[str]:
    suffix = path.suffix.lower()
    if suffix in (".js", ".mjs", ".cjs"):
        return ["node", text]
    if suffix == ".py" and b"ferrule" not in path.read_bytes() and path.name == Path(text).name:
        return [sys.executable, text]  # Written with another SDK, so it runs itself.
    if suffix in (".py", ".toml") or path.is_dir():
        return [
            sys.executable,
            "-m",
            "ferrule",
            "run",
            text,
            "--transport",
            "stdio",
            "--workers",
            "1",
        ]
    return [text]
