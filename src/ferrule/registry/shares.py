"""Each provider's share of the calls that may run at once, so that a stuck one cannot take all."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ferrule.core.events import Events, HealthChanged, Overloaded
from ferrule.registry.provider import Provider
from ferrule.registry.routes import Routes
from ferrule.wire.errors import UNAVAILABLE, ProtocolError

log = logging.getLogger("ferrule")

# A provider must refuse nothing for this long before its next refusal is logged again.
_QUIET_SECONDS = 5


class Shares:
    """Half of the limit is divided equally among the providers. Any of them may use the rest."""

    def __init__(self, limit: int) -> None:
        # It also counts the calls that a provider still has after a reload has replaced it.
        self.running: dict[Provider, int] = defaultdict(int)
        self._limit = limit

    def start(self, events: Events) -> None:
        """Call this at each start of the application."""
        self._events = events
        # For each provider that is known to be saturated: whether it has refused a call lately.
        self._has_refused: dict[Provider, bool] = {}

    def divide_among(self, providers: Sequence[Provider], routes: Routes) -> None:
        """Call this at the start, and after each reload."""
        self._routes = routes
        # No provider's own share can be smaller than this.
        self._least_share = self._own_share(len(providers))

    def forget(self, provider: Provider) -> None:
        """Drop a provider that is no longer served."""
        self.running.pop(provider, None)

    def enter(self, provider: Provider) -> None:
        """Count a call, or refuse it. Subtract it from `running` when it ends."""
        if self.running[provider] >= self._least_share and self.is_full(provider):
            raise self._refusal(provider)
        self.running[provider] += 1

    @contextlib.contextmanager
    def counted(self, provider: Provider) -> Iterator[None]:
        """The same as a block, where a little more time does not matter."""
        self.enter(provider)
        try:
            yield
        finally:
            self.running[provider] -= 1

    @contextlib.contextmanager
    def uncounted(self, provider: Provider) -> Iterator[None]:
        """For a call that another provider counts meanwhile."""
        self.running[provider] -= 1
        try:
            yield
        finally:
            self.running[provider] += 1

    def is_full(self, provider: Provider) -> bool:
        """Whether a provider has used up both its own share and the common one."""
        count = max(self._routes.provider_count(), 1)
        own = self._own_share(count)
        common_in_use = sum(max(calls - own, 0) for calls in self.running.values())
        return self.running.get(provider, 0) >= own and common_in_use >= self._limit - own * count

    def _own_share(self, providers: int) -> int:
        return max(self._limit // (2 * providers), 1)

    def _refusal(self, provider: Provider) -> ProtocolError:
        calls = self.running[provider]
        if provider not in self._has_refused:
            log.warning(
                "%s has %d unfinished calls, and refuses more. Find out why it is slow, or raise "
                "limits.calls.",
                provider.label,
                calls,
            )
            self._events.emit(HealthChanged(provider.name, "saturated"))
            self._check_later(provider)
        self._has_refused[provider] = True
        self._events.emit(Overloaded())
        return ProtocolError(
            UNAVAILABLE,
            "This call did not run, because this part of the server is busy "
            f"(unfinished calls: {calls}). Try again shortly, or raise limits.calls.",
        )

    def _check_later(self, provider: Provider) -> None:
        asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._check, provider)

    def _check(self, provider: Provider) -> None:
        if self._has_refused[provider] or self.is_full(provider):
            self._has_refused[provider] = False
            self._check_later(provider)
        else:
            del self._has_refused[provider]
            log.info("%s takes calls again", provider.label)
            self._events.emit(HealthChanged(provider.name, provider.health))
