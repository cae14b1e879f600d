"""An author's function: its description, its parameters, and how to call it."""

import contextlib
import functools
import inspect
import logging
import types
import typing
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from ferrule.core.call import Call, scope_of
from ferrule.core.errors import suggest
from ferrule.server import typed, validation
from ferrule.server.context import Context
from ferrule.server.depends import Depends
from ferrule.server.docstrings import read_docstring
from ferrule.server.invocation import Invocation
from ferrule.server.runtime import Runtime
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json
from ferrule.wire.schemas import schema_defaults, types_of

if TYPE_CHECKING:
    from pydantic import TypeAdapter

log = logging.getLogger("ferrule")

_Parameter = inspect.Parameter
# Packages that have their own Context or Depends.
_PEERS = frozenset({"mcp", "fastmcp", "uncalled_for", "docket", "fastapi", "fast_depends"})


class Signature:
    """A function's parameters, by who gives them.

    Those that a `partial` fixes are left out, unless the author has `offered` them to callers.
    """

    def __init__(self, fn: Callable[..., Any], offered: Iterable[str] = ()) -> None:
        try:
            signature = inspect.signature(fn, eval_str=True)
        except NameError as error:
            raise TypeError(f"{error}; define the annotation's type at module level") from None
        except ValueError:  # A built-in, such as dict, may have none.
            signature = inspect.Signature()
        self.returns = signature.return_annotation
        self.contexts: list[str] = []
        self.dependencies: dict[str, Depends] = {}
        self.arguments: dict[str, _Parameter] = {}
        # About the arguments that FastAPI would take from a header or a cookie.
        self.warnings: list[str] = []
        fixed = _fixed_keywords(fn).difference(offered)
        for name, one in signature.parameters.items():
            if name not in fixed and (marker := _dependency_of(one)):
                self.dependencies[name] = marker
            elif is_context(one):
                self.contexts.append(name)
            elif name not in fixed:
                self.warnings += _check_peer_marks(one)
                self.arguments[name] = one
        # No caller may set these, even through **arguments.
        self.hidden = frozenset([*fixed, *self.dependencies])


class Function:
    """Raises TypeError or ValueError for a function that cannot be served.

    `offered` are the arguments that the author names elsewhere than in `schema`, as in a URI.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        schema: Json | None = None,
        offered: Iterable[str] = (),
        describer: typed.Describer | None = None,
    ) -> None:
        inner = fn.func if isinstance(fn, functools.partial) else fn
        if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
            raise TypeError("it is a generator; return a value, and report through ctx.progress")
        if schema is not None:
            self._validate = validation.by_schema(schema)
            offered = schema.get("properties", ())
        signature = self.signature = Signature(fn, offered)
        self.fn = fn
        self.is_async = any(map(inspect.iscoroutinefunction, (inner, type(inner).__call__)))
        self.needs_thread = not self.is_async
        self.name: str = getattr(inner, "__name__", type(inner).__name__)
        self.module: str = getattr(inner, "__module__", None) or __name__
        for warning in signature.warnings:
            log.warning("In %s, %s.", self.name, warning)
        self.returns = signature.returns
        self.description, notes = read_docstring(inspect.getdoc(inner) or "")

        parameters = dict(signature.arguments)
        self._contexts = signature.contexts
        self._takes_any = False
        for name, one in list(parameters.items()):
            if one.kind is _Parameter.VAR_KEYWORD and schema is not None:
                self._takes_any = True
                del parameters[name]
            elif one.kind not in (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY):
                raise TypeError(
                    f"its parameter {one} cannot be passed by name; use ordinary named parameters"
                )
        self.has_own_schema = schema is not None
        if schema is None:
            self.schema = (describer or typed.Describer()).parameters(parameters, self.module)
            self._names = frozenset(self.schema["properties"])
            for name in self._names.intersection(notes):
                self.schema["properties"][name].setdefault("description", notes[name])
        else:
            self.schema, self._names = schema, frozenset(parameters)
            self._check_fit(parameters)
        # A function with a schema of its own applies its defaults by itself.
        own = {n: one.default for n, one in parameters.items() if one.default is not one.empty}
        self._defaults = {} if schema is None else schema_defaults(schema) | own
        listed = self.schema.get("properties", {})
        is_aliased = (
            schema is None and len(listed) == len(parameters) and list(listed) != list(parameters)
        )
        self._aliases = dict(zip(parameters, listed, strict=True)) if is_aliased else {}
        kinds = {n: types_of(one) for n, one in self.schema.get("properties", {}).items()}
        self._containers = [
            n for n, k in kinds.items() if k & {"array", "object"} and "string" not in k
        ]
        self._null_is_absent = [] if schema else self._defaults_that_refuse_null(parameters)

    # These two are made at first use, so that a server with thousands of tools starts no later.

    @functools.cached_property
    def adapter(self) -> "TypeAdapter[Any]":
        """The parameters' types, for a function that has no schema of its own."""
        return typed.parameters_adapter(self.signature.arguments, self.module)

    @functools.cached_property
    def _validate(self) -> validation.Validator:
        return validation.by_type(self.adapter)

    def bind(self, arguments: Json, runtime: Runtime) -> Json:
        """The function's keyword arguments. Raises Invalid."""
        if not self._names.issuperset(arguments):
            arguments = self._without_unknown(arguments, runtime.ignored_arguments)
        for name in self._containers:
            # Models often send a list or an object as its JSON text.
            if type(arguments.get(name)) is str:
                with contextlib.suppress(msgspec.DecodeError, RecursionError):
                    arguments = {**arguments, name: msgspec.json.decode(arguments[name])}
        for name in self._null_is_absent:
            if arguments.get(name, ...) is None:
                arguments = {key: value for key, value in arguments.items() if key != name}
        keywords: Json = self._validate(arguments)
        return keywords

    def as_seen(self, keywords: Json) -> Json:
        """The arguments as the function will have them, under the names in its schema."""
        if self._aliases:
            return {self._aliases.get(name, name): one for name, one in keywords.items()}
        return self._defaults | keywords

    def run(self, keywords: Json, call: Call, runtime: Runtime) -> Awaitable[Any]:
        """Await this for what the function returns, or NeedsInput."""
        if not self._contexts and self.is_async:
            running: Awaitable[Any] = self.fn(**keywords)
            return running
        if not self._contexts:
            return self._in_thread(keywords, call, runtime)
        return self._with_context(keywords, call, runtime)

    async def _with_context(self, keywords: Json, call: Call, runtime: Runtime) -> Any:
        invocation = Invocation(call, runtime.state)
        keywords = keywords | dict.fromkeys(self._contexts, Context(invocation))
        if self.is_async:
            return await invocation.run(self.fn(**keywords))
        return await invocation.run(self._in_thread(keywords, call, runtime))

    async def _in_thread(self, keywords: Json, call: Call, runtime: Runtime) -> Any:
        threads = scope_of(call).threads or runtime.threads
        value = await threads.run(functools.partial(self.fn, **keywords))
        # A plain decorator around an async function looks like a `def`.
        return await value if type(value) is types.CoroutineType else value

    def _without_unknown(self, arguments: Json, ignored: frozenset[str]) -> Json:
        dropped = ignored - self._names - self.schema.get("properties", {}).keys()
        kept = {name: value for name, value in arguments.items() if name not in dropped}
        for name in self.signature.hidden & kept.keys() if self._takes_any else kept:
            if name not in self._names:
                known = ", ".join(self.schema.get("properties", ())) or "none"
                raise validation.Invalid(
                    f"{brief(name)} is not a parameter.{suggest(name, self._names)} "
                    f"The parameters are: {known}."
                )
        return kept

    def _defaults_that_refuse_null(self, parameters: dict[str, _Parameter]) -> list[str]:
        """Some hosts send null for every argument that the model left out."""
        optional = self._names.difference(self.schema.get("required", ())).intersection(parameters)
        return [name for name in optional if not _admits_none(parameters[name].annotation)]

    def _check_fit(self, parameters: dict[str, _Parameter]) -> None:
        if self.schema.get("type") != "object":
            raise ValueError('its input schema needs "type": "object" at the root')
        for name in self.signature.hidden.intersection(self.schema.get("properties", ())):
            raise TypeError(f"a caller cannot set {name!r}; take it out of the input schema")
        for name in () if self._takes_any else self.schema.get("properties", ()):
            if name not in parameters:
                raise TypeError(f"it has no parameter {name!r}; add one, or take **arguments")
        for name, one in parameters.items():
            if one.default is _Parameter.empty and name not in self.schema.get("required", ()):
                raise TypeError(
                    f"its schema does not require {name!r}; give that parameter a default"
                )


