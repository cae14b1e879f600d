"""A reply in the form in which it is saved and compared."""

import hashlib
from typing import Any

import msgspec

from ferrule.wire import messages
from ferrule.wire.errors import INVALID_PARAMS, LEGACY_RESOURCE_NOT_FOUND
from ferrule.wire.messages import Json

# Text is kept under these keys, so that a diff of the file shows which line or field changed.
JSON_TEXT = "$json"
LINES = "$lines"

DEEPEST = 100
_LONGEST_BASE64 = 200
_ENVELOPE = ("resultType", "ttlMs", "cacheScope", "_meta")
_PROTOCOL_META = ("io.modelcontextprotocol/", messages.CALL_ID)


def bare(reply: Json) -> Json:
    """`{"result": ...}` or `{"error": ...}`, without what only the revision or the request adds."""
    if "error" in reply:
        return {"error": _bare_error(reply["error"])}
    result = reply["result"]
    kept = {name: item for name, item in result.items() if name not in _ENVELOPE}
    if kept.get("isError") is False:
        del kept["isError"]
    meta = _own_meta(result.get("_meta"))
    if meta:
        kept["_meta"] = meta
    return {"result": kept}


def readable(value: Any, depth: int = 0) -> Any:
    """A copy with JSON text parsed, long text in lines, and large binary content as a digest.

    Raises RecursionError for a value that has more than `DEEPEST` levels.
    """
    if depth > DEEPEST:
        raise RecursionError(f"it is nested over {DEEPEST} levels deep")
    if isinstance(value, str):
        return _readable_text(value, depth)
    if isinstance(value, list):
        return [readable(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    if text_of(value) is not None:
        return value
    binary = _binary_field(value)
    return {
        name: _digest(item) if name == binary else readable(item, depth + 1)
        for name, item in value.items()
    }


def text_of(value: Any) -> str | None:
    """The text that a readable value stands for. None if it is something else."""
    if isinstance(value, str):
        return value
    lines = value.get(LINES) if isinstance(value, dict) and len(value) == 1 else None
    if isinstance(lines, list) and all(isinstance(line, str) for line in lines):
        return "\n".join(lines)
    return None


def is_json_text(value: Any) -> bool:
    """Whether a readable value stands for JSON that came as text."""
    return isinstance(value, dict) and len(value) == 1 and JSON_TEXT in value


def _readable_text(text: str, depth: int) -> Any:
    if text.lstrip().startswith(("{", "[")):
        try:
            return {JSON_TEXT: readable(msgspec.json.decode(text), depth + 1)}
        except (ValueError, RecursionError):
            pass
    return {LINES: text.split("\n")} if "\n" in text else text


def _binary_field(block: Json) -> str | None:
    name = "data" if block.get("type") in ("image", "audio") else "blob"
    encoded = block.get(name)
    is_block = name == "data" or "uri" in block
    is_large = isinstance(encoded, str) and len(encoded) > _LONGEST_BASE64
    return name if is_block and is_large else None


def _digest(encoded: str) -> str:
    size = len(encoded.rstrip("=")) * 3 // 4
    digest = hashlib.sha256(encoded.encode(errors="replace")).hexdigest()
    return f"{size} bytes, sha256 of the base64 {digest}"


def _bare_error(error: Json) -> Json:
    kept: Json = {name: error[name] for name in ("code", "message") if name in error}
    if kept.get("code") == LEGACY_RESOURCE_NOT_FOUND:
        kept["code"] = INVALID_PARAMS
    data = _own_meta(error.get("data"))
    if data not in (None, {}):
        kept["data"] = data
    return kept


def _own_meta(meta: Any) -> Any:
    if not isinstance(meta, dict):
        return meta
    return {name: item for name, item in meta.items() if not name.startswith(_PROTOCOL_META)}
