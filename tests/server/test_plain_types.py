"""The quick ways to a schema give exactly what pydantic gives."""

import dataclasses
import datetime
import enum
import inspect
import json
import random
import subprocess
import sys
import typing
from typing import Annotated, Any, Literal

import docstring_parser
import pytest
from pydantic import BaseModel, Field, RootModel, create_model
from pydantic.json_schema import SkipJsonSchema

from ferrule import Client
from ferrule.server import plain_types, schemas, typed
from ferrule.server.docstrings import read_docstring


class Color(enum.StrEnum):
    RED = "red"


class Point(BaseModel):
    """A place."""

    x: int
    color: Color = Color.RED


class Tree(BaseModel):
    branches: list["Tree"] = []


@dataclasses.dataclass
class Box:
    size: Annotated[float, "In metres"] = 1.5


class Tags(RootModel[list[str]]):
    pass


OtherPoint = create_model("Point", color=(enum.Enum("Color", {"BLUE": "blue"}), ...))
EMPTY = inspect.Parameter.empty
PLAIN = [str, int, float, bool, Any, list, dict, typing.List, typing.Dict]  # noqa: UP006
CHOICES = ["a", "b", "", "名", 0, 1, 2**70, True, None, b"a", Color.RED]
OTHERS = [
    Color,
    Point,
    OtherPoint,
    Tree,
    Box,
    Tags,
    datetime.date,
    bytes,
    None,
    SkipJsonSchema[int],
]
DEFAULTS = [
    *[EMPTY] * 8,
    *[None] * 4,
    *["", "text", "名", 0, -3, 2**70, 0.0, 1.5, 1e300, True, False],
    *[float("inf"), Color.RED, [], ["a"], {}, ...],
]
NAMES = ["a", "b", "title", "type", "properties", "required", "default", "value", "_own", "名"]


def annotation(draw, depth=0):
    if depth > 2 or draw.random() < 0.45:
        return draw.choice(PLAIN if draw.random() < 0.8 else OTHERS)
    inner, other = annotation(draw, depth + 1), annotation(draw, depth + 1)
    return draw.choice(
        [
            list[inner],
            typing.List[inner],  # noqa: UP006
            dict[str, inner],
            dict[int, inner],
            typing.Optional[inner],  # noqa: UP045
            typing.Union[None, inner],  # noqa: UP007
            typing.Union[inner, other],  # noqa: UP007
            draw.choice([str, int, list[bool], Point]) | None,
            Literal[tuple(draw.sample(CHOICES[:7], draw.randint(1, 2)))],
            Literal[tuple(draw.sample(CHOICES, draw.randint(1, 3)))],
            Annotated[inner, *draw.sample(["One", "Two", ""], draw.randint(1, 2))],
            # Pydantic would write this description into a recursive model, for all its users.
            Annotated[Point if inner is Tree else inner, Field(description="Three")],
        ]
    )


def parameter(draw, name):
    default = draw.choice(DEFAULTS)
    if draw.random() < 0.06:
        default = draw.choice([Field(alias=draw.choice(NAMES)), Field(1), Field(title="T")])
    kind = annotation(draw) if draw.random() < 0.95 else EMPTY
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


@pytest.mark.parametrize("seed", range(3))
def test_parameters_have_the_schema_that_pydantic_gives(seed):
    draw, describer, plain = random.Random(seed), typed.Describer(), 0
    for _ in range(400):
        parameters = {n: parameter(draw, n) for n in draw.sample(NAMES, draw.randint(0, 4))}
        expected = typed.parameters_schema(parameters, __name__)
        made = describer.parameters(parameters, __name__)
        assert json.dumps(made) == json.dumps(expected), parameters
        for field in made["properties"].values():
            field["description"] = "As a docstring adds it. No other tool may get it."
        plain += sum(plain_types.parameter_schema(one) is not None for one in parameters.values())
    assert plain > 200


def test_results_have_the_schema_that_pydantic_gives():
    draw, describer, plain = random.Random(0), typed.Describer(), 0
    for _ in range(800):
        kind = annotation(draw)
        if "SkipJsonSchema" in repr(kind):
            continue
        expected = json.dumps(schemas.schema_of(schemas.adapter_for(kind), "serialization"))
        made = describer.result(kind)[1]
        assert json.dumps(made) == expected, kind
        made.clear()
        if (made := plain_types.result_schema(kind)) is not None:
            assert json.dumps(made) == expected, kind
            plain += 1
    assert plain > 200


def test_a_google_docstring_reads_as_if_its_style_were_guessed():
    draw = random.Random(0)
    lines = ["a: One.", "b (int): Two", "    more: text", "no colon", ":param c: x", "@param d: x"]
    for _ in range(300):
        body = "".join(f"\n    {line}" for line in draw.choices(lines, k=draw.randint(1, 4)))
        text = f"Summary.\n\n{draw.choice(['Args', 'Parameters'])}:{body}"
        found = [one for one in docstring_parser.parse(text).params if one.description]
        expected = {one.arg_name: " ".join(one.description.split()) for one in found}
        assert read_docstring(text)[1] == expected, text


def test_a_mistake_beside_plain_parameters_fails_at_registration(server):
    class Opaque:
        pass

    def takes(count: int, thing: Opaque) -> int: ...

    def gives(count: int) -> list[Opaque]: ...

    for function in (takes, gives) * 2:
        with pytest.raises(TypeError, match="no JSON form"):
            server.tool(function)


async def test_a_tool_that_is_added_while_serving_shows_its_model_as_it_is_then(server):
    examples = ["old"]

    class Choice(BaseModel):
        name: str = Field(json_schema_extra=lambda schema: schema.update(examples=list(examples)))

    def pick(choice: Choice) -> str: ...

    server.tool(pick, name="first")
    async with Client(server) as client:
        examples[0] = "new"
        server.tool(pick, name="second")
        fields = [one["inputSchema"]["properties"]["choice"] for one in await client.list_tools()]
    assert [one["properties"]["name"]["examples"] for one in fields] == [["old"], ["new"]]


def test_plain_tools_are_listed_without_pydantic(tmp_path):
    script = tmp_path / "server.py"
    script.write_text("""
import sys
from ferrule import Context, Server
server = Server("plain")
@server.tool
def hello(ctx: Context, names: list[str], times: int = 1) -> dict[str, int]: ...
server.run()
print(*sys.modules, file=sys.stderr)
""")
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": meta}}
    line = json.dumps(request) + "\n"
    done = subprocess.run([sys.executable, script], input=line, capture_output=True, text=True)
    assert json.loads(done.stdout)["result"]["tools"][0]["name"] == "hello"
    modules = set(done.stderr.split())
    assert "ferrule.server.function" in modules
    assert not modules & {"pydantic", "pydantic_core"}
