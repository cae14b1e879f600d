"""From the bytes of a description, in JSON or YAML, to plain values."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from ferrule.core.errors import SetupError
from ferrule.wire.messages import Json

_MOST_VALUES = 10_000_000
_FLOAT = r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$"


def read(path: Path) -> Json:
    """The description in a file. Raises SetupError."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}.") from None
    return parse(data, str(path))


def parse(data: bytes, source: str) -> Json:
    """The description that came from a file or a URL, which errors name. Raises SetupError."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise SetupError(f"{source} is not UTF-8. Save it as UTF-8.") from None
    if text.lstrip().startswith("<"):
        raise SetupError(
            f"{source} is a web page, not a description. Use the JSON or YAML that the page "
            "loads, such as /openapi.json, /v3/api-docs or /v2/api-docs."
        )
    document = _decoded(text, source) if text.strip() else None
    if document is None or document == {}:
        raise SetupError(f"{source} is empty. Export the API's description again.")
    if not isinstance(document, dict) or not (is_swagger(document) or _is_openapi(document)):
        raise SetupError(
            f'{source} is not OpenAPI 3 or Swagger 2: it has no "openapi": "3..." and no '
            '"swagger": "2.0". Check that it is the API\'s description.'
        )
    return document


def is_swagger(document: Json) -> bool:
    """Whether a description is in Swagger 2."""
    return str(document.get("swagger")).startswith("2") and not _is_openapi(document)


def mapping(node: Json, key: str) -> Json:
    """The object under a key, or an empty one if something else is there."""
    found = node.get(key)
    return found if isinstance(found, dict) else {}


def _is_openapi(document: Json) -> bool:
    return str(document.get("openapi")).startswith("3")


def _decoded(text: str, source: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        if source.lower().endswith(".json"):
            raise SetupError(f"{source} is not valid JSON: {_by_line(error, text)}.") from None

    import yaml

    try:
        loaded = yaml.load(text, _loader())
        if _count_values(loaded, {}) > max(_MOST_VALUES, len(text)):
            raise SetupError(
                f"{source} has YAML aliases that expand to more than {_MOST_VALUES:,} values. "
                "Use $ref in their place."
            )
        return msgspec.to_builtins(loaded)
    # For a value that does not fit its tag, as in `!!bool x`, PyYAML raises Python's own errors.
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        yaml.YAMLError,
    ) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())[:300]
        raise SetupError(f"{source} is not valid JSON or YAML: {cause}.") from None


def _count_values(node: Any, counted: dict[int, int]) -> int:
    """How many values there will be when each alias has become a copy."""
    if not isinstance(node, dict | list | tuple):
        return 1
    if id(node) not in counted:
        count = 1
        for child in node.values() if isinstance(node, dict) else node:
            count += _count_values(child, counted)
        counted[id(node)] = count
    return counted[id(node)]


def _by_line(error: Exception, text: str) -> str:
    """msgspec counts bytes, and an editor counts lines."""

    def line(found: re.Match[str]) -> str:
        number = text.encode().count(b"\n", 0, int(found[1])) + 1
        return f"line {number}"

    return re.sub(r"byte (\d+)", line, str(error).removeprefix("JSON is malformed: "))


def _loader() -> Any:
    """OpenAPI is YAML 1.2, in which `no`, `on`, `12:30` and dates are text."""
    import yaml

    base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    dropped = ("bool", "int", "float", "timestamp", "value")
    kept = {
        first: [one for one in resolvers if not one[0].endswith(dropped)]
        for first, resolvers in base.yaml_implicit_resolvers.items()
    }
    loader: Any = type("Loader", (base,), {"yaml_implicit_resolvers": kept})
    loader.construct_mapping = _with_text_keys
    loader.add_constructor("tag:yaml.org,2002:merge", base.construct_scalar)  # `<<` as a value.
    for tag, pattern, starts in (
        ("bool", r"(?i)(true|false)$", "tTfF"),
        ("int", r"[-+]?(0|[1-9][0-9]*)$", "-+0123456789"),
        ("float", _FLOAT, "-+.0123456789"),
    ):
        loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(pattern), starts)
    return loader


def _with_text_keys(loader: Any, node: Any, deep: bool = False) -> Json:
    """In OpenAPI a key is always text, even if it is `null`, `true` or `1.10`."""
    loader.flatten_mapping(node)
    return {
        loader.construct_scalar(key): loader.construct_object(value, deep)
        for key, value in node.value
    }
