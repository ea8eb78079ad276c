"""What a client of Ollama's, Gemini's or Vertex AI's API sends and is sent, where its target speaks another."""

import json
from dataclasses import replace

import pytest

from streamward.demo.script import body, error, stream
from streamward.wire.messages.vertex import VERTEX
from support.native import GEMINI, OLLAMA
from support.simulation import HOSTED, simulate
from support.tellers import TELLERS, Said
from support.wire_tools import accumulated, text_and_calls

ANSWER = "The tide turns twice a day because the Moon pulls harder on the near side than on the far side."
RUN = Said("Looking. ", "A listing will tell.", (("run", '{"cmd": "ls"}'), ("run", '{"cmd": "pwd"}')))
NO_CREDIT = body({"error": {"message": "No credit."}}, 402)
every_api = pytest.mark.parametrize("api", TELLERS)


def with_spare(api):
    return {"upstreams": {"main": {"url": HOSTED}, "spare": {"url": "https://spare.example/v1", "api": api}}}


def told(api, said):
    teller = TELLERS[api]
    return lambda request: stream(teller.events(said)) if request.json.get("stream") else body(teller.whole(said))


@pytest.mark.parametrize("form", [OLLAMA, GEMINI], ids=repr)
def test_the_other_apis_error_arrives_in_the_clients_form(form):
    upstreams = {"main": {"url": HOSTED, "api": "chat"}}
    result = form.turn(error(400, "This model's maximum context length is 8192 tokens."), upstreams=upstreams)
    assert (result.status, form.heard(result).error) == (400, "This model's maximum context length is 8192 tokens.")
    assert isinstance(result.error, str) if form is OLLAMA else result.error["code"] == 400


def test_a_gemini_client_brings_signed_reasoning_back_to_its_author_and_never_to_gemini():
    request, settings = GEMINI.request(tools=True), with_spare("messages")
    first = GEMINI.turn(NO_CREDIT, told("messages", replace(RUN, calls=RUN.calls[:1])), request=request, **settings)
    request["contents"] += [event["candidates"][0]["content"] for event in first.events]
    request["contents"] += [{"role": "user", "parts": [{"functionResponse": {"name": "run", "response": {"n": 2}}}]}]
    second = GEMINI.turn(NO_CREDIT, told("messages", Said(ANSWER)), request=request, **settings)
    to_gemini, to_the_author = second.requests
    _, reply, results = to_the_author.json["messages"]
    assert b"thoughtSignature" not in to_gemini.body
    assert reply["content"][0] == {"type": "thinking", "thinking": RUN.reasoning, "signature": RUN.signature}
    assert reply["content"][1] == {"type": "text", "text": RUN.text}
    assert results["content"][0]["tool_use_id"] == reply["content"][-1]["id"]


@every_api
def test_a_client_of_vertex_reaches_any_of_the_three(api):
    request = {"anthropic_version": "vertex-2023-10-16", "stream": True, **VERTEX.greeting("m", True)}
    del request["model"]
    path = VERTEX.path_for("claude", streamed=True)
    result = simulate(NO_CREDIT, told(api, RUN), request=request, dialect=VERTEX, path=path, **with_spare(api))
    sent = json.loads(result.requests[1].body)
    assert (sent["model"], "anthropic_version" in sent) == ("claude", False)
    assert text_and_calls("messages", accumulated("messages", result.wire))[0] == RUN.text
