"""From an OpenAPI 3.0 or 3.1 description to operations with plain JSON Schemas."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from ferrule.core.errors import SetupError
from ferrule.wire.messages import Json
from ferrule.wire.schemas import listed

_METHODS = ("get", "head", "post", "put", "patch", "delete")
_KEPT = """type enum const default format minimum maximum multipleOf minLength maxLength minItems
maxItems required""".split()
# Below this, a value is described only by its type: the API checks it in any case.
_DEEPEST = 4


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    fields: Json
    shared_parameters: list[Any]

    @property
    def id(self) -> str:
        return str(self.fields.get("operationId") or "")


class Description:
    """Methods raise ValueError for a part that cannot be used."""

    def __init__(self, path: Path) -> None:
        import yaml

        try:
            text = path.read_text("utf-8-sig")
            if path.suffix.lower() == ".json":
                self._document = msgspec.json.decode(text)
            else:
                loaded = yaml.load(text, _loader())
                self._document = msgspec.to_builtins(loaded, str_keys=True)
        except OSError as error:
            raise SetupError(f"cannot read {path}: {error.strerror}.") from None
        except (ValueError, TypeError, yaml.YAMLError) as error:
            raise SetupError(
                f"{path} is not UTF-8 JSON or YAML: {' '.join(str(error).split())}"
            ) from None
        if not isinstance(self._document, dict) or not str(
            self._document.get("openapi")
        ).startswith("3"):
            raise SetupError(f"{path} is not OpenAPI 3.0 or 3.1. Convert Swagger 2 first.")

    def operations(self) -> Iterator[Operation]:
        for path, item in (self._document.get("paths") or {}).items():
            if path.startswith("/") and isinstance(item, dict):
                for method in _METHODS:
                    if isinstance(item.get(method), dict):
                        yield Operation(
                            method.upper(), path, item[method], listed(item, "parameters")
                        )

    def parameters(self, operation: Operation) -> list[Json]:
        given = map(
            self.follow, [*operation.shared_parameters, *listed(operation.fields, "parameters")]
        )
        return list(
            {(one.get("in"), one.get("name")): one for one in given if "name" in one}.values()
        )

    def follow(self, node: Any) -> Json:
        for _ in range(20):
            if not isinstance(node, dict) or not isinstance(node.get("$ref"), str):
                return node if isinstance(node, dict) else {}
            reference, target = node["$ref"], self._document
            try:
                if not reference.startswith("#/"):
                    raise LookupError
                for part in unquote(reference).split("/")[1:]:
                    key = part.replace("~1", "/").replace("~0", "~")
                    target = target[int(key) if isinstance(target, list) else key]
                node = target | {name: value for name, value in node.items() if name != "$ref"}
            except (LookupError, TypeError):
                raise ValueError(
                    f"{reference!r} is not in this file; bundle the description"
                ) from None
        raise ValueError("its references go round in a circle")

    def schema(self, node: Any, depth: int = 0, hops: int = 0) -> Json:
        """References inlined, allOf merged, and what only OpenAPI understands left out."""
        node = self._merged(node, 0)
        plain = {name: node[name] for name in _KEPT if node.get(name) is not None}
        if not isinstance(plain.get("required", []), list):
            del plain["required"]
        if text := summary(node.get("description")):
            plain["description"] = text
        for bound, side in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            limit = plain.pop(side, None) if node.get(bound) is True else node.get(bound)
            plain |= {bound: limit} if type(limit) in (int, float) else {}
        options = [
            one for one in listed(node, "anyOf") + listed(node, "oneOf") if one != {"type": "null"}
        ]
        if options and hops < 6:
            choices = [self.schema(one, depth, hops + 1) for one in options]
            plain = choices[0] | plain if len(choices) == 1 else plain | {"anyOf": choices}
        if node.get("nullable") is True and isinstance(plain.get("type"), str) and depth > 1:
            plain["type"] = [plain["type"], "null"]
        if "items" in node or plain.get("type") == "array":
            plain["items"] = (
                self.schema(node["items"], depth, hops + 1)
                if "items" in node and hops < 6
                else plain.get("items", {})
            )
        if isinstance(node.get("properties"), dict) and depth < _DEEPEST - 1:
            fields = {
                name: one
                for name, one in node["properties"].items()
                if not self.follow(one).get("readOnly")
            }
            plain["properties"] = {
                name: self.schema(one, depth + 1, hops) for name, one in fields.items()
            }
            plain["required"] = [
                name for name in dict.fromkeys(plain.get("required", ())) if name in fields
            ]
        elif "properties" not in plain:
            plain.pop("required", None)
        return plain

    def _merged(self, node: Any, hops: int) -> Json:
        merged = self.follow(node)
        for part in listed(merged, "allOf") if hops < 8 else ():
            other = self._merged(part, hops + 1)
            merged = other | merged
            if "properties" in merged:
                merged["properties"] = (other.get("properties") or {}) | (
                    merged["properties"] or {}
                )
            merged["required"] = listed(other, "required") + listed(merged, "required")
        return merged


def summary(text: Any, most: int = 300) -> str:
    words = " ".join(str(text or "").split())
    return words if len(words) <= most else words[:most] + "..."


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
    for tag, pattern, starts in (
        ("bool", r"(?i)(true|false)$", "tTfF"),
        ("int", r"[-+]?(0|[1-9][0-9]*)$", "-+0123456789"),
        ("float", r"[-+]?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]+)?$", "-+0123456789"),
    ):
        loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(pattern), starts)
    return loader
