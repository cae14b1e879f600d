"""The settings, gathered from config.toml, the environment and arguments."""

import os
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ferrule.app import toml
from ferrule.core.caller import TENANT
from ferrule.core.errors import SetupError, suggest
from ferrule.core.limits import Limits
from ferrule.gateway.settings import Upstream
from ferrule.guard.settings import Audit, Auth, Jwt, Member, Policy, Proxy, Role
from ferrule.monitoring.settings import Metrics
from ferrule.search.settings import Search
from ferrule.sources.apis.settings import Api, is_url
from ferrule.sources.commands.settings import Command
from ferrule.sources.databases.settings import Database
from ferrule.sources.files.settings import Files
from ferrule.tasks.settings import Settings
from ferrule.wire.headers import is_loopback

FILE_NAME = "config.toml"
SQLITE = "sqlite:///"

_TRANSPORTS = ("stdio", "streamable-http", "sse")
_WHERE = ("url", "command", "cwd")
_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
_VARIABLES = {
    "FERRULE_TRANSPORT": ("server", "transport"),
    "FERRULE_HOST": ("server", "host"),
    "FERRULE_PORT": ("server", "port"),
    "FERRULE_PATH": ("server", "path"),
    "FERRULE_WORKERS": ("server", "workers"),
    "FERRULE_STORE": ("server", "store"),
    "FERRULE_ALLOWED_HOSTS": ("server", "allowed_hosts"),
    "FERRULE_ALLOWED_ORIGINS": ("server", "allowed_origins"),
    "FERRULE_LOG_LEVEL": ("logging", "level"),
    "FERRULE_LOG_FORMAT": ("logging", "format"),
}


