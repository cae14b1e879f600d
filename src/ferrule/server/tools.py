"""Tools: a function, and the shape of what it returns."""

import asyncio
import inspect
import typing
from dataclasses import dataclass
from typing import Any

from pydantic import PydanticUserError

from ferrule.core.call import Call, Finished, NeedsInput, Outcome, Started
from ferrule.core.errors import ToolError, report_crash, tool_error
from ferrule.core.journal import Journal
from ferrule.server import content, schemas, validation
from ferrule.server.content import ToolResult
from ferrule.server.context import Detached
from ferrule.server.function import Function
from ferrule.server.runtime import Runtime
from ferrule.wire import capabilities, headers, messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json

_NOT_DATA = (*content.MEDIA, ToolResult, Finished, NeedsInput, Started)


@dataclass(frozen=True)
class Background:
    """How a tool runs as a task."""

    manual: bool
    required: bool
    rerun: bool


class Tool:
    def __init__(
        self,
        function: Function,
        listing: Json,
        output_schema: Json | None,
        timeout: float | None,
        background: Background | None,
    ) -> None:
        self.background = background
        self._function = function
        self._timeout = timeout
        self._mirrors = headers.mirrors(function.schema)
        self._output = _Output(function.returns, output_schema)
        self.name: str = listing["name"]
        # A call may return only a task's id, which a client would reject against the schema.
        promised = None if background and not background.required else self._output.schema
        self.listing = listing | content.present(inputSchema=function.schema, outputSchema=promised)

    async def call(self, call: Call, runtime: Runtime) -> Outcome:
        arguments = messages.field(call.params, "arguments", dict, {})
        if self._mirrors and call._mirrored:
            headers.check_arguments(call._headers or {}, self._mirrors, arguments)
        background = None if call._keeper else self.background
        if background and background.required:
            capabilities.require_tasks(call.capabilities)
        if background and call.state and "task" in call.state:
            return await runtime.desk.attend(call, call.state["task"])
        try:
            try:
                keywords = self._function.bind(arguments, runtime)
            except validation.Invalid as error:
                raise ToolError(f"Invalid arguments for {self.name}: {error}") from None
            if call._admit and (obstacle := call._admit(self._function.as_seen(keywords))):
                return obstacle
            if background and not background.manual:
                value = Detached(Journal(None, None).state())
            else:
                running = self._function.run(keywords, call, runtime)
                value = await (running if self._timeout is None else self._in_time(running))
            if type(value) is Detached:
                if not background:
                    raise TypeError('ctx.detach() needs @server.tool(task="manual").')
                return await runtime.desk.submit(call, value.state, background.rerun)
            if isinstance(value, Outcome):
                return value
            return Finished(self._output.result(value))
        except (asyncio.CancelledError, GeneratorExit, ProtocolError):
            raise
        except BaseException as error:
            return Finished(tool_error(explain(error) or report_crash(f"tool {self.name}", error)))

    async def _in_time(self, running: typing.Awaitable[Any]) -> Any:
        try:
            async with asyncio.timeout(self._timeout) as limit:
                return await running
        except TimeoutError:
            if not limit.expired():
                raise
        raise ToolError(f"{self.name} timed out after {self._timeout:g} s.")


def explain(error: BaseException) -> str | None:
    """The text of a ToolError, even one that a task group has wrapped. None for a crash."""
    if isinstance(error, BaseExceptionGroup):
        texts = [explain(one) for one in error.exceptions]
        return " ".join(filter(None, texts)) if all(texts) else None
    return (str(error) or "The call failed.") if isinstance(error, ToolError) else None


class _Output:
    """Structured content is an object in every revision: other values go under "result"."""

    def __init__(self, returns: Any, schema: Json | None) -> None:
        self.schema = schema
        self._check = None if schema is None else validation.by_schema(schema)
        self._convert: validation.Validator | None = None
        self._boxed = False
        if schema is not None or not _is_data(returns):
            return
        try:
            adapter = schemas.adapter_for(returns)
            self.schema = schemas.schema_of(adapter, "serialization")
        except PydanticUserError as error:
            raise TypeError(
                f"its return type has no JSON form ({error.message.partition('. ')[0]}); "
                "return plain types, dataclasses or models"
            ) from None
        validate, dump = adapter.validator.validate_python, adapter.serializer.to_python
        self._convert = lambda value: dump(validate(value), mode="json", by_alias=True)
        if returns in (int, bool):
            self._convert = validate  # Already JSON.
        if self.schema.get("type") != "object":
            self._boxed = True
            shared = {"$defs": self.schema.pop("$defs")} if "$defs" in self.schema else {}
            self.schema = {"type": "object", "properties": {"result": self.schema}} | shared
            self.schema["required"] = ["result"]

    def result(self, value: Any) -> Json:
        if isinstance(value, ToolResult):
            result: Json = {"content": content.blocks(value.content)}
            if value.is_error:
                return {**result, "isError": True}
            if value.data is not None or self.schema:
                result["structuredContent"] = self._structure(value.data)[1]
            return result
        if not self.schema and (value is None or isinstance(value, str) or content.is_media(value)):
            return {"content": content.blocks(value)}
        data, structured = self._structure(value)
        text = content.text_of(data)
        return {"content": [{"type": "text", "text": text}], "structuredContent": structured}

    def _structure(self, value: Any) -> tuple[Any, Any]:
        if self._convert:
            data = self._convert(value)
            return data, {"result": data} if self._boxed else data
        data = content.jsonable(value)
        if self._check:
            return data, self._check(data)
        return data, data if isinstance(data, dict) else {"result": data}


def _is_data(returns: Any) -> bool:
    """Whether a return annotation promises structured content. Text and media do not."""
    if typing.get_origin(returns) is typing.Annotated:
        return _is_data(typing.get_args(returns)[0])
    vague = (inspect.Signature.empty, Any, object, list, tuple, list[Any], typing.NoReturn)
    return returns not in (*vague, None, str, str | None) and not _mentions_media(returns)


def _mentions_media(annotation: Any) -> bool:
    return annotation in _NOT_DATA or any(map(_mentions_media, typing.get_args(annotation)))