def _members(annotation: Any) -> tuple[Any, ...]:
    """A type, or the members of a union, without Annotated's additions."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _members(arguments[0])
    return arguments if origin in (typing.Union, type(int | str)) else (annotation,)


def is_context(parameter: _Parameter) -> bool:
    return Context in _members(parameter.annotation)


def _parts(annotation: Any) -> Iterator[Any]:
    """An annotation, what `Annotated` adds to it, and the same for the members of a union."""
    yield annotation
    if type(annotation).__name__ == "TypeAliasType":
        yield from _parts(annotation.__value__)
    elif typing.get_origin(annotation) in (Annotated, typing.Union, types.UnionType):
        for part in typing.get_args(annotation):
            yield from _parts(part)
    elif origin := typing.get_origin(annotation):
        yield from _parts(origin)


def _dependency_of(parameter: _Parameter) -> Depends | None:
    parts = [*_parts(parameter.annotation), parameter.default]
    if any(part is Depends for part in parts):
        raise TypeError(f"its parameter {parameter.name!r} needs Depends(fn), with the function")
    marker = next((part for part in reversed(parts) if isinstance(part, Depends)), None)
    if marker is None or marker.dependency is not None:
        return marker
    kind = _members(parameter.annotation)[0]
    if kind is _Parameter.empty or not isinstance(kind, type):
        raise TypeError(f"its parameter {parameter.name!r} needs a class, or Depends(fn)")
    return Depends(kind, use_cache=marker.use_cache)


def _check_peer_marks(parameter: _Parameter) -> Iterator[str]:
    """Raises TypeError for another framework's Context or Depends. Yields lesser faults."""
    for part in filter(_is_a_peers, [*_parts(parameter.annotation), parameter.default]):
        from ferrule.server import porting

        if warning := porting.check_parameter(parameter.name, part):
            yield warning


def _is_a_peers(part: Any) -> bool:
    kind = part if isinstance(part, type) else type(part)
    return any(base.__module__.partition(".")[0] in _PEERS for base in kind.__mro__)


def _fixed_keywords(fn: Any) -> set[str]:
    if isinstance(fn, functools.partial):
        return {*fn.keywords, *_fixed_keywords(fn.func)}
    return _fixed_keywords(fn.__wrapped__) if hasattr(fn, "__wrapped__") else set()


def _admits_none(annotation: Any) -> bool:
    return any(one in (type(None), Any, _Parameter.empty) for one in _members(annotation))
