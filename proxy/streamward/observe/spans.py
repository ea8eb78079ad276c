"""Makes a span for each turn and each attempt when the turn has ended, so that a stream's events cost nothing."""

import time
from collections.abc import Sequence
from importlib.metadata import entry_points, version
from threading import Thread
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from streamward.config.binding import origin
from streamward.observe.account import outline
from streamward.observe.catalogue import NO_FAULT
from streamward.turn.turn import Turn
from streamward.wire.jsonio import Json

# A collector that is down must not hold up the proxy's exit.
_LAST_EXPORT = 3.0
#: The providers for which OpenTelemetry's conventions require another name than the rules use.
_CONVENTIONAL_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
_OF_A_TURN = ("request_id", "verdict", "mode", "dialect", "repairs", "would_try", "gave_up_because")
_OF_AN_ATTEMPT = ("upstream", "purpose", "resume", "raced", "result", "rule", "code", "provider_request_id")


class Spans:
    """Sends spans to `exporters`, which are the names under which the SDK's exporters register."""

    def __init__(self, exporters: Sequence[str]) -> None:
        ours = {"service.name": "streamward", "service.version": version("streamward")}
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for name in exporters:
            if not (found := list(entry_points(group="opentelemetry_traces_exporter", name=name))):
                raise ValueError(f"no exporter named `{name}` is installed")
            self._provider.add_span_processor(BatchSpanProcessor(found[0].load()()))
        self._tracer = self._provider.get_tracer("streamward")
        self._propagator = TraceContextTextMapPropagator()

    def record(self, turn: Turn, account: Json | None) -> str | None:
        """Make a turn's spans, from its account if it has one. Return the trace's id, unless it was not sampled."""
        report, headers = turn.report, turn.request.headers
        ended = report.ended or report.started
        began = time.time_ns() - _nanoseconds(ended - report.started)
        carrier = {name: headers[name] for name in ("traceparent", "tracestate") if name in headers}
        parent = self._propagator.extract(carrier, Context())
        span = self._tracer.start_span("chat", parent, trace.SpanKind.SERVER, start_time=began)
        if not span.is_recording():
            return None
        told = account or outline(report, None)
        for attempt in told["attempts"]:
            self._attempt(attempt, turn, span, began)
        first_output = report.first_output and report.first_output - report.started
        failure = told["error"] or (told["verdict"] in ("unanswered", "unusable") and told["verdict"])
        _describe(span, told, _OF_A_TURN, failure, {"streamward.time_to_first_output": first_output})
        span.end(began + _nanoseconds(told["seconds"]))
        return trace.format_trace_id(span.get_span_context().trace_id)

    def close(self) -> None:
        closing = Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(_LAST_EXPORT)

    def _attempt(self, attempt: Json, turn: Turn, parent: trace.Span, began: int) -> None:
        target = next(one for one in turn.plan.targets if one.endpoint.name == attempt["upstream"])
        context, start = trace.set_span_in_context(parent), began + _nanoseconds(attempt["start"])
        span = self._tracer.start_span("chat", context, trace.SpanKind.CLIENT, start_time=start)
        _, host, port = origin(target.endpoint.url)
        provider = _CONVENTIONAL_NAMES.get(target.provider.name, target.provider.name)
        # Usage is on the attempts alone, so that a sum over a trace counts each token once.
        attributes = {
            "gen_ai.provider.name": attempt["upstream"] if provider == "unknown" else provider,
            "gen_ai.usage.input_tokens": attempt["prompt_tokens"],
            "gen_ai.usage.output_tokens": attempt["output_tokens"],
            "server.address": host,
            "server.port": port,
            "http.response.status_code": attempt["status"],
            "streamward.mends": [mend["name"] for mend in attempt["mends"]],
            "streamward.call_defects": attempt["call_defects"],
        }
        _describe(span, attempt, _OF_AN_ATTEMPT, attempt["result"] not in NO_FAULT and attempt["result"], attributes)
        span.end(began + _nanoseconds(attempt["end"]))


def _describe(span: trace.Span, told: Json, keys: Sequence[str], failure: Any, attributes: Json) -> None:
    attributes |= {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": told["model"],
        "error.type": failure or None,
    }
    attributes |= {f"streamward.{key}": told[key] for key in keys}
    span.update_name(f"chat {told['model']}")
    span.set_attributes({name: value for name, value in attributes.items() if value not in (None, "", [])})
    if failure:
        span.set_status(trace.StatusCode.ERROR)


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
