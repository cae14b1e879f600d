"""Checking values, with errors that a model can act on."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ferrule.wire import messages, schemas
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

Validator = Callable[[Any], Any]

_MOST_PROBLEMS = 10
# In a value up to this size, every bad item is looked for. In a larger, each collection's first.
_SMALL_BYTES = 4096
# Pydantic lists either all its errors or none.
_MOST_LISTED = 10_000
_TOO_DEEP = "The value nests too deeply. Flatten it."


class Invalid(Exception):
    """A value does not fit its type or schema."""


class SoundSchema(dict[str, Any]):
    """A schema that its maker guarantees to be valid. Checking a thousand would take seconds."""


def by_type(adapter: "TypeAdapter[Any]") -> Validator:
    """A function that converts a JSON value to the adapter's type, or raises Invalid."""
    from pydantic import ValidationError

    from ferrule.server import fail_fast

    convert = fail_fast.validator_for(adapter, is_json=False).validate_python

    @functools.cache
    def for_json(is_large: bool) -> Any:
        return fail_fast.validator_for(adapter, is_json=True, fails_fast=is_large)

    def validate(value: Any) -> Any:
        try:
            return convert(value)
        except ValidationError as error:
            _refuse_too_many(error)
        try:
            # Slower, but only so does a strict model take a date or an enum from its text.
            data = messages.encode(value)
            return for_json(len(data) > _SMALL_BYTES).validate_json(data)
        except ValidationError as error:
            raise _invalid((one["loc"], one["msg"]) for one in _problems(error)) from None
        except RecursionError:
            raise Invalid(_TOO_DEEP) from None

    return validate


def _refuse_too_many(error: "ValidationError") -> None:
    """Raise Invalid for a value on which a second attempt would make very many errors."""
    from ferrule.server.fail_fast import TOO_MANY_KEYS

    problems = [one for one in _problems(error) if one["type"] == TOO_MANY_KEYS]
    if problems:
        raise _invalid((one["loc"], one["msg"]) for one in problems) from None


def _problems(error: "ValidationError") -> Sequence[Any]:
    if error.error_count() > _MOST_LISTED:
        raise Invalid(f"{error.error_count()} values do not fit the schema.") from None
    return error.errors(include_url=False, include_input=False)


def by_schema(schema: Json, *, checks_formats: bool = False) -> Validator:
    """Raises ValueError for a schema that is invalid or that refers outside itself."""
    import referencing

    from ferrule.server import keywords

    why = None if isinstance(schema, SoundSchema) else schemas.fault(schema)
    if why:
        raise ValueError(f"the schema is invalid: {why}")
    dialect = keywords.extended(schemas.dialect(schema))
    # At a reference to a root that names its dialect, jsonschema would go back to its own class.
    root = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    # An empty registry, so that nothing is ever fetched.
    checker = keywords.format_checker() if checks_formats else None
    errors_in = dialect(root, registry=referencing.Registry(), format_checker=checker).iter_errors

    def validate(value: Any) -> Any:
        try:
            errors = list(itertools.islice(errors_in(value), _MOST_PROBLEMS))
        except RecursionError:
            raise Invalid(_TOO_DEEP) from None
        if errors:
            raise _invalid((error.absolute_path, _shortened(error)) for error in errors)
        return value

    return validate


def _shortened(error: Any) -> str:
    """The message of a jsonschema error, which may quote the whole value."""
    message: str = error.message
    if len(message) < 200:
        return message
    return message.replace(repr(error.instance), brief(error.instance))


def _invalid(problems: Iterable[tuple[Sequence[object], str]]) -> Invalid:
    return Invalid(
        "; ".join(
            f"{'.'.join(map(str, path))[:200]}: {text[:500]}" if path else text[:500]
            for path, text in itertools.islice(problems, _MOST_PROBLEMS)
        )
        + "."
    )
