"""`ferrule replay`, against real servers."""

import json
import shutil
import sys

import pexpect
import pytest

from support.pages import blocks
from support.processes import FERRULE, ROOT, SERVERS, run, serve_http

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "项目"
    folder.mkdir()
    shutil.copy(SERVERS / "kept.py", folder)
    set_state(folder, total=1)
    return folder


def set_state(project, **state):
    (project / "state.json").write_text(json.dumps(state))


def write(project, calls, **more):
    listed = [{"name": name, **call} for name, call in calls.items()]
    document = {"version": 1, "target": {"path": "kept.py"}, "calls": listed, **more}
    (project / "calls.json").write_text(json.dumps(document))


def replay(project, *options, **keywords):
    return run(*FERRULE, "replay", project / "calls.json", *options, **keywords)


def statuses(done):
    return {call["name"]: call["status"] for call in json.loads(done.stdout)["calls"]}


def test_accept_pass_differ_and_ignore_in_another_checkout(project, tmp_path):
    lines = [f"第 {number} 行" for number in range(50)]
    set_state(project, total=1, notes="\n".join(lines))
    calls = {
        "报表": {"tool": "stamped", "ignore": ["request_id"]},
        "notes": {"resource": "notes://notes"},
        "missing": {"resource": "notes://none"},
        "picture": {"tool": "picture"},
        "review": {"prompt": "review", "arguments": {"lines": "3"}},
        "greet": {"tool": "greet", "answers": [{"action": "accept", "content": {"value": "张"}}]},
    }
    write(project, calls)
    assert set(statuses(replay(project, "--accept", "--json")).values()) == {"accepted"}
    saved = (project / "calls.json").read_text("utf-8")
    assert '"第 7 行",\n' in saved
    assert "你好, 张" in saved
    assert len(saved) < 8000

    moved = project.rename(tmp_path / "other")
    done = replay(moved, "--accept", "--revision", "2025-11-25")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "passed: 6"), done
    assert (moved / "calls.json").read_text("utf-8") == saved

    lines[20] = "\x1b[2Jchanged"
    set_state(moved, total=True, notes="\n".join(lines))
    done = replay(moved, "报表", "notes", "picture", "--ignore", "structuredContent.notes")
    assert done.returncode == 1
    assert done.stdout.startswith(
        "differs  报表\n  structuredContent.total\n    - 1\n    + true\n"
        "differs  notes\n  contents[0].text\n    ...\n      第 18 行\n      第 19 行\n"
        "    - 第 20 行\n    + \\x1b[2Jchanged\n      第 21 行\n      第 22 行\n    ...\n"
        "differs  picture\n  content[0].data\n"
    ), done.stdout


def test_a_tool_that_is_not_read_only_needs_a_yes(project):
    write(project, {"add": {"tool": "append", "arguments": {"text": "x"}}})
    done = replay(project, "--accept", input="y\n")
    assert (done.returncode, "add --yes" in done.stdout) == (1, True)
    assert not (project / "log.txt").exists()
    assert replay(project, "--accept", "--yes").returncode == 0
    for answer, status, runs in [("", 1, 1), ("y", 0, 2)]:
        child = pexpect.spawn(FERRULE[0], [*FERRULE[1:], "replay", str(project / "calls.json")])
        child.expect_exact('Run it with {"text": "x"}? [y/N]')
        child.sendline(answer)
        child.expect(pexpect.EOF)
        child.close()
        assert (child.exitstatus, (project / "log.txt").read_text()) == (status, "x\n" * runs)


def test_a_secret_comes_from_the_environment_and_is_never_saved(project):
    arguments = {"user": "li", "password": {"$env": "MY_WORD"}}
    add = {"tool": "append", "arguments": {"text": "x"}}
    write(project, {"add": add, "in": {"tool": "log_in", "arguments": arguments}})
    done = replay(project, "--yes", "--json")
    assert done.returncode == 2
    assert "environment variable MY_WORD" in json.loads(done.stdout)["error"]["message"]
    assert not (project / "log.txt").exists()
    assert replay(project, "in", "--accept", env={"MY_WORD": "hunter2"}).returncode == 0
    saved = json.loads((project / "calls.json").read_text())["calls"][1]
    assert saved["arguments"] == arguments
    assert saved["result"]["structuredContent"] == {
        "text": "li gave 7: [redacted]",
        "token": "[redacted]",
    }
    assert "hunter2" not in str(saved)


