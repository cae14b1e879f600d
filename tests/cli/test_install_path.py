"""The PATH that `ferrule install` gives a server."""

import json
import os

from support.processes import DEMO, FERRULE, run


def install(target, file, *options):
    return run(*FERRULE, "install", "cursor", target, "--name", "n", "--file", file, *options)


def variables(file):
    return json.loads(file.read_bytes())["mcpServers"]["n"].get("env")


def test_a_path_that_was_given_is_not_dropped_without_force(tmp_path):
    file = tmp_path / "mcp.json"
    assert install(DEMO, file, "--env", "PATH=mine").returncode == 0
    assert "--force" in install(DEMO, file).stderr
    assert variables(file) == {"PATH": "mine"}


def test_a_table_in_capitals_also_needs_the_path(tmp_path):
    file, config = tmp_path / "mcp.json", tmp_path / "config.toml"
    config.write_text('Upstreams.a.command = "npx"')
    assert install(config, file).returncode == 0
    assert variables(file) == {"PATH": os.environ["PATH"]}
