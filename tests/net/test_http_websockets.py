"""WebSocket upgrades pass through."""

import asyncio

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from streamward.demo.script import Reply, body, error
from support.raw_http import at, dialled, head, next_status, refusing_port
from support.sdk_calls import PATIENCE, until

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


class Echo:
    def __init__(self):
        self.requests, self.ended = [], asyncio.Event()

    async def handle(self, request):
        self.requests.append(request)
        socket = web.WebSocketResponse(protocols=["realtime"])
        socket.headers["x-session"] = "s1"
        await socket.prepare(request)
        try:
            async for message in socket:
                if message.data == "close":
                    await socket.close(code=4008, message=b"Enough.")
                elif message.data == "drop":
                    request.transport.abort()
                else:
                    await (socket.send_str if isinstance(message.data, str) else socket.send_bytes)(message.data)
        finally:
            self.ended.set()
        return socket


@pytest.fixture
def echo():
    return Echo()


@pytest.fixture
async def proxy(stack, start_proxy, echo):
    upstream = await stack.enter_async_context(RawTestServer(echo.handle))
    return await start_proxy(upstreams=at(upstream.port))


async def test_messages_protocol_key_and_close_code_cross_unchanged(proxy, echo, http):
    url, key = proxy.base_url + "/realtime?model=m", {"Authorization": "Bearer client-key"}
    async with http.ws_connect(url, protocols=["other", "realtime"], headers=key) as socket:
        await socket.send_str("héllo")
        await socket.send_bytes(bytes(300_000))
        assert (await socket.receive_str(), await socket.receive_bytes()) == ("héllo", bytes(300_000))
        await socket.send_str("close")
        closing = await socket.receive(PATIENCE)
        assert (socket.protocol, closing.data, closing.extra) == ("realtime", 4008, "Enough.")
    (request,) = echo.requests
    assert (request.raw_path, request.headers["Authorization"]) == ("/v1/realtime?model=m", "Bearer client-key")


async def test_the_upstreams_handshake_headers_arrive_and_it_is_closed_when_the_client_vanishes(proxy, echo):
    async with dialled(proxy, head("/v1/realtime", "GET", **UPGRADE)) as (reader, _):
        assert b"x-session: s1" in await reader.readuntil(b"\r\n\r\n")
    await until(echo.ended.is_set)


async def test_an_upstream_that_vanishes_is_no_normal_close(proxy, http):
    async with http.ws_connect(proxy.base_url + "/realtime") as socket:
        await socket.send_str("drop")
        assert (await socket.receive(PATIENCE)).data == aiohttp.WSCloseCode.INTERNAL_ERROR


async def test_a_declined_upgrade_comes_through_in_the_providers_words(start_proxy, provider, http):
    provider.play(error(429, "Too many sessions.", retry_after="7"))
    reply = await http.get((await start_proxy()).base_url + "/realtime", headers=UPGRADE)
    assert (reply.status, reply.headers["Retry-After"]) == (429, "7")
    assert (await reply.json())["error"]["message"] == "Too many sessions."


async def test_a_redirected_upgrade_does_not_carry_the_key_elsewhere(start_proxy, provider, spare):
    provider.play(Reply([], 307, {"location": spare.url + "/realtime"}))
    spare.play(body({}))
    async with dialled(await start_proxy(), head("/v1/realtime", "GET", x_api_key="k", **UPGRADE)) as (reader, _):
        assert (await next_status(reader), spare.requests) == (307, [])


async def test_an_upgrade_to_an_unreachable_upstream_says_so(start_proxy, stack, http):
    proxy = await start_proxy(upstreams=at(stack.enter_context(refusing_port())))
    reply = await http.get(proxy.base_url + "/realtime", headers=UPGRADE)
    assert reply.status == 502
    assert "connection was refused" in (await reply.json())["error"]["message"]


@pytest.mark.parametrize("client", [{"originator": "codex_exec"}, {"User-Agent": "codex_cli_rs/0.150.0"}])
async def test_codex_is_told_at_the_handshake_to_use_http_for_responses(proxy, echo, http, client):
    assert (await http.get(proxy.base_url + "/responses", headers=UPGRADE | client)).status == 426
    assert not echo.requests


@pytest.mark.parametrize(
    ("path", "client"), [("/responses", {"originator": "other"}), ("/realtime", {"originator": "codex"})]
)
async def test_any_other_websocket_is_untouched(proxy, http, path, client):
    async with http.ws_connect(proxy.base_url + path, headers=client) as socket:
        await socket.send_str("Hi.")
        assert await socket.receive_str() == "Hi."
