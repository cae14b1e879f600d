"""An App's requests to the server. Each is a run, so it goes on if the App is closed."""

from collections.abc import Callable

from ferrule.inspector.run import Run
from ferrule.inspector.runs import Runs
from ferrule.wire import apps, messages
from ferrule.wire.errors import INTERNAL_ERROR, INVALID_PARAMS, RATE_LIMITED, ProtocolError, brief
from ferrule.wire.messages import Id, Json, Request

METHODS = ("tools/call", "resources/read", "resources/list", "resources/templates/list")
MOST_RUNNING = 16


class ServerCalls:
    """The requests of one App. `find_tool` returns a tool's latest listing, or an empty one."""

    def __init__(self, runs: Runs, find_tool: Callable[[str], Json]) -> None:
        self._runs = runs
        self._find_tool = find_tool
        self._started: list[tuple[Id, Run]] = []

    def start(self, request: Request) -> Run:
        """Send a request on. Raises `ProtocolError` if the App may not make it."""
        params = self._params(request)
        self._started = [(id, run) for id, run in self._started if run.is_running]
        if len(self._started) >= MOST_RUNNING:
            problem = f"The App has {MOST_RUNNING} requests in progress. Wait for one to end."
            raise ProtocolError(RATE_LIMITED, problem)
        run = self._runs.start(request.method, params)
        self._started.append((request.id, run))
        return run

    def cancel(self, request_id: object) -> None:
        """Cancel one request, if it is in progress."""
        for id, run in self._started:
            if id == request_id:
                run.cancel()

    def _params(self, request: Request) -> Json:
        """Only the method's own fields. In `_meta`, an App could speak as the client."""
        given = request.params
        if request.method == "resources/read":
            return {"uri": messages.field(given, "uri", str)}
        if request.method != "tools/call":
            return {"cursor": given["cursor"]} if "cursor" in given else {}
        name = messages.field(given, "name", str)
        # A name that is not listed is the server's to judge. A gateway may add a prefix to it.
        if not apps.is_visible(self._find_tool(name), "app"):
            problem = f'An App may not call {brief(name)}, because its visibility lacks "app".'
            raise ProtocolError(INVALID_PARAMS, problem)
        return {"name": name, "arguments": messages.field(given, "arguments", dict, {})}


def outcome_of(run: Run) -> Json | ProtocolError:
    """The result of a run that has ended, or else why it has none."""
    if run.result is not None:
        return run.result
    error = run.error or {"message": "The request was cancelled."}
    return ProtocolError(error.get("code", INTERNAL_ERROR), error["message"], error.get("data"))
