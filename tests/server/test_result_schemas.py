"""Every successful result fits its listed schema."""

import dataclasses
import datetime
import enum
import ipaddress
import math
import random
import uuid
from decimal import Decimal
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest
from pydantic import BaseModel, Field, TypeAdapter

from ferrule import Audio, Finished, Image, ToolResult
from ferrule.server import quick_check, schemas
from ferrule.wire import formats

from support.direct import listed, returning
from support.peers import text

NAIVE = datetime.datetime(2026, 1, 2, 3, 4, 5)
AWARE = NAIVE.replace(tzinfo=datetime.UTC)
EMAIL = Annotated[str, Field(json_schema_extra={"format": "email"})]


class Stock(BaseModel):
    a: int
    b: int = None


@dataclasses.dataclass
class Box:
    size: Annotated[int, Field(gt=0)]


@dataclasses.dataclass(frozen=True)
class Failure(ToolResult):
    is_error: bool = True


@pytest.mark.parametrize(
    ("value", "annotation", "sent", "format"),
    [
        (NAIVE, datetime.datetime, "2026-01-02T03:04:05", None),
        (NAIVE, pydantic.NaiveDatetime, "2026-01-02T03:04:05", None),
        (AWARE, pydantic.AwareDatetime, "2026-01-02T03:04:05Z", "date-time"),
        (NAIVE.date(), datetime.date, "2026-01-02", "date"),
        (NAIVE.time(), datetime.time, "03:04:05", None),
        (datetime.timedelta(seconds=-1.5), datetime.timedelta, "-PT1.5S", None),
        (Decimal("1E+3"), Decimal, "1E+3", None),
        ("https://a.test/a|b", pydantic.HttpUrl, "https://a.test/a|b", None),
        (ipaddress.IPv6Address("fe80::1%eth0"), ipaddress.IPv6Address, "fe80::1%eth0", None),
        (uuid.UUID(int=0), uuid.UUID, "00000000-0000-0000-0000-000000000000", "uuid"),
        (math.inf, float | None, None, None),
    ],
)
def test_a_format_is_listed_only_if_it_holds(server, value, annotation, sent, format):
    found = returning(server, value, annotation)
    schema = listed(server)["outputSchema"]
    assert found["structuredContent"] == {"result": sent}
    assert schema["properties"]["result"].get("format") == format
    jsonschema.validate(found["structuredContent"], schema)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [(math.inf, float), ([1.0, math.nan], list[float]), ({"a": -math.inf}, dict[str, float])],
)
def test_a_number_that_json_lacks_is_an_error_that_names_the_fix(server, value, annotation):
    found = returning(server, value, annotation)
    assert found["isError"]
    assert "float | None" in text(found)


def test_a_default_of_none_is_in_the_schema(server):
    data = returning(server, Stock(a=1), Stock)["structuredContent"]
    assert data == {"a": 1, "b": None}
    jsonschema.validate(data, listed(server)["outputSchema"])


class Account(BaseModel):
    name: str
    password: str = Field(exclude=True)


class Stamped(BaseModel):
    at: datetime.datetime = AWARE

    @pydantic.field_serializer("at")
    def as_seconds(self, at):
        return at.timestamp()


class Sparse(BaseModel):
    a: int | None

    @pydantic.model_serializer(mode="wrap")
    def without_nulls(self, usual):
        return {key: value for key, value in usual(self).items() if value is not None}


class Renamed(BaseModel):
    a: int

    @pydantic.model_serializer
    def as_text(self):
        return {"a": str(self.a)}


class Blank(BaseModel):
    count: int = Field(0, gt=0)
    name: str = Field("", min_length=1)


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


@pytest.mark.parametrize(
    ("value", "annotation", "sent"),
    [
        (Stamped(), Stamped, {"at": 1767323045}),
        (Sparse(a=None), Sparse, {}),
        (Renamed(a=1), Renamed, {"a": "1"}),
        (Blank(), Blank, {"count": 0, "name": ""}),
        (["文"], list[Annotated[str, Field(pattern=r"^\p{Han}+$")]], {"result": ["文"]}),
        (["x"], list[Annotated[str, Field(pattern="^[[:alpha:]]+$")]], {"result": ["x"]}),
        (Access.READ | Access.WRITE, Access, {"result": 3}),
        (Decimal(2), Annotated[Decimal, pydantic.PlainSerializer(float)], {"result": 2}),
        ("x" * 12, Annotated[pydantic.SecretStr, Field(min_length=12)], {"result": "*" * 10}),
    ],
)
def test_a_valid_value_fits_although_pydantics_schema_refuses_it(server, value, annotation, sent):
    assert returning(server, value, annotation)["structuredContent"] == sent
    jsonschema.validate(sent, listed(server)["outputSchema"])


DATED = {"type": "object", "properties": {"at": {"type": "string", "format": "date-time"}}}


