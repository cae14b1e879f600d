"""Adding the configuration's sources to a server. Each kind is imported only if it is used."""

import contextlib
import re
from collections.abc import Iterator

from ferrule.app.config import Config
from ferrule.core.errors import SetupError, needs_extra
from ferrule.server.authoring import Authoring


def add(server: Authoring, config: Config) -> None:
    if config.files:
        with _naming("files"):
            from ferrule.guard.grants import granting
            from ferrule.sources.files import tools as files

            grant = granting(config.roles, config.policy) if config.roles else None
            files.add(server, config.files, grant)
    for name, command in config.commands.items():
        with _naming("commands", name):
            from ferrule.sources import commands

            commands.add(server, name, command)
    for name, database in config.databases.items():
        with _naming("databases", name):
            try:
                from ferrule.sources.databases import tools as databases

                databases.add(server, name, database)
            except ImportError:
                raise needs_extra("A database", "sql") from None
    for name, api in config.apis.items():
        with _naming("apis", name):
            from ferrule.sources.apis import tools as apis

            apis.add(server, name, api)


@contextlib.contextmanager
def _naming(*table: str) -> Iterator[None]:
    try:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", table[-1]):
            raise SetupError("needs a name of at most 40 ASCII letters, digits, _ and -.")
        yield
    except (SetupError, ValueError) as error:
        raise SetupError(f"[{'.'.join(table)}] {error}") from None
