"""Seeded property tests of everything that reads a peer's bytes."""

import itertools
import json
import random

import pytest

from ferrule.wire import encoded, headers, messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.framing import Events, Lines

WORDS = [
    "jsonrpc",
    "2.0",
    "id",
    "method",
    "params",
    "result",
    "error",
    "code",
    "_meta",
    "中\u2028[",
]


def any_json(chance, depth=4):
    kind = chance.randrange(4 if depth else 2)
    if kind < 2:
        return chance.choice([None, True, 0, -1, 2**70, 1.5, *WORDS])
    items = [any_json(chance, depth - 1) for _ in range(chance.randrange(5))]
    return items if kind == 2 else {chance.choice(WORDS): item for item in items}


def depth_of(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


def any_large_result(chance):
    def odd(usual):
        return any_json(chance) if chance.random() < 0.1 else usual

    marks = "".join(chance.choices('[]{}"\\a中', k=6))
    blocks = [{"type": "text", "text": odd(marks)}, odd({"type": "image", "data": odd("AA==")})]
    structured = odd({marks: [marks, any_json(chance), marks[::-1]]})
    result = {"content": blocks, "structuredContent": structured, "_meta": odd({})}
    result |= chance.choice([{}, {}, {}, {"isError": False}, {"isError": True}, {"other": 1}])
    indent = chance.choice([None, None, None, 1])
    text = json.dumps(messages.response(1, result), indent=indent, ensure_ascii=False)
    data = bytearray(text.encode())
    if chance.random() < 0.3:
        data[chance.randrange(len(data))] = chance.choice(b'"\\]}\n\r\xff')
    return bytes(data) + b" " * 20_000


def test_a_result_that_stays_encoded_is_judged_and_passed_on_like_any_other():
    chance, kept = random.Random(7), 0
    for _ in range(3000):
        data, nesting = any_large_result(chance), chance.randrange(3, 9)
        try:
            expected = messages.decode(data, nesting)
        except ProtocolError:
            with pytest.raises(ProtocolError):
                encoded.decode(data, nesting)
            continue
        value = encoded.decode(data, nesting)
        (line,) = messages.encode(value).decode().splitlines()
        assert json.loads(line) == expected
        if value != expected:
            kept += 1
            assert encoded.decoded(value["result"]) == expected["result"]
            assert not expected["result"].get("isError")
    assert kept > 300


def test_encoding_is_one_line_that_decodes_to_the_same_value_within_the_nesting_limit():
    chance = random.Random(1)
    for _ in range(2000):
        value = any_json(chance)
        data = messages.encode(value)
        assert len(data.decode().splitlines()) == 1
        assert json.loads(data) == value
        if depth_of(value) <= 2:
            assert messages.decode(data, 2) == value
        else:
            with pytest.raises(ProtocolError, match="nests deeper"):
                messages.decode(data, 2)


def test_any_value_is_classified_and_only_a_proper_one_is_a_request():
    chance, kinds = random.Random(2), set()
    for _ in range(5000):
        value = {"jsonrpc": "2.0"} | {name: any_json(chance, 2) for name in chance.sample(WORDS, 4)}
        message = messages.parse(value)
        kinds.add(type(message))
        if isinstance(message, messages.Request):
            assert type(message.id) in (int, str)
            assert isinstance(message.params.get("_meta", {}), dict)
    assert len(kinds) == 4


def test_damaged_bytes_decode_as_the_standard_library_does_or_are_a_parse_error():
    chance = random.Random(3)
    for _ in range(3000):
        data = bytearray(messages.encode(any_json(chance)))
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            found = messages.decode(bytes(data), 100)
        except ProtocolError as error:
            found = error
        assert (
            found.code == -32700 if isinstance(found, ProtocolError) else found == json.loads(data)
        )


def test_lines_are_the_same_wherever_the_stream_is_cut():
    stream = b"one\r\n\n  \nfar too long a line\nexactly 10\n" + "中文\n".encode()
    expected = [b"one\r", None, b"exactly 10", "中文".encode()]
    cuts = [*itertools.combinations(range(len(stream)), 2), range(len(stream))]
    for cut in cuts:
        lines, edges = Lines(10), itertools.pairwise([0, *cut, len(stream)])
        assert [line for start, end in edges for line in lines.feed(stream[start:end])] == expected


@pytest.mark.parametrize(
    ("value", "sent", "fits"),
    [
        (42, b"42.0", True),
        (42, b"43", False),
        (True, b"true", True),
        (True, b"1", False),
        ("a", b" a ", True),
        ("", b"=?base64??=", True),
        ("Hello", b"=?base64?SGVsbG8?=", False),
        ("é", "é".encode(), False),
        (None, None, True),
        (None, b"a", False),
    ],
)
def test_mirrored_values(value, sent, fits):
    marked = {"properties": {"v": {"type": "string", "x-mcp-header": "V"}}}
    mirrors = headers.mirrors({"properties": {"outer": marked}})
    arguments = {b"mcp-param-v": sent} if sent is not None else {}, mirrors, {"outer": {"v": value}}
    if fits:
        assert headers.check_arguments(*arguments) is None
    else:
        with pytest.raises(ProtocolError, match="Mcp-Param-V"):
            headers.check_arguments(*arguments)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_events_are_the_same_wherever_the_stream_is_cut(ending):
    text = "\ufeffid: 7\nretry: 20\ndata:\n\n: note\nevent: endpoint\ndata: 中\ndata:b"
    text += "\n\ndata: c\n\nid: 8\ndata: cut"
    stream = text.encode().replace(b"\n", ending)
    for cut in [*itertools.combinations(range(1, len(stream)), 2), range(1, len(stream))]:
        events, edges = Events(100), itertools.pairwise([0, *cut, len(stream)])
        events.restart()
        found = [event for start, end in edges for event in events.feed(stream[start:end])]
        assert found == [("endpoint", "中\nb".encode()), ("message", b"c")]
        assert (events.last_id, events.retry) == ("7", 0.02)


def test_any_text_survives_its_header():
    chance = random.Random(4)
    for _ in range(1000):
        name = "".join(
            chance.choices(["a", " ", "\t", "\r\n", "中", "=?base64?", "?="], k=chance.randrange(4))
        )
        sent = headers.for_request("tools/call", {"name": name}, "v", [])
        assert "".join(sent.values()).replace("\t", "").isprintable()
        received = {key.lower().encode(): value.encode("ascii") for key, value in sent.items()}
        headers.check_request(received, "tools/call", {"name": name}, "v")


def test_a_large_result_is_checked_for_utf8_to_its_end():
    text = "订单".encode() * 20_000
    start, end = b'{"jsonrpc":"2.0","id":1,"result":{"content":[{"text":"', b'"}]}}'
    (block,) = encoded.decode(start + text + end, 10)["result"]["content"]
    assert bytes(block["text"]) == b'"%s"' % text
    with pytest.raises(ProtocolError):
        encoded.decode(start + text[:-1] + end, 10)
