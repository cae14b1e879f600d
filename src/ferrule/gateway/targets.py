"""A URL or an mcpServers file, as [upstreams] tables."""

from pathlib import Path

from ferrule.client import settings
from ferrule.client.targets import Remote, is_url
from ferrule.wire.messages import Json


def tables(target: str) -> dict[str, Json]:
    if is_url(target):
        return {"upstream": {"url": target, "prefix": ""}}
    return {
        name: {"url": one.url, "headers": one.headers}
        if isinstance(one, Remote)
        else {"command": one.argv[0], "args": one.argv[1:], "env": one.env, "cwd": one.cwd}
        for name, one in settings.load_all(Path(target)).items()
    }
