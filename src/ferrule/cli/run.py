"""Commands that serve."""

from pathlib import Path
from typing import Any

import click

from ferrule.app.target import Target
from ferrule.cli.decorators import combined

_with_server_options = combined(
    click.option("--config", type=Path, metavar="FILE", help="Read this configuration file."),
    click.option(
        "--transport", metavar="NAME", help="stdio (the default), streamable-http or sse."
    ),
    click.option("--host", metavar="ADDRESS", help="The address to listen on. Default: 127.0.0.1."),
    click.option(
        "--port", type=int, help="The port to listen on. 0 takes any free port. Default: 8000."
    ),
    click.option("--path", metavar="PATH", help="The endpoint's path. Default: /mcp."),
    click.option("--workers", type=int, help="How many processes share the port. Default: 1."),
    click.option(
        "--store",
        metavar="URL",
        help="Where workers keep shared state: sqlite:///FILE or redis://HOST.",
    ),
    click.option("--reload", is_flag=True, help="Restart when a .py or .toml file changes."),
)


@click.command("run")
@click.argument("target", default=".")
@_with_server_options
def run_command(target: str, config: Path | None, reload: bool, **arguments: Any) -> None:
    """Serve TARGET.

    TARGET is server.py[:name], package.module:name, a .toml file, or a folder with config.toml,
    server.py or both. Given an mcpServers JSON file or a URL, it serves those servers as a
    gateway.

    Flags override FERRULE_* environment variables, and those override config.toml.
    """
    Target.find(target, config).run(arguments, reload)


@click.command("files")
@click.argument("folder", type=Path)
@click.option("--write", is_flag=True, help="Let callers create, edit, move and delete files.")
@_with_server_options
def files_command(folder: Path, config: Path | None, reload: bool, **arguments: Any) -> None:
    """Serve the documents in FOLDER. Without --write, none can be changed.

    For other extensions or another encoding, give --config a file with a [files] table.
    """
    Target(None, config).run({**arguments, "root": str(folder.absolute())}, reload)
