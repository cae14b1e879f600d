"""trace, new and install."""

import json
import os
import random
import shlex
import subprocess
import sys

import pyjson5
import pytest

from ferrule import Client
from ferrule.cli import jsonc

from support.processes import DEMO, FERRULE, PATIENCE, SERVERS, home_variables, is_private, run

pytestmark = pytest.mark.slow


async def test_trace_records_both_directions_for_a_real_client(tmp_path):
    out = tmp_path / "trace.jsonl"
    async with Client(
        [*FERRULE, "trace", "--out", out, "--", *FERRULE, "run", SERVERS / "sample.py"]
    ) as client:
        assert (
            "hunter2"
            not in (
                await client.call_tool("echo", {"text": "你好", "password": "hunter2"}, check=False)
            ).text
        )
    records = [json.loads(line) for line in out.read_text("utf-8").splitlines()]
    *_, request, reply = (one for one in records if "message" in one)
    assert (request["from"], request["message"]["params"]["arguments"]) == (
        "client",
        {"text": "你好", "password": "[redacted]"},
    )
    assert (reply["from"], reply["elapsed_ms"] >= 0) == ("server", True)
    assert "printed on import" in "".join(one.get("stderr", "") for one in records)
    assert (records[-1]["exit"], is_private(out)) == (0, True)


def test_trace_changes_no_byte_and_passes_the_exit_status():
    sent = b'junk\n\n{"a":  1}\r\n\x1a\nno end'
    copy = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.exit(5)"
    argv = [*FERRULE, "trace", "--", sys.executable, "-c", copy]
    done = subprocess.run(argv, input=sent, capture_output=True, timeout=PATIENCE)
    assert (done.stdout, done.returncode) == (sent, 5)
    records = [json.loads(line) for line in done.stderr.splitlines()]
    assert [one.get("text") for one in records if one["from"] == "client"] == [
        "junk",
        None,
        "\x1a",
        "no end",
    ]


def test_a_new_project_passes_its_test_and_the_doctor(tmp_path):
    folder = tmp_path / "订单 server"
    assert run(*FERRULE, "new", folder).returncode == 0
    assert "2 passed" in run(sys.executable, "-m", "pytest", cwd=folder).stdout
    assert "Faults: 0. Advice: 0." in run(*FERRULE, "doctor", ".", cwd=folder).stdout
    (folder / "server.py").write_text("mine")
    assert run(*FERRULE, "new", folder).returncode == 2
    assert (folder / "server.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("argv", "file"),
    [
        (["claude-desktop"], "Claude/claude_desktop_config.json"),
        (["claude-code"], ".claude.json"),
        (["cursor"], ".cursor/mcp.json"),
        (["vscode"], "Code/User/mcp.json"),
        (["vscode", "--project"], ".vscode/mcp.json"),
    ],
)
async def test_an_installed_server_starts(tmp_path, argv, file):
    env = home_variables(tmp_path) | {"CLAUDE_CONFIG_DIR": ""}
    assert run(*FERRULE, "install", *argv, DEMO, env=env, cwd=tmp_path).returncode == 0
    assert list(json.loads((tmp_path / file).read_text())) == [
        "servers" if "vscode" in argv else "mcpServers"
    ]
    async with Client(tmp_path / file, server="demo") as client:
        assert (await client.call_tool("add", {"a": 5, "b": 3})).data == 8


