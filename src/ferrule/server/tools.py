"""A function as a tool."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Self, cast

from ferrule.core.call import Call, Finished, NeedsInput, Outcome, Started
from ferrule.core.errors import ToolError
from ferrule.registry.entry import TaskOptions, ToolEntry
from ferrule.server.content import present
from ferrule.server.entry import FunctionEntry, labels, runner
from ferrule.server.function import Function
from ferrule.server.options import ToolOptions
from ferrule.server.output import Output
from ferrule.server.typed import Describer
from ferrule.server.validation import Invalid
from ferrule.wire import headers, messages
from ferrule.wire.listings import ToolAnnotations, ToolListing
from ferrule.wire.messages import Json

if TYPE_CHECKING:
    from ferrule.server.pages import Page

_OUTCOMES = (Finished, NeedsInput, Started)  # Quicker to test for than their union.
LONGEST_NAME = 128
_PUNCTUATION_AS_LETTERS = str.maketrans("_-./", "xxxx")


class FunctionTool(FunctionEntry, ToolEntry):
    """Its schemas come from the function's annotations, unless the options give others."""

    page: "Page | None" = None

    def __init__(
        self, fn: Callable[..., Any], options: ToolOptions, describer: Describer | None = None
    ) -> None:
        function = self._function = Function(fn, options.get("input_schema"), describer=describer)
        self._timeout = options.get("timeout")
        self._output = Output(
            function.returns,
            options.get("output_schema"),
            options.get("structured", True),
            describer,
        )
        self.mirrors = headers.mirrors(function.schema)
        self._run = runner(function, self._finish)
        self.needs_thread = function.needs_thread
        self.task = _task_options(options)

        listing = cast(ToolListing, labels(function, options))
        listing["inputSchema"] = function.schema
        if self._output.schema is not None:
            listing["outputSchema"] = self._output.schema
        annotations = _annotations(options)
        if annotations:
            listing["annotations"] = annotations
        name = listing["name"]
        if len(name) > LONGEST_NAME or not name.translate(_PUNCTUATION_AS_LETTERS).isalnum():
            raise ValueError(
                f"a name must be 1 to {LONGEST_NAME} letters, digits, _, - or dots; pass name="
            )
        super().__init__(listing)
        if options.get("ui") is not None:
            from ferrule.server.pages import page_for

            self.page = page_for(fn, options)

    def with_page_uri(self, prefix: str) -> Self:
        """A copy that names its page, for a provider with this prefix."""
        assert self.page
        served = copy.copy(self)
        served.listing = self.page.linked(self.listing, prefix)
        return served

    def with_usual_schema(self) -> Self:
        """A copy that lists its parameters as pydantic writes them."""
        served, function = copy.copy(self), self._function
        if not function.has_own_schema:
            from ferrule.server import schemas

            usual = schemas.usual_schema(function.adapter, function.schema)
            served.listing = {**self.listing, "inputSchema": usual}
        return served

    def bind(self, call: Call) -> Json:
        arguments = messages.field(call.params, "arguments", dict, {})
        try:
            return self._function.bind(arguments, self.runtime)
        except Invalid as error:
            raise ToolError(f"Invalid arguments for {_called_as(call)}: {error}") from None

    def final_values(self, arguments: Json) -> Json:
        return self._function.as_seen(arguments)

    async def run(self, call: Call, arguments: Json) -> Outcome:
        running = self._run(arguments, call, self.runtime)
        if self._timeout is not None:
            running = self._with_timeout(running, call)
        value = await running
        if isinstance(value, _OUTCOMES):
            if isinstance(value, Finished) and not self._function.signature.dependencies:
                self._output.check_raw(value.result)
            return value
        return Finished(self._output.result(value))

    def _finish(self, value: Any, call: Call) -> Outcome:
        """The end of `run`, for a function whose dependencies wait to hear if it succeeds."""
        if isinstance(value, Finished):
            self._output.check_raw(value.result)
        return value if isinstance(value, _OUTCOMES) else Finished(self._output.result(value))

    async def _with_timeout(self, running: Awaitable[Any], call: Call) -> Any:
        try:
            async with asyncio.timeout(self._timeout) as limit:
                return await running
        except TimeoutError:
            if not limit.expired():
                raise
        raise ToolError(f"{_called_as(call)} timed out after {self._timeout:g} s.")


def _annotations(options: ToolOptions) -> ToolAnnotations:
    hints = present(
        readOnlyHint=options.get("read_only"),
        destructiveHint=options.get("destructive"),
        idempotentHint=options.get("idempotent"),
        openWorldHint=options.get("open_world"),
    )
    return cast(ToolAnnotations, hints)


def _task_options(options: ToolOptions) -> TaskOptions | None:
    task = options.get("task", False)
    if task not in (True, False, "manual"):
        raise ValueError('task must be True, False or "manual"')
    if not task:
        for name in sorted(options.keys() & {"task_required", "rerun"}):
            raise ValueError(f"{name} is only for tasks; add task=True")
        return None
    return TaskOptions(
        is_manual=task == "manual",
        is_required=options.get("task_required", False),
        may_rerun=options.get("rerun", True),
    )


def _called_as(call: Call) -> str:
    """The name that the caller knows, which may have a prefix."""
    return str(call.params["name"])
