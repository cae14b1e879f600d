"""What handlers return, and the content blocks that it becomes."""

import base64
import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ferrule.core.errors import ToolError
from ferrule.server import foreign
from ferrule.wire.messages import Json, well_formed

# Each function imports it, since a server that has only listed its tools does not need it.
if TYPE_CHECKING:
    import pydantic_core

# The formats whose MIME subtype is not their file extension.
_SUBTYPES = {"jpg": "jpeg", "svg": "svg+xml", "tif": "tiff", "mp3": "mpeg", "m4a": "mp4"}
# For a resource that a tool returns without a URI.
_NO_URI = "ferrule:result"


@dataclass(frozen=True)
class Image:
    """An image, as a result or as a part of a message.

    Attributes:
        data: The image file's bytes.
        mime_type: Its MIME type, or only its format, such as "png".
    """

    data: bytes
    mime_type: str = "image/png"

    def __post_init__(self) -> None:
        object.__setattr__(self, "mime_type", _mime_type("image", self.mime_type))


@dataclass(frozen=True)
class Audio:
    """A sound, as a result or as a part of a message.

    Attributes:
        data: The audio file's bytes.
        mime_type: Its MIME type, or only its format, such as "mp3".
    """

    data: bytes
    mime_type: str = "audio/wav"

    def __post_init__(self) -> None:
        object.__setattr__(self, "mime_type", _mime_type("audio", self.mime_type))


@dataclass(frozen=True)
class Resource:
    """A resource together with its content.

    Attributes:
        uri: The resource's URI.
        content: Text, bytes, an `Image`, an `Audio`, or any value that has a JSON form.
        mime_type: The content's type. By default it follows from the content.
    """

    uri: str
    content: Any
    mime_type: str | None = None


@dataclass(frozen=True)
class ResourceLink:
    """A pointer to a resource, which the client may read.

    Attributes:
        uri: The resource's URI.
        name: A short name for it.
        description: What it holds.
        mime_type: Its content's type.
    """

    uri: str
    name: str
    description: str | None = None
    mime_type: str | None = None


@dataclass(frozen=True)
class Message:
    """One turn of a prompt or of a sampling request.

    Attributes:
        content: Text, an `Image`, an `Audio`, a `Resource`, or a list of them.
        role: Who says it: "user" or "assistant".
    """

    content: Any
    role: Literal["user", "assistant"] = "user"


@dataclass(frozen=True)
class ToolResult:
    """A tool's result whose content differs from its structured data.

    Some hosts show the model only one of the two, so make each complete.

    Attributes:
        content: Text, an `Image`, an `Audio`, a `Resource`, a `ResourceLink`, or a list of them.
        data: The structured content, as it is sent. It is checked against the output schema, if
            there is one.
        is_error: Whether the call failed. `data` is then left out.
    """

    content: Any
    data: Any = None
    is_error: bool = False


MEDIA = (bytes, Image, Audio, Resource, ResourceLink)
_NOT_DATA = (*MEDIA, ToolResult)


def jsonable(value: Any) -> Any:
    """The value as plain JSON types. Raises for an object that has no such form."""
    return converted(value, _as_json)


def converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Apply a conversion by pydantic, which does not know numpy's and pandas' values."""
    if "numpy" not in sys.modules:
        return convert(value)
    import pydantic_core

    from ferrule.server import arrays

    value = arrays.plain(value)
    try:
        return convert(value)
    except (TypeError, pydantic_core.PydanticSerializationError):
        # Pydantic takes NaT for a datetime, and so never asks `unknown_value` about it.
        return convert(arrays.plain(value, in_fields=True))


def unknown_value(value: Any) -> Any:
    """Pydantic's fallback, for a value inside a model or dataclass whose type it does not know."""
    import pydantic_core

    if foreign.kind_of(type(value)) == "array":
        from ferrule.server import arrays

        plain = arrays.plain(value)
        if plain is not value:
            return plain
    advice = "Return plain types, dataclasses or models."
    if is_media_type(type(value)):
        advice = "Return it by itself or in a list, or as the content of a ToolResult."
    raise pydantic_core.PydanticSerializationError(
        f"A {type(value).__name__} has no JSON form. {advice}"
    )


def _as_json(value: Any) -> Any:
    import pydantic_core

    try:
        return _to_jsonable(value)
    except (UnicodeEncodeError, pydantic_core.PydanticSerializationError) as error:
        if not is_about_surrogate(error):
            raise
    return _to_jsonable(well_formed(_serializer().to_python(value, by_alias=True)))


def _to_jsonable(value: Any) -> Any:
    import pydantic_core

    return pydantic_core.to_jsonable_python(
        value, bytes_mode="base64", inf_nan_mode="null", fallback=unknown_value
    )


def step_result(value: Any) -> Any:
    """A step's result as plain JSON types that can be stored, with U+FFFD for each surrogate.

    Raises ValueError for an object that has no such form.
    """
    import pydantic_core

    try:
        plain = pydantic_core.to_jsonable_python(value, by_alias=False, round_trip=True)
    except (UnicodeEncodeError, pydantic_core.PydanticSerializationError) as error:
        if not is_about_surrogate(error):
            raise
        fields = _serializer().to_python(value, by_alias=False, round_trip=True)
        plain = pydantic_core.to_jsonable_python(well_formed(fields))
    try:
        pydantic_core.to_json(plain)
    except pydantic_core.PydanticSerializationError:
        return well_formed(plain)
    return plain


