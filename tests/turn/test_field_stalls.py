"""Generations that have died, healthy ones that look dead, and the heartbeats meanwhile."""

import openai
import pytest

from streamward.demo.script import HANG, error, stream
from support.sdk_calls import QUESTION, TOOLS, accumulate, both, calls_of, chat, listen, listen_to_failure, until

EAGER = {"hold": 0.01, "heartbeat": 0.02}


def chatter(event):
    """For longer than any test waits."""
    return [event, 0.02] * 1500


@pytest.mark.parametrize(
    "noise",
    [b": keep-alive\n\n", chat.opening(), chat.chunk({"tool_calls": [{"index": 0, "function": {"arguments": ""}}]})],
    ids=["comments", "roles", "empty arguments"],
)
async def test_keep_alives_do_not_hide_a_dead_generation(start_sdk, provider, spare, noise):
    opened = chat.call("write", "") if b"tool_calls" in noise else []
    provider.play(stream(chat.opening(), opened, chatter(noise)))
    spare.play(chat.answer("From the spare."))
    sdk = await start_sdk(upstreams=both(provider, spare), timeouts={"first_output": 0.3, "idle": 0.3})
    message = (await accumulate(sdk)).choices[0].message
    assert (message.role, message.content, message.tool_calls) == ("assistant", "From the spare.", None)
    await until(provider.requests[0].ended.is_set)


async def test_a_providers_documented_queue_comments_extend_the_wait(start_sdk, provider):
    provider.play(stream([b": keep-alive\n\n", 0.02] * 35, chat.answer("Your turn.").steps))
    sdk = await start_sdk(
        upstreams={"main": {"url": provider.url, "provider": "deepseek"}}, timeouts={"first_output": 0.5}
    )
    assert ((await listen(sdk)).text, len(provider.requests)) == ("Your turn.", 1)


async def test_a_socket_that_falls_silent_in_mid_thought_ends_in_a_timeout(start_sdk, provider):
    provider.play(stream(chat.opening(), chat.reasoning("First I shou"), HANG))
    heard = await listen_to_failure(await start_sdk(resume="off", timeouts={"idle": 0.1}))
    assert (heard.reasoning, heard.finishes, heard.error.code) == ("First I shou", [], "timeout")
    await until(provider.requests[0].ended.is_set)


async def test_a_long_prefill_is_not_held_to_the_idle_limit(start_sdk, provider):
    provider.play(stream(chat.opening(), 0.3, b"".join([*chat.text("At last."), *chat.ending()])))
    heard = await listen(await start_sdk(timeouts={"idle": 0.05}))
    assert (heard.text, len(provider.requests)) == ("At last.", 1)


async def test_a_call_that_arrives_in_one_lump_after_a_silence_is_waited_for_with_heartbeats(start_sdk, provider):
    arguments = '{"text": "%s"}' % " ".join(f"w{n * n:x}" for n in range(10_000))  # noqa: UP031
    lump = chat.call("write", arguments, size=len(arguments))
    provider.play(stream(chat.opening(), chat.text("Writing."), 0.2, lump, chat.ending("tool_calls")))
    final = await accumulate(await start_sdk(timeouts=EAGER))
    assert (final.choices[0].message.content, calls_of(final)) == ("Writing.", [("write", arguments)])
    assert len(provider.requests) == 1


@pytest.mark.parametrize("said", [[], chat.text("So"), chat.call("write", '{"a')], ids=["nothing", "text", "held call"])
async def test_heartbeats_are_chunks_that_reach_the_clients_own_timers(start_sdk, provider, said):
    provider.play(stream(chat.opening(), said, HANG))
    sdk, beats = await start_sdk(timeouts=EAGER), 0
    async with await sdk.chat.completions.create(**QUESTION, tools=TOOLS, stream=True) as chunks:
        while beats < 3:
            chunk = await anext(chunks)
            assert (chunk.id, chunk.object) == (chat.id, "chat.completion.chunk")
            beats += not chunk.choices[0].delta.to_dict()


async def test_heartbeats_leave_no_trace_in_the_accumulated_message(start_sdk, provider):
    provider.play(stream(0.1, chat.opening(), 0.1, chat.text("One"), 0.1, chat.text(" two."), chat.ending()))
    choice = (await accumulate(await start_sdk(timeouts=EAGER))).choices[0]
    assert (choice.message.role, choice.message.content, choice.finish_reason) == ("assistant", "One two.", "stop")


async def test_keep_alives_that_crash_the_sdk_are_not_passed_on(start_sdk, provider):
    noise = [
        b"id: 1\n" + chat.chunk({"content": "One"}),
        b": ping\n\n",
        b"retry: 500\n\n",
        b"event: ping\n\n",
        b"data:\n\n",
    ]
    provider.play(stream(chat.opening(), noise, chat.text(" two."), chat.ending()))
    assert (await listen(await start_sdk())).text == "One two."
    assert len(provider.requests) == 1


async def test_a_failure_after_the_status_was_committed_is_raised_from_the_stream(start_sdk, provider):
    provider.play(stream(chat.opening(), HANG), error(400, "Not like that."))
    heard = await listen_to_failure(await start_sdk(timeouts=EAGER | {"first_output": 0.4}))
    assert not isinstance(heard.error, openai.APIStatusError)
    assert (heard.text, heard.finishes, heard.error.message) == ("", [], "Not like that.")
