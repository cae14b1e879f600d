"""The parameters that an operator declares for a command or a named query."""

import re
from typing import Annotated, Any, Literal

import msgspec

from ferrule.wire.messages import Json

Scalar = Literal["string", "integer", "number", "boolean"]


class Parameter(msgspec.Struct, kw_only=True):
    """One parameter. For a list, the limits on a value apply to each item."""

    type: Scalar | Literal["array"] = "string"
    description: str | None = None
    default: Any = None
    optional: bool = False
    enum: list[Any] | None = None
    pattern: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    max_length: int | None = None
    # For a command: the word that stands for true.
    flag: str | None = None
    # For a list: the type of its items, and how many it may have.
    items: Scalar = "string"
    max_items: Annotated[int, msgspec.Meta(ge=1)] = 100

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"pattern is not a regular expression: {error}") from None
        if re.match(r"\(\?[a-zA-Z]+\)", self.pattern or ""):
            raise ValueError("pattern cannot begin with a flag such as (?i). Write (?i:TEXT)")
        if self.is_list and self.flag:
            raise ValueError("a list cannot be a flag. Remove flag")
        if self.is_list and not isinstance(self.default, list | None):
            raise ValueError(f"the default of a list must be a list. Write [{self.default!r}]")
        if not self.is_list and (self.items != "string" or self.max_items != 100):
            raise ValueError('items and max_items are for lists. Add type = "array"')

    @property
    def is_list(self) -> bool:
        """Whether it takes several values."""
        return self.type == "array"

    @property
    def is_required(self) -> bool:
        """Whether each call must give it."""
        return self.default is None and not self.optional and not self.flag

    @property
    def value_type(self) -> Scalar:
        """The type of its value, or of each item of a list."""
        return self.items if self.type == "array" else self.type


def input_schema(parameters: dict[str, Parameter]) -> Json:
    """The input schema of a tool that takes these parameters."""
    return {
        "type": "object",
        "properties": {name: _schema(one) for name, one in parameters.items()},
        "required": [name for name, one in parameters.items() if one.is_required],
        "additionalProperties": False,
    }


def _schema(parameter: Parameter) -> Json:
    keywords: Json = {
        "type": parameter.type,
        "description": parameter.description,
        "default": parameter.default,
    }
    if parameter.is_list:
        keywords["items"] = _given({"type": parameter.items} | _limits(parameter))
        keywords["minItems"] = 1 if parameter.is_required else None
        keywords["maxItems"] = parameter.max_items
    else:
        keywords |= _limits(parameter)
    return _given(keywords)


def _limits(parameter: Parameter) -> Json:
    return {
        "enum": parameter.enum,
        # The whole value must fit, and in Python `$` alone lets a last newline through.
        "pattern": parameter.pattern and f"^(?:{parameter.pattern})$(?!\\n)",
        "minimum": parameter.minimum,
        "maximum": parameter.maximum,
        "maxLength": parameter.max_length,
    }


def _given(keywords: Json) -> Json:
    return {name: value for name, value in keywords.items() if value is not None}
