"""Commands that serve."""

from pathlib import Path
from typing import Any

import click

from ferrule.app.target import Target


@click.command("run")
@click.argument("target", default=".")
@click.option(
    "--config", type=Path, metavar="FILE", help="Read this, not the config.toml beside TARGET."
)
@click.option("--transport", metavar="NAME", help="stdio (the default), streamable-http or sse.")
@click.option("--host", metavar="ADDRESS", help="Where to listen. Default: 127.0.0.1.")
@click.option("--port", type=int, help="Default: 8000. 0 takes any free port.")
@click.option("--path", metavar="PATH", help="The endpoint's path. Default: /mcp.")
@click.option("--workers", type=int, help="Processes that share the port. Default: 1.")
@click.option("--store", metavar="URL", help="What workers share: sqlite:///FILE or redis://HOST.")
@click.option("--reload", is_flag=True, help="Restart when a .py or .toml file changes.")
def run_command(target: str, config: Path | None, reload: bool, **arguments: Any) -> None:
    """Serve TARGET.

    TARGET is server.py[:name], a .toml file, or a folder with config.toml, server.py or both.
    Flags beat FERRULE_* variables, which beat config.toml.
    """
    Target.find(target, config).run(arguments, reload)
