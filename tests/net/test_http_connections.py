"""The life of the two connections: reuse, resets, clients that leave, are slow or come in crowds."""

import asyncio
import socket
import struct

import aiohttp
import openai
import pytest

from streamward.demo.script import DONE, HANG, Reply, error, stream
from support.raw_http import (
    CHAT_PATH,
    CHUNKED_200,
    EITHER_TRANSPORT,
    STREAMED,
    at,
    chunked,
    dialled,
    listening,
    next_status,
    posted,
    read_request,
)
from support.sdk_calls import PATIENCE, QUESTION, Heard, chat, listen, listen_to_failure, until

OPAQUE = error(500, "Something went wrong.")
SILENT = Reply([], delay=3600)
#: Events that no guard holds or scans, enough to fill every socket buffer on the way.
BULK = [chat.chunk({"images": ["x" * 250_000]})] * 160


@EITHER_TRANSPORT
@pytest.mark.parametrize("pause", [0, 0.01], ids=["ends with done", "ends after done"])
async def test_upstream_connections_are_used_again(start_sdk, stack, pause, http2):
    connections, served = [], []

    async def talk(reader, writer):
        connections.append(writer)
        while await read_request(reader):
            writer.write(CHUNKED_200 + chunked(*chat.answer("Hi.").steps))
            if pause:
                await asyncio.sleep(pause)
            writer.write(chunked(b""))
            served.append(True)

    sdk = await start_sdk(upstreams=at(await stack.enter_async_context(listening(talk)), http2=http2))
    for turn in range(1, 6):
        assert (await listen(sdk)).text == "Hi."
        await until(lambda turn=turn: len(served) == turn)
    assert len(connections) <= 2


async def test_a_kept_connection_that_the_upstream_has_dropped_costs_the_client_nothing(start_sdk, stack):
    async def talk(reader, writer):
        await read_request(reader)
        writer.write(CHUNKED_200 + chunked(*chat.answer("Hi.").steps, b""))
        await read_request(reader)

    sdk = await start_sdk(upstreams=at(await stack.enter_async_context(listening(talk))))
    assert [(await listen(sdk)).text for _ in range(3)] == ["Hi."] * 3


@EITHER_TRANSPORT
@pytest.mark.parametrize("ending", ["close", "reset", "garbage", "garbage later"])
async def test_bytes_that_arrive_just_before_a_break_are_delivered(start_sdk, stack, ending, http2):
    text, may_break = " ".join(f"word{n * n:x}" for n in range(100)), asyncio.Event()

    async def talk(reader, writer):
        await read_request(reader)
        writer.write(CHUNKED_200 + chunked(chat.chunk({"content": "So: "})))
        await may_break.wait()
        writer.write(chunked(*chat.text(text, 20)) + (b"zz\r\n" if ending == "garbage" else b""))
        if ending == "reset":
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif ending == "garbage later":
            await asyncio.sleep(0.02)
            writer.write(b"zz\r\n")
            await reader.read()

    sdk = await start_sdk(upstreams=at(await stack.enter_async_context(listening(talk)), http2=http2), resume="off")
    chunks, heard = await sdk.chat.completions.create(**STREAMED), Heard()
    may_break.set()
    with pytest.raises(openai.APIError, match="broke before"):
        async with asyncio.timeout(PATIENCE):
            async for chunk in chunks:
                heard.chunks.append(chunk)
    assert heard.text == "So: " + text


@EITHER_TRANSPORT
@pytest.mark.parametrize(
    ("replies", "request_"),
    [
        pytest.param([SILENT], posted(), id="waiting for headers"),
        pytest.param([stream(chat.opening(), HANG)], posted(), id="holding"),
        pytest.param([stream(chat.text("So"), HANG)], posted(), id="streaming"),
        pytest.param([OPAQUE, OPAQUE, SILENT], posted(), id="probing"),
        pytest.param([stream(chat.text("So far so good")), SILENT], posted(), id="resuming"),
        pytest.param([stream(b"{", HANG)], posted(QUESTION), id="not streamed"),
        pytest.param([SILENT], posted(path="/v1/embeddings"), id="passing through"),
    ],
)
async def test_the_upstream_is_closed_when_the_client_leaves(start_proxy, provider, replies, request_, http2):
    provider.play(*replies)
    proxy = await start_proxy(upstreams=at(provider.port, http2=http2))
    async with dialled(proxy, request_):
        await until(lambda: len(provider.requests) == len(replies))
        await asyncio.sleep(0.01)
        assert not provider.requests[-1].ended.is_set()
    await until(lambda: provider.requests[-1].ended.is_set() and not proxy.observer.open_turns)
    assert len(provider.requests) == len(replies)


