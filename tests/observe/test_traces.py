"""Traces, as an OTLP receiver on loopback decodes them with the protocol's own protobuf classes."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as grpc_service

from streamward.demo.script import DONE, error, stream
from streamward.observe.observer import Observer
from streamward.turn.memory import Memory
from support.processes import environment, started
from support.simulation import ask, chat, simulate

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SERVER, CLIENT, ERROR = 2, 3, 2


class Receiver(grpc_service.TraceServiceServicer):
    def __init__(self):
        self.exports = []

    def Export(self, request, context):
        self.exports.append(request)
        return service.ExportTraceServiceResponse()

    async def post(self, request):
        assert request.path == "/v1/traces"
        reply = self.Export(service.ExportTraceServiceRequest.FromString(await request.read()), None)
        return web.Response(body=reply.SerializeToString(), content_type="application/x-protobuf")

    @property
    def batches(self):
        return [batch for export in self.exports for batch in export.resource_spans]

    @property
    def spans(self):
        return [span for batch in self.batches for scope in batch.scope_spans for span in scope.spans]


@pytest.fixture
async def receiver(stack):
    receiver = Receiver()
    await (runner := web.ServerRunner(web.Server(receiver.post))).setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    receiver.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    return receiver


def attributes(thing):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in thing.attributes}


async def test_a_turn_and_its_attempts_are_spans_under_the_clients_and_hold_no_content(
    receiver, provider, http, tmp_path
):
    answer = stream(chat.opening(), chat.text("private answer"), chat.chunk(finish="stop"), chat.usage(31, 4), DONE)
    provider.play(error(429, "Private words.", "rate_limit_exceeded", retry_after="0.05"), answer)
    arguments = ("serve", "--upstream", provider.url, "--port", 0, "--log-format", "json")
    headers = {"traceparent": f"00-{TRACE}-{PARENT}-01", "Authorization": "Bearer private-key"}
    async with started(tmp_path, *arguments, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url) as proxy:
        url = f"{await proxy.base_url()}/chat/completions"
        async with http.post(url, json=ask("private prompt"), headers=headers) as response:
            await response.read()
        proxy.process.terminate()  # long before the SDK's own timer would export
        line = json.loads((await proxy.ended())[2].splitlines()[0])
    first, second, turn = receiver.spans
    assert {span.trace_id.hex() for span in receiver.spans} == {TRACE} == {line["trace_id"]}
    assert [span.parent_span_id for span in receiver.spans] == [turn.span_id, turn.span_id, bytes.fromhex(PARENT)]
    assert [(span.name, span.kind, span.status.code) for span in receiver.spans] == [
        ("chat m", CLIENT, ERROR),
        ("chat m", CLIENT, 0),
        ("chat m", SERVER, 0),
    ]
    assert attributes(turn)["streamward.request_id"] == response.headers["x-streamward-request-id"]
    assert attributes(first).items() >= {"error.type": "rate_limit", "http.response.status_code": 429}.items()
    usage = {"gen_ai.usage.input_tokens": 31, "gen_ai.usage.output_tokens": 4, "gen_ai.request.model": "m"}
    assert attributes(second).items() >= usage.items()
    assert turn.start_time_unix_nano <= first.start_time_unix_nano <= first.end_time_unix_nano
    assert first.end_time_unix_nano + 4e7 < second.start_time_unix_nano <= turn.end_time_unix_nano
    assert attributes(receiver.batches[0].resource)["service.name"] == "streamward"
    assert "private" not in str(receiver.exports).lower()
    assert provider.requests[-1].headers["traceparent"] == headers["traceparent"]


@pytest.mark.parametrize(
    ("provider", "name"),
    [
        ("azure", "azure.ai.openai"),
        ("gemini", "gcp.gemini"),
        ("xai", "x_ai"),
        ("mistral", "mistral_ai"),
        ("groq", "groq"),
    ],
)
async def test_a_provider_has_the_name_that_the_conventions_require(provider, name, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    (observer := Observer(Memory())).closed(simulate(chat.answer("Hi"), provider=provider).turn)
    await asyncio.to_thread(observer.close)
    assert attributes(receiver.spans[0])["gen_ai.provider.name"] == name


def test_grpc_a_service_name_and_the_clients_sampling_are_honoured(monkeypatch):
    receiver, server = Receiver(), grpc.server(ThreadPoolExecutor(1))
    grpc_service.add_TraceServiceServicer_to_server(receiver, server)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "edge")
    server.start()
    observer = Observer(Memory())
    for traceparent in (f"00-{TRACE}-{PARENT}-00", "nonsense"):
        observer.closed(simulate(error(400, "No."), headers={"traceparent": traceparent}).turn)
    observer.close()
    server.stop(None)
    _, turn = receiver.spans
    assert (turn.parent_span_id, turn.status.code) == (b"", ERROR)
    assert [one["trace_id"] for one in observer.incidents.newest_first()] == [turn.trace_id.hex(), TRACE]
    assert attributes(receiver.batches[0].resource)["service.name"] == "edge"


@pytest.mark.parametrize(
    ("variables", "warning"),
    [
        ({"OTEL_SDK_DISABLED": "TRUE"}, ""),
        ({"OTEL_TRACES_EXPORTER": "none"}, ""),
        ({"OTEL_TRACES_EXPORTER": "smoke"}, "no exporter named `smoke`"),
    ],
)
async def test_variables_that_send_nothing_cost_no_turn(variables, warning, receiver, monkeypatch, caplog):
    for name, value in (variables | {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}).items():
        monkeypatch.setenv(name, value)
    observer = Observer(Memory())
    observer.closed(simulate(chat.answer("Hi")).turn)
    await asyncio.to_thread(observer.close)
    assert receiver.exports == []
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def test_without_the_extra_the_variables_get_one_warning(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "streamward.observe.spans", None)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    Observer(Memory())
    assert "install streamward[otel]" in caplog.text


def test_with_no_variable_opentelemetry_is_not_imported(tmp_path):
    code = (
        "import sys; from streamward.observe.observer import Memory, Observer; Observer(Memory());"
        "assert 'opentelemetry' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], env=environment(tmp_path), check=True)
