"""`ferrule connect`: hand a personal credential to a gateway, or take it back."""

import contextlib
import signal
import sys
from typing import Any

import click
import msgspec

from ferrule.cli import terminal
from ferrule.cli.client_options import ClientOptions, http_command
from ferrule.client import targets
from ferrule.client.auth import browser
from ferrule.client.auth.options import open_browser
from ferrule.client.errors import Silence, TransportError
from ferrule.client.pending_request import PendingRequest
from ferrule.client.trace import Trace
from ferrule.client.transports import web
from ferrule.client.transports.http import Http
from ferrule.core.errors import SetupError, ToolError
from ferrule.core.limits import Limits
from ferrule.wire import messages
from ferrule.wire.messages import Json

_HEADERS = {"Content-Type": "application/json", "Accept": "application/json"}
_SECONDS = 60
_MOST_BYTES = 64 * 1024


@click.command("connect")
@http_command
@click.argument("name")
@click.option("--secret-stdin", is_flag=True, help="Read the secret from stdin, and do not ask.")
@click.option("--forget", is_flag=True, help="Remove your credential from the gateway.")
async def connect_command(
    options: ClientOptions, name: str, secret_stdin: bool, forget: bool
) -> int:
    """Give a gateway your own credential for an upstream or API.

    URL is the gateway's MCP endpoint, or an mcpServers file that has it. NAME is the upstream or
    API. The command asks for your secret, or opens a browser if NAME uses an OAuth login.

    --token, --header and the OAuth options identify you to the gateway. They are not sent to NAME.
    """
    if not isinstance(options.target, targets.Remote):
        raise SetupError("The first argument must be the gateway's URL, such as https://HOST/mcp.")
    if forget and secret_stdin:
        raise SetupError("--forget needs no secret. Remove --secret-stdin.")
    trace = Trace(options.trace) if options.traces else None
    http = Http(options.target, options.auth, Limits(), trace)
    route = _Route(http, name, options.timeout or _SECONDS)
    try:
        answer = await (route.ask("forget") if forget else _connect(route, name, secret_stdin))
    finally:
        await http.close()
    caller = answer.get("caller")
    if options.as_json:
        terminal.print_json(answer)
    elif not forget:
        terminal.say(f"{caller} is connected to {name}.")
    elif answer.get("removed"):
        terminal.say(f"The credential of {caller} for {name} is removed.")
    else:
        terminal.say(f"{caller} had no credential for {name}.")
    return 0


class _Route:
    """A gateway's credentials route, for one of its upstreams or APIs."""

    def __init__(self, http: Http, name: str, timeout: float) -> None:
        self._http = http
        self._name = name
        self._timeout = timeout
        path = f"{http.url.raw_path.rstrip('/')}/credentials"
        self._url = http.url.with_path(path, encoded=True, keep_query=True)

    async def ask(self, action: str, **fields: Any) -> Json:
        """Raises ToolError with the gateway's own words, or TransportError."""
        try:
            body = messages.encode({"action": action, "name": self._name, **fields})
        except UnicodeEncodeError:
            raise SetupError("NAME and the secret must be UTF-8.") from None
        silence = Silence(f"{self._http.label} did not answer within {self._timeout:g} s.")
        with PendingRequest(0, None, self._timeout, self._timeout, lambda *_: silence) as pending:
            sent = self._http.exchange("POST", _HEADERS, body, pending, self._url)
            async with await sent as response:
                data = await web.read(response, _MOST_BYTES)
        if response.status == 404:
            raise TransportError(
                f"{self._http.label} takes no personal credentials. Check that it is the "
                "gateway's MCP endpoint, and that an upstream or API there has `personal`."
            )
        with contextlib.suppress(msgspec.DecodeError, KeyError, TypeError):
            answer = msgspec.json.decode(data, type=Json)
            if response.status == 200:
                return answer
            if response.status in (400, 503):
                raise ToolError(answer["error"]["message"])
        raise web.refusal(response, data, None)


async def _connect(route: _Route, name: str, secret_stdin: bool) -> Json:
    wanted = await route.ask("describe")
    if wanted.get("kind") != "oauth":
        secret = _read_secret(name, secret_stdin)
        return await route.ask("save", secret=secret)
    if secret_stdin:
        raise SetupError(f"{name} uses a login in a browser, and no secret. Remove --secret-stdin.")
    port = wanted.get("redirect_port") or 0
    with browser.listen(port, required=True) as listener:
        login = await route.ask("begin_login", port=listener.getsockname()[1])
        reply = await browser.redirect_query(web.parse_url(login["page"]), listener, open_browser)
    return await route.ask("finish_login", begun=login["begun"], reply=reply)


def _read_secret(name: str, from_stdin: bool) -> str:
    """This blocks the event loop, so a signal must interrupt it by an exception."""
    numbers = signal.SIGINT, signal.SIGTERM
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        return _read_stdin() if from_stdin else _ask_for(name)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _read_stdin() -> str:
    try:
        return sys.stdin.buffer.read(_MOST_BYTES).decode()
    except UnicodeDecodeError:
        raise SetupError("The secret on stdin is not UTF-8. Save it as UTF-8.") from None


def _ask_for(name: str) -> str:
    if not sys.stdin.isatty():
        raise SetupError("There is no terminal to ask for the secret. Use --secret-stdin.")
    secret: str = click.prompt(f"Your secret for {terminal.safe(name)}", hide_input=True, err=True)
    return secret
