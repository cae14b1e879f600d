"""The `mcpServers` files in which hosts list their servers."""

import functools
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ferrule.client import variables
from ferrule.client.targets import Command, Remote, is_url
from ferrule.core import files
from ferrule.core.errors import SetupError, suggest
from ferrule.wire.messages import Json

SUFFIXES = (".json", ".jsonc", ".json5")

# A host keeps a project's settings in such a folder, and starts servers in the one above.
_HOST_FOLDERS = (".vscode", ".cursor")
_LIST_KEYS = ("mcpservers", "servers", "context_servers", "amp.mcpservers")
_URL_KEYS = ("url", "serverurl", "httpurl", "baseurl")
_TRANSPORTS = {
    **dict.fromkeys(("stdio", "local"), "stdio"),
    **dict.fromkeys(("http", "streamablehttp", "streamable", "httpstream", "remote"), "http"),
    "sse": "sse",
}


def read(path: Path) -> tuple[str, Any]:
    """A settings file's text, and its value. Comments and trailing commas are allowed."""
    import pyjson5

    text = files.read_text(path, newline="")
    try:
        return text, pyjson5.decode(text) if text.strip() else {}
    except pyjson5.Json5Exception as error:
        near = re.search(r"near (\d+)", error.message or "")
        where = f" at line {len(text[: int(near[1])].splitlines())}" if near else ""
        raise SetupError(
            f"{path} is not valid JSON{where}. Check its commas, quotes and brackets."
        ) from None


class HostFile:
    """The servers that a host's settings list. A faulty entry raises only when it is used."""

    def __init__(self, document: Any, path: Path | None = None) -> None:
        self._source = str(path or "The settings")
        self._folder = path.resolve().parent if path else Path.cwd()
        is_in_host_folder = path and self._folder.name in _HOST_FOLDERS
        self._workspace = self._folder.parent if is_in_host_folder else self._folder
        self._entries = _entries(document, self._source)

    @classmethod
    def load(cls, path: Path) -> "HostFile":
        """Read the settings from a file."""
        return cls(read(path)[1], path)

    def each(self) -> dict[str, Callable[[], Remote | Command]]:
        """For every server that is not disabled, a function that gives its target."""
        names = [name for name, entry in self._entries.items() if entry.is_enabled]
        if not names:
            raise SetupError(f"{self._source} lists only disabled servers. Enable one.")
        return {name: functools.partial(self.choose, name) for name in names}

    def choose(self, name: str | None) -> Remote | Command:
        """The target of the named entry. Without a name, that of the only enabled one."""
        listed, source = self._entries, self._source
        if name is None:
            enabled = [name for name, entry in listed.items() if entry.is_enabled] or list(listed)
            if len(enabled) > 1:
                raise SetupError(
                    f"{source} lists {', '.join(enabled)}. Choose one with --server or server=."
                )
            name = enabled[0]
        if name not in listed:
            known = suggest(name, listed) or f" It lists {', '.join(listed)}."
            raise SetupError(f"{source} has no server {name!r}.{known}")
        entry = listed[name]
        try:
            if not entry.is_enabled:
                raise SetupError("is disabled. Enable it in the file.")
            return _target(entry.keys, self._workspace, functools.partial(self._text, entry))
        except SetupError as error:
            raise SetupError(f"{source}: the server {name!r} {error}") from None

    def is_remote(self, name: str) -> bool:
        """Whether an entry, even a faulty one, is meant to be an HTTP server."""
        return any(self._entries[name].keys.get(key) for key in _URL_KEYS)

    def _text(self, entry: "_Entry", value: Any) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        if entry.is_opencode:
            workspace = self._workspace if entry.is_in_list else None
            return variables.expand_opencode(str(value), self._folder, workspace)
        return variables.expand(str(value), self._workspace, self._folder.name == ".gemini")


@dataclass
class _Entry:
    # In lower case. There are none if the entry is not an object.
    keys: Json
    is_enabled: bool
    is_opencode: bool
    # False directly under "mcp", where only OpenCode puts entries.
    is_in_list: bool


def lists_servers(document: Mapping[str, Any]) -> bool:
    """Whether a dict is a host's settings, and not a dict of names and targets."""
    if any(isinstance(document.get(key), Mapping) for key in ("mcpServers", "servers")):
        return True
    mcp = document.get("mcp")
    return isinstance(mcp, Mapping) and any(map(_is_entry, mcp.values()))


