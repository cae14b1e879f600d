"""Saving calls: secrets, targets, and edits by hand."""

import json

import pytest

from ferrule import SetupError, TransportError
from ferrule.cli.client_options import resolve
from ferrule.client.targets import Command, Remote
from ferrule.replay import file, secrets, targets
from ferrule.replay.call_secrets import CallSecrets
from ferrule.replay.suite import Request, Suite, Verdict, needs_consent

REPLY = {"result": {"content": []}}


def call(**arguments):
    return Request("tools/call", {"name": "tool", "arguments": arguments})


def test_no_secret_is_saved_and_each_comes_back_from_its_variable(tmp_path, monkeypatch):
    target = Command(["x", "--token", "secret-01"], {"GITHUB_PAT": "secret-02"})
    suite = Suite(tmp_path / "a.json", secrets.of_connection(target, "secret-03"))
    request = call(
        密码="secret-04",
        rows=[{"credentials": {"user": "secret-05"}}],
        dsn="postgres://me:secret-06@db/shop",
        body='{"api_key": "secret-07"}',
        private_key="secret-08\nsecret-09",
        page_token=None,
        plain="${HOME}",
    )
    request.answers = [{"action": "accept", "content": {"password": "secret-10"}}]
    echo = "secret-01 secret-02 secret-03 secret-04 secret-05 secret-08\nsecret-09 secret-10"
    data = {"text": '{"token": "secret-11"}', "link": "https://a/?page=2&sig=secret-12"}
    names = suite.save("登录", request, {"result": {"echo": echo, "data": data}})
    saved = suite.path.read_text("utf-8")
    assert "secret-" not in saved
    assert "page=2" in saved
    assert names[0] == "REPLAY_DENGLU_MIMA"

    stored = suite.read().calls["登录"]
    assert suite.request("登录", stored)[0] == request
    with pytest.raises(SetupError, match="Set the environment variable REPLAY_DENGLU_MIMA"):
        Suite(suite.path).request("登录", stored)
    for name in names:
        monkeypatch.setenv(name, suite._remembered[name])
    assert Suite(suite.path).request("登录", stored)[0] == request


def test_calls_whose_names_look_alike_keep_their_own_secrets(tmp_path):
    suite = Suite(tmp_path / "a.json")
    suite.save("log in", call(password="right"), REPLY)
    suite.save("log in!", call(password="wrong"), REPLY)
    sent = [suite.request(*one)[0] for one in suite.read().calls.items()]
    assert sent == [call(password="right"), call(password="wrong")]


def test_what_a_variable_gave_is_not_saved_with_a_copy_of_the_call(tmp_path, monkeypatch):
    monkeypatch.setenv("CARD", "6222-0001")
    suite = Suite(tmp_path / "a.json")
    request, _ = suite.request("pay", file.SavedCall(tool="pay", arguments={"n": {"$env": "CARD"}}))
    suite.save("copy", request, {"result": {"paid with": "6222-0001"}})
    assert "6222" not in suite.path.read_text()


async def test_an_error_shows_no_part_of_a_secret(tmp_path):
    known = ["key-" + "1234567890"[:length] for length in range(1, 11)] + ["line-one\nline-two"]
    suite = Suite(tmp_path / "a.json", known)
    suite.save("one", call(), REPLY)

    async def send(request):
        raise TransportError("Refused key-1234567890 and line-two.")

    verdict = await suite.run(suite.read(), "one", send)
    assert verdict.reason == "Refused [redacted] and [redacted]."


def test_a_saved_call_and_a_copied_call_agree_on_what_is_secret():
    plain = {"credentials": {}, "cookie": [], "token": "", "secret": False, "ids": [0, "a"]}
    sent = plain | {"rows": [{"password": 0}], "dsn": "mysql://me:pw@db"}
    assert secrets.to_variables(sent, "a", (), {}) == plain | {
        "rows": [{"password": {"$env": "REPLAY_A_ROWS_0_PASSWORD", "json": True}}],
        "dsn": {"$env": "REPLAY_A_DSN"},
    }
    assert CallSecrets(()).arguments(sent) == plain | {
        "rows": [{"password": "<password>"}],
        "dsn": "mysql://<secret>@db",
    }


def test_an_empty_file_has_no_calls_yet(tmp_path):
    suite = Suite(tmp_path / "a.json")
    suite.path.write_bytes(b"\xef\xbb\xbf\r\n")
    suite.save("one", call(), REPLY)
    assert list(suite.read().calls) == ["one"]


