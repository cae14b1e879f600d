"""Pydantic validators that stop at a collection's first bad item.

Pydantic makes an error for every bad item, each far larger than the item. Millions of them take
seconds and gigabytes. The same copy of the schema also puts `dates.py` before each date and time.
"""

import functools
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import PydanticCustomError, SchemaValidator, core_schema

from ferrule.server import dates

TOO_MANY_KEYS = "too_many_keys"

_COLLECTIONS = frozenset({"list", "tuple", "set", "frozenset", "dict"})
_OBJECTS = frozenset({"model-fields", "typed-dict", "dataclass-args"})
# Besides keys that end in "schema". The others hold the author's values, such as defaults.
_HOLDS_SCHEMAS = frozenset({"fields", "choices", "steps", "definitions"})
# High, because another branch of a union may accept the object.
_MOST_UNKNOWN_KEYS = 5000
_READ_FIRST_BY = {
    "date": dates.unambiguous_date,
    "datetime": dates.unambiguous_date,
    "time": dates.unambiguous_time,
}


class _Rules(NamedTuple):
    is_json: bool
    fails_fast: bool


def validator_for(adapter: TypeAdapter[Any], *, is_json: bool, fails_fast: bool = True) -> Any:
    """A validator that accepts what the adapter does, from JSON text or else from Python values.

    Among Python values, an object that forbids unknown keys and has very many gets one error of
    the type TOO_MANY_KEYS.
    """
    schema = _rewritten(adapter.core_schema, _Rules(is_json, fails_fast), forbids=False)
    if schema == adapter.core_schema:
        return adapter.validator
    build: Any = SchemaValidator
    try:
        # Otherwise a model inside the schema keeps the validator of its class.
        return build(schema, _use_prebuilt=False)
    except TypeError:
        return build(schema)  # The argument is private, so a later pydantic may lack it.


def _rewritten(node: Any, rules: _Rules, forbids: bool) -> Any:
    """A copy of a core schema. `forbids` is the enclosing class's rule on unknown keys."""
    if type(node) in (list, tuple):
        return type(node)(_rewritten(one, rules, forbids) for one in node)
    if not isinstance(node, dict):
        return node
    kind = node.get("type")
    if not isinstance(kind, str):  # A table of fields or of choices.
        return {name: _rewritten(one, rules, forbids) for name, one in node.items()}

    if "config" in node:
        forbids = node["config"].get("extra_fields_behavior") == "forbid"
    copy: Any = dict(node)
    for key, child in node.items():
        if key.endswith("schema") or key in _HOLDS_SCHEMAS:
            copy[key] = _rewritten(child, rules, forbids)
    if kind in _READ_FIRST_BY:
        if rules.is_json:
            copy["strict"] = False  # After a function, pydantic forgets that the text was JSON.
        ref = copy.pop("ref", None)
        return core_schema.no_info_before_validator_function(_READ_FIRST_BY[kind], copy, ref=ref)
    if kind in _COLLECTIONS and rules.fails_fast:
        copy["fail_fast"] = True
    elif kind in _OBJECTS and not rules.is_json:
        rule = node.get("extra_behavior")
        if rule == "forbid" or (rule is None and forbids):
            count = functools.partial(_count_keys, len(node["fields"]))
            ref = copy.pop("ref", None)
            return core_schema.no_info_before_validator_function(count, copy, ref=ref)
    return copy


def _count_keys(fields: int, value: Any) -> Any:
    if type(value) is dict and len(value) > fields + _MOST_UNKNOWN_KEYS:
        raise PydanticCustomError(
            TOO_MANY_KEYS,
            "Extra inputs are not permitted, but the object has {keys} keys for {fields} fields",
            {"keys": len(value), "fields": fields},
        )
    return value
