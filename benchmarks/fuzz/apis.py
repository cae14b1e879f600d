"""OpenAPI and Swagger descriptions."""

import functools
import json
import logging
from contextlib import suppress

import jsonschema

from benchmarks.fuzz.engine import target
from ferrule.core.errors import SetupError
from ferrule.sources.apis import document, schemas
from ferrule.sources.apis.settings import Api
from ferrule.sources.apis.tools import ApiProvider
from ferrule.wire import messages

logging.getLogger("ferrule").setLevel(logging.CRITICAL)  # Each omission would be logged.

OPERATIONS = ["GET *", "POST *", "PUT *"]
THING = {
    "type": "object",
    "required": ["a"],
    "properties": {
        "a": {"type": "integer", "minimum": 0, "exclusiveMinimum": True, "nullable": True},
        "b": {"type": "array", "items": {"$ref": "#/definitions/Thing"}, "maxItems": 2},
        "c": {"allOf": [{"enum": ["d"], "default": "d"}], "oneOf": [{"pattern": "e"}]},
        "f": {"type": "string", "format": "binary", "readOnly": False},
    },
    "additionalProperties": False,
}
REFERENCE = {"schema": {"$ref": "#/definitions/Thing"}}
OPENAPI = {
    "openapi": "3.0.0",
    "servers": [{"url": "/{a}", "variables": {"a": {"default": "b"}}}],
    "paths": {
        "/a/{id}": {
            "parameters": [{"name": "id", "in": "path", "style": "label", "schema": {}}],
            "get": {"tags": ["a"], "parameters": [{"name": "b", "in": "query", **REFERENCE}]},
            "post": {
                "operationId": "add",
                "summary": "a",
                "servers": [{"url": "http://localhost:1/c"}],
                "requestBody": {"required": True, "content": {"application/json": REFERENCE}},
            },
            "put": {"requestBody": {"content": {"multipart/form-data": REFERENCE}}},
        },
        "/b": {"$ref": "#/paths/~1a~1{id}"},
    },
    "definitions": {"Thing": THING},
}
LIST = {"type": "array", "items": {"type": "string"}, "collectionFormat": "pipes"}
SWAGGER = {
    "swagger": "2.0",
    "host": "localhost:1",
    "basePath": "/a",
    "consumes": ["multipart/form-data"],
    "paths": {
        "/b": {
            "get": {"parameters": [{"name": "c", "in": "header", **LIST}]},
            "post": {"parameters": [{"name": "d", "in": "body", "required": True, **REFERENCE}]},
            "put": {"parameters": [{"name": "e", "in": "formData", "type": "file"}]},
        }
    },
    "definitions": {"Thing": THING},
}


@functools.lru_cache(maxsize=4096)
def check_schema(text):
    """It is slow, and a mutation leaves most schemas as they were."""
    jsonschema.Draft202012Validator.check_schema(json.loads(text))


@target([OPENAPI], [SWAGGER])
def fuzz_api_tools(description):
    """Making the tools opens no connection."""
    for base_url in (None, "http://localhost:1"):
        settings = Api(spec="http://localhost:1/a", base_url=base_url, operations=OPERATIONS)
        try:
            parsed = document.parse(json.dumps(description).encode(), "a.json")
            provider = ApiProvider("a", settings, parsed)
        except SetupError:
            continue
        for tool in provider.catalog.entries("tool"):
            assert json.loads(messages.encode(tool.listing)) == tool.listing
            check_schema(json.dumps(schemas.enforced(tool.listing["inputSchema"])))


@target(
    ["openapi: 3.0.0\na: &b {c: [no, 1.5e3, 12:30, ~]}\nd:\n  <<: *b\n  200: |\n    e\n"],
    ['{"swagger": "2.0", "a": [1e3, "\\u4e2d"]}'],
    words=["!!set ", "!!binary ", "!!float ", "!!timestamp ", "&b ", "*b", "- ", "? ", "\\ud800"],
)
def fuzz_api_text(text):
    for source in ("a.json", "a.yaml"):
        with suppress(SetupError):
            parsed = document.parse(text.encode(), source)
            assert json.loads(messages.encode(parsed)).keys() == parsed.keys()
