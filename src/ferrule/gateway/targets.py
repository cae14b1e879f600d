"""A URL or an mcpServers file, as [upstreams] tables."""

from pathlib import Path

from ferrule.client import settings
from ferrule.client.targets import Remote, is_url
from ferrule.wire.messages import Json


def tables(target: str) -> dict[str, Json]:
    if is_url(target):
        return {"upstream": {"url": target, "prefix": ""}}
    listed = settings.each(settings.read(Path(target))[1], settings.workspace(Path(target)), target)
    found = {name: resolve() for name, resolve in listed.items()}
    return {
        name: {"url": one.url, "headers": one.headers}
        if isinstance(one, Remote)
        else {"command": one.argv[0], "args": one.argv[1:], "env": one.env, "cwd": one.cwd}
        for name, one in found.items()
    }