@pytest.mark.parametrize(
    ("value", "promise"),
    [
        (Box("big"), {"annotation": Box}),
        (Box(0), {"annotation": Box}),
        ([Stock.model_construct(a=None)], {"annotation": list[Stock]}),
        (["nobody"], {"annotation": list[EMAIL]}),
        (ToolResult("", data={"b": 1}), {"annotation": Stock}),
        (Finished({"content": []}), {"annotation": Stock}),
        ({"at": NAIVE}, {"output_schema": DATED}),
    ],
)
def test_a_misfit_is_no_success(server, value, promise):
    assert returning(server, value, **promise)["isError"]


@pytest.mark.parametrize(
    ("data", "annotation", "sent"),
    [
        ({"a": 1}, Stock, {"a": 1}),
        ([{"a": 1}], list[Stock], {"result": [{"a": 1}]}),
        (Stock(a=1, b=2), Stock, {"a": 1, "b": 2}),
        (iter(["1", "2"]), list[int], {"result": [1, 2]}),
        ({"size": "2"}, Box, {"size": 2}),
        ([{"a": 1, "password": "p"}], list[Stock], {"result": [{"a": 1, "b": None}]}),
        ({"name": "n", "password": "p"}, Account, {"name": "n"}),
    ],
)
def test_a_tool_results_data_is_sent_as_set(server, data, annotation, sent):
    assert returning(server, ToolResult("Done.", data), annotation)["structuredContent"] == sent


@pytest.mark.parametrize("annotation", [Failure, Failure | None, Stock])
def test_a_subclass_of_tool_result_is_one(server, annotation):
    found = returning(server, Failure("No."), annotation)
    assert found == {"content": [{"type": "text", "text": "No."}], "isError": True}
    assert ("outputSchema" in listed(server)) == (annotation is Stock)


@pytest.mark.parametrize(
    ("value", "annotation", "shown"),
    [(Box(1), Box, '{"size":1}'), (8, int, "8"), (ToolResult("Done.", {"a": 1}), None, "Done.")],
)
def test_structure_can_be_turned_off(server, value, annotation, shown):
    found = returning(server, value, annotation, structured=False)
    assert found == {"content": [{"type": "text", "text": shown}]}
    assert "outputSchema" not in listed(server)


def test_no_structure_and_a_schema_exclude_each_other(server):
    with pytest.raises(ValueError, match="both structured=False and output_schema"):
        server.tool(lambda: 1, name="one", structured=False, output_schema=DATED)


def test_a_format_stands_for_its_mime_type():
    given = [Image(b"", "png"), Image(b"", ".JPG"), Image(b"", "svg"), Audio(b"", "mp3")]
    expected = ["image/png", "image/jpeg", "image/svg+xml", "audio/mpeg"]
    assert [one.mime_type for one in given] == expected


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2024-02-29", "2026-02-29"),
        ("date-time", "2026-01-02t03:04:05.6+08:00", "2026-01-02T03:04:05"),
        ("time", "03:04:05Z", "24:00:00Z"),
        ("duration", "P1DT2S", "PT1.5S"),
        ("email", "a.b+c@d.test", "张@d.test"),
        ("hostname", "a-b.test", "a_b.test"),
        ("ipv4", "127.0.0.1", "127.0.0.256"),
        ("ipv6", "::1", "::1%lo"),
        ("uri", "http://[::1]:80/a%20b?c#d", "/a"),
        ("uri-reference", "../a", "a b"),
        ("uuid", str(uuid.UUID(int=1)), "1"),
        ("json-pointer", "/a~1b", "/a~b"),
    ],
)
def test_formats(name, good, bad):
    assert [formats.fits(name, one) for one in (good, bad, good + "\n~", 1)] == [
        True,
        False,
        False,
        True,
    ]


class Level(enum.IntEnum):
    LOW = 1


class Node(BaseModel, extra="forbid"):
    a: Annotated[float, Field(ge=0, lt=2)] = 0
    b: list["Node"] = []


TYPES = [
    Node,
    list[Stock | None],
    Box,
    dict[str, bool | Level],
    Literal["a", "b"] | Literal[1, None],
    Annotated[str, Field(pattern="^a", max_length=1)],
    Annotated[list[Any], Field(min_length=1)],
]


def random_json(rng, depth=3):
    kind = rng.randrange(4 if depth else 2)
    if kind < 2:
        return rng.choice([None, True, False, 0, 1, 2, -1, 1.5, "", "a", "ab", "1"])
    items = [random_json(rng, depth - 1) for _ in range(rng.randrange(3))]
    return items if kind == 2 else {rng.choice(["a", "b", "size"]): item for item in items}


@pytest.mark.parametrize("annotation", TYPES)
def test_the_quick_check_agrees_with_jsonschema(annotation):
    schema = schemas.schema_of(TypeAdapter(annotation), "serialization")
    accepts, judge = quick_check.acceptor(schema), jsonschema.Draft202012Validator(schema)
    rng = random.Random(1)
    verdicts = set()
    for value in (random_json(rng) for _ in range(1000)):
        assert accepts(value) == judge.is_valid(value), value
        verdicts.add(accepts(value))
    assert verdicts == {True, False}
