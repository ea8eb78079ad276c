"""Who may use the proxy, and where credentials go."""

import base64

import pytest

from streamward.demo.script import body, error
from support.raw_http import CHAT_PATH, STREAMED, at
from support.sdk_calls import both, chat

TOKEN = "a token of four words"
ENVIRON = {"STREAMWARD_TOKEN": TOKEN, "OWN_KEY": "own-key"}
SECRETS = {
    "Authorization": "Bearer secret-1",
    "x-api-key": "secret-2",
    "Cookie": "id=secret-3",
    "OpenAI-Organization": "secret-4",
    "X-Gateway-Auth": "secret-5",
}
PAGE = "https://app.example"


def everything(request):
    return f"{request.path} {list(request.headers.items())}"


@pytest.fixture(autouse=True)
def healthy(provider, spare):
    provider.play(chat.answer("Hi."))
    spare.play(chat.answer("Hi."))


@pytest.fixture
def fail_over(start_proxy, provider, spare, http):
    async def ask(headers=SECRETS, **settings):
        provider.play(error(402, "Top up first."))
        proxy = await start_proxy({"OWN_KEY": "own-key"}, upstreams=both(provider, spare, **settings))
        assert (await http.post(f"{proxy.url}{CHAT_PATH}?key=secret-6", json=STREAMED, headers=headers)).status == 200
        return provider.requests[0], spare.requests[0]

    return ask


async def test_the_clients_credentials_go_to_the_first_upstream_only(fail_over):
    first, second = await fail_over()
    assert everything(first).count("secret-") == 6
    assert "secret-" not in everything(second)


@pytest.mark.parametrize(
    ("settings", "header", "value"),
    [({}, "Authorization", "Bearer own-key"), ({"provider": "azure"}, "api-key", "own-key")],
)
async def test_another_upstream_gets_its_own_key_in_the_header_that_it_reads(fail_over, settings, header, value):
    first, second = await fail_over(api_key_env="OWN_KEY", **settings)
    assert second.headers.getall(header) == [value]
    assert "secret-" not in everything(second) and "own-key" not in everything(first)


async def test_another_upstream_gets_the_clients_key_if_it_says_so(fail_over):
    assert everything((await fail_over(client_key=True))[1]).count("secret-") == 6


async def test_protocol_headers_reach_every_upstream(fail_over):
    headers = {"anthropic-beta": "a,b", "anthropic-version": "2023-06-01", "OpenAI-Beta": "c", "User-Agent": "agent/1"}
    for request in await fail_over(headers):
        assert {name: request.headers[name] for name in headers} == headers


async def test_a_route_straight_to_another_upstream_does_not_take_the_clients_key(start_proxy, provider, spare, http):
    proxy = await start_proxy(upstreams=both(provider, spare), routes=[{"model": "m", "to": ["spare"]}])
    await http.post(proxy.url + CHAT_PATH, json=STREAMED, headers=SECRETS)
    assert "secret-" not in everything(spare.requests[0])


@pytest.mark.parametrize("path", [CHAT_PATH, "/v1/embeddings"])
@pytest.mark.parametrize(
    "offered", [{"X-Streamward-Token": TOKEN}, {"Authorization": f"bearer {TOKEN}"}, {"x-api-key": TOKEN}]
)
async def test_the_access_token_admits_a_client_and_is_never_forwarded(start_proxy, provider, http, offered, path):
    proxy = await start_proxy(ENVIRON)
    assert (await http.post(proxy.url + path, json=STREAMED, headers=offered)).status == 200
    assert TOKEN not in everything(provider.requests[0])


async def test_the_token_is_not_forwarded_from_behind_odd_white_space(start_proxy, provider, http):
    url, odd = (await start_proxy(ENVIRON)).url + CHAT_PATH, {"Authorization": f"Bearer \t{TOKEN}"}
    assert ((await http.post(url, json=STREAMED, headers=odd)).status, provider.requests) == (401, [])


