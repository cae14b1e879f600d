"""Running a function once, and giving its recorded result to later runs."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import math
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ferrule.core.journal import Journal, Unwind
from ferrule.core.scope import JournalWriter
from ferrule.server import content
from ferrule.wire.messages import well_formed

if TYPE_CHECKING:
    from pydantic import TypeAdapter

# The step that is running in this task or thread, and whose it is.
_inside: contextvars.ContextVar[tuple["Steps | None", str]] = contextvars.ContextVar(
    "step", default=(None, "")
)


class Steps:
    """The steps of one run of a handler."""

    def __init__(
        self,
        journal: Journal,
        writer: JournalWriter | None,
        loop: asyncio.AbstractEventLoop,
        loop_thread: int,
    ) -> None:
        self._journal = journal
        self._writer = writer
        self._loop = loop
        self._loop_thread = loop_thread
        self._tasks: list[asyncio.Future[None]] = []
        self._in_threads: list[concurrent.futures.Future[None]] = []

    @property
    def enclosing(self) -> str:
        """The key of the step that the caller is in, if any."""
        owner, key = _inside.get()
        return key if owner is self else ""

    def run(self, name: str, fn: Callable[..., Any], call: Callable[[], Any]) -> Any:
        on_loop = threading.get_ident() == self._loop_thread
        flow = asyncio.current_task() if on_loop else threading.current_thread()
        path = well_formed(f"{self.enclosing}/{name}")  # It may be named after a file.
        key = self._journal.begin_step(path.removeprefix("/"), flow)
        if entry := self._journal.steps.get(key):
            return (
                self._finish(key, fn, None)
                if on_loop and entry["async"]
                else self._recorded(key, fn)
            )
        writer = self._writer
        if writer:
            if writer.is_stopping and not self.enclosing:
                self._yield()
            if not writer.is_held() and not _result(writer.save(), on_loop, otherwise=False):
                self._yield()
        done: concurrent.futures.Future[None] = concurrent.futures.Future()
        done.set_running_or_notify_cancel()
        self._in_threads += [] if on_loop else [done]
        token = _inside.set((self, key))
        try:
            try:
                value = call()
            except Exception as error:
                self._record_failure(key, error, was_async=False)
                raise
            if not inspect.isawaitable(value):
                self._record(key, value, was_async=False)
                if writer and not _result(writer.save(), on_loop, otherwise=True):
                    self._yield()
                return self._recorded(key, fn)
            finishing = self._finish(key, fn, value)
            return (
                finishing
                if on_loop
                else asyncio.run_coroutine_threadsafe(finishing, self._loop).result()
            )
        finally:
            _inside.reset(token)
            done.set_result(None)

    async def settle(self) -> None:
        """Let the steps that are under way finish, so that the next run need not repeat them."""
        await asyncio.gather(
            *self._tasks, *map(asyncio.wrap_future, self._in_threads), return_exceptions=True
        )

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _finish(
        self, key: str, fn: Callable[..., Any], pending: Awaitable[Any] | None
    ) -> Any:
        async def record(pending: Awaitable[Any]) -> None:
            _inside.set((self, key))
            try:
                value = await pending
            except Exception as error:
                self._record_failure(key, error, was_async=True)
                raise
            self._record(key, value, was_async=True)
            if self._writer and not await asyncio.wrap_future(self._writer.save()):
                self._yield()

        if pending is not None:
            # Shielded: a sibling task's question must not cut a step off halfway.
            self._tasks.append(asyncio.ensure_future(record(pending)))
            await asyncio.shield(self._tasks[-1])
        return self._recorded(key, fn)

    def _yield(self) -> None:
        self._journal.halted = "yield"
        raise Unwind

    def _record(self, key: str, value: Any, was_async: bool) -> None:
        try:
            _refuse_lossy(_adapter(Any).dump_python(value))
            plain = content.step_result(value)
        except ValueError as error:
            raise TypeError(
                f"The step {key!r} ran, but its result cannot be recorded: {error}"
            ) from None
        self._add(key, {"value": plain, "async": was_async})

    def _add(self, key: str, step: dict[str, Any]) -> None:
        self._journal.steps[key] = step
        if self._writer:
            self._writer.add_step(key, step)

    def _record_failure(self, key: str, error: Exception, was_async: bool) -> None:
        """A handler may catch it and go on, and a later run must take the same path."""
        scalars = all(type(one) in (int, bool, type(None)) or _is_text(one) for one in error.args)
        step = {
            "raised": [[kind.__module__, kind.__name__] for kind in type(error).__mro__],
            "args": list(error.args) if scalars else [ascii(error.args)],
            "async": was_async,
        }
        self._add(key, step)

    def _recorded(self, key: str, fn: Callable[..., Any]) -> Any:
        import pydantic
        import pydantic_core

        for module, name in self._journal.steps[key].get("raised", ()):
            kind = getattr(sys.modules.get(module), name, None)
            if isinstance(kind, type) and issubclass(kind, Exception):
                try:
                    error = kind.__new__(kind)
                except TypeError:
                    continue  # It cannot be remade, so a base class stands in.
                error.args = tuple(self._journal.steps[key]["args"])
                raise error
        data = pydantic_core.to_json(self._journal.steps[key]["value"])
        # An absent, unreadable or untrue annotation leaves the JSON form, alike in every run.
        with contextlib.suppress(NameError, TypeError, ValueError, pydantic.PydanticUserError):
            returns = inspect.signature(fn, eval_str=True).return_annotation
            if returns is not inspect.Signature.empty:
                return _adapter(returns).validate_json(data, by_name=True)
        return pydantic_core.from_json(data)


def _result(saving: concurrent.futures.Future[bool], on_loop: bool, otherwise: bool) -> bool:
    """A thread waits for as long as the store is away. The loop can spare only a moment."""
    try:
        return saving.result(0.5 if on_loop else None)
    except TimeoutError:
        return otherwise


def _is_text(value: Any) -> bool:
    return type(value) is str and value.encode(errors="ignore").decode() == value


def _refuse_lossy(value: Any) -> None:
    import pydantic

    secrets = (pydantic.Secret, pydantic.SecretStr, pydantic.SecretBytes)
    if isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_lossy(item)
    elif isinstance(value, (bytes, bytearray, *secrets)):
        raise ValueError(
            f"JSON would change a value of type {type(value).__name__}; return it as text."
        )
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"JSON has no {value}; return it as text.")


@functools.lru_cache(maxsize=256)
def _adapter(annotation: Any) -> "TypeAdapter[Any]":
    from ferrule.server import schemas

    return schemas.adapter_for(annotation)
