"""Rules for HTTP headers: those that mirror a request's body, and which hosts are local."""

import base64
import ipaddress
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from ferrule.wire.errors import HEADER_MISMATCH, ProtocolError, brief
from ferrule.wire.messages import TASK_METHODS, Json

Headers = dict[bytes, bytes]
# A mirrored argument: the header's name, and the path of keys that leads to its value.
Mirror = tuple[str, tuple[str, ...]]

# The parameter that Mcp-Name mirrors.
NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"} | dict.fromkeys(
    TASK_METHODS, "taskId"
)

# Holds the URL at which the client reached the endpoint. No client can send this name.
OWN_URL = b":url"

# What HTTP allows as the name of a header or a cookie.
TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_INTEGER = re.compile(r"-?[0-9]+(\.0+)?")
_PLAIN = re.compile(rb"[\t -~]*")
_PREFIX, _SUFFIX = b"=?base64?", b"?="


def is_loopback(name: str) -> bool:
    try:
        return name.lower().rstrip(".") == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def overridden(headers: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """Some headers with others in their place. None removes one.

    Many servers read X_User as X-User, so a header that is spelt either way is replaced.
    """
    changed = {_folded(name) for name in changes}
    kept = {name: value for name, value in headers.items() if _folded(name) not in changed}
    return kept | {name: value for name, value in changes.items() if value is not None}


def well_known(url: str, name: str) -> str:
    """RFC 8615's place for a document about `url`."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}/.well-known/{name}{parts.path.rstrip('/')}"


def issuer_metadata_urls(issuer: str) -> list[str]:
    """In the order in which they must be tried."""
    names = ("oauth-authorization-server", "openid-configuration")
    appended = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
    return list(dict.fromkeys([*(well_known(issuer, name) for name in names), appended]))


def for_request(method: str, params: Json, version: str, marked: list[Mirror]) -> dict[str, str]:
    headers = {"MCP-Protocol-Version": version, "Mcp-Method": method}
    if method in NAMED_BY and type(target := params.get(NAMED_BY[method])) is str:
        headers["Mcp-Name"] = _encode(target)
    for name, path in marked:
        if (value := _lookup(params.get("arguments"), path)) is not None:
            value = int(value) if isinstance(value, float) and value.is_integer() else value
            headers[name] = _encode(str(value).lower() if isinstance(value, bool) else str(value))
    return headers


def check_request(headers: Headers, method: str, params: Json, version: str) -> None:
    sent = headers.get(b"mcp-protocol-version")
    if sent is None or sent.strip() != version.encode():
        raise _mismatch("MCP-Protocol-Version", sent, version)
    sent = headers.get(b"mcp-method")
    if sent is None or sent.strip() != method.encode():
        raise _mismatch("Mcp-Method", sent, method)
    if method in NAMED_BY and type(target := params.get(NAMED_BY[method])) is str:
        sent = headers.get(b"mcp-name")
        if sent is None or _decode(sent) != target:
            raise _mismatch("Mcp-Name", sent, target)


def check_arguments(headers: Headers, mirrors: list[Mirror], arguments: Json) -> None:
    for name, path in mirrors:
        value = _lookup(arguments, path)
        sent = headers.get(name.lower().encode())
        if sent is None and value is None:
            continue
        if sent is None or value is None or not _same(_decode(sent), value):
            raise _mismatch(name, sent, value)


def mirrors(schema: Json) -> list[Mirror]:
    """The `x-mcp-header` marks of an input schema. Raises ValueError for an invalid one."""
    found: dict[str, Mirror] = {}
    for marked, path in _marks(schema, ()):
        name = marked["x-mcp-header"]
        if not path:
            problem = "is not on a property reached through `properties` alone"
        elif not isinstance(name, str) or not TOKEN.fullmatch(name):
            problem = "is not a valid header name"
        elif marked.get("type") not in ("string", "integer", "boolean"):
            problem = "is not on a string, integer or boolean"
        elif name.lower() in found:
            problem = "is used twice"
        else:
            found[name.lower()] = (f"Mcp-Param-{name}", path)
            continue
        raise ValueError(f"x-mcp-header {brief(name)} {problem}")
    return list(found.values())


def _folded(name: str) -> str:
    return name.lower().replace("_", "-")


def _marks(
    node: Any, path: tuple[str, ...] | None
) -> Iterator[tuple[Json, tuple[str, ...] | None]]:
    if isinstance(node, list):
        for child in node:
            yield from _marks(child, None)
    elif isinstance(node, dict):
        if "x-mcp-header" in node:
            yield node, path
        for keyword, child in node.items():
            if keyword == "properties" and isinstance(child, dict):
                for name, one in child.items():
                    yield from _marks(one, None if path is None else (*path, name))
            elif keyword not in ("default", "const", "enum", "examples"):
                yield from _marks(child, None)


def _lookup(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _encode(text: str) -> str:
    data = text.encode()
    looks_encoded = data.startswith(_PREFIX) and data.endswith(_SUFFIX)
    if _PLAIN.fullmatch(data) and data == data.strip() and not looks_encoded:
        return text
    return (_PREFIX + base64.b64encode(data) + _SUFFIX).decode()


def _decode(sent: bytes) -> str | None:
    sent = sent.strip()
    if sent.startswith(_PREFIX) and sent[len(_PREFIX) :].endswith(_SUFFIX):
        try:
            return base64.b64decode(sent[len(_PREFIX) : -len(_SUFFIX)], validate=True).decode()
        except ValueError:
            return None
    return sent.decode() if _PLAIN.fullmatch(sent) else None


def _same(text: str | None, value: Any) -> bool:
    if isinstance(value, bool):
        return text == str(value).lower()
    if isinstance(value, int | float) and text is not None:
        return bool(_INTEGER.fullmatch(text)) and Decimal(text) == value
    return bool(text == value)


def _mismatch(name: str, sent: bytes | None, value: Any) -> ProtocolError:
    found = "is missing" if sent is None else f"says {brief(sent.decode('latin-1'))}"
    return ProtocolError(
        HEADER_MISMATCH,
        f"The {name} header {found}, but the body says {brief(value)}. Send the same value in "
        "both; text outside ASCII goes in the header as =?base64?...?=.",
    )
