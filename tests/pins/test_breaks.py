"""Which changes would break a caller."""

import copy
import random

import jsonschema
import pytest

from ferrule.pins.difference import Change, compare
from ferrule.pins.file import Key
from ferrule.pins.schemas import input_breaks, output_breaks

TEXT, INTEGER, NUMBER, NULL = ({"type": one} for one in ("string", "integer", "number", "null"))
TOOL = Key("server", "tool", "t")


def having(required=(), **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def tree(leaf):
    node = having(value=leaf, children={"type": "array", "items": {"$ref": "#/$defs/a~1b"}})
    return having(x={"anyOf": [{"$ref": "#/$defs/a~1b"}, NULL]}) | {"$defs": {"a/b": node}}


@pytest.mark.parametrize(
    ("wide", "narrow", "expected"),
    [
        (NUMBER, INTEGER, " may no longer be of type number with a fraction"),
        ({"anyOf": [TEXT, NULL]}, TEXT, " may no longer be of type null"),
        ({"type": ["string", "number"]}, TEXT, " may no longer be of type number"),
        ({"enum": ["a", "中"]}, {"const": "a"}, ' may no longer be "中"'),
        ({"enum": [1, True]}, {"enum": [1]}, " may no longer be of type boolean"),
        (TEXT, {"enum": ["a"]}, ' may no longer be other than ["a"]'),
        (TEXT, TEXT | {"maxLength": 3}, " now has maxLength 3"),
        (TEXT, TEXT | {"pattern": "^a"}, ' now has pattern "^a"'),
        (NUMBER | {"minimum": 0}, NUMBER | {"exclusiveMinimum": 0}, " now has exclusiveMinimum 0"),
        (INTEGER, {"allOf": [INTEGER, {"maximum": 9}]}, " now has maximum 9"),
        ({"items": {"enum": [1, 2]}}, {"items": {"enum": [1]}}, "[] may no longer be 2"),
        (
            {"prefixItems": [TEXT]},
            {"prefixItems": [TEXT | {"minLength": 1}]},
            "[0] now has minLength 1",
        ),
        (having(a=TEXT), having(["a"], a=TEXT), ".a is now required"),
        (
            {"additionalProperties": {"anyOf": [TEXT, NULL]}},
            {"additionalProperties": TEXT},
            ".* may no longer be of type null",
        ),
    ],
)  # fmt: skip
def test_narrowing_breaks_arguments_and_widening_breaks_results(wide, narrow, expected):
    assert input_breaks(having(x=wide), having(x=narrow)) == [f"arguments.x{expected}"]
    assert input_breaks(tree(wide), tree(narrow)) == [f"arguments.x.value{expected}"]
    assert input_breaks(tree(narrow), tree(wide)) == []
    assert output_breaks(tree(wide), tree(narrow)) == []
    assert len(output_breaks(tree(narrow), tree(wide))) == 1


def test_a_field_may_come_but_not_go():
    closed = {"additionalProperties": False}
    less, more = tree(having(a=TEXT) | closed), tree(having(a=TEXT, b=TEXT) | closed)
    assert input_breaks(less, more) == output_breaks(less, more) == []
    assert input_breaks(having(), having(a=TEXT)) == output_breaks(having(), having(a=TEXT)) == []
    assert input_breaks(more, less) == ["arguments.x.value.b is removed"]
    assert output_breaks(more, less) == ["result.x.value.b is removed"]


def test_another_way_to_write_a_schema_breaks_nothing():
    old = having(a={"type": ["integer", "null"], "minimum": 1}, b={"enum": ["x", "y"]})
    new = having(
        a={"anyOf": [NULL, {"$ref": "#/$defs/n"}], "description": "New."},
        b={"oneOf": [{"const": "y"}, {"const": "x"}]},
    ) | {"$defs": {"n": INTEGER | {"exclusiveMinimum": 0}}}
    assert input_breaks(old, new) == input_breaks(new, old) == []


def test_a_schema_with_too_many_combinations_is_marked():
    knotted = {"allOf": [{"anyOf": [{"minimum": n}, {"maximum": n}]} for n in range(40)]}
    assert "too complex" in input_breaks(having(x={}), having(x=knotted))[0]


def hints(**annotations):
    return {"annotations": annotations}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({}, None, ["the tool is removed"]),
        (None, {}, []),
        (hints(readOnlyHint=True), {}, ["the tool is no longer read-only"]),
        (hints(destructiveHint=False), {}, ["the tool may now be destructive"]),
        (hints(idempotentHint=True), {}, ["the tool is no longer idempotent"]),
        (hints(idempotentHint=True), hints(readOnlyHint=True), []),
        ({"outputSchema": having()}, {}, ["the result no longer has a schema"]),
        ({"outputSchema": having(a=TEXT)}, {"outputSchema": having()}, ["result.a is removed"]),
    ],
)
def test_changes_to_a_tool(old, new, expected):
    assert Change(TOOL, old, new).breaks() == expected


