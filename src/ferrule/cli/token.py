"""`ferrule token`."""

import asyncio
import contextlib
import datetime
import re
import shlex
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec
from rich.cells import cell_len, set_cell_size

from ferrule.app import stores
from ferrule.app.config import FILE_NAME, SQLITE, Config
from ferrule.app.target import Plan, Target
from ferrule.cli import terminal
from ferrule.cli.decorators import combined
from ferrule.core import redaction
from ferrule.core.errors import SetupError, suggest
from ferrule.core.store import Store, StoreError
from ferrule.credentials.keyring import announce
from ferrule.credentials.vault import Owner, Vault, sources_by_tenant
from ferrule.guard import token_table
from ferrule.guard.token_table import TABLE, IssuedToken

T = TypeVar("T")

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
_LONGEST_YEARS = 100
_LONGEST_NAME = 128

_with_server_options = combined(
    click.option(
        "--config",
        type=Path,
        metavar="FILE",
        help=f"The server's configuration file. Default: {FILE_NAME}.",
    ),
    click.option(
        "--target",
        metavar="TARGET",
        help="The TARGET of `ferrule run`, if it is not the configuration file or its folder.",
    ),
)


@click.group("token")
def token_command() -> None:
    """Create, list and revoke callers' tokens.

    The configuration must have the table [auth.issued].

    Run this command as the server's user, with the server's environment variables. If you give
    `ferrule run` the flag --store, set FERRULE_STORE to the same URL.
    """


@token_command.command("create")
@click.argument("name")
@click.option(
    "--role", "roles", multiple=True, metavar="ROLE", help="A role of the caller. May be repeated."
)
@click.option("--tenant", metavar="NAME", help="The caller's tenant.")
@click.option(
    "--expires",
    metavar="TIME",
    help="When the token expires, such as 30m, 12h or 90d. Default: never.",
)
@_with_server_options
def create_command(
    name: str, roles: tuple[str, ...], tenant: str | None, expires: str | None, **server: Any
) -> None:
    """Print a new token for the caller NAME. It cannot be shown again."""
    _check_name("NAME", name)
    for role in roles:
        _check_name("--role", role)
    if tenant is not None:
        _check_name("--tenant", tenant)
    seconds = None if expires is None else _lifetime(expires)
    plan = _plan(**server)
    if name in plan.config.auth.tokens:
        raise SetupError(f"[auth.tokens] already has the name {name!r}. Choose another name.")
    _check_roles(roles, plan.config)
    token = token_table.new_token()

    async def create(store: Store) -> None:
        now = time.time()
        stored = IssuedToken(
            digest=token_table.digest_of(token.encode()),
            roles=list(dict.fromkeys(roles)),
            tenant=tenant,
            created=now,
            expires=None if seconds is None else now + seconds,
        )
        earlier = (await store.read(TABLE)).get(name)
        is_free = earlier is None or token_table.decode(name, earlier).has_expired
        if not (is_free and await store.swap(TABLE, name, earlier, msgspec.to_builtins(stored))):
            raise SetupError(
                f"{name!r} already has a token. Choose another name, or first revoke that token "
                "with `ferrule token revoke`."
            )
        with contextlib.suppress(StoreError):  # The token exists now, so it must be printed.
            await _warn_of_credentials(store, Owner(name, tenant))

    _use_store(plan, create, creates=True)
    terminal.say(token)


@token_command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@_with_server_options
def list_command(as_json: bool, **server: Any) -> None:
    """Show who has a token. The tokens themselves are not stored."""
    plan = _plan(**server)
    tokens = _use_store(plan, token_table.read)
    if as_json:
        terminal.print_json({"tokens": [_as_json(name, one) for name, one in tokens.items()]})
    elif tokens:
        _print_table(tokens)
    else:
        terminal.say(f"There are no tokens in {_store_name(plan)}.", err=True)


@token_command.command("revoke")
@click.argument("name")
@click.option(
    "--forget",
    is_flag=True,
    help="Also remove NAME's personal credentials. This works even if NAME has no token.",
)
@click.option(
    "--tenant",
    metavar="NAME",
    help="With --forget: the caller's tenant, if several tenants have this name.",
)
@_with_server_options
def revoke_command(name: str, forget: bool, tenant: str | None, **server: Any) -> None:
    """Revoke the token of NAME. Every worker refuses it within a second."""
    if tenant is not None and not forget:
        raise SetupError("--tenant works only with --forget. Remove it: a name has only one token.")
    plan = _plan(**server, needs_issued=not forget)

    async def revoke(store: Store) -> None:
        token = await _remove_token(store, name, tenant)
        if token:
            terminal.say(f"Revoked the token of {name!r}.")
        held = await sources_by_tenant(store, name)
        if not token and not (forget and held):
            raise _no_token(name, list(await store.read(TABLE)), plan, forget)
        if forget:
            owner = Owner(name, _chosen_tenant(name, tenant, token, list(held)))
            await _forget(store, owner, held.get(owner.tenant, []))
            if not token and name in plan.config.auth.tokens:
                _warn(f"The token of {name!r} works until you remove it from [auth.tokens].")
        elif token:
            await _warn_of_credentials(store, Owner(name, token.tenant))

    _use_store(plan, revoke)


async def _remove_token(store: Store, name: str, tenant: str | None) -> IssuedToken | None:
    while (row := (await store.read(TABLE)).get(name)) is not None:
        token = token_table.decode(name, row)  # A newer format is left untouched.
        if tenant not in (None, token.tenant or ""):
            return None
        if await store.swap(TABLE, name, row, None):
            return token
    return None


