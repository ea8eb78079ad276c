"""Where a request in Ollama's, Gemini's or Vertex AI's own API goes, and with which key."""

import json

import anthropic
import pytest

from streamward.demo.script import RESET, body, stream
from support.models import obedient
from support.native import ARRAY, FORMS, GEMINI, OLLAMA
from support.tellers import TELLERS, Said

ANSWER = "The tide turns twice a day because the Moon pulls harder on the near side than on the far side."
OLLAMA_CLI, GENAI = {"User-Agent": "ollama/0.24.0"}, {"x-goog-api-client": "google-genai-sdk/3.12.0"}
VERTEX = "/v1/projects/p/locations/global/publishers/anthropic/models/"


@pytest.mark.parametrize(
    ("base", "headers", "asked", "sent"),
    [
        ("/v1", OLLAMA_CLI, "/", "/"),
        ("/v1", {}, "/api/tags", "/api/tags"),
        ("/ollama/v1", {}, "/api/tags", "/ollama/api/tags"),
        ("/api", {}, "/api/tags", "/api/tags"),
        ("/v1beta/openai", GENAI, "/v1beta/models", "/v1beta/models"),
        ("/v1beta/openai", GENAI, "/upload/v1beta/files", "/upload/v1beta/files"),
        ("/v1beta", GENAI, "/models/m:countTokens", "/v1beta/models/m:countTokens"),
        ("/v1/account/google", GENAI, "/v1beta/models", "/v1/account/google/v1beta/models"),
        # No header takes the upstream's key to a path that is not the API's.
        ("/v1", OLLAMA_CLI, "/key/generate", "/v1/key/generate"),
        ("/v1", GENAI, "/key/generate", "/v1/key/generate"),
    ],
)
async def test_these_apis_hang_from_the_root_whatever_version_the_base_url_ends_in(
    start_proxy, provider, http, base, headers, asked, sent
):
    provider.play(body({}))
    proxy = await start_proxy(upstreams={"main": provider.url.removesuffix("/v1") + base})
    assert (await http.get(proxy.url + asked, headers=headers)).status == 200
    assert provider.requests[0].path == sent


async def test_each_form_passes_whole_with_its_own_content_type_even_if_the_client_names_its_turn(
    start_proxy, provider, http
):
    proxy, types = await start_proxy(), []
    for form in FORMS:
        provider.play(form.reply(Said(ANSWER)))
        reply = await http.post(proxy.url + form.path, json=form.request(), headers={"X-Streamward-Turn": "one"})
        assert (await reply.read(), provider.requests[0].path) == (b"".join(form.events(Said(ANSWER))), form.path)
        types.append(reply.content_type)
    assert types == ["application/x-ndjson"] * 2 + ["text/event-stream", "application/json"]


async def test_a_request_that_only_loads_a_model_is_passed_through(start_proxy, provider, http):
    provider.play(loaded := body({"model": "m", "response": "", "done": True, "done_reason": "load"}))
    reply = await http.post((await start_proxy()).url + "/api/generate", json={"model": "m", "keep_alive": -1})
    assert (await reply.read(), len(provider.requests)) == (loaded.steps[0], 1)


async def test_a_gemini_spare_gets_its_own_key_and_never_the_clients(start_proxy, provider, spare, http, tmp_path):
    (tmp_path / "key").write_text("spare-key")
    provider.play(body({"error": {"code": 402, "message": "No credit."}}, 402))
    spare.play(GEMINI.reply(Said(ANSWER)))
    own = {"url": spare.url, "provider": "gemini", "api_key_file": str(tmp_path / "key")}
    proxy = await start_proxy(upstreams={"main": provider.url, "spare": own})
    await (
        await http.post(f"{proxy.url}{GEMINI.path}&key=mine", json=GEMINI.request(), headers={"x-goog-api-key": "mine"})
    ).read()
    (sent,) = spare.requests
    assert (sent.path, sent.headers["x-goog-api-key"], sent.headers.get("Authorization")) == (
        GEMINI.path,
        "spare-key",
        None,
    )


@pytest.mark.parametrize("form", [OLLAMA, ARRAY], ids=repr)
async def test_the_proxys_own_refusal_is_in_the_clients_form(start_proxy, http, form):
    reply = await http.post((await start_proxy()).url + form.path, data=b"{")
    error = (await reply.json())["error"]
    assert "not valid JSON" in (error if form is OLLAMA else error["message"]) and reply.status == 400


async def test_anthropics_sdk_for_vertex_has_its_cut_answer_resumed_on_another_model(start_proxy, provider, spare):
    teller = TELLERS["messages"]
    provider.play(stream(teller.events(Said(ANSWER))[:12], RESET), body({"error": {"message": "No credit."}}, 402))
    spare.play(lambda request: stream(teller.events(Said(obedient(ANSWER, request), id="two"))))
    upstreams = {"main": provider.url, "spare": {"url": spare.url, "client_key": True}}
    routes = [{"model": "claude@1", "to": ["main", {"upstream": "spare", "model": "claude@2"}]}]
    proxy = await start_proxy(upstreams=upstreams, routes=routes)
    sdk = anthropic.AsyncAnthropicVertex(region="global", project_id="p", access_token="token", base_url=proxy.base_url)
    async with (
        sdk,
        sdk.messages.stream(model="claude@1", max_tokens=99, messages=[{"role": "user", "content": "Why?"}]) as reply,
    ):
        assert await reply.get_final_text() == ANSWER
    last = spare.requests[-1]
    assert (last.path, last.headers["Authorization"]) == (f"{VERTEX}claude@2:streamRawPredict", "Bearer token")
    assert "model" not in json.loads(last.body) and last.json["anthropic_version"]


@pytest.mark.parametrize("form", [OLLAMA, GEMINI], ids=repr)
@pytest.mark.parametrize("reply", [b"404 page not found", {"error": "404 page not found"}])
async def test_a_404_for_the_path_is_explained_in_the_clients_form(start_proxy, provider, http, form, reply):
    provider.play(body(reply, 404))
    response = await http.post((await start_proxy()).url + form.path, json=form.request())
    error = (await response.json(content_type=None))["error"]
    message = error if form is OLLAMA else error["message"]
    assert response.status == 404 and message.startswith("404 page not found") and "`main` has no" in message
