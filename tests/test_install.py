"""Ferrule as users get it: outside the checkout, and without the extras."""

import os
import shutil
import sys
import zipfile

import pytest

from support.processes import DEMO, ROOT, program, run

PIP = [sys._base_executable, "-m", "pip", "--disable-pip-version-check"]
# Taken before any fixture hides the user's own settings, which pip needs.
OWN = dict(os.environ)

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def succeed(*argv, **options):
    done = run(*argv, timeout=500, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(*PIP, "wheel", "--no-deps", "-w", folder, ROOT, env=OWN)
    return next(folder.glob("ferrule-*.whl"))


def test_the_wheel_has_the_inspectors_styles_scripts_and_icon(wheel):
    files = (ROOT / "src/ferrule/inspector").rglob("*.*")
    wanted = {file.relative_to(ROOT / "src").as_posix() for file in files if file.suffix != ".pyc"}
    assert {".css", ".js", ".svg"} < {os.path.splitext(name)[1] for name in wanted}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_it_installs_and_runs(request, tmp_path, version, source):
    python = program(f"python{version}")
    if run(python, "-V", env=OWN).returncode or (source == "git" and not (ROOT / ".git").exists()):
        pytest.skip(f"needs python{version}, and for a git URL a git checkout")
    wanted = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    succeed(python, "-m", "venv", tmp_path / "env", env=OWN)
    succeed(tmp_path / "env/bin/pip", "install", "--no-compile", wanted, env=OWN)
    shutil.copytree(DEMO, tmp_path / "demo")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a.md").write_text("你好 world", "utf-8")
    (tmp_path / "sql.toml").write_text("databases.a.url = 'sqlite:///a.db'")
    ferrule = tmp_path / "env/bin/ferrule"

    assert succeed(ferrule, "call", "demo", "add", "a=5", "b=3", cwd=tmp_path) == "8\n"
    counted = succeed(
        ferrule, "call", f"{ferrule} files notes", "count_words", "path=a.md", cwd=tmp_path
    )
    assert '"words":3' in counted
    assert "chat" in succeed(ferrule, "--help")
    succeed(ferrule, "new", "project", cwd=tmp_path)
    succeed(tmp_path / "env/bin/python", "-c", "from ferrule import *", cwd=tmp_path)
    for extra, arguments in [
        ("sql", ["run", "sql.toml"]),
        ("redis", ["run", "demo", "--transport", "stdio", "--store", "redis://127.0.0.1:1"]),
        ("inspect", ["inspect", "demo"]),
        ("chat", ["chat", "--servers", "demo", "Hello"]),
    ]:
        done = run(ferrule, *arguments, cwd=tmp_path)
        assert (done.returncode, done.stderr.endswith(f'pip install ".[{extra}]"\n')) == (
            2,
            True,
        ), done.stderr
