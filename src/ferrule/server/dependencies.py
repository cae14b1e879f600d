"""Running a function that has `Depends` parameters: make them, call it, commit or roll back."""

import asyncio
import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from pydantic.fields import FieldInfo

from ferrule.core.call import Call, Finished, Outcome, scope_of
from ferrule.core.errors import ToolError
from ferrule.core.journal import Detached, Unwind
from ferrule.server.context import Context
from ferrule.server.depends import Depends
from ferrule.server.function import Function, Signature
from ferrule.server.invocation import Invocation
from ferrule.server.run_thread import RunThread
from ferrule.server.runtime import Runtime
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule")

AnyFunction = Callable[..., Any]
# Makes the call's result from what the function has returned.
Finish = Callable[[Any, Call], Outcome]

# The loop holds tasks only weakly, and a run may outlive its call.
_runs: set[asyncio.Task[Any]] = set()


class Unfinished(Exception):
    """Raised at a generator's `yield` if the run has no result, and no exception of its own.

    It is an `Exception`, so that `except Exception: rollback()` sees it.
    """


class Dependency:
    """A dependency and all that it needs. Raises TypeError if one of them cannot be made."""

    def __init__(
        self,
        marker: Depends,
        overrides: Mapping[AnyFunction, AnyFunction],
        above: tuple[AnyFunction, ...] = (),
    ) -> None:
        assert marker.dependency
        fn = marker.dependency
        override = overrides.get(_key(fn))
        # An override may depend on the function that it replaces.
        self.fn = fn if override is None or override in above else override
        # Two functions that have the same override still get a value each.
        self.key = (_key(fn), _key(self.fn))
        self.use_cache = marker.use_cache
        self.name = getattr(self.fn, "__name__", type(self.fn).__name__)
        if self.fn in above:
            raise TypeError(f"the dependency {self.name!r} depends on itself")
        try:
            signature = Signature(self.fn)
            _refuse_arguments(signature)
        except (TypeError, ValueError) as error:
            raise TypeError(f"in the dependency {self.name!r}, {error}") from None
        self.contexts = signature.contexts
        self.needs = {
            name: Dependency(one, overrides, (*above, self.fn))
            for name, one in signature.dependencies.items()
        }
        bodies = list(_bodies(self.fn))
        yields_async = any(map(inspect.isasyncgenfunction, bodies))
        self.yields = yields_async or any(map(inspect.isgeneratorfunction, bodies))
        self.is_async = yields_async or any(map(inspect.iscoroutinefunction, bodies))
        self.needs_thread: bool = not self.is_async or _any_needs_thread(self.needs)


class Injector:
    """Takes the place of `Function.run` for a function that has dependencies."""

    def __init__(self, function: Function, finish: Finish) -> None:
        self._function = function
        self._finish = finish
        self._needs = self._plan({})
        function.needs_thread |= _any_needs_thread(self._needs)

    async def run(self, keywords: Json, call: Call, runtime: Runtime) -> Outcome:
        """The run has a task of its own, so that a cancellation cannot cut a commit in half."""
        overrides = runtime.dependency_overrides
        needs = self._plan(overrides) if overrides else self._needs
        run = _Run(self._function, needs, call, runtime)
        task = asyncio.create_task(_ending_of(run, keywords, self._finish))
        _runs.add(task)
        task.add_done_callback(_runs.discard)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            if not run.is_committing:
                await run.cancel(task)
                raise
            await asyncio.wait([task])  # Too late to stop, so say how it has really ended.
        ending = task.result()
        if isinstance(ending, BaseException):
            raise ending
        return ending

    def _plan(self, overrides: Mapping[AnyFunction, AnyFunction]) -> dict[str, Dependency]:
        markers = self._function.signature.dependencies
        return {name: Dependency(marker, overrides) for name, marker in markers.items()}


