"""Each caller's credential for one upstream or API, as this worker knows it."""

import asyncio
import logging
import shlex
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ferrule.core.call import Call, scope_of
from ferrule.core.caller import Caller
from ferrule.core.errors import ToolError
from ferrule.core.store import Store
from ferrule.credentials.settings import PersonalHeaders
from ferrule.credentials.vault import Credential, Owner, Stored, Vault
from ferrule.registry.provider import Environment
from ferrule.wire.headers import OWN_URL

if TYPE_CHECKING:
    from ferrule.credentials.logins import Logins

log = logging.getLogger("ferrule")

# Workers tell each other of a change. One that missed it is wrong for no longer than this.
_FRESH_SECONDS = 1
_MOST_KNOWN = 10_000


class NotConnected(ToolError):
    """The caller has handed over no credential."""


class Keyring:
    """`host` is where the credentials go, or "" for a subprocess. `logins` is for OAuth."""

    def __init__(
        self, name: str, settings: PersonalHeaders, host: str, logins: "Logins | None" = None
    ) -> None:
        self.name = name
        self.settings = settings
        self.logins = logins
        self.host = host
        # Is given an owner who has connected or been forgotten, and any new credential's id.
        self.on_change: Callable[[Owner, str | None], None] = lambda owner, id: None
        # Each with the time at which it was read, oldest first.
        self._known: dict[Owner, tuple[float, Stored]] = {}
        self._change_count = 0

    def start(self, environment: Environment) -> None:
        """Follow the changes that any worker makes, until the provider is closed."""
        self._store = environment.store
        self.vault = Vault(self._store, self.name)
        environment.cleanup.enter_context(
            self._store.subscribed(self._hear, _channel_of(self.name))
        )
        if self.vault.has_key_in_store:
            log.warning(
                "The personal credentials for %s are in the same store as their key. Set "
                "FERRULE_SECRET, so that a copy of the store is not enough to decrypt them.",
                self.name,
            )

    async def require(self, call: Call) -> tuple[Owner, Stored]:
        """The credential of a call's caller. Raises ToolError, which says how to connect."""
        owner = self.owner_of(scope_of(call).caller)
        stored = await self.find(owner)
        if stored is None:
            raise NotConnected(
                f"{self.name} needs a credential of your own, and you have not given one. "
                f"{self.how_to_connect(call)}"
            )
        return owner, stored

    async def find(self, owner: Owner) -> Stored | None:
        """An owner's credential, if there is one that fits the settings."""
        known = self._known.get(owner)
        if known and time.monotonic() < known[0] + _FRESH_SECONDS:
            return known[1]
        began, change_count = time.monotonic(), self._change_count
        stored = await self.vault.read(owner)
        self._known.pop(owner, None)
        if stored is None or not self._fits(stored.credential):
            return None
        if change_count == self._change_count:  # Otherwise it may be out of date already.
            self._known[owner] = began, stored
            if len(self._known) > _MOST_KNOWN:
                del self._known[next(iter(self._known))]
        return stored

    async def save(self, owner: Owner, credential: Credential) -> None:
        """Store a credential in place of any other, with effect on every worker."""
        row = await self.vault.put(owner, credential)
        log.info("%r has connected to %s", owner.name, self.name)
        await self.announce(owner, row.id)

    async def forget(self, owner: Owner) -> bool:
        """Remove a credential, with effect on every worker. False if there was none."""
        was_there = await self.vault.remove(owner)
        if was_there:
            log.info("The credential of %r for %s is removed", owner.name, self.name)
            await self.announce(owner, None)
        return was_there

    async def announce(self, owner: Owner, id: str | None) -> None:
        """Tell all workers of a change, and give them time to hear."""
        await announce(self._store, self.name, owner, id)

    def owner_of(self, caller: Caller) -> Owner:
        """Raises ToolError for a caller without a name, who could be anybody."""
        if caller.name is None:
            raise ToolError(
                f"{self.name} takes each caller's own credential, and this caller has no name. "
                "Call over HTTP, with a token or a login for this server."
            )
        return Owner(caller.name, caller.tenant)

    def how_to_connect(self, call: Call) -> str:
        """A sentence that ends with the command to run."""
        url = (scope_of(call).headers or {}).get(OWN_URL, b"URL").decode("latin-1")
        command = shlex.join(["ferrule", "connect", url, self.name])
        return (
            "Ask the user to run this in a terminal, with their token for this server in "
            f"FERRULE_TOKEN, or with --oauth: {command}"
        )

    def _fits(self, credential: Credential) -> bool:
        return credential.host == self.host and bool(credential.login) == bool(self.logins)

    def _hear(self, event: tuple[str, str | None, str | None]) -> None:
        name, tenant, id = event
        self._change_count += 1
        self._known.pop(Owner(name, tenant), None)
        self.on_change(Owner(name, tenant), id)


async def announce(store: Store, source: str, owner: Owner, id: str | None) -> None:
    """Tell the keyrings for `source` of an owner's new credential, or that there is none."""
    await store.publish(_channel_of(source), [*owner, id])
    await asyncio.sleep(store.lag)


def _channel_of(source: str) -> str:
    return f"credentials for {source}"
