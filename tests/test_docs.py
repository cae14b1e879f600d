"""The docs show only what runs."""

import json
import os
import re
import shlex
import sys

import pytest

import ferrule
from ferrule.app import config

from support.pages import blocks, shown_as_pattern
from support.peers import StdioPeer, accept, text
from support.processes import DEMO, FERRULE, ROOT, program, run, serve_http, serve_stdio

PAGES = [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")]
SNIPPET_SOURCES = [
    "examples/*/*.*",
    "examples/*/*/*.py",
    "examples/*/*/*.toml",
    "src/ferrule/cli/project/*/*.txt",
]
SURFACE = (ROOT / "tests/surface.txt").read_text().splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_come_from_the_examples_and_links_lead_somewhere(page):
    examples = [
        file.read_text("utf-8")
        for pattern in SNIPPET_SOURCES
        for file in ROOT.glob(pattern)
        if file.suffix not in (".sqlite", ".jsonl")
    ]
    for language, code in blocks(page):
        assert language not in ("python", "nginx", "toml") or any(
            code in example for example in examples
        ), code
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link


def test_the_pages_have_what_these_tests_look_for():
    languages = {language for page in PAGES for language, _ in blocks(page)}
    assert languages >= {"python", "nginx", "toml", "console", "sh"}
    written = " ".join(page.read_text("utf-8") for page in PAGES)
    assert all(mark in written for mark in ("](docs/", "`ferrule run ", "\n$ ferrule "))


def test_the_configuration_page_lists_every_limit():
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    assert [name for name in ferrule.Limits.__struct_fields__ if f"| `{name}` |" not in page] == []


def test_the_curl_walk_prints_what_its_page_shows():
    program("curl")
    found = blocks(ROOT / "docs/wire.md")
    script = "".join(code if language == "sh" else "echo\n" for language, code in found)
    shown = "".join(code for language, code in found if language == "text")
    with serve_http(DEMO) as process:
        done = run(program("sh"), "-ec", script.replace("http://127.0.0.1:8000/mcp", process.url))
    assert re.fullmatch(shown_as_pattern(shown), done.stdout), done


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_console_sessions_print_what_they_show(page):
    env = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    for session in (code for language, code in blocks(page) if language == "console"):
        for command, shown in re.findall(
            r"^\$ ferrule (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE
        ):
            assert run(*FERRULE, *shlex.split(command), cwd=ROOT, env=env).stdout == shown


def test_the_documented_commands_and_flags_exist():
    known = {line.split()[1]: line.split() for line in SURFACE if line.startswith("ferrule ")}
    for page in PAGES:
        for name, rest in re.findall(r"`ferrule (\w+)([^`]*)`", page.read_text("utf-8")):
            assert set(re.findall(r"--[a-z-]+", rest)) <= set(known[name]), (page.name, name, rest)


def test_every_setting_is_documented():
    written = " ".join(page.read_text("utf-8") for page in PAGES)
    keys = {key for line in SURFACE if line.startswith("[") for key in line.split()[1:]}
    assert [key for key in keys if not re.search(rf"[`\[.\n]{key}[` \].]", written)] == []


def test_the_python_page_has_every_public_name():
    page = (ROOT / "docs/python.md").read_text("utf-8")
    assert sorted(re.findall(r"^::: ferrule\.(\w+)$", page, re.MULTILINE)) == ferrule.__all__


def test_the_demos_settings_point_at_the_demo():
    entry = json.loads((DEMO / "settings.json").read_text())["mcpServers"]["demo"]
    table = config.load(DEMO / "config.toml", {}).server
    assert entry["url"] == f"http://{table.host}:{table.port}{table.path}"


def test_the_orders_example():
    with serve_stdio(ROOT / "examples/orders") as process:
        peer = StdioPeer(process)
        peer.answer = lambda *_: accept(value=True)
        peer.listen("orders://o-1")
        assert text(peer.call("refund", order_id="o-1")).startswith("Refunded o-1")
        peer.hear("notifications/resources/updated")
        assert text(peer.call("find_orders", status="open")) == "[]"
        assert (
            "refunded"
            in peer.result("resources/read", {"uri": "orders://o-1"})["contents"][0]["text"]
        )
        prompt = peer.result("prompts/get", {"name": "apology", "arguments": {"order_id": "o-1"}})
        assert "English" in prompt["messages"][0]["content"]["text"]
        process.logged("'prompts/get' ended in Finished")