async def test_a_client_that_leaves_during_backoff_causes_no_retry(start_proxy, provider):
    provider.play(error(429, "Slow down.", retry_after="60"))
    proxy = await start_proxy(retry={"max_wait": 600})
    async with dialled(proxy, posted()):
        await until(lambda: provider.requests and provider.requests[0].ended.is_set())
        await asyncio.sleep(0.01)
        assert proxy.observer.open_turns
    await until(lambda: not proxy.observer.open_turns)
    assert len(provider.requests) == 1


@EITHER_TRANSPORT
async def test_a_client_that_leaves_during_the_handshake_ends_it(start_proxy, stack, http2):
    began, ended = asyncio.Event(), asyncio.Event()

    async def never_answer(reader, _):
        began.set()
        try:
            await reader.read()
        finally:
            ended.set()

    upstreams = at(await stack.enter_async_context(listening(never_answer)), "https", http2=http2)
    async with dialled(await start_proxy(upstreams=upstreams, timeouts={"connect": 600}), posted()):
        await began.wait()
    await until(ended.is_set)


async def stalled(request):
    """Waits until the provider can send no more."""
    before = None
    while before != request.bytes_sent:
        before = request.bytes_sent
        await asyncio.sleep(0.1)


@pytest.mark.parametrize("path", [CHAT_PATH, "/v1/files/1/content"])
async def test_a_slow_client_slows_the_upstream_and_trips_no_watchdog(start_proxy, provider, http, path):
    provider.play(stream(BULK, chat.ending()))
    proxy = await start_proxy(timeouts={"idle": 0.5}, resume="off")
    reply = await http.post(proxy.url + path, json=STREAMED, timeout=aiohttp.ClientTimeout(PATIENCE))
    await stalled(provider.requests[0])
    await asyncio.sleep(0.6 if path == CHAT_PATH else 0)
    assert not provider.requests[0].ended.is_set()
    whole = await reply.read() == b"".join([*BULK, chat.chunk(finish="stop"), DONE])
    assert whole


async def test_a_slow_client_that_leaves_frees_the_upstream(start_proxy, provider):
    provider.play(stream(BULK, HANG))
    proxy = await start_proxy()
    async with dialled(proxy, posted()) as (reader, _):
        assert await next_status(reader) == 200
        await stalled(provider.requests[0])
    await until(lambda: provider.requests[0].ended.is_set() and not proxy.observer.open_turns)


@pytest.mark.parametrize("path", [CHAT_PATH, "/v1/files"])
async def test_a_blocked_client_that_half_closes_frees_the_upstream(start_proxy, provider, path):
    provider.play(stream(BULK, HANG))
    proxy = await start_proxy()
    async with dialled(proxy, posted(path=path)) as (reader, writer):
        assert await next_status(reader) == 200
        await stalled(provider.requests[0])
        writer.write_eof()
        await until(lambda: provider.requests[0].ended.is_set() and not proxy.observer.open_turns)


async def test_a_crowd_that_meets_an_opaque_500_sends_one_probe(start_sdk, provider):
    provider.play(
        lambda request: OPAQUE if request.json.get("stream") else Reply(error(400, "Why.").steps, 400, delay=0.05)
    )
    sdk = await start_sdk()
    heard = await asyncio.gather(*(listen_to_failure(sdk, user=f"u{n}") for n in range(20)))
    assert sum("stream" not in request.json for request in provider.requests) == 1
    assert sorted(one.error.status_code for one in heard) == [400] + [500] * 19


@EITHER_TRANSPORT
async def test_more_streams_than_a_pools_usual_limit_are_open_at_once_and_kept_apart(
    start_proxy, provider, stack, http2
):
    provider.play(lambda request: stream(chat.chunk({"content": request.json["user"]}), HANG))
    proxy = await start_proxy(upstreams=at(provider.port, http2=http2))
    users = [f"(user {n})" for n in range(110)]
    ends = [await stack.enter_async_context(dialled(proxy, posted(STREAMED | {"user": user}))) for user in users]
    for user, (reader, _) in zip(users, ends, strict=True):
        assert user.encode() in await reader.readuntil(b"}\n\n")
