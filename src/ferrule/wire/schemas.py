"""Reading JSON Schemas, which may come from anyone."""

from typing import Any

_KINDS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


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
