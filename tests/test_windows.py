"""What only Windows has: code pages, launchers, batch files, reserved names and locked files."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from ferrule import Client, Server, ToolError
from ferrule.core import files

from support.direct import Configured
from support.processes import DEMO, FERRULE, PATIENCE, Process, move_home, run, serve_http

pytestmark = pytest.mark.windows

FILES = '[files]\nroot = "docs"\nwrite = ["."]\n'
ECHO = """
import os
from ferrule import Server

server = Server("echo")

@server.tool
def echo(text: str) -> str:
    return text

@server.tool
def pid() -> int:
    return os.getpid()

if __name__ == "__main__":
    server.run()
"""


@pytest.fixture
def script(tmp_path):
    file = tmp_path / "my 订单" / "echo server.py"
    file.parent.mkdir()
    file.write_text(ECHO)
    return file


@pytest.fixture
def docs(tmp_path, monkeypatch):
    move_home(monkeypatch, tmp_path / "home")
    for name in "docs/open/Plan.md", "docs/closed/pay.md", "docs/open/pay.key", "outside.md":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"plan\r\n" if "Plan" in name else b"salary")
    return tmp_path / "docs"


def connect(folder, toml):
    return Client(Configured(Server("test"), folder, toml))


def test_redirected_output_is_utf8(script):
    assert run(sys.executable, "-c", "import sys; print(sys.stdout.encoding)").stdout != "utf-8\n"
    assert run(*FERRULE, "call", script, "echo", "text=订单").stdout == "订单\n"


def test_a_command_may_quote_a_path_with_spaces(script):
    done = run(*FERRULE, "call", f'"{sys.executable}" "{script}"', "echo", "text=a")
    assert done.stdout == "a\n", done.stderr


@pytest.mark.parametrize("launcher", [FERRULE, [Path(sys.executable).with_name("ferrule.exe")]])
async def test_two_workers_in_a_virtual_environment_share_the_port(script, launcher):
    assert sys.prefix != sys.base_prefix
    options = "--transport", "http", "--port", "0", "--workers", "2"
    with Process(*launcher, "run", script, *options) as process:
        url, pids = process.url, set()

        async def ask():
            async with Client(url) as client:
                pids.add((await client.call_tool("pid")).data)

        async with asyncio.timeout(PATIENCE):
            while len(pids) < 2:
                await asyncio.gather(*(ask() for _ in range(8)))
        workers = [psutil.Process(pid) for pid in pids]
        process.stop()
        assert process.wait() == 0
    assert psutil.wait_procs(workers, PATIENCE)[1] == []


async def test_an_upstream_ends_with_a_gateway_that_is_killed(script, tmp_path):
    waits = ECHO.replace("    server.run()", "    server.run(); __import__('time').sleep(100)")
    script.write_text(waits)
    config = f"[upstreams.a]\ncommand = '{sys.executable}'\nargs = ['{script}']"
    (tmp_path / "config.toml").write_text(config, "utf-8")
    with serve_http(tmp_path) as process:
        async with Client(process.url) as client:
            upstream = psutil.Process((await client.call_tool("a_pid")).data)
        psutil.Process(process.pid).kill()
        assert psutil.wait_procs([upstream], PATIENCE)[1] == []


async def test_a_batch_file_gets_text_and_never_code(tmp_path):
    (tmp_path / "say.cmd").write_text("@echo %1\n")
    toml = (
        "[commands.say]\ndescription = 'Say it.'\nargv = ['./say.cmd', '{text}']\nparams.text = {}"
    )
    async with connect(tmp_path, toml) as client:
        assert (await client.call_tool("say", {"text": "a b"})).text.startswith('"a b"')
        for text in "a&mkdir made", '"&mkdir made&"', "%PATH%", "a\nmkdir made", "a>made":
            with pytest.raises(ToolError, match="batch file"):
                await client.call_tool("say", {"text": text})
    assert not (tmp_path / "made").exists()


async def test_an_installed_batch_file_starts(tmp_path):
    folder, file = tmp_path / "Program Files", tmp_path / "mcp.json"
    folder.mkdir()
    (folder / "npx.cmd").write_text(f"@{subprocess.list2cmdline(FERRULE)} %*\n")
    path = f"{folder};{os.environ['PATH']}"
    target = f'npx run "{DEMO}" --transport stdio --workers 1'
    run(*FERRULE, "install", "cursor", target, "--name", "n", "--file", file, env={"PATH": path})
    entry = json.loads(file.read_bytes())["mcpServers"]["n"]
    assert (entry["command"], entry["env"]) == ("cmd", {"PATH": path})
    async with Client(file) as client:
        assert (await client.call_tool("add", {"a": 5, "b": 3})).data == 8


async def test_no_spelling_of_a_path_leaves_the_served_files(docs, tmp_path):
    outside = tmp_path / "outside.md"
    paths = [str(outside), outside.as_posix(), f"open/{outside}", f"\\\\?\\{outside}"]
    paths += ["..\\outside.md", "open/..\\..\\outside.md", "C:outside.md", "open/pay.key:a.md"]
    paths += ["open/pay.key::$DATA.md", "nul.md", "open/CON.md", "open/COM1 .md", "open/*.md"]
    paths += ["CLOSED/pay.md", "closed./pay.md", "open/..\\closed\\pay.md"]
    async with connect(tmp_path, FILES + 'folders = ["open"]') as client:
        for path in paths:
            with pytest.raises(ToolError, match=r"not allowed|No file"):
                await client.call_tool("read_markdown", {"path": path})
        for path in "open\\Plan.md", "open/PLAN.MD":
            assert (await client.call_tool("read_markdown", {"path": path})).text == "plan\n"


async def test_letter_case_does_not_get_round_a_rule(docs, tmp_path):
    role = "[auth.stdio]\nroles = ['a']\n[roles.a]\ntools = ['*']\n"
    rule = "arguments.read_markdown.path = { pattern = '(?!closed/).*' }"
    async with connect(tmp_path, FILES + role + rule) as client:
        assert (await client.call_tool("read_markdown", {"path": "open/Plan.md"})).text == "plan\n"
        for path in "CLOSED/pay.md", "closed./pay.md", "closed /pay.md", "closed\\pay.md":
            with pytest.raises(ToolError, match=r"not allowed|No file"):
                await client.call_tool("read_markdown", {"path": path})


async def test_a_name_that_windows_reserves_is_not_made(docs, tmp_path):
    before = sorted(docs.rglob("*"))
    async with connect(tmp_path, FILES) as client:
        for path in "nul.md", "Com1.md", "aux/a.md", "open/Plan.md:more.md", "a?.md", "C:a.md":
            with pytest.raises(ToolError, match="Windows does not allow the name"):
                await client.call_tool("create_file", {"path": path, "text": "a"})
        with pytest.raises(ToolError, match="Spell the folders"):
            await client.call_tool("create_file", {"path": "OPEN/a.md", "text": "a"})
    assert sorted(docs.rglob("*")) == before


async def test_a_file_that_another_program_has_open_stays_as_it_is(docs, tmp_path):
    plan = docs / "open/Plan.md"
    changes = {"append_to_file": {"text": "a"}, "move_file": {"to": "b.md"}, "delete_file": {}}
    async with connect(tmp_path, FILES) as client:
        with plan.open("rb"):
            for tool, more in changes.items():
                with pytest.raises(ToolError, match=r"Nothing was changed.*close it there"):
                    await client.call_tool(tool, {"path": "open/Plan.md", **more})
        assert sorted(os.listdir(plan.parent)) == ["Plan.md", "pay.key"]
        await client.call_tool("append_to_file", {"path": "open/Plan.md", "text": "more"})
    assert plan.read_bytes() == b"plan\r\nmore\r\n"


def while_ferrule_waits(monkeypatch, act):
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: act())
    monkeypatch.setattr(files, "time", clock)


@pytest.mark.parametrize(
    ("tool", "more", "left"),
    [
        ("append_to_file", {"text": "a"}, {"Plan.md": b"plan\r\na\r\n"}),
        ("move_file", {"to": "open/b.md"}, {"b.md": b"plan\r\n"}),
        ("delete_file", {}, {}),
    ],
)
async def test_a_change_waits_for_a_short_read(docs, tmp_path, monkeypatch, tool, more, left):
    async with connect(tmp_path, FILES) as client:
        with (docs / "open/Plan.md").open("rb") as reader:
            while_ferrule_waits(monkeypatch, reader.close)
            await client.call_tool(tool, {"path": "open/Plan.md", **more})
    assert {file.name: file.read_bytes() for file in docs.glob("open/*.md")} == left


async def test_what_is_saved_during_that_wait_is_kept(docs, tmp_path, monkeypatch):
    plan = docs / "open/Plan.md"

    def save():
        reader.close()
        plan.write_bytes(b"saved")

    async with connect(tmp_path, FILES) as client:
        with plan.open("rb") as reader:
            while_ferrule_waits(monkeypatch, save)
            with pytest.raises(ToolError, match="has just changed"):
                await client.call_tool("append_to_file", {"path": "open/Plan.md", "text": "a"})
    assert plan.read_bytes() == b"saved"


def test_ferrules_own_files_also_wait_for_a_short_read(tmp_path, monkeypatch):
    file = tmp_path / "tools.lock.json"
    file.write_bytes(b"old")
    with file.open("rb") as reader:
        while_ferrule_waits(monkeypatch, reader.close)
        files.replace(file, b"new", 0o600)
    assert file.read_bytes() == b"new"


async def test_two_servers_share_an_audit_log_that_is_rotated(docs, tmp_path):
    toml = FILES + "[audit]\npath = '审计.jsonl'"
    log, old = tmp_path / "审计.jsonl", tmp_path / "old.jsonl"
    async with connect(tmp_path, toml) as first, connect(tmp_path, toml) as second:
        for client in first, second, first:
            await client.call_tool("list_dir")
        log.rename(old)
        await second.call_tool("list_dir")
    lines = (old.read_bytes() + log.read_bytes()).splitlines()
    assert [json.loads(line)["tool"] for line in lines] == ["list_dir"] * 4
    assert log.stat().st_size
