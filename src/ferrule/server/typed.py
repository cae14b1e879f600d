"""The schemas and pydantic adapters of a function's parameters and result.

Pydantic is asked at once about each type that is not plain, so an author's mistake fails at
registration. It is not even imported for a function whose types are all plain, until a call.
"""

import inspect
import typing
from typing import TYPE_CHECKING, Annotated, Any

from ferrule.server import plain_types
from ferrule.wire.messages import Json

if TYPE_CHECKING:
    from pydantic import TypeAdapter

Parameters = dict[str, inspect.Parameter]

_EMPTY = inspect.Parameter.empty


class Describer:
    """Makes schemas. It describes a class only once, however many functions use it."""

    def __init__(self) -> None:
        self._parameters: dict[tuple[Any, Any, str], Json] = {}
        self._results: dict[Any, tuple[TypeAdapter[Any], Json]] = {}

    def parameters(self, parameters: Parameters, module: str) -> Json:
        """As `parameters_schema`, but pydantic sees only the parameters that are not plain."""
        fields = {name: plain_types.parameter_schema(one) for name, one in parameters.items()}
        others = {name: parameters[name] for name, field in fields.items() if field is None}
        schema = self._other_parameters(others, module) if others else _object({}, [])
        if list(schema["properties"]) != list(others):
            return parameters_schema(parameters, module)  # One has an alias, or is hidden.
        required = [
            name
            for name, one in parameters.items()
            if (name in schema.get("required", ()) if name in others else one.default is _EMPTY)
        ]
        definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
        return _object(fields | schema["properties"], required) | definitions

    def result(self, annotation: Any) -> "tuple[TypeAdapter[Any], Json]":
        """The adapter and the schema of a return type. Raises PydanticUserError."""
        from ferrule.server import schemas

        is_shared = _is_of_one_class(annotation)
        found = self._results.get(annotation) if is_shared else None
        if found is None:
            adapter = schemas.adapter_for(annotation)
            found = adapter, schemas.schema_of(adapter, "serialization")
            if is_shared:
                self._results[annotation] = found
        return found[0], dict(found[1])

    def _other_parameters(self, parameters: Parameters, module: str) -> Json:
        (name, one), *more = parameters.items()
        has_own_default = one.default is not _EMPTY and one.default is not None
        # Pydantic names the definitions of two classes with regard to each other.
        if more or has_own_default or not _is_of_one_class(one.annotation):
            return parameters_schema(parameters, module)
        key = (one.annotation, one.default, module)
        if key not in self._parameters:
            self._parameters[key] = parameters_schema({"value": one}, module)
        schema = self._parameters[key]
        if "value" not in schema["properties"]:
            return schema
        required = [name] if "required" in schema else []
        field = dict(schema["properties"]["value"])
        return schema | {"properties": {name: field}, "required": required}


def parameters_schema(parameters: Parameters, module: str) -> Json:
    """The schema of an object of arguments. Raises TypeError if a type has no JSON form."""
    from pydantic import PydanticUndefinedAnnotation, PydanticUserError

    from ferrule.server import schemas

    try:
        return schemas.schema_of(parameters_adapter(parameters, module), "validation")
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        cause = error.message.partition(". ")[0]
        raise TypeError(
            f"a parameter has no JSON form ({cause}); use plain types, dataclasses or models"
        ) from None


def parameters_adapter(parameters: Parameters, module: str) -> "TypeAdapter[Any]":
    """The adapter of an object of arguments. Quoted annotations are looked up in `module`."""
    from ferrule.server import schemas

    fields = {name: _field(one) for name, one in parameters.items()}
    return schemas.adapter_for(schemas.typed_dict(fields, module))


def _field(parameter: inspect.Parameter) -> Any:
    from pydantic.fields import Field, FieldInfo

    annotation = Any if parameter.annotation is _EMPTY else parameter.annotation
    default = parameter.default
    if default is _EMPTY:
        return annotation
    return Annotated[annotation, default if isinstance(default, FieldInfo) else Field(default)]


def _object(properties: Json, required: list[str]) -> Json:
    schema = {"type": "object", "properties": properties}
    return schema | {"required": required} if required else schema


def _is_of_one_class(annotation: Any) -> bool:
    """A class, also in a list or optional. Others may be equal, yet list choices in two orders."""
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is list and len(arguments) == 1:
        return _is_of_one_class(arguments[0])
    inner = plain_types.optional_type(annotation)
    return isinstance(annotation, type) if inner is None else _is_of_one_class(inner)
