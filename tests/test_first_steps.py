"""The README's three paths and the quick start work as they are written, in both languages."""

import json
import os
import re
import sys

import pytest

from support.pages import blocks
from support.processes import FERRULE, ROOT, Process, program, run


@pytest.fixture
def options(tmp_path):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    return {"cwd": tmp_path, "env": {"PATH": path, "HOME": str(tmp_path)}}


def shell(script, options):
    done = run(program("sh"), "-ec", script, timeout=120, **options)
    assert done.returncode == 0, done
    return done.stdout


@pytest.mark.parametrize("name", ["README", "docs/quickstart"])
def test_the_chinese_page_has_the_same_code_and_links(name):
    def parts(page):
        code = [re.sub(r" +# .*", "", text) for _, text in blocks(page)]
        links = re.findall(r"\]\(([\w/]+)[\w.]*\.md", page.read_text("utf-8"))
        return code, links

    assert parts(ROOT / f"{name}.zh.md") == parts(ROOT / f"{name}.md")


@pytest.mark.slow
def test_the_readmes_three_paths(tmp_path, options):
    _, folder, source, function, settings, gateway = (
        code for _, code in blocks(ROOT / "README.md")
    )
    hosts_file = tmp_path / ".cursor/mcp.json"
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a.md").write_text("# 你好", "utf-8")
    shell(folder, options)
    listed = run(*FERRULE, "call", hosts_file, "--server", "notes", "list_dir", cwd=ROOT)
    assert listed.stdout == "[FILE] a.md\n"

    (tmp_path / "server.py").write_text(source)
    assert shell(function, options).startswith("8\nAdded 'sums'")
    assert sorted(json.loads(hosts_file.read_text())["mcpServers"]) == ["notes", "sums"]

    (tmp_path / "gateway").mkdir()
    (tmp_path / "gateway/config.toml").write_text(settings)
    with Process(*FERRULE, "run", "gateway", "--port", "0", **options) as server:
        assert shell(gateway.replace("http://127.0.0.1:8000/mcp", server.url), options) == "8\n"


@pytest.mark.slow
def test_the_quick_start(tmp_path, options):
    found = blocks(ROOT / "docs/quickstart.md")
    printed = shell("".join(code for language, code in found if language == "sh"), options)
    assert re.search(r"divide\(.*\n2\.0\n.* passed.*Added 'shop'", printed, re.DOTALL), printed
    assert dict(found)["python"] == (tmp_path / "shop/features/arithmetic.py").read_text()
