"""What a client or a host reads: settings, arguments, challenges and results."""

import copy
import json
import re
from contextlib import suppress

import pyjson5

from benchmarks.fuzz.engine import target
from ferrule.cli import arguments, jsonc
from ferrule.client import settings
from ferrule.client.auth import discovery
from ferrule.client.results import Result
from ferrule.core.errors import SetupError
from ferrule.host import translation
from ferrule.wire import downgrade, revisions


@target(["{}"], ['{ // a\n  "a": {b: [1, {}], /* c */ \'d\': "}",},\r\n}'], ["{a:{d:1}}"])
def fuzz_jsonc(text):
    try:
        before = pyjson5.decode(text)
    except pyjson5.Json5Exception:
        return
    if isinstance(before, dict) and isinstance(inner := before.get("a", {}), dict):
        after = pyjson5.decode(jsonc.put(text, ["a", "d"], {"e": [1]}))
        wanted = before | {"a": inner | {"d": {"e": [1]}}}
        assert json.dumps(after, sort_keys=True) == json.dumps(wanted, sort_keys=True)


SCHEMA = {
    "type": "object",
    "required": ["a"],
    "properties": {
        "a": {"type": "integer"},
        "b": {"anyOf": [{"$ref": "#/$defs/c"}, {"type": ["array", "boolean"], "items": {}}]},
    },
    "$defs": {"c": {"enum": ["a", 1], "oneOf": [{"$ref": "#"}]}},
}


@target(["a=007", "b=yes", SCHEMA], ["a:=[1]", 'b={"c":1.5}', SCHEMA])
def fuzz_arguments(first, second, schema):
    with suppress(SetupError):
        assert len(arguments.parse([first, second], schema)) == 2
    with suppress(SetupError):
        assert type(arguments.typed("a", first[2:], {"type": "integer"}, True)) in (int, type(None))
    assert arguments.parse([f"a={first}"], {"properties": {"a": {"type": "string"}}}) == {
        "a": None if first == "null" else first
    }


@target(
    [{"mcpServers": {"a": {"command": "a 'b'", "env": {"c": "${env:D:-e}"}, "cwd": "~/f"}}}],
    [{"mcp": {"servers": {"a": {"type": "sse", "url": "http://a", "headers": {"b": True}}}}}],
    [{"command": ["a"], "args": ["${workspaceFolder}", 1], "disabled": False, "envFile": ""}],
)
def fuzz_settings(document):
    with suppress(SetupError):
        found = settings.HostFile(document).choose(None)
        if isinstance(found, settings.Command):
            assert found.argv
            assert all(type(one) is str for one in (*found.argv, *found.env.values(), found.cwd))
        else:
            assert found.url.lower().startswith(("http://", "https://"))


@target([r"""'a b' "C:\Program Files\c.exe" --d="e f" it's ""  C:\g\ """, ["a b", "C:\\c\\", ""]])
def fuzz_windows_commands(line, words):
    def letters(text):
        return re.sub(r"""[\s"']""", "", text)

    if line.count('"') % 2 == 0:
        assert letters("".join(settings._windows_words(line))) == letters(line)
    words = [str(one).replace('"', "") for one in words]
    assert settings._windows_words(" ".join(f'"{one}"' for one in words)) == words


@target(['Bearer error=invalid_token, Scope="a \\"b\\"", DPoP algs = "c"', 'a, scope="b"'])
def fuzz_challenge(header, value):
    assert all(name == name.lower() for name in discovery.challenge(header))
    if "\n" not in value:
        quoted = re.sub(r'["\\]', r"\\\g<0>", value)
        found = discovery.challenge(f'Bearer realm="{quoted}", scope=a, {header}')
        assert (found["realm"], found["scope"]) == (value, "a")


BLOCKS = [
    {"type": "text", "text": "a"},
    {"type": "image", "mimeType": "image/png", "data": "AA=="},
    {"type": "audio", "mimeType": "audio/wav", "data": "AA=="},
    {"type": "resource", "resource": {"uri": "a://b", "text": "c"}},
    {"type": "resource_link", "name": "a", "uri": "a://b"},
]
RESULT = {"content": BLOCKS, "structuredContent": [1], "isError": True, "resultType": "complete"}
SAMPLING = {"systemPrompt": "a", "messages": [{"role": "user", "content": BLOCKS[1]}]}


@target([{"description": "a", "inputSchema": SCHEMA}, RESULT, SAMPLING])
def fuzz_translation(tool, result, request):
    parameters = translation.function("a", tool)["function"]["parameters"]
    assert (parameters["type"], type(parameters["properties"])) == ("object", dict)
    assert parameters.keys().isdisjoint({"$ref", "$defs", "anyOf", "oneOf", "allOf"})
    assert 0 < len(translation.result_text(Result(result), 20)) < 100
    for turn in translation.sampling_messages(request):
        assert turn["role"] in ("system", "user", "assistant")
        assert type(turn["content"]) in (str, list)


@target([RESULT])
def fuzz_downgrade(result):
    """Only a tool's result, which a gateway passes on unread."""
    before = copy.deepcopy(result)
    for revision in revisions.LEGACY.values():
        older = downgrade.result("tools/call", result, revision)
        assert result == before
        assert older == downgrade.result("tools/call", older, revision)
        assert older.keys().isdisjoint({"resultType", *revision.lacks_fields})
        assert type(older.get("structuredContent", {})) is dict
        for block in older["content"] if type(older.get("content")) is list else ():
            assert type(block) is not dict or str(block.get("type")) not in revision.lacks_content
