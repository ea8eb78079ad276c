"""Request bodies: compressed, announced, malformed or too large. And the other limits."""

import gzip
import json
import zlib

import pytest
import zstandard

from streamward.demo.script import HANG, body, error, stream
from support.raw_http import CHAT_PATH, STREAMED, chunked, dialled, head, next_status, posted
from support.sdk_calls import QUESTION, TOOLS, both, chat, listen, listen_to_failure, until

ENCODED = json.dumps(STREAMED).encode()
PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}
SMALL = {"request_mb": 0.01}


@pytest.fixture(autouse=True)
def healthy(provider):
    provider.play(chat.answer("Hi."))


async def refusal(reply):
    told = (await reply.json())["error"]
    assert told["message"] and reply.headers["x-streamward-request-id"]
    return reply.status, told["code"]


@pytest.mark.parametrize(
    "content", [b'"\\u00e9 \xc3\xa9"', b'"half \\ud83d"', b'"raw\ttab"', b'"\xff"', b'"x", "n": 1.0e0, "big": 1e999']
)
async def test_a_request_body_is_forwarded_byte_for_byte(start_proxy, provider, http, content):
    sent = b'{ "stream":true,\n "model":"m", "messages":[{"role":"user","content":%b}] }\n' % content
    assert (await http.post((await start_proxy()).url + CHAT_PATH, data=sent)).status == 200
    assert provider.requests[0].body == sent


@pytest.mark.parametrize("encoding", PACKERS)
async def test_a_compressed_request_is_guarded_and_decoded_only_to_be_reworded(
    start_proxy, provider, spare, http, encoding
):
    provider.play(error(402, "Top up first."))
    spare.play(chat.answer("Hi."))
    routes = [{"to": ["main", {"upstream": "spare", "model": "other"}]}]
    proxy, packed = await start_proxy(upstreams=both(provider, spare), routes=routes), PACKERS[encoding](ENCODED)
    assert (await http.post(proxy.url + CHAT_PATH, data=packed, headers={"Content-Encoding": encoding})).status == 200
    first, second = provider.requests[0], spare.requests[0]
    assert (first.body, first.headers["Content-Encoding"]) == (packed, encoding)
    assert (second.json, second.headers.get("Content-Encoding")) == (STREAMED | {"model": "other"}, None)


@pytest.mark.parametrize("encoding", PACKERS)
async def test_a_bomb_or_a_damaged_body_is_refused(start_proxy, provider, http, encoding):
    url, headers = (await start_proxy(limits={"request_mb": 1})).url + CHAT_PATH, {"Content-Encoding": encoding}
    bomb = await http.post(url, data=PACKERS[encoding](bytes(4 << 20)), headers=headers)
    assert await refusal(bomb) == (413, "request_too_large")
    assert await refusal(await http.post(url, data=ENCODED, headers=headers)) == (400, "invalid_encoding")
    assert (await http.post(url, data=PACKERS[encoding](ENCODED)[:-20], headers=headers)).status == 400
    assert not provider.requests


async def test_an_unknown_encoding_is_left_to_the_provider(start_proxy, provider, http):
    await http.post((await start_proxy()).url + CHAT_PATH, data=b"\x1b\x03", headers={"Content-Encoding": "br"})
    assert (provider.requests[0].body, provider.requests[0].headers["Content-Encoding"]) == (b"\x1b\x03", "br")


@pytest.mark.parametrize("path", [CHAT_PATH, "/v1/files"])
async def test_a_client_that_expects_100_continue_gets_it(start_proxy, provider, path):
    async with dialled(await start_proxy(), head(path, expect="100-continue", content_length=len(ENCODED))) as ends:
        reader, writer = ends
        assert await next_status(reader) == 100
        writer.write(ENCODED)
        assert await next_status(reader) == 200
    assert (provider.requests[0].body, provider.requests[0].headers.get("Expect")) == (ENCODED, None)


@pytest.mark.parametrize("expect", [{}, {"expect": "100-continue"}])
async def test_a_request_announced_as_over_128_mb_is_refused_before_it_is_sent(start_proxy, expect):
    async with dialled(await start_proxy(), head(content_length=(128 << 20) + 1, **expect)) as (reader, _):
        assert await next_status(reader) == 413


async def test_a_request_of_no_stated_length_is_refused_once_it_passes_the_limit(start_proxy, provider):
    unfinished = head(transfer_encoding="chunked") + chunked(b" " * 20_000)
    async with dialled(await start_proxy(limits=SMALL), unfinished) as (reader, _):
        assert await next_status(reader) == 413
        assert b"limits.request_mb" in await reader.readuntil(b"}")
    assert not provider.requests


async def test_the_request_limit_does_not_apply_to_uploads(start_proxy, provider, http):
    assert (await http.post((await start_proxy(limits=SMALL)).url + "/v1/files", data=bytes(50_000))).status == 200
    assert len(provider.requests[0].body) == 50_000


