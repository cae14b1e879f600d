"""A caller's OAuth tokens on a connection, and refreshing them when several workers want to.

A refresh token may work only once, and a second use may end the whole login. So a worker first
takes a lease on the stored row, and the others wait for its result.
"""

import asyncio
import contextlib
import logging
import time

import msgspec

from ferrule.client.auth.grants import TokenRefused
from ferrule.client.auth.saved import Login
from ferrule.client.errors import TransportError
from ferrule.client.transports import web
from ferrule.core.errors import ToolError
from ferrule.core.store import DEADLINE_SECONDS, StoreError
from ferrule.credentials.keyring import Keyring
from ferrule.credentials.logins import Issuer
from ferrule.credentials.vault import Owner, Row, Stored

log = logging.getLogger("ferrule")

# Longer than a request for a token may take, so that only a dead worker's lease runs out.
_LEASE_SECONDS = 45
_POLL_SECONDS = 0.05
_RETRY_SECONDS = 0.5
# How long a connection that is closing still waits for the store.
_CLOSING_SECONDS = 10
# The authorization server no longer knows the client. A new login registers it again.
_UNKNOWN_CLIENT = ("invalid_client", "unauthorized_client")
# Another worker's token may be refused too. One that is new is not merely old.
_MOST_RENEWALS = 2


class PersonalTokens:
    """The `TokenSource` of one caller's connections."""

    def __init__(self, keyring: Keyring, owner: Owner, stored: Stored) -> None:
        self.current = _login_in(stored).access_token
        # The tokens that an upstream might still repeat in an error.
        self.recent = [self.current or ""]
        self._keyring = keyring
        self._vault = keyring.vault
        self._owner = owner
        self._label = f"The login of {owner.name!r} at {keyring.name}"
        self._id = stored.row.id
        self._renewal: asyncio.Task[bool] | None = None
        self._late_save: asyncio.Task[None] | None = None
        self._is_closed = False

    def headers(self, method: str, url: web.URL) -> dict[str, str]:
        """The headers that authorize one request."""
        return {"Authorization": f"Bearer {self.current}"}

    async def handle_challenge(
        self, response: web.AnyResponse, refused: str | None, tried: set[str]
    ) -> bool:
        """Get a token in place of a refused one. False if only a new login would help."""
        if response.status != 401 or len(tried) >= _MOST_RENEWALS or self._is_closed:
            return False
        tried.add(str(len(tried)))
        if self.current != refused:
            return True
        if not self._renewal or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
            self._renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            # A cancelled call must not lose the tokens that are on their way.
            return await asyncio.shield(self._renewal)
        except (TransportError, TokenRefused, StoreError, ToolError) as error:
            # It has no status, because the credential itself has not been refused.
            raise TransportError(
                f"The login could not be refreshed: {error}", may_have_run=False
            ) from None

    async def close(self) -> None:
        """Wait until a refresh that is under way has been stored."""
        self._is_closed = True
        if self._renewal:
            await asyncio.wait([self._renewal])
        if self._late_save:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._late_save, _CLOSING_SECONDS)

    async def _renew(self) -> bool:
        assert self._keyring.logins
        if self._late_save:  # Until it ends, the stored refresh token may be a spent one.
            _, waiting = await asyncio.wait([self._late_save], timeout=DEADLINE_SECONDS)
            if waiting:
                raise ToolError(
                    "The tokens of the last refresh are not yet stored. Try again shortly."
                )
        async with contextlib.AsyncExitStack() as stack:
            issuer: Issuer | None = None
            while not self._is_closed:
                stored = await self._vault.read(self._owner)
                if stored is None or stored.row.id != self._id:
                    return False
                login = _login_in(stored)
                has_expired = login.expires is not None and login.expires <= time.time()
                if login.access_token != self.current and not has_expired:
                    self._use(login)
                    return True
                if not login.refresh_token:
                    return False
                if time.time() < stored.row.leased_until:
                    await asyncio.sleep(_POLL_SECONDS)
                    continue
                if issuer is None:
                    issuer = await stack.enter_async_context(self._keyring.logins.issuer())
                if not issuer.has_issued(login):
                    return False
                until = time.time() + _LEASE_SECONDS
                leased = msgspec.structs.replace(stored.row, leased_until=until)
                if await self._vault.swap(self._owner, stored.row, leased):
                    return await self._refresh(issuer, stored, leased)
        return False

    async def _refresh(self, issuer: Issuer, stored: Stored, leased: Row) -> bool:
        login = _login_in(stored)
        try:
            await issuer.refresh(login)
        except (TransportError, TokenRefused) as error:
            if isinstance(error, TokenRefused) and error.code == "invalid_grant":
                log.info("%s has ended", self._label)
                if await self._save(leased, None):
                    await self._keyring.announce(self._owner, None)
                return False
            await self._save(leased, stored.row)
            if isinstance(error, TokenRefused) and error.code in _UNKNOWN_CLIENT:
                log.warning("%s could not be refreshed: %r", self._label, str(error))
                return False
            raise
        self._use(login)
        # If the owner has removed or replaced the credential meanwhile, this changes nothing.
        await self._save(
            leased, await self._vault.row_for(self._owner, stored.credential, self._id)
        )
        return True

    async def _save(self, leased: Row, new: Row | None) -> bool:
        """The old refresh token may be spent, so an outage of the store must not lose the new."""
        try:
            return await self._vault.swap(self._owner, leased, new)
        except StoreError:
            log.warning("%s is not yet stored. This worker keeps trying.", self._label)
            self._late_save = asyncio.create_task(self._save_when_possible(leased, new))
            return False

    async def _save_when_possible(self, leased: Row, new: Row | None) -> None:
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            with contextlib.suppress(StoreError):
                if await self._vault.swap(self._owner, leased, new):
                    log.info("%s is now stored", self._label)
                return

    def _use(self, login: Login) -> None:
        self.current = login.access_token
        self.recent = [self.recent[-1], self.current or ""]


def _login_in(stored: Stored) -> Login:
    assert stored.credential.login
    return stored.credential.login
