"""An API that the proxy does not guard, or that an upstream does not speak, is said to be so."""

import asyncio

import pytest

from streamward.cli.check_upstreams import try_upstreams
from streamward.config.load import load
from streamward.demo.script import body, error
from streamward.net.unguarded import unguarded_api
from streamward.wire.chat import CHAT
from streamward.wire.responses import RESPONSES
from support.processes import invoke
from support.raw_http import STREAMED

NO_PATH = body(b"404 page not found", 404, content_type="text/plain")


@pytest.mark.parametrize(
    ("path", "api"),
    [
        ("/api/chat", None),
        ("/v1beta/models/gemini-3:streamGenerateContent", None),
        ("/v1/projects/p/locations/l/publishers/mistralai/models/m:rawPredict", "vertex"),
        ("/model/anthropic.claude-v9/converse-stream", "bedrock"),
        ("/v1internal:streamGenerateContent", "code_assist"),
        ("/v1/completions", "completions"),
        ("/v1/chat/completions", None),
        ("/v1/embeddings", None),
        ("/api/show", None),
    ],
)
def test_only_a_path_that_generates_text_unguarded_names_an_api(path, api):
    found = unguarded_api(path)
    assert (found and found.api) == api


async def test_an_unguarded_api_passes_untouched_and_the_observer_is_told_the_way_out(
    start_proxy, provider, http, monkeypatch
):
    provider.play(body(lines := b'{"done": false}\n{"done": true}\n'))
    proxy, told = await start_proxy(upstreams={"main": provider.url.removesuffix("/v1")}), []
    monkeypatch.setattr(
        type(proxy.observer),
        "unguarded",
        lambda _, api, advice: told.append((api, "/v1" in advice and f"127.0.0.1:{provider.port}" in advice)),
    )
    assert await (await http.post(proxy.url + "/v2/chat", json=STREAMED)).read() == lines
    assert told == [("cohere", True)]


@pytest.mark.parametrize(
    ("reply", "own_words"),
    [
        (NO_PATH, "404 page not found"),
        (body({"detail": "Not Found"}, 404), "Not Found"),
        (body({"detail": "Method Not Allowed"}, 405), "Method Not Allowed"),
        (body(b"<html><title>404 Not Found</title></html>", 404, content_type="text/html"), "404 Not Found"),
        (error(404, "Invalid URL (POST /v1/messages)"), "Invalid URL (POST /v1/messages)"),
        (body(b"", 404), ""),
    ],
)
async def test_a_404_for_an_api_that_the_upstream_lacks_says_so_after_its_own_words(
    start_proxy, provider, http, reply, own_words
):
    provider.play(reply)
    response = await http.post((await start_proxy()).url + "/v1/messages", json=STREAMED)
    message = (await response.json())["error"]["message"]
    assert response.status == reply.status
    assert message.startswith(own_words) and "`main` has no /messages" in message and "Messages API" in message


@pytest.mark.parametrize("words", ["model 'm' not found", "Model not found", "Response with id 'resp_1' not found."])
async def test_any_other_404_is_untouched(start_proxy, provider, http, words):
    provider.play(error(404, words))
    response = await http.post((await start_proxy()).url + "/v1/responses", json={"model": "m", "input": "Hi."})
    assert (await response.json())["error"]["message"] == words


@pytest.mark.parametrize(
    ("main_has", "spare_has", "needed", "expected"),
    [
        (["messages"], [], [], [("FAIL", "`spare` has no /chat/completions or /responses or /messages")]),
        (["completions"], ["messages"], [], [("note", "`spare` has no /chat/completions or /responses")]),
        (["completions", "responses"], ["messages"], [RESPONSES], [("FAIL", "`spare` has no /responses")]),
        (["completions", "responses"], ["completions"], [RESPONSES], []),
        (["completions", "responses"], ["completions"], [CHAT], []),
        (["completions"], ["completions", "messages"], [], []),
    ],
)
async def test_check_finds_a_spare_that_cannot_speak_its_routes_api(
    tmp_path, provider, spare, main_has, spare_has, needed, expected
):
    def speaking(paths):
        replies = dict.fromkeys(paths, error(400, "`model` is required.")) | {"models": body({"data": []})}
        return lambda request: replies.get(request.path.rpartition("/")[2], NO_PATH)

    provider.play(speaking(main_has))
    spare.play(speaking(spare_has))
    (file := tmp_path / "config.yaml").write_text(f"upstreams: {{main: '{provider.url}', spare: '{spare.url}'}}")
    findings = [one for one in await try_upstreams(load(file), needed) if one[0] != "ok" and "`spare`" in one[1]]
    assert [(verdict, words.removeprefix("upstreams: ").partition(",")[0]) for verdict, words in findings] == expected
    assert {request.body for request in provider.requests} == {b"", b"{}"}


async def test_check_notes_a_spare_of_another_vendor_and_fails_on_an_api_that_is_needed(tmp_path, provider, spare):
    provider.play(NO_PATH)
    spare.play(NO_PATH)
    upstreams = (
        f"a: {{url: '{provider.url}', provider: openai}}, b: {{url: '{spare.url}', provider: xai, client_key: true}}"
    )
    (file := tmp_path / "config.yaml").write_text(f"upstreams: {{{upstreams}}}")
    result = await asyncio.to_thread(invoke, "check", "--config", file, "--api", "messages")
    assert (
        result.exit_code == 1 and "`b` is no spare for `a`" in result.stdout and "`a` has no /messages" in result.stdout
    )
