"""OpenTelemetry spans and metrics, by the semantic conventions for MCP.

Nothing is imported, and no call is wrapped, unless the program has set up a provider.
"""

import asyncio
import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Literal

from ferrule.core import redaction
from ferrule.core.call import Call, Finished, Handler, Outcome
from ferrule.core.version import VERSION
from ferrule.wire import messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json

_CARRIED = ("traceparent", "tracestate", "baggage")
_NAMES = {"tools/call": "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}
_BUCKETS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300]


def is_on() -> bool:
    for kind, getter in (("trace", "get_tracer_provider"), ("metrics", "get_meter_provider")):
        if module := sys.modules.get(f"opentelemetry.{kind}"):
            provider = type(getattr(module, getter)()).__name__
            if not provider.lstrip("_").startswith(("Proxy", "NoOp")):
                return True
    return False


class Telemetry:
    """Middleware for either end of a call."""

    def __init__(self, side: Literal["server", "client"]) -> None:
        from opentelemetry import metrics, trace

        self._kind = trace.SpanKind[side.upper()]
        self._serves = side == "server"
        self._tracer = trace.get_tracer("ferrule", VERSION)
        self._durations = metrics.get_meter("ferrule", VERSION).create_histogram(
            f"mcp.{side}.operation.duration", "s", explicit_bucket_boundaries_advisory=_BUCKETS
        )

    async def __call__(self, call: Call, next: Handler) -> Outcome:
        from opentelemetry import propagate

        if call.method == messages.LISTEN:
            return await next(call)
        with self._continuing(call), self._span(call) as labels:
            if not self._serves:
                meta = dict(call.params.get("_meta", {}))
                propagate.inject(meta)
                call.params = {**call.params, "_meta": meta}
            outcome = await next(call)
            if isinstance(outcome, Finished) and outcome.result.get("isError"):
                labels["error.type"] = "tool_error"
            return outcome

    @contextlib.contextmanager
    def _continuing(self, call: Call) -> Iterator[None]:
        """Take up the caller's trace, from the message or else from its headers."""
        from opentelemetry import context, propagate

        meta = call.params.get("_meta", {})
        source = meta.get if "traceparent" in meta else call.header
        carried = {key: text for key in _CARRIED if isinstance(text := source(key), str)}
        token = context.attach(propagate.extract(carried)) if self._serves and carried else None
        try:
            yield
        finally:
            if token:
                context.detach(token)

    @contextlib.contextmanager
    def _span(self, call: Call) -> Iterator[Json]:
        """Yields the labels. Arguments and error texts stay out, since they may hold secrets."""
        from opentelemetry.trace import StatusCode

        title, began = call.method[:100], time.perf_counter()
        labels: Json = {"mcp.method.name": title, "mcp.protocol.version": call.revision}
        if key := _NAMES.get(call.method):
            labels[key] = str(call.params.get("name"))[:128]
            title = f"{title} {labels[key]}"
        if call.method == "tools/call":
            labels["gen_ai.operation.name"] = "execute_tool"
        with self._tracer.start_as_current_span(
            title, kind=self._kind, record_exception=False, set_status_on_exception=False
        ) as span:
            if call.method == "resources/read":
                span.set_attribute(
                    "mcp.resource.uri", redaction.url(str(call.params.get("uri"))[:1000])
                )
            try:
                yield labels
            except ProtocolError as error:
                labels["error.type"] = labels["rpc.response.status_code"] = str(error.code)
                raise
            except (Exception, asyncio.CancelledError) as error:
                labels["error.type"] = type(error).__name__
                raise
            finally:
                span.set_attributes(labels)
                if "error.type" in labels:
                    span.set_status(StatusCode.ERROR)
                if call._refused or "rpc.response.status_code" in labels:
                    # Callers can invent names without end, and each would be a new series.
                    labels.pop(key or "mcp.method.name")
                self._durations.record(time.perf_counter() - began, labels)
