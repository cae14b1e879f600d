"""`ferrule install`."""

import codecs
import os
import re
import stat
from pathlib import Path

import click

from ferrule.cli import host_files, jsonc, terminal
from ferrule.cli.client_options import parse_headers, resolve
from ferrule.cli.command_entry import command_entry
from ferrule.client import settings, targets
from ferrule.core import files, scripts
from ferrule.core.errors import SetupError
from ferrule.wire.headers import TOKEN
from ferrule.wire.messages import Json

# An environment variable, in any host's spelling.
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)\}")
_OTHER_USERS = stat.S_IRWXG | stat.S_IRWXO


@click.command("install")
@click.argument("host", type=click.Choice(host_files.HOSTS, case_sensitive=False))
@click.argument("target")
@click.option("--name", help="What the host calls the server. Default: a name taken from TARGET.")
@click.option(
    "--env", multiple=True, metavar="NAME=VALUE", help="A variable for the server. May be repeated."
)
@click.option("--project", is_flag=True, help="Change this folder's settings, not the user's.")
@click.option("--file", type=Path, metavar="FILE", help="Change this settings file.")
@click.option("--force", is_flag=True, help="Replace a different server of the same name.")
@click.option(
    "--token",
    metavar="TEXT",
    help="A bearer token for a URL. With '${NAME}', the host reads that environment variable.",
)
@click.option(
    "-H",
    "--header",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="An HTTP header. May be repeated.",
)
def install_command(
    host: str,
    target: str,
    name: str | None,
    env: tuple[str, ...],
    project: bool,
    file: Path | None,
    force: bool,
    token: str | None,
    header: tuple[str, ...],
) -> None:
    """Add a server to a host's settings. The rest of the file stays as it is.

    TARGET is a URL, a script, package.module:name, a config.toml or its folder, or a quoted
    command.
    """
    if target.lower().endswith(settings.SUFFIXES) and os.path.isfile(target):
        raise SetupError(
            "install does not copy entries, which may hold secrets. Name the server itself."
        )
    found = resolve(target)
    headers = _headers(host, token, header)
    entry = _entry(host, found, env, headers)
    name = name or _name(target, found)
    path = file or host_files.settings_file(host, project)
    path = Path(os.path.realpath(path))  # A link stays a link.
    key = "servers" if host == "vscode" else "mcpServers"
    text, document = settings.read(path) if path.exists() else ("", {})
    if not isinstance(document, dict) or not isinstance(document.get(key, {}), dict):
        raise SetupError(f'{path} must be an object, and so must its "{key}". Edit it first.')
    if not force and not _is_same_server(document.get(key, {}).get(name, entry), entry):
        raise SetupError(
            f"{path} already has another server {name!r}. Use --name, or --force to replace it."
        )
    if not text.strip():
        text = "{}\n"
    may_hold_secret = any("${" not in value for value in headers.values())
    _write(path, jsonc.put(text, [key, name], entry).encode(), may_hold_secret)
    terminal.say(f"Added {name!r} to {path}. Restart {host} to use it.")
    if may_hold_secret and project:
        terminal.say(
            f"ferrule: warning: {path.name} now holds the credentials. Keep it out of version "
            "control, or name an environment variable instead, as in --token '${NAME}'.",
            err=True,
        )


def _is_same_server(old: object, new: Json) -> bool:
    """PATH differs from one terminal to the next, so a new one may replace the old."""
    if "PATH" not in new.get("env", {}):
        return old == new
    if not isinstance(old, dict) or not isinstance(old.get("env", {}), dict):
        return False
    first, second = (one | {"env": one.get("env", {}) | {"PATH": ""}} for one in (old, new))
    return first == second


def _write(path: Path, changed: bytes, is_private: bool) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        had_bom = path.exists() and path.read_bytes().startswith(codecs.BOM_UTF8)
        mode = path.stat().st_mode if path.exists() else 0o600
        if is_private:
            mode &= ~_OTHER_USERS
        files.replace(path, codecs.BOM_UTF8 * had_bom + changed, mode)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


def _headers(host: str, token: str | None, lines: tuple[str, ...]) -> dict[str, str]:
    """No error repeats a header, because a mistyped one may have its secret anywhere."""
    headers = parse_headers(lines)
    for name, value in headers.items():
        if not TOKEN.fullmatch(name):
            raise SetupError("A header's name must be one ASCII word, as in -H 'X-Team: sales'.")
        if not re.fullmatch(r"[ -~]+", value):
            raise SetupError("A header's value must be one line of ASCII, and not empty.")
    if token is not None:
        if not re.fullmatch(r"[!-~]+", token.strip()):
            raise SetupError("--token takes the token alone: ASCII without spaces, and not empty.")
        if "authorization" in map(str.lower, headers):
            raise SetupError("Give either --token or an Authorization header, and not both.")
        headers["Authorization"] = f"Bearer {token.strip()}"
    spelling = r"${\1}" if host == "claude-code" else r"${env:\1}"
    return {name: _VARIABLE.sub(spelling, value) for name, value in headers.items()}


def _entry(
    host: str, target: targets.Resolved, env: tuple[str, ...], headers: dict[str, str]
) -> Json:
    if not all("=" in word for word in env):
        raise SetupError("Write each variable as --env NAME=VALUE.")
    if isinstance(target, targets.Remote):
        if host == "claude-desktop" and headers:
            raise SetupError(
                "Claude Desktop's file takes no URL. Put url and headers under [upstreams.NAME] "
                "in a config.toml, and install that file instead."
            )
        if host == "claude-desktop":
            raise SetupError(
                "Claude Desktop's file takes no URL. Add it under Settings, Connectors."
            )
        if env:
            raise SetupError("A server at a URL gets no variables. Leave out --env.")
        entry: Json = {"type": "http", "url": target.url, "headers": headers}
    else:
        assert isinstance(target, targets.Command)
        if headers:
            raise SetupError("--token and --header are for a URL. For a command, use --env.")
        entry = command_entry(target, dict(word.split("=", 1) for word in env))
    typed = host in ("claude-code", "vscode")
    return {name: value for name, value in entry.items() if value and (typed or name != "type")}


def _name(text: str, target: targets.Resolved) -> str:
    if isinstance(target, targets.Remote):
        return target.url.split("/")[2].rpartition("@")[2].split(":")[0]
    assert isinstance(target, targets.Command)
    if scripts.names_module(text) and os.path.abspath(text) in target.argv:
        return re.split("[.:]", os.path.basename(text))[0]
    path = Path(os.path.abspath(scripts.split_file(text)[0]))
    if not path.exists():
        raise SetupError("Give this server a name with --name.")
    if path.is_dir():
        return path.name
    if path.stem in ("server", "config"):
        return path.parent.name
    return path.stem
