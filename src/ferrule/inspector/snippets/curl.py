"""A call as curl."""

import shlex
import textwrap
from typing import Any

from ferrule.client.targets import Remote
from ferrule.core.version import VERSION
from ferrule.inspector.snippets import shell
from ferrule.inspector.snippets.call import Endpoint, Inexpressible, RedactedCall, Snippet
from ferrule.wire import headers, messages
from ferrule.wire.messages import Json
from ferrule.wire.revisions import MODERN

_CLIENT = {"name": "curl", "version": VERSION}


def as_curl(endpoint: Endpoint, method: str, params: Json, schema: Any = None) -> Snippet:
    """curl, for a POSIX shell and Streamable HTTP. A legacy revision begins with its handshake."""
    if not isinstance(endpoint.target, Remote) or endpoint.target.sse:
        raise Inexpressible
    call = RedactedCall(endpoint, params, sends_token=True)
    start = [
        f"curl -sSNg {shell.word(call.url)}",
        "-H 'Content-Type: application/json'",
        "-H 'Accept: application/json, text/event-stream'",
        *(f"-H {shell.word([f'{name}: ', value])}" for name, value in call.headers.items()),
    ]
    if call.token:
        start.append(f"-H {shell.word(['Authorization: Bearer ', call.token])}")
    if endpoint.revision == MODERN:
        return call.snippet(_modern_curl(start, method, call.params, schema))
    return call.snippet(_legacy_curl(start, method, call.params, endpoint.revision))


def _modern_curl(start: list[str], method: str, params: Json, schema: Any) -> str:
    try:
        mirrors = headers.mirrors(schema) if isinstance(schema, dict) else []
    except ValueError:
        mirrors = []
    mirrored = [
        # With a colon and no value, curl would leave the header out.
        f"-H {shlex.quote(f'{name}: {value}' if value else f'{name};')}"
        for name, value in headers.for_request(method, params, MODERN, mirrors).items()
    ]
    meta = {messages.VERSION: MODERN, messages.CAPABILITIES: {}, messages.CLIENT_INFO: _CLIENT}
    return _post([*start, *mirrored], method, params | {"_meta": meta})


def _legacy_curl(start: list[str], method: str, params: Json, revision: str) -> str:
    hello = {"protocolVersion": revision, "capabilities": {}, "clientInfo": _CLIENT}
    initialize = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}
    initialized = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    function = textwrap.indent(shell.command([*start, '"$@"']), "  ")
    # A server with no sessions sends no id, and curl leaves out a header with no value.
    send = (
        f"mcp_post -H {shlex.quote(f'MCP-Protocol-Version: {revision}')}"
        ' -H "Mcp-Session-Id:$mcp_session"'
    )
    opening = [
        "mcp_post -D - -o /dev/null",
        f"--data-raw {shlex.quote(shell.json_text(initialize))}",
        "| grep -i '^mcp-session-id:' | cut -d: -f2- | tr -d '\\r'",
    ]
    return "\n".join(
        [
            f"mcp_post() {{\n{function}\n}}",
            f"mcp_session=$({shell.command(opening)})",
            shell.command([send, f"--data-raw {shlex.quote(shell.json_text(initialized))}"]),
            _post([send], method, params),
        ]
    )


def _post(command: list[str], method: str, params: Json) -> str:
    """The body is a quoted here-document: it needs no escapes, and may have any size."""
    body = shell.json_text(
        {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, indent=2
    )
    return shell.command([*command, "--data-binary @- <<'JSON'"]) + f"\n{body}\nJSON"
