"""Framing, messages, headers and URI templates."""

import json
import re
from contextlib import suppress
from urllib.parse import quote

from benchmarks.fuzz.engine import raw, target
from ferrule.transport.http import access, reply, request
from ferrule.wire import encoded, excerpts, framing, headers, messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.templates import Template


def depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


def fed(parser, stream):
    """In the stream, | marks where one chunk ends."""
    return [one for chunk in raw(stream).split(b"|") if chunk for one in parser.feed(chunk)]


@target(["{}\n \r\n12345|6789|0\nab|c\n"])
def fuzz_lines(stream):
    *whole, rest = raw(stream).replace(b"|", b"").split(b"\n")
    wanted = [None if len(one) > 8 else one for one in whole if len(one) > 8 or one.strip()]
    assert fed(framing.Lines(8), stream) == wanted + [None] * (len(rest) > 8)


@target(['{"id":1,"res|ult":{"id":2}}\n'], ['{"params":[1],|"method":"a","id":"\\""}\n'])
def fuzz_oversized(stream):
    def read(text):
        heard = []
        fed(framing.Lines(8, heard.append), text)
        return [one.tail for one in heard if one.tail], list(map(excerpts.envelope, heard))

    assert read(stream)[0] == read(stream.replace("|", ""))[0]


@target(["\xef\xbb\xbfid: 1\r|\nevent: a\rdata: b\ndata:|c\n\nretry: 50\n: note\n\n"])
def fuzz_events(stream):
    def read(text):
        parser = framing.Events(8)
        parser.restart()
        found = fed(parser, text)
        return found[: found.index(None) + 1] if None in found else (found, parser.last_id)

    stream = raw(stream).decode("latin-1")
    assert read(stream) == read(stream.replace("|", "")) == read("|".join(stream))


@target(
    ['{"jsonrpc":"2.0","id":1,"method":"a","params":{"_meta":null,"b":[[1e3,"\\u2028"]]}}', {}],
    ["[]", {"jsonrpc": "2.0", "id": "a", "method": "b", "params": {"_meta": {}}}],
    ["0", {"jsonrpc": "2.0", "id": 1, "result": {}, "error": {"code": 1, "message": "a"}}],
)
def fuzz_messages(line, value):
    values = [value]
    with suppress(ProtocolError):
        values.append(messages.decode(raw(line), 4))
        assert depth(values[1]) <= 4
        assert values[1] == json.loads(raw(line))
    for one in values:
        (line,) = messages.encode(one).decode().splitlines()
        assert json.loads(line) == one
        message = messages.parse(one)
        if isinstance(message, messages.Request):
            assert type(message.id) in (int, str)
            assert type(message.params.get("_meta", {})) is dict


@target(['{"type":"text","text":"a\\"]"}', '{"a":[["\\\\","]"]],"b":{}}'])
def fuzz_encoded(block, structured):
    envelope = b'{"jsonrpc":"2.0","id":1,"result":{"content":[%s],"structuredContent":%s}}'
    data = envelope % (raw(block), raw(structured)) + b" " * 16_384
    with suppress(ProtocolError):
        (line,) = messages.encode(encoded.decode(data, 5)).decode().splitlines()
        assert json.loads(line) == json.loads(data)
        assert depth(json.loads(line)) <= 5


@target(
    ["名", {"a": "b"}, "=?base64?Yg==?=", {"properties": {"a": {"x-mcp-header": "A"}}}],
    ["a", {"a": 7}, "7", {"properties": {"a": {"type": "integer", "x-mcp-header": "A"}}}],
)
def fuzz_headers(name, given, sent, schema):
    with suppress(ValueError):
        assert all(re.fullmatch("[!-~]+", one) for one, _ in headers.mirrors(schema))
    marked, params = [("Mcp-Param-A", ("a",))], {"name": name, "arguments": given}
    with suppress(ProtocolError):
        headers.check_arguments({b"mcp-param-a": raw(sent)}, marked, given)
        assert given.get("a") is not None
    if type(given.get("a")) in (str, int, bool):
        made = headers.for_request("tools/call", params, "1", marked)
        assert all(re.fullmatch("[\t -~]*", one) for one in made.values())
        made = {key.lower().encode(): one.encode() for key, one in made.items()}
        headers.check_request(made, "tools/call", params, "1")
        headers.check_arguments(made, marked, given)


@target(["application/json;q=0.5, text/*; q=0,*/*"], ["text/event-stream, application/*;q=0.0"])
def fuzz_accept(header):
    found = reply._accepted(raw(header))
    assert found == reply._accepted(raw(header).upper())
    if raw(header).strip():
        assert found == reply._accepted(raw(header).replace(b",", b" , "))
        assert found == reply._accepted(raw(header).replace(b",", b",\t"))
    assert reply._accepted(raw(header) + b",application/json,text/event-stream;q=0") == (1, 0)


@target(["localhost:80"], ["[::1]:80"], ["127.0.0.1"], ["a.example.com:443"], ["app.test"])
def fuzz_access(authority):
    """What passes must be an allowed name to a browser too, which ends a host at any of /\\?#."""
    allowed = rb"(localhost\.*|127\.[\d.]+|\[[0:]+1(%.*)?\]|[^/\\?#@]*\.example\.com)(:\d*)?"
    check, sent = access.Access(["*.example.com"], ["https://app.test"]).check, raw(authority)
    with suppress(request.Refusal):
        check(sent, None)
        assert re.fullmatch(allowed, sent.lower())
    with suppress(request.Refusal):
        check(None, b"https://" + sent)
        assert re.fullmatch(allowed + rb"|app\.test", sent.lower())


@target(["a://{b}-{c}/{+d}{?e,f}", "a://1-2/3/4?e=5"], ["文://{a*}/{b}.txt", "%E6%96%87://1/2.txt"])
def fuzz_templates(text, uri):
    try:
        template = Template(text)
    except ValueError:
        return
    if (found := template.match(uri)) is not None:
        assert set(template.required) <= set(found) <= {*template.required, *template.optional}
        for name in set(template.required) - set(template.optional):
            assert found[name]
            assert ".." not in re.split(r"[/\\]", found[name])
    assert Template("a://{b}/c").match(f"a://x{quote(uri, safe='')}/c") in (None, {"b": f"x{uri}"})
