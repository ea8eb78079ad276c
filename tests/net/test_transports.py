"""The upstream interface, on both libraries, against servers that do what HTTP allows but few do."""

import asyncio

import pytest
from multidict import CIMultiDict

from streamward.config.load import load
from streamward.net.transport import Upstreams
from streamward.net.upstream import UpstreamError
from support.raw_http import CHUNKED_200, EITHER_TRANSPORT, chunked, listening, read_request, replying
from support.sdk_calls import PATIENCE

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@pytest.fixture
def sender(stack, tmp_path):
    async def start(talk, http2=False):
        url = f"http://127.0.0.1:{await stack.enter_async_context(listening(talk))}"
        (file := tmp_path / "config.yaml").write_text(f"upstreams: {{main: {{url: '{url}', http2: {http2}}}}}")
        upstreams = Upstreams(load(file).endpoints)
        stack.push_async_callback(upstreams.close)
        (transport,) = upstreams.values()

        async def send(method="POST", body=b""):
            reply = await asyncio.wait_for(transport.send(method, url + "/path", CIMultiDict(), body, 10), PATIENCE)
            stack.callback(reply.close)
            return reply

        return send

    return start


async def whole(reply):
    body = bytearray()
    assert await asyncio.wait_for(reply.feed_to(lambda chunk: not body.extend(chunk)), PATIENCE)
    return body


@EITHER_TRANSPORT
async def test_pouring_can_stop_and_go_on_and_gives_all_that_came_before_a_break(sender, http2):
    pieces, taken = [b"%07d\n" % number * 100 for number in range(500)], []
    reply = await (await sender(replying(CHUNKED_200 + chunked(*pieces)), http2))()
    with pytest.raises(UpstreamError, match="broke before the reply was whole"):
        async with asyncio.timeout(PATIENCE):
            while not await reply.feed_to(lambda chunk: bool(taken.append(chunk))):
                await asyncio.sleep(0.002)
    assert b"".join(taken) == b"".join(pieces)


@EITHER_TRANSPORT
async def test_interim_replies_are_passed_over(sender, http2):
    interim = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    reply = await (await sender(replying(interim + OK), http2))()
    assert (reply.status, await whole(reply)) == (200, b"ok")


async def test_a_refusal_that_comes_before_a_large_body_is_read_is_heard_and_the_connection_not_reused(sender):
    connections = []

    async def talk(reader, writer):
        connections.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(OK.replace(b"200 OK", b"413 Too Large"))
        await asyncio.Future()

    send = await sender(talk)
    for _ in range(2):
        reply = await send(body=bytes(32 << 20))
        assert (reply.status, await whole(reply)) == (413, b"ok")
    assert len(connections) == 2


async def test_one_connection_serves_replies_that_are_read_in_different_ways(sender):
    connections = []

    async def talk(reader, writer):
        connections.append(writer)
        for reply in (OK, OK, OK.removesuffix(b"ok"), CHUNKED_200 + chunked(*[b"x"] * 50_000, b""), OK):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(reply)

    send = await sender(talk)
    bodies = [await whole(await send(method)) for method in ("POST", "POST", "HEAD", "POST", "POST")]
    assert (bodies, len(connections)) == ([b"ok", b"ok", b"", b"x" * 50_000, b"ok"], 1)


async def test_an_upload_that_breaks_does_not_look_whole_to_the_upstream(sender):
    received = asyncio.get_running_loop().create_future()

    async def talk(reader, _):
        received.set_result(await reader.read())

    async def upload():
        yield b"half"
        raise ConnectionResetError

    with pytest.raises(UpstreamError):
        await (await sender(talk))(body=upload())
    assert (await received).endswith(b"half\r\n")


@pytest.mark.parametrize(("method", "requests"), [("GET", 3), ("POST", 2)])
async def test_only_a_get_is_sent_again_when_a_kept_connection_turns_out_closed(sender, method, requests):
    seen = []

    async def talk(reader, writer):
        seen.append(await read_request(reader))
        writer.write(OK)
        seen.append(await read_request(reader))

    send = await sender(talk)
    await whole(await send(method))
    (second,) = await asyncio.gather(send(method), return_exceptions=True)
    assert (isinstance(second, UpstreamError), len(seen)) == (method == "POST", requests)
