"""Descriptions in YAML are read by OpenAPI's rules, which differ from PyYAML's own."""

import pytest

from ferrule import SetupError
from ferrule.sources.apis import document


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