class ServerTable(msgspec.Struct):
    name: str | None = None
    version: str | None = None
    transport: str = "stdio"
    host: str = "127.0.0.1"
    port: int = 8000
    path: str = "/mcp"
    app: str | None = None
    workers: int = 1
    store: str | None = None
    allowed_hosts: list[str] = []
    allowed_origins: list[str] = []
    watch: bool = False
    schemas: str = "plain"
    pins: Annotated[str, msgspec.Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        given = self.transport.strip().lower().replace("_", "-")
        self.transport = "streamable-http" if given in ("http", "streamablehttp") else given
        if self.transport not in _TRANSPORTS:
            raise ValueError(
                f"Unknown transport {given!r}.{suggest(given, _TRANSPORTS)} "
                "Use stdio, streamable-http or sse"
            )
        if not 0 <= self.port <= 65535:
            raise ValueError(f"port is {self.port}. Use 1 to 65535, or 0 for any free port")
        if self.workers < 1:
            raise ValueError(f"workers is {self.workers}. Use 1 or more")
        self.schemas = self.schemas.strip().lower()
        if self.schemas not in ("plain", "pydantic"):
            raise ValueError(f"Unknown schemas {self.schemas!r}. Use plain or pydantic")
        self.path = "/" + self.path.strip("/")
        for origin in self.allowed_origins:
            if "://" not in origin and origin not in ("*", "null"):
                raise ValueError(f"allowed_origins needs a scheme, as in https://{origin}")
        for host in self.allowed_hosts:
            if "/" in host:
                raise ValueError(f"allowed_hosts takes names such as mcp.example.com, not {host!r}")

    @property
    def url_host(self) -> str:
        """The host as it is written in a URL."""
        return f"[{self.host}]" if ":" in self.host else self.host


class LoggingTable(msgspec.Struct):
    level: str = "INFO"
    format: str = "text"

    def __post_init__(self) -> None:
        self.format = self.format.strip().lower()
        if self.format not in ("text", "json"):
            raise ValueError(f"Unknown format {self.format!r}. Use text or json")
        self.level = self.level.strip().upper()
        if self.level not in _LEVELS:
            raise ValueError(f"Unknown level {self.level!r}. Use one of {', '.join(_LEVELS)}")


class Config(msgspec.Struct):
    server: ServerTable = msgspec.field(default_factory=ServerTable)
    logging: LoggingTable = msgspec.field(default_factory=LoggingTable)
    limits: Limits = Limits()
    tasks: Settings = Settings()
    files: Files | None = None
    commands: dict[str, Command] = {}
    databases: dict[str, Database] = {}
    apis: dict[str, Api] = {}
    upstreams: dict[str, Upstream] = {}
    auth: Auth = msgspec.field(default_factory=Auth)
    roles: dict[str, Role] = {}
    policy: Policy = msgspec.field(default_factory=Policy)
    audit: Audit | None = None
    metrics: Metrics | None = None
    search: Search = msgspec.field(default_factory=Search)

    def __post_init__(self) -> None:
        auth = self.auth
        holders: list[Member | Jwt | Proxy | None] = [
            auth.jwt,
            auth.proxy,
            auth.anonymous,
            auth.stdio,
        ]
        for holder in filter(None, [*auth.tokens.values(), *holders]) if self.roles else ():
            for role in set(holder.roles) - self.roles.keys():
                hint = suggest(role, self.roles) or f" Add [roles.{role}]"
                raise ValueError(f"[auth] gives the role {role!r}, which is not defined.{hint}")

        readers = self.metrics.roles if self.metrics and self.roles else ()
        for role in set(readers) - self.roles.keys():
            hint = suggest(role, self.roles) or f" Add [roles.{role}]"
            raise ValueError(f"[metrics] names the role {role!r}, which is not defined.{hint}")

        prefixes = [one.prefix or "" for one in self.upstreams.values() if one.prefix is not None]
        if self.roles and len(set(prefixes)) < len(prefixes):
            raise ValueError(
                "Two upstreams have the same prefix, but roles need different ones. Change one"
            )

        personal_apis = {name for name, api in self.apis.items() if api.personal}
        for name in personal_apis & {name for name, one in self.upstreams.items() if one.personal}:
            raise ValueError(
                f"An upstream and an API with `personal` have the same name, {name}. Rename one"
            )

    @property
    def has_policy(self) -> bool:
        return self.differs_by_caller or self.policy != Policy()

    @property
    def differs_by_caller(self) -> bool:
        by_tenant = self.files and any(TENANT in one for one in self.files.named_roots.values())
        by_rows = any(database.differs_by_caller for database in self.databases.values())
        return bool(self.roles or self.auth.has_credentials or by_tenant or by_rows)

    @property
    def has_sources(self) -> bool:
        return bool(self.files or self.commands or self.databases or self.apis or self.upstreams)


def load(file: Path | None, arguments: dict[str, Any], limits: Limits | None = None) -> Config:
    """Gather the settings. The strongest are `arguments`, then FERRULE_*, the file and `limits`."""
    tables: dict[str, Any] = {}
    if file:
        raw = toml.read(file)
        _add_placeholders(raw, arguments.get("upstreams", {}))
        try:
            tables = toml.tidy(raw, Config)
            if "root" in arguments:
                tables.setdefault("files", {})["root"] = arguments["root"]
                tables["files"].pop("roots", None)
            toml.convert(tables, Config)
            _anchor(tables, real_path(file).parent)
        except SetupError as error:
            raise SetupError(f"{file}: {error}") from None
    for variable, (table, key) in _VARIABLES.items():
        if text := os.environ.get(variable):
            value = text.replace(",", " ").split() if key.startswith("allowed_") else text
            try:
                toml.convert({table: {key: value}}, Config)
            except SetupError as error:
                raise SetupError(f"{variable}: {error}") from None
            tables.setdefault(table, {})[key] = value
    given = {key: value for key, value in arguments.items() if value is not None}
    if root := given.pop("root", None):
        tables.setdefault("files", {"root": root})
    if given.pop("write", None) and not tables["files"].get("write"):
        tables["files"]["write"] = ["."]
    if upstreams := given.pop("upstreams", None):
        own = tables.setdefault("upstreams", {})
        for name, table in upstreams.items():
            own[name] = table | own.get(name, {}) | {k: table[k] for k in _WHERE if k in table}
    tables["server"] = tables.get("server", {}) | given
    tables["limits"] = msgspec.structs.asdict(limits or Limits()) | tables.get("limits", {})
    return toml.convert(tables, Config)


def _add_placeholders(raw: dict[str, Any], given: dict[str, Any]) -> None:
    """The file may add keys to a `given` upstream. To be valid, it also needs url or command."""
    for key, upstreams in raw.items():
        if key.lower() != "upstreams" or not isinstance(upstreams, dict):
            continue
        for name, table in upstreams.items():
            if name in given and isinstance(table, dict):
                table |= {"url": "http://given"} if "url" in given[name] else {"command": "given"}


def real_path(file: Path) -> Path:
    """A file's own place, behind any symbolic link.

    Kubernetes keeps each version of a file in a folder whose name begins with two dots, and
    deletes the earlier one. So that folder does not count.
    """
    real = file.resolve()
    return real.parent.parent / real.name if real.parent.name.startswith("..") else real


def refuse_open_port(config: Config) -> None:
    """Beyond loopback, a server must say who may call it."""
    table, auth = config.server, config.auth
    is_local = table.transport == "stdio" or is_loopback(table.host)
    if not (is_local or auth.has_credentials or auth.anonymous):
        raise SetupError(
            f"On {table.host or 'every address'}, anyone who reaches the port could call every "
            "tool. Set up [auth] in config.toml. If you want the server to be open to everybody, "
            "add an empty [auth.anonymous]."
        )


def refuse_to_ignore(file: Path) -> None:
    """A server must not stand open because its rules were left unread."""
    tables = toml.read(file) if file.is_file() else {}
    names = {name.lower() for name in tables}
    for name, table in tables.items():
        if isinstance(table, dict):
            names |= {f"{name}.{key}".lower() for key in table}
    if names & {"auth", "roles", "policy", "audit", "server.pins"}:
        raise SetupError(
            f"{file} has rules that asgi() would not read. Pass config=... with that path, "
            "or config=None to serve without them."
        )


def _anchor(tables: dict[str, Any], folder: Path) -> None:
    """Paths in the file are relative to the file."""
    server = tables.get("server", {})
    commands, databases, apis, upstreams = (
        tables.get(name, {}).values() for name in ("commands", "databases", "apis", "upstreams")
    )
    for table in (*commands, *upstreams):
        table.setdefault("cwd", ".")
    roots = tables.get("files", {}).get("roots", {})
    for name, root in roots.items():
        roots[name] = str(folder / os.path.expanduser(root))
    for key, prefix, owners in [
        ("app", "", [server]),
        ("pins", "", [server]),
        ("store", SQLITE, [server]),
        ("root", "", [tables.get("files", {})]),
        ("history", "", [tables.get("files", {})]),
        ("cwd", "", [*commands, *upstreams]),
        ("path", "", [tables.get("audit", {})]),
        ("folder", "", [tables.get("metrics", {})]),
        ("url", SQLITE, databases),
        ("spec", "", [api for api in apis if not is_url(api["spec"])]),
    ]:
        for table in owners:
            if table.get(key) and table[key].startswith(prefix):
                path = os.path.expanduser(table[key].removeprefix(prefix))
                table[key] = f"{prefix}{folder / path}"
