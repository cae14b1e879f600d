"""Sends a run's request, and follows the task that it may become."""

from collections.abc import Callable

from ferrule.client.client import Client
from ferrule.client.task_follower import TaskFollower, allowed_params
from ferrule.inspector.run import Run
from ferrule.wire.messages import Json


class Sender:
    """One run on one client. `changed` is called whenever the run has news."""

    def __init__(self, client: Client, run: Run, changed: Callable[[], None]) -> None:
        self._client = client
        self._run = run
        self._changed = changed

    async def result(self) -> Json:
        """The final result. Nothing comes from a cache."""
        client, method = self._client, self._run.method
        params = allowed_params(client, self._run.params)
        if method == "tools/call" and _is_plain_call(params):
            result = await client.call_tool(
                params["name"],
                params["arguments"],
                check=False,
                on_progress=self._on_progress,
                detach=True,
            )
        else:
            result = await client.request(method, params)
        follower = TaskFollower(client, self._on_status, self._on_progress)
        return await follower.final_result(method, params, result)

    def _on_status(self, task_id: str, task: Json) -> None:
        self._run.task_id = task_id
        message = task.get("statusMessage")
        self._run.task_status = str(task.get("status"))[:40]
        self._run.task_message = None if message is None else str(message)[:1000]
        self._changed()

    def _on_progress(self, done: float, total: object, message: object) -> None:
        self._run.set_progress(done, total, message)
        self._run.task_message = None  # The client reports a newer status message as progress.
        self._changed()


def _is_plain_call(params: Json) -> bool:
    """Whether `call_tool` would send exactly these parameters."""
    return params.keys() == {"name", "arguments"} and isinstance(params["arguments"], dict)
