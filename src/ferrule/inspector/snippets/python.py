"""A call as a Python script."""

import pprint
import textwrap
from typing import Any

from ferrule.client.auth.options import ClientCredentials
from ferrule.client.targets import Command
from ferrule.inspector.snippets.call import Endpoint, RedactedCall, Snippet, is_plain, logs_in
from ferrule.replay.call_secrets import Text
from ferrule.wire import headers
from ferrule.wire.messages import Json

_METHODS = {
    "tools/call": "call_tool",
    "resources/read": "read_resource",
    "prompts/get": "get_prompt",
}


def as_python(endpoint: Endpoint, method: str, params: Json, schema: Any = None) -> Snippet:
    """A whole script that uses `ferrule.Client`."""
    call = RedactedCall(endpoint, params)
    target = endpoint.target
    words = call.argv or [call.url]
    place = ", ".join(map(_python, words))
    settings = [place if len(words) == 1 and not call.is_program else f"[{place}]"]
    if call.headers:
        pairs = (f"{name!r}: {_python([value])}" for name, value in call.headers.items())
        settings.append(f"headers={{{', '.join(pairs)}}}")
    names = ["Client"]
    login = _python_login(endpoint, call)
    if login:
        settings.append(f"auth={login}")
        names += [name for name in ("ClientCredentials", "OAuth") if login.startswith(name)]
    if endpoint.is_pinned:
        settings.append(f"revision={endpoint.revision!r}")
    body = []
    if isinstance(target, Command):
        body += [f"os.chdir({target.cwd!r})"] if target.cwd else []
        for name, variable in call.environment.items():
            if name == variable.name:
                body.append(f"assert {name!r} in os.environ  # The server reads it.")
            else:
                body.append(f"os.environ[{name!r}] = {_python([variable])}")
    body.append(f"async with {_invocation('Client', settings)} as client:")
    body.append(textwrap.indent(f"result = await {_python_call(method, call.params)}", " " * 4))
    body.append("print(json.dumps(result, ensure_ascii=False, indent=2))")
    uses_os = call.secrets.variables or getattr(target, "cwd", None)
    imports = "import asyncio\nimport json\n" + ("import os\n" if uses_os else "")
    main = textwrap.indent("\n".join(body), " " * 4)
    return call.snippet(
        f"{imports}\nfrom ferrule import {', '.join(names)}\n\n\n"
        f"async def main():\n{main}\n\n\nasyncio.run(main())"
    )


def _python_login(endpoint: Endpoint, call: RedactedCall) -> str:
    auth = endpoint.auth
    if call.token:
        return _python([call.token])
    if isinstance(endpoint.target, Command) or not logs_in(endpoint):
        return ""
    settings = [
        f"{name}={getattr(auth, name)!r}"
        for name in ("client_id", "redirect_port", "assume_pkce")
        if getattr(auth, name, None)
    ]
    settings += [f"client_secret={_python([secret])}" for secret in call.environment.values()]
    kind = "ClientCredentials" if isinstance(auth, ClientCredentials) else "OAuth"
    return f"{kind}({', '.join(settings)})"


def _python(text: Text) -> str:
    pieces = [
        repr(piece) if isinstance(piece, str) else f"os.environ[{piece.name!r}]"
        for piece in text
        if piece
    ]
    return " + ".join(pieces) or "''"


def _python_call(method: str, params: Json) -> str:
    values: list[Any] = [method, params]
    function = "request"
    if method in _METHODS and is_plain(method, params):
        function = _METHODS[method]
        values = [params.get(headers.NAMED_BY[method])]
        values += [params["arguments"]] if params.get("arguments") else []
    literals = [pprint.pformat(value, width=84, sort_dicts=False) for value in values]
    return _invocation(f"client.{function}", literals)


def _invocation(function: str, arguments: list[str]) -> str:
    line = f"{function}({', '.join(arguments)})"
    if len(line) <= 70 and "\n" not in line:
        return line
    lines = textwrap.indent("".join(f"{one},\n" for one in arguments), " " * 4)
    return f"{function}(\n{lines})"
