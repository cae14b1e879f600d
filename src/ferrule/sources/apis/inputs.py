"""Which arguments an operation's tool takes, and where each goes."""

import itertools
import re
from dataclasses import dataclass, replace

from anyascii import anyascii

from ferrule.sources.apis import bodies, media, schemas
from ferrule.sources.apis.description import Description, Operation, Unusable
from ferrule.sources.apis.document import mapping
from ferrule.sources.apis.settings import Api
from ferrule.sources.apis.shapes import Shape, Shapes
from ferrule.sources.apis.styles import SIMPLE, Style
from ferrule.wire.headers import TOKEN
from ferrule.wire.messages import Json

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")

# Headers that say who calls, or where the request goes, are never a model's to set.
_RESERVED = re.compile(
    r"host|cookie|accept(-encoding)?|connection|transfer-encoding|.*authorization|content-.*"
    r"|(x-)?forwarded.*|x-(original|rewrite|real)-.*|x-.*method.*",
    re.IGNORECASE,
)
# Springfox can end a path with its query parameters, as in /pets{?name,size}.
_QUERY_TEMPLATE = re.compile(r"\{[?&][^{}]*\}")


@dataclass(frozen=True)
class Argument:
    """One argument of a tool."""

    # "path", "query", "header", "cookie", "body", or "files" for the uploads beside a body.
    place: str
    # Its name in the request.
    name: str
    shape: Shape
    is_required: bool
    style: Style = SIMPLE


