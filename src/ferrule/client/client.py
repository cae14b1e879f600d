"""The public Client."""

import asyncio
import contextlib
import dataclasses
import functools
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Self

import pydantic_core

from ferrule.client import cache, negotiation, resolver, targets
from ferrule.client.auth.options import Auth
from ferrule.client.callbacks import CallbackQueue, RequestHandler, Roots
from ferrule.client.connection import Connection
from ferrule.client.errors import TransportError, closed
from ferrule.client.link import Options
from ferrule.client.reconnector import Reconnector
from ferrule.client.results import Item, Result
from ferrule.client.subscription import Subscription
from ferrule.client.tasks import RemoteTask, TaskWaiters
from ferrule.client.trace import Trace
from ferrule.core.call import Call, Finished, NeedsInput, Notify
from ferrule.core.caller import Caller
from ferrule.core.errors import ToolError
from ferrule.core.limits import Limits
from ferrule.core.version import VERSION
from ferrule.wire import capabilities, messages
from ferrule.wire.errors import METHOD_NOT_FOUND, ProtocolError
from ferrule.wire.messages import LISTS, Json

log = logging.getLogger("ferrule.client")

OnProgress = Callable[[float, float | None, str | None], Any]
_KINDS = ("tools", "prompts", "resources")


class Client:
    """A connection to one MCP server, of any protocol revision and transport.

    Use it with `async with`. Any number of calls may run at the same time. Each callback may be a
    plain or an async function, except `trace`. An exception in a callback is raised by the call
    that caused it, or logged if that call is not known. If a stdio server exits, the next call
    starts it again.

    Args:
        target: The server. It is a URL; a `.py`, `.js` or `.toml` file or a folder; a command as a
            list of arguments; a `Server` to run in this process; or an `mcpServers` file or dict.
        server: Which entry of an `mcpServers` file or dict to use, if it has several.
        revision: The only protocol revision to use. By default the client negotiates one.
        headers: More HTTP headers for each request to a URL.
        auth: A bearer token, or an `OAuth`, `ClientCredentials`, `WorkloadIdentity` or
            `EnterpriseIdentity`. It is used only over HTTP.
        timeout: The longest silence to wait through, in seconds. Progress restarts it. Time spent
            on an elicitation or a login does not count.
        max_timeout: The longest wait for one request or task, in seconds, even with progress.
        on_progress: Called with `done`, `total` and `message`. The last two may be None.
        on_log: Called with each log message: an `Item` with `level`, `data` and `logger`.
        log_level: The lowest level that the server is asked to send to `on_log`.
        on_elicit: Answers an elicitation. It gets an `Item` with `message`, and `requested_schema`
            or `url`. For a form, return a dict, or the value of the only field; defaults are filled
            in. For a URL, return True. Return None to decline.
        on_sample: Answers a sampling request. It gets an `Item` with `messages`, `system_prompt`
            and `max_tokens`. Return a text or the whole result, or None to refuse.
        roots: The paths or `file://` URIs to offer as roots, or a function that returns them.
        on_change: Called with `"tools"`, `"prompts"` or `"resources"` and None when that list
            changes, or with `"resource"` and a URI when a subscribed resource changes. It is also
            called after a reconnection, because a change may have been missed.
        trace: Called with a record of each message and of HTTP headers. Secrets are redacted.
        limits: The client uses `message_bytes`, `nesting` and `rounds`.
        check_results: Whether `call_tool` checks each successful result against the tool's output
            schema, formats included. One that does not fit raises `TransportError`.
        caller: For tests: who a `Server` in this process sees as `ctx.caller`.
        extensions: The protocol extensions to declare. It maps each identifier to its settings.

    Raises:
        SetupError: The target, a settings file or `revision` is wrong.
        ValueError: A timeout is not above 0, `log_level` is unknown, or `caller` is given for a
            server that is not in this process.
        TransportError: On entry, the server cannot be reached or understood.
        ProtocolError: On entry, the server refuses the handshake.
    """

    _traces_endings = False

    def __init__(
        self,
        target: targets.Target,
        *,
        server: str | None = None,
        revision: str | None = None,
        headers: Mapping[str, str] | None = None,
        auth: Auth | None = None,
        timeout: float = 60,
        max_timeout: float = 3600,
        on_progress: OnProgress | None = None,
        on_log: Callable[[Item], Any] | None = None,
        log_level: str = "info",
        on_elicit: Callable[[Item], Any] | None = None,
        on_sample: Callable[[Item], Any] | None = None,
        roots: Roots | None = None,
        on_change: Callable[[str, str | None], Any] | None = None,
        trace: Callable[[Json], object] | None = None,
        limits: Limits | None = None,
        check_results: bool = False,
        caller: Caller | None = None,
        extensions: Mapping[str, Json] | None = None,
    ) -> None:
        self._target = resolver.resolve(target, server)
        if caller is not None and not isinstance(caller, Caller):
            raise TypeError('caller must be a Caller, such as Caller("alice", ("analyst",)).')
        if caller is not None and not isinstance(self._target, targets.InProcess):
            raise ValueError("caller= needs a Server in this process. For a URL, use auth=.")
        if headers and isinstance(self._target, targets.Remote):
            self._target = dataclasses.replace(
                self._target, headers={**self._target.headers, **headers}
            )
        if log_level not in messages.LOG_LEVELS or not (timeout > 0 and max_timeout > 0):
            raise ValueError(
                f"Timeouts must be above 0, and log_level one of {', '.join(messages.LOG_LEVELS)}."
            )
        handler = RequestHandler(on_elicit, on_sample, roots)
        declared = handler.capabilities()
        if extensions:
            declared["extensions"] = dict(extensions)
        wanted_level = log_level if on_log else None
        tracer = Trace(trace, self._traces_endings) if trace else None
        self._options = Options(
            info={"name": "ferrule", "version": VERSION},
            capabilities=declared,
            ask=handler.ask,
            notify=lambda method, params: self._on_notification(
                self._callback_queue, None, method, params
            ),
            log_level=wanted_level,
            revision=revision,
            auth=auth,
            timeout=timeout,
            max_timeout=max_timeout,
            limits=limits or Limits(),
            trace=tracer,
            caller=caller,
        )
        self._on_progress = on_progress
        self._on_log = on_log
        self._on_change = on_change
        self._callback_queue = CallbackQueue(
            lambda error: log.error("A callback failed", exc_info=error)
        )
        self._cache = cache.Cache()
        self._subscriptions: dict[str | None, Subscription] = {}
        self._task_waiters = TaskWaiters()
        self._opening: asyncio.Task[Connection] | None = None
        self._open: Reconnector | None = None
        self._closing: asyncio.Task[None] | None = None
        self._result_check = None
        if check_results:
            from ferrule.client.result_check import ResultCheck

            self._result_check = ResultCheck(self.list_tools)

    async def __aenter__(self) -> Self:
        if self._opening:
            raise RuntimeError("This client is already open. Share it, or make another.")
        self._cache, self._closing = cache.Cache(), None
        # In a task, so that `close` from elsewhere can end a slow start.
        connect = functools.partial(negotiation.connect, self._target, self._options)
        opening_task = self._opening = asyncio.create_task(connect())
        try:
            await asyncio.wait([opening_task])
            if self._closing:
                raise closed(may_have_run=False)
            self._open = Reconnector(opening_task.result(), connect, self._restore)
            await self._subscribe_to_lists()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Fail the calls in progress, and end the server's session or subprocess.

        It is safe to call this from any asyncio task, and more than once. It does not cancel tasks
        on the server.
        """
        if self._opening:
            self._closing = self._closing or asyncio.create_task(self._shut_down(self._opening))
            await asyncio.shield(self._closing)

    @property
    def revision(self) -> str:
        """The protocol revision in use, such as `"2026-07-28"`. The client must be open."""
        return self._connection.revision

    @property
    def info(self) -> Item:
        """The server's `name`, `version`, `instructions` and `capabilities`.

        The first three are None if the server did not send them. The client must be open.
        """
        found = self._connection.discovered
        meta = found.get("_meta")
        info = meta.get(messages.SERVER_INFO) if isinstance(meta, dict) else None
        known = {"instructions": found.get("instructions"), "capabilities": found["capabilities"]}
        if not isinstance(info, dict):
            info = {}
        return Item({"name": None, "version": None} | info | known)

    async def list_tools(self) -> list[Item]:
        """List the server's tools, from all pages.

        The list is cached for as long as the server allows, or until it announces a change.

        Returns:
            Items with fields such as `name`, `description` and `input_schema`. The list is empty if
                the server offers no tools.

        Raises:
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came.
        """
        return await self._list("tools/list")

    async def list_resources(self) -> list[Item]:
        """List the server's resources, from all pages.

        The list is cached for as long as the server allows, or until it announces a change.

        Returns:
            Items with fields such as `uri`, `name` and `mime_type`. The list is empty if the server
                offers no resources.

        Raises:
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came.
        """
        return await self._list("resources/list")

    async def list_resource_templates(self) -> list[Item]:
        """List the server's resource templates, from all pages.

        The list is cached for as long as the server allows, or until it announces a change.

        Returns:
            Items with fields such as `uri_template` and `name`. The list is empty if the server
                offers no resource templates.

        Raises:
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came.
        """
        return await self._list("resources/templates/list")

    async def list_prompts(self) -> list[Item]:
        """List the server's prompts, from all pages.

        The list is cached for as long as the server allows, or until it announces a change.

        Returns:
            Items with fields such as `name`, `description` and `arguments`. The list is empty if
                the server offers no prompts.

        Raises:
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came.
        """
        return await self._list("prompts/list")

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        check: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
        detach: bool = False,
    ) -> Result:
        """Call a tool, and wait for its result.

        If the call becomes a task, the client waits until the task ends. Cancelling the call then
        cancels the task.

        Args:
            name: The tool's name.
            arguments: The tool's arguments. Values such as dates and dataclasses are converted to
                JSON.
            check: Whether a tool error raises `ToolError`. If False, see the result's `is_error`.
            timeout: The longest silence to wait through, in seconds. The default is the client's.
                For a task, a value given here also limits the time without progress.
            on_progress: Used for this call in place of the client's `on_progress`.
            detach: If the call becomes a task, return at once and leave it running. The result then
                has a `task_id` for `resume_task`.

        Returns:
            The tool's result, with `text`, `data` and `content`.

        Raises:
            ToolError: The tool reported a failure, and `check` is true.
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came. Check `may_have_run` before you call again.
        """
        values = pydantic_core.to_jsonable_python(dict(arguments or {}))
        if self._result_check:
            await self._result_check.prepare(name)
        async with self._notifications(on_progress) as notify:
            params = {"name": name, "arguments": values}
            found, _ = await self._call("tools/call", params, timeout, notify)
            result = Result(found)
            id = result.task_id
            if id and not detach and name != "task_status":
                task = self._remote_task(id, notify)
                result = Result(await task.result(timeout, found.get("pollIntervalMs", 0)))
        if self._result_check and not result.is_error and not result.task_id:
            problem = await self._result_check.problem(name, result)
            if problem:
                text = f"The result of {name!r} does not fit its output schema. {problem}"
                raise TransportError(f"{text} The server must correct one of them.")
        return _checked(result, check)

    async def resume_task(
        self,
        task_id: str,
        *,
        check: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Result:
        """Wait until a task ends, as `call_tool` does. Cancelling the wait cancels the task.

        Args:
            task_id: The `task_id` of a result from `call_tool(..., detach=True)`.
            check: Whether a tool error raises `ToolError`. If False, see the result's `is_error`.
            timeout: The longest time without progress, in seconds, before the task is cancelled. By
                default only the client's `max_timeout` applies.
            on_progress: Used for this call in place of the client's `on_progress`.

        Returns:
            The tool's result. A cancelled task counts as a tool error.

        Raises:
            ToolError: The tool reported a failure, and `check` is true.
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came.
        """
        async with self._notifications(on_progress) as notify:
            result = await self._remote_task(task_id, notify).result(timeout)
            return _checked(Result(result), check)

    async def get_task(self, task_id: str) -> Item:
        """Get a task's current state.

        Args:
            task_id: The `task_id` of a result from `call_tool(..., detach=True)`.

        Returns:
            An item whose `status` is `working`, `input_required`, `completed`, `failed` or
                `cancelled`. Over a legacy revision, it is only `working` or `completed`.

        Raises:
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came.
        """
        return Item(await self._remote_task(task_id, self._options.notify).status())

    async def cancel_task(self, task_id: str) -> None:
        """Ask the server to cancel a task.

        Args:
            task_id: The `task_id` of a result from `call_tool(..., detach=True)`.

        Raises:
            ToolError: Over a legacy revision, the server's `task_cancel` tool reported a failure.
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came.
        """
        await self._remote_task(task_id, self._options.notify).cancel()

    async def read_resource(self, uri: str, *, timeout: float | None = None) -> Result:
        """Read a resource. The result is cached for as long as the server allows.

        Args:
            uri: The resource's URI.
            timeout: The longest silence to wait through, in seconds. The default is the client's.

        Returns:
            A result whose `text` is the resource's text. A binary part is in `content`, with its
                bytes as base64 in `blob`.

        Raises:
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came.
        """
        await self._reconnector.connection(timeout)  # A restart drops the cache.
        generation = self._cache.generation
        result = self._cache.get("resources/read", uri)
        if result is None:
            async with self._notifications() as notify:
                result, asked = await self._call("resources/read", {"uri": uri}, timeout, notify)
            if not asked:  # What depends on answers must not be kept.
                self._cache.put("resources/read", uri, result, generation)
        return Result(result)

    async def get_prompt(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, timeout: float | None = None
    ) -> Result:
        """Get a prompt's messages.

        Args:
            name: The prompt's name.
            arguments: The prompt's arguments. A value that is not a string is sent as JSON text.
            timeout: The longest silence to wait through, in seconds. The default is the client's.

        Returns:
            A result with `messages`. Its `text` joins the text of all of them.

        Raises:
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came.
        """
        texts = {
            key: value if isinstance(value, str) else pydantic_core.to_json(value).decode()
            for key, value in (arguments or {}).items()
        }
        return await self.request(
            "prompts/get", {"name": name, "arguments": texts}, timeout=timeout
        )

    async def complete(
        self, target: str, argument: str, value: str = "", known: Mapping[str, str] | None = None
    ) -> list[str]:
        """Get suggested values for an argument of a prompt or a resource template.

        Args:
            target: A prompt's name, or a URI template. Text that contains `{` is a template.
            argument: The argument's name.
            value: What the user has typed so far.
            known: The values of other arguments that are already chosen.

        Returns:
            The suggested values.

        Raises:
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came.
        """
        if "{" in target:
            reference = {"type": "ref/resource", "uri": target}
        else:
            reference = {"type": "ref/prompt", "name": target}
        params: Json = {"ref": reference, "argument": {"name": argument, "value": value}}
        if known:
            params["context"] = {"arguments": dict(known)}
        result = await self.request("completion/complete", params)
        found = result.get("completion")
        if not isinstance(found, dict) or not isinstance(found.get("values"), list):
            raise self._connection.garbled("completion/complete", "has no values")
        return list(found["values"])

    async def subscribe(self, uri: str) -> None:
        """Subscribe to a resource. Each update then calls `on_change("resource", uri)`.

        Args:
            uri: The resource's URI. Subscribing to it again has no effect.

        Raises:
            ProtocolError: The server offers no subscriptions, or refused this one.
            TransportError: No proper answer came.
        """
        await self._reconnector.connection()
        if uri not in self._subscriptions:
            agreed = await self._listen(uri, {"resourceSubscriptions": [uri]}, [("resource", uri)])
            if not agreed.get("resourceSubscriptions"):
                await self.unsubscribe(uri)
                raise ProtocolError(
                    METHOD_NOT_FOUND, "This server offers no subscriptions to resources."
                )
            self._cache.forget("resources/read", uri)

    async def unsubscribe(self, uri: str) -> None:
        """End the subscription to a resource, if there is one.

        Args:
            uri: The URI that was given to `subscribe`.
        """
        subscription = self._subscriptions.pop(uri, None)
        if subscription:
            await subscription.stop()

    async def request(
        self, method: str, params: Json | None = None, *, timeout: float | None = None
    ) -> Result:
        """Send any request, such as one that an extension defines.

        Elicitation and sampling requests are answered as for other calls. Nothing is cached.

        Args:
            method: The JSON-RPC method.
            params: Its parameters.
            timeout: The longest silence to wait through, in seconds. The default is the client's.

        Returns:
            The server's result.

        Raises:
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No proper answer came.
        """
        async with self._notifications() as notify:
            result, _ = await self._call(method, params or {}, timeout, notify)
            return Result(result)

    @property
    def _reconnector(self) -> Reconnector:
        if not self._open:
            raise closed(may_have_run=False)
        return self._open

    @property
    def _connection(self) -> Connection:
        return self._reconnector.latest

    @contextlib.asynccontextmanager
    async def _notifications(self, on_progress: OnProgress | None = None) -> AsyncIterator[Notify]:
        """Takes one call's notifications. Their callbacks have all run when the block ends."""
        queue = CallbackQueue()
        try:
            yield functools.partial(self._on_notification, queue, on_progress or self._on_progress)
            if queue.task:
                await queue.task
        finally:
            if queue.task:
                queue.task.cancel()

    async def _call(
        self, method: str, params: Json, timeout: float | None, notify: Notify
    ) -> tuple[Json, bool]:
        """The result, and whether it took more than one round."""
        connection = await self._reconnector.connection(timeout)
        try:
            return await self._call_over(connection, method, params, timeout, notify)
        except TransportError as error:
            if error.may_have_run or not connection.has_failed:
                raise
        # The server had died before any of the request was sent.
        connection = await self._reconnector.connection(timeout)
        return await self._call_over(connection, method, params, timeout, notify)

    async def _call_over(
        self,
        connection: Connection,
        method: str,
        params: Json,
        timeout: float | None,
        notify: Notify,
    ) -> tuple[Json, bool]:
        options = self._options
        declared = capabilities.with_tasks(options.capabilities)
        call = Call(
            method, params, connection.revision, declared, notify, log_level=options.log_level
        )
        for rounds in range(options.limits.rounds + 1):
            try:
                outcome = await connection.observed(call, timeout)
            except TransportError as error:
                error.may_have_run |= rounds > 0  # An earlier round may have had its effects.
                raise
            if not isinstance(outcome, NeedsInput):
                result = outcome.result if isinstance(outcome, Finished) else outcome.task
                return result, rounds > 0
            call.state, call.answers = outcome.state, {}
            for key, one in outcome.requests.items():
                call.answers[key] = await options.ask(one["method"], one.get("params") or {}, call)
            if not call.answers:
                await asyncio.sleep(min(0.05 * 2**rounds, 0.5))  # It only wants time.
        raise connection.garbled(method, f"has questions after {rounds} rounds (limits.rounds)")

    def _remote_task(self, task_id: str, notify: Notify) -> RemoteTask:
        return RemoteTask(self._reconnector, task_id, self.request, notify, self._task_waiters)

    async def _list(self, method: str) -> list[Item]:
        connection = await self._reconnector.connection()
        generation = self._cache.generation
        whole = self._cache.get(method)
        if whole is None:
            try:
                pages = await connection.pages(method, lambda page: self.request(method, page))
            except ProtocolError as error:
                is_templates = method == "resources/templates/list"  # Often not implemented.
                if error.code != METHOD_NOT_FOUND or (
                    connection.offers(method.partition("/")[0]) and not is_templates
                ):
                    raise
                return []
            items = [item for page in pages for item in page[LISTS[method].field]]
            whole = {"items": items, "ttlMs": min(map(cache.lifetime, pages)) * 1000}
            self._cache.put(method, "", whole, generation)
        return [Item(item) for item in whole["items"]]

    async def _restore(self, connection: Connection) -> None:
        """A new server knows nothing of the subscriptions, and may offer other things."""
        self._cache.forget("")
        if self._result_check:
            self._result_check.forget()
        await asyncio.gather(*(one.resume(connection) for one in self._subscriptions.values()))
        if None not in self._subscriptions:
            await self._subscribe_to_lists()

    async def _subscribe_to_lists(self) -> None:
        if not self._on_change and not cache.lifetime(self._connection.discovered):
            return
        kinds = [kind for kind in _KINDS if self._connection.offers(kind, "listChanged")]
        if kinds:
            wanted = {f"{kind}ListChanged": True for kind in kinds}
            with contextlib.suppress(ProtocolError, TransportError):  # Calls work without it.
                await self._listen(None, wanted, [(kind, None) for kind in kinds])

    async def _listen(
        self, key: str | None, wanted: Json, covers: list[tuple[str, str | None]]
    ) -> Json:
        def missed() -> None:
            for change in covers:
                self._changed(*change)

        subscription = self._subscriptions[key] = Subscription(
            self._connection, wanted, self._options.notify, missed
        )
        try:
            return await subscription.agreed()
        except BaseException:
            self._subscriptions.pop(key, None)
            await subscription.stop()
            raise

    def _on_notification(
        self, queue: CallbackQueue, on_progress: OnProgress | None, method: str, params: Json
    ) -> None:
        if method == "notifications/progress":
            if on_progress and isinstance(params.get("progress"), int | float):
                queue.call(
                    on_progress, params["progress"], params.get("total"), params.get("message")
                )
        elif method == "notifications/message":
            if self._on_log:
                queue.call(self._on_log, Item({"level": "info", "data": None} | params))
        elif method == messages.RESOURCE_UPDATED:
            self._changed("resource", str(params.get("uri")))
        elif method in messages.LIST_CHANGES.values():
            self._changed(method.split("/")[1], None)

    def _changed(self, kind: str, uri: str | None) -> None:
        self._cache.forget(kind, uri)
        if self._result_check and kind == "tools":
            self._result_check.forget()
        if self._on_change:
            try:
                self._callback_queue.call(self._on_change, kind, uri)
            except Exception:
                log.exception("on_change failed")

    async def _shut_down(self, opening_task: asyncio.Task[Connection]) -> None:
        opening_task.cancel()
        try:
            await self._task_waiters.settle()
            reconnector, self._open = self._open, None
            if reconnector:
                await reconnector.stop()
            await asyncio.wait([opening_task])
            while self._subscriptions:
                await self._subscriptions.popitem()[1].stop()
            if reconnector:
                await reconnector.latest.close()
            elif not opening_task.cancelled() and not opening_task.exception():
                await opening_task.result().close()
        finally:
            self._opening = self._open = None
            if self._callback_queue.task:
                self._callback_queue.task.cancel()


def _checked(result: Result, check: bool) -> Result:
    if check and result.is_error:
        raise ToolError(result.text)
    return result