def _entries(document: Any, source: str) -> dict[str, _Entry]:
    if not isinstance(document, Mapping):
        raise SetupError(f"{source} must be a JSON object.")
    top = _lowered(document)
    listed = _listed(top)
    if not listed and _is_entry(top):
        listed = {"server": top}
    if not listed:
        raise SetupError(f'{source} lists no servers. Add them under "mcpServers".')
    mcp = _lowered(top.get("mcp"))
    is_under_mcp = bool(mcp) and not any(top.get(key) for key in _LIST_KEYS)
    entries = {}
    for name, given in listed.items():
        keys = _lowered(given)
        is_off = (
            _word(keys, "disabled") == "true"
            or _word(keys, "enabled") == "false"
            or _is_left_out(name, mcp)
        )
        is_opencode = is_under_mcp and _word(keys, "type") in ("local", "remote")
        entries[name] = _Entry(keys, not is_off, is_opencode, listed is not top.get("mcp"))
    return entries


def _listed(top: Json) -> Mapping[str, Any]:
    """The object that has a member for each server. It is empty if there is none."""
    for table in (top, _lowered(top.get("mcp"))):
        for key in _LIST_KEYS:
            listed = table.get(key)
            if listed and isinstance(listed, Mapping) and not _is_entry(listed):
                return listed
    # OpenCode 1 has the names directly under "mcp".
    mcp = top.get("mcp")
    if isinstance(mcp, Mapping) and any(map(_is_entry, mcp.values())):
        return mcp
    return {}


def _is_entry(value: Any) -> bool:
    """An object under "command" is something else: OpenCode's own commands, or a server's name."""
    keys = _lowered(value)
    return any(
        isinstance(keys.get(key), str | list | os.PathLike) for key in ("command", *_URL_KEYS)
    )


def _is_left_out(name: str, mcp: Json) -> bool:
    """Gemini CLI turns servers off with two lists of names."""
    allowed, excluded = mcp.get("allowed"), mcp.get("excluded")
    if isinstance(excluded, list) and name in excluded:
        return True
    return isinstance(allowed, list) and bool(allowed) and name not in allowed


def _target(entry: Json, workspace: Path, text: Callable[[Any], str]) -> Remote | Command:
    """Keys that mean something only to a host are passed over."""

    def table(key: str) -> dict[str, str]:
        values = entry.get(key) or {}
        if not isinstance(values, Mapping):
            raise SetupError(f'needs "{key}" to be an object.')
        return {name: text(value) for name, value in values.items() if value is not None}

    transport = _transport(entry)
    url = next(filter(None, map(entry.get, _URL_KEYS)), None)
    if url and transport != "stdio":
        url = text(url).strip()
        if not is_url(url):
            raise SetupError("needs a url that starts with http:// or https://.")
        return Remote(url, table("headers"), transport == "sse")
    command, args = entry.get("command"), entry.get("args") or []
    if not command or transport in ("http", "sse"):
        raise SetupError('needs a "url" for HTTP, or a "command" for stdio.')
    if isinstance(command, Mapping):
        raise SetupError('needs "command" to be text or a list. Move "args" and "env" beside it.')
    if not isinstance(args, list):
        raise SetupError('needs "args" to be a list.')
    if entry.get("envfile"):
        raise SetupError('has an envFile, which Ferrule does not read. Move its values into "env".')
    parts = command if isinstance(command, list) else [command]
    words = [text(part) for part in (*parts, *args)]
    argv = [variables.expand_home(word) for word in words]
    if len(argv) == 1 and not os.path.exists(workspace / argv[0]):
        argv = split_command(words[0])  # Some hosts take a whole command line.
    cwd = text(entry.get("cwd") or "")
    if "\0" in cwd:
        raise SetupError('has a NUL in "cwd". Remove it.')
    env = table("environment") | table("env")
    return Command(argv, env, str(workspace / os.path.expanduser(cwd)))


def split_command(line: str) -> list[str]:
    """Split a command line into words, as a shell would."""
    try:
        words = (_windows_words(line) if os.name == "nt" else shlex.split(line)) or [line]
    except ValueError:
        raise SetupError("has a command whose quotes do not pair up.") from None
    return [variables.expand_home(word) for word in words]


def _windows_words(line: str) -> list[str]:
    """A backslash is part of a path. A single quote counts only around a whole word."""
    if line.count('"') % 2:
        raise ValueError("A quote is not closed.")
    words = re.findall(r"""'([^']*)'(?!\S)|((?:"[^"]*"|[^\s"])+)""", line)
    return [quoted or other.replace('"', "") for quoted, other in words]


def _transport(entry: Json) -> str | None:
    given = entry.get("type") or entry.get("transport") or entry.get("transporttype")
    if not given:
        return None
    plain = re.sub(r"[-_ ]", "", str(given).lower())
    if plain not in _TRANSPORTS:
        raise SetupError(f"has the unknown transport {given!r}. Use stdio, streamable-http or sse.")
    return _TRANSPORTS[plain]


def _word(keys: Json, key: str) -> str:
    return str(keys.get(key)).strip().lower()


def _lowered(value: Any) -> Json:
    """An object with its keys in lower case. Any other value gives an empty one."""
    if not isinstance(value, Mapping):
        return {}
    return {str(name).lower(): item for name, item in value.items()}