class Inputs:
    """Raises Unusable if the operation cannot be called. What else is missing goes in `lost`."""

    def __init__(
        self, description: Description, shapes: Shapes, operation: Operation, settings: Api
    ) -> None:
        self._description = description
        self._shapes = shapes
        self._settings = settings
        whole = _QUERY_TEMPLATE.sub("", operation.path.partition("#")[0])
        # Some descriptions tell operations apart by a query in the path.
        self.path, _, self.query_in_path = whole.partition("?")
        self.arguments: dict[str, Argument] = {}
        self.body: bodies.Body | None = None
        self.upload_form: bodies.Multipart | None = None
        # The names, in lower case, that are configured and so may not be fields of the body.
        self.fixed_fields: set[str] = set()
        parameters, body, lost = description.inputs(operation)
        self.lost = set(lost)

        # An argument's name depends on those before it, so this order must never change.
        for parameter in parameters:
            if parameter.get("in") != "cookie":
                self._add_parameter(parameter)
        self._add_body(body)
        for parameter in parameters:
            if parameter.get("in") == "cookie":
                self._add_parameter(parameter)

        declared = {one.name for one in self.arguments.values() if one.place == "path"}
        for name in PLACEHOLDER.findall(self.path):
            if name not in declared:
                raise Unusable(f"it does not declare the path parameter {name!r}")
        if "{" in self.query_in_path:
            raise Unusable("its path has a parameter after the ?")
        builder = schemas.Builder(shapes, self.lost)
        for key, argument in self.arguments.items():
            builder.add(key, argument.shape, argument.is_required)
        self.schema = builder.build()

    def _add_parameter(self, parameter: Json) -> None:
        place, name = str(parameter.get("in")), str(parameter["name"])
        if place != "path" and not self._is_for_the_model(place, name):
            return
        is_required = place == "path" or bool(parameter.get("required"))
        if place == "path" and name not in PLACEHOLDER.findall(self.path):
            self.lost.add(f"the path parameter {name!r}, which the path does not have")
            is_required = False
        content = mapping(parameter, "content")
        holder = mapping(content, next(iter(content))) if content else parameter
        shape = self._shapes.of(holder.get("schema"))
        if place == "query" and media.is_binary(shape.keywords):
            self.lost.add(f"the upload {name!r}, which is declared in the query and sent as text")
        shape = self._explained(shape, parameter, f"The {place} parameter {name}.")
        shape = replace(shape, is_nullable=False)
        self._add(Argument(place, name, shape, is_required, Style.of(parameter, self.lost)))

    def _is_for_the_model(self, place: str, name: str) -> bool:
        settings, folded = self._settings, name.lower()
        headers = {one.lower() for one in (*settings.operator_headers, *settings.forward_headers)}
        configured = {
            "header": headers,
            "query": {one.lower() for one in settings.query},
            "cookie": cookie_names(settings),
        }
        if folded in configured.get(place, ()):
            return False
        if place == "cookie" and "cookie" in map(str.lower, settings.forward_headers):
            return False
        if place not in configured:
            why = "is in no place that OpenAPI defines"
        elif place != "cookie" and folded in configured["header"] | configured["query"]:
            why = "has the name of a configured header or query parameter"
        elif place == "header" and _RESERVED.fullmatch(name):
            why = "a model may not set; give it under `headers` if the API needs it"
        elif place != "query" and not TOKEN.fullmatch(name):
            why = "has a name that HTTP does not allow"
        else:
            return True
        self.lost.add(f"the {place} parameter {name!r}, which {why}")
        return False

    def _add_body(self, body: Json) -> None:
        content, is_required = mapping(body, "content"), bool(body.get("required"))
        if not content and not is_required:
            return
        try:
            self.body = bodies.choose(content or {"*/*": {}}, self._shapes, self.lost)
        except Unusable as error:
            if is_required:
                raise
            self.lost.add(f"an optional body, because {error}")
            return
        shape = self._explained(self.body.shape, body, "The request's body.")
        if self._description.is_swagger and any("encoding" in one for one in content.values()):
            shape = self._without_configured_fields(shape)
            is_required = bool(shape.keywords["required"])
        shape = replace(shape, is_nullable=shape.is_nullable and is_required)
        self._add(Argument("body", "body", shape, is_required))
        if not isinstance(self.body, bodies.Multipart):
            self._add_files(content)

    def _add_files(self, content: Json) -> None:
        """An API that takes JSON or a multipart form gets the form when there are files."""
        try:
            self.upload_form = bodies.upload_form(content, self._shapes, self.lost)
        except Unusable as error:
            self.lost.add(f"uploads, because {error}")
        if self.upload_form:
            about = "Files to upload together with the body."
            shape = Shape({"properties": self.upload_form.files, "description": about}, ["object"])
            self._add(Argument("files", "files", shape, False))

    def _without_configured_fields(self, shape: Shape) -> Shape:
        """In Swagger 2 a form's fields are parameters, and servers also take them in the query."""
        self.fixed_fields = {name.lower() for name in self._settings.query}
        fields = mapping(shape.keywords, "properties")
        kept = {name: one for name, one in fields.items() if name.lower() not in self.fixed_fields}
        required = [name for name in shape.keywords["required"] if name in kept]
        return replace(shape, keywords=shape.keywords | {"properties": kept, "required": required})

    def _explained(self, shape: Shape, owner: Json, fallback: str) -> Shape:
        """A shape with the description and the examples of its parameter or body."""
        about = owner.get("description") or shape.keywords.get("description") or fallback
        keywords = shape.keywords | {"description": about}
        content = mapping(owner, "content")
        # An example of a file, or of XML, is not one of the argument.
        holders = [mapping(content, kind) for kind in content if "json" in kind][:1]
        for holder in (owner, *holders):
            examples = self._examples(holder)
            if examples:
                keywords["examples"] = examples
        if owner.get("deprecated") is True:
            keywords["deprecated"] = True
        return replace(shape, keywords=keywords)

    def _examples(self, holder: Json) -> list[object]:
        if holder.get("example") is not None:
            return [holder["example"]]
        try:
            named = [self._description.follow(one) for one in mapping(holder, "examples").values()]
        except Unusable as error:
            self.lost.add(f"an example, because {error}")
            return []
        return [one["value"] for one in named if "value" in one]

    def _add(self, argument: Argument) -> None:
        key = re.sub(r"[^\w.-]+", "_", anyascii(argument.name)).strip("_")[:56] or argument.place
        if key in self.arguments:
            key = f"{key}_{argument.place}"
        if key in self.arguments:
            # Callers know the last of them by this name.
            numbered = (f"{key[:60]}_{number}" for number in itertools.count(2))
            free = next(one for one in numbered if one not in self.arguments)
            self.arguments[free] = self.arguments[key]
        self.arguments[key] = argument


def cookie_names(settings: Api) -> set[str]:
    """The names, in lower case, of the cookies in a configured Cookie header."""
    values = [
        value for name, value in settings.operator_headers.items() if name.lower() == "cookie"
    ]
    return {one.partition("=")[0].strip().lower() for value in values for one in value.split(";")}
