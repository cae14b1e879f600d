"""An upstream that each caller reaches with a credential of their own, as a provider."""

import asyncio
import contextlib
from collections.abc import Iterator
from urllib.parse import unquote

from ferrule.client.transports import web
from ferrule.core.call import Call, Outcome, scope_of
from ferrule.core.errors import ToolError
from ferrule.core.store import StoreError
from ferrule.credentials import templates
from ferrule.credentials.keyring import Keyring, NotConnected
from ferrule.credentials.logins import Logins
from ferrule.credentials.settings import Personal
from ferrule.credentials.tokens import PersonalTokens
from ferrule.credentials.vault import Owner, Stored
from ferrule.gateway import settings
from ferrule.gateway.access import Access
from ferrule.gateway.account import Account
from ferrule.gateway.accounts import Accounts
from ferrule.gateway.entries import UpstreamEntry, entries_of
from ferrule.gateway.forwarder import as_error_of
from ferrule.gateway.tasks import ForwardingProvider, TaskIds
from ferrule.gateway.upstream import Upstream
from ferrule.registry.entry import Entry, ToolEntry
from ferrule.registry.listener import Listener
from ferrule.registry.provider import Environment, Offer
from ferrule.wire import apps, messages
from ferrule.wire.messages import ENTRY_KINDS, LIST_METHODS, LISTS, EntryKind, Json

_MOST_OVER_HTTP = 250
_MOST_SUBPROCESSES = 50
_SUBSCRIBE_SECONDS = 5


class PersonalProvider(ForwardingProvider):
    """It has no connection of its own, and so is never down.

    Its entries belong to no connection either. `forward` chooses one by the caller of each call.
    """

    is_personal = True

    def __init__(
        self, name: str, table: settings.Upstream, personal: Personal, keep_tasks: float
    ) -> None:
        super().__init__(name, table)
        self._table = table
        self._personal = personal
        self._keep_tasks = keep_tasks
        host = web.parse_url(table.url).host if table.url else None
        logins = None
        if table.url and personal.login:
            logins = Logins(table.url, table.headers, personal.login)
        self.keyring = Keyring(name, personal, host or "", logins)
        self.keyring.on_change = self._credential_changed
        self._listeners: dict[Owner, set[Listener]] = {}
        self._fallback_resource = UpstreamEntry("resource", "", {}, self)

    @property
    def holds_calls(self) -> bool:  # type: ignore[override]
        return any(account.forwarder.held_calls.is_busy for account in self._accounts.all)

    async def start(self, environment: Environment) -> None:
        personal = self._personal
        self._environment = environment
        self._tasks = TaskIds(self.name, environment.store, self._keep_tasks)
        most = personal.max_callers or (_MOST_OVER_HTTP if self._table.url else _MOST_SUBPROCESSES)
        self.keyring.start(environment)
        self._accounts = Accounts(
            self.keyring, self._open, most, personal.idle_seconds, self._table.timeout
        )

    async def has_current_lists(self) -> bool:
        return False

    async def offer_for(self, call: Call, stale: EntryKind | None) -> Offer:
        async with self._accounts.using(call) as account:
            return await account.offer(stale)

    async def advice_for(self, call: Call) -> str | None:
        try:
            await self.keyring.require(call)
        except NotConnected as error:
            return str(error)
        except (ToolError, StoreError):
            pass  # Connecting would not help.
        return None

    async def forward(self, call: Call, changes: Json) -> Outcome:
        try:
            async with self._accounts.using(call) as account:
                return await account.forwarder.forward(call, changes)
        except ToolError as error:
            raise as_error_of(call, error) from None

    async def add_listener(self, listener: Listener) -> None:
        caller = scope_of(listener.call).caller
        if caller.name is None:
            return
        listener.cleanup.enter_context(self._listening(self.keyring.owner_of(caller), listener))
        uris = [uri for uri, owner in listener.owners.items() if owner is self]
        if uris:
            has_tried = asyncio.Event()
            following = asyncio.create_task(self._follow(listener.call, uris, has_tried))
            listener.cleanup.push_async_callback(asyncio.wait, [following])
            listener.cleanup.callback(following.cancel)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(has_tried.wait(), _SUBSCRIBE_SECONDS)

    def begin_closing(self, seconds: float) -> None:
        for account in self._accounts.all:
            account.forwarder.held_calls.close()

    async def close(self) -> None:
        await self._accounts.close()

    def _open(self, call: Call, owner: Owner, stored: Stored) -> Account:
        secret, login = stored.credential.secret, stored.credential.login
        access = Access(
            credential_id=stored.row.id,
            headers=templates.with_secret(self._personal.headers, secret or ""),
            env=templates.with_secret(self._personal.env, secret or ""),
            secret=secret,
            tokens=PersonalTokens(self.keyring, owner, stored) if login else None,
            advice=self.keyring.how_to_connect(call),
        )
        return Account(
            f"{self.name} (for {owner.name!r})",
            self._table,
            self._environment,
            access,
            self._make_entries,
            self._fallback_resource,
            _CallerListeners(self._listeners, owner, self),
        )

    def _make_entries(self, upstream: Upstream, method: str) -> list[Entry]:
        entries = entries_of(upstream, method, self, self._tasks)
        secrets = upstream.access.distinct_secrets
        for entry in entries:
            entry.secrets = secrets
        if upstream.page_uris:
            self.extensions = [apps.EXTENSION]
        starts_tasks = any(isinstance(one, ToolEntry) and one.starts_tasks for one in entries)
        if starts_tasks and not self.starts_tasks:
            self.starts_tasks = True
            self.changes.entries_changed("tool")
        return entries

    def _credential_changed(self, owner: Owner, id: str | None) -> None:
        self._accounts.credential_changed(owner, id)
        for kind in ENTRY_KINDS:
            _CallerListeners(self._listeners, owner, self).list_changed(kind)

    @contextlib.contextmanager
    def _listening(self, owner: Owner, listener: Listener) -> Iterator[None]:
        self._listeners.setdefault(owner, set()).add(listener)
        try:
            yield
        finally:
            self._listeners[owner].remove(listener)
            if not self._listeners[owner]:
                del self._listeners[owner]

    async def _follow(self, call: Call, uris: list[str], has_tried: asyncio.Event) -> None:
        """Subscribe with the caller's credential, and again with any that replaces it."""
        user = self.keyring.owner_of(scope_of(call).caller)
        while True:
            try:
                async with (
                    self._accounts.using(call) as account,
                    contextlib.AsyncExitStack() as stack,
                ):
                    for uri in uris:
                        await stack.enter_async_context(account.upstream.subscribed(uri, user))
                    has_tried.set()
                    await account.is_retired.wait()
            except (ToolError, StoreError):
                has_tried.set()
                await asyncio.sleep(_SUBSCRIBE_SECONDS)


class _CallerListeners:
    """Those of a provider's listeners that are one owner's."""

    def __init__(
        self, listeners: dict[Owner, set[Listener]], owner: Owner, provider: PersonalProvider
    ) -> None:
        self._listeners = listeners
        self._owner = owner
        self._provider = provider

    def list_changed(self, kind: EntryKind) -> None:
        method = messages.LIST_CHANGES[LISTS[LIST_METHODS[kind]].change]
        for listener in list(self._listeners.get(self._owner, ())):
            listener.list_changed(method)

    def resource_updated(self, uri: str) -> None:
        for listener in list(self._listeners.get(self._owner, ())):
            owned = (one for one, owner in listener.owners.items() if owner is self._provider)
            listener.resources_updated({unquote(uri)}.intersection(map(unquote, owned)))