@pytest.mark.parametrize("offered", [{}, {"Authorization": "Bearer words"}, {"X-Streamward-Token": "wröng"}])
async def test_without_the_token_only_the_health_check_answers(start_proxy, provider, http, offered):
    proxy = await start_proxy(ENVIRON, upstreams=at(provider.port, api_key_env="OWN_KEY"))
    refused = await http.post(proxy.url + CHAT_PATH, json=STREAMED, headers=offered)
    assert (refused.status, (await refused.json())["error"]["code"]) == (401, "access_token_required")
    paths = ("/v1/models", "/metrics", "/streamward/streams", "/healthz")
    assert [(await http.get(proxy.url + path, headers=offered)).status for path in paths] == [401, 401, 401, 200]
    assert not provider.requests


async def test_the_token_as_a_password_opens_only_the_proxys_own_pages(start_proxy, provider, http):
    proxy = await start_proxy(ENVIRON)
    password = {"Authorization": "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()}
    asked = await http.get(proxy.url + "/metrics", headers={"Authorization": "Basic é"})
    assert (asked.status, asked.headers["WWW-Authenticate"].split()[0]) == (401, "Basic")
    assert (await http.get(proxy.url + "/metrics", headers=password)).status == 200
    refused = await http.get(proxy.url + "/v1/models", headers=password)
    assert (refused.status, refused.headers.get("WWW-Authenticate"), provider.requests) == (401, None, [])


async def test_only_local_and_listed_names_are_answered_to(start_proxy, http):
    url = (await start_proxy(access={"hosts": ["*.corp.example"]})).url + "/metrics"
    welcome = ["localhost:1", "LOCALHOST.", "[::1]:1", "10.0.0.7", "sidecar", "host.docker.internal", "a.corp.example"]
    foreign = ["rebound.example", "localhost.rebound.example:1", "127.0.0.1.rebound.example", "example."]
    statuses = {host: (await http.get(url, headers={"Host": host})).status for host in welcome + foreign}
    assert statuses == dict.fromkeys(welcome, 200) | dict.fromkeys(foreign, 403)


@pytest.mark.parametrize(
    "page",
    [
        {"Origin": PAGE + ".other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Origin": "https://other.example", "Connection": "Upgrade", "Upgrade": "websocket"},
    ],
)
async def test_a_web_page_can_neither_use_the_proxy_nor_read_its_status(start_proxy, provider, http, page):
    proxy = await start_proxy(access={"origins": [PAGE]})
    for method, path in (("POST", CHAT_PATH), ("OPTIONS", CHAT_PATH), ("GET", "/v1/models"), ("GET", "/metrics")):
        reply = await http.request(method, proxy.url + path, headers=page)
        assert (reply.status, reply.headers.get("Access-Control-Allow-Origin")) == (403, None)
    assert not provider.requests


async def test_a_listed_page_passes_preflight_and_can_read_replies_and_refusals(start_proxy, provider, http):
    provider.play(body(chat.completion("Hi."), access_control_allow_origin="*"))
    url, page = (await start_proxy(ENVIRON, access={"origins": [PAGE + "/"]})).url + CHAT_PATH, {"Origin": PAGE}
    asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-streamward-token"}
    replies = [
        await http.options(url, headers=page | asks),
        await http.post(url, json=STREAMED, headers=page),
        await http.post(url, json=STREAMED, headers=page | {"X-Streamward-Token": TOKEN}),
    ]
    assert [reply.status for reply in replies] == [204, 401, 200]
    assert [reply.headers.getall("Access-Control-Allow-Origin") for reply in replies] == [[PAGE]] * 3
    assert replies[0].headers["Access-Control-Allow-Headers"] == "x-streamward-token"
    assert ["Origin" in request.headers for request in provider.requests] == [False]


async def test_a_browsers_cookies_for_this_machine_do_not_reach_the_provider(start_proxy, provider, http):
    from_status_page = {"Sec-Fetch-Site": "same-origin", "Cookie": "other_app=secret"}
    await http.get((await start_proxy()).url + "/v1/models", headers=from_status_page)
    assert "secret" not in everything(provider.requests[0])
