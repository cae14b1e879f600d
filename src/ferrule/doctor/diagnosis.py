"""From a failure to its step, its side and its fix."""

import re

from ferrule.client import targets
from ferrule.client.errors import NO_SESSION, TransportError, details
from ferrule.doctor.report import Finding, Side
from ferrule.wire import errors
from ferrule.wire.errors import ProtocolError

_FAULTS: dict[str, tuple[str, Side, str]] = {
    "unreachable": ("reach", "client", "Start the server, or correct its address or command."),
    "crash": (
        "reach",
        "server",
        (
            "Run the command yourself, and fix the error in its stderr. The usual cause is a wrong "
            "interpreter, working directory or environment variable."
        ),
    ),
    "proxy": (
        "reach",
        "proxy",
        "Check the server behind the proxy, and the proxy's address for it.",
    ),
    "path": ("path", "client", "Ask the server's operator for the endpoint's path."),
    "accept": (
        "headers",
        "server",
        (
            "The client must send Accept: application/json, text/event-stream. The server and any "
            "proxy must allow that header."
        ),
    ),
    "origin": (
        "headers",
        "server",
        "Add that Origin to the server's allowed_origins, or do not send the header.",
    ),
    "host": (
        "headers",
        "server",
        "Add this host name to the server's allowed_hosts, or have the proxy rewrite Host.",
    ),
    "mirror": (
        "headers",
        "proxy",
        "Make the proxy pass on the MCP-Protocol-Version and Mcp-* headers.",
    ),
    "unauthorized": ("auth", "client", "Give valid credentials with --token, --oauth or --header."),
    "forbidden": ("auth", "client", "Ask the operator for access, or a token with more scope."),
    "version": ("revisions", "server", "Upgrade whichever side is older, or leave out --revision."),
    "session": (
        "handshake",
        "server",
        (
            "Return Mcp-Session-Id from initialize, and accept it in later requests. With several "
            "workers, share the sessions or route by that header. Check that no proxy removes it."
        ),
    ),
    "silence": (
        "handshake",
        "server",
        (
            "Check that the server uses this transport, and flushes its output after each line. If "
            "it is only slow, raise --timeout."
        ),
    ),
    "error": (
        "handshake",
        "server",
        "The request was valid. Look for the cause in the server's log.",
    ),
}
_BY_KIND = {
    "reach": "unreachable",
    "exit": "crash",
    "silence": "silence",
    "version": "version",
    "session": "session",
    "auth": "unauthorized",
}
# What servers say when a status could mean several things.
_NAMED = {
    "session": NO_SESSION,
    "origin": re.compile(r"\borigin\b", re.IGNORECASE),
    "host": re.compile(r"\bhost\b", re.IGNORECASE),
    "version": re.compile(r"protocol.?version|unsupported.{0,12}\bversion", re.IGNORECASE),
}
_REFUSED = re.compile(r"\bconnection refused\b", re.IGNORECASE)
_BY_STATUS = {
    401: "unauthorized",
    406: "accept",
    421: "host",
    502: "proxy",
    503: "proxy",
    504: "proxy",
}


def diagnose(
    error: TransportError | ProtocolError, target: targets.Resolved, connected: bool
) -> Finding:
    """The finding for an error. `connected` says whether the handshake had succeeded."""
    code = _of_protocol(error) if isinstance(error, ProtocolError) else _of_transport(error)
    if connected and code == "path":
        code = "error"
    step, side, fix = _FAULTS[code]
    if code == "accept" and "accept" in map(str.lower, getattr(target, "headers", ())):
        side = "client"
    if code == "unreachable" and _REFUSED.search(str(error)):
        side = "server"  # The machine was found, and nothing listens on its port.
    if connected:
        step = "lists"
    return Finding(step, code, side, str(error), fix)


def _of_protocol(error: ProtocolError) -> str:
    if error.code == errors.HEADER_MISMATCH:
        return "mirror"
    if error.code == errors.UNSUPPORTED_VERSION or _NAMED["version"].search(error.message):
        return "version"
    return "session" if NO_SESSION.search(error.message) else "error"


def _of_transport(error: TransportError) -> str:
    status = error.status or 0
    known = _BY_KIND.get(details(error).kind) or _BY_STATUS.get(status)
    if known:
        return known
    if status in (400, 403, 404):
        for code, pattern in _NAMED.items():
            if pattern.search(details(error).server_text):
                return code
    if status == 403:
        return "forbidden"
    return "path" if 200 <= status < 400 or status in (404, 405) else "error"
