"""What a tool's schema keeps, and the warnings for what it does not."""

import copy
import json
import logging
import random

import pytest

from ferrule import SetupError, ToolError
from ferrule.sources.apis.schemas import BUDGET, enforced
from ferrule.sources.apis.settings import Api
from ferrule.sources.apis.tools import ApiProvider
from ferrule.wire import schemas

SETTINGS = Api(spec="a.json", base_url="http://127.0.0.1:1", operations=["POST *"])
FILE = {"type": "string", "format": "binary"}
JSON_XML_OR_IMAGE = {"application/json": {}, "application/xml": {}, "image/png": {"schema": FILE}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def with_body(schema, kind="application/json", required=True):
    return {"requestBody": {"required": required, "content": {kind: {"schema": schema}}}}


def listings(operations, **components):
    paths = {path: {"post": one} for path, one in operations.items()}
    document = {"openapi": "3.0.3", "paths": paths, "components": {"schemas": components}}
    return [one.listing for one in ApiProvider("a", SETTINGS, document).catalog.entries("tool")]


def body_of(schema, **components):
    (tool,) = listings({"/x": with_body(schema)}, **components)
    assert len(json.dumps(tool["inputSchema"], separators=(",", ":"))) <= BUDGET
    return tool["inputSchema"]["properties"]["body"]


def test_all_of_keeps_what_each_part_says(caplog):
    base = {
        "required": ["id", "kind"],
        "properties": {
            "id": {"allOf": [ref("Id")]},
            "made": {"readOnly": True},
            "kind": {"type": "string", "enum": ["a", "b", "c"]},
            "size": {"type": "integer", "maximum": 5},
        },
    }
    own = {
        "made": {"type": "string"},
        "kind": {"enum": ["b", "c", "d"], "description": "Kind."},
        "size": {"maximum": 9, "minimum": 1},
        "state": {"nullable": True, "allOf": [ref("State")]},
        "level": {"oneOf": [{"const": 1, "title": "LOW"}, {"const": 2, "title": "HIGH"}]},
    }
    body = body_of(
        {"allOf": [ref("Base"), {"properties": own}]},
        Base=base,
        Id={"type": "integer", "readOnly": True},
        State={"type": "string", "enum": ["open"]},
    )
    assert body["required"] == ["kind"]
    assert body["properties"] == {
        "kind": {"type": "string", "enum": ["b", "c"], "description": "Kind."},
        "size": {"type": "integer", "minimum": 1, "maximum": 5},
        "state": {"type": ["string", "null"], "enum": ["open", None]},
        "level": {"enum": [1, 2], "description": "1: LOW; 2: HIGH"},
    }
    assert caplog.text == ""


@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": [{"type": "string"}, {"type": "null"}]},
        {"oneOf": [{"type": "string"}, {"type": "integer"}, {"type": "null"}]},
        {"type": ["string", "null"], "enum": ["a"]},
        {"type": "string", "const": "a", "nullable": True},
        {"type": "object", "nullable": True, "oneOf": [{"type": "object"}, {"required": ["a"]}]},
    ],
)
async def test_null_is_sent_however_it_is_allowed(one_tool, schema):
    async with one_tool(
        with_body({"properties": {"a": schema, "b": {"type": "string"}}})
    ) as client:
        assert (await client.echo(body={"a": None}))["body"] == '{"a":null}'
        with pytest.raises(ToolError, match=r"body\.b"):
            await client.echo(body={"b": None})


@pytest.mark.parametrize(
    ("step", "good", "bad"), [(0.01, 19.99, 19.991), (0.1, 0.3, 0.35), (1e-8, 10**30, 1e-9)]
)
async def test_multiples_are_decimal(one_tool, step, good, bad):
    async with one_tool(with_body({"type": "number", "multipleOf": step})) as client:
        assert json.loads((await client.echo(body=good))["body"]) == good
        with pytest.raises(ToolError, match="not a multiple"):
            await client.echo(body=bad)


