"""Descriptions in YAML are read by OpenAPI's rules, which differ from PyYAML's own."""

import pytest

from ferrule import SetupError
from ferrule.sources.apis import document
from ferrule.sources.apis.description import Description


def read(text):
    return document.parse(f"openapi: 3.0.3\nvalue: {text}".encode(), "api.yaml")["value"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{null: 1, true: 2, 200: 3, 1.10: 4}", {"null": 1, "true": 2, "200": 3, "1.10": 4}),
        ("[.5, -.5, 1e3, ., .a]", [0.5, -0.5, 1000, ".", ".a"]),
        ("[<<, =]", ["<<", "="]),
        ("[&a {b: 1, c: 2}, {<<: *a, c: 3}]", [{"b": 1, "c": 2}, {"b": 1, "c": 3}]),
    ],
)
def test_a_value(text, value):
    assert read(text) == value


@pytest.mark.parametrize("text", ["!!bool x", "!!timestamp x", "{[a]: b}", "&a {b: *a}"])
def test_a_value_that_cannot_be_read_is_a_setup_error(text):
    with pytest.raises(SetupError, match="is not valid JSON or YAML"):
        read(text)


def test_an_error_names_the_line():
    with pytest.raises(SetupError, match="in this context at line 2, column 9"):
        read("a: b")


def test_a_bom_crlf_and_letter_case_change_nothing():
    text = """openapi: 3.0.3
paths:
  /a/{id}:
    GET: {parameters: [{name: id, in: Path}, {name: b, in: QUERY}]}
    Post: {}
    put: {operationId: lower}
    PUT: {operationId: upper}
"""
    data = text.replace("\n", "\r\n").encode("utf-8-sig")
    description = Description(document.parse(data, "api.yaml"))
    get, post, put = description.operations
    assert (get.method, post.method, put.id) == ("GET", "POST", "lower")
    assert [one["in"] for one in description.inputs(get)[0]] == ["path", "query"]
