"""JSON-RPC 2.0 messages, to and from bytes."""

import codecs
import gc
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from ferrule.wire.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
    ProtocolError,
)

Json = dict[str, Any]
Id = int | str
# What a role or a predicate is asked about. A template counts as a resource there.
Kind = Literal["tool", "resource", "prompt"]
EntryKind = Literal["tool", "prompt", "resource", "template"]
ENTRY_KINDS: tuple[EntryKind, ...] = ("tool", "prompt", "resource", "template")
T = TypeVar("T")

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
LOG_LEVEL = "io.modelcontextprotocol/logLevel"
SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"

TASKS = "io.modelcontextprotocol/tasks"
# Ferrule's own: a task's progress in numbers, and the mark on a result that stands in for a task.
TASK_PROGRESS = "ferrule/progress"
UNFINISHED_TASK = "ferrule/task"
# The tools that follow a task for a client without the extension. They bear that mark too.
TASK_TOOLS = ("task_status", "task_cancel")
# The mark on Ferrule's own `search_tools`.
TOOL_SEARCH = "ferrule/search"
# In the `_meta` of `tools/list`: a server with tool search is to list every tool all the same.
ALL_TOOLS = "ferrule/allTools"
# In a result's `_meta` or an error's `data`: the id that the audit log, the log and the span have.
CALL_ID = "ferrule/callId"
# An extension, and its one method. The result names the sources and upstreams that are not up.
HEALTH = "ferrule/health"

# The methods that run an author's code, and so may report progress and ask questions.
WORKING = frozenset({"tools/call", "prompts/get", "resources/read"})
TASK_METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
LISTEN = "subscriptions/listen"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
CANCELLED = "notifications/cancelled"
RESOURCE_UPDATED = "notifications/resources/updated"
# Each list's change notification, by the field that asks for it in a listen request.
LIST_CHANGES = {
    "toolsListChanged": "notifications/tools/list_changed",
    "promptsListChanged": "notifications/prompts/list_changed",
    "resourcesListChanged": "notifications/resources/list_changed",
}
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

_NOUNS: dict[type, str] = {str: "a string", dict: "an object", list: "an array"}
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_encode_lines = msgspec.json.Encoder().encode_lines
# A deep copy in two halves, of which only the cheap first is usually needed.
snapshot, restore = _encode, _decode
# Valid inside a JSON string, but some clients split lines on them.
_LINE_BREAKS = [(c.encode(), b"\\u%04x" % ord(c)) for c in "\x85\u2028\u2029"]
_SHORT_BYTES = 2048
_SURROGATE = re.compile("[\ud800-\udfff]")


class Listed(NamedTuple):
    """Where a list's items come, what names each, and which field asks to hear of changes."""

    field: str
    kind: Kind
    entry_kind: EntryKind
    key: str
    change: str


LISTS = {
    "tools/list": Listed("tools", "tool", "tool", "name", "toolsListChanged"),
    "prompts/list": Listed("prompts", "prompt", "prompt", "name", "promptsListChanged"),
    "resources/list": Listed("resources", "resource", "resource", "uri", "resourcesListChanged"),
    "resources/templates/list": Listed(
        "resourceTemplates", "resource", "template", "uriTemplate", "resourcesListChanged"
    ),
}
LIST_METHODS = {listed.entry_kind: method for method, listed in LISTS.items()}


class Request(msgspec.Struct):
    id: Id
    method: str
    params: Json


class Notification(msgspec.Struct):
    method: str
    params: Json


class Response(msgspec.Struct):
    id: Id | None
    outcome: Json | ProtocolError


class Malformed(msgspec.Struct):
    """JSON that is no JSON-RPC message, with its id if one could be read."""

    id: Id | None
    error: ProtocolError


Message = Request | Notification | Response | Malformed


def encode(value: Any) -> bytes:
    """One line of JSON. A character that UTF-8 cannot hold becomes U+FFFD."""
    try:
        data = _encode(value)
    except UnicodeEncodeError:
        data = _encode(well_formed(value))
    return data if data.isascii() else _escaped(data)


def encode_lines(values: list[Any]) -> bytes:
    """A line of JSON for each value, as `encode` makes it."""
    try:
        return _escaped(_encode_lines(values))
    except UnicodeEncodeError:
        return _escaped(_encode_lines(well_formed(values)))


def well_formed(value: Any) -> Any:
    """A copy with U+FFFD for each surrogate, which is how Python keeps a file name's bad bytes.

    It is slow, so call it only after encoding has failed.
    """
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value) if _SURROGATE.search(value) else value
    if isinstance(value, dict):
        return {well_formed(name): well_formed(item) for name, item in value.items()}
    if isinstance(value, list | set | frozenset):
        return [well_formed(item) for item in value]
    if isinstance(value, tuple):
        return tuple(well_formed(item) for item in value)
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **well_formed(msgspec.structs.asdict(value)))
    if isinstance(value, Iterator):
        # The attempt that failed has used up some of its items.
        raise TypeError("An iterator holds text that is not valid Unicode. Return a list.")
    return value