@pytest.mark.parametrize("text", ['// Orders\n{"version": 1}', '{"version": 1,}'])
def test_a_comment_or_a_trailing_comma_is_named_as_the_cause(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(SetupError, match=r"not valid JSON.*line 1.*no comments and no trailing"):
        file.read(tmp_path / "a.json")


def test_an_edit_by_hand_is_kept_and_a_damaged_file_is_left_alone(tmp_path):
    suite = Suite(tmp_path / "a.json")
    suite.save("one", call(a=1), REPLY)
    verdict = Verdict("one", suite.read().calls["one"], "differs", {"error": {"code": 1}})
    suite.path.write_text(suite.path.read_text().replace('"a": 1', '"a": 2'))
    suite.path.chmod(0o600)
    suite.save("two", call(), REPLY)
    assert suite.read().calls["one"].arguments == {"a": 2}
    assert suite.path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(SetupError, match="was edited after it ran"):
        suite.accept([verdict])
    with pytest.raises(SetupError, match="already has a call 'two'"):
        suite.save("two", call(), REPLY)
    with pytest.raises(SetupError, match="just changed"), file.editing(suite.path):
        suite.path.write_text("<<<<<<< HEAD")
    with pytest.raises(SetupError, match="line 1"):
        suite.save("three", call(), REPLY)
    assert suite.path.read_text() == "<<<<<<< HEAD"


@pytest.mark.parametrize(
    ("typed", "saved", "default"),
    [
        ("src/shop.py", {"path": "../src/shop.py", "cwd": ".."}, "shop"),
        ("src/shop:server", {"path": "../src/shop:server", "cwd": ".."}, "shop-server"),
        ("http://127.0.0.1:9/mcp?a=1", {"url": "http://127.0.0.1:9/mcp?a=1"}, "127.0.0.1-9"),
        ("node {}/src/a.js", {"command": ["node", "./src/a.js"], "cwd": ".."}, "a"),
    ],
)
def test_a_target_is_relative_to_the_file(tmp_path, monkeypatch, typed, saved, default):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/shop.py").write_text("import ferrule")
    typed = typed.format(tmp_path)
    found, path = resolve(typed), tmp_path / "tests/a.json"
    Suite(path, target=targets.record(typed, None, found, path)).save("a", call(), REPLY)
    assert json.loads(path.read_text())["target"] == saved
    assert targets.default_file(typed, None, found) == tmp_path / f"{default}.calls.json"
    monkeypatch.chdir("/")
    restored = targets.restore(file.read(path).target, path)
    if "url" in saved:
        assert restored == Remote(typed)
    else:
        assert restored == Command(saved.get("command", found.argv), cwd=str(tmp_path))


@pytest.mark.parametrize(
    "typed",
    [
        "http://me:s3cr@127.0.0.1:9/mcp",
        "http://127.0.0.1:9/mcp?key=s3cr",
        "prog --api-key s3cr",
        "prog --password=s3cr",
        "env GITHUB_PAT=s3cr prog",
        "docker run -e GITHUB_PAT=s3cr image",
        "prog --header 'X-Key: s3cr'",
        "prog postgres://me:s3cr@db/shop",
        "prog '--header=Authorization: Bearer s3cr'",
        "prog -H 'X-Signature: s3cr'",
        "docker run --env=API_KEY=s3cr image",
        "uvx --from git+https://s3cr@example.com/shop.git shop",
        "prog --basic-auth s3cr",
        "prog '--header=X-Signature: s3cr'",
        "docker run --env=GITHUB_PAT=s3cr image",
    ],
)
def test_a_targets_secret_becomes_a_variable(tmp_path, typed):
    saved = targets.record(typed, None, resolve(typed), tmp_path / "a.json")
    assert "s3cr" not in f"{saved} {targets.default_file(typed, None, resolve(typed))}"
    with pytest.raises(SetupError, match="Set the environment variable REPLAY_"):
        targets.restore(saved, tmp_path / "a.json")


def test_only_a_tool_that_is_listed_as_read_only_needs_no_consent():
    hints = {"a": {"readOnlyHint": True}, "b": {"readOnlyHint": "yes"}, "c": None}
    tools = [7, *({"name": name, "annotations": one} for name, one in hints.items())]
    asked = [name for name in "abcd" if needs_consent("tools/call", {"name": name}, tools)]
    assert asked == ["b", "c", "d"]