def test_a_question_with_no_saved_answer_cannot_be_accepted(project):
    answer = {"sample": {"content": {"type": "text", "text": "yes"}}}
    summary = {"tool": "summarize", "answers": [answer]}
    write(project, {"greet": {"tool": "greet"}, "summary": summary})
    done = replay(project, "--accept", "--json")
    assert (done.returncode, statuses(done)) == (1, {"greet": "error", "summary": "accepted"})
    assert "'Your name?', and no answer is saved" in done.stdout
    assert "The model said yes" in (project / "calls.json").read_text()


def test_a_command_as_the_target_and_another_target(project):
    command = [sys.executable, "-m", "ferrule", "run", "kept.py", "--transport", "stdio"]
    write(project, {"report": {"tool": "report"}}, target={"command": command})
    assert replay(project, "--accept").returncode == 0
    with serve_http(project / "kept.py", cwd=project) as process:
        set_state(project, total=2)
        done = replay(project, "--json", "--target", process.url)
    assert json.loads(done.stdout)["calls"][0]["differences"] == [
        {"path": "structuredContent.total", "expected": 1, "actual": 2}
    ]
    assert replay(project, "--target", process.url).returncode == 1


@pytest.mark.parametrize(
    ("calls", "options", "message"),
    [
        ({}, [], "has no calls"),
        ({"report": {"tool": "report"}}, ["reprot"], "Did you mean 'report'"),
        ({"report": {"tool": "report"}}, ["--ignore", "a~("], "not a regular expression"),
    ],
)
def test_wrong_usage(project, calls, options, message):
    write(project, calls)
    done = replay(project, *options)
    assert (done.returncode, message in done.stderr) == (2, True), done


def test_the_page_shows_the_example_and_what_a_change_prints(tmp_path):
    shown = dict(blocks(ROOT / "docs/replay.md"))
    folder = shutil.copytree(ROOT / "examples/orders", tmp_path / "orders")
    calls = folder / "orders.calls.json"
    whole, part = json.loads(calls.read_text("utf-8")), json.loads(shown["json"])
    assert part == whole | {"calls": [whole["calls"][1]]}
    source = folder / "server.py"
    source.write_text(source.read_text("utf-8").replace("12.50", "13.00"), "utf-8")
    assert run(*FERRULE, "replay", calls, "open orders").stdout == shown["text"]


@pytest.mark.parametrize(
    "ending",
    [
        "raise SystemExit(f'Refused {key}')",
        "@server.tool\ndef fail(pin):\n raise KeyError(f'Refused {key} {pin}')\nserver.run()",
    ],
)
def test_a_servers_stderr_is_printed_without_secrets(project, ending):
    start = "import os, ferrule\nserver, key = ferrule.Server('a'), os.environ['SHOP']\n"
    (project / "failing.py").write_text(start + ending)
    entry = {"command": sys.executable, "args": ["failing.py"], "env": {"SHOP": "sk-SECRET-01"}}
    (project / "hosts.json").write_text(json.dumps({"mcpServers": {"a": entry}}))
    call = {"tool": "fail", "arguments": {"pin": {"$env": "PIN"}}}
    write(project, {"fail": call}, target={"path": "hosts.json"})
    done = replay(project, "--yes", env={"PIN": "SECRET2"})
    assert "Refused [redacted]" in done.stderr
    assert "SECRET" not in done.stdout + done.stderr


def test_a_server_that_asks_for_roots_gets_none_as_from_a_new_inspector(project):
    write(project, {"folders": {"tool": "folders", "result": {"content": []}}})
    done = replay(project, "--accept", "--json")
    saved = json.loads((project / "calls.json").read_text())["calls"][0]
    assert (done.returncode, saved["result"]["content"][0]["text"]) == (0, "0 roots")