@pytest.mark.parametrize("tail", [b"", b"\n\n"], ids=["unfinished", "finished"])
async def test_an_event_over_the_limit_ends_the_turn_and_names_the_limit(start_sdk, provider, tail):
    provider.play(stream(chat.opening(), chat.chunk({"images": ["x" * 1_000_000]}).rstrip() + tail, HANG))
    heard = await listen_to_failure(await start_sdk(limits={"event_mb": 0.1}))
    assert "limits.event_mb" in heard.error.message
    assert len(provider.requests) == 1
    await until(provider.requests[0].ended.is_set)


@pytest.mark.parametrize(
    "reply",
    [stream(chat.call("write", json.dumps(list(range(9_000))), size=500), HANG), body(chat.completion("x" * 30_000))],
    ids=["a held call", "a whole reply"],
)
async def test_holding_more_than_the_limit_ends_the_turn_and_names_the_limit(start_sdk, provider, reply):
    provider.play(reply)
    heard = await listen_to_failure(await start_sdk(limits={"held_mb": 0.02}), tools=TOOLS)
    assert "limits.held_mb" in heard.error.message and not heard.fragments


async def test_a_turn_over_the_limit_of_open_ones_is_refused_until_one_ends(start_sdk, provider):
    provider.play(stream(chat.text("So"), HANG), chat.answer("Hi."))
    sdk = await start_sdk(limits={"open_turns": 1})
    async with await sdk.chat.completions.create(**QUESTION, stream=True):
        refused = (await listen_to_failure(sdk)).error
        assert (refused.status_code, refused.code, refused.response.headers["retry-after"]) == (
            503,
            "too_many_turns",
            "1",
        )
    await until(provider.requests[0].ended.is_set)
    assert (await listen(sdk)).text == "Hi."


@pytest.mark.parametrize("sent", [b"", b'{"model": "m", ', b"model=m", b"[]", b"null"])
async def test_a_body_that_is_no_json_object_gets_an_openai_shaped_400(start_proxy, provider, http, sent):
    assert await refusal(await http.post((await start_proxy()).url + CHAT_PATH, data=sent)) == (400, "invalid_json")
    assert not provider.requests


async def test_fields_of_the_wrong_type_are_left_for_the_provider_to_judge(start_proxy, provider, http):
    provider.play(error(400, "Judged."))
    url = (await start_proxy()).url + CHAT_PATH
    fields = (
        "model",
        "messages",
        "stream",
        "stream_options",
        "n",
        "max_tokens",
        "tools",
        "tool_choice",
        "response_format",
    )
    for wrong in (None, -1, "x", [None, 1, {"role": [], "content": {}}], {"type": []}):
        for payload in [STREAMED | {name: wrong} for name in fields]:
            assert (await (await http.post(url, json=payload)).json())["error"]["message"] == "Judged.", payload


@pytest.mark.parametrize(
    "sent",
    [
        b"\x16\x03\x01\x02\x00\x01\r\n\r\n",
        head(content_length="many"),
        head(transfer_encoding="chunked") + b"zz\r\n",
        head(x_long="x" * 70_000),
    ],
    ids=["tls", "length", "chunk size", "long header"],
)
async def test_malformed_http_gets_a_400_and_harms_no_other_stream(start_proxy, provider, http, sent):
    provider.play(stream(chat.text("So"), 0.05, chat.ending()))
    proxy = await start_proxy()
    other = await http.post(proxy.url + CHAT_PATH, json=STREAMED)
    async with dialled(proxy, sent) as (reader, _):
        assert await next_status(reader) == 400
    assert (await other.read()).endswith(b"[DONE]\n\n")


@pytest.mark.parametrize(
    "sent",
    [
        posted(x_title="Café"),
        posted(x_title="X").replace(b": X", b": Caf\xe9"),
        posted(path=CHAT_PATH + "?q=%ff%"),
        posted(path=CHAT_PATH + "?q=é"),
        posted(path=CHAT_PATH + "?q=X").replace(b"=X", b"=\xe9"),
        posted(path="/X").replace(b"/X", b"/\xe9"),
        posted(path="/" + "é" * 30_000),
        head("*", "OPTIONS"),
    ],
    ids=range(8),
)
async def test_odd_bytes_in_a_path_or_header_are_passed_on_or_refused_but_break_nothing(start_proxy, sent):
    async with dialled(await start_proxy(), sent) as (reader, _):
        assert await next_status(reader) in (200, 400)


async def test_an_upload_that_breaks_off_does_not_reach_the_provider_as_whole(start_proxy, provider, http):
    proxy = await start_proxy()
    for path in (CHAT_PATH, "/v1/files"):
        async with dialled(proxy, head(path, transfer_encoding="chunked", expect="100-continue")) as (reader, writer):
            assert await next_status(reader) == 100
            writer.write(chunked(ENCODED) + b"zz\r\n")
            writer.write_eof()
            assert b" 200 " not in await reader.read()
    await http.get(proxy.url + "/v1/models")
    assert [request.path for request in provider.requests] == ["/v1/models"]
