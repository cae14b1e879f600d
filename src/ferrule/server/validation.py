"""Checking values, with errors that a model can act on."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ferrule.wire import messages, schemas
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
        except ValidationError:
            pass
        try:
            # Slower, but only so does a strict model take a date or an enum from its text.
            return adapter.validate_json(messages.encode(value))
        except ValidationError as error:
            problems = error.errors(include_url=False, include_input=False)
            raise _invalid((problem["loc"], problem["msg"]) for problem in problems) from None

    return validate


def by_schema(schema: Json) -> Validator:
    """Raises ValueError for a schema that is invalid or that refers outside itself."""
    import referencing

    if why := schemas.fault(schema):
        raise ValueError(f"the schema is invalid: {why}")
    # An empty registry, so that nothing is ever fetched.
    errors_in = schemas.dialect(schema)(schema, registry=referencing.Registry()).iter_errors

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


def _invalid(problems: Iterable[tuple[Sequence[object], str]]) -> Invalid:
    return Invalid(
        "; ".join(
            f"{'.'.join(map(str, path))[:200]}: {text[:500]}" if path else text[:500]
            for path, text in itertools.islice(problems, _MOST_PROBLEMS)
        )
        + "."
    )
