"""Values of the newest revision, rewritten for a legacy one."""

import functools
import secrets

import msgspec

from ferrule.wire import lists
from ferrule.wire.errors import (
    INVALID_PARAMS,
    LEGACY_RESOURCE_NOT_FOUND,
    MISSING_CAPABILITY,
    ProtocolError,
)
from ferrule.wire.messages import LISTS, Json
from ferrule.wire.revisions import Legacy

_MODERN_FIELDS = frozenset({"resultType", "ttlMs", "cacheScope"})


def fields(value: Json, revision: Legacy) -> Json:
    return _without(value, revision.lacks_fields)


def capabilities(declared: Json, revision: Legacy) -> Json:
    """A client's capabilities, without those that the revision does not have."""
    if revision.rich_questions:
        return declared
    modes = declared.get("elicitation")
    has_forms = (
        revision.elicitation and modes is not None and ("form" in modes or "url" not in modes)
    )
    kept: Json = {name: {} for name in declared if name != "elicitation" or has_forms}
    if "extensions" in declared:
        kept["extensions"] = declared["extensions"]  # An extension may work in any revision.
    return kept


def result(method: str, value: Json, revision: Legacy) -> Json:
    value = _without(value, _MODERN_FIELDS)
    if method == "tools/call":
        return _tool_result(value, revision)
    if method in LISTS:
        rewrite = functools.partial(_tool if method == "tools/list" else fields, revision=revision)
        return lists.with_encoded_items(method, value, revision.name, rewrite)
    if method == "prompts/get":
        return {**value, "messages": _messages(value["messages"], revision)}
    return value


def error(method: str, value: ProtocolError) -> ProtocolError:
    about_uri = isinstance(value.data, dict) and "uri" in value.data
    if method == "resources/read" and value.code == INVALID_PARAMS and about_uri:
        return ProtocolError(LEGACY_RESOURCE_NOT_FOUND, value.message, value.data)
    return value


def question(method: str, params: Json, revision: Legacy) -> Json:
    if method == "sampling/createMessage":
        return {**params, "messages": _messages(params["messages"], revision)}
    if method != "elicitation/create":
        return params
    if params.get("mode") == "url":
        return {"elicitationId": secrets.token_urlsafe(12), **params}
    if revision.rich_questions:
        return params
    schema = params["requestedSchema"]
    properties = {name: _form_field(one, revision) for name, one in schema["properties"].items()}
    return {"message": params["message"], "requestedSchema": {**schema, "properties": properties}}


def _without(value: Json, names: frozenset[str]) -> Json:
    if names.isdisjoint(value):
        return value
    return {name: item for name, item in value.items() if name not in names}


def _tool(tool: Json, revision: Legacy) -> Json:
    # Legacy structured content is always an object, so no other schema can describe it.
    if "outputSchema" in tool and tool["outputSchema"].get("type") != "object":
        tool = _without(tool, frozenset({"outputSchema"}))
    for name in ("inputSchema", "outputSchema"):
        properties = tool.get(name, {}).get("properties")
        if isinstance(properties, dict) and any(type(one) is bool for one in properties.values()):
            # Nor can a property's schema be a bare true or false.
            spelt: Json = {
                key: ({} if one else {"not": {}}) if type(one) is bool else one
                for key, one in properties.items()
            }
            tool = {**tool, name: {**tool[name], "properties": spelt}}
    return fields(tool, revision)


def _tool_result(value: Json, revision: Legacy) -> Json:
    # Only an object is ever left encoded.
    if type(value.get("structuredContent", value)) not in (dict, msgspec.Raw):
        value = {**value, "structuredContent": {"result": value["structuredContent"]}}
    if revision.lacks_content and type(value.get("content")) is list:
        value = {**value, "content": [_block(block, revision) for block in value["content"]]}
    return fields(value, revision)


def _messages(messages: list[Json], revision: Legacy) -> list[Json]:
    if revision.rich_questions:
        return messages
    return [
        {**one, "content": _block(block, revision)}
        for one in messages
        for block in (one["content"] if isinstance(one["content"], list) else [one["content"]])
    ]


def _block(block: Json, revision: Legacy) -> Json:
    if type(block) is not dict or str(block.get("type")) not in revision.lacks_content:
        return block
    if block["type"] == "resource_link":
        return {"type": "text", "text": f"{block.get('name')}: {block.get('uri')}"}
    text = f"[{block.get('mimeType')} left out: protocol {revision.name} cannot carry it]"
    return {"type": "text", "text": text}


def _form_field(schema: Json, revision: Legacy) -> Json:
    if schema.get("type") == "array":
        raise ProtocolError(
            MISSING_CAPABILITY,
            f"This call asks a multiple-choice question, which protocol {revision.name} "
            "cannot carry. Use a client that speaks 2025-11-25 or later.",
        )
    if "oneOf" not in schema:
        return schema
    return {
        **_without(schema, frozenset({"oneOf"})),
        "enum": [choice["const"] for choice in schema["oneOf"]],
        "enumNames": [choice["title"] for choice in schema["oneOf"]],
    }