def _chosen_tenant(
    name: str, given: str | None, token: IssuedToken | None, tenants: list[str | None]
) -> str | None:
    """The same name in another tenant is another person."""
    if given is not None:
        return given or None
    if token:
        return token.tenant
    if len(tenants) > 1:
        choices = " or ".join(f"--tenant {shlex.quote(one or '')}" for one in tenants)
        raise SetupError(f"{name!r} has credentials in several tenants. Add {choices}.")
    return tenants[0]


async def _forget(store: Store, owner: Owner, sources: list[str]) -> None:
    who = repr(owner.name) + (f" in the tenant {owner.tenant!r}" if owner.tenant else "")
    if not sources:
        return terminal.say(f"{who} had no personal credentials.")
    await store.join()
    for source in sources:
        await Vault(store, source).remove(owner)
        await announce(store, source, owner, None)
        terminal.say(f"Removed the credential of {who} for {source}.")


async def _warn_of_credentials(store: Store, owner: Owner) -> None:
    sources = (await sources_by_tenant(store, owner.name)).get(owner.tenant)
    if sources:
        _warn(
            f"{owner.name!r} still has personal credentials for {', '.join(sources)}, and any "
            "token of that name can use them. Before another person gets the name, run: "
            f"ferrule token revoke {shlex.quote(owner.name)} --forget"
        )


def _plan(config: Path | None, target: str | None, needs_issued: bool = True) -> Plan:
    """Find the server as `ferrule run` does."""
    if target:
        found = Target.find(target, config)
    elif config and config.is_dir():
        found = Target.find(str(config))
    else:
        found = Target(None, config or Path(FILE_NAME))
    plan = found.plan({})
    if needs_issued and plan.config.auth.issued is None:
        raise SetupError(
            f"{found.file or target} does not accept issued tokens. "
            "Add the line [auth.issued] to its configuration, and reload the server."
        )
    return plan


def _use_store(plan: Plan, work: Callable[[Store], Awaitable[T]], creates: bool = False) -> T:
    url = plan.config.server.store
    # Only a named SQLite file can be found without running the server's script.
    name, origin = ("", "") if url and url.startswith(SQLITE) else _name_and_origin(plan)

    async def use() -> T:
        async with stores.open_for_command(url, name, origin, creates) as store:
            return await work(store)

    try:
        return asyncio.run(use())
    except StoreError as error:
        raise SetupError(error.detail) from None


def _name_and_origin(plan: Plan) -> tuple[str, str]:
    with contextlib.redirect_stdout(sys.stderr):  # The script may print.
        definition = plan.definition()
    return definition.about.info["name"], definition.origin


def _store_name(plan: Plan) -> str:
    url = plan.config.server.store
    return redaction.url(url) if url else str(stores.default_path(*_name_and_origin(plan)))


def _no_token(name: str, known: list[str], plan: Plan, forget: bool) -> SetupError:
    if name in plan.config.auth.tokens:
        return SetupError(
            f"The token of {name!r} is in the configuration. Remove it from [auth.tokens], "
            "and reload the server."
        )
    if name.startswith(token_table.PREFIX):  # It may be a token, so it is not repeated.
        return SetupError("No token has that name. Give the caller's name, and not the token.")
    hint = suggest(name, known) or " See the names with `ferrule token list`."
    missing = "no token and no personal credentials" if forget else "no token"
    return SetupError(f"{name!r} has {missing} in {_store_name(plan)}.{hint}")


def _check_name(what: str, text: str) -> None:
    if not (0 < len(text) <= _LONGEST_NAME and text.isprintable() and text == text.strip()):
        raise SetupError(
            f"{what} takes 1 to {_LONGEST_NAME} printable characters, with no space at either end."
        )


def _check_roles(roles: tuple[str, ...], config: Config) -> None:
    defined = ", ".join(config.roles)
    for role in roles:
        if config.roles and role not in config.roles:
            hint = suggest(role, config.roles) or f" The roles are: {defined}."
            raise SetupError(f"The role {role!r} is not defined.{hint}")
    if config.roles and not roles:
        _warn(f"Without --role, this token may use nothing. The roles are: {defined}.")
    if roles and not config.roles:
        _warn("No [roles] are defined, so only the server's own code can limit this token.")


def _warn(text: str) -> None:
    terminal.say(f"ferrule: warning: {text}", err=True)


def _lifetime(text: str) -> int | None:
    """The seconds that --expires stands for. None for never."""
    text = text.strip()
    if text.lower() == "never":
        return None
    # A capital M could mean months, so it is not taken for minutes.
    found = re.fullmatch(r"([0-9]{1,12}) ?([smhdwySHDWY])", text)
    seconds = int(found[1]) * _UNITS[found[2].lower()] if found else 0
    if not 0 < seconds <= _LONGEST_YEARS * _UNITS["y"]:
        raise SetupError(
            f"--expires is {text[:40]!r}. Write a time from 1s to {_LONGEST_YEARS}y, such as 90d. "
            "The units are s, m (minutes), h, d, w and y."
        )
    return seconds


def _as_json(name: str, token: IssuedToken) -> dict[str, Any]:
    return {
        "name": name,
        "roles": token.roles,
        "tenant": token.tenant,
        "created": _time(token.created),
        "expires": _time(token.expires) if token.expires else None,
        "expired": token.has_expired,
    }


def _print_table(tokens: dict[str, IssuedToken]) -> None:
    rows = [["NAME", "ROLES", "TENANT", "CREATED", "EXPIRES"]]
    for name, token in tokens.items():
        expires = _time(token.expires) if token.expires else "never"
        if token.has_expired:
            expires += " (expired)"
        roles = ",".join(token.roles) or "-"
        rows.append([name, roles, token.tenant or "-", _time(token.created), expires])
    # A Chinese character takes two columns of a terminal.
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        terminal.say("  ".join(map(set_cell_size, row, widths)).rstrip())


def _time(seconds: float) -> str:
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
