"""Sending saved calls over a client of their own."""

from typing import Any

from ferrule.client.client import Client
from ferrule.replay.answers import SavedAnswers
from ferrule.replay.suite import Request
from ferrule.wire import revisions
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
            reply = {"result": dict(await _result(client, request))}
        except ProtocolError as error:
            reply = {"error": {"code": error.code, "message": error.message, "data": error.data}}
        self._answers.check()
        return reply


async def _result(client: Client, request: Request) -> Json:
    params = request.params
    if "task" in params and client.revision in revisions.LEGACY:
        started = await client.request(request.method, params)
        match started:
            case {"task": {"taskId": str(task_id)}}:
                return await client.request("tasks/result", {"taskId": task_id})
        return started
    if request.method == "tools/call":
        return await client.call_tool(params["name"], params["arguments"], check=False)
    if request.method == "prompts/get":
        return await client.get_prompt(params["name"], params["arguments"])
    return await client.request(request.method, params)  # `read_resource` may use its cache.