def test_a_huge_branch_does_not_push_out_a_small_deep_one(caplog):
    # Written out, this would have 30 ** 10 fields.
    levels = {
        f"L{n}": {"properties": {f"f{k}": ref(f"L{n + 1}") for k in range(30)}} for n in range(10)
    }
    small = {"type": "string", "enum": ["deep"]}
    for _ in range(6):
        small = {"properties": {"in": small}}
    zones = {"enum": [f"zone {n}" for n in range(5000)]}
    fields = {"huge": ref("L0"), "zone": zones, "small": small}
    body = body_of({"properties": fields}, **levels, L10={})
    assert '["deep"]' in json.dumps(body["properties"]["small"])
    assert len(body["properties"]["huge"]["properties"]) == 30
    assert "larger than 16,000 bytes. See a_post_x (POST /x)" in caplog.text


def test_a_body_with_too_many_fields_shows_the_required_ones():
    fields = {f"field_{n}": {"type": "string"} for n in range(3000)}
    body = body_of(
        {"properties": fields, "required": ["field_2999"], "additionalProperties": False}
    )
    assert (body["required"], "additionalProperties" in body) == (["field_2999"], False)
    assert len(body["properties"]) > 400


def test_schemas_that_contain_themselves(caplog):
    body = body_of(
        ref("Pet"),
        Pet={"properties": {"friend": ref("Pet")}, "oneOf": [ref("Cat"), ref("Loop")]},
        Cat={"allOf": [ref("Pet"), {"properties": {"lives": {"type": "integer"}}}]},
        Loop={"allOf": [ref("Loop"), ref("Loop")]},
    )
    assert "friend" in body["properties"]["friend"]["properties"]
    assert "lives" in body["anyOf"][0]["properties"]
    assert "contain themselves" in caplog.text


def test_a_field_that_is_inherited_along_many_paths():
    classes = {"A0": {"properties": {"x": {"type": "string"}}}}
    for level in range(9):
        parents = [f"B{level}_{n}" for n in range(6)]
        for name in parents:
            classes[name] = {"allOf": [ref(f"A{level}")], "properties": {"x": {"maxLength": 9}}}
        classes[f"A{level + 1}"] = {"allOf": [ref(name) for name in parents]}
    assert body_of(ref("A9"), **classes)["properties"] == {"x": {"type": "string", "maxLength": 9}}


@pytest.mark.parametrize(
    ("operation", "is_served", "warning"),
    [
        ({"parameters": [{"name": "X-Forwarded-For", "in": "header"}]}, True, "may not set"),
        ({"parameters": [{"name": "a b", "in": "header"}]}, True, "HTTP does not allow"),
        ({"parameters": [{"name": "a", "in": "air"}]}, True, "in no place"),
        ({"parameters": [{"name": "a", "in": "path"}]}, True, "the path does not have"),
        ({"parameters": [{"name": "a", "in": "query", "style": "x"}]}, True, "the style 'x'"),
        ({"parameters": [{"in": "query"}]}, True, "has no name"),
        ({"parameters": [{"$ref": "other.yaml#/a"}]}, False, "bundle the files"),
        ({"servers": [{"url": "http://127.0.0.1:2"}]}, True, "its own server"),
        ({"description": "word " * 200}, True, "long descriptions"),
        (with_body({"$ref": "other.yaml"}), True, "'other.yaml' is not in"),
        (with_body({"not": {"type": "string"}}), True, "keyword 'not'"),
        (with_body({"discriminator": {"propertyName": "a"}}), True, "'discriminator'"),
        (with_body({}, "application/json;charset=GBK"), True, "the charset 'GBK'"),
        (with_body({}, "application/x-www-form-urlencoded;charset=GBK"), True, "charset 'GBK'"),
        (with_body({"additionalProperties": FILE}, "multipart/form-data"), True, "files under"),
        ({"parameters": [{"name": "a", "in": "query", "schema": FILE}]}, True, "the upload 'a'"),
        ({"requestBody": {"content": JSON_XML_OR_IMAGE}}, True, "a body in 'image/png'"),
        (with_body({"minLength": -1}), True, "minLength"),
        (with_body({"type": "object"}, "application/xml"), True, "taken as text"),
        (with_body({}, "multipart/mixed", required=False), True, "an optional body"),
        (with_body({}, "multipart/mixed"), False, "only multipart/form-data"),
    ],
)
def test_whatever_is_left_out_gets_a_warning(caplog, operation, is_served, warning):
    assert len(listings({"/x": operation})) == is_served
    (record,) = caplog.records
    assert record.levelname == "WARNING"
    assert [part for part in (warning, "left out", "POST /x") if part not in record.message] == []


