"""How streams end, and the usage and metadata chunks around the answer."""

import pytest

from streamward.demo.script import DONE, HANG, RESET, stream
from support.sdk_calls import TOOLS, accumulate, calls_of, chat, data, listen, listen_to_failure

COUNTS = {"prompt_tokens": 5, "completion_tokens": 7, "total_tokens": 12}


@pytest.mark.parametrize("cut", [[], [RESET], [b'data: {"choi', RESET]], ids=["eof", "reset", "mid-event"])
async def test_a_cut_stream_keeps_its_text_and_raises(start_sdk, provider, cut):
    provider.play(stream(chat.opening(), chat.text("Half an ans"), cut))
    heard = await listen_to_failure(await start_sdk(resume="off"))
    assert (heard.text, heard.finishes, len(provider.requests)) == ("Half an ans", [], 1)
    assert (heard.error.code, heard.error.type) == ("transport", "upstream_error")


@pytest.mark.parametrize("last", [[], [chat.chunk(choices=[])]], ids=["text", "no choices"])
async def test_done_without_a_finish_reason_is_given_one(start_sdk, provider, last):
    provider.play(stream(chat.opening(), chat.text("All of it."), last, DONE))
    choice = (await accumulate(await start_sdk())).choices[0]
    assert (choice.message.content, choice.finish_reason, len(provider.requests)) == ("All of it.", "stop", 1)


async def test_done_inside_an_open_think_block_is_a_cut(start_sdk, provider):
    provider.play(stream(chat.opening(), chat.text("<think>Let me se"), DONE))
    heard = await listen_to_failure(await start_sdk(resume="off"))
    assert (heard.reasoning, heard.text, heard.finishes) == ("Let me se", "", [])


@pytest.mark.parametrize(
    "events",
    [
        [*chat.text("All of it."), chat.chunk(finish="stop")],
        [*chat.text("All of it."), chat.chunk(finish="stop"), RESET],
        [chat.chunk({"content": "All of "}, finish=""), chat.chunk({"content": "it."}, finish=""), *chat.ending()],
        [*chat.text("All of "), chat.chunk({"content": "it."}, finish="stop"), chat.usage(5, 7), DONE],
        [*chat.text("All of "), chat.chunk(finish="stop"), *chat.text("it."), DONE],
        [
            chat.chunk(choices=[{"index": 0, "delta": {"content": "All of "}, "message": {"content": "All of "}}]),
            chat.chunk(
                choices=[
                    {"index": 0, "delta": {"content": "it."}, "message": {"content": "All of it."}}
                    | {"finish_reason": "stop"}
                ]
            ),
        ],
    ],
    ids=["no done", "reset for done", "blank reasons", "reason on text", "text after reason", "cumulative message"],
)
async def test_an_unusual_but_whole_ending_is_accepted(start_sdk, provider, events):
    provider.play(stream(chat.opening(), events))
    heard = await listen(await start_sdk())
    assert (heard.text, heard.finishes, len(provider.requests)) == ("All of it.", ["stop"], 1)


async def test_a_close_after_a_whole_call_is_an_ending_only_where_the_provider_is_known_for_it(start_sdk, provider):
    provider.play(stream(chat.opening(), chat.call("write", '{"a": 1}')))
    assert not (await listen_to_failure(await start_sdk(), tools=TOOLS)).fragments
    final = await accumulate(await start_sdk(upstreams={"main": {"url": provider.url, "provider": "nvidia"}}))
    assert (calls_of(final), final.choices[0].finish_reason) == ([("write", '{"a": 1}')], "tool_calls")


async def test_an_error_after_the_finish_reason_replaces_it(start_sdk, provider):
    provider.play(stream(chat.opening(), chat.text("So"), chat.chunk(finish="stop"), data({"error": "Lost."}), DONE))
    heard = await listen_to_failure(await start_sdk(resume="off"))
    assert (heard.text, heard.finishes, heard.error.message) == ("So", [], "Lost.")


async def test_a_body_that_stays_open_after_done_does_not_hold_the_client(start_sdk, provider):
    provider.play(stream(chat.answer("All of it.").steps, HANG))
    reply = await (await start_sdk()).chat.completions.with_raw_response.create(model="m", messages=[], stream=True)
    assert (await reply.http_response.aread()).endswith(DONE)


async def test_filter_chunks_without_choices_or_delta_are_not_output(start_sdk, provider):
    blank = {"id": "", "model": "", "object": "", "created": 0}
    verdict = data(blank | {"choices": [], "prompt_filter_results": [{"prompt_index": 0}]})
    offsets = data(blank | {"choices": [{"index": 0, "finish_reason": None, "content_filter_offsets": {"end": 9}}]})
    whole = stream(verdict, chat.opening(), chat.text("All of it."), offsets, chat.chunk(finish="stop"), offsets, DONE)
    provider.play(stream(verdict, offsets, RESET), whole)
    final = await accumulate(await start_sdk(resume="off"))
    assert (final.id, final.choices[0].message.content, final.choices[0].finish_reason) == (
        chat.id,
        "All of it.",
        "stop",
    )


@pytest.mark.parametrize("place", ["every chunk", "finish", "after finish"])
async def test_usage_ends_nothing_and_is_not_lost(start_sdk, provider, place):
    running = {"usage": dict.fromkeys(COUNTS, 0)} if place == "every chunk" else {}
    pieces = [{"id": "call_0", "type": "function", "function": {"name": "write", "arguments": '{"a"'}}]
    pieces += [{"function": {"arguments": ": 1}"}}]
    call = [chat.chunk({"role": "", "tool_calls": [{"index": 0} | piece]}, **running) for piece in pieces]
    ending = [chat.chunk(finish="tool_calls"), chat.usage(5, 7)]
    if place != "after finish":
        ending = [chat.chunk(finish="tool_calls", usage=COUNTS)]
    provider.play(stream(chat.opening(), call, ending, DONE))
    final = await accumulate(await start_sdk(), stream_options={"include_usage": True})
    assert (calls_of(final), final.usage.total_tokens) == ([("write", '{"a": 1}')], 12)


async def test_a_supplied_finish_reason_does_not_erase_the_usage(start_sdk, provider):
    provider.play(stream(chat.opening(), chat.text("All of it."), chat.usage(5, 7), DONE))
    final = await accumulate(await start_sdk())
    assert (final.choices[0].finish_reason, final.usage.total_tokens) == ("stop", 12)
