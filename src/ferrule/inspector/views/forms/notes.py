"""The words around a form's fields: types, limits, and what is wrong."""

from typing import Any

from ferrule.inspector.forms import json_text
from ferrule.inspector.forms.fields import Field, Path, Unreadable
from ferrule.inspector.forms.shapes import Shape
from ferrule.inspector.language import t
from ferrule.inspector.texts import shortened

_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
# These are shown under the names that the schema's author knows them by.
_KEYWORDS = """format contentEncoding contentMediaType multipleOf minLength maxLength pattern
    minItems maxItems uniqueItems minProperties maxProperties deprecated default examples""".split()


def shape_name(shape: Shape) -> str:
    """What a shape is called in the list of ways to send a value."""
    return "JSON" if shape.kind == "json" else shortened(shape.name or shape.kind, 40)


def shape_names(field: Field) -> list[str]:
    """The name of each shape. Those that would be the same are numbered."""
    names = [shape_name(shape) for shape in field.shapes]
    return [
        f"{name} {names[: index + 1].count(name)}" if names.count(name) > 1 else name
        for index, name in enumerate(names)
    ]


def limits(field: Field) -> str:
    """A field's types, limits and default, on one line."""
    schema = field.input.shape.schema | field.schema
    parts = [" | ".join(shape_names(field)[:-1]) or "JSON"]
    parts += [f"{sign} {_brief(schema[key])}" for key, sign in _BOUNDS.items() if key in schema]
    parts += [f"{key}: {_brief(schema[key])}" for key in _KEYWORDS if key in schema]
    return "  ·  ".join(parts)


def description(field: Field, name: str) -> str:
    """A field's description, after its title if that says more than the name."""
    title = shortened(field.schema.get("title") or "", 200)
    if title.lower().replace(" ", "") == name.lower().replace("_", "").replace("-", ""):
        title = ""
    parts = [title, shortened(field.schema.get("description") or "", 2000)]
    return " — ".join(part for part in parts if part)


def path_name(path: Path) -> str:
    """Such as `lines[0].sku`."""
    steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in path]
    return shortened("".join(steps).removeprefix("."), 200)


def problem_with(part: Unreadable) -> str:
    """Why some input gives no value."""
    if part.nearest is not None:
        return t(
            "A number has too many digits. Write {nearest}, or send it as a string.",
            nearest=repr(part.nearest),
        )
    if part.kind == "number":
        return t("Type a number, such as 42 or 0.5. To send another type, choose JSON.")
    if part.kind == "key":
        return t("The key {key} appears twice. Rename or remove one.", key=_brief(part.detail))
    return t("This is not valid JSON: {cause}", cause=part.detail)


def _brief(value: Any) -> str:
    return shortened(json_text.write(value, indent=None), 120)
