"""One upstream server: staying connected to it, and calling it."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Hashable
from typing import Literal, Protocol

from ferrule.client.errors import Silence, TransportError
from ferrule.client.subscription import Subscription
from ferrule.core.call import Outcome
from ferrule.core.errors import SetupError, ToolError, report_crash
from ferrule.core.limits import Limits
from ferrule.gateway import settings
from ferrule.gateway.access import Access
from ferrule.gateway.connection import PooledConnection, UpstreamCall
from ferrule.gateway.list_cache import ListCache
from ferrule.gateway.pool import Pool
from ferrule.wire import apps, messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import LISTS, Json

log = logging.getLogger("ferrule")

Health = Literal["starting", "up", "silent", "down"]

_PROBE_SECONDS = 10
_LONGEST_BACKOFF = 30
# How long a call waits for an attempt to connect, and a listen for its subscriptions.
_CONNECT_SECONDS = 10
_SUBSCRIBE_SECONDS = 3


class UpstreamObserver(Protocol):
    """Is told what happens to an upstream."""

    def list_changed(self, method: str) -> None: ...

    def resource_updated(self, uri: str) -> None: ...

    def state_changed(self) -> None:
        """`health` or `discovered` has changed."""


class Upstream:
    """It starts to connect when it is made, and reconnects until it is closed.

    It gives up if a caller's own credential is refused, since more attempts could lock the account.
    """

    def __init__(
        self,
        name: str,
        table: settings.Upstream,
        limits: Limits,
        observer: UpstreamObserver,
        access: Access,
    ) -> None:
        self.name = name
        self.table = table
        self.access = access
        self.is_refused = False
        self.health: Health = "starting"
        self.lists = {
            method: ListCache(name, method, self._list_changed, access.hide) for method in LISTS
        }
        # The pages that its tools name. It need not list them as resources.
        self.page_uris: list[str] = []
        # Its last `server/discover` result. Empty until it has been up.
        self.discovered: Json = {}
        # Set except while an attempt to connect is under way.
        self.settled = asyncio.Event()
        self._limits = limits
        self._observer = observer
        self._pool: Pool | None = None
        # Set when the connection should be checked before the next regular probe.
        self._needs_check = asyncio.Event()
        self._subscriber_counts: Counter[str] = Counter()
        # By URI. The one for changes to the lists is under None.
        self._subscriptions: dict[str | None, Subscription] = {}
        self._closing_pools: set[asyncio.Task[None]] = set()
        self._task = asyncio.create_task(self._reconnect_for_ever())

    async def close(self) -> None:
        """Disconnect, and end any child processes."""
        self._task.cancel()
        await asyncio.wait([self._task])
        await asyncio.sleep(0)  # A task that has not begun would not clean up.
        for closing in self._closing_pools:
            closing.cancel()
        await asyncio.gather(*self._closing_pools, return_exceptions=True)

    @property
    def instructions(self) -> str | None:
        """Those that it gave when it was last up."""
        instructions = self.discovered.get("instructions")
        return instructions if isinstance(instructions, str) else None

    async def wait_until_connected(self) -> None:
        """Raises ToolError if it is down."""
        await self._connected()

    def offers(self, capability: str) -> bool:
        """Whether it declared a capability when it was last up."""
        return capability in self.discovered.get("capabilities", ())

    async def refresh(self, method: str) -> None:
        """Fetch one of its lists again, unless that is still fresh."""
        if self._pool and self.health == "up":
            await self.lists[method].refresh(self._pool.first.client)

    async def asks_during_calls(self) -> bool:
        """Whether a call must be held open while its questions are answered."""
        pool = await self._connected()
        return pool.asks_during_calls

    async def call(self, call: UpstreamCall) -> Outcome:
        """Raises ToolError if there is no proper reply. The details are for the log alone."""
        connection = None
        while connection is None:
            pool = await self._connected()
            connection = await pool.acquire(call)
        call.call.revision = connection.client.revision
        outcome = None
        try:
            with connection.running(call):
                outcome = await connection.client.observed(call.call)
            return outcome
        except TransportError as error:
            self._needs_check.set()
            log.warning("Upstream %s failed a call: %r", self.name, self.access.hide(str(error)))
            if self._is_refusal(error):
                raise self._refused() from None
            what = "did not answer in time" if isinstance(error, Silence) else "failed"
            effect = "may have run" if error.may_have_run else "did not run"
            raise ToolError(
                f"The upstream {self.name} {what}, and the call {effect}. "
                "The gateway's log has the details."
            ) from None
        finally:
            pool.release(call, has_finished=outcome is not None)

    @contextlib.asynccontextmanager
    async def subscribed(self, uri: str, user: Hashable) -> AsyncIterator[None]:
        """However many callers subscribe to a URI, the upstream sees one."""
        self._subscriber_counts[uri] += 1
        try:
            if self._pool:
                self._pool.first.add_user(user)
                await self._subscribe(self._pool, uri)
            yield
        finally:
            self._subscriber_counts[uri] -= 1
            if not self._subscriber_counts[uri]:
                del self._subscriber_counts[uri]
                if uri in self._subscriptions:
                    await self._subscriptions.pop(uri).stop()

    async def _connected(self) -> Pool:
        if self._pool and not self._pool.is_closed and not self._pool.first.client.has_failed:
            return self._pool
        if self._pool:
            self.settled.clear()  # It is about to reconnect.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.settled.wait(), _CONNECT_SECONDS)
        if self.is_refused:
            raise self._refused()
        if not self._pool or self._pool.is_closed:
            # A subprocess has no way to say that it was the credential.
            doubt = f" Your credential may be wrong. {self.access.advice}" * bool(self.access.env)
            raise ToolError(
                f"The upstream {self.name} is down, and the call did not run. Try again later. "
                f"The gateway's log has the details.{doubt}"
            )
        return self._pool

    def _is_refusal(self, error: Exception) -> bool:
        is_personal = self.access.credential_id is not None
        return is_personal and isinstance(error, TransportError) and error.status in (401, 403)

    def _refused(self) -> ToolError:
        return ToolError(
            f"The upstream {self.name} refused your credential, and the call did not run. "
            f"{self.access.advice}"
        )

    def _list_changed(self, method: str) -> None:
        page_uris = list(filter(None, map(apps.page_of, self.lists["tools/list"].items)))
        if page_uris != self.page_uris:
            self.page_uris = page_uris
            self._observer.list_changed("resources/list")
        self._observer.list_changed(method)

    def _set_health(self, health: Health) -> None:
        self.health = health
        self._observer.state_changed()

    async def _reconnect_for_ever(self) -> None:
        failures = 0
        last_problem = None
        while True:
            began = time.monotonic()
            self.settled.clear()
            try:
                await self._stay_connected()
                continue
            except (TransportError, ProtocolError, SetupError) as error:
                problem = self.access.hide(str(error))
                self.is_refused = self._is_refusal(error)
            except Exception as error:
                problem = report_crash(f"upstream {self.name}", error)
            was_up = self.health in ("up", "silent")
            self._set_health("down")
            if was_up or problem != last_problem:
                log.error("Upstream %s is down: %r", self.name, problem)
            if self.is_refused:
                return self.settled.set()
            last_problem = problem
            was_stable = was_up and time.monotonic() - began > _PROBE_SECONDS
            failures = 0 if was_stable else failures + 1
            if not was_up or failures > 3:  # Callers wait out a brief restart.
                self.settled.set()
            await asyncio.sleep(min(0.1 * 2 ** min(failures, 10), _LONGEST_BACKOFF))

    async def _stay_connected(self) -> None:
        """Returns only if the pool must be made anew although nothing has failed."""
        first = await self._connect()
        pool = Pool(
            first, self.name, self.table, self._connect, self._needs_check.set, self.access.hide
        )
        client = first.client
        client.on_failure(self._needs_check.set)
        try:
            await self._subscribe(pool, None)
            await asyncio.gather(
                *(cache.refresh(client, _CONNECT_SECONDS) for cache in self.lists.values())
            )
            self._pool = pool
            self.discovered = client.discovered
            self._set_health("up")
            self.settled.set()
            log.info("Upstream %s is up, on %s", self.name, client.revision)
            uris = list(self._subscriber_counts)
            await asyncio.gather(*(self._resubscribe(pool, uri) for uri in uris))
            while not pool.is_closed:
                self._needs_check.clear()
                await self._probe(pool)
                await pool.close_idle()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._needs_check.wait(), _PROBE_SECONDS)
        finally:
            await self._disconnect(pool)

    async def _disconnect(self, pool: Pool) -> None:
        self._pool = None
        self.settled.clear()
        for cache in self.lists.values():
            cache.reset()
        pool.stop_accepting()
        closing = asyncio.create_task(pool.close())
        self._closing_pools.add(closing)
        closing.add_done_callback(self._closing_pools.discard)
        subscriptions, self._subscriptions = self._subscriptions, {}
        await asyncio.gather(*(one.stop() for one in subscriptions.values()))

    async def _connect(self) -> PooledConnection:
        connection = PooledConnection(self.name, self._on_notification)
        await connection.open(self.table, self._limits, self.access)
        return connection

    async def _probe(self, pool: Pool) -> None:
        try:
            with contextlib.suppress(ProtocolError):  # Any answer will do.
                await pool.first.client.ping(_PROBE_SECONDS)
            self._set_health("up")
        except Silence:
            self._set_health("silent")  # It may only be busy, and a restart would end its calls.
        except TransportError as error:
            if error.status != 429:
                raise

    async def _resubscribe(self, pool: Pool, uri: str) -> None:
        pool.first.add_user(object())
        await self._subscribe(pool, uri)
        self._observer.resource_updated(uri)

    async def _subscribe(self, pool: Pool, uri: str | None) -> None:
        """To a resource, or without one, to the lists."""
        client = pool.first.client
        if uri:
            wanted: Json = {"resourceSubscriptions": [uri]}
            changes: list[tuple[str, Json]] = [(messages.RESOURCE_UPDATED, {"uri": uri})]
            is_offered = client.offers("resources", "subscribe") and uri in self._subscriber_counts
        else:
            wanted = dict.fromkeys(messages.LIST_CHANGES, True)
            changes = [(method, {}) for method in messages.LIST_CHANGES.values()]
            is_offered = True

        def missed() -> None:
            for method, params in changes:
                self._on_notification(method, params)

        if is_offered and uri not in self._subscriptions:
            self._subscriptions[uri] = Subscription(client, wanted, self._on_notification, missed)
        if uri in self._subscriptions:
            try:
                with contextlib.suppress(ProtocolError, TimeoutError):
                    await asyncio.wait_for(self._subscriptions[uri].agreed(), _SUBSCRIBE_SECONDS)
            except TransportError:
                self._subscriptions.pop(uri, None)  # The next subscriber tries again.

    def _on_notification(self, method: str, params: Json) -> None:
        if method == messages.RESOURCE_UPDATED:
            self._observer.resource_updated(str(params.get("uri")))
        for name, listed in LISTS.items():
            if method == messages.LIST_CHANGES[listed.change] and self._pool:
                self.lists[name].invalidate(self._pool.first.client)
