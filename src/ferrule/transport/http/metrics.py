"""The route `/metrics`, and who may read it."""

import hmac
from collections.abc import Awaitable, Callable

from ferrule.core.caller import ANONYMOUS, Caller
from ferrule.core.events import CallerRefused, Events
from ferrule.transport.http.options import MetricsOptions
from ferrule.transport.http.reply import Reply
from ferrule.transport.http.request import Refusal
from ferrule.wire.errors import UNAUTHORIZED

PATH = "/metrics"

_TEXT = b"text/plain; version=0.0.4; charset=utf-8"

# Whom a request is from. None if it may not call.
Identify = Callable[[Reply], Awaitable[Caller | None]]


async def serve(options: MetricsOptions, identify: Identify, events: Events, reply: Reply) -> None:
    """Metrics name every tool, also those that a role hides. So a caller may not read them."""
    # The token is enough for any Host, because scrapers come by an instance's address.
    if not _has_token(reply, options.token):
        caller = await identify(reply)
        if not (caller and (options.is_open or set(caller.roles) & set(options.roles))):
            reason = f"From {reply.request.address}: This caller may not read {PATH}."
            events.emit(CallerRefused(caller or ANONYMOUS, reason, "credentials"))
            reply.request.add_header(b"www-authenticate", b'Bearer realm="metrics"')
            raise Refusal(
                403 if caller and caller.name else 401,
                "Set token under [metrics], and send it as Authorization: Bearer TOKEN. "
                "Or call with one of the roles that [metrics] names.",
                UNAUTHORIZED,
            )
    reply.takes_events = False
    await reply.finish(await options.read(), 200, _TEXT)


def _has_token(reply: Reply, token: str | None) -> bool:
    scheme, _, sent = reply.headers.get(b"authorization", b"").strip().partition(b" ")
    if token is None or scheme.lower() != b"bearer":
        return False
    return hmac.compare_digest(sent.strip(), token.encode())
