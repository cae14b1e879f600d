"""The author's Python files behind a stdio command. They are parsed, and never run."""

import ast
import contextlib
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from ferrule.app.target import Target
from ferrule.client.targets import Command
from ferrule.core.errors import SetupError
from ferrule.core.scripts import Script

_FRAMEWORKS = ("ferrule", "fastmcp", "mcp")


def read(command: Command) -> dict[Path, ast.Module]:
    """The files that the command names, and all of the same project that those import."""
    trees: dict[Path, ast.Module] = {}
    waiting = [(script.file.resolve(), script) for script in _scripts(command)]
    while waiting:
        file, script = waiting.pop()
        if file in trees:
            continue
        try:
            trees[file] = ast.parse(file.read_bytes())
        except (OSError, SyntaxError, ValueError):
            continue  # The server has started, so it does not need this file.
        waiting += [(one, script) for one in _imported_files(trees[file], file, script)]
    return trees


def _scripts(command: Command) -> Iterator[Script]:
    folder = Path(command.cwd or ".").absolute()
    modules = _modules_behind(command.argv[0])
    for before, word in zip(command.argv, command.argv[1:], strict=False):
        if before == "-m":
            modules += [word, f"{word}.__main__"]
        elif before == "run" or word.lower().endswith(".py"):
            with contextlib.suppress(SetupError, OSError):
                script = Target.find(str(folder / word)).plan({}).script
                if script:
                    yield script
    for module in modules:
        if module.partition(".")[0] not in _FRAMEWORKS:
            with contextlib.suppress(SetupError):
                yield Script.find(str(folder / f"{module}:main"))


def _modules_behind(program: str) -> list[str]:
    """A command that pip installs is a few lines, which import the package's main function."""
    with contextlib.suppress(OSError), open(shutil.which(program) or "", "rb") as file:
        start = file.read(1000).decode(errors="replace")
        return re.findall(r"^from ([\w.]+) import ", start, re.MULTILINE)
    return []


def _imported_files(tree: ast.Module, file: Path, script: Script) -> Iterator[Path]:
    package = script.top_folder
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        module, level = getattr(node, "module", None), getattr(node, "level", 0)
        for alias in node.names:
            name = f"{module}.{alias.name}" if module else alias.name
            top = name.partition(".")[0]
            if 0 < level <= len(file.parents):
                yield from _files_of(name, file.parents[level - 1])
            elif top not in _FRAMEWORKS:
                yield from _files_of(name, script.folder)
                if top == package.name:
                    yield from _files_of(name, package.parent)


def _files_of(name: str, folder: Path) -> Iterator[Path]:
    """The files that an import of a dotted name runs."""
    for part in name.split("."):
        folder /= part
        for file in (folder / "__init__.py", folder.parent / f"{part}.py"):
            if file.is_file():
                yield file.resolve()
