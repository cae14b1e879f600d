"""Where a value breaks its schema. The schema is the server's, so checking it is bounded."""

import itertools
from collections.abc import Iterator
from typing import Any

import jsonschema
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry

from ferrule.inspector.forms.fields import Path
from ferrule.wire import schemas

_MOST_PROBLEMS = 5
_MOST_STEPS = 20_000


def problems(value: Any, schema: Any) -> list[tuple[Path, str]]:
    """The first few places, each with the validator's message. A broken schema gives none."""
    try:
        errors = itertools.islice(_validator(schema).iter_errors(value), _MOST_PROBLEMS)
        best = [jsonschema.exceptions.best_match([error]) for error in errors]
        return [(tuple(error.absolute_path), _shortened(error.message)) for error in best]
    except Exception:  # jsonschema raises anything for a malformed schema. The doctor reports it.
        return []


def _validator(schema: Any) -> Any:
    base = schemas.dialect(schema) or jsonschema.Draft202012Validator
    steps = itertools.count()

    def counted(check: Any) -> Any:
        def check_once(*arguments: Any) -> Any:
            if next(steps) > _MOST_STEPS:
                raise OverflowError
            return check(*arguments)

        return check_once

    checks = {**base.VALIDATORS, "pattern": _check_pattern}
    checks = {keyword: counted(check) for keyword, check in checks.items()}
    bounded = jsonschema.validators.extend(base, checks)  # type: ignore[no-untyped-call]
    # With an empty registry, no reference is fetched.
    return bounded(_without_risks(schema), registry=Registry())


def _without_risks(node: Any) -> Any:
    """`$schema` would bring back the stock validator, and the others use a backtracking regex."""
    if isinstance(node, list):
        return [_without_risks(part) for part in node]
    if not isinstance(node, dict):
        return node
    dropped = {"unevaluatedProperties"}
    if isinstance(node.get("$schema"), str):
        dropped.add("$schema")
    if "patternProperties" in node:
        dropped |= {"patternProperties", "additionalProperties"}
    return {key: _without_risks(part) for key, part in node.items() if key not in dropped}


def _check_pattern(validator: Any, pattern: Any, value: Any, schema: Any) -> Iterator[Exception]:
    """pydantic's regex engine takes linear time. A pattern that it cannot read is not checked."""
    if not isinstance(value, str):
        return
    try:
        matcher = SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        return
    if not matcher.isinstance_python(value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _shortened(message: str) -> str:
    """A message begins with the value, which may be long, and ends with the cause."""
    return message if len(message) <= 200 else f"{message[:60]} … {message[-130:]}"
