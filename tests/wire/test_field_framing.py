"""Line ends, encodings, compression, and bodies that are not what they say."""

import zlib

import pytest

from streamward.demo.script import HANG, Reply, body, stream
from support.sdk_calls import QUESTION, accumulate, calls_of, chat, complete, data, listen, listen_to_failure

HEALTHY = b"".join(chat.answer("All of it.").steps)
GZIPPED = {"content-type": "text/event-stream", "content-encoding": "gzip"}


def gzipped_so_far(payload):
    packer = zlib.compressobj(wbits=31)
    return packer.compress(payload) + packer.flush(zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"data: ", b"data: "),
        (b"data: ", b"data:"),
        (b"\n", b"\r\n"),
        (b"\n", b"\r"),
        (b',"model"', b',\ndata: "model"'),
    ],
    ids=["plain", "no space", "crlf", "cr", "two data lines"],
)
async def test_any_legal_framing_is_read_and_forwarded_byte_for_byte(start_sdk, provider, old, new):
    provider.play(stream(wire := HEALTHY.replace(old, new)))
    sdk = await start_sdk()
    assert (await listen(sdk)).text == "All of it."
    reply = await sdk.chat.completions.with_raw_response.create(**QUESTION, stream=True)
    assert await reply.http_response.aread() == wire
    assert len(provider.requests) == 2


async def test_unicode_line_separators_and_characters_split_across_reads_survive(start_sdk, provider):
    text = "一\u2028二\u2029三\x85🙂"
    event = data({"choices": [{"index": 0, "delta": {"content": f"<think>{text}</think>{text}"}}]})
    middle = event.index("🙂".encode()) + 2
    provider.play(stream(chat.opening(), event[:middle], 0.02, event[middle:], chat.ending()))
    sdk = await start_sdk()
    heard = await listen(sdk)
    assert (heard.reasoning, heard.text) == (text, text)
    async with await sdk.chat.completions.create(**QUESTION, stream=True) as chunks:
        assert chunks.response.headers["content-type"] == "text/event-stream; charset=utf-8"


@pytest.mark.parametrize("compressed", [False, True], ids=["plain", "gzip"])
async def test_each_event_is_passed_on_before_the_next_has_come(start_sdk, provider, compressed):
    first = chat.chunk({"content": "First"})
    provider.play(Reply([gzipped_so_far(first), HANG], headers=GZIPPED) if compressed else stream(first, HANG))
    async with await (await start_sdk()).chat.completions.create(**QUESTION, stream=True) as chunks:
        assert (await anext(chunks)).choices[0].delta.content == "First"
        assert "content-encoding" not in chunks.response.headers
    assert provider.requests[0].headers["Accept-Encoding"] == "identity"


async def test_a_gzipped_reply_loses_its_stale_length(start_sdk, provider):
    packed = zlib.compress(body(chat.completion("All of it. " * 9)).steps[0], wbits=31)
    provider.play(body(packed, content_encoding="gzip", content_length=str(len(packed))))
    assert (await complete(await start_sdk())).choices[0].message.content == "All of it. " * 9


async def test_a_damaged_gzip_stream_is_retried_and_then_named(start_sdk, provider):
    provider.play(Reply([b"not gzip at all"], headers=GZIPPED))
    heard = await listen_to_failure(await start_sdk())
    assert (heard.error.code, len(provider.requests)) == ("corrupt_stream", 3)


async def test_one_json_completion_is_streamed_to_a_client_that_asked_for_a_stream(start_sdk, provider):
    call = {"id": "x", "type": "function", "function": {"name": "write", "arguments": "{}"}}
    provider.play(body(chat.completion("Saving.", "tool_calls", tool_calls=[call])))
    final = await accumulate(await start_sdk(), stream_options={"include_usage": True})
    assert (final.choices[0].message.content, calls_of(final)) == ("Saving.", [("write", "{}")])
    assert final.usage.total_tokens == 21


@pytest.mark.parametrize("content_type", ["application/json", "application/octet-stream", "text/event-stream"])
async def test_events_serve_either_kind_of_request_whatever_their_content_type(start_sdk, provider, content_type):
    provider.play(Reply([HEALTHY], headers={"content-type": content_type}))
    sdk = await start_sdk()
    assert (await listen(sdk)).text == "All of it."
    whole = await complete(sdk)
    assert (whole.object, whole.choices[0].message.content) == ("chat.completion", "All of it.")


async def test_a_data_line_of_megabytes_arrives_whole(start_sdk, provider):
    images = [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 500_000}}]
    provider.play(stream(chat.opening(), chat.chunk({"images": images}), chat.ending()))
    assert (await listen(await start_sdk())).choices[1].delta.images == images


async def test_an_event_that_is_not_json_is_a_fault_and_is_never_skipped(start_sdk, provider):
    provider.play(
        stream(chat.opening(), chat.text("One"), b'data: {"choices": [{"del\n\n', chat.text(" three."), chat.ending())
    )
    heard = await listen_to_failure(await start_sdk(resume="off"))
    assert (heard.text, heard.error.code) == ("One", "corrupt_stream")
