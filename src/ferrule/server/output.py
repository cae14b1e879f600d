"""From what a tool's function returns to the tool's result."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ferrule.core.errors import ToolError
from ferrule.server import content, foreign, plain_types, returns, validation
from ferrule.server.content import ToolResult
from ferrule.server.typed import Describer
from ferrule.server.validation import Invalid
from ferrule.wire.messages import Json, well_formed

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_NOT_FINITE = (
    "The result has an infinity or NaN. JSON writes those as null, which the tool's output schema "
    "does not allow. To send null, the tool must declare `float | None`."
)


class Output:
    """Structured content is an object in every revision: other values go under "result".

    No successful result leaves here unless it fits `schema`.
    """

    def __init__(
        self,
        annotation: Any,
        schema: Json | None,
        is_structured: bool = True,
        describer: Describer | None = None,
    ) -> None:
        if schema is not None and not is_structured:
            raise ValueError("it has both structured=False and output_schema; remove one of them")
        self.schema = schema
        self._is_structured = is_structured
        # The type that the schema describes. None if the schema is the author's, or there is none.
        self._data_type: Any = None
        self._is_boxed = False
        # Such a value is JSON, and fits, as soon as it is converted.
        self._is_simple = annotation in (int, bool) and is_structured and schema is None
        if schema is not None:
            self._judge = validation.by_schema(schema, checks_formats=True)
        elif is_structured:
            self._describe(returns.data_type(annotation), describer or Describer())

    def result(self, value: Any) -> Json:
        """The result object for a value that the function has returned."""
        if self._is_simple and self._convert and type(value) in (int, bool):
            data = self._convert(value)
            return _with_text(data, {"result": data})
        if isinstance(value, ToolResult):
            return self._from_tool_result(value)
        if foreign.kind_of(type(value)) == "tool_result":
            return self._from_sdk_result(value)
        is_content = value is None or isinstance(value, str) or content.is_media(value)
        if not self._is_structured or (is_content and self.schema is None):
            return {"content": content.blocks(value)}
        return _with_text(*self._structure(value))

    def check_raw(self, result: Json) -> None:
        """Raise if a whole result is a success that does not fit the schema."""
        if self.schema is not None and not result.get("isError"):
            if "structuredContent" not in result:
                raise Invalid("The tool has an output schema, so it must give structured content.")
            self._check(result["structuredContent"])

    def _describe(self, data_type: Any, describer: Describer) -> None:
        if data_type is None:
            return
        self.schema = plain_types.result_schema(data_type)
        if self.schema is None:
            from pydantic import PydanticUserError

            try:
                self._adapter, self.schema = describer.result(data_type)
            except PydanticUserError as error:
                if returns.holds_arrays(data_type):
                    return
                raise TypeError(
                    f"its return type has no JSON form ({error.message.partition('. ')[0]}); "
                    "return plain types, dataclasses or models"
                ) from None
        self._data_type = data_type
        if self.schema.get("type") != "object":
            self._is_boxed = True
            shared = {"$defs": self.schema.pop("$defs")} if "$defs" in self.schema else {}
            self.schema = {"type": "object", "properties": {"result": self.schema}} | shared
            self.schema["required"] = ["result"]

    def _from_tool_result(self, value: ToolResult) -> Json:
        result: Json = {"content": content.blocks(value.content)}
        if value.is_error:
            return {**result, "isError": True}
        if self._is_structured and (value.data is not None or self.schema is not None):
            result["structuredContent"] = self._as_set(value.data)
        return result

    def _from_sdk_result(self, value: Any) -> Json:
        from ferrule.server import sdk_values

        result: Json = content.jsonable(sdk_values.tool_result(value))
        # The TypeScript client also checks an error's structured content against the schema.
        if not self._is_structured or (self.schema is not None and result.get("isError")):
            result.pop("structuredContent", None)
        self.check_raw(result)
        return result

    def _as_set(self, value: Any) -> Any:
        """Plain data gains no defaults, but the annotation still takes out what it hides."""
        data, structured = self._structure(value)
        if self._convert and not _holds_instances(value):
            given = content.jsonable(value)
            if _is_part_of(given, data):
                with contextlib.suppress(Invalid):
                    return self._check({"result": given} if self._is_boxed else given)
        return structured

    def _structure(self, value: Any) -> tuple[Any, Any]:
        """The value as JSON, and as structured content."""
        if self._convert:
            data = content.converted(value, self._convert)
            return data, self._check({"result": data} if self._is_boxed else data)
        data = content.jsonable(value)
        if self.schema is not None:
            return data, self._check(data)
        return data, data if isinstance(data, dict) else {"result": data}

    def _check(self, structured: Any) -> Any:
        """Pydantic trusts an instance's fields and serializers, so the JSON itself is checked."""
        if self._convert and self._accepts(structured):
            return structured
        try:
            return self._judge(content.jsonable(structured))
        except Invalid:
            if _holds_non_finite(structured):
                raise ToolError(_NOT_FINITE) from None
            raise

    # These are made at first use, so that a server starts no later.

    @functools.cached_property
    def _adapter(self) -> "TypeAdapter[Any]":
        from ferrule.server import schemas

        return schemas.adapter_for(self._data_type)

    @functools.cached_property
    def _convert(self) -> validation.Validator | None:
        if self._data_type is None:
            return None
        if self._is_simple:
            return self._adapter.validator.validate_python
        return _converter(self._adapter)

    @functools.cached_property
    def _accepts(self) -> Callable[[Any], bool]:
        from ferrule.server import quick_check

        return quick_check.acceptor(self.schema or {})

    @functools.cached_property
    def _judge(self) -> validation.Validator:
        return validation.by_schema(validation.SoundSchema(self.schema or {}), checks_formats=True)


def _with_text(data: Any, structured: Any) -> Json:
    text = content.text_of(data)
    return {"content": [{"type": "text", "text": text}], "structuredContent": structured}


def _converter(adapter: "TypeAdapter[Any]") -> validation.Validator:
    """A function that checks a value against the adapter's type, and gives its JSON form."""
    from pydantic_core import PydanticSerializationError

    validate, dump = adapter.validator.validate_python, adapter.serializer.to_python
    unknown = content.unknown_value

    def convert(value: Any) -> Any:
        try:
            return dump(
                validate(value), mode="json", by_alias=True, warnings=False, fallback=unknown
            )
        except (ValueError, PydanticSerializationError) as error:
            if not content.is_about_surrogate(error):
                raise
        return content.jsonable(dump(validate(well_formed(value)), by_alias=True, warnings=False))

    return convert


def _holds_instances(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_instances, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_holds_instances, value))
    import pydantic

    # An iterator counts, because it can be read only once.
    return isinstance(value, pydantic.BaseModel | Iterator) or dataclasses.is_dataclass(value)


def _is_part_of(part: Any, whole: Any) -> bool:
    """Whether two JSON values differ only in keys that `part` lacks."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _is_part_of(item, whole[key]) for key, item in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(_is_part_of, part, whole))
    return bool(part == whole)


def _holds_non_finite(data: Any) -> bool:
    if isinstance(data, dict):
        return any(map(_holds_non_finite, data.values()))
    if isinstance(data, list):
        return any(map(_holds_non_finite, data))
    return isinstance(data, float) and not math.isfinite(data)
