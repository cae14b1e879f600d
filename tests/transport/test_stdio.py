import json
import sys

from support.peers import MODERN, StdioPeer, initialize, modern, rpc, text, tool
from support.processes import DEMO, FERRULE, PATIENCE, SERVERS, run, serve_stdio

SAMPLE = [*FERRULE, "run", SERVERS / "sample.py"]


def exchange(*lines, argv=SAMPLE, **keywords):
    sent = "".join(line if isinstance(line, str) else json.dumps(line) + "\n" for line in lines)
    done = run(*argv, input=sent, **keywords)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_bad_lines_get_their_errors_and_the_next_request_works():
    replies, _ = exchange(
        '{"jsonrpc":"2.0","id"\n', {"a": 1}, rpc("no/such"), rpc("tools/list", id=2)
    )
    assert [one.get("error", {}).get("code") for one in replies] == [-32700, -32600, -32601, None]


def test_a_bom_crlf_blank_lines_and_no_last_newline():
    first, second = (json.dumps(rpc("ping", id=id)) for id in (1, 2))
    replies, _ = exchange(f"\ufeff{first}\r\n\r\n{second}")
    assert [one["id"] for one in replies] == [1, 2]


def test_prints_and_children_touch_neither_direction():
    calls = [rpc("tools/call", tool("noisy"), id) for id in range(1, 6)]
    replies, log = exchange(initialize(), *calls)
    assert sorted(one["id"] for one in replies) == list(range(6))
    for noise in ("printed on import", "printed by a tool", "to the descriptor", "child read ''"):
        assert noise in log.replace("child read\n", "child read ")


def test_a_buffered_print_before_run_stays_off_the_wire(tmp_path):
    script = tmp_path / "server.py"
    script.write_text("import ferrule\nprint('hello')\nferrule.Server('s').run()")
    replies, log = exchange(
        rpc("ping"), argv=[sys.executable, script], env={"PYTHONUNBUFFERED": ""}
    )
    assert (len(replies), log) == (1, "hello\n")


def test_both_eras_and_a_batch_share_the_channel():
    add = tool("add", a=5, b=3)
    replies, _ = exchange(
        initialize("2025-03-26"), [rpc("tools/call", add, 1)], modern("tools/call", add, 2)
    )
    (batch,) = (one for one in replies if isinstance(one, list))
    (new,) = (one for one in replies if one is not batch and one["id"] == 2)
    assert batch == [
        {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "8"}]}}
    ]
    assert new["result"]["resultType"] == "complete"


def test_the_end_of_input_ends_questions_and_listeners():
    listen = modern("subscriptions/listen", {"notifications": {}}, 2)
    replies, log = exchange(initialize(), rpc("tools/call", tool("plan"), 1), listen)
    results = {one["id"]: one["result"] for one in replies if "result" in one}
    assert "closed its end" in text(results[1])
    assert results[2]["_meta"] == {"io.modelcontextprotocol/subscriptionId": 2}
    assert "lifespan ended" in log


def test_sigterm_lets_a_waiting_question_finish():
    with serve_stdio(SERVERS / "sample.py") as process:
        peer = StdioPeer(process)
        peer.revision = MODERN
        listening = peer.listen()
        peer.revision = "legacy"

        def answer(method, params):
            process.stop()
            return {"action": "decline"}

        peer.answer = answer
        assert text(peer.call("plan")) == "decline"
        assert "result" in listening.result(PATIENCE)
        assert process.wait() == 0


def test_it_loads_no_http_crypto_or_terminal_code():
    argv = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "ferrule",
        "run",
        DEMO,
        "--transport",
        "stdio",
    ]
    replies, log = exchange(initialize(), rpc("tools/call", tool("add", a=1, b=2)), argv=argv)
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert len(replies) == 2
    assert "pydantic" in loaded
    assert not loaded & {"uvicorn", "aiohttp", "cryptography", "rich", "jsonschema", "watchfiles"}
