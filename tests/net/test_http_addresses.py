"""Every base URL that a user may give the proxy, with every one that a client may be given."""

import anthropic
import openai
import pytest

from streamward.demo.script import body, error
from support.raw_http import STREAMED, dialled, next_status, posted
from support.sdk_calls import HELLO, chat, listen

CHAT = "/chat/completions"
DEPLOYMENT = "/openai/deployments/d"
MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"} | {
    "content": [{"type": "text", "text": "Hi."}],
    "usage": {"input_tokens": 1, "output_tokens": 1},
}


def origin(provider):
    return f"http://127.0.0.1:{provider.port}"


@pytest.mark.parametrize(
    "form", ["http://{}/v1", "http://{}/v1/", "{}/v1", " {}/v1/ ", "http://{}/v1/chat/completions"]
)
async def test_a_url_is_understood_however_it_is_typed(start_sdk, provider, form):
    provider.play(chat.answer("Hi."))
    assert (await listen(await start_sdk(upstreams={"main": form.format(f"localhost:{provider.port}")}))).text == "Hi."
    assert provider.requests[0].path == "/v1" + CHAT
    assert provider.requests[0].headers["Host"] == f"localhost:{provider.port}"


@pytest.mark.parametrize(
    "base", ["/v1", "/openai/v1", "/api/paas/v4", "/v1beta/openai", "/v1/account/gateway/openai", "/compatible"]
)
async def test_a_client_may_keep_the_base_path_or_write_v1_or_nothing(start_proxy, provider, http, base):
    provider.play(chat.answer("Hi."))
    proxy = await start_proxy(upstreams={"main": origin(provider) + base})
    for clients_base in (proxy.base_url, proxy.url + "/v1", proxy.url):
        await (await http.post(clients_base + CHAT, json=STREAMED)).read()
        await (await http.get(clients_base + "/models")).read()
    assert [request.path for request in provider.requests] == [base + CHAT, base + "/models"] * 3


async def test_a_bare_host_gets_each_path_as_it_is(start_proxy, provider, http):
    provider.play(chat.answer("Hi."))
    proxy, paths = await start_proxy(upstreams={"main": origin(provider)}), ["/v1" + CHAT, CHAT, "/api/show"]
    for path in paths:
        await (await http.post(proxy.url + path, json=STREAMED)).read()
    assert [request.path for request in provider.requests] == paths


@pytest.mark.parametrize("base", ["", "/", "/openai", "/openai/v1", DEPLOYMENT])
async def test_the_azure_client_reaches_its_deployment(start_proxy, provider, base):
    provider.play(chat.answer("Hi."))
    proxy = await start_proxy(upstreams={"main": origin(provider) + base})
    async with openai.AsyncAzureOpenAI(azure_endpoint=proxy.url, api_key="client-key", api_version="2024-10-21") as sdk:
        assert (await listen(sdk, model="d")).text == "Hi."
    assert provider.requests[0].path == f"{DEPLOYMENT}{CHAT}?api-version=2024-10-21"
    assert provider.requests[0].headers["api-key"] == "client-key"


async def test_a_query_in_the_url_is_added_and_wins_over_the_clients(start_sdk, provider):
    provider.play(chat.answer("Hi."))
    sdk = await start_sdk(upstreams={"main": f"{origin(provider)}{DEPLOYMENT}?api-version=2"})
    await listen(sdk, extra_query={"api-version": "1", "trace": "on"})
    assert provider.requests[0].path == f"{DEPLOYMENT}{CHAT}?api-version=2&trace=on"


@pytest.mark.parametrize(
    ("base", "root"), [("", "/v1"), ("/v1", "/v1"), ("/anthropic", "/anthropic/v1"), ("/api/v1", "/api/v1")]
)
async def test_the_anthropic_client_gets_exactly_one_v1(start_proxy, provider, base, root):
    provider.play(body(MESSAGE))
    proxy = await start_proxy(upstreams={"main": origin(provider) + base})
    for clients_base in (proxy.base_url, proxy.url):
        async with anthropic.AsyncAnthropic(base_url=clients_base, api_key="client-key", max_retries=0) as sdk:
            assert (await sdk.messages.create(model="m", messages=HELLO, max_tokens=9)).content[0].text == "Hi."
    assert [request.path for request in provider.requests] == [root + "/messages"] * 2


