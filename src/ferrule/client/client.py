"""The public Client."""

import asyncio
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import pydantic_core

from ferrule.client import lists, negotiation, resolver, rounds, targets
from ferrule.client.auth.options import Auth
from ferrule.client.cache import Cache
from ferrule.client.callbacks import RequestHandler, Roots
from ferrule.client.connection import Connection
from ferrule.client.errors import TransportError, closed
from ferrule.client.link import Options
from ferrule.client.notifications import Notifications, OnProgress
from ferrule.client.reconnector import Reconnector
from ferrule.client.results import Item, Result
from ferrule.client.subscriptions import Subscriptions
from ferrule.client.tasks import RemoteTask, TaskWaiters
from ferrule.client.trace import Trace
from ferrule.core.call import Notify
from ferrule.core.caller import Caller
from ferrule.core.errors import ToolError
from ferrule.core.limits import Limits
from ferrule.core.version import VERSION
from ferrule.wire import messages
from ferrule.wire.messages import Json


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
        if not (timeout > 0 and max_timeout > 0):
            raise ValueError("timeout and max_timeout must be above 0. Give them in seconds.")
        if log_level not in messages.LOG_LEVELS:
            levels = ", ".join(messages.LOG_LEVELS)
            raise ValueError(f"Unknown log_level {log_level!r}. Use one of {levels}.")
        handler = RequestHandler(on_elicit, on_sample, roots)
        declared = handler.capabilities()
        if extensions:
            declared["extensions"] = dict(extensions)
        wanted_level = log_level if on_log else None
        tracer = Trace(trace) if trace else None
        self._notifications = Notifications(on_progress, on_log, on_change, self._invalidate)
        self._options = Options(
            info={"name": "ferrule", "version": VERSION},
            capabilities=declared,
            ask=handler.ask,
            notify=self._notifications.notify,
            log_level=wanted_level,
            revision=revision,
            auth=auth,
            timeout=timeout,
            max_timeout=max_timeout,
            limits=limits or Limits(),
            trace=tracer,
            caller=caller,
        )
        self._cache = Cache()
        self._subscriptions = Subscriptions(self._notifications)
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
            raise RuntimeError("This client is already open. Use it, or make a new Client.")
        self._closing = None
        self._invalidate_all()
        # In a task, so that `close` from elsewhere can end a slow start.
        connect = functools.partial(negotiation.connect, self._target, self._options)
        opening_task = self._opening = asyncio.create_task(connect())
        try:
            await asyncio.wait([opening_task])
            if self._closing:
                raise closed(may_have_run=False)
            self._open = Reconnector(opening_task.result(), connect, self._restore)
            await self._subscriptions.add_lists(self._connection)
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
            TransportError: No valid answer came.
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
            TransportError: No valid answer came.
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
            TransportError: No valid answer came.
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
            TransportError: No valid answer came.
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
            TransportError: No valid answer came. Check `may_have_run` before you call again.
        """
        values = pydantic_core.to_jsonable_python(dict(arguments or {}))
        if self._result_check:
            await self._result_check.prepare(name)
        async with self._notifications.of_call(on_progress) as notify:
            params = {"name": name, "arguments": values}
            found, _ = await rounds.call(self._reconnector, "tools/call", params, timeout, notify)
            result = Result(found)
            id = result.task_id
            if id and not detach and name != "task_status":
                task = self._remote_task(id, notify)
                result = Result(await task.result(timeout, found.get("pollIntervalMs", 0)))
        if self._result_check and not result.is_error and not result.task_id:
            problem = await self._result_check.problem(name, result)
            if problem:
                text = f"The result of {name!r} does not fit its output schema. {problem}"
                raise TransportError(f"{text} The server must correct the result or the schema.")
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
            TransportError: No valid answer came.
        """
        async with self._notifications.of_call(on_progress) as notify:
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
            TransportError: No valid answer came.
        """
        return Item(await self._remote_task(task_id, self._options.notify).status())

    async def cancel_task(self, task_id: str) -> None:
        """Ask the server to cancel a task.

        Args:
            task_id: The `task_id` of a result from `call_tool(..., detach=True)`.

        Raises:
            ToolError: Over a legacy revision, the server's `task_cancel` tool reported a failure.
            ProtocolError: The server answered with a JSON-RPC error.
            TransportError: No valid answer came.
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
            TransportError: No valid answer came.
        """
        await self._reconnector.connection(timeout)  # A restart drops the cache.
        generation = self._cache.generation
        result = self._cache.get("resources/read", uri)
        if result is None:
            async with self._notifications.of_call() as notify:
                result, asked = await rounds.call(
                    self._reconnector, "resources/read", {"uri": uri}, timeout, notify
                )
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
            TransportError: No valid answer came.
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
            TransportError: No valid answer came.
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
            TransportError: No valid answer came.
        """
        connection = await self._reconnector.connection()
        if uri not in self._subscriptions:
            await self._subscriptions.add_resource(connection, uri)
            self._cache.forget("resources/read", uri)

    async def unsubscribe(self, uri: str) -> None:
        """End the subscription to a resource, if there is one.

        Args:
            uri: The URI that was given to `subscribe`.
        """
        await self._subscriptions.remove(uri)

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
            TransportError: No valid answer came.
        """
        async with self._notifications.of_call() as notify:
            result, _ = await rounds.call(self._reconnector, method, params or {}, timeout, notify)
            return Result(result)

    @property
    def _reconnector(self) -> Reconnector:
        if not self._open:
            raise closed(may_have_run=False)
        return self._open

    @property
    def _connection(self) -> Connection:
        return self._reconnector.latest

    def _remote_task(self, task_id: str, notify: Notify) -> RemoteTask:
        return RemoteTask(self._reconnector, task_id, self.request, notify, self._task_waiters)

    async def _list(self, method: str) -> list[Item]:
        connection = await self._reconnector.connection()
        fetch = functools.partial(self.request, method)
        return await lists.items(connection, method, self._cache, fetch)

    async def _restore(self, connection: Connection) -> None:
        """A new server knows nothing of the subscriptions, and may offer other things."""
        self._invalidate_all()
        await self._subscriptions.resume(connection)

    def _invalidate(self, kind: str, uri: str | None) -> None:
        self._cache.forget(kind, uri)
        if self._result_check and kind == "tools":
            self._result_check.forget()

    def _invalidate_all(self) -> None:
        for kind in ("tools", "prompts", "resources"):
            self._invalidate(kind, None)

    async def _shut_down(self, opening_task: asyncio.Task[Connection]) -> None:
        opening_task.cancel()
        try:
            await self._task_waiters.settle()
            reconnector, self._open = self._open, None
            if reconnector:
                await reconnector.stop()
            await asyncio.wait([opening_task])
            await self._subscriptions.close()
            if reconnector:
                await reconnector.latest.close()
            elif not opening_task.cancelled() and not opening_task.exception():
                await opening_task.result().close()
        finally:
            self._opening = self._open = None
            self._notifications.cancel()


def _checked(result: Result, check: bool) -> Result:
    if check and result.is_error:
        raise ToolError(result.text)
    return result
