"""A large tool result that is only passed on. Its bulk is checked, but stays encoded.

The bulk is its structured content, if that is an object, and the text or data of each block. Each
becomes a `msgspec.Raw`, which `messages.encode` copies as it is.
"""

import codecs
import contextlib
import re
from typing import Any

import msgspec
from msgspec import UNSET, Raw

from ferrule.wire import messages
from ferrule.wire.errors import INTERNAL_ERROR, ProtocolError
from ferrule.wire.messages import Json

# A smaller message is decoded sooner than it is checked.
_LEAST_BYTES = 16 * 1024
_PIECE_BYTES = 32 * 1024
_ABSENT = Raw()
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STRING = re.compile(rb'"[^"]*"')


# A message with any other field is decoded in the usual way, so that no field is lost.
class _Block(msgspec.Struct, forbid_unknown_fields=True):
    type: Any = UNSET
    text: Raw = _ABSENT
    data: Raw = _ABSENT
    mimeType: Any = UNSET
    annotations: Any = UNSET
    _meta: Any = UNSET


class _Result(msgspec.Struct, forbid_unknown_fields=True):
    content: list[_Block]
    structuredContent: Raw = _ABSENT
    isError: Any = UNSET
    resultType: Any = UNSET
    _meta: Any = UNSET


class _Response(msgspec.Struct, forbid_unknown_fields=True):
    jsonrpc: Any
    id: Any
    result: _Result


_decode_response = msgspec.json.Decoder(_Response).decode


def decode(data: bytes, nesting: int) -> Any:
    """As `messages.decode`, but the bulk of a large result that is no error stays encoded."""
    if len(data) >= _LEAST_BYTES:
        with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):
            return _with_encoded_bulk(data, nesting)
    return messages.decode(data, nesting)


def decoded(result: Json) -> Json:
    """A tool's result with nothing left encoded. Raises ProtocolError if a number is too large."""
    content = result.get("content")
    blocks = [one for one in content if type(one) is dict] if type(content) is list else []
    if not any(type(value) is Raw for part in (result, *blocks) for value in part.values()):
        return result
    try:
        whole: Json = messages.restore(messages.encode(result))
    except msgspec.DecodeError as error:
        raise ProtocolError(
            INTERNAL_ERROR,
            f"The upstream's result cannot be read ({error}). Have it send that value as text.",
        ) from None
    return whole


def _with_encoded_bulk(data: bytes, nesting: int) -> Json:
    """Raises ValueError for a message that only `messages.decode` can judge."""
    response = _decode_response(data)
    result = _fields(response.result)
    result["content"] = [_fields(block) for block in response.result.content]
    value = {"jsonrpc": response.jsonrpc, "id": response.id, "result": result}
    # An error's text is read, for the audit log and to hide secrets.
    if result.get("isError") or messages.deeper_than(value, nesting):
        raise ValueError
    for block in response.result.content:
        if any(raw and memoryview(raw)[0] != ord('"') for raw in (block.text, block.data)):
            raise ValueError
    if response.result.structuredContent:
        structured = bytes(response.result.structuredContent)
        if not structured.startswith(b"{") or b"\n" in structured or b"\r" in structured:
            raise ValueError
        if not _is_within(structured, nesting - 2):
            raise ValueError
    if not data.isascii():
        _check_utf8(data)  # msgspec does not check what it leaves encoded.
    return value


def _check_utf8(data: bytes) -> None:
    """In pieces, because making one long string takes over twice as long."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    for start in range(0, len(data), _PIECE_BYTES):
        end = start + _PIECE_BYTES
        decoder.decode(data[start:end], final=end >= len(data))


def _fields(part: msgspec.Struct) -> Json:
    fields = msgspec.structs.asdict(part)
    return {name: one for name, one in fields.items() if one is not UNSET and one is not _ABSENT}


def _is_within(data: bytes, nesting: int) -> bool:
    """Whether valid JSON has at most this many levels of objects and arrays."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Most strings hold no bracket, and so are gone before the slower pattern looks for them.
    marks = data.translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = _STRING.sub(b"", marks)
    for _ in range(nesting):
        brackets = brackets.replace(b"[]", b"")
        if not brackets:
            return True
    return False
