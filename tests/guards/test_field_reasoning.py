"""Reasoning in tags and in fields, and what becomes of it on the next turn."""

import pytest

from streamward.demo.script import DONE, body, error, stream
from support.sdk_calls import HELLO, TOOLS, accumulate, both, calls_of, chat, complete, listen

THOUGHTFUL = "<think>Two and two.</think>\n\nFour."


async def both_ways(sdk, provider, text, **fields):
    """Reasoning and answer, which must not depend on streaming or on where the deltas are split."""
    provider.play(body(chat.completion(text)), chat.answer(text, 1), chat.answer(text, 5))
    message = (await complete(sdk, **fields)).choices[0].message
    whole = getattr(message, "reasoning_content", None) or "", message.content or ""
    for _ in range(2):
        heard = await listen(sdk, **fields)
        assert (heard.reasoning, heard.text, heard.finishes) == (*whole, ["stop"])
    return whole


async def second_turn(sdk, **fields):
    """Asks twice, as an agent does: the first reply goes back just as the SDK gave it."""
    first = (await accumulate(sdk, **fields)).choices[0].message
    assert first.reasoning_content == "Two and two."
    history = [*HELLO, first.model_dump(exclude_none=True), {"role": "user", "content": "And then?"}]
    return await listen(sdk, messages=history, **fields)


def rejecting_reasoning(refusal):
    return lambda request: refusal if b"reasoning_content" in request.body else chat.answer(THOUGHTFUL)


@pytest.mark.parametrize(
    ("text", "expected"), [("Two and two.</think>\n\nFour.", ("Two and two.", "Four.")), ("Four.", ("", "Four."))]
)
async def test_a_model_known_to_send_only_the_closer_is_split_at_it(start_sdk, provider, text, expected):
    assert await both_ways(await start_sdk(), provider, text, model="deepseek-r1") == expected


@pytest.mark.parametrize("tag", ["think", "thinking", "thought", "思考"])
async def test_a_tag_split_across_deltas_does_not_leak(start_sdk, provider, tag):
    text = f"<{tag}>Two and two.</{tag}>\n\nFour."
    assert await both_ways(await start_sdk(), provider, text) == ("Two and two.", "Four.")


@pytest.mark.parametrize(
    "text",
    ["Use `<think>` and `</think>`.", "The tag <think> opens it.", "```\n<think>\n```\nDone.", "<thi", "<b>x</b>"],
)
async def test_tags_in_prose_and_code_stay(start_sdk, provider, text):
    assert await both_ways(await start_sdk(), provider, text) == ("", text)


async def test_only_the_matching_closer_ends_a_block(start_sdk, provider):
    text = "<thought>Not </think> yet.</thought>Four."
    assert await both_ways(await start_sdk(), provider, text) == ("Not </think> yet.", "Four.")


async def test_a_tag_that_the_prompt_asks_for_stays(start_sdk, provider):
    text, asked = "<reasoning>Sum.</reasoning>Four.", [{"role": "user", "content": "Explain in <reasoning> tags."}]
    assert await both_ways(await start_sdk(), provider, text, messages=asked) == ("", text)


async def test_the_tag_guard_can_be_turned_off(start_sdk, provider):
    assert await both_ways(await start_sdk(guards={"think_tags": False}), provider, THOUGHTFUL) == ("", THOUGHTFUL)


@pytest.mark.parametrize("thought", [chat.reasoning("Hmm."), chat.text("<think>Hmm.")], ids=["field", "tag"])
async def test_a_turn_that_is_cut_inside_reasoning_is_not_promoted_to_an_answer(start_sdk, provider, thought):
    provider.play(stream(chat.opening(), thought, chat.ending("length")))
    heard = await listen(await start_sdk())
    assert (heard.reasoning, heard.text, heard.finishes) == ("Hmm.", "", ["length"])


async def test_tool_markup_in_reasoning_never_becomes_a_call(start_sdk, provider):
    thought = 'Perhaps <tool_call>{"name": "write", "arguments": {}}</tool_call> would do.'
    provider.play(
        stream(chat.opening(), chat.reasoning(thought), chat.ending()), chat.answer(f"<think>{thought}</think>")
    )
    sdk = await start_sdk()
    native, inline = await listen(sdk, tools=TOOLS), await listen(sdk, tools=TOOLS)
    assert (native.reasoning, native.fragments, native.finishes) == (thought, [], ["stop"])
    assert (inline.fragments, inline.finishes) == ([], ["stop"])


async def test_a_real_call_inside_an_open_block_is_delivered(start_sdk, provider):
    provider.play(
        stream(chat.opening(), chat.text("<think>Save it."), chat.call("write", "{}"), chat.ending("tool_calls"))
    )
    final = await accumulate(await start_sdk())
    assert (final.choices[0].message.reasoning_content, calls_of(final)) == ("Save it.", [("write", "{}")])


