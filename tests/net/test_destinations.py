"""With several upstreams, a client's key reaches only the vendor that it is for."""

import aiohttp
import anthropic
import pytest

from streamward.demo.provider import Provider
from streamward.demo.script import body, error
from support.raw_http import STREAMED
from support.sdk_calls import HELLO, chat

CHAT, MODELS = "/v1/chat/completions", "/v1/models"
VENDORS = ("openai", "anthropic", "deepseek")
BY_MODEL = [{"model": "claude-*", "to": "anthropic"}, {"model": "deepseek-*", "to": "deepseek"}]
KEYS = {"openai": "sk-proj-1", "anthropic": "sk-ant-2", "deepseek": "sk-3"}


@pytest.fixture
async def vendors(stack):
    return {name: await stack.enter_async_context(Provider(chat.answer("Hi."))) for name in VENDORS}


@pytest.fixture
def start(start_proxy, vendors):
    def start(names=VENDORS, environ=None, routes=(), **own):
        upstreams = {name: {"url": vendors[name].url, "provider": name, "client_key": True} for name in names}
        upstreams = {name: upstream | own.get(name, {}) for name, upstream in upstreams.items()}
        return start_proxy(environ, upstreams=upstreams, routes=list(routes), retry={"attempts": 1})

    return start


@pytest.fixture
def ask(http):
    async def ask(url, key, model="m", **headers):
        headers["Authorization"] = f"Bearer {key}"
        request = http.post(url, json=STREAMED | {"model": model}, headers=headers) if "chat" in url else None
        async with request or http.get(url, headers=headers) as response:
            await response.read()
            return response

    return ask


def keys_seen(vendors):
    seen = {
        name: {request.headers.get("Authorization", "").removeprefix("Bearer ") for request in vendor.requests}
        for name, vendor in vendors.items()
    }
    return {name: keys for name, keys in seen.items() if keys}


@pytest.mark.parametrize("routes", [(), BY_MODEL], ids=["no routes", "routes"])
@pytest.mark.parametrize("path", ["/chat/completions", "/models", "/responses/resp_1"])
@pytest.mark.parametrize("status", [404, 503])
async def test_an_upstreams_own_base_url_takes_a_key_to_it_alone(start, vendors, ask, routes, path, status):
    for vendor in vendors.values():
        vendor.play(error(status, "No."))
    proxy = await start(routes=routes)
    for name, base_url in proxy.base_urls.items():
        for model in ("gpt-5", "claude-x", "deepseek-chat"):
            assert (await ask(base_url + path, f"key-of-{name}", model)).status == status
    assert keys_seen(vendors) == {name: {f"key-of-{name}"} for name in VENDORS}
    assert {request.path for vendor in vendors.values() for request in vendor.requests} == {"/v1" + path}


@pytest.mark.parametrize("routes", [(), BY_MODEL], ids=["no routes", "routes"])
@pytest.mark.parametrize("path", [CHAT, MODELS])
async def test_on_the_shared_base_url_a_key_that_names_its_vendor_goes_there_alone(start, vendors, ask, routes, path):
    for vendor in vendors.values():
        vendor.play(error(503, "Down."))
    proxy = await start(routes=routes)
    for name in ("openai", "anthropic"):
        for model in ("gpt-5", "claude-x", "deepseek-chat"):
            await ask(proxy.url + path, KEYS[name], model)
    assert keys_seen(vendors) == {name: {KEYS[name]} for name in ("openai", "anthropic")}


async def test_any_other_key_follows_its_models_route_and_no_failover_to_another_vendor(start, vendors, ask):
    vendors["deepseek"].play(error(503, "Down."))
    proxy = await start(routes=[{"model": "deepseek-*", "to": ["deepseek", "openai"]}])
    assert (await ask(proxy.url + CHAT, KEYS["deepseek"], "deepseek-chat")).status == 503
    assert keys_seen(vendors) == {"deepseek": {KEYS["deepseek"]}}


@pytest.mark.parametrize("path", [CHAT, MODELS])
async def test_a_key_is_kept_from_the_first_vendor_even_if_its_own_is_not_to_have_it(start, vendors, ask, path):
    proxy = await start(VENDORS[:2], {"A": "own"}, anthropic={"client_key": False, "api_key_env": "A"})
    await ask(proxy.url + path, KEYS["anthropic"])
    assert keys_seen(vendors) == {"anthropic": {"own"}}