@pytest.mark.parametrize(
    ("first", "asked", "second", "expected"),
    [
        ("/v1", "/v1" + CHAT, "/openai/v1", "/openai/v1" + CHAT),
        ("/v1", CHAT, "/v1beta/openai", "/v1beta/openai" + CHAT),
        ("/api/paas/v4", "/api/paas/v4" + CHAT, "/v1", "/v1" + CHAT),
        ("/openai/v1", "/openai/v1" + CHAT, "", "/v1" + CHAT),
        ("", CHAT, "/v1", "/v1" + CHAT),
        ("/v1", "/v1" + CHAT, DEPLOYMENT + "?api-version=2", f"{DEPLOYMENT}{CHAT}?api-version=2"),
        ("", f"{DEPLOYMENT}{CHAT}?api-version=1", "", f"{DEPLOYMENT}{CHAT}?api-version=1"),
        ("", f"{DEPLOYMENT}{CHAT}?api-version=1", "/v1", f"/v1{CHAT}?api-version=1"),
        ("", "/v1/messages?beta=true", "/anthropic", "/anthropic/v1/messages?beta=true"),
        ("/anthropic", "/anthropic/v1/messages", "", "/v1/messages"),
        ("/anthropic", "/anthropic/v1/messages", "/api/v1", "/api/v1/messages"),
    ],
)
async def test_failover_moves_the_path_to_the_next_base(
    start_proxy, provider, spare, http, first, asked, second, expected
):
    provider.play(error(402, "Top up first."))
    spare.play(error(400, "Reached."))
    proxy = await start_proxy(upstreams={"main": origin(provider) + first, "spare": origin(spare) + second})
    await http.post(proxy.url + asked, json=STREAMED | {"max_tokens": 9})
    assert [request.path for request in spare.requests] == [expected]


async def test_a_side_path_follows_its_models_route_to_another_base(start_proxy, provider, spare, http):
    spare.play(body({"input_tokens": 1}))
    upstreams = {"main": origin(provider) + "/api", "spare": origin(spare) + "/anthropic"}
    proxy = await start_proxy(upstreams=upstreams, routes=[{"to": ["spare"]}])
    await http.post(proxy.base_url + "/v1/messages/count_tokens", json=STREAMED)
    assert [request.path for request in spare.requests] == ["/anthropic/v1/messages/count_tokens"]


@pytest.mark.parametrize("target", ["http://127.0.0.1:{}/v1" + CHAT, "//127.0.0.1:{}/v1" + CHAT])
async def test_a_host_in_the_request_line_does_not_choose_the_upstream(start_proxy, provider, spare, target):
    provider.play(chat.answer("Hi."))
    spare.play(chat.answer("Wrong."))
    proxy = await start_proxy(upstreams={"main": origin(provider)})
    async with dialled(proxy, posted(path=target.format(spare.port))) as (reader, _):
        assert await next_status(reader) == 200
    assert (len(provider.requests), spare.requests) == (1, [])


@pytest.mark.parametrize("up", ["..", "%2e%2E", "..%2Fx/..", "x\\.."])
@pytest.mark.parametrize("base", ["", "/to/main"])
async def test_a_path_cannot_climb_out_of_the_base_url(start_proxy, provider, base, up):
    provider.play(chat.answer("Hi."))
    proxy = await start_proxy(upstreams={"main": origin(provider) + "/ours/v1"})
    async with dialled(proxy, posted(path=f"{base}/ours/{up}/theirs/v1{CHAT}")) as (reader, _):
        assert await next_status(reader) == 400
    assert provider.requests == []


async def test_two_points_in_a_name_or_a_query_are_passed_on(start_proxy, provider, http):
    provider.play(body({}))
    proxy = await start_proxy(upstreams={"main": provider.url})
    assert (await http.get(proxy.base_url + "/files/a..b/...?in=/../")).status == 200
    assert provider.requests[0].path.startswith("/v1/files/a..b/...")
