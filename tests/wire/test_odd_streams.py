"""Chat Completions streams that are odd but harmless, and some that only look whole. Simulated time."""

import pytest

from streamward.demo.script import HANG, RESET, Reply, body, error, stream
from support.simulation import ask, chat, simulate


@pytest.mark.parametrize(
    "odd",
    [
        chat.chunk({"content": "Hi", "function_call": {"name": "", "arguments": ""}}),
        chat.chunk(
            {"content": "Hi", "tool_calls": [{"index": 0, "id": "", "function": {"name": "", "arguments": ""}}]}
        ),
        chat.chunk({"content": "Hi"}, finish="null"),
        chat.chunk({"content": "Hi"}).replace(b"\n\n", b"\r: a comment\n\n"),
        chat.chunk({"content": "[Think](https://example.com) is a link."}),
    ],
)
def test_what_is_odd_but_harmless_passes_as_it_is(odd):
    steps = [chat.opening(), odd, *chat.text(" there"), *chat.ending()]
    assert simulate(stream(steps[:2], 5, steps[2:])).wire == b"".join(steps)


def test_one_finished_choice_of_two_is_not_whole_if_the_connection_broke():
    one = [chat.opening(), *chat.text("Hi"), chat.chunk(finish="stop")]
    assert simulate(stream(one, RESET), request=ask(n=2)).error["code"] == "transport"
    assert simulate(stream(one), request=ask(n=2)).finishes == ["stop"]


@pytest.mark.parametrize("noise", [b"\n\n", b"event: ping\n\n", b"retry: 100\n\n", b": ka\n\n\n"])
def test_blank_keep_alives_do_not_stand_in_for_heartbeats(noise):
    result = simulate(stream(chat.text("Hi"), [noise, 5] * 7, chat.ending()), race="off")
    assert sum(not delta for delta in result.deltas()) == 4


@pytest.mark.parametrize("arguments", ['{"a": NaN}', '{"a": -Infinity}'])
def test_arguments_that_only_python_could_read_are_broken(arguments):
    reply = stream(chat.call("run", arguments), chat.ending("tool_calls"))
    assert simulate(reply, guards={"tool_calls": "strict"}).error["code"] == "broken_tool_call"
    assert simulate(stream(chat.call("run", '{"a": "NaN"}'), chat.ending("tool_calls"))).calls


def test_a_whole_body_on_a_connection_that_stays_open_is_not_waited_for():
    answered = simulate(Reply([*body(chat.completion("Hi")).steps, HANG]))
    assert (answered.text, answered.now) == ("Hi", 2)
    refused = simulate(Reply([*error(400, "Bad field").steps, HANG], 400))
    assert (refused.error["message"], refused.now) == ("Bad field", 2)


def test_an_error_in_plain_words_under_a_200_is_told_in_those_words():
    assert simulate(stream(b"upstream quota exceeded")).error["message"] == "upstream quota exceeded"


def test_a_repetitive_answer_is_no_loop_for_having_waited_for_a_closer():
    text = "Hello world! " * 400
    assert simulate(chat.answer(text, 13), request=ask(model="deepseek-r1")).text == text


def test_logprobs_survive_in_reasoning_that_arrives_at_once():
    events = [chat.chunk({"content": text}).replace(b"null", b'{"content":[]}', 1) for text in ("<think>", *"abcd")]
    assert simulate(stream(events[0], b"".join(events[1:]), chat.ending())).wire.count(b'"content":[]') == 4


def test_probes_count_towards_the_total():
    assert len(simulate(error(500, "Oops"), retry={"total": 2}).requests) == 2
