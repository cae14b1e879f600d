"""Checking values, with errors that a model can act on."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ferrule.wire.errors import brief
from ferrule.wire.messages import Json

Validator = Callable[[Any], Any]

_MOST_PROBLEMS = 10


class Invalid(Exception):
    """A value does not fit its type or schema."""


def by_type(adapter: TypeAdapter[Any]) -> Validator:
    convert = adapter.validator.validate_python

    def validate(value: Any) -> Any:
        try:
            return convert(value)
        except ValidationError as error:
            problems = error.errors(include_url=False, include_input=False)
            raise _invalid((problem["loc"], problem["msg"]) for problem in problems) from None

    return validate


def by_schema(schema: Json) -> Validator:
    """Raises ValueError for a schema that is invalid or that refers outside itself."""
    import jsonschema
    import referencing

    default: Any = None if "$schema" in schema else jsonschema.Draft202012Validator
    dialect: Any = jsonschema.validators.validator_for(schema, default=default)
    if dialect is None:
        raise ValueError(f"the dialect {schema['$schema']!r} is not supported; use 2020-12")
    try:
        dialect.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"the schema is invalid at {error.json_path}: {error.message}") from None
    _check_references(schema)
    # An empty registry, so that nothing is ever fetched.
    errors_in = dialect(schema, registry=referencing.Registry()).iter_errors

    def validate(value: Any) -> Any:
        errors = list(itertools.islice(errors_in(value), _MOST_PROBLEMS))
        if errors:
            raise _invalid(
                (
                    error.absolute_path,
                    error.message.replace(repr(error.instance), brief(error.instance)),
                )
                for error in errors
            )
        return value

    return validate


def _check_references(schema: Json) -> None:
    from referencing import Registry, Resource, exceptions, jsonschema

    root = Resource.from_contents(schema, default_specification=jsonschema.DRAFT202012)
    unvisited = [(root, Registry().resolver_with_root(root))]
    while unvisited:
        resource, resolver = unvisited.pop()
        if isinstance(resource.contents, dict) and (target := resource.contents.get("$ref")):
            try:
                resolver.lookup(target)
            except exceptions.Unresolvable:
                raise ValueError(
                    f"$ref {target!r} leads nowhere; put its target in $defs"
                ) from None
        unvisited += [(one, resolver.in_subresource(one)) for one in resource.subresources()]


def _invalid(problems: Iterable[tuple[Sequence[object], str]]) -> Invalid:
    return Invalid(
        "; ".join(
            f"{'.'.join(map(str, path))[:200]}: {text[:500]}" if path else text[:500]
            for path, text in itertools.islice(problems, _MOST_PROBLEMS)
        )
        + "."
    )
