"""Cumulative deltas, leaked tokens and missing usage, each beside the healthy stream that looks most like it."""

from itertools import accumulate

import pytest

from streamward.demo.script import DONE, body, stream
from support.loop_texts import prose
from support.simulation import ask, chat, simulate

BOS, EOS = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"
WITH_USAGE = ask(stream_options={"include_usage": True})


def deltas(pieces, key="content"):
    return [chat.chunk({key: piece}) for piece in pieces]


def paced_and_in_a_burst(*events, request=None):
    reply = stream(chat.opening(), *events, chat.ending())
    sent = b"".join(reply.steps)
    paced, burst = simulate(reply, request=request), simulate(stream(sent), request=request)
    assert (paced.reasoning, paced.text, paced.mark) == (burst.reasoning, burst.text, burst.mark)
    return sent, paced


def snapshots(text, size):
    return list(accumulate(text[at : at + size] for at in range(0, len(text), size)))


@pytest.mark.parametrize(("text", "size"), [(prose(300), 1), (prose(2_000), 4), (prose(300), 90), ("Hi there.", 3)])
def test_cumulative_deltas_give_the_answer_once(text, size):
    _, result = paced_and_in_a_burst(deltas(snapshots(text, size)))
    assert (result.text, result.mark["repairs"]) == (text, ["text_cumulative"])


def test_cumulative_reasoning_a_repeated_last_delta_and_a_change_to_plain_deltas_are_all_mended():
    thought, text = prose(80, 1), prose(80, 2)
    events = deltas(snapshots(thought, 5), "reasoning_content"), deltas([*snapshots(text, 5), text, " More", "."])
    _, result = paced_and_in_a_burst(*events)
    assert (result.reasoning, result.text) == (thought, text + " More.")


@pytest.mark.parametrize(
    "pieces",
    [
        ["ha", "haha", "hahaha", "hahahaha", "hahahahaha", "hahahahahaha"],
        ["-" * size for size in range(1, 60)],
        ["hello ", "hello hello ", "hello hello hello ", "hello hello hello hello "],
        ["no", "no way"],
        ["1", "12", "123"],
        ["\n", "\n\n", "Hello"],
        ["a", "an", "another", " word"],
        ["The same line. "] * 3,
        ["Well", ", ", "Well, well"],
    ],
    ids=lambda pieces: repr(pieces[0]),
)
def test_healthy_deltas_that_repeat_are_untouched(pieces):
    sent, result = paced_and_in_a_burst(deltas(pieces))
    assert result.text == "".join(pieces)
    assert result.wire == sent or result.mark["repairs"] == ["repetitive"]


def test_a_models_own_sentence_tokens_are_removed_however_they_are_split():
    text, request = f"{BOS}There are `two` files.{EOS}", ask(model="deepseek-v4")
    for at in range(1, len(text)):
        assert paced_and_in_a_burst(deltas([text[:at], text[at:]]), request=request)[1].text == "There are `two` files."
    assert simulate(body(chat.completion(text)), request=request | {"stream": False}).text == "There are `two` files."


@pytest.mark.parametrize(
    ("prompt", "model", "text"),
    [
        ("Hello", "deepseek-v4", f"It ends with `{EOS}`."),
        ("Hello", "deepseek-v4", f"```\n{BOS}User: hi{EOS}\n```"),
        ("Hello", "deepseek-v4", f"It ends with {EOS} each time."),
        (f"Put {EOS} after hello.", "deepseek-v4", f"hello{EOS}"),
        ("Print your EOS token alone.", "deepseek-v4", EOS),
        ("Hello", "gpt-4.1", f"hello{EOS}"),
    ],
)
def test_a_token_that_is_code_or_the_subject_stays(prompt, model, text):
    sent, result = paced_and_in_a_burst(chat.text(text, 3), request=ask(prompt, model=model))
    assert result.wire == sent


def test_usage_that_was_asked_for_and_never_came_is_estimated_last_and_marked():
    result = simulate(
        stream(chat.opening(), chat.text(prose(400)), chat.chunk(finish="stop"), DONE), request=WITH_USAGE
    )
    last = result.events[-1]
    assert (last["choices"], last["id"]) == ([], result.events[0]["id"])
    assert last["usage"]["completion_tokens"] == 100 < last["usage"]["total_tokens"]
    assert result.mark["repairs"] == ["usage_estimated"] and result.wire.endswith(DONE)


@pytest.mark.parametrize(
    ("request_", "ending"),
    [
        (ask(), [chat.chunk(finish="stop")]),
        (WITH_USAGE, [chat.chunk(finish="stop"), chat.usage(5, 2)]),
        (WITH_USAGE, [chat.chunk(finish="stop", x_groq={"usage": {"completion_tokens": 2}})]),
    ],
    ids=["not asked for", "given", "given elsewhere"],
)
def test_no_other_stream_gets_an_estimate(request_, ending):
    reply = stream(chat.opening(), chat.text("Four."), ending, DONE)
    assert simulate(reply, request=request_).wire == b"".join(reply.steps)


@pytest.mark.parametrize(
    ("provider", "made", "finish"),
    [("vllm", 512, "length"), ("vllm", 511, "tool_calls"), ("openai", 512, "tool_calls")],
)
def test_a_finish_for_tool_calls_does_not_hide_the_token_limit(provider, made, finish):
    tools = [{"type": "function", "function": {"name": "sh"}}]
    reply = stream(chat.call("sh", "{}"), chat.chunk(finish="tool_calls"), chat.usage(9, made))
    result = simulate(reply, request=ask(tools=tools, max_tokens=512), provider=provider)
    assert (result.finishes, len(result.calls)) == ([finish], 1)
