"""Many tools that differ as real ones do: Python functions, and an API's description.

Both are drawn from a fixed seed, so every run has the same.
"""

import itertools
import random

VERBS = "get list create update delete search move archive approve export".split()
AREAS = "shop billing support fleet payroll library clinic travel school factory".split()
THINGS = "order invoice ticket report member branch review label event contract".split()
WORDS = """account address amount author balance budget category channel city code color comment
country currency deadline discount email format group height language level limit manager message
method offset owner page parent period phone price priority project quantity query rating reason
region score sender size source state status summary target team title topic unit version""".split()
SCALARS = ["str"] * 5 + ["int"] * 3 + ["bool"] * 2 + ["float"]
MODELS = 60

IMPORTS = """\
import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
"""


def _sentence(draw, least=4, most=12):
    return " ".join(draw.choices(WORDS, k=draw.randint(least, most))).capitalize() + "."


def tool_names(count):
    names = ("_".join(parts) for parts in itertools.product(AREAS, VERBS, THINGS))
    return list(itertools.islice(names, count))


def python_module(count):
    """The source of a module whose `TOOLS` are its functions. It imports no MCP library."""
    draw = random.Random(1)
    names = tool_names(count)
    models = [_model(draw, index) for index in range(MODELS)]
    functions = [_function(draw, name) for name in names]
    return "\n\n".join([IMPORTS, *models, *functions, f"TOOLS = [{', '.join(names)}]\n"])


def _model(draw, index):
    fields = [f"{name}: {draw.choice(SCALARS)}" for name in draw.sample(WORDS, draw.randint(3, 7))]
    if index and draw.random() < 0.3:
        fields.append(f"parts: list[Model{draw.randrange(index)}] = []")
    fields.append(f"note: str | None = Field(None, description={_sentence(draw)!r})")
    return "\n    ".join([f"class Model{index}(BaseModel):", *fields]) + "\n"


def _parameter(draw):
    """An annotation, and a default for it or None."""
    scalar = draw.choice(SCALARS)
    number, choices = draw.randint(1, 500), draw.sample(WORDS, draw.randint(2, 5))
    default = {"str": choices[0], "int": number, "bool": number < 250, "float": number / 4}[scalar]
    shares = {
        (scalar, None): 32,
        (scalar, repr(default)): 20,
        (f"{scalar} | None", "None"): 18,
        (f"Literal{choices}", repr(choices[0])): 10,
        (f"list[{scalar}]", None): 5,
        ("list[str] | None", "None"): 4,
        ("dict[str, Any] | None", "None"): 2,
        (f"Model{draw.randrange(MODELS)}", None): 4,
        (f"Annotated[int, Field(ge=1, le={number})]", "1"): 3,
        ("datetime.date | None", "None"): 2,
    }
    return draw.choices(list(shares), list(shares.values()))[0]


def _function(draw, name):
    parameters = {word: _parameter(draw) for word in draw.sample(WORDS, draw.randint(1, 7))}
    in_order = sorted(parameters.items(), key=lambda one: one[1][1] is not None)
    signature = ", ".join(
        f"{word}: {kind} = {default}" if default else f"{word}: {kind}"
        for word, (kind, default) in in_order
    )
    model = f"Model{draw.randrange(MODELS)}"
    shares = {"str": 30, "dict[str, Any]": 15, "list[str]": 10, "int": 5, "bool": 5, "None": 5}
    shares |= {model: 20, f"list[{model}]": 10}
    returns = draw.choices(list(shares), list(shares.values()))[0]
    lines = [
        f"{draw.choice(['def', 'async def'])} {name}({signature}) -> {returns}:",
        f'    """{_sentence(draw)}\n',
        f"    {_sentence(draw, 8, 20)}\n",
        "    Args:",
        *(f"        {word}: {_sentence(draw)}" for word, _ in in_order),
        '    """',
        "    raise NotImplementedError\n",
    ]
    return "\n".join(lines)


def api_description(count):
    """An OpenAPI description in the manner of GitHub's, with shared schemas and parameters."""
    draw = random.Random(2)
    schemas = {}
    for index in range(900):
        # The first are small, and many others refer to them, as to a user or a label.
        shared = list(schemas)[:40] if index >= 40 else []
        schemas[f"schema-{index}"] = _object(draw, 25 if shared else 10, shared)
    parameters = {
        word: {"name": word, "in": "query", "description": _sentence(draw), "schema": _value(draw)}
        for word in WORDS
    }
    for word in ("org", "id"):
        parameters[word] = {"name": word, "in": "path", "required": True}
        parameters[word] |= {"description": _sentence(draw), "schema": {"type": "string"}}
    places = itertools.product(WORDS, THINGS, ["get", "post", "patch", "delete"])
    paths = {}
    for word, thing, method in draw.sample(list(places), count):
        operation = _operation(draw, method, list(schemas))
        operation |= {"operationId": f"{word}/{method}-{thing}", "tags": [word]}
        paths.setdefault(f"/orgs/{{org}}/{word}/{thing}/{{id}}", {})[method] = operation
    failure = {"description": "Failure", "content": _json(_reference("schemas", "schema-0"))}
    components = {"schemas": schemas, "parameters": parameters, "responses": {"failure": failure}}
    info = {"title": "A large API", "version": "1"}
    return {"openapi": "3.0.3", "info": info, "paths": paths, "components": components}


def _operation(draw, method, schemas):
    names = ["org", "id", *draw.sample(WORDS, draw.randint(0, 6) if method == "get" else 0)]
    reply = _reference("schemas", draw.choice(schemas))
    if draw.random() < 0.3:
        reply = {"type": "array", "items": reply}
    operation = {
        "summary": _sentence(draw),
        "description": _sentence(draw, 15, 60),
        "parameters": [_reference("parameters", name) for name in names],
        "responses": {
            "200": {"description": "Success", "content": _json(reply)},
            "404": _reference("responses", "failure"),
        },
    }
    if method in ("post", "patch"):
        body = _object(draw, 10, schemas[:40])
        if draw.random() < 0.2:
            body = _reference("schemas", draw.choice(schemas))
        operation["requestBody"] = {"required": True, "content": _json(body)}
    return operation


def _object(draw, most_properties, shared):
    names = draw.sample(WORDS, draw.randint(2, most_properties))
    properties = {}
    for name in names:
        if shared and draw.random() < 0.1:
            properties[name] = _reference("schemas", draw.choice(shared))
        else:
            properties[name] = _value(draw) | {"description": _sentence(draw)}
    return {"type": "object", "properties": properties, "required": names[: len(names) // 3 + 1]}


def _value(draw):
    return draw.choice(
        [
            {"type": "string"},
            {"type": "string", "example": draw.choice(WORDS)},
            {"type": "string", "nullable": True},
            {"type": "string", "format": draw.choice(["uri", "date-time"])},
            {"type": "string", "enum": draw.sample(WORDS, 4)},
            {"type": "integer", "default": draw.randint(1, 100)},
            {"type": "boolean"},
            {"type": "array", "items": {"type": "string"}},
        ]
    )


def _reference(kind, name):
    return {"$ref": f"#/components/{kind}/{name}"}


def _json(schema):
    return {"application/json": {"schema": schema}}
