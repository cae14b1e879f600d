"""Sending saved calls over a client of their own."""

from collections import deque
from typing import Any

from ferrule.client.client import Client
from ferrule.client.errors import TransportError
from ferrule.client.results import Item
from ferrule.core.errors import Declined
from ferrule.replay.suite import Request
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json


class Sender:
    """Sends one request at a time. Give its `on_elicit` to the client."""

    def __init__(self) -> None:
        self._answers: deque[Json] = deque()
        self._unanswered: Item | None = None

    def on_elicit(self, question: Item) -> Any:
        """Give the next saved answer. A question that has none is cancelled."""
        if not self._answers:
            self._unanswered = question
            raise Declined("cancel")
        answer = self._answers.popleft()
        if answer["action"] != "accept":
            raise Declined(answer["action"])
        return True if question.mode == "url" else answer.get("content") or {}

    async def send(self, client: Client, request: Request) -> Json:
        """The reply, as `{"result": ...}` or `{"error": ...}`."""
        self._answers, self._unanswered = deque(request.answers), None
        try:
            reply = {"result": dict(await _result(client, request))}
        except ProtocolError as error:
            reply = {"error": {"code": error.code, "message": error.message, "data": error.data}}
        self._check_answered()
        return reply

    def _check_answered(self) -> None:
        if self._unanswered is not None:
            raise TransportError(
                f"The server asked {self._unanswered.get('message')!r}, and no answer is saved. "
                'Save the call again, or add one to its "answers".'
            )


async def _result(client: Client, request: Request) -> Json:
    params = request.params
    if request.method == "tools/call":
        return await client.call_tool(params["name"], params["arguments"], check=False)
    if request.method == "prompts/get":
        return await client.get_prompt(params["name"], params["arguments"])
    return await client.request(request.method, params)  # `read_resource` may use its cache.
