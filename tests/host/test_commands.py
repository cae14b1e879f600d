import json
import os
import shutil
import sys
import threading

import pexpect
import pytest

from support.model import Model, calls, chunk, refuses, reports, says
from support.processes import DEMO, FERRULE, PATIENCE, ROOT, SERVERS, run, serve_http

pytestmark = pytest.mark.slow

ADD = calls(("demo_add", {"a": 5, "b": 3}))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """A copy of the demo's folder, whose settings name a running demo."""
    folder = shutil.copytree(DEMO, tmp_path_factory.mktemp("host") / "demo")
    with serve_http(DEMO) as process:
        text = (folder / "settings.json").read_text()
        (folder / "settings.json").write_text(
            text.replace("http://127.0.0.1:8000/mcp", process.url)
        )
        yield folder


def ferrule(model, *arguments, **options):
    return run(*FERRULE, *arguments, env={"OPENAI_BASE_URL": model.url}, **options)


@pytest.mark.parametrize("approval", ["--yes", "--allow=demo_*", "--allow=add"])
def test_the_model_calls_add_and_answers(demo, approval):
    with Model(ADD, reports) as model:
        done = ferrule(
            model, "chat", "--servers", demo / "settings.json", approval, "帮我算 5 加 3"
        )
    assert (done.returncode, done.stdout) == (0, "8\n")
    assert done.stderr == '-> demo_add {"a": 5, "b": 3}\n<- demo_add: 8\n'
    page = (ROOT / "docs/host.md").read_text("utf-8")
    assert all(line in page for line in done.stderr.splitlines())


def test_with_no_terminal_and_no_approval_a_tool_is_refused(demo):
    with Model(ADD, reports) as model:
        done = ferrule(
            model, "chat", "--servers", demo / "settings.json", "--allow=echo", input="y\n"
        )
    assert ("did not approve" in done.stdout, "--allow demo_add" in done.stderr) == (True, True)


def test_a_models_fault_exits_with_1_and_its_words_do_not_steer_the_terminal(demo):
    with Model(says("\x1b[2J"), refuses(401, "No.")) as model:
        argv = "chat", "--servers", demo / "settings.json", "Hi"
        assert ferrule(model, *argv).stdout == "\\x1b[2J\n"
        done = ferrule(model, *argv)
    assert (done.returncode, done.stderr.endswith("Set OPENAI_API_KEY.\n")) == (1, True)


def test_the_example(demo):
    with Model(ADD, reports) as model:
        assert (
            run(sys.executable, demo / "host.py", env={"OPENAI_BASE_URL": model.url}).stdout
            == "8\n"
        )


def test_an_interactive_chat_in_a_terminal(tmp_path):
    released = threading.Event()

    def stalls(request):
        yield chunk({"content": "Thinking"})
        released.wait(PATIENCE)

    add, refund = (
        ("server_add", {"a": 40, "b": 2}),
        ("server_refund", {"ledger": str(tmp_path / "l")}),
    )
    script = [calls(add), reports, calls(add), stalls, calls(add), reports, calls(add), reports]
    with Model(*script, calls(refund), reports) as model:
        env = os.environ | {
            "OPENAI_BASE_URL": model.url,
            "TERM": "xterm",
            "PROMPT_TOOLKIT_NO_CPR": "1",
        }
        argv = [*FERRULE[1:], "chat", "--servers", str(SERVERS / "sample.py")]
        with pexpect.spawn(
            FERRULE[0], argv, env=env, encoding="utf-8", timeout=PATIENCE, dimensions=(24, 300)
        ) as chat:

            def after(shown, keys):
                chat.expect_exact(shown)
                chat.expect_exact("\x1b[?2004h")  # A prompt has begun to read keys.
                chat.send(keys)

            after("Ctrl-D", "算算\x1b[D一\r")
            after("-> server_add", "n\r")
            after("did not run.\r\n", "\x1b[A\r")
            after("-> server_add", "\x03")
            after("Cancelled.", "stall\r")
            chat.expect_exact("Thinking")
            chat.sendintr()
            after("Cancelled.", "again\r")
            after("-> server_add", "a\r")
            after("\n42\r\n", "once more\r")
            after("\n42\r\n", "refund\r")
            after("-> server_refund", "y\r")
            after("server asks: Refund 12.50?", "y\r")
            after("server asks: How?", "card\r")
            after("\n25.00 by card\r\n", "\x04")
            chat.expect(pexpect.EOF)
        released.set()
    assert chat.exitstatus == 0
    asked = [one["content"] for one in model.asked[-1]["messages"] if one["role"] == "user"]
    assert asked == ["算一算", "算一算", "again", "once more", "refund"]


