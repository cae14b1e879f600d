"""`ferrule new`."""

import re
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

import click

from ferrule.cli import terminal
from ferrule.core.errors import SetupError


@click.command("new")
@click.argument("folder", type=Path)
def new_command(folder: Path) -> None:
    """Start a project in FOLDER.

    It writes a server, its first module, its configuration and a test. No file is overwritten.
    """
    name = re.sub(r"[^\w.-]+", "-", folder.resolve().name)
    files = {
        folder / path.removesuffix(".txt"): template.read_text("utf-8").replace("NAME", name)
        for path, template in _templates(resources.files("ferrule.cli") / "project")
    }
    taken = sorted(path.relative_to(folder).as_posix() for path in files if path.exists())
    if taken:
        raise SetupError(f"{folder} already has {', '.join(taken)}. Choose another folder.")
    try:
        for parent in sorted({path.parent for path in files}):
            parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(text, "utf-8")
    except OSError as error:
        raise SetupError(f"Cannot write {error.filename}: {error.strerror}.") from None
    terminal.say(f"Made {folder}. Its README.md has the next steps.")


def _templates(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    """Each file below a folder, with its relative path."""
    for item in folder.iterdir():
        if item.is_dir():
            yield from _templates(item, f"{prefix}{item.name}/")
        else:
            yield prefix + item.name, item
