"""A call as a `ferrule` command."""

import shlex
from typing import Any

import msgspec

from ferrule.client.auth.options import OAuth
from ferrule.client.targets import Command
from ferrule.inspector.snippets import shell
from ferrule.inspector.snippets.call import Endpoint, Inexpressible, RedactedCall, Snippet, is_plain
from ferrule.wire import headers
from ferrule.wire.messages import Json

COMMANDS = {"tools/call": "call", "resources/read": "read", "prompts/get": "prompt"}
# Linux refuses a longer word on a command line.
_LONGEST_WORD_BYTES = 128 * 1024 - 1


def as_command(endpoint: Endpoint, method: str, params: Json, schema: Any = None) -> Snippet:
    """`ferrule call`, `read` or `prompt`, for a POSIX shell. `schema` is a tool's input schema."""
    if method not in COMMANDS or not is_plain(method, params):
        raise Inexpressible
    call = RedactedCall(endpoint, params)
    target = endpoint.target
    options = [f"-H {shell.word([f'{name}: ', value])}" for name, value in call.headers.items()]
    options += _login_options(endpoint)
    if endpoint.is_pinned:
        options.append(f"--revision {shlex.quote(endpoint.revision)}")
    words = [str(call.params.get(headers.NAMED_BY[method]))]
    for name, value in (call.params.get("arguments") or {}).items():
        words.append(_argument(name, value, method == "prompts/get" or _is_text(schema, name)))
    # A terminal would act on a control character as it is pasted.
    if not all(one.isprintable() and len(one.encode()) <= _LONGEST_WORD_BYTES for one in words):
        raise Inexpressible
    if any(word.startswith("-") for word in words):
        options.append("--")
    pieces = [f"ferrule {COMMANDS[method]} {shell.word(call.target_word())}", *options]
    pieces += map(shlex.quote, words)
    settings = [shell.word([f"{name}=", value]) for name, value in call.environment.items()]
    if not all(name.isascii() and name.isidentifier() for name in call.environment):
        settings.insert(0, "env --")
    text = shell.command([*settings, *pieces])
    if isinstance(target, Command) and target.cwd:
        text = f"(cd {shlex.quote(target.cwd)} && {text})"
    return call.snippet(text)


def _login_options(endpoint: Endpoint) -> list[str]:
    auth = endpoint.auth
    if isinstance(endpoint.target, Command) or auth is None or isinstance(auth, str):
        return []
    options = [f"--client-id {shlex.quote(auth.client_id)}"] if auth.client_id else []
    if isinstance(auth, OAuth) and auth.open_url:
        options.append("--oauth")
        options += [f"--redirect-port {auth.redirect_port}"] if auth.redirect_port else []
        options += ["--assume-pkce"] if auth.assume_pkce else []
    return options


def _is_text(schema: Any, name: str) -> bool:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    one = properties.get(name) if isinstance(properties, dict) else None
    return (
        isinstance(one, dict) and one.get("type") == "string" and not {"$ref", "anyOf"} & set(one)
    )


def _is_json(text: str) -> bool:
    """The command reads such text as JSON if the tool is not listed to it, as an App's is not."""
    try:
        msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def _argument(name: str, value: Any, is_text: bool) -> str:
    """NAME=TEXT where that can mean nothing else, and otherwise NAME:=JSON."""
    if not name or "=" in name:
        raise Inexpressible
    is_plain = isinstance(value, str) and value.isprintable() and not _is_json(value)
    if is_text and is_plain and not name.endswith(":"):
        return f"{name}={value}"
    return f"{name}:={shell.json_text(value)}"