def test_keys_typed_ahead_approve_nothing_and_prompts_stay_out_of_stdout(demo, tmp_path):
    typed = threading.Event()
    with Model(lambda request: typed.wait(PATIENCE) and ADD, reports) as model:
        env = os.environ | {
            "OPENAI_BASE_URL": model.url,
            "TERM": "xterm",
            "PROMPT_TOOLKIT_NO_CPR": "1",
        }
        argv = [
            "-c",
            f'"$@" > {tmp_path}/out',
            "sh",
            *FERRULE,
            "chat",
            "--servers",
            f"{demo}/settings.json",
            "?",
        ]
        with pexpect.spawn("sh", argv, env=env, encoding="utf-8", timeout=PATIENCE) as chat:
            chat.sendline("always")
            chat.expect_exact("always")
            typed.set()
            chat.expect_exact("[n]o")
            chat.send("n\r")
            chat.expect(pexpect.EOF)
    assert (
        tmp_path / "out"
    ).read_text() == "Error: The user did not approve this call, so it did not run.\n"


def test_eval_reports_each_choice_and_runs_no_tool(tmp_path):
    ledger = str(tmp_path / "ledger")
    cases = [
        (
            f"tool = 'refund'\narguments.ledger = '{ledger}'",
            calls(("server_refund", {"ledger": ledger})),
        ),
        ("tool = 'echo'\narguments.times = 1", calls(("server_echo", {"text": "a"}))),
        ("tool = ''", says("Paris")),
        ("tool = 'add'\narguments.a = 1", calls(("server_add", {"a": True}))),
        ("tool = 'add'", calls(("server_add", "{"))),
        ("tool = 'add'", calls(("server_add", {}), ("server_echo", {}))),
        ("tool = 'add'\narguments.a = 2026-01-01", says("Eight")),
    ]
    text = "".join(f"[[cases]]\nprompt = '问 ${{UNSET}}'\n{case}\n" for case, _ in cases)
    (file := tmp_path / "cases.toml").write_text(text, "utf-8")
    with Model(*(reply for _, reply in cases)) as model:
        done = ferrule(model, "eval", file, "--servers", SERVERS / "sample.py", "--json")
    found = [(case["right_tool"], case["passed"]) for case in json.loads(done.stdout)["cases"]]
    assert found == [(True, True)] * 3 + [(True, False)] * 2 + [(False, False)] * 2
    assert (done.returncode, os.path.exists(ledger)) == (1, False)


def test_eval_of_the_demo_and_of_cases_that_cannot_pass(demo):
    with Model(ADD, says("Paris")) as model:
        done = ferrule(model, "eval", demo / "cases.toml")
        assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "2 of 2 passed")
        good = (demo / "cases.toml").read_text("utf-8")
        for wrong, right in [("ad", "add"), ("argumnts", "arguments"), ("aa =", "a =")]:
            (demo / "wrong.toml").write_text(good.replace(right, wrong), "utf-8")
            done = ferrule(model, "eval", demo / "wrong.toml")
            assert (done.returncode, "add" in done.stderr or "Did you mean" in done.stderr) == (
                2,
                True,
            )
    assert len(model.asked) == 2