@pytest.mark.posix
def test_install_loses_nothing(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "mcp.json"
    head, tail = (
        '\ufeff{\r\n\t// 我的 "mcpServers": {\r\n\t"mcpServers": {',
        '\r\n\t\t"old": {"url": "x//y"}, /* } */\r\n\t},\r\n}',
    )
    real.write_bytes((head + tail).encode())
    real.chmod(0o640)
    link.symlink_to(real)

    def install(*options):
        return run(
            *FERRULE, "install", "cursor", "http://127.0.0.1:1/mcp", "--file", link, *options
        )

    assert [install("--name", "new").returncode for _ in range(2)] == [0, 0]
    added = '\r\n\t\t"new": {\r\n\t\t\t"url": "http://127.0.0.1:1/mcp"\r\n\t\t},'
    assert real.read_bytes().decode() == head + added + tail
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert "--force" in install("--name", "old").stderr
    assert install("--name", "old", "--force").returncode == 0
    real.write_text("{broken")
    assert (install().returncode, real.read_text()) == (2, "{broken")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mcp.json", "real.json"]


def installed(target, file, *options, **keywords):
    done = run(
        *FERRULE, "install", "cursor", target, "--name", "n", "--file", file, *options, **keywords
    )
    assert done.returncode == 0, done.stderr
    return json.loads(file.read_bytes())["mcpServers"]["n"]


@pytest.mark.posix
async def test_a_program_that_needs_its_path_starts_in_a_host_that_has_none(tmp_path, monkeypatch):
    # As npx finds node.
    (tmp_path / "npx").write_text("#!/usr/bin/env own-node\n")
    serve = shlex.join([*FERRULE, "run", str(DEMO), "--transport", "stdio", "--workers", "1"])
    (tmp_path / "own-node").write_text(f"#!/bin/sh\nexec {serve}")
    for name in "npx", "own-node":
        (tmp_path / name).chmod(0o755)
    installed("npx -y demo", tmp_path / "mcp.json", env={"PATH": str(tmp_path)})
    monkeypatch.setenv("PATH", os.defpath)
    async with Client(tmp_path / "mcp.json") as client:
        assert (await client.call_tool("add", {"a": 5, "b": 3})).data == 8


@pytest.mark.parametrize("folder", ["notes", "./notes"])
def test_a_folder_gets_its_absolute_path_even_before_it_exists(tmp_path, folder):
    path = {"PATH": os.path.dirname(sys.executable)}
    entry = installed(f"ferrule files {folder}", tmp_path / "mcp.json", cwd=tmp_path, env=path)
    assert entry["args"] == ["files", str(tmp_path / "notes")]


def test_only_a_configuration_that_starts_programs_gets_the_path(tmp_path):
    file, config = tmp_path / "mcp.json", tmp_path / "config.toml"
    config.write_text('files.root = "."')
    assert "env" not in installed(tmp_path, file)
    config.write_text('upstreams.a.command = "npx"')
    assert installed(tmp_path, file)["env"] == {"PATH": os.environ["PATH"]}
    assert installed(config, file, "--force", "--env", "PATH=mine")["env"] == {"PATH": "mine"}


@pytest.mark.parametrize(
    ("existing", "changed"),
    [([], "packaged"), (["plain"], "plain"), (["plain", "packaged"], "packaged")],
)
def test_claude_desktop_from_an_msix_package(tmp_path, existing, changed):
    package = tmp_path / "Packages/Claude_pzs8sxrjxfjjc"
    package.mkdir(parents=True)
    name = "Claude/claude_desktop_config.json"
    files = {"plain": tmp_path / name, "packaged": package / "LocalCache/Roaming" / name}
    for kind in existing:
        files[kind].parent.mkdir(parents=True)
        files[kind].write_text("{}")
    run(*FERRULE, "install", "claude-desktop", DEMO, env=home_variables(tmp_path))
    assert [
        kind for kind, file in files.items() if file.exists() and "demo" in file.read_text()
    ] == [changed]


@pytest.mark.parametrize("target", [DEMO / "settings.json", "no-such-program -y x"])
def test_install_refuses_what_would_not_work(tmp_path, target):
    file = tmp_path / "mcp.json"
    assert run(*FERRULE, "install", "cursor", target, "--name", "n", "--file", file).returncode == 2
    assert not file.exists()


def test_putting_a_member_changes_that_member_alone():
    chance = random.Random(1)

    def gap():
        return chance.choice(["", " ", "\n", '// "a": {\n', "/* ], */"])

    def write(depth):
        if not depth or chance.random() < 0.2:
            return chance.choice(["1", '"}\\"//"', "[{}, [],]", "null"])
        members = [
            f'{gap()}"{key}"{gap()}:{write(depth - 1)}{gap()}'
            for key in chance.sample("abc", chance.randrange(4))
        ]
        return "{" + ",".join(members) + chance.choice(["", ","] if members else [""]) + gap() + "}"

    tried = 0
    for _ in range(1000):
        before = pyjson5.decode(text := write(3))
        if isinstance(before, dict) and isinstance(before.get("a", {}), dict):
            after = pyjson5.decode(jsonc.put(text, ["a", "b"], {"new": [1]}))
            assert after == before | {"a": before.get("a", {}) | {"b": {"new": [1]}}}, text
            tried += 1
    assert tried > 500
