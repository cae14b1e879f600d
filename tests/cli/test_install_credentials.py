"""`ferrule install` with --token and -H."""

import json

import pytest

from support.processes import DEMO, FERRULE, is_private, run

URL = "https://mcp.example.test/mcp"


@pytest.mark.parametrize(
    ("host", "key", "kind", "variable"),
    [
        ("claude-code", "mcpServers", {"type": "http"}, "${TEAM}"),
        ("cursor", "mcpServers", {}, "${env:TEAM}"),
        ("vscode", "servers", {"type": "http"}, "${env:TEAM}"),
    ],
)
def test_headers_are_written_as_the_host_wants_them(tmp_path, host, key, kind, variable):
    (file := tmp_path / "mcp.json").write_text("{}")
    file.chmod(0o664)
    options = "--token", "hunter2", "-H", "X-Team: ${TEAM}", "--header", "X-Time: 12:00"
    done = run(*FERRULE, "install", host, URL, "--name", "n", "--file", file, *options)
    headers = {"Authorization": "Bearer hunter2", "X-Team": variable, "X-Time": "12:00"}
    assert json.loads(file.read_text()) == {key: {"n": {**kind, "url": URL, "headers": headers}}}
    assert is_private(file)
    assert "hunter2" not in done.stdout + done.stderr


def test_a_secret_in_a_projects_file_gets_a_warning(tmp_path):
    for token, warns in [("${TOKEN}", False), ("hunter2", True)]:
        options = "--project", "--force", "--token", token
        done = run(*FERRULE, "install", "cursor", URL, *options, cwd=tmp_path)
        assert (done.returncode, "version control" in done.stderr) == (0, warns)


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ([DEMO, "--token", "hunter2"], "use --env"),
        ([URL, "--token", ""], "not empty"),
        ([URL, "--token", "Bearer hunter2"], "the token alone"),
        ([URL, "--token", "x", "-H", "authorization: hunter2"], "not both"),
        ([URL, "-H", "Authorization Bearer hunter2:"], "one ASCII word"),
        ([URL, "-H", "X-Key: hunter2\r\nX-Other: 1"], "one line"),
    ],
)
def test_credentials_that_would_not_work_are_refused_and_not_shown(tmp_path, words, problem):
    done = run(*FERRULE, "install", "cursor", *words, "--file", tmp_path / "mcp.json")
    assert (done.returncode, problem in done.stderr, "hunter2" in done.stderr) == (2, True, False)
    assert list(tmp_path.iterdir()) == []
