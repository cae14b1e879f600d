"""A large result is passed on without being decoded, and nobody can tell."""

import json

import pytest

from ferrule.wire import encoded
from ferrule.wire.errors import ProtocolError

from support.peers import LEGACY, MODERN, HttpPeer, text
from support.processes import FERRULE, SERVERS, serve_http

BULKY = f"{SERVERS}/bulky.py:server"


@pytest.fixture(scope="module")
def upstream():
    with serve_http(BULKY) as process:
        yield process.url


def test_each_revision_gets_what_the_upstream_would_give_it(gateway, upstream, tmp_path):
    url = gateway("audit.path = 'audit.jsonl'", a=upstream, b=[*FERRULE, "run", BULKY]).url
    for revision in (MODERN, LEGACY, "2025-03-26"):
        with HttpPeer(upstream, revision) as direct, HttpPeer(url, revision) as peer:
            expected = direct.call("rows", count=5000)
            for name in ("a_rows", "b_rows"):
                assert peer.call(name, count=5000) | {"_meta": 0} == expected | {"_meta": 0}
    assert HttpPeer(url, MODERN).call("a_refuse")["isError"]
    HttpPeer(url, MODERN).result("tools/list")  # The audit line is written before this is read.
    last = json.loads((tmp_path / "audit.jsonl").read_text("utf-8").splitlines()[-1])
    assert "No stock." in last["reason"]


def test_the_authors_middleware_reads_plain_values(gateway, upstream):
    url = gateway(f"server.app = '{SERVERS}/bulky.py:reader'", a=upstream).url
    assert text(HttpPeer(url, MODERN).call("a_rows", count=5000)).endswith("} (5000 rows)")


@pytest.mark.parametrize("number", ["1e999", "9" * 5000], ids=["float", "integer"])
def test_a_number_that_is_too_large_to_read_is_a_clear_error(number):
    result = f'{{"content": [], "structuredContent": {{"a": {number}}}}}'
    data = f'{{"jsonrpc": "2.0", "id": 1, "result": {result}}}'.ljust(20_000).encode()
    with pytest.raises(ProtocolError, match="result cannot be read"):
        encoded.decoded(encoded.decode(data, 64)["result"])
