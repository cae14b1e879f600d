"""Reading JSON Schemas, which may come from anyone."""

from collections.abc import Callable
from typing import Any

_KINDS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_HOLDS_ONE = ("items", "additionalProperties", "propertyNames", "not", "contains")
_HOLDS_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_HOLDS_MAP = ("properties", "patternProperties")


def types_of(schema: Any) -> set[str]:
    """The JSON types that a schema names. A reference counts as an object."""
    if not isinstance(schema, dict):
        return set()
    named = schema.get("type", "object" if "$ref" in schema else [])
    found = set(map(str, named)) if isinstance(named, list) else {str(named)}
    if not found:
        found = {_KINDS.get(type(choice), "object") for choice in listed(schema, "enum")}
    for option in (*listed(schema, "anyOf"), *listed(schema, "oneOf")):
        found |= types_of(option)
    return found


def schema_defaults(schema: dict[str, Any]) -> dict[str, Any]:
    return {
        name: one["default"]
        for name, one in schema.get("properties", {}).items()
        if isinstance(one, dict) and one.get("default") is not None
    }


def listed(schema: dict[str, Any], keyword: str) -> list[Any]:
    found = schema.get(keyword)
    return found if isinstance(found, list) else []


def map_children(
    node: dict[str, Any], change: Callable[[dict[str, Any]], dict[str, Any]]
) -> dict[str, Any]:
    """A copy of a schema in which each schema directly inside it is changed."""

    def each(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    node = dict(node)
    for keyword, value in node.items():
        if keyword in _HOLDS_ONE:
            node[keyword] = each(value)
        elif keyword in _HOLDS_LIST and isinstance(value, list):
            node[keyword] = [each(child) for child in value]
        elif keyword in _HOLDS_MAP and isinstance(value, dict):
            node[keyword] = {name: each(child) for name, child in value.items()}
    return node


def dialect(schema: dict[str, Any]) -> Any:
    """The validator class for a schema. None if it names a dialect that is unknown."""
    import jsonschema

    default: Any = None if "$schema" in schema else jsonschema.Draft202012Validator
    return jsonschema.validators.validator_for(schema, default=default)


def fault(schema: Any) -> str | None:
    """Why a schema is invalid, or refers to something outside itself. None if it is sound."""
    import jsonschema
    from referencing import Registry, Resource, exceptions
    from referencing.jsonschema import DRAFT202012

    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        return "it is not a schema object"
    if (validator := dialect(schema)) is None:
        return f"the dialect {schema['$schema']!r} is not supported; use 2020-12"
    try:
        validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        return f"at {error.json_path}, {error.message[:200]}"
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    unvisited = [(root, Registry().resolver_with_root(root))]
    while unvisited:
        resource, resolver = unvisited.pop()
        if isinstance(resource.contents, dict) and (target := resource.contents.get("$ref")):
            try:
                resolver.lookup(target)
            except (exceptions.Unresolvable, ValueError):
                return f"$ref {target!r} leads nowhere; put its target in $defs"
        unvisited += [(one, resolver.in_subresource(one)) for one in resource.subresources()]
    return None
