"""What a server keeps while it runs, whatever its configuration file comes to say."""

import msgspec

from ferrule.app.config import SQLITE, Config
from ferrule.core.errors import SetupError

# The keys of [server] that the supervisor's socket and processes depend on.
_OF_THE_SUPERVISOR = ("transport", "host", "port", "workers")


class Baseline(msgspec.Struct):
    """A reload is held to it, and so is a worker that starts later than the others."""

    # Values under [server].
    server: dict[str, str | int | None]
    has_credentials: bool = False
    has_roles: bool = False
    # Whether the store knows the server by `name` under [server], and that name.
    is_name_fixed: bool = False
    name: str | None = None

    @classmethod
    def of(cls, config: Config, is_http: bool, names_the_server: bool) -> "Baseline":
        """`names_the_server` says that no script gives the server its name."""
        table = config.server
        return cls(
            {key: getattr(table, key) for key in (*_OF_THE_SUPERVISOR, "path", "store")},
            is_http and config.auth.has_credentials,
            bool(config.roles),
            names_the_server and not (table.store or "").startswith(SQLITE),
            table.name,
        )

    @classmethod
    def for_development(cls, config: Config) -> "Baseline":
        """Under --reload an edit is a restart, so all else may change."""
        return cls({key: getattr(config.server, key) for key in _OF_THE_SUPERVISOR})

    def accept(self, config: Config) -> None:
        """SIGHUP says that the file is whole, so what `config` leaves out is meant."""
        self.has_credentials &= config.auth.has_credentials
        self.has_roles &= bool(config.roles)

    def impose(self, config: Config) -> None:
        """Give `config` the values under [server] that the other workers have."""
        config.server = msgspec.structs.replace(config.server, **self.server)

    def check(self, config: Config) -> None:
        """Raise SetupError if `config` would open the server, or move it to another store.

        A file that is cut short is often valid.
        """
        if self.has_credentials and not (config.auth.has_credentials or config.auth.anonymous):
            raise SetupError(
                "The file asks for no credentials, so anyone could call the server. Put [auth] "
                "back. If that is meant, restart the server or send SIGHUP."
            )
        if self.has_roles and not config.roles:
            raise SetupError(
                "The file defines no roles, so every caller could use everything. Put [roles] "
                "back. If that is meant, restart the server or send SIGHUP."
            )
        if self.is_name_fixed and config.server.name != self.name:
            raise SetupError(
                "server.name changes only at a restart, because the store keeps tokens, sessions "
                "and tasks under it. Put the earlier name back, or restart and begin without them."
            )
