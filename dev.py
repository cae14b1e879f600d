"""Run the demo, the tests or the benchmarks, installing what each needs inside this checkout.

python dev.py demo [ferrule run's options]
python dev.py test [--all] [pytest's options]
python dev.py lint
python dev.py docs
python dev.py bench [NAME ...]
python dev.py search DATA_FOLDER [NAME ...]
python dev.py stress [NAME ...]
python dev.py fuzz [NAME ...]
python dev.py screenshots [FOLDER]
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PEERS = ROOT / ".peers"
BIN = "Scripts" if os.name == "nt" else "bin"
# Our own environment has no pip, and may be the active one.
OUTER = sys._base_executable if Path(sys.prefix).resolve() == VENV else sys.executable
# Each gets an environment of its own, since their versions exclude each other.
PYTHON_PEERS = {"mcp1": ["mcp==1.30.0"], "mcp2": ["mcp==2.4.1"]}
# Only the slow suites use these. The agent frameworks need an older SDK than FastMCP does.
SLOW_PEERS = {
    "fastmcp": ["fastmcp-slim[server]==4.2.10", "mcp==2.4.1"],
    "agents": [
        "openai-agents==0.28.0",
        "langchain-mcp-adapters==0.3.2",
        "pydantic-ai-slim[mcp]==2.82.0",
        "fastmcp-slim==3.4.17",
        "mcp==1.30.0",
    ],
}
BENCHMARK_PEERS = {"bench": ["mcp==2.4.1", "fastmcp==4.2.10", "uvloop", "httptools"]}
MODEL_PEERS = {"models": ["onnxruntime==1.32.0", "tokenizers==1.0.1", "huggingface_hub==2.8.0"]}


def run(*command, cwd=ROOT):
    if status := subprocess.call([str(part) for part in command], cwd=cwd):
        sys.exit(status)


def once(folder, recipe, install):
    """Install unless this very recipe has already been installed in the folder."""
    stamp = folder / f".installed-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    if not stamp.exists():
        print(f"Installing into {folder.relative_to(ROOT)} ...", file=sys.stderr, flush=True)
        install()
        stamp.touch()


def environment(folder, *requirements, depends_on=""):
    def install():
        # The outer pip does the work, because some systems ship venv without ensurepip.
        if not (folder / "pyvenv.cfg").exists():
            venv.create(folder, symlinks=os.name != "nt")
        python = shutil.which("python", path=folder / BIN)
        run(OUTER, "-m", "pip", "--python", python, "install", "-q", *requirements)

    once(folder, (requirements, depends_on), install)


def project(extras=""):
    environment(VENV, "-e", f".{extras}", depends_on=(ROOT / "pyproject.toml").read_text("utf-8"))


def peers(wanted):
    for name, requirements in wanted.items():
        environment(PEERS / name, *requirements)
    if npm := shutil.which("npm"):
        folder, manifest = PEERS / "node", ROOT / "tests/peers/package.json"

        def install():
            folder.mkdir(exist_ok=True)
            shutil.copy(manifest, folder)
            run(npm, "install", "--no-package-lock", "--loglevel=error", "--no-fund", cwd=folder)

        once(folder, manifest.read_text("utf-8"), install)


def become(*command):
    """Hand this process over, so that signals reach the real program."""
    argv = [str(VENV / BIN / command[0]), *command[1:]]
    os.chdir(ROOT)
    sys.exit(subprocess.call(argv)) if os.name == "nt" else os.execv(argv[0], argv)


def pytest_options(options):
    """Tests mostly wait for other processes, so two of them share each core."""
    workers = min(2 * (os.cpu_count() or 1), 16)
    selection = [] if "--all" in options else ["-m", "not slow"]
    others = [option for option in options if option != "--all"]
    return ["-n", str(workers), "--dist", "worksteal", *selection, *others]


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Ferrule needs Python 3.11 or newer.")
    job, options = "".join(sys.argv[1:2]), sys.argv[2:]
    if job == "demo":
        project()
        become("ferrule", "run", "examples/demo", *options)
    elif job == "test":
        project("[dev]")
        peers(PYTHON_PEERS | (SLOW_PEERS if "--all" in options else {}))
        become("pytest", *pytest_options(options))
    elif job == "lint":
        project("[dev]")
        for tool, *arguments in (
            ("ruff", "check"),
            ("ruff", "format", "--check"),
            ["mypy"],
            ["lint-imports"],
        ):
            run(VENV / BIN / tool, *arguments)
    elif job == "docs":
        project("[dev]")
        become("mkdocs", "build", *options)
    elif job == "bench":
        project("[dev]")
        peers(BENCHMARK_PEERS)
        become("python", "-m", "benchmarks", *options)
    elif job == "search":
        project("[dev]")
        peers(BENCHMARK_PEERS | MODEL_PEERS)
        become("python", "-m", "benchmarks.search", *options)
    elif job in ("stress", "fuzz"):
        project("[dev]")
        if job == "fuzz":
            environment(VENV, "atheris==3.0.0")
        become("python", "-m", f"benchmarks.{job}", *options)
    elif job == "screenshots":
        project("[dev]")
        become("python", "tests/screenshots.py", *options)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