class _Run:
    """One run of a function, with the values that were made for it."""

    _invocation: Invocation
    _context: Context

    def __init__(
        self, function: Function, needs: dict[str, Dependency], call: Call, runtime: Runtime
    ) -> None:
        self._function = function
        self._needs = needs
        self._call = call
        self._runtime = runtime
        self._thread = RunThread()
        self._values: dict[object, Any] = {}
        # The generators that wait at their `yield`, as context managers.
        self._open: list[tuple[Dependency, Any]] = []
        self._yielded: list[tuple[str, Any]] = []
        self._has_begun = False
        self._is_closing = False
        self.is_committing = False

    async def to_end(self, keywords: Json, finish: Finish) -> Outcome:
        """Commit only when there is a result that is no error and fits its schema."""
        invocation = self._invocation = Invocation(self._call, self._runtime.state)
        self._context = Context(invocation)
        self._has_begun = True
        try:
            try:
                value = await invocation.run(self._make_and_call(keywords))
                invocation.stop_if_cancelled()
                outcome = finish(value, self._call)
                await self._check_lease()
            except BaseException as error:
                if isinstance(error, Exception) and not isinstance(error, Detached):
                    raise await self._close(error) or error  # noqa: B904 - It has its own cause.
                await self._roll_back("The run was stopped, or goes on as a task.")
                raise
            if not isinstance(outcome, Finished):
                await self._roll_back("The run has ended with a question.")
            elif outcome.result.get("isError"):
                await self._roll_back("The tool has returned an error.")
            else:
                self.is_committing = True
                if failure := await self._close(None):
                    raise failure
            return outcome
        finally:
            self._thread.release()

    async def cancel(self, task: asyncio.Task[Any]) -> None:
        """Stop the run. A thread cannot be stopped: the run rolls back when it returns."""
        if self._has_begun:
            self._invocation.is_cancelled = True
        if self._thread.is_busy:
            self._thread.abandon()
            return
        if not self._is_closing:
            task.cancel()
        await asyncio.wait([task])

    async def _make_and_call(self, keywords: Json) -> Any:
        function = self._function
        if not function.is_async or _any_needs_thread(self._needs):
            # Before anything else, or runs with a thread and runs with a connection could deadlock.
            await self._thread.acquire(scope_of(self._call).threads or self._runtime.threads)
        given = await self._arguments(function.signature.contexts, self._needs)
        work = functools.partial(function.fn, **(keywords | given))
        if not function.is_async:
            value = await self._thread.run(work)
            return await value if inspect.iscoroutine(value) else value
        if all(dependency.is_async for dependency, _ in self._open):
            self._thread.release()
        return await work()

    async def _arguments(self, contexts: list[str], needs: dict[str, Dependency]) -> Json:
        arguments: Json = dict.fromkeys(contexts, self._context)
        for name, dependency in needs.items():
            if dependency.use_cache and dependency.key in self._values:
                arguments[name] = self._values[dependency.key]
            else:
                arguments[name] = await self._make(dependency)
                self._values.setdefault(dependency.key, arguments[name])
            self._invocation.stop_if_cancelled()
        return arguments

    async def _make(self, dependency: Dependency) -> Any:
        arguments = await self._arguments(dependency.contexts, dependency.needs)
        work = functools.partial(dependency.fn, **arguments)
        if not dependency.yields:
            value = work() if dependency.is_async else await self._thread.run(work)
            return await value if inspect.iscoroutine(value) else value
        manager = _as_context_manager(work())
        if dependency.is_async:
            value = await manager.__aenter__()
        else:
            value = await self._thread.run(manager.__enter__)
        self._open.append((dependency, manager))
        if not isinstance(value, str | bytes | int | float | None):
            self._invocation.check_step = self._refuse_in_step
            self._yielded.append((dependency.name, value))
        return value

    def _refuse_in_step(self, step: str, work: AnyFunction) -> None:
        """A rollback would undo the step's work, and the next run would still skip the step."""
        reached = {id(one) for one in _within_reach(work)}
        for name, value in self._yielded:
            if id(value) in reached:
                raise RuntimeError(
                    f"The step {step!r} uses what the dependency {name!r} yields. That may be "
                    "rolled back, while the step stays recorded. Open and commit a transaction "
                    "inside the step, from a pool in ctx.state."
                )

    async def _check_lease(self) -> None:
        """A task that was cancelled or taken over, perhaps on another worker, must not commit."""
        writer = scope_of(self._call).journal_writer
        if writer and self._open and not await asyncio.wrap_future(writer.confirm()):
            raise asyncio.CancelledError

    async def _roll_back(self, reason: str) -> None:
        """The run's ending stands, whatever the generators raise."""
        unfinished = Unfinished(reason)
        error = await self._close(unfinished)
        if error is not unfinished and not isinstance(error, ToolError | asyncio.CancelledError):
            log.error("A dependency of %s failed to clean up", self._function.name, exc_info=error)

    async def _close(self, error: BaseException | None) -> BaseException | None:
        """Resume the generators, last first. Each may replace the error, but none can hide it."""
        self._is_closing = True
        for dependency, manager in reversed(self._open):
            details = (type(error), error, error.__traceback__) if error else (None, None, None)
            try:
                if dependency.is_async:
                    await manager.__aexit__(*details)
                else:
                    await self._thread.run(functools.partial(manager.__exit__, *details))
            except Unwind:
                error = RuntimeError(
                    f"The dependency {dependency.name!r} asks a question after its yield. "
                    "Ask before it."
                )
            except BaseException as raised:
                error = raised
        return error


