"""Clients and providers that bend HTTP, a proxy that was paused, and what observing makes of each."""

import asyncio
import gzip
import time

import pytest

from streamward.demo.script import HANG, Reply, stream
from streamward.net import reading
from support.raw_http import CHUNKED_200, STREAMED, chunked, dialled, head, listening, next_status, posted, read_request
from support.sdk_calls import until
from support.simulation import chat

ANSWER = chat.answer("Hello there, and welcome.")
PACED = stream([step for event in ANSWER.steps for step in (event, 0.01)])
either_mode = pytest.mark.parametrize("mode", ["guard", "observe"])


@pytest.fixture
def reports(monkeypatch):
    seen = []
    monkeypatch.setattr("streamward.observe.observer.Observer.closed", lambda self, turn: seen.append(turn.report))
    return seen


@either_mode
async def test_a_stream_to_an_http_1_0_client_ends_with_the_connection(provider, start_proxy, mode):
    provider.play(PACED)
    request = posted(connection="keep-alive").replace(b"HTTP/1.1", b"HTTP/1.0")
    async with dialled(await start_proxy(mode=mode), request) as (reader, _):
        assert await next_status(reader) == 200
        assert await reader.read() == b"".join(ANSWER.steps)


@either_mode
async def test_a_header_with_a_control_byte_is_left_out(start_proxy, http, mode):
    async def talk(reader, writer):
        await read_request(reader)
        writer.write(CHUNKED_200.replace(b"\r\n\r\n", b"\r\nX-Odd: a\x01b\r\n\r\n") + chunked(*ANSWER.steps, b""))

    async with listening(talk) as port:
        server = await start_proxy(mode=mode, upstreams={"main": f"http://127.0.0.1:{port}/v1"})
        async with http.post(server.base_url + "/chat/completions", json=STREAMED) as response:
            assert (await response.read(), "X-Odd" in response.headers) == (b"".join(ANSWER.steps), False)


async def test_a_reply_that_is_not_http_is_called_so(start_proxy, http):
    async def talk(reader, writer):
        await read_request(reader)
        writer.write(b"SSH-2.0-server\r\n\r\n")

    async with listening(talk) as port:
        server = await start_proxy(upstreams={"main": f"http://127.0.0.1:{port}/v1"})
        async with http.post(server.base_url + "/chat/completions", json=STREAMED) as response:
            assert "is not valid HTTP" in (await response.json())["error"]["message"]


async def test_a_request_body_that_stops_is_refused(start_proxy, monkeypatch):
    monkeypatch.setattr(reading, "LONGEST_PAUSE", 0.05)
    async with dialled(await start_proxy(), head(transfer_encoding="chunked") + chunked(b"{")) as (reader, _):
        assert await next_status(reader) == 408


async def test_a_pause_of_the_proxy_is_not_taken_for_the_providers_silence(start_proxy, http):
    async def talk(reader, writer):
        await read_request(reader)
        writer.write(CHUNKED_200 + chunked(*ANSWER.steps[:2]))
        await asyncio.sleep(0.05)
        writer.write(chunked(*ANSWER.steps[2:], b""))
        time.sleep(0.7)  # the proxy shares this loop

    async with listening(talk) as port:
        settings = {"upstreams": {"main": f"http://127.0.0.1:{port}/v1"}, "timeouts": {"idle": 0.4}, "resume": "off"}
        async with http.post((await start_proxy(**settings)).base_url + "/chat/completions", json=STREAMED) as response:
            assert await response.read() == b"".join(ANSWER.steps)


async def test_observing_counts_a_hang_that_the_client_gave_up_on(provider, start_proxy, reports):
    provider.play(stream(ANSWER.steps[:2], HANG))
    async with dialled(await start_proxy(mode="observe", timeouts={"idle": 0.05}), posted()) as (reader, _):
        await reader.readuntil(b"Hell")
        await asyncio.sleep(0.1)
    await until(lambda: reports)
    assert reports[0].error == "timeout"


async def test_observing_reads_a_reply_that_came_compressed(provider, start_proxy, http, reports):
    provider.play(Reply([gzip.compress(b"".join(ANSWER.steps))], headers={"content-encoding": "gzip"}))
    async with http.post((await start_proxy(mode="observe")).base_url + "/chat/completions", json=STREAMED) as response:
        assert await response.read() == b"".join(ANSWER.steps)
    await until(lambda: reports)
    assert reports[0].outcome == "clean"


async def test_observing_does_not_blame_the_provider_for_a_slow_client(provider, start_proxy, reports):
    filler = chat.chunk({"content": "x"}, padding="p" * 50_000)
    provider.play(stream([filler] * 400, chat.ending()))
    async with dialled(await start_proxy(mode="observe", timeouts={"idle": 0.5}), posted()) as (reader, _):
        await asyncio.sleep(0.8)
        while not reports:
            await reader.read(1 << 20)
    assert reports[0].outcome == "clean"