def is_about_surrogate(error: Exception) -> bool:
    """Whether pydantic failed on a surrogate. It often keeps only the text of the first error."""
    return "surrogates not allowed" in str(error) or "type=string_unicode" in str(error)


@functools.cache
def _serializer() -> "pydantic_core.SchemaSerializer":
    """Turns models and dataclasses into dicts, and leaves their text as it is."""
    import pydantic_core

    return pydantic_core.SchemaSerializer(pydantic_core.core_schema.any_schema())


def text_of(data: Any) -> str:
    """A value of plain JSON types, as the model reads it."""
    if type(data) is int:
        return str(data)
    if isinstance(data, str):
        return data
    import pydantic_core

    try:
        return pydantic_core.to_json(data, inf_nan_mode="null").decode()
    except pydantic_core.PydanticSerializationError:
        return pydantic_core.to_json(well_formed(data), inf_nan_mode="null").decode()


def is_media(value: Any) -> bool:
    """Whether a value is, or is a list that holds, something other than data."""
    if isinstance(value, list | tuple):
        return any(map(is_media_type, set(map(type, value))))
    return is_media_type(type(value))


def is_media_type(cls: type) -> bool:
    """Whether the instances of a class are content or whole results, and not data."""
    return issubclass(cls, _NOT_DATA) or foreign.kind_of(cls) not in (None, "array")


def blocks(value: Any, uri: str = _NO_URI) -> list[Json]:
    """The content blocks of a value. Raises ToolError if it is, or holds, an error result."""
    if type(value) is str:
        return [{"type": "text", "text": value}]
    if value is None:
        return []
    if isinstance(value, list | tuple) and is_media(value):
        return [block for item in value for block in _blocks_of_one(item, uri)]
    return _blocks_of_one(value, uri)


def turns(value: Any) -> list[Json]:
    """Messages with one block each, from content, a Message, or a list of either."""
    if foreign.kind_of(type(value)) == "prompt_result":
        value = value.messages
    messages = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, Message):
            role, item = item.role, item.content
        else:
            role = item.role if foreign.kind_of(type(item)) == "message" else "user"
        messages += [{"role": role, "content": block} for block in blocks(item)]
    return messages


def parts(value: Any, uri: str, mime_type: str | None) -> list[Json]:
    """The contents of the resource at `uri`, from what its function has returned."""
    items = [value]
    if isinstance(value, list | tuple) and is_media(
        [one for one in value if type(one) is not bytes]
    ):
        items = list(value)
    found = []
    for item in items:
        if isinstance(item, Resource):
            found.append(contents(item))
        elif isinstance(item, MEDIA) or not is_media_type(type(item)):
            found.append(contents(Resource(uri, item, mime_type)))
        else:
            found += [_as_part(block, uri, mime_type) for block in blocks(item, uri)]
    return found


def contents(resource: Resource) -> Json:
    """One part of a resource, as it is sent."""
    value, mime_type = resource.content, resource.mime_type
    if foreign.kind_of(type(value)) in ("picture", "media", "block"):
        return _as_part(blocks(value)[0], resource.uri, mime_type)
    if isinstance(value, Image | Audio):
        mime_type, value = mime_type or value.mime_type, value.data
    if isinstance(value, bytes | bytearray):
        body, usual = {"blob": _base64(value)}, "application/octet-stream"
    elif isinstance(value, str):
        body, usual = {"text": value}, "text/plain"
    else:
        body, usual = {"text": text_of(jsonable(value))}, "application/json"
    return {"uri": resource.uri, "mimeType": mime_type or usual, **body}


def present(**fields: Any) -> Json:
    """The fields that have a value: the wire omits the others."""
    return {name: value for name, value in fields.items() if value is not None}


def _as_part(block: Json, uri: str, mime_type: str | None) -> Json:
    match block["type"]:
        case "resource":
            part: Json = block["resource"]
            return part
        case "image" | "audio":
            return {"uri": uri, "mimeType": block["mimeType"], "blob": block["data"]}
        case "text":
            return contents(Resource(uri, block["text"], mime_type))
    return contents(Resource(uri, block))


def _blocks_of_one(value: Any, uri: str) -> list[Json]:
    if isinstance(value, ToolResult):
        inner = blocks(value.content, uri)
        if value.is_error:
            raise ToolError("\n".join(block["text"] for block in inner if "text" in block))
        return inner
    kind = foreign.kind_of(type(value))
    if kind is None or kind == "array":
        return [_block(value)]
    if kind == "picture":
        from ferrule.server import pictures

        return [_block(Image(*pictures.encode(value)))]
    from ferrule.server import sdk_values

    found: list[Json] = jsonable(sdk_values.blocks(value, uri))
    return found


def _block(value: Any) -> Json:
    if isinstance(value, Image | Audio):
        kind = "image" if isinstance(value, Image) else "audio"
        return {"type": kind, "data": _base64(value.data), "mimeType": value.mime_type}
    if isinstance(value, bytes):
        value = Resource(_NO_URI, value)
    if isinstance(value, Resource):
        return {"type": "resource", "resource": contents(value)}
    if isinstance(value, ResourceLink):
        return present(
            type="resource_link",
            uri=value.uri,
            name=value.name,
            description=value.description,
            mimeType=value.mime_type,
        )
    return {"type": "text", "text": text_of(jsonable(value))}


def _base64(data: bytes | bytearray) -> str:
    return base64.b64encode(data).decode()


def _mime_type(kind: str, given: str) -> str:
    if "/" in given:
        return given
    name = given.lower().removeprefix(".")
    return f"{kind}/{_SUBTYPES.get(name, name)}"
