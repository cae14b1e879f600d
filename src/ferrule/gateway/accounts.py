"""A personal upstream's connections: apart for each caller, and bounded in number."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Protocol

from ferrule.core.call import Call
from ferrule.core.errors import ToolError
from ferrule.core.store import StoreError
from ferrule.credentials.keyring import Keyring
from ferrule.credentials.vault import Owner, Stored
from ferrule.gateway.account import Account

_SWEEP_SECONDS = 10
# A call uses its account twice: to find its entry, and to run. It keeps its place in between.
_GRACE_SECONDS = 0.1


class Opener(Protocol):
    """Makes the account of a call's caller, which begins to connect."""

    def __call__(self, call: Call, owner: Owner, stored: Stored) -> Account: ...


class Accounts:
    """At most `most` are open or closing. A caller waits for a place for up to `patience`."""

    def __init__(
        self, keyring: Keyring, open: Opener, most: int, idle_seconds: float, patience: float
    ) -> None:
        self._keyring = keyring
        self._open = open
        self._most = most
        self._idle_seconds = idle_seconds
        self._patience = patience
        # Those that take calls, the least recently used first.
        self._current: dict[Owner, Account] = {}
        # Those that take no more, each with the task that closes it when its calls have ended.
        self._retired: dict[Account, asyncio.Task[None]] = {}
        # Callers who need a place take turns, so that a later one cannot always be first.
        self._turn = asyncio.Lock()
        self._waiting_count = self._reserved_count = 0
        self._has_room = asyncio.Event()
        self._is_closed = False
        self._sweeper = asyncio.create_task(self._sweep_regularly())

    @property
    def all(self) -> list[Account]:
        """Every account that is not yet closed."""
        return [*self._current.values(), *self._retired]

    @contextlib.asynccontextmanager
    async def using(self, call: Call) -> AsyncIterator[Account]:
        """The account of a call's caller, which stays open during the block. Raises ToolError."""
        owner, stored = await self._keyring.require(call)
        account = self._usable(owner, stored) or await self._new(call, owner)
        self._current[owner] = self._current.pop(owner)
        with account.in_use():
            yield account

    def credential_changed(self, owner: Owner, id: str | None) -> None:
        """Stop using an owner's account, unless it has the credential with this id."""
        if owner in self._current and self._current[owner].credential_id != id:
            self._retire(owner)

    async def close(self) -> None:
        """Disconnect them all, and end any child processes."""
        self._is_closed = True
        self._sweeper.cancel()
        for owner in list(self._current):
            self._retire(owner)
        for account in self._retired:
            account.is_unused.set()
        await asyncio.wait([self._sweeper, *self._retired.values()])

    def _usable(self, owner: Owner, stored: Stored) -> Account | None:
        account = self._current.get(owner)
        if account and (account.credential_id != stored.row.id or account.should_try_again):
            self._retire(owner)
        return self._current.get(owner)

    async def _new(self, call: Call, owner: Owner) -> Account:
        while True:
            has_place = await self._wait_for_place(owner)
            try:
                # It may have been removed or replaced meanwhile.
                _, stored = await self._keyring.require(call)
            finally:
                self._reserved_count -= has_place
            if self._is_closed:
                raise ToolError("The gateway is closing, and the call did not run.")
            if not self._usable(owner, stored) and has_place:
                self._current[owner] = self._open(call, owner, stored)
            if owner in self._current:
                return self._current[owner]

    async def _wait_for_place(self, owner: Owner) -> bool:
        """Reserve a place. False if another call of the same owner has taken one instead."""
        self._waiting_count += 1
        try:
            async with asyncio.timeout(self._patience), self._turn:
                while owner not in self._current:
                    if len(self._current) + len(self._retired) + self._reserved_count < self._most:
                        self._reserved_count += 1
                        return True
                    self._make_room()
                    self._has_room.clear()
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_GRACE_SECONDS):
                            await self._has_room.wait()
                return False
        except TimeoutError:
            raise ToolError(
                f"The upstream {self._keyring.name} is busy with {self._most} other callers, and "
                "did not run this call. Try again, or raise its setting personal.max_callers."
            ) from None
        finally:
            self._waiting_count -= 1

    def _make_room(self) -> None:
        """Close an idle account for each caller who waits, and for whom none is closing yet."""
        closing = sum(account.is_unused.is_set() for account in self._retired)
        for owner in self._idle_for(_GRACE_SECONDS)[: max(self._waiting_count - closing, 0)]:
            self._retire(owner)

    def _idle_for(self, seconds: float) -> list[Owner]:
        oldest = time.monotonic() - seconds
        return [
            owner
            for owner, account in self._current.items()
            if not account.is_busy and account.last_used < oldest
        ]

    def _retire(self, owner: Owner) -> None:
        account = self._current.pop(owner)
        account.retire()
        self._retired[account] = asyncio.create_task(self._close_when_unused(account))

    async def _close_when_unused(self, account: Account) -> None:
        try:
            await account.is_unused.wait()
            await account.close()
        finally:
            del self._retired[account]
            self._has_room.set()

    async def _sweep_regularly(self) -> None:
        while True:
            await asyncio.sleep(min(_SWEEP_SECONDS, self._idle_seconds / 2))
            for owner in self._idle_for(self._idle_seconds):
                self._retire(owner)
            with contextlib.suppress(StoreError, ToolError):
                await self._notice_missed_changes()

    async def _notice_missed_changes(self) -> None:
        for owner, account in list(self._current.items()):
            stored = await self._keyring.find(owner)
            if self._current.get(owner) is account:
                self.credential_changed(owner, stored.row.id if stored else None)
