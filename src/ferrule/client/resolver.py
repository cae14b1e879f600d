"""From a target as a user writes it to one that a client can connect to."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from ferrule.client import settings
from ferrule.client.python_files import runs_itself
from ferrule.client.targets import Command, InProcess, Remote, Resolved, Target, is_url
from ferrule.core import scripts
from ferrule.core.errors import SetupError


def resolve(target: Target, name: str | None = None) -> Resolved:
    """`name` picks an entry of an mcpServers file."""
    if isinstance(target, Remote | Command | InProcess):
        return target
    if isinstance(target, Mapping):
        return settings.HostFile(target).choose(name)
    if not isinstance(target, str | os.PathLike):
        if not target:
            raise SetupError("The command is empty. Name the program that runs the server.")
        return Command([os.fspath(part) for part in target])
    text = os.fspath(target)
    if is_url(text):
        return Remote(text)
    if scripts.names_module(text) and not os.path.exists(text):
        scripts.Script.find(text)  # So that a wrong name fails here, and not in a subprocess.
        return Command(ferrule_run(os.path.abspath(text)))
    path = Path(scripts.split_file(text)[0])
    if not os.path.exists(path):
        is_like_address = ":" in text and " " not in text
        scheme = f" If it is an address, write http://{text}." if is_like_address else ""
        module = f" If it is a module, write {text}:server." if _is_local_module(text) else ""
        raise SetupError(
            f"{text!r} is neither an http(s) URL nor an existing file.{scheme}{module}"
        )
    if path.suffix.lower() in settings.SUFFIXES:
        return settings.HostFile.load(path).choose(name)
    return Command(_argv(path.absolute(), os.path.abspath(text)))


def _is_local_module(text: str) -> bool:
    file = Path(*text.split(".")[:-1], f"{text.rpartition('.')[2]}.py")
    return scripts.names_module(f"{text}:server") and os.path.isfile(file)


def _argv(path: Path, text: str) -> list[str]:
    suffix = path.suffix.lower()
    if suffix in (".js", ".mjs", ".cjs"):
        return ["node", text]
    if suffix == ".py" and path.name == Path(text).name and runs_itself(path):
        return [sys.executable, text]
    if suffix in (".py", ".toml") or path.is_dir():
        return ferrule_run(text)
    return [text]


def ferrule_run(target: str) -> list[str]:
    """The command that serves a script, a module or a configuration over stdio."""
    options = ["--transport", "stdio", "--workers", "1"]
    return [sys.executable, "-m", "ferrule", "run", target, *options]
