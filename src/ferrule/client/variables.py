"""The variables that hosts fill into the text of their settings files."""

import os
import re
from pathlib import Path

from ferrule.core.errors import SetupError

_BRACED = re.compile(r"\$\{(?P<braced>[^{}]+)\}")
_BRACED_OR_BARE = re.compile(rf"{_BRACED.pattern}|\$(?P<bare>[A-Za-z_]\w*)", re.ASCII)
_OPENCODE = re.compile(r"\{(?P<kind>env|file):(?P<name>[^{}]+)\}")
_BRACED_OR_OPENCODE = re.compile(f"{_BRACED.pattern}|{_OPENCODE.pattern}")
_ONLY_IN_A_HOST = ("input:", "command:", "config:", "workspaceFolder:")
_MOST_FILE_BYTES = 1 << 20


def expand(text: str, workspace: Path, with_bare: bool) -> str:
    """Fill in `${NAME}`. `with_bare` adds Gemini CLI's `$NAME`, which stays if it is not set."""

    def value(found: re.Match[str]) -> str:
        if found["braced"]:
            return _braced(found["braced"], workspace)
        return os.environ.get(found["bare"], found[0])

    return (_BRACED_OR_BARE if with_bare else _BRACED).sub(value, text)


def expand_opencode(text: str, folder: Path, workspace: Path | None) -> str:
    """Fill in `{env:NAME}` and `{file:PATH}`. `folder` holds the settings file.

    With a workspace, `${NAME}` is filled in too. Without a value, it stays for the server's shell.
    """

    def value(found: re.Match[str]) -> str:
        if workspace and found["braced"]:
            try:
                return _braced(found["braced"], workspace)
            except SetupError:
                if found["braced"].startswith(("env:", *_ONLY_IN_A_HOST)):
                    raise
                return found[0]
        name = found["name"]
        if found["kind"] == "env":
            return os.environ.get(name, "")
        return _content(folder / expand_home(name))

    return (_BRACED_OR_OPENCODE if workspace else _OPENCODE).sub(value, text)


def expand_home(word: str) -> str:
    """Put the home folder in place of a `~` that is the whole word, or starts a path."""
    if word[:2] in ("~", "~/", f"~{os.sep}"):
        return os.path.expanduser("~") + word[1:]
    return word


def _braced(expression: str, workspace: Path) -> str:
    if expression.startswith(_ONLY_IN_A_HOST):
        raise SetupError(
            f"uses ${{{expression}}}, which only its host can fill. Use ${{env:NAME}}."
        )
    known = {
        "workspaceFolder": str(workspace),
        "workspaceRoot": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "userHome": os.path.expanduser("~"),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    name, has_default, default = expression.removeprefix("env:").partition(":-")
    value = known.get(name, os.environ.get(name))
    if value is None and not has_default:
        raise SetupError(f"needs the environment variable {name}. Set it.")
    return value or default


def _content(path: Path) -> str:
    if not os.path.isfile(path):
        raise SetupError(f"needs the file {str(path)!r}. Create it, or correct the path.")
    try:
        if path.stat().st_size > _MOST_FILE_BYTES:
            raise SetupError(f"needs the file {path}, which is over 1 MiB. Correct the path.")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"needs the file {path}, which is not UTF-8. Save it as UTF-8.") from None
    if "\0" in text:  # Neither a header nor an environment variable can hold one.
        raise SetupError(f"needs the file {path}, which has a NUL. Save it as UTF-8 text.")
    return text.strip()
