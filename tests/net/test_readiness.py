"""What a load balancer, Prometheus and a client see of a proxy that is draining."""

import asyncio

import aiohttp
import pytest

from streamward.config.load import load
from streamward.demo.script import Reply
from streamward.net import aiohttp_compat
from streamward.net.server import Server
from support.processes import gated, until
from support.raw_http import CHAT_PATH, STREAMED
from support.sdk_calls import chat

ANSWER = chat.answer("Hello there.")


@pytest.fixture
def serving(tmp_path, provider):
    async def start(notice):
        (file := tmp_path / "config.yaml").write_text(f"limits: {{drain_notice: {notice}}}")
        server = await Server(load(file, upstream=provider.url, port=0)).__aenter__()

        async def drain():
            draining = asyncio.ensure_future(server.__aexit__())
            await until(lambda: server.gateway.readiness.is_draining)
            return draining

        return server, drain

    return start


async def test_readyz_is_the_proxys_own_and_needs_no_token(start_proxy, provider, http):
    proxy = await start_proxy({"STREAMWARD_TOKEN": "a token"})
    assert ((await http.get(proxy.url + "/readyz", headers={"Host": "pod.example"})).status, provider.requests) == (
        200,
        [],
    )


async def test_a_watched_proxy_serves_through_its_notice_though_it_is_idle(serving, provider, http):
    provider.play(ANSWER)
    server, drain = await serving(60)
    await http.get(server.url + "/readyz")
    draining = await drain()
    await asyncio.sleep(0.1)
    late = await http.post(server.url + CHAT_PATH, json=STREAMED)
    assert (await late.read(), (await http.get(server.url + "/readyz")).status) == (b"".join(ANSWER.steps), 503)
    server.hurry()
    await draining


async def test_an_idle_proxy_that_nobody_watches_stops_at_once(serving):
    _, drain = await serving(60)
    await asyncio.wait_for(await drain(), 10)


async def test_after_the_notice_new_requests_are_turned_away_while_streams_and_pages_go_on(serving, provider, http):
    provider.play(Reply(gated(ANSWER.steps[:2], ANSWER.steps[2:], gate := asyncio.Event())))
    server, drain = await serving(0)
    early = await http.post(server.url + CHAT_PATH, json=STREAMED)
    draining = await drain()
    late = await http.post(server.url + CHAT_PATH, json=STREAMED)
    assert (late.status, late.headers["Retry-After"], len(provider.requests)) == (503, "1", 1)
    pages = ("/readyz", "/healthz", "/metrics", "/streamward/", "/streamward/status")
    assert [(await http.get(server.url + page)).status for page in pages] == [503, 200, 200, 200, 200]
    gate.set()
    assert await early.read() == b"".join(ANSWER.steps)
    await draining


async def test_a_connection_kept_from_before_the_drain_gets_one_more_turn_and_is_told_to_close(serving, provider):
    gates = [asyncio.Event(), asyncio.Event()]
    provider.play(*[Reply(gated(ANSWER.steps[:2], ANSWER.steps[2:], gate)) for gate in gates], ANSWER)
    server, drain = await serving(0)
    async with aiohttp.ClientSession() as http:
        early, other = [await http.post(server.url + CHAT_PATH, json=STREAMED) for _ in gates]
        draining = await drain()
        gates[0].set()
        await early.read()
        last = await http.post(server.url + CHAT_PATH, json=STREAMED)
        assert (await last.read(), last.headers["Connection"]) == (b"".join(ANSWER.steps), "close")
        assert (await http.post(server.url + CHAT_PATH, json=STREAMED)).status == 503
        gates[1].set()
        await other.read()
    await draining


async def test_a_version_of_aiohttp_that_was_not_tried_stops_the_start(start_proxy, monkeypatch):
    monkeypatch.setattr("aiohttp.__version__", "3.99.0")
    with pytest.raises(Exception, match=rf"needs aiohttp {aiohttp_compat.SERIES}x and found 3\.99\.0"):
        await start_proxy()
