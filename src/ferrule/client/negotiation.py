"""Finding out which transport and era a server speaks."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from ferrule.client.connection import Connection
from ferrule.client.errors import Silence, TransportError, details
from ferrule.client.legacy import LegacyConnection, no_common_revision
from ferrule.client.link import Link, Options
from ferrule.client.modern import ModernConnection
from ferrule.client.targets import Command, Remote, Resolved
from ferrule.client.transports.base import Transport
from ferrule.client.transports.local import Local
from ferrule.client.transports.stdio import Stdio
from ferrule.core.errors import SetupError, suggest
from ferrule.wire import errors, revisions
from ferrule.wire.errors import ProtocolError
from ferrule.wire.revisions import MODERN

if TYPE_CHECKING:
    from ferrule.client.transports.http import Http

# How long a server may ignore `server/discover` before the client tries `initialize`.
_PROBE_SECONDS = 5
# What old servers answer over HTTP to a method that they do not know, or to a POST.
_NOT_MODERN = (200, 202, 204, 400, 404, 405, 406, 415, 422, 500)
_NOT_STREAMABLE = (400, 404, 405)


def check_revision(pinned: str | None) -> None:
    """Refuse a revision that Ferrule does not know."""
    if pinned not in (None, *revisions.REVISIONS):
        raise SetupError(
            f"Unknown revision {pinned!r}.{suggest(str(pinned), revisions.REVISIONS)} "
            f"Use one of {', '.join(revisions.REVISIONS)}."
        )


async def connect(target: Resolved, options: Options) -> Connection:
    """Connect with the transport and the newest revision that both sides can use."""
    pinned = options.revision
    check_revision(pinned)
    if isinstance(target, Remote) and target.sse:
        try:
            return await _over_sse(target, options)
        except TransportError as error:
            if error.status not in _NOT_STREAMABLE:  # Settings often say "sse" of any HTTP server.
                raise
    try:
        async with open_link(transport_for(target, options), options) as link:
            return await _negotiate(link)
    except _ExitedOnDiscover as exited:
        try:
            async with open_link(transport_for(target, options), options) as link:
                return await _handshake(link, pinned)
        except Silence:
            raise exited.error from None  # It may be on its way to the same crash.
    except TransportError as error:
        may_be_old = details(error).kind == "status" and error.status in _NOT_STREAMABLE
        if isinstance(target, Remote) and may_be_old and pinned != MODERN:
            try:
                return await _over_sse(target, options)
            except TransportError as second:
                if second.status in (401, 403):  # Otherwise the first error says more.
                    raise second from None
        raise


def transport_for(target: Resolved, options: Options) -> Transport:
    """A transport for the target, not yet open."""
    if isinstance(target, Remote):
        return _http(target, options)
    if isinstance(target, Command):
        return Stdio(target, options.limits, options.trace)
    return Local(target, options.limits, options.trace, options.caller)


@contextlib.asynccontextmanager
async def open_link(transport: Transport, options: Options) -> AsyncIterator[Link]:
    """An open link, which is closed again only if the block fails."""
    link = Link(transport, options)
    try:
        await link.open()
        yield link
    except BaseException:
        await link.close()
        raise


class _ExitedOnDiscover(Exception):
    """Some old stdio servers exit when their first message is not `initialize`."""

    def __init__(self, error: TransportError) -> None:
        self.error = error


def _http(target: Remote, options: Options) -> "Http":
    from ferrule.client.transports.http import Http

    return Http(target, options.auth, options.limits, options.trace)


async def _over_sse(target: Remote, options: Options) -> Connection:
    from ferrule.client.transports.http import Sse

    async with open_link(Sse(_http(target, options)), options) as link:
        return await _handshake(link, options.revision)


async def _negotiate(link: Link) -> Connection:
    pinned = link.options.revision
    if pinned in revisions.LEGACY:
        return await _handshake(link, pinned)
    try:
        return await _discover(link, None if pinned else _probe_seconds(link))
    except Silence:
        if pinned:
            raise
        return await _after_silence(link)
    except ProtocolError as error:
        if error.code in (errors.HEADER_MISMATCH, errors.MISSING_CAPABILITY):
            raise
        if error.code == errors.UNSUPPORTED_VERSION:
            return await _by_offer(link, _supported(error))
        if pinned:
            raise no_common_revision(
                link.transport.label, ["only older versions"], pinned
            ) from error
    except TransportError as error:
        if pinned:
            raise
        _restart_if_exited(error)
        if error.status not in _NOT_MODERN:
            raise
    return await _handshake(link, None)


def _probe_seconds(link: Link) -> float:
    return min(_PROBE_SECONDS, link.options.timeout / 2)


async def _after_silence(link: Link) -> Connection:
    """An old server may ignore `server/discover`, but a server of any era may be slow to start."""
    try:
        legacy = await _initialize(link, None)
    except ProtocolError as refusal:
        try:
            return await _discover(link, None)
        except (ProtocolError, Silence):
            raise refusal from None
    except TransportError as error:
        _restart_if_exited(error)
        raise
    # Over HTTP a late result cannot be seen, because its stream has been closed.
    may_be_modern = link.transport.has_late_result or link.transport.streams
    if may_be_modern and (modern := await _discover_again(link)):
        await legacy.abandon()
        return modern
    await legacy.begin()
    return legacy


async def _discover_again(link: Link) -> Connection | None:
    """None if the server is an old one, or `initialize` has bound it to the legacy era."""
    try:
        return await _discover(link, _probe_seconds(link))
    except ProtocolError:
        return None
    except TransportError as error:
        _restart_if_exited(error)
        return None


def _restart_if_exited(error: TransportError) -> None:
    if details(error).kind == "exit":
        raise _ExitedOnDiscover(error) from None


async def _discover(link: Link, timeout: float | None) -> Connection:
    connection = ModernConnection(link)
    found = await connection.discover(timeout)
    offered = found.get("supportedVersions")
    if not isinstance(offered, list) or not isinstance(found.get("capabilities"), dict):
        # Some old servers answer anything with an empty result.
        raise ProtocolError(errors.METHOD_NOT_FOUND, "The reply to server/discover is invalid.")
    if MODERN not in offered:
        raise ProtocolError(errors.UNSUPPORTED_VERSION, "Unsupported.", {"supported": offered})
    connection.discovered = found
    return connection


async def _by_offer(link: Link, offered: list[object]) -> Connection:
    """A modern refusal lists the server's versions, so there is nothing to guess."""
    pinned = link.options.revision
    common = [one for one in revisions.REVISIONS if one in offered and pinned in (None, one)]
    if not common:
        raise no_common_revision(link.transport.label, offered, pinned)
    if common[0] == MODERN:
        return await _discover(link, None)
    return await _handshake(link, common[0])


async def _handshake(link: Link, revision: str | None) -> Connection:
    connection = await _initialize(link, revision)
    await connection.begin()
    return connection


async def _initialize(link: Link, revision: str | None) -> LegacyConnection:
    connection = LegacyConnection(link, revision or revisions.NEWEST_LEGACY.name)
    try:
        await connection.initialize()
    except ProtocolError as error:
        offered, pinned = _supported(error), link.options.revision
        if not offered or (MODERN in offered and not pinned):
            raise
        older = [one for one in revisions.LEGACY if one in offered and one < connection.revision]
        if pinned or not older:
            raise no_common_revision(link.transport.label, offered, pinned) from None
        return await _initialize(link, older[0])
    return connection


def _supported(error: ProtocolError) -> list[object]:
    offered = error.data.get("supported") if isinstance(error.data, dict) else None
    return offered if isinstance(offered, list) else []
