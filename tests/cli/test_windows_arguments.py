"""What Windows would do to a command line. Each test pretends to be there, so all run anywhere."""

import json
import sys

import pytest
from click.testing import CliRunner

from ferrule.cli.install import install_command
from ferrule.core import files

from support.processes import run

MAIN_ON_WINDOWS = """
import os, types, click.core
from ferrule.cli.main import main

click.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
main()
"""


def test_a_variable_in_an_argument_is_not_expanded(tmp_path):
    file = tmp_path / "mcp.json"
    words = "install", "claude-code", "https://mcp.example.test/mcp", "--name", "n", "--file", file
    secret = {"TOKEN": "hunter2"}
    done = run(sys.executable, "-c", MAIN_ON_WINDOWS, *words, "--token", "${TOKEN}", env=secret)
    assert done.returncode == 0, done.stderr
    entry = json.loads(file.read_bytes())["mcpServers"]["n"]
    assert entry["headers"] == {"Authorization": "Bearer ${TOKEN}"}


@pytest.mark.parametrize("word", ["https://a.test/?a=1&key=hunter2", "server@^1.2", "a|b", "a>b"])
def test_a_batch_file_is_not_installed_with_what_cmd_reads_as_code(tmp_path, monkeypatch, word):
    monkeypatch.setattr(files, "is_batch_file", lambda program: True)
    file = tmp_path / "mcp.json"
    options = ["--name", "n", "--file", str(file)]
    done = CliRunner().invoke(install_command, ["cursor", f'"{sys.executable}" {word}', *options])
    assert "batch file" in str(done.exception)
    assert "hunter2" not in str(done.exception)
    assert not file.exists()