@pytest.mark.parametrize(("path", "reached"), [(CHAT, ["openai", "anthropic"]), (MODELS, ["openai"])])
@pytest.mark.parametrize("kind", [None, "ollama"])
async def test_a_gateway_or_local_server_is_not_bypassed_by_a_vendors_key(start, vendors, ask, path, reached, kind):
    vendors["openai"].play(error(503, "Down."))
    await ask((await start(VENDORS[:2], openai={"provider": kind})).url + path, KEYS["anthropic"])
    assert keys_seen(vendors) == {name: {KEYS["anthropic"]} for name in reached}


@pytest.mark.parametrize("has_own_key", [False, True])
async def test_a_key_in_a_websockets_subprotocol_is_treated_like_any_other(start, vendors, http, has_own_key):
    own = {"client_key": False, "api_key_env": "O"} if has_own_key else {}
    proxy = await start(("anthropic", "openai"), {"O": "own"}, openai=own)
    protocols = ["realtime", f"openai-insecure-api-key.{KEYS['openai']}"]
    with pytest.raises(aiohttp.WSServerHandshakeError):
        await http.ws_connect(proxy.url + "/v1/realtime", protocols=protocols)
    (sent,) = vendors["openai"].requests
    assert sent.headers["Sec-WebSocket-Protocol"].split(",") == (protocols[:1] if has_own_key else protocols)
    assert not vendors["anthropic"].requests


async def test_a_request_that_could_be_for_several_vendors_is_refused_with_their_base_urls(start, vendors, ask):
    refused = await ask((await start(routes=BY_MODEL)).url + MODELS, KEYS["deepseek"])
    assert (refused.status, keys_seen(vendors)) == (400, {})
    assert "/to/deepseek/v1" in (await refused.json())["error"]["message"]


async def test_the_sdks_of_openai_and_anthropic_are_told_apart_whatever_their_keys(start, vendors, ask):
    proxy = await start(VENDORS[:2], routes=BY_MODEL[:1])
    await ask(proxy.url + MODELS, "one")
    await ask(proxy.url + MODELS, "two", **{"anthropic-version": "2023-06-01"})
    assert keys_seen(vendors) == {"openai": {"one"}, "anthropic": {"two"}}


async def test_an_upstreams_own_base_url_keeps_its_key_and_its_routes_spares(start, vendors, ask):
    vendors["anthropic"].play(error(503, "Down."))
    proxy = await start(
        environ={"A": "own-a", "D": "own-d"},
        routes=[{"model": "claude-*", "to": ["anthropic", "deepseek"]}],
        anthropic={"api_key_env": "A", "client_key": False},
        deepseek={"api_key_env": "D", "client_key": False},
    )
    assert (await ask(proxy.url + "/to/Anthropic" + CHAT, "clients", "claude-x")).status == 200
    assert keys_seen(vendors) == {"anthropic": {"own-a"}, "deepseek": {"own-d"}}


async def test_a_spare_of_another_vendor_gets_the_headers_that_are_listed_for_it(start, vendors, ask):
    vendors["openai"].play(error(503, "Down."))
    spare = {"client_key": False, "client_headers": ["Authorization", "x-team-*"]}
    proxy = await start(("openai", "deepseek"), deepseek=spare)
    await ask(proxy.url + CHAT, "shared", **{"X-Team-Id": "7", "Cookie": "a=b"})
    sent = vendors["deepseek"].requests[0].headers
    assert [sent.get(name) for name in ("Authorization", "X-Team-Id", "Cookie")] == ["Bearer shared", "7", None]


async def test_the_anthropic_sdk_works_on_an_upstreams_own_base_url(start_proxy, provider, spare):
    spare.play(body({"input_tokens": 3}))
    proxy = await start_proxy(upstreams={"main": provider.url, "my claude": spare.url.removesuffix("/v1")})
    async with anthropic.AsyncAnthropic(base_url=proxy.base_urls["my claude"], auth_token="its-key") as sdk:
        assert (await sdk.messages.count_tokens(model="m", messages=HELLO)).input_tokens == 3
    (sent,) = spare.requests
    assert (sent.path, sent.headers["Authorization"]) == ("/v1/messages/count_tokens", "Bearer its-key")


@pytest.mark.parametrize("path", ["/to/", "/to/nobody/v1/models", "/to//v1/models"])
async def test_a_base_url_for_no_upstream_is_refused_and_sends_the_key_nowhere(start, vendors, ask, path):
    refused = await ask((await start()).url + path, "key")
    assert (refused.status, keys_seen(vendors)) == (404, {})
