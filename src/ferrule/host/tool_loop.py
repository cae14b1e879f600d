"""The loop in which a model uses tools."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any, Protocol, Self

from ferrule.client.callbacks import awaited
from ferrule.client.errors import TransportError
from ferrule.client.results import Item, Result
from ferrule.core.errors import ToolError, suggest, tool_error
from ferrule.host import shortening, translation
from ferrule.host.context_window import ContextWindow
from ferrule.host.errors import ModelError
from ferrule.host.reply import Reply, parse_arguments
from ferrule.host.servers import Servers, ServerTargets
from ferrule.host.tool_menu import SEARCH, ToolMenu, query_of
from ferrule.wire.errors import INTERNAL_ERROR, ProtocolError, brief
from ferrule.wire.messages import Json

_AT_ITS_LIMIT = "cut its reply off at its limit on tokens. Ask for less, or raise that limit."
_WINDOW_IS_FULL = "cut its reply off, because its context window is full. Lower --max-context."
_FILTERED = "blocked the reply with its content filter. Ask in other words."
_CUT_SHORT = {
    "length": _AT_ITS_LIMIT,
    "model_length": _WINDOW_IS_FULL,
    "model_context_window_exceeded": _WINDOW_IS_FULL,
    "content_filter": _FILTERED,
    "sensitive": _FILTERED,
}
_SHORTENED = "The conversation is shortened to fit the model. The oldest tool results go first."
_STOP_REASONS = {"stop": "endTurn", "length": "maxTokens"}


class History(Protocol):
    """The owner of a conversation. It may replace the list at any time, also during a turn."""

    messages: list[Json]


class ToolLoop:
    """A model and its servers, as Host, `chat` and `eval` use them. Host describes the options."""

    def __init__(
        self,
        servers: ServerTargets,
        *,
        model: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        system: str | None = None,
        approve: Callable[[Item], Any] | None = None,
        on_event: Callable[[Item], Any] | None = None,
        on_elicit: Callable[[Item], Any] | None = None,
        max_rounds: int = 20,
        max_result: int = 20_000,
        max_tools: int = 128,
        max_context: int | None = None,
    ) -> None:
        from ferrule.host.model import Model  # It needs an extra.

        if max_rounds < 1 or max_result < 1:
            raise ValueError("max_rounds and max_result must be at least 1.")
        if max_tools < 2:
            raise ValueError("max_tools must be at least 2: the search, and a tool that it finds.")
        if max_context is not None and max_context < 1:
            raise ValueError("max_context must be at least 1, or None.")
        self.menu = ToolMenu(max_tools)
        self.servers = Servers(servers, self._callbacks, self._report)
        self._model = Model(model, base_url, api_key)
        self._window = ContextWindow(max_context, self._model.context_window)
        # The user is told so once in a turn.
        self._has_shortened = False
        self._system = system
        self._approve = approve
        self._on_event = on_event
        self._on_elicit = on_elicit
        self._max_rounds = max_rounds
        self._max_result = max_result
        self._turn_lock = asyncio.Lock()
        # A person answers one thing at a time.
        self._user_lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self.servers.start()
        try:
            await self._model.open()
            await self._refresh()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        self.menu.close()
        await asyncio.gather(self.servers.close(), self._model.close())

    async def ask(self, question: str, history: History) -> str:
        """One turn: the model's answer, once it has called the tools that it wants.

        After an error or a cancellation, the conversation can go on.
        """
        async with self._turn_lock:
            await self._refresh()
            self._has_shortened = False
            turn: list[Json] = [{"role": "user", "content": question}]
            try:
                for rounds in range(self._max_rounds + 1):
                    reply = await self.next_reply(history.messages + turn)
                    if reply.finish in _CUT_SHORT:  # Its last call may lack its arguments.
                        raise ModelError(f"The model endpoint {_CUT_SHORT[reply.finish]}")
                    if not reply.calls:
                        turn.append(reply.message())
                        return reply.text
                    if rounds < self._max_rounds:
                        await self._run_calls(reply, turn)
                raise ModelError(
                    f"The model still calls tools after {self._max_rounds} rounds. "
                    "Ask for less, or raise --max-rounds."
                )
            finally:
                if len(turn) > 1:  # The model must know of whatever has run.
                    history.messages += turn

    async def next_reply(self, messages: list[Json]) -> Reply:
        """Send the messages with the system prompt and the tools. No tool is run."""
        notes = [
            f"The server {name} says of its tools:\n{text}"
            for name, text in sorted(self.servers.instructions.items())
        ]
        system = "\n\n".join(filter(None, [self._system, *notes]))
        tools = self.menu.functions(messages)
        opening = [{"role": "system", "content": system}] if system else []

        async def request(sent: list[Json]) -> Reply:
            if sent != messages and not self._has_shortened:
                self._has_shortened = True
                await self._emit(kind="shortened", text=_SHORTENED)
            return await self._model.complete(
                opening + sent, lambda text: self._emit(kind="text", text=text), tools=tools
            )

        return await self._window.send(messages, shortening.tokens([opening, tools]), request)

    async def _refresh(self) -> None:
        await self.servers.refresh()
        self.menu.update(self.servers.functions)

    async def _run_calls(self, reply: Reply, turn: list[Json]) -> None:
        """Every call has an answer from the start, so that a turn cut short stays valid."""
        cut_short = "Error: The user cancelled this call. It may have run in part."
        answers = [
            {"role": "tool", "tool_call_id": call["id"], "content": cut_short}
            for call in reply.calls
        ]
        turn += [reply.message(), *answers]
        try:
            async with asyncio.TaskGroup() as group:
                for call, answer in zip(reply.calls, answers, strict=True):
                    group.create_task(
                        self._run_call(call, answer, parse_arguments(call["function"]))
                    )
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _run_call(self, call: Json, answer: Json, arguments: Json | ToolError) -> None:
        wanted = call["function"]["name"]
        if self.menu.is_search(wanted):
            return await self._search(call, answer)
        name = self.servers.find(wanted) or wanted
        tool = self.servers.tools.get(name)
        about = {"id": call["id"], "name": name, "server": tool and tool.server}
        about["tool"] = tool and tool.listing["name"]
        shown = None if isinstance(arguments, ToolError) else arguments
        await self._emit(kind="call", **about, arguments=shown)
        try:
            if not tool:
                raise ToolError(
                    f"There is no tool {brief(name)}.{suggest(name, self.servers.tools)}"
                )
            if isinstance(arguments, ToolError):
                raise arguments
            if not await self._is_approved(kind="call", **about, arguments=arguments):
                raise ToolError("The user did not approve this call, so it did not run.")
            result = await tool.client.call_tool(
                about["tool"],
                arguments,
                check=False,
                on_progress=lambda done, total, message: self._emit(
                    kind="progress", **about, progress=done, total=total, message=message
                ),
            )
        except ToolError as error:
            result = Result(tool_error(str(error)))
        except ProtocolError as error:
            result = Result(tool_error(f"The MCP server {about['server']} gave an error: {error}"))
        except TransportError as error:
            # The details may hold the server's stderr, which is not for the model's provider.
            await self._report(about["server"], str(error))
            effect = "may have run" if error.may_have_run else "did not run"
            result = Result(
                tool_error(f"The MCP server {about['server']} failed. The call {effect}.")
            )
        answer["content"] = translation.result_text(result, self._max_result)
        await self._emit(kind="result", **about, text=answer["content"], isError=result.is_error)

    async def _search(self, call: Json, answer: Json) -> None:
        """It reaches no server, so it needs no approval."""
        query = query_of(call["function"])
        about = {"id": call["id"], "name": SEARCH, "server": None, "tool": None}
        await self._emit(kind="call", **about, arguments={"query": query})
        answer["content"] = self.menu.search(query)
        await self._emit(kind="result", **about, text=answer["content"], isError=False)

    def _callbacks(self, server: str) -> Json:
        elicit = functools.partial(self._elicit, server) if self._on_elicit else None
        return {"on_elicit": elicit, "on_sample": functools.partial(self._sample, server)}

    async def _elicit(self, server: str, question: Item) -> Any:
        assert self._on_elicit
        async with self._user_lock:
            return await awaited(self._on_elicit(Item(question, server=server)))

    async def _sample(self, server: str, request: Item) -> Json | None:
        """It sees only what the server sent: neither the conversation nor any tool."""
        messages = translation.sampling_messages(request)
        if not await self._is_approved(kind="sample", server=server, messages=messages):
            return None
        try:
            reply = await self._model.complete(
                messages,
                max_tokens=request.get("maxTokens"),
                temperature=request.get("temperature"),
                stop=request.get("stopSequences"),
            )
        except ModelError as error:
            await self._report(server, f"Its request for the model failed. {error}")
            raise ProtocolError(INTERNAL_ERROR, "The host's model failed.") from None
        return {
            "content": {"type": "text", "text": reply.text},
            "model": self._model.name,
            "stopReason": _STOP_REASONS.get(str(reply.finish), reply.finish),
        }

    async def _is_approved(self, **request: Any) -> bool:
        async with self._user_lock:
            return bool(self._approve and await awaited(self._approve(Item(request))))

    async def _report(self, server: str, problem: str) -> None:
        await self._emit(kind="problem", server=server, text=problem)

    async def _emit(self, **event: Any) -> None:
        if self._on_event:
            await awaited(self._on_event(Item(event)))
