"""Checking tools' results against their output schemas."""

from collections.abc import Awaitable, Callable, Sequence

from ferrule.server.validation import Invalid, Validator, by_schema
from ferrule.wire.messages import Json


class ResultCheck:
    """Lists the tools when it first meets a name, and again before it rejects a result."""

    def __init__(self, list_tools: Callable[[], Awaitable[Sequence[Json]]]) -> None:
        self._list_tools = list_tools
        self._schemas: dict[str, Json | None] = {}
        self._validators: dict[str, Validator] = {}

    def forget(self) -> None:
        """The tools may have changed."""
        self._schemas, self._validators = {}, {}

    async def prepare(self, name: str) -> None:
        """Call this before the tool, so that a list which fails loses no result."""
        if name not in self._schemas:
            listed = await self._list_tools()
            schemas = {str(tool.get("name")): tool.get("outputSchema") for tool in listed}
            unlisted = dict.fromkeys([*self._schemas, name])
            self._schemas, self._validators = unlisted | schemas, {}

    async def problem(self, name: str, result: Json) -> str | None:
        """Why a successful result does not fit its tool's schema. None if it does."""
        await self.prepare(name)
        if self._problem(name, result) is None:
            return None
        self.forget()  # The schema may have changed with no notice.
        await self.prepare(name)
        return self._problem(name, result)

    def _problem(self, name: str, result: Json) -> str | None:
        schema = self._schemas[name]
        if schema is None:
            return None
        return mismatch(result, lambda: self._validator(name, schema))

    def _validator(self, name: str, schema: Json) -> Validator:
        if name not in self._validators:
            self._validators[name] = result_validator(schema)
        return self._validators[name]


def result_validator(schema: Json) -> Validator:
    """The validator for an output schema. Raises ValueError if the schema is not valid."""
    return by_schema(schema, checks_formats=True)


def mismatch(result: Json, make_validator: Callable[[], Validator]) -> str | None:
    """Why a successful result does not fit an output schema. None if it does."""
    if "structuredContent" not in result:
        return "It has no structured content."
    try:
        make_validator()(result["structuredContent"])
    except Invalid as error:
        return str(error)
    except ValueError as error:
        return f"It cannot be checked, because {error}."
    return None
