"""What is not guarded goes through once, unchanged."""

import gzip
import random

import aiohttp
import pytest
from yarl import URL

from streamward.demo.script import HANG, RESET, Reply, body, error, stream
from support.raw_http import CHUNKED_200, EITHER_TRANSPORT, STREAMED, at, chunked, listening, replying
from support.sdk_calls import chat, until

BLOB = random.Random(0).randbytes(700_000)


async def test_the_sdk_lists_models_and_uploads_a_file(start_sdk, provider):
    provider.play(body({"object": "list", "data": [{"id": "m"}]}), body({"id": "file-1"}))
    sdk = await start_sdk()
    assert [model.id async for model in sdk.models.list()] == ["m"]
    assert (await sdk.files.create(file=("a.bin", BLOB), purpose="batch")).id == "file-1"
    assert [(sent.method, sent.path) for sent in provider.requests] == [("GET", "/v1/models"), ("POST", "/v1/files")]
    assert BLOB in provider.requests[1].body


@EITHER_TRANSPORT
@pytest.mark.parametrize("length_known", [True, False])
async def test_an_upload_arrives_whole_and_framed_as_it_was_sent(start_proxy, provider, http, length_known, http2):
    async def pieces():
        yield BLOB[:1000]
        yield BLOB[1000:]

    provider.play(lambda request: body(request.body))
    proxy = await start_proxy(upstreams=at(provider.port, http2=http2))
    reply = await http.put(f"{proxy.base_url}/uploads/1", data=BLOB if length_known else pieces())
    assert await reply.read() == BLOB
    assert provider.requests[0].headers.get("Content-Length") == (str(len(BLOB)) if length_known else None)


@EITHER_TRANSPORT
async def test_an_odd_path_and_query_are_not_respelled(start_proxy, provider, http, http2):
    provider.play(body({}))
    proxy, path = (
        await start_proxy(upstreams=at(provider.port, http2=http2)),
        "/v1/models/a%2Fb:c%20d?x=%2f+1&x=2&y[]=&z",
    )
    await http.get(URL(proxy.url + path, encoded=True))
    assert provider.requests[0].path == path


async def test_head_keeps_its_length_and_204_has_no_body(start_proxy, provider, http):
    provider.play(Reply([], headers={"content-length": "1234"}), Reply([], 204, {}), body({"next": 1}))
    url = (await start_proxy()).base_url + "/files/1"
    asked, deleted = await http.head(url), await http.delete(url)
    assert (asked.status, asked.headers["Content-Length"]) == (200, "1234")
    assert (deleted.status, await deleted.read()) == (204, b"")
    assert await (await http.get(url)).json() == {"next": 1}


async def test_a_gzipped_reply_stays_gzipped(start_proxy, provider, http):
    packed = gzip.compress(b'{"data": []}')
    provider.play(body(packed, content_encoding="gzip", content_length=str(len(packed)), etag='"1"'))
    url = (await start_proxy()).base_url + "/models"
    reply = await http.get(url, headers={"Accept-Encoding": "gzip"}, auto_decompress=False)
    assert (await reply.read(), reply.headers["Content-Encoding"], reply.headers["ETag"]) == (packed, "gzip", '"1"')
    assert provider.requests[0].headers["Accept-Encoding"] == "gzip"


@pytest.mark.parametrize(
    ("path", "payload"), [("/embeddings", {"input": "x"}), ("/threads/t/messages", {"role": "user", "content": "x"})]
)
async def test_an_error_on_an_unguarded_request_is_neither_retried_nor_marked(
    start_proxy, provider, http, path, payload
):
    provider.play(failure := error(503, "Busy."))
    reply = await http.post((await start_proxy()).base_url + path, json=payload)
    assert (reply.status, await reply.read(), len(provider.requests)) == (503, failure.steps[0], 1)
    assert reply.headers["x-streamward-request-id"]


async def test_an_unguarded_stream_is_live_and_its_break_is_seen(start_proxy, provider, http):
    provider.play(stream(b"first", HANG), stream(b"first", RESET))
    url = (await start_proxy()).base_url + "/audio/speech"
    async with http.post(url, json={}) as reply:
        assert await reply.content.readexactly(5) == b"first"
    await until(provider.requests[0].ended.is_set)
    with pytest.raises(aiohttp.ClientPayloadError):
        await (await http.post(url, json={})).read()


@EITHER_TRANSPORT
@pytest.mark.parametrize(
    "reply",
    [b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nshort", CHUNKED_200 + chunked(b"first")],
    ids=["short of its length", "no last chunk"],
)
async def test_a_broken_body_does_not_look_whole(start_proxy, stack, http, reply, http2):
    port = await stack.enter_async_context(listening(replying(reply)))
    proxy = await start_proxy(upstreams=at(port, http2=http2))
    with pytest.raises(aiohttp.ClientPayloadError):
        await (await http.get(proxy.base_url + "/files/1/content")).read()


@pytest.mark.parametrize("path", ["/chat/completions", "/embeddings"])
async def test_a_redirect_is_handed_over_and_not_followed(start_proxy, provider, spare, http, path):
    provider.play(Reply([], 307, {"location": spare.url + path}))
    spare.play(chat.answer("Elsewhere."))
    reply = await http.post((await start_proxy()).base_url + path, json=STREAMED, allow_redirects=False)
    assert (reply.status, reply.headers["Location"]) == (307, spare.url + path)
    assert (len(provider.requests), spare.requests) == (1, [])


async def test_a_cookie_set_for_one_client_is_not_sent_for_the_next(start_proxy, provider, http):
    provider.play(body({}, set_cookie="session=one"))
    url = (await start_proxy(upstreams={"main": f"localhost:{provider.port}/v1"})).base_url + "/models"
    assert (await http.get(url)).headers["Set-Cookie"] == "session=one"
    http.cookie_jar.clear()
    await http.get(url)
    assert "Cookie" not in provider.requests[1].headers