def test_changes_to_a_prompt():
    old = {"arguments": [{"name": "a"}, {"name": "b"}]}
    new = {"arguments": [{"name": "a", "required": True}, {"name": "c"}]}
    assert Change(Key("server", "prompt", "p"), old, new).breaks() == [
        "arguments.b is removed",
        "arguments.a is now required",
    ]


SCALARS = [None, True, False, -1, 0, 1, 2, 1.5, "", "a", "ab", "中文字"]


def random_schema(rng, depth=2):
    def inner():
        return random_schema(rng, depth - 1)

    def some(**keywords):
        return {name: value for name, value in keywords.items() if rng.random() < 0.4}

    def bound():
        return rng.randrange(3)

    makers = [
        lambda: {"type": rng.sample(["null", "boolean", "string", "number"], 2)},
        lambda: {"enum": rng.sample(SCALARS, 3)},
        lambda: TEXT | some(minLength=bound(), maxLength=bound(), pattern="^a"),
        lambda: rng.choice([INTEGER, NUMBER]) | some(minimum=bound(), exclusiveMaximum=bound()),
    ]
    if depth:
        makers += [
            lambda: (
                {"type": "array", "items": inner()} | some(maxItems=bound(), prefixItems=[inner()])
            ),
            lambda: having(rng.sample("ab", bound()), a=inner(), b=inner()),
            lambda: {rng.choice(["anyOf", "allOf"]): [inner(), inner()]},
            lambda: {"$ref": "#/$defs/shared"},
        ]
    return copy.deepcopy(rng.choice(makers)())


def random_value(rng, depth=2):
    kind = rng.randrange(4) if depth else 0
    if kind < 2:
        return rng.choice(SCALARS)
    if kind == 2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {name: random_value(rng, depth - 1) for name in rng.sample("ab", rng.randrange(3))}


def mutated(rng, root):
    """A copy in which one schema, at any depth, is another."""
    root = copy.deepcopy(root)
    node = rng.choice([root["properties"]["x"], root["$defs"]["shared"]["properties"]["a"]])
    while rng.random() < 0.7:
        children = [*node.get("properties", {}).values(), *node.get("anyOf", node.get("allOf", []))]
        children += [node["items"]] if "items" in node else []
        node = rng.choice(children or [node])
    node.clear()
    node.update(random_schema(rng, 0))
    return root


def test_whatever_a_validator_finds_broken_is_marked():
    rng = random.Random(15)
    values = [{"x": one} for one in [*SCALARS, *(random_value(rng) for _ in range(40))]]
    broken = unmarked = 0
    for _ in range(250):
        shared = having(a=random_schema(rng, 0), b={"$ref": "#/$defs/shared"})
        old = having(x=random_schema(rng)) | {"$defs": {"shared": shared}}
        new = mutated(rng, old)
        was_valid, is_valid = (jsonschema.Draft202012Validator(one).is_valid for one in (old, new))
        if any(was_valid(value) and not is_valid(value) for value in values):
            broken += 1
            assert input_breaks(old, new), (old, new)
            assert output_breaks(new, old), (old, new)
        unmarked += not input_breaks(old, new)
        assert input_breaks(old, old | {"description": "Reworded."}) == [], old
        either = {"anyOf": [old["properties"]["x"], random_schema(rng)]}
        assert input_breaks(old, old | {"properties": {"x": either}}) == [], (old, either)
    assert broken > 50
    assert unmarked > 50


def test_any_json_can_be_compared_and_each_difference_is_shown():
    rng = random.Random(16)
    words = "type enum const $ref anyOf allOf items properties required minimum maxItems".split()

    def junk(depth):
        if not depth or rng.random() < 0.2:
            return rng.choice([*SCALARS, "#", "#/items", "object", "\x1b[2J\u202e\n"])
        if rng.random() < 0.25:
            return [junk(depth - 1) for _ in range(rng.randrange(3))]
        return {word: junk(depth - 1) for word in rng.sample(words, rng.randrange(4))}

    for _ in range(1000):
        old, new = ({TOOL: {"inputSchema": junk(4), "outputSchema": junk(4)}} for _ in range(2))
        assert compare(old, copy.deepcopy(old)) == []
        for change in compare(old, new):
            details = list(change.details())
            assert details
            assert all(line.isprintable() for line in [*details, *change.breaks()])


def test_a_headline_shows_every_character_of_its_source():
    assert Change(Key("a\x1b", "tool", "t"), {}, None).headline == r'Removed: tool t of "a\u001b"'
    assert str(Key("upstreams.a", "instructions")) == "instructions of upstreams.a"
