"""Prompts."""

from collections.abc import Mapping

from ferrule.core.call import Call, Finished, Outcome
from ferrule.server import content
from ferrule.server.completions import Completions, Source
from ferrule.server.function import Function
from ferrule.server.runtime import Runtime
from ferrule.server.validation import Invalid
from ferrule.wire import messages
from ferrule.wire.errors import INVALID_PARAMS, ProtocolError
from ferrule.wire.messages import Json


class Prompt:
    def __init__(self, function: Function, listing: Json, complete: Mapping[str, Source]) -> None:
        required = function.schema.get("required", ())
        arguments = [
            content.present(
                name=name, description=one.get("description"), required=name in required
            )
            for name, one in function.schema["properties"].items()
        ]
        self._function = function
        self.listing = {**listing, "arguments": arguments}
        self.completions = Completions(function, complete)

    async def get(self, call: Call, runtime: Runtime) -> Outcome:
        try:
            keywords = self._function.bind(
                messages.field(call.params, "arguments", dict, {}), runtime
            )
        except Invalid as error:
            text = f"Invalid arguments for {self.listing['name']}: {error}"
            raise ProtocolError(INVALID_PARAMS, text) from None
        value = await self._function.run(keywords, call, runtime)
        if isinstance(value, Outcome):
            return value
        description = self.listing.get("description")
        return Finished(content.present(description=description, messages=content.turns(value)))
