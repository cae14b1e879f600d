"""The operations of an OpenAPI 3 or Swagger 2 description, and the references in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from ferrule.sources.apis import swagger
from ferrule.sources.apis.document import is_swagger, mapping
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json
from ferrule.wire.schemas import listed

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_MOST_HOPS = 20
_PLACES = {one.lower(): one for one in ("path", "query", "header", "cookie", "body", "formData")}


class Unusable(Exception):
    """A part of a description cannot be used. The text says why."""


@dataclass(frozen=True, eq=False)
class Operation:
    """One method of one path. `shared` is what the path gives to all its methods."""

    method: str
    path: str
    fields: Json
    shared: Json
    # It was reached through the path's `$ref`.
    is_referenced: bool

    @property
    def id(self) -> str:
        """Its operationId, or nothing."""
        return str(self.fields.get("operationId") or "")

    @property
    def tags(self) -> list[str]:
        """Its tags."""
        return [str(tag) for tag in listed(self.fields, "tags")]

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


class Description:
    """Gives every operation's inputs in the form of OpenAPI 3."""

    def __init__(self, document: Json) -> None:
        self._document = document
        self.is_swagger = is_swagger(document)
        self.operations: list[Operation] = []
        # The paths whose operations cannot be known, and why.
        self.unusable_paths: dict[str, str] = {}
        for path, item in mapping(document, "paths").items():
            try:
                self.operations += self._operations_of(path, item)
            except Unusable as error:
                self.unusable_paths[path] = str(error)

    @property
    def base_path(self) -> str:
        """What Swagger 2 puts before every path."""
        return str(self._document.get("basePath") or "") if self.is_swagger else ""

    def servers(self) -> list[str]:
        """The addresses that the description gives for the API. They may be relative."""
        if self.is_swagger:
            host = self._document.get("host")
            path = "/" + self.base_path.lstrip("/")
            return [f"//{host}{path}" if host else path]
        return _addresses(self._document) or ["/"]

    def own_servers(self, operation: Operation) -> list[str]:
        """The addresses that it gives for one operation alone."""
        own = _addresses(operation.fields) or _addresses(operation.shared)
        return [] if own == self.servers() else own

    def inputs(self, operation: Operation) -> tuple[list[Json], Json, list[str]]:
        """The parameters, the request body, and what is in neither. Raises Unusable."""
        given = [*listed(operation.shared, "parameters"), *listed(operation.fields, "parameters")]
        followed = [self.follow(one) for one in given]
        named = [_with_known_place(one) for one in followed if "name" in one]
        lost = ["a parameter that has no name"] if len(named) < len(followed) else []
        parameters = list({(str(one.get("in")), str(one["name"])): one for one in named}.values())
        if not self.is_swagger:
            return parameters, self.follow(operation.fields.get("requestBody")), lost
        owner = operation.fields if "consumes" in operation.fields else self._document
        consumes = [str(one) for one in listed(owner, "consumes")]
        parameters, body, extra = swagger.convert(parameters, consumes)
        return parameters, body, lost + extra

    def follow(self, node: Any) -> Json:
        """A node with its `$ref` replaced. Its own keys win. Raises Unusable."""
        for _ in range(_MOST_HOPS):
            if not isinstance(node, dict):
                return {}
            if not isinstance(node.get("$ref"), str):
                return node
            own = {name: value for name, value in node.items() if name != "$ref"}
            node = self.target(node["$ref"]) | own
        raise Unusable("its $ref leads back to itself")

    def target(self, reference: str) -> Json:
        """The object that a reference names. Raises Unusable."""
        # Java's generators write a class's name as it is, even with a slash or a percent sign.
        name = reference.removeprefix("#/definitions/")
        found = mapping(self._document, "definitions").get(name)
        if found is None and reference.startswith("#/"):
            found = self._at(unquote(reference).split("/")[1:])
        if isinstance(found, bool):
            return {}
        if not isinstance(found, dict):
            raise Unusable(
                f"{brief(reference, 200)} is not in the description; "
                "if it is in another file, bundle the files into one"
            )
        return found

    def _at(self, pointer: list[str]) -> Any:
        node: Any = self._document
        try:
            for part in pointer:
                key = part.replace("~1", "/").replace("~0", "~")
                node = node[int(key) if isinstance(node, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
        return node

    def _operations_of(self, path: str, item: Any) -> Iterator[Operation]:
        if path.startswith("x-") or not isinstance(item, dict):
            return
        if not path.startswith("/"):
            raise Unusable("a path must begin with /")
        # Those written beside a `$ref` are usable even if it leads nowhere.
        own = _by_method(item)
        for method, fields in own.items():
            if isinstance(fields, dict):
                yield Operation(method, path, fields, item, False)
        whole = self.follow(item)
        for method, fields in _by_method(whole).items():
            if method not in own and isinstance(fields, dict):
                yield Operation(method, path, fields, whole, True)


def _by_method(item: Json) -> Json:
    """A description that is written by hand may have `GET` for `get`. Lower case wins."""
    given = {name.upper(): item.get(name.lower(), value) for name, value in item.items()}
    return {method: given[method] for method in METHODS if method in given}


def _with_known_place(parameter: Json) -> Json:
    """It may also have `in: Query`."""
    place = _PLACES.get(str(parameter.get("in")).lower())
    return parameter | {"in": place} if place else parameter


def _addresses(node: Json) -> list[str]:
    return [_address(one) for one in listed(node, "servers") if isinstance(one, dict)]


def _address(server: Json) -> str:
    variables = mapping(server, "variables")

    def default(found: re.Match[str]) -> str:
        return str(mapping(variables, found[1]).get("default", found[0]))

    return re.sub(r"\{([^{}]*)\}", default, str(server.get("url") or "/"))
