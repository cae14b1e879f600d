"""A target as the file records it: without secrets, and relative to the file."""

import dataclasses
import os
import re
from collections.abc import Collection
from pathlib import Path
from urllib.parse import urlsplit

from ferrule.client import resolver, targets
from ferrule.core import redaction, scripts
from ferrule.core.errors import SetupError
from ferrule.replay import secrets
from ferrule.replay.call_secrets import CallSecrets, Variable
from ferrule.replay.file import SavedTarget, Word

_SUFFIX = ".calls.json"


def record(text: str, server: str | None, found: targets.Resolved, file: Path) -> SavedTarget:
    """For a TARGET and a `--server` as they were typed, which have been resolved to `found`."""
    folder, here = file.resolve().parent, Path.cwd()
    known = secrets.of_connection(found, None)
    if targets.is_url(text):
        return SavedTarget(url=_url(text, known))
    is_module = scripts.names_module(text) and os.path.isdir(os.path.dirname(text) or ".")
    if is_module or os.path.exists(scripts.split_file(text)[0]):
        # An unrelated folder would not be there in another checkout.
        is_related = here.is_relative_to(folder) or folder.is_relative_to(here)
        cwd = _relative(here, folder) if is_related else "."
        return SavedTarget(path=_relative(Path(text), folder), server=server, cwd=cwd)
    assert isinstance(found, targets.Command)
    return SavedTarget(command=_command(list(found.argv), known), cwd=_relative(here, folder))


def restore(saved: SavedTarget, file: Path, server: str | None = None) -> targets.Resolved:
    """The target to connect to. Raises SetupError if it cannot be found."""
    folder = file.resolve().parent
    try:
        words = secrets.from_variables(saved.command or [saved.url or ""], {}, set())
    except SetupError as error:
        raise SetupError(f"The target in {file} {error}") from None
    if not all(isinstance(word, str) for word in words):
        raise SetupError(f'The target in {file} must be text or {{"$env": "NAME"}}.')
    if saved.url:
        if not targets.is_url(words[0]):
            raise SetupError(f"The url in {file} must start with http:// or https://.")
        return targets.Remote(words[0])
    found: targets.Resolved = targets.Command(words)
    if saved.path:
        try:
            found = resolver.resolve(os.path.normpath(folder / saved.path), server or saved.server)
        except SetupError as error:
            raise SetupError(
                f"Cannot use the target in {file}. {error} To use another, give --target."
            ) from None
    if not isinstance(found, targets.Command) or found.cwd:
        return found
    cwd = os.path.normpath(folder / saved.cwd)
    if not os.path.isdir(cwd):
        raise SetupError(f'The target in {file} runs in {cwd}, which is not a folder. Edit "cwd".')
    return dataclasses.replace(found, cwd=cwd)


def default_file(text: str, server: str | None, found: targets.Resolved) -> Path:
    """A file in the current folder that is named after the target."""
    saved = record(text, server, found, Path(_SUFFIX))
    if saved.url:
        name = urlsplit(text).netloc.rpartition("@")[2]
    elif saved.command:
        words = [word for word in saved.command if isinstance(word, str) and word[:1] != "-"]
        files = [word for word in words[1:] if re.search(r"[./-]", word)]
        name = Path((files or words or [""])[0]).stem
    else:
        name = server or Path(os.path.abspath(text)).stem
    plain = re.sub(r"[^\w.-]+", "-", name)[:60].strip(".-")
    return Path(f"{plain or 'server'}{_SUFFIX}").absolute()


def _url(url: str, known: Collection[str]) -> Word:
    if "@" not in urlsplit(url).netloc and secrets.hide_in_texts(url, known) == url:
        return url
    like = secrets.hide_in_texts(redaction.url(url), known)
    return secrets.variable(url, "url", {}) | {"like": like}


def _command(argv: list[str], known: Collection[str]) -> list[Word]:
    words: list[Word] = []
    taken: dict[str, str] = {}
    for word, pieces in zip(argv, CallSecrets(known).command(argv), strict=True):
        hidden = [piece for piece in pieces if isinstance(piece, Variable)]
        if hidden:
            like = "".join(one if isinstance(one, str) else redaction.HIDDEN for one in pieces)
            saved = secrets.variable(word, hidden[0].name.removeprefix("MCP_"), taken)
            words.append(saved if like == redaction.HIDDEN else saved | {"like": like})
        elif os.path.isabs(word) and Path(word).is_relative_to(Path.cwd()):
            words.append(f"./{Path(word).relative_to(Path.cwd()).as_posix()}")
        else:
            words.append(word)
    return words


def _relative(path: Path, folder: Path) -> str:
    real = path.absolute().parent.resolve() / path.absolute().name
    try:
        return Path(os.path.relpath(real, folder)).as_posix()
    except ValueError:  # On Windows, it is on another drive.
        return real.as_posix()
