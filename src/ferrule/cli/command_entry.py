"""Writing a command so that a host can start it."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from ferrule.app import toml
from ferrule.client import targets
from ferrule.core import files
from ferrule.core.errors import SetupError
from ferrule.wire.messages import Json

# Hosts do not escape these for cmd.exe.
_CMD_OPERATORS = re.compile(r"[\^&|<>\r\n]")


def command_entry(target: targets.Command, variables: dict[str, str]) -> Json:
    """Hosts start servers in a folder, and with a PATH, of their own."""
    program = shutil.which(target.argv[0])
    if not program:
        raise SetupError(f"Cannot find {target.argv[0]!r}. Install it, or give its full path.")
    argv = [os.path.abspath(program), *_with_absolute_paths(target.argv)]
    if files.is_batch_file(program):
        argv = _through_cmd(argv)
    if _needs_path(target):
        variables = {"PATH": os.environ.get("PATH", os.defpath)} | variables
    return {"type": "stdio", "command": argv[0], "args": argv[1:], "env": variables}


def _through_cmd(argv: list[str]) -> list[str]:
    """Node, in which hosts are written, starts a batch file only through cmd."""
    if any(map(_CMD_OPERATORS.search, argv)):
        raise SetupError(
            f"{os.path.basename(argv[0])} is a batch file, so Windows would read a line break or "
            "any of ^ & | < > in this command as code. Remove it, or pass that value with --env."
        )
    # cmd misreads a line that begins with a quoted path, so `call` comes first.
    return ["cmd", "/d", "/c", "call", *argv]


def _needs_path(target: targets.Command) -> bool:
    """Whether it may look for other programs, as npx does for node."""
    if target.argv[0] != sys.executable:
        return True
    for word in target.argv[1:]:
        config = Path(word, "config.toml") if os.path.isdir(word) else Path(word)
        if config.suffix.lower() == ".toml":
            with contextlib.suppress(SetupError):  # `ferrule run` will explain it.
                tables = toml.read(config)
                return any(name.lower() in ("commands", "upstreams") for name in tables)
    return False


def _with_absolute_paths(argv: Sequence[str]) -> list[str]:
    """The words after the program."""
    words = [os.path.abspath(word) if _is_path(word) else word for word in argv[1:]]
    if Path(argv[0]).stem == "ferrule" and words[:1] in (["files"], ["run"]):
        # These two take a folder, so even a bare word is one.
        words[1:2] = [word if word[:1] == "-" else os.path.abspath(word) for word in words[1:2]]
    return words


def _is_path(word: str) -> bool:
    """A bare word that happens to name a folder here, such as `run`, is left alone."""
    if os.path.isfile(word) or word.startswith(("./", "../", f".{os.sep}", f"..{os.sep}")):
        return True
    return os.path.isdir(word) and (word[0] == "." or os.sep in word)
