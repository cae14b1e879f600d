"""OpenTelemetry spans and metrics, by the semantic conventions for MCP.

Nothing is imported, and no call is observed, unless the program has set up a provider.
"""

import contextlib
import hashlib
import sys
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from ferrule.core import reasons, redaction
from ferrule.core.call import Call, Finished
from ferrule.core.current import STDIO, Channel, Current
from ferrule.core.events import CallEnded, CallStarted, Event
from ferrule.core.version import VERSION
from ferrule.wire import messages
from ferrule.wire.errors import ProtocolError

if TYPE_CHECKING:
    from opentelemetry.trace import Span

_TRACE_FIELDS = ("traceparent", "tracestate", "baggage")
_NAME_LABELS = {"tools/call": "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}
_BUCKETS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300]
_MOST_NAMES = 1000

Attributes = dict[str, str | int]
OVER_STDIO: Attributes = {"network.transport": "pipe"}

# By the identity of their calls. The current span may be the program's own, which is not ours.
_client_spans: dict[int, "Span"] = {}


def over_http(version: str) -> Attributes:
    """The attributes of a request over HTTP."""
    return {
        "network.transport": "tcp",
        "network.protocol.name": "http",
        "network.protocol.version": version,
    }


def note_sent(call: Call, request_id: messages.Id, session: str | None) -> None:
    """Add to a client's span what is known only when its request is sent."""
    if id(call) in _client_spans:
        _client_spans[id(call)].set_attributes(_request_attributes(request_id, session))


def is_on() -> bool:
    """Whether the program has set up a tracer provider or a meter provider."""
    for kind, getter in (("trace", "get_tracer_provider"), ("metrics", "get_meter_provider")):
        # A module that another thread is still importing may not have the function yet.
        get_provider = getattr(sys.modules.get(f"opentelemetry.{kind}"), getter, None)
        if get_provider:
            provider = type(get_provider()).__name__
            if not provider.lstrip("_").startswith(("Proxy", "NoOp")):
                return True
    return False


class _OpenSpan(NamedTuple):
    span: "Span"
    labels: Attributes
    cleanup: contextlib.ExitStack


