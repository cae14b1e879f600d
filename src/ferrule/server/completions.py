"""Suggestions for the arguments of a prompt or a resource template."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ferrule.core.call import Call, Finished
from ferrule.core.errors import suggest
from ferrule.server.context import Context
from ferrule.server.function import Function, Signature
from ferrule.server.invocation import Invocation
from ferrule.server.options import Suggestions
from ferrule.server.runtime import Runtime
from ferrule.wire import messages

_MOST = 100


class Completions:
    """A source is a list, or a function of the typed text and, by name, other arguments.

    Like a handler, the function may take a Context.
    """

    def __init__(self, function: Function, sources: Mapping[str, Suggestions]) -> None:
        properties = function.schema["properties"]
        for name in sources.keys() - properties.keys():
            raise ValueError(f"it has no argument {name!r} to complete.{suggest(name, properties)}")
        for name, source in sources.items():
            if callable(source) and _has_dependencies(source):
                raise TypeError(
                    f"the function that completes {name!r} cannot use Depends; "
                    "give it a Context parameter instead"
                )
        choices = {name: one["enum"] for name, one in properties.items() if "enum" in one}
        self._sources = {
            name: source if callable(source) else [str(one) for one in source]
            for name, source in {**choices, **sources}.items()
        }

    async def complete(self, call: Call, runtime: Runtime) -> Finished:
        argument = messages.field(call.params, "argument", dict)
        typed = messages.field(argument, "value", str, "")
        source = self._sources.get(messages.field(argument, "name", str), [])
        if callable(source):
            context = messages.field(call.params, "context", dict, {})
            known = messages.field(context, "arguments", dict, {})
            signature = Signature(source)
            others = list(signature.arguments.values())[1:]
            keywords = {
                one.name: known.get(one.name)
                for one in others
                if one.name in known or one.default is one.empty
            }
            for name in signature.contexts:
                keywords[name] = Context(Invocation(call, runtime.state))
            found = await runtime.threads.run(functools.partial(source, typed, **keywords))
            if inspect.isawaitable(found):
                found = await found
            values = [str(one) for one in found]
        else:
            values = [one for one in source if one.casefold().startswith(typed.casefold())]
        page = {"values": values[:_MOST], "total": len(values), "hasMore": len(values) > _MOST}
        return Finished({"completion": page})


def _has_dependencies(source: Callable[..., Any]) -> bool:
    try:
        inspect.signature(source, eval_str=True)
    except (NameError, ValueError):
        return False  # An annotation may name a type that its module defines further down.
    return bool(Signature(source).dependencies)
