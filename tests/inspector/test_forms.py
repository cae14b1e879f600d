"""Forms, drafts and templates, without a browser."""

import json
import random

import pytest

from ferrule.inspector import drafts, uri_templates
from ferrule.inspector.forms import json_text
from ferrule.inspector.forms.fields import ABSENT, unreadable_parts
from ferrule.inspector.forms.form import Form
from ferrule.inspector.forms.problems import problems

KEYS = ["a", "b", "名", "", "a.b", "\r"]
SCALARS = [None, True, False, 0, 1, 1.0, -0.0, 0.1, 1e300, 2**64 + 1, -(10**40)]
SCALARS += ["", " ", "1", "null", "a\r\nb", "\0", "\ud800", "中文😀"]
TYPES = ["string", "integer", "number", "boolean", "null", "array", "object"]


def any_value(rng, depth=0):
    roll = rng.random()
    if depth > 3 or roll < 0.5:
        return rng.choice(SCALARS)
    if roll < 0.7:
        return [any_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return any_object(rng, depth)


def any_object(rng, depth=0):
    return {key: any_value(rng, depth + 1) for key in rng.sample(KEYS, rng.randrange(4))}


def any_schema(rng, depth=0):
    def part():
        return any_schema(rng, depth + 1)

    makers = {
        "type": lambda: rng.choice([rng.choice(TYPES), rng.sample(TYPES, 2)]),
        "enum": lambda: rng.sample(SCALARS, 3),
        "const": lambda: any_value(rng),
        "default": lambda: any_value(rng),
        "required": lambda: rng.sample(KEYS, 2),
        "$ref": lambda: rng.choice(["#", "#/properties/a", "#/anyOf/0", "#/missing", "x.json"]),
    }
    if depth < 3:
        makers |= {"items": part, "additionalProperties": part}
        for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
            makers[keyword] = lambda: [part(), part()]
    keywords = rng.sample(sorted(makers), rng.randrange(3))
    # One keyword in ten is malformed.
    schema = {key: makers[key]() if rng.random() < 0.9 else any_value(rng) for key in keywords}
    if depth == 0 or (depth < 3 and rng.random() < 0.4):
        schema["properties"] = {key: part() for key in rng.sample(KEYS, 3)}
    return schema


def canonical(value):
    return json.dumps(value, sort_keys=True)


def form_of(**properties):
    form = Form({"type": "object", "properties": properties})
    return form, form.root.input.properties


def type_in(field, text):
    field.input.text = text
    field.edited()


def choose(field, kind):
    field.choose([shape.kind for shape in field.shapes].index(kind))


def test_any_value_survives_any_form_and_every_switch():
    for seed in range(600):
        rng = random.Random(seed)
        form = Form(any_schema(rng))
        value = any_object(rng) if seed % 10 else any_value(rng)
        form.load(value)
        assert canonical(form.value()) == canonical(value), seed
        assert form.use_raw(True), seed
        assert canonical(json.loads(form.raw)) == canonical(value), seed
        value = any_object(rng)
        form.raw = json_text.write(value)
        assert form.use_raw(False), seed
        assert canonical(form.value()) == canonical(value), seed
        form.use_schema(any_schema(rng))
        assert canonical(form.value()) == canonical(value), seed
        for field in form.root.input.properties.values():
            if field.selected is not None:
                before = field.selected
                field.choose(len(field.shapes) - 1)
                assert canonical(form.value()) == canonical(value), seed
                field.choose(before)
                assert canonical(form.value()) == canonical(value), seed


def test_absent_null_and_empty_are_kept_apart():
    form, fields = form_of(note={"anyOf": [{"type": "null"}, {"type": "string"}], "default": "x"})
    note = fields["note"]
    assert form.value() == {}
    type_in(note, "")
    assert form.value() == {"note": ""}
    type_in(note, "typed")
    choose(note, "null")
    assert form.value() == {"note": None}
    note.choose(None)
    assert form.value() == {}
    choose(note, "string")
    assert form.value() == {"note": "typed"}


def test_a_recursive_schema_grows_as_it_is_used():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
    form = Form({"$ref": "#/$defs/node", "$defs": {"node": node}})
    field = form.root
    for _ in range(3):
        field = field.input.properties["next"]
        assert field.value() is ABSENT
        choose(field, "object")
    assert form.value() == {"next": {"next": {"next": {}}}}


def test_a_union_takes_the_member_that_the_value_names():
    members = [
        {"title": name, "properties": {"kind": {"const": name}, "size": {"type": "number"}}}
        for name in ("circle", "square")
    ]
    form, _ = form_of(shape={"oneOf": members})
    form.load({"shape": {"kind": "square", "size": 2}})
    assert form.root.input.properties["shape"].input.shape.name == "square"


@pytest.mark.parametrize("text", ["9007199254740993", "1" + "0" * 60, "0.1", "1.0", "1e+22"])
def test_numbers_are_sent_as_typed(text):
    form, fields = form_of(n={"type": "number"})
    type_in(fields["n"], text)
    assert json.dumps(form.value()["n"]) == text


@pytest.mark.parametrize(
    ("text", "nearest"),
    [("0.12345678901234567891", 0.12345678901234568), ("1e-400", 0), ("1e-" + "9" * 30, 0)],
)
def test_a_number_is_never_rounded_silently(text, nearest):
    form, fields = form_of(n={"type": "number"})
    type_in(fields["n"], text)
    [(path, part)] = unreadable_parts(form.value())
    assert (path, part.nearest) == (("n",), nearest)
    assert not form.use_raw(True)
    assert fields["n"].input.text == text


@pytest.mark.parametrize(
    "text", ["{", '{"a": 1, "a": 2}', '{"a": NaN}', "1e999", "[" * 101 + "]" * 101, "[" * 100_000]
)
def test_text_that_gives_no_value_stays_as_typed(text):
    form, _ = form_of()
    form.use_raw(True)
    form.raw = text
    assert not form.use_raw(False)
    assert form.raw == text


def test_json_with_a_bom_and_crlf_is_read():
    assert json_text.parse('\ufeff{\r\n"a": 1\r\n}\r\n') == {"a": 1}


def test_unfinished_input_survives_a_new_schema():
    form, fields = form_of(n={"type": "integer"}, pairs={"type": "object"})
    type_in(fields["n"], "12x")
    choose(fields["pairs"], "object")
    fields["pairs"].input.add_member("k").load(1)
    fields["pairs"].input.add_member("k").load(2)
    form.use_schema({"properties": {"n": {"type": "boolean"}, "pairs": {"type": "string"}}})
    fields = form.root.input.properties
    assert fields["n"].input.text == "12x"
    assert fields["pairs"].value() == [["k", 1], ["k", 2]]


def test_a_long_list_stays_json_beside_the_other_fields():
    form, _ = form_of(many={"type": "array"}, name={"type": "string"})
    form.load({"many": list(range(10_000)), "name": "x"})
    kinds = [field.input.shape.kind for field in form.root.input.properties.values()]
    assert kinds == ["json", "string"]


def test_checking_a_value_ends_whatever_the_schema():
    schema = {"properties": {"a": {"pattern": "^(a+)+$"}}}
    [(path, message)] = problems({"a": "a" * 100 + "!"}, schema)
    assert path == ("a",)
    assert "does not match" in message
    assert problems({}, {"anyOf": [{"$ref": "#"}, {"$ref": "#"}]}) == []


def test_browsing_does_not_push_out_what_was_typed():
    kept = drafts.Drafts(most=3)
    tools = [{"name": str(number), "inputSchema": {}} for number in range(10)]
    kept.load("tool", tools, {"name": "0", "arguments": {"a": 1}})
    untouched = kept.of("tool", tools[1])
    for tool in tools[2:]:
        kept.of("tool", tool)
    assert kept.of("tool", tools[0]).form.value() == {"a": 1}
    assert kept.of("tool", tools[1]) is not untouched


@pytest.mark.parametrize(
    ("template", "uri"),
    [
        ("x://{path}/{city}", "x://a%2Fb%20%2541%25/%E5%8C%97"),
        ("x://{+path}{#city}", "x://a/b%20%41%25#%E5%8C%97"),
        ("x://h{/city,missing,empty}{.path:1}", "x://h/%E5%8C%97/.a"),
        ("x://h{?missing,empty}{&city*}", "x://h?empty=&city=%E5%8C%97"),
        ("x://h{;empty,path:1}{?missing}", "x://h;empty;path=a"),
        ("x://{city", "x://{city"),
    ],
)
def test_a_template_is_filled_in(template, uri):
    assert uri_templates.expand(template, {"path": "a/b %41%", "city": "北", "empty": ""}) == uri


def test_a_past_read_fills_the_form_of_its_template():
    item = {"uriTemplate": "x://{a}/{+b}{?c,d}"}
    assert list(drafts.schema_of("template", item)["properties"]) == ["a", "b", "c", "d"]
    value = {"a": "北 京", "b": "p/q", "d": "1&2"}
    params = drafts.params_of("template", item, value)
    assert drafts.value_in("template", item, params) == value
