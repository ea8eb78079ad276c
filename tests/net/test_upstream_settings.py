"""What an upstream is sent besides the client's request: its key, its headers; and which headers stay as they were."""

import gzip
import tracemalloc
import zlib
from functools import partial

import brotli
import pytest
import zstandard

from streamward.demo.script import Reply, body
from support.raw_http import CHAT_PATH, EITHER_TRANSPORT, STREAMED, at
from support.sdk_calls import chat

MESSAGES = {"path": "/v1/messages/count_tokens", "anthropic-version": "2023-06-01"}
ANSWER = b"".join(chat.answer("Hello there.").steps)
COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstandard.compress}


@pytest.fixture
def sent(provider, http):
    provider.play(body(chat.completion("Hi.")))

    async def sent(proxy, path=CHAT_PATH, **headers):
        await (await http.post(proxy.url + path, json=STREAMED, headers=headers)).read()
        return provider.requests[-1].headers

    return sent


@pytest.mark.parametrize(
    ("settings", "request_", "expected"),
    [
        ({}, {}, {"authorization": "Bearer own"}),
        ({"provider": "anthropic"}, MESSAGES, {"x-api-key": "own"}),
        ({"provider": "vllm"}, MESSAGES, {"authorization": "Bearer own", "x-api-key": "own"}),
        ({}, MESSAGES, {"authorization": "Bearer own", "x-api-key": "own"}),
        ({"provider": "azure"}, MESSAGES, {"api-key": "own", "x-api-key": "own"}),
        ({"key_header": "Authorization"}, MESSAGES, {"authorization": "Bearer own"}),
        ({"key_header": "X-Gate"}, {"X-Gate": "clients"}, {"x-gate": "own"}),
    ],
)
async def test_an_upstreams_key_is_sent_where_it_is_read(start_proxy, provider, sent, settings, request_, expected):
    proxy = await start_proxy({"KEY": "own"}, upstreams=at(provider.port, api_key_env="KEY", **settings))
    headers = await sent(proxy, Authorization="Bearer clients", **request_)
    assert {name.lower(): value for name, value in headers.items() if "own" in value or "clients" in value} == expected


async def test_a_key_file_is_read_again_when_it_changes_and_the_last_good_key_stands(
    start_proxy, provider, sent, tmp_path
):
    (file := tmp_path / "key").write_bytes(b"\xef\xbb\xbfone\r\n")
    proxy, keys = await start_proxy(upstreams=at(provider.port, api_key_file="key")), []

    def swap():  # as Kubernetes does
        (tmp_path / "new").write_text("four")
        file.symlink_to(tmp_path / "new")

    for change in (file.stat, lambda: file.write_text("two\n"), lambda: file.write_text(""), file.unlink, swap):
        change()
        keys.append((await sent(proxy))["Authorization"].removeprefix("Bearer "))
    assert keys == ["one", "two", "two", "two", "four"]


@pytest.mark.parametrize("path", [CHAT_PATH, "/v1/embeddings"])
async def test_extra_headers_replace_the_clients_and_can_hold_a_variable(start_proxy, provider, sent, path):
    extra = {"X-Team": 7, "Gateway-Auth": "Bearer ${GATE}"}
    proxy = await start_proxy({"GATE": "pass"}, upstreams=at(provider.port, headers=extra))
    headers = await sent(proxy, path, **{"x-team": "theirs"})
    assert (headers.getall("X-Team"), headers["Gateway-Auth"]) == (["7"], "Bearer pass")


async def test_signed_headers_are_left_alone(start_proxy, sent):
    names = "accept-encoding;content-length;content-type;host;x-amz-date"
    signed = {
        "Authorization": f"AWS4-HMAC-SHA256 Credential=a/b, SignedHeaders={names}, Signature=00",
        "Accept-Encoding": "gzip, br",
        "X-Amz-Date": "20260101T000000Z",
    }
    headers = await sent(proxy := await start_proxy(), **signed)
    assert {name: headers[name] for name in signed} == signed
    assert (await sent(proxy, **{"Accept-Encoding": "gzip"}))["Accept-Encoding"] == "identity"


@pytest.mark.parametrize("path", [CHAT_PATH, "/v1/messages/count_tokens"])
async def test_only_a_reworded_body_loses_its_digest(start_proxy, sent, path):
    digests = {"Content-Digest": "sha-256=:AA==:", "Content-MD5": "AA=="}
    renamed = await start_proxy(routes=[{"to": [{"upstream": "main", "model": "other"}]}])
    reworded = await sent(renamed, path, **digests)
    assert not any(name in reworded for name in digests)
    kept = await sent(await start_proxy(), path, **digests)
    assert {name: kept[name] for name in digests} == digests


@EITHER_TRANSPORT
@pytest.mark.parametrize("encoding", COMPRESSORS)
async def test_a_reply_that_came_compressed_unasked_is_decoded(start_proxy, provider, http, encoding, http2):
    packed = COMPRESSORS[encoding](ANSWER)
    provider.play(Reply([packed[:20], 0.001, packed[20:]], headers={"content-encoding": encoding}))
    proxy = await start_proxy(upstreams=at(provider.port, http2=http2))
    response = await http.post(proxy.url + CHAT_PATH, json=STREAMED, auto_decompress=False)
    assert (await response.read(), "Content-Encoding" in response.headers, len(provider.requests)) == (ANSWER, False, 1)
    assert await (await http.get(proxy.url + "/v1/files/1", auto_decompress=False)).read() == packed


@EITHER_TRANSPORT
@pytest.mark.parametrize("encoding", COMPRESSORS)
async def test_a_damaged_compressed_reply_is_called_so(start_proxy, provider, http, encoding, http2):
    provider.play(Reply([b"\xff" * 64], headers={"content-encoding": encoding}))
    proxy = await start_proxy(upstreams=at(provider.port, http2=http2), retry={"attempts": 1})
    assert "is damaged" in await (await http.post(proxy.url + CHAT_PATH, json=STREAMED)).text()


@pytest.mark.parametrize("encoding", COMPRESSORS)
async def test_a_reply_that_decodes_to_a_flood_stops_at_the_limit(start_proxy, provider, http, encoding):
    compress = partial(brotli.compress, quality=1) if encoding == "br" else COMPRESSORS[encoding]
    provider.play(Reply([compress(b"data: " + b"x" * (24 << 20))], headers={"content-encoding": encoding}))
    proxy = await start_proxy(limits={"event_mb": 0.5})
    tracemalloc.start()
    try:
        said = await (await http.post(proxy.url + CHAT_PATH, json=STREAMED)).text()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "limits.event_mb" in said and peak < 8 << 20