async def _ending_of(run: _Run, keywords: Json, finish: Finish) -> Outcome | BaseException:
    """A task must not raise: a handler's `sys.exit()` would stop the event loop."""
    try:
        return await run.to_end(keywords, finish)
    except BaseException as error:
        return error


def _any_needs_thread(needs: dict[str, Dependency]) -> bool:
    return any(dependency.needs_thread for dependency in needs.values())


def _key(fn: AnyFunction) -> Any:
    """An instance of a dataclass may be callable and yet have no hash."""
    return fn if isinstance(fn, Hashable) else id(fn)


def _refuse_arguments(signature: Signature) -> None:
    if signature.warnings:
        raise TypeError(signature.warnings[0])
    for name, one in signature.arguments.items():
        is_variadic = one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
        if not is_variadic and (one.default is one.empty or isinstance(one.default, FieldInfo)):
            raise TypeError(
                f"the parameter {name!r} gets no value. A dependency gets no arguments from the "
                "caller. Make the parameter a Context or a Depends, or give it a plain default"
            )


def _bodies(fn: Any) -> Iterator[Any]:
    """A callable, and the functions behind its partials, decorators and `__call__`."""
    yield fn
    if isinstance(fn, functools.partial):
        yield from _bodies(fn.func)
    elif hasattr(fn, "__wrapped__"):
        yield from _bodies(fn.__wrapped__)
    elif inspect.isfunction(type(fn).__call__):
        yield from _bodies(type(fn).__call__)


def _as_context_manager(made: Any) -> Any:
    """A function that has `@contextmanager` has already made one."""
    if inspect.isgenerator(made):
        return contextlib.contextmanager(lambda: made)()
    if inspect.isasyncgen(made):
        return contextlib.asynccontextmanager(lambda: made)()
    return made


def _within_reach(work: Any) -> Iterator[Any]:
    """A call's arguments, its `self` and its closure, and the attributes of each."""
    held = []
    while isinstance(work, functools.partial):
        held += [*work.args, *work.keywords.values()]
        work = work.func
    held += [work, getattr(work, "__self__", None), *(getattr(work, "__defaults__", None) or ())]
    for cell in getattr(work, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # It has no value yet.
            held.append(cell.cell_contents)
    for one in held:
        yield one
        yield from list(getattr(one, "__dict__", {}).values())  # Another thread may add one.
