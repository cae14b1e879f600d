"""A function as a resource, or as a resource template."""

from collections.abc import Callable
from typing import Any, cast

from ferrule.core.call import Call, Finished, Outcome
from ferrule.core.errors import not_found
from ferrule.server import content, foreign
from ferrule.server.completions import Completions
from ferrule.server.entry import FunctionEntry, labels, runner
from ferrule.server.function import Function
from ferrule.server.options import ResourceOptions, as_dict, cache_hints
from ferrule.server.validation import Invalid
from ferrule.wire import uris
from ferrule.wire.listings import ResourceLabels, ResourceListing, TemplateListing
from ferrule.wire.messages import Json
from ferrule.wire.templates import Template


class FunctionResource(FunctionEntry):
    """The variables of its URI template, if it has any, are the function's arguments."""

    listing: ResourceListing | TemplateListing

    def __init__(self, uri: str, fn: Callable[..., Any], options: ResourceOptions) -> None:
        if ":" not in uri:
            raise ValueError("its URI needs a scheme, as in notes://today")
        template = Template(uri)
        offered = [*template.required, *template.optional, *options.get("complete", ())]
        self._function = Function(fn, offered=offered)
        self._run = runner(self._function, self._finish)
        self._cache_hints = cache_hints(
            options.get("cache_ttl", 0), options.get("cache_scope", "private")
        )
        _check_parameters(template, self._function)
        self._completions = Completions(self._function, options.get("complete", {}))

        fields = cast(ResourceLabels, labels(self._function, options))
        if options.get("mime_type") is not None:
            fields["mimeType"] = options["mime_type"]
        if options.get("annotations") is not None:
            fields["annotations"] = as_dict(options["annotations"])
        self.name = uri
        if template.required or template.optional:
            self.kind = "template"
            self.template = template
            self.listing = TemplateListing({"uriTemplate": uri, **fields})
        else:
            self.kind = "resource"
            self.listing = ResourceListing({"uri": uris.escaped(uri), **fields})

    def bind(self, call: Call) -> Json:
        uri = call.params["uri"]
        values = self.template.match(uri) if self.template else None
        try:
            return self._function.bind(values or {}, self.runtime)
        except Invalid as error:
            raise not_found(uri, f" {error}") from None

    async def run(self, call: Call, arguments: Json) -> Outcome:
        value = await self._run(arguments, call, self.runtime)
        return self._finish(value, call)

    def _finish(self, value: Any, call: Call) -> Outcome:
        if isinstance(value, Outcome):
            return value
        uri = call.params["uri"]
        if value is None:
            raise not_found(uri)
        parts = content.parts(value, uri, self.listing.get("mimeType"))
        result = {"contents": parts, **self._cache_hints}
        if foreign.kind_of(type(value)) == "resource_result":
            from ferrule.server import sdk_values

            result |= content.jsonable(sdk_values.meta(value) | sdk_values.cache_hints(value))
        return Finished(result)

    async def complete(self, call: Call) -> Outcome:
        return await self._completions.complete(call, self.runtime)


def _check_parameters(template: Template, function: Function) -> None:
    schema = function.schema
    for name in {*template.required, *template.optional} - schema["properties"].keys():
        if name in function.signature.dependencies:
            raise TypeError(f"{name!r} is both a Depends and a variable of its URI; rename one")
        raise TypeError(f"it has no parameter for the variable {name!r}; add one")
    for name in set(schema.get("required", ())) - set(template.required):
        raise TypeError(
            f"its parameter {name!r} is required, but its URI can lack it; "
            f"add {{{name}}} to the URI, or give the parameter a default"
        )
