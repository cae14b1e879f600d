"""The options, and the error handling, of every command that reaches a server."""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import os
import shutil
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

import click

from ferrule.cli import terminal
from ferrule.cli.decorators import Callback, Decorator, combined
from ferrule.client import resolver, settings, targets
from ferrule.client.auth.options import Auth, ClientCredentials, OAuth, open_browser
from ferrule.client.errors import TransportError, details
from ferrule.core import scripts
from ferrule.core.errors import SetupError, ToolError
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json

_T = TypeVar("_T")

TARGET_HELP = """TARGET is a URL, an mcpServers JSON file, a script, package.module:name,
a config.toml or its folder, or a quoted command such as "npx -y some-server"."""


@dataclasses.dataclass
class ClientOptions:
    """The command-line options that say which server to use, and how."""

    target: targets.Resolved
    revision: str | None
    auth: Auth | None
    timeout: float | None
    as_json: bool = False
    traces: bool = False

    def trace(self, record: Json) -> None:
        """Print a trace record to stderr, if --trace was given."""
        if self.traces:
            text = terminal.to_json(record) if self.as_json else terminal.show_record(record)
            terminal.say(text, err=True, dim=True)


_SERVER = click.option("--server", metavar="NAME", help="Use this entry of an mcpServers file.")
_REVISION = click.option("--revision", metavar="DATE", help="Use only this protocol revision.")
_TIMEOUT_AND_AUTH = combined(
    click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="Fail if the server sends nothing for this long.",
    ),
    click.option(
        "-H",
        "--header",
        multiple=True,
        metavar="'NAME: VALUE'",
        help="An HTTP header. May be repeated.",
    ),
    click.option("--token", metavar="TEXT", help="A bearer token. Default: FERRULE_TOKEN."),
    click.option(
        "--oauth", is_flag=True, help="Log in through a browser, if needed. The login is saved."
    ),
    click.option(
        "--client-id",
        metavar="ID",
        help="The id of a registered OAuth client. Its secret is read from FERRULE_CLIENT_SECRET. "
        "Without --oauth, the client credentials grant is used.",
    ),
    click.option(
        "--redirect-port",
        type=click.IntRange(0, 65535),
        default=0,
        metavar="PORT",
        help="With --oauth: the port of the redirect URI, http://127.0.0.1:PORT/callback.",
    ),
    click.option(
        "--assume-pkce",
        is_flag=True,
        help="With --oauth: log in even if the issuer's metadata does not mention PKCE.",
    ),
)

# The options that `read_options` takes.
connection_options = combined(_SERVER, _REVISION, _TIMEOUT_AND_AUTH)


def read_options(target: str | targets.Resolved, given: dict[str, Any]) -> ClientOptions:
    """The options for TARGET. Their values are removed from `given`, which click made."""
    server = given.pop("server")
    found = resolve(target, server) if isinstance(target, str) else target
    found = _with_headers(found, given.pop("header"))
    auth = _auth(found, given.pop("token"), given.pop("oauth"), given.pop("client_id"))
    login = {name: given.pop(name) for name in ("redirect_port", "assume_pkce")}
    if isinstance(auth, OAuth):
        auth = dataclasses.replace(auth, **login)
    return ClientOptions(found, given.pop("revision", None), auth, given.pop("timeout"))


def client_command(command: Callable[..., Awaitable[int]]) -> Callback:
    """Make a click callback of `async def command(options, ...)`, which returns an exit status."""
    callback = _callback(command, "TARGET", connection_options)
    callback.__doc__ = f"{inspect.cleandoc(command.__doc__ or '')}\n\n{TARGET_HELP}"
    return callback


def http_command(command: Callable[..., Awaitable[int]]) -> Callback:
    """The same for a command that sends plain HTTP to a URL, and so has no protocol revision."""
    return _callback(command, "URL", combined(_SERVER, _TIMEOUT_AND_AUTH))


def _callback(command: Callable[..., Awaitable[int]], metavar: str, shared: Decorator) -> Callback:
    @click.argument("target", metavar=metavar)
    @click.option("--json", "as_json", is_flag=True, help="Print JSON, also for an error.")
    @shared
    @click.option(
        "--trace", "traces", is_flag=True, help="Show the traffic on stderr, with secrets redacted."
    )
    @functools.wraps(command)
    def run(target: str, as_json: bool, traces: bool, **given: Any) -> None:
        with exit_on_error(as_json):
            options = read_options(target, given)
            options.as_json, options.traces = as_json, traces
            sys.exit(asyncio.run(cancel_on_signal(command(options, **given))))

    return run


@contextlib.contextmanager
def exit_on_error(as_json: bool) -> Iterator[None]:
    """Report an expected error, and exit with its status."""
    try:
        yield
    except (SetupError, ProtocolError, ToolError, TransportError) as error:
        _report(error, as_json)
        sys.exit(2 if isinstance(error, SetupError) else 1)
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit(130)


def resolve(text: str, server: str | None = None) -> targets.Resolved:
    """The target that TARGET names. Unlike in `Client`, it may be a quoted command."""
    is_module = scripts.names_module(text) and os.path.isdir(os.path.dirname(text) or ".")
    if not (targets.is_url(text) or is_module or os.path.exists(scripts.split_file(text)[0])):
        try:
            argv = settings.split_command(text)
        except SetupError as error:
            raise SetupError(f"TARGET {error}") from None
        if len(argv) > 1 or shutil.which(argv[0]):
            return targets.Command(argv)
    return resolver.resolve(text, server)


async def cancel_on_signal(work: Awaitable[_T]) -> _T:
    """SIGTERM and SIGHUP unwind like Ctrl-C, so that the server is told and its process ends."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    for number in {signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
    return await work


def parse_headers(lines: tuple[str, ...]) -> dict[str, str]:
    """The values of --header, by name."""
    if not all(":" in line for line in lines):
        raise SetupError("Write each header as --header 'Name: value'.")
    pairs = (line.split(":", 1) for line in lines)
    return {name.strip(): value.strip() for name, value in pairs}


def _with_headers(target: targets.Resolved, lines: tuple[str, ...]) -> targets.Resolved:
    given = parse_headers(lines)
    if not isinstance(target, targets.Remote):
        return target
    return dataclasses.replace(target, headers={**target.headers, **given})


def _auth(
    target: targets.Resolved, token: str | None, oauth: bool, client_id: str | None
) -> Auth | None:
    secret = os.environ.get("FERRULE_CLIENT_SECRET") if client_id else None
    if client_id and secret and not oauth:
        return ClientCredentials(client_id=client_id, client_secret=secret)
    if not oauth and (token or "authorization" in map(str.lower, getattr(target, "headers", ()))):
        return token
    if not oauth and os.environ.get("FERRULE_TOKEN"):
        return os.environ["FERRULE_TOKEN"]
    open_url = open_browser if oauth else None
    return OAuth(client_id=client_id, client_secret=secret, open_url=open_url)


def _report(error: Exception, as_json: bool) -> None:
    advice = ""
    if (
        isinstance(error, TransportError)
        and details(error).kind == "status"
        and error.status == 401
    ):
        advice = " Use --token or --oauth."
    terminal.say(f"ferrule: {error}{advice}", err=True)
    if as_json:
        names = ("code", "data", "status", "may_have_run")
        fields = {
            name: getattr(error, name) for name in names if getattr(error, name, None) is not None
        }
        terminal.print_json({"error": {"message": getattr(error, "message", str(error)), **fields}})