async def test_native_reasoning_of_every_shape_arrives_as_it_was_sent(start_sdk, provider):
    deltas = [
        {"reasoning": "One.", "reasoning_content": "One."},
        {"reasoning": "Two.", "reasoning_details": [{"type": "reasoning.text", "text": "Two."}]},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "c2VhbGVk"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Three."}]}]},
        {"content": "Four."},
    ]
    provider.play(stream([chat.chunk(delta) for delta in deltas], chat.ending()))
    heard = await listen(await start_sdk())
    assert [choice.delta.to_dict(warnings=False) for choice in heard.choices] == [*deltas, {}]


async def test_reasoning_sent_both_in_its_field_and_in_tags_is_not_doubled(start_sdk, provider):
    provider.play(
        stream(chat.opening(), chat.reasoning("Two and two."), chat.text(THOUGHTFUL), chat.chunk(finish="stop"), DONE)
    )
    heard = await listen(await start_sdk())
    assert (heard.reasoning, heard.text) == ("Two and two.", "Four.")


@pytest.mark.parametrize("named", [{"provider": "deepseek"}, {}], ids=["known", "unknown"])
async def test_a_provider_that_needs_reasoning_back_gets_it_kept_or_filled_in(start_sdk, provider, named):
    def strict(request):
        if all("reasoning_content" in message for message in request.json["messages"] if message.get("tool_calls")):
            return chat.answer("Saved.")
        told = {"message": "Missing `reasoning_content` field in message 3.", "type": "invalid_request_error"}
        return body({"error": told}, 400, content_type="application/octet-stream")

    call = {"id": "c", "type": "function", "function": {"name": "write", "arguments": "{}"}}
    asked, result = {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "ok"}
    history = [*HELLO, asked | {"reasoning_content": "Save it."}, result, asked, result]
    provider.play(strict)
    sdk = await start_sdk(upstreams={"main": {"url": provider.url} | named})
    assert (await listen(sdk, messages=history, tools=TOOLS)).text == "Saved."
    assert provider.requests[-1].json["messages"][1]["reasoning_content"] == "Save it."


@pytest.mark.parametrize(("name", "kept"), [("groq", "Two and two."), ("cerebras", "Two and two."), ("mistral", None)])
async def test_a_provider_known_to_reject_the_field_is_never_sent_it(start_sdk, provider, name, kept):
    provider.play(rejecting_reasoning(error(400, "No.")))
    sdk = await start_sdk(upstreams={"main": {"url": provider.url, "provider": name}})
    assert (await second_turn(sdk)).text == "Four."
    assert [request.json["messages"][1].get("reasoning") for request in provider.requests[1:]] == [kept]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "'messages.1' : property 'reasoning_content' is unsupported"),
        body({"message": "messages.1.assistant.reasoning_content: unsupported", "code": "wrong_api_format"}, 400),
        body({"detail": [{"type": "extra_forbidden", "loc": ["body", "messages", 1, "reasoning_content"]}]}, 422),
        body({"object": "error", "message": {"detail": [{"loc": ["body", "reasoning_content"], "msg": "Extra"}]}}, 422),
    ],
)
async def test_turn_two_works_on_an_unknown_provider_that_rejects_the_field(start_sdk, provider, refusal):
    provider.play(rejecting_reasoning(refusal))
    assert (await second_turn(await start_sdk())).text == "Four."


async def test_history_is_adapted_again_for_the_next_target(start_sdk, provider, spare):
    provider.play(chat.answer(THOUGHTFUL), error(402, "Top up first."))
    spare.play(chat.answer("Six."))
    sdk = await start_sdk(upstreams=both(provider, spare, {"provider": "mistral"}, provider="deepseek"))
    assert (await second_turn(sdk)).text == "Six."
    assert "reasoning_content" not in provider.requests[1].json["messages"][1]
    assert spare.requests[0].json["messages"][1]["reasoning_content"] == "Two and two."


async def test_a_model_that_needs_its_thoughts_inline_gets_them_back_so(start_sdk, provider):
    provider.play(chat.answer(THOUGHTFUL))
    await second_turn(await start_sdk(), model="MiniMax-M2")
    sent_back = provider.requests[1].json["messages"][1]
    assert "reasoning_content" not in sent_back
    assert sent_back["content"].replace("\n", "") == THOUGHTFUL.replace("\n", "")


async def test_reasoning_that_a_client_sends_back_is_not_removed_by_default(start_sdk, provider):
    provider.play(stream(chat.opening(), chat.reasoning("Two and two."), chat.text("Four."), chat.ending()))
    await second_turn(await start_sdk(upstreams={"main": {"url": provider.url, "provider": "vllm"}}))
    assert provider.requests[1].json["messages"][1]["reasoning_content"] == "Two and two."