def _escaped(data: bytes) -> bytes:
    for character, escape in _LINE_BREAKS:
        if character[0] in data:  # One byte is far quicker to look for than three.
            data = data.replace(character, escape)
    return data


def decode(data: bytes, nesting: int) -> Any:
    try:
        value = _decode(data.removeprefix(codecs.BOM_UTF8))
    except RecursionError:
        raise _too_deep(nesting) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ProtocolError(
            PARSE_ERROR, f"Not valid JSON ({error}). Send one whole JSON-RPC message in UTF-8."
        ) from None
    # Few brackets cannot nest deeply. But in a long message, counting takes longer than the walk.
    is_flat = len(data) < _SHORT_BYTES and data.count(b"{") + data.count(b"[") <= nesting
    if not is_flat and deeper_than(value, nesting):
        raise _too_deep(nesting)
    return value


def deeper_than(value: Any, nesting: int) -> bool:
    """Whether a decoded value has more than this many levels of objects and arrays."""
    level = [value]
    for _ in range(nesting):
        # All that these objects and arrays hold, many times quicker than by a loop in Python.
        level = gc.get_referents(*level)
        if not level:
            return False
    return any(type(one) in (dict, list) for one in level)


def _too_deep(nesting: int) -> ProtocolError:
    return ProtocolError(
        INVALID_REQUEST,
        f"The message nests deeper than {nesting} levels. Flatten it, or raise limits.nesting.",
    )


def too_large(limit: int) -> ProtocolError:
    return ProtocolError(
        INVALID_REQUEST,
        f"The message is larger than {limit} bytes. Send less, or raise limits.message_bytes.",
    )


def parse(value: Any) -> Message:
    """Tell which kind of message a decoded value is."""
    if type(value) is not dict:
        return _malformed(None, "a message is a JSON object")
    id = value.get("id")
    if type(id) is not int and type(id) is not str:
        id = None
    if value.get("jsonrpc") != "2.0":
        return _malformed(id, 'it needs "jsonrpc": "2.0"')
    method = value.get("method")
    if type(method) is not str:
        if "result" in value or "error" in value:
            return Response(id, outcome(value))
        return _malformed(id, 'it needs a "method" that is a string')
    params = value.get("params")
    if params is None:
        params = {}
    elif type(params) is not dict or (
        # A null is dropped, since some SDKs write it for whatever is absent.
        type(params.get("_meta", params)) is not dict and params.pop("_meta") is not None
    ):
        return _malformed(id, '"params" and its "_meta" must be objects')
    if id is not None:
        return Request(id, method, params)
    if "id" in value:
        return _malformed(None, '"id" must be a string or an integer')
    return Notification(method, params)


def _malformed(id: Id | None, reason: str) -> Malformed:
    return Malformed(id, ProtocolError(INVALID_REQUEST, f"Not a JSON-RPC message: {reason}."))


def outcome(response: Json) -> Json | ProtocolError:
    result, error = response.get("result"), response.get("error")
    if type(error) is dict and type(error.get("code")) is int:
        return ProtocolError(error["code"], str(error.get("message", "")), error.get("data"))
    if error is None and type(result) is dict:
        return result
    return ProtocolError(INTERNAL_ERROR, "The response has no result object and no valid error.")


def field(params: Json, name: str, kind: type[T], default: T | None = None) -> T:
    """A parameter of the given JSON type. It is required unless it has a default."""
    value = params.get(name)
    if value is None:
        value = default
    if type(value) is not kind:
        noun = _NOUNS[kind]
        raise ProtocolError(INVALID_PARAMS, f'The request needs "{name}" to be {noun}.')
    return value


def strings(params: Json, name: str, most: int) -> list[str]:
    """What a listen request subscribes to."""
    given = field(params, name, list, [])
    if len(given) > most or not all(type(one) is str for one in given):
        raise ProtocolError(
            INVALID_PARAMS, f"{name} takes at most {most} strings (limits.subscriptions)."
        )
    return given


def progress_token(params: Json) -> Id | None:
    token = params.get("_meta", {}).get("progressToken")
    return token if type(token) in (int, str) else None


def searches_tools(tool: Mapping[str, Any]) -> bool:
    """Whether a listed tool is the `search_tools` of a server that lists few of its tools."""
    meta = tool.get("_meta")
    return isinstance(meta, dict) and TOOL_SEARCH in meta


def follows_tasks(tool: Json) -> bool:
    return tool["name"] in TASK_TOOLS and UNFINISHED_TASK in tool.get("_meta", ())


def log_level(value: Any) -> str:
    if value not in LOG_LEVELS:
        raise ProtocolError(
            INVALID_PARAMS, f"The log level must be one of {', '.join(LOG_LEVELS)}."
        )
    return str(value)


def request(id: Id, method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def response(id: Id | None, outcome: Json | ProtocolError) -> Json:
    if not isinstance(outcome, ProtocolError):
        return {"jsonrpc": "2.0", "id": id, "result": outcome}
    error: Json = {"code": outcome.code, "message": outcome.message}
    if outcome.data is not None:
        error["data"] = outcome.data
    if id is None:
        return {"jsonrpc": "2.0", "error": error}
    return {"jsonrpc": "2.0", "id": id, "error": error}