class Telemetry:
    """An observer for either end of a call.

    Arguments and a tool's error text stay out of spans, because they may hold secrets.
    """

    def __init__(
        self,
        side: Literal["server", "client"],
        network: Mapping[str, str | int] = {},
        credentials: Collection[str] | None = (),
    ) -> None:
        """`network` has the attributes of a client's connection.

        `credentials` are kept out of errors' messages. With None, no message is recorded.
        """
        from opentelemetry import metrics, trace

        self._kind = trace.SpanKind[side.upper()]
        self._network = network
        self._credentials = credentials
        # The names that the metric has as labels, by whether their first call failed.
        self._labelled: dict[bool, set[str | int]] = {False: set(), True: set()}
        self._is_server = side == "server"
        self._tracer = trace.get_tracer("ferrule", VERSION)
        self._durations = metrics.get_meter("ferrule", VERSION).create_histogram(
            f"mcp.{side}.operation.duration", "s", explicit_bucket_boundaries_advisory=_BUCKETS
        )
        self._open: dict[CallStarted, _OpenSpan] = {}

    def __call__(self, event: Event) -> None:
        if isinstance(event, CallStarted):
            # A span stands for a request on the wire, and a stream has no useful duration.
            if event.requested is None and event.subject.method != messages.LISTEN:
                self._open[event] = self._start(event.call)
        elif isinstance(event, CallEnded) and event.start in self._open:
            self._end(self._open.pop(event.start), event)

    def _start(self, call: Call) -> _OpenSpan:
        from opentelemetry import context, propagate, trace

        cleanup = contextlib.ExitStack()
        parent = _trace_fields(call) if self._is_server else None
        links = []
        if parent:
            # Such as the span of the HTTP request, which is not the parent.
            ambient = trace.get_current_span().get_span_context()
            links = [trace.Link(ambient)] if ambient.is_valid else []
            cleanup.callback(context.detach, context.attach(propagate.extract(parent)))
        title, labels, details = self._describe(call)
        # The attributes come at the start, so that a sampler sees them.
        span = cleanup.enter_context(
            self._tracer.start_as_current_span(
                title, kind=self._kind, attributes=labels | details, links=links
            )
        )
        if not self._is_server:
            _client_spans[id(call)] = span
            cleanup.callback(_client_spans.pop, id(call), None)
            meta = dict(call.params.get("_meta", {}))
            propagate.inject(meta)
            call.params = {**call.params, "_meta": meta}
        return _OpenSpan(span, labels, cleanup)

    def _describe(self, call: Call) -> tuple[str, Attributes, Attributes]:
        """A span's title, the attributes that its metric has too, and its other attributes."""
        current = Current.get()
        method = call.method[:100]
        labels: Attributes = {"mcp.protocol.version": call.revision, **self._network}
        details: Attributes = {"ferrule.call.id": current.id} if current else {}
        if self._is_server and current and current.request:
            if method == "server/discover":
                method = current.request.method[:100]  # A legacy client sent `initialize`.
            labels |= _network_attributes(current.channel)
            details |= _peer_attributes(current.request.id, current.channel)
        title = labels["mcp.method.name"] = method
        if method in _NAME_LABELS:
            name = labels[_NAME_LABELS[method]] = str(call.params.get("name"))[:128]
            title = f"{method} {name}"
        if method == "tools/call":
            labels["gen_ai.operation.name"] = "execute_tool"
        elif method == "resources/read":
            details["mcp.resource.uri"] = redaction.url(str(call.params.get("uri")))[:1000]
        return title, labels, details

    def _end(self, opened: _OpenSpan, event: CallEnded) -> None:
        from opentelemetry.trace import StatusCode

        span, labels, cleanup = opened
        ending = event.ending
        description = None
        with cleanup:
            if isinstance(ending, ProtocolError):
                if self._credentials is not None:
                    description = _description(event.start.call, ending, self._credentials)
                labels["error.type"] = labels["rpc.response.status_code"] = str(ending.code)
            elif isinstance(ending, BaseException):
                labels["error.type"] = type(ending).__name__
            elif isinstance(ending, Finished) and ending.result.get("isError"):
                labels["error.type"] = "tool_error"
            span.set_attributes(labels)
            if "error.type" in labels:
                span.set_status(StatusCode.ERROR, description)
            name_label = _NAME_LABELS.get(event.start.subject.method)
            if event.refusal or isinstance(ending, ProtocolError):
                # Callers can invent names without end, and each would be a new series.
                del labels[name_label or "mcp.method.name"]
            elif name_label and not self._has_room_for(labels[name_label], "error.type" in labels):
                del labels[name_label]
            self._durations.record(event.seconds, labels)

    def _has_room_for(self, name: str | int, has_failed: bool) -> bool:
        """An invented name may get a tool error too. Such names leave room for those that work."""
        if any(name in names for names in self._labelled.values()):
            return True
        if len(self._labelled[has_failed]) >= _MOST_NAMES:
            return False
        self._labelled[has_failed].add(name)
        return True


def _trace_fields(call: Call) -> dict[str, str]:
    """The caller's trace context, from the message or else from its headers."""
    meta = call.params.get("_meta", {})
    read = meta.get if "traceparent" in meta else call.header
    fields = {name: read(name) for name in _TRACE_FIELDS}
    return {name: value for name, value in fields.items() if isinstance(value, str)}


def _network_attributes(channel: Channel) -> Attributes:
    if channel is None:
        return {}
    return OVER_STDIO if channel == STDIO else over_http(channel.http_version)


def _peer_attributes(id: messages.Id, channel: Channel) -> Attributes:
    if channel is None or channel == STDIO:
        return _request_attributes(id, None)
    session = channel.headers.get(b"mcp-session-id", b"").decode("latin-1")
    attributes = _request_attributes(id, session)
    if channel.client:
        attributes["client.address"], attributes["client.port"] = channel.client
    return attributes


def _request_attributes(id: messages.Id, session: str | None) -> Attributes:
    attributes: Attributes = {"jsonrpc.request.id": str(id)[:128]}
    if session:
        # A digest, because whoever has a session's id may be able to use the session.
        attributes["mcp.session.id"] = hashlib.sha256(session.encode()).hexdigest()[:32]
    return attributes


def _description(call: Call, error: ProtocolError, credentials: Collection[str]) -> str | None:
    if isinstance(error.data, dict) and "uri" in error.data:
        return None  # It would quote a part of the URI, which cannot be redacted once it is cut.
    return reasons.redacted(str(error.message), call.params.get("arguments"), known=credentials)