def test_warnings_do_not_flood_the_log_and_debug_has_the_rest(caplog):
    caplog.set_level(logging.DEBUG, "ferrule")
    listings({f"/x{n}\n": with_body({"not": {}, "$ref": f"#/{n}"}) for n in range(500)})
    warnings = [one.message for one in caplog.records if one.levelname == "WARNING"]
    assert (len(warnings), "\n" in "".join(warnings)) == (26, False)
    assert ("490 more" in warnings[0], "476 more" in warnings[-1]) == (True, True)
    assert caplog.text.count("(POST /x499") == 2


def test_generated_names_are_those_of_the_first_release():
    same = {"post": {"operationId": "getIt", "tags": ["t"]}}
    document = {
        "openapi": "3.1.0",
        "paths": {
            "/a": same,
            "/b": {"post": {"operationId": "get_it"}},
            "/c": {"post": {"operationId": "c", "tags": ["t"]}},
            "/d": {"$ref": "#/paths/~1c"},
        },
    }
    settings = Api(spec="a", base_url="http://127.0.0.1:1", operations=["POST *"], tags=["t"])
    names = [one.name for one in ApiProvider("a", settings, document).catalog.entries("tool")]
    assert names == ["a_get_it_2b9647", "a_c", "a_c_f7f6ad"]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


KEYS = """type enum const required items prefixItems properties patternProperties pattern minimum
exclusiveMinimum multipleOf maxItems allOf oneOf anyOf $ref additionalProperties propertyNames
nullable examples example default format content encoding schema style in name servers""".split()
JUNK = [None, True, False, 0, -1, 1.5, "", "(", "file", "body", "formData", "array", "#/paths"]
JUNK += [[], {}, [None], [[]], [{}, {}], ["a", "a"], {"a": 1}, {"(": {}}, ref("Change")]


CHANGE = {
    "allOf": [{"properties": {"a": {"type": "integer"}}}, {"properties": {"a": {"minimum": 1}}}],
    "properties": {"file": {"format": "binary"}, "list": {"type": "array", "items": ref("Change")}},
}
PARAMETERS = [
    {"name": "id", "in": "path", "type": "string", "schema": {"oneOf": [{}, {"const": 1}]}},
    {"name": "q", "in": "query", "content": {"application/json": {"schema": {"type": "object"}}}},
    {"name": "f", "in": "formData", "type": "array", "items": {"type": "string"}},
]
FORM = {"schema": ref("Change"), "encoding": {"list": {"style": "deepObject"}}}
OPERATION = {
    "parameters": PARAMETERS,
    "requestBody": {"content": {"application/json": FORM, "multipart/form-data": FORM}},
}
SOUND = {"paths": {"/{id}": {"post": OPERATION}}, "components": {"schemas": {"Change": CHANGE}}}


def damaged(chance):
    document = json.loads(json.dumps(SOUND))
    for node, key in chance.sample(list(places(document)), 8):
        is_added = isinstance(node, dict) and chance.random() < 0.9
        node[chance.choice(KEYS) if is_added else key] = copy.deepcopy(chance.choice(JUNK))
    return document


@pytest.mark.parametrize("version", [{"openapi": "3.1.0"}, {"swagger": "2.0"}])
def test_any_damage_gives_valid_schemas_or_a_clear_error(version):
    """Ferrule does not check these schemas at start, so they must be valid by construction."""
    chance, checked = random.Random(1), set()
    for _ in range(100):
        try:
            tools = ApiProvider("a", SETTINGS, damaged(chance) | version).catalog.entries("tool")
        except SetupError:
            continue
        for schema in (tool.listing["inputSchema"] for tool in tools):
            if json.dumps(schema) not in checked:
                checked.add(json.dumps(schema))
                assert (schemas.fault(schema), schemas.fault(enforced(schema))) == (None, None)
    assert len(checked) > 10
