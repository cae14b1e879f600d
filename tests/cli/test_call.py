import json
import os
import pty
import signal
import subprocess
import uuid

import pytest

from support.fake import TOOL, Fake, on
from support.peers import HttpPeer, text
from support.processes import DEMO, FERRULE, Process, run


def ferrule(*argv, **keywords):
    return run(*FERRULE, *argv, **keywords)


def test_list_for_people_and_for_scripts():
    shown = ferrule("list", DEMO).stdout
    assert "demo-mcp 1.0.0, protocol 2026-07-28" in shown
    assert "add(a: integer, b: integer)\n      Add two integers" in shown
    listed = json.loads(
        ferrule("list", DEMO / "server.py", "--json", "--revision", "2024-11-05").stdout
    )
    assert ([tool["name"] for tool in listed["tools"]], listed["revision"]) == (
        ["add", "echo"],
        "2024-11-05",
    )


def test_call_read_and_prompt(url, tmp_path):
    settings = tmp_path / "settings.json"
    settings.write_text(
        json.dumps({"mcpServers": {"a": {"url": url, "transport": "streamable_http"}}})
    )
    assert ferrule("call", settings, "add", "a=5", "b=03").stdout == "8\n"
    assert json.loads(ferrule("call", url, "add", "a=5", "b=3", "--json").stdout)[
        "structuredContent"
    ] == {"result": 8}
    assert "[image/png, 3 bytes" in ferrule("call", url, "media").stdout
    assert ferrule("read", url, "notes://today").stdout == "Sunny.\n"
    ferrule("read", url, "notes://today", "--out", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b"Sunny."
    assert ferrule("prompt", url, "review", "code=007").stdout.startswith(
        "[user]\nReview 007\n[assistant]"
    )


@pytest.mark.parametrize(
    ("words", "sent"),
    [
        (["code=007"], {"code": "007"}),
        (["code="], {"code": ""}),
        (["code=null"], {"code": None}),
        ([], {}),
        (['code:="null"', "name=null", "count=007"], {"code": "null", "name": "null", "count": 7}),
        (
            ["code=a=b", "ids=[1]", "on=no", "level=2", "free=1.5"],
            {"code": "a=b", "ids": [1], "on": False, "level": "2", "free": 1.5},
        ),
    ],
)
def test_values_are_typed_by_the_schema(words, sent):
    kinds = {
        "code": "string",
        "name": "string",
        "count": "integer",
        "ids": "array",
        "on": "boolean",
    }
    properties = {name: {"type": kind} for name, kind in kinds.items()} | {
        "level": {"$ref": "#/$defs/level"}
    }
    schema = {
        "type": "object",
        "properties": properties,
        "required": ["name"],
        "$defs": {"level": {"enum": ["2"]}},
    }
    with Fake(tools=[TOOL | {"inputSchema": schema}]) as fake:
        assert ferrule("call", fake.url, "hello", *words).returncode == 0
    assert [one.params["arguments"] for one in fake.requests if one.rpc == "tools/call"] == [sent]


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (["add", "a=1"], 1, "b: Field required"),
        (["ad"], 1, "Did you mean 'add'?"),
        (["add", "a=one"], 2, "a takes integer"),
        (["add", "a"], 2, "is not NAME=VALUE"),
        (["add", "-H", "Host: example.test"], 1, "HTTP 421"),
    ],
)
def test_failures_and_their_exit_status(url, words, status, complaint):
    done = ferrule("call", url, *words)
    assert (done.returncode, done.stdout) == (status, "")
    assert complaint in done.stderr
    assert json.loads(ferrule("call", url, *words, "--json").stdout).keys() & {"error", "isError"}


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_questions_are_asked_at_the_prompt(url, revision, tmp_path):
    argv = ["call", url, "refund", f"ledger={tmp_path}/ledger", "--revision", revision]
    done = ferrule(*argv, input="maybe\ny\ncheque\ncash\n")
    assert done.stdout == "25.00 by cash\n"
    assert "Refund 12.50?" in done.stderr
    assert "Choose from card, cash" in done.stderr
    assert "cancelled" in ferrule(*argv).stderr


def test_a_terminal_gets_a_progress_bar(url):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        [*FERRULE, "call", url, "report"], stdout=subprocess.PIPE, stderr=theirs, env=env
    ) as child:
        assert child.communicate(timeout=30)[0] == b"reported\n"
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert "100%" in shown
    assert '[warning] {"rows": 2}' in shown


def test_ctrl_c_cancels_the_call(url):
    flag = uuid.uuid4().hex
    with Process(
        *FERRULE, "call", url, "hang", f"flag={flag}", "--revision", "2025-11-25"
    ) as process:
        process.logged("progress 0")
        process.popen.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert text(HttpPeer(url).call("await_flag", name=flag)) == "true"


def test_a_servers_text_cannot_steer_the_terminal():
    nasty = "中\x1b[2J\x9b\r[bold]"
    reply = {"result": {"content": [{"type": "text", "text": nasty}]}}
    with Fake(on("tools/call", reply), tools=[TOOL | {"description": nasty}]) as fake:
        assert ferrule("call", fake.url, "hello").stdout == "中\\x1b[2J\\x9b\\r[bold]\n"
        listing = ferrule("list", fake.url).stdout
        assert "中\\x1b[2J" in listing
        assert "\x1b" not in listing
        as_json = ferrule("call", fake.url, "hello", "--json").stdout
    assert ("\x9b" in as_json, json.loads(as_json)) == (False, reply["result"])
