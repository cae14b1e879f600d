"""Where each host keeps its list of servers."""

import os
from pathlib import Path

import platformdirs

from ferrule.core.errors import SetupError

_PROJECT_FILES = {
    "claude-code": ".mcp.json",
    "cursor": ".cursor/mcp.json",
    "vscode": ".vscode/mcp.json",
}
HOSTS = ["claude-desktop", *_PROJECT_FILES]


def settings_file(host: str, project: bool) -> Path:
    """The user's file, or that of the project in this folder. It may not exist yet."""
    if project:
        if host not in _PROJECT_FILES:
            raise SetupError(f"{host} has no settings for a project. Leave out --project.")
        return Path(_PROJECT_FILES[host])
    applications = platformdirs.user_config_path(roaming=True)
    if host == "claude-desktop":
        return _claude_desktop_file(applications)
    return {
        "claude-code": Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json",
        "cursor": Path.home() / ".cursor/mcp.json",
        "vscode": applications / "Code/User/mcp.json",
    }[host]


def _claude_desktop_file(applications: Path) -> Path:
    """An MSIX package on Windows sees its own copy of a file first, and puts new files there."""
    name = "Claude/claude_desktop_config.json"
    packages = platformdirs.user_data_path().glob("Packages/Claude_*")
    places = [package / "LocalCache/Roaming" / name for package in sorted(packages)]
    places.append(applications / name)
    return next((place for place in places if place.exists()), places[0])
