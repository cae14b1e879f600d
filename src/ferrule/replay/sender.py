"""Sending saved calls over a client of their own."""

from typing import Any

from ferrule.client.client import Client
from ferrule.client.task_follower import TaskFollower, allowed_params
from ferrule.replay.answers import SavedAnswers
from ferrule.replay.suite import Request
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json


class Sender:
    """Sends one request at a time. Give its `on_elicit` and `on_sample` to the client."""

    def __init__(self) -> None:
        self._answers = SavedAnswers()

    def on_elicit(self, question: Json) -> Any:
        """Give the next saved answer."""
        return self._answers.elicit(question)

    def on_sample(self, question: Json) -> Any:
        """Give the next saved reply of a model."""
        return self._answers.sample()

    async def send(self, client: Client, request: Request) -> Json:
        """The reply, as `{"result": ...}` or `{"error": ...}`."""
        self._answers = SavedAnswers(request.answers)
        try:
            reply = {"result": await _result(client, request)}
        except ProtocolError as error:
            reply = {"error": {"code": error.code, "message": error.message, "data": error.data}}
        self._answers.check()
        return reply


async def _result(client: Client, request: Request) -> Json:
    """The request goes as it was saved, as the inspector sends it. Nothing comes from a cache."""
    params = allowed_params(client, request.params)
    first = await client.request(request.method, params)
    return await TaskFollower(client).final_result(request.method, params, first)
