"""Asking the user before a tool runs."""

import pydantic_core

from ferrule.core.call import Call, NeedsInput, Outcome
from ferrule.wire import capabilities
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json, encode

_KEY = "confirm"
_ASKED = {_KEY: "asked"}
_FORM = {
    "type": "object",
    "properties": {_KEY: {"type": "boolean", "title": "Allow this call"}},
    "required": [_KEY],
}
_LONGEST = 100_000


class Confirmation:
    """It keeps its own state around the tool's, so the user is asked once in a conversation."""

    def __init__(self, call: Call, tool: str) -> None:
        self._capabilities = call.capabilities
        self._tool = tool
        # None until the user has answered.
        self._is_given: bool | None = None
        state, call.state = call.state, None
        if isinstance(state, dict) and "confirmed" in state:
            self._is_given, call.state = True, state["confirmed"]
        elif state == _ASKED and (answer := (call.answers or {}).pop(_KEY, None)):
            content = answer.get("content")
            agrees = isinstance(content, dict) and content.get(_KEY) is True
            self._is_given = agrees and answer.get("action") == "accept"

    def obstacle(self, values: Json) -> NeedsInput | str | None:
        """The question to ask, or why the call is refused, or None if it may run."""
        if self._is_given is not None:
            return None if self._is_given else f"The user did not allow {self._tool} to run."
        shown = pydantic_core.to_jsonable_python(
            values, serialize_unknown=True, bytes_mode="base64"
        )
        # As JSON, so that an argument cannot pass for a line of the question.
        lines = [encode({name: shown[name]}).decode()[1:-1] for name in sorted(shown)]
        if len(message := "\n".join([f"Run {self._tool}?", *lines])) > _LONGEST:
            return (
                f"{self._tool} needs the user's confirmation, and its arguments are too long to "
                f"show. Send under {_LONGEST} characters."
            )
        params = {"mode": "form", "message": message, "requestedSchema": _FORM}
        question = {"method": "elicitation/create", "params": params}
        try:
            capabilities.require([question], self._capabilities)
        except ProtocolError:
            return (
                f"{self._tool} needs the user's confirmation, and this client cannot ask for it. "
                "Use a client that has the elicitation capability."
            )
        return NeedsInput({_KEY: question}, _ASKED)

    def carried(self, outcome: Outcome) -> Outcome:
        if self._is_given and isinstance(outcome, NeedsInput):
            outcome.state = {"confirmed": outcome.state}
        return outcome
