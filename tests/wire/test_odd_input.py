"""Inputs that fuzzing found."""

import pyjson5
import pytest

from ferrule import SetupError
from ferrule.cli import arguments, jsonc
from ferrule.client import settings
from ferrule.transport.http import access, reply, request
from ferrule.wire import framing, headers
from ferrule.wire.errors import ProtocolError
from ferrule.wire.templates import Template


@pytest.mark.parametrize(
    "text", ['{//\r"":{}}', "{//\u2028}", "{\ufeff}", "{a:\ufeff{d:1},}", '{\ufeff"a":{"":""}}']
)
def test_a_member_is_set_among_unusual_spaces(text):
    expected = pyjson5.decode(text)
    expected.setdefault("a", {})["d"] = 2
    assert pyjson5.decode(jsonc.put(text, ["a", "d"], 2)) == expected


def test_a_mirrored_integer_is_compared_exactly():
    marked = [("Mcp-Param-A", ("a",))]
    headers.check_arguments({b"mcp-param-a": b"9007199254740993"}, marked, {"a": 2**53 + 1})
    headers.check_arguments({b"mcp-param-a": b"1" + b"0" * 500}, marked, {"a": 10**500})
    for sent, value in [(b"9007199254740993", 2**53), (b"1_0", 10)]:
        with pytest.raises(ProtocolError):
            headers.check_arguments({b"mcp-param-a": sent}, marked, {"a": value})


def test_a_tab_in_accept_is_a_space():
    assert reply._accepted(b"application/json,\ttext/event-stream") == (True, True)


@pytest.mark.parametrize(
    "host", [b"[::1]+", b"[::1]evil.test", b"localhost:evil.test", b"evil.test\\.example.com"]
)
def test_a_malformed_host_is_refused(host):
    with pytest.raises(request.Refusal):
        access.Access(["*.example.com"], []).check(host, None)


def test_odd_arguments_and_entries_give_a_value_or_a_clear_error():
    assert arguments.typed("a", "8\x1e", {"type": "integer"}, True) == 8
    with pytest.raises(SetupError, match="takes JSON"):
        arguments.parse(["a:=" + "[" * 50_000], {})
    assert settings.HostFile({"command": "x" * 300}).choose(None).argv == ["x" * 300]
    with pytest.raises(SetupError, match="NUL"):
        settings.HostFile({"command": "a", "cwd": "~\0"}).choose(None)


def test_a_line_end_does_not_count_toward_an_events_limit():
    events = framing.Events(8)
    events.restart()
    assert events.feed(b":" + b"x" * 22 + b"\r\n") == []


def test_a_template_that_would_backtrack_without_end_is_refused():
    with pytest.raises(ValueError, match="only one variable"):
        Template("a://{+b}/{+c}.txt")
