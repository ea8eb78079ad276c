"""The client never hears less often than it would from the provider, and what is held has a limit."""

import json
from itertools import pairwise

import pytest

from streamward.demo.script import RESET, body, stream
from streamward.turn.memory import Memory
from support.simulation import ask, chat, config_of, simulate

ARGUMENTS = json.dumps({"text": " ".join(f"w{n * n:x}" for n in range(20))})
TOOLS = [{"type": "function", "function": {"name": "write"}}]


def longest_silence(result):
    return max(later - earlier for earlier, later in pairwise([0, *(at for at, _ in result.writes)]))


def paced(events, seconds):
    return [step for event in events for step in (seconds, event)]


@pytest.mark.parametrize("pace", [0.4, 1.5, 6])
@pytest.mark.parametrize("streamed", [True, False])
def test_the_client_hears_something_while_a_call_is_held(pace, streamed):
    reply = stream(chat.opening(), paced(chat.call("write", ARGUMENTS), pace), chat.ending("tool_calls"))
    result = simulate(reply, request=ask(tools=TOOLS, stream=streamed))
    assert [call[2] for call in result.calls] == [ARGUMENTS]
    assert longest_silence(result) <= max(2.001, pace + 1)


def test_a_json_reply_that_the_provider_pads_is_padded_too():
    reply = stream([b"\n", 5] * 64, body(chat.completion("At last.")).steps)
    result = simulate(reply, request=ask(stream=False))
    assert (result.status, result.text, result.headers["content-type"]) == (200, "At last.", "application/json")
    assert longest_silence(result) <= 6


def test_a_padded_reply_that_fails_for_good_breaks_the_connection():
    result = simulate(stream([b"\n", 5] * 4, RESET), request=ask(stream=False))
    assert (result.simulator.finish.broken, result.error["code"]) == (True, "transport")


def test_a_reply_that_is_only_slow_keeps_its_status_and_bytes():
    reply = body(chat.completion("Late."))
    reply.delay = 200
    assert simulate(reply, request=ask(stream=False)).wire == reply.steps[0]


@pytest.mark.parametrize("late", [chat.text(" More."), chat.call("write", "{}")], ids=["text", "call"])
def test_output_some_seconds_after_the_finish_is_delivered(late):
    result = simulate(stream(chat.opening(), chat.text("Hi."), chat.chunk(finish="stop"), 3, late, chat.ending()[1]))
    assert result.text == "Hi. More." or result.calls == [("call_0", "write", "{}")]


def test_pings_that_are_passed_on_are_not_held():
    reply = stream(chat.opening(), chat.text("Hi"), [b": " + b"x" * 500 + b"\n\n"] * 100, chat.ending())
    assert simulate(reply, limits={"held_mb": 0.01}).finishes == ["stop"]


def test_the_process_has_one_limit_for_what_is_held_and_gives_it_back():
    text = json.dumps({"text": " ".join(f"w{n * n:x}" for n in range(40_000))})
    reply = stream(chat.opening(), chat.call("write", text, size=5000), chat.ending("tool_calls"))
    memory, config = Memory(), config_of(limits={"total_held_mb": 2})
    assert simulate(reply, memory=memory, config=config, request=ask(tools=TOOLS)).finishes == ["tool_calls"]
    assert memory.held == 0
    memory.held = others = int(1.9 * 2**20)
    refused = simulate(reply, memory=memory, config=config, request=ask(tools=TOOLS))
    assert (refused.status, len(refused.requests), memory.held) == (503, 1, others)
    assert "limits.total_held_mb" in refused.error["message"]


def test_a_late_200_that_holds_an_error_keeps_its_real_status():
    reply = body({"error": {"code": 429, "message": "Slow down"}})
    reply.delay = 3
    result = simulate(reply, request=ask(stream=False))
    assert (result.status, result.simulator.finish.broken) == (429, False)


@pytest.mark.parametrize("late", [chat.text(" And th"), chat.call("write", "")], ids=["text", "call"])
def test_an_earlier_finish_does_not_make_cut_output_whole(late):
    reply = stream(chat.opening(), chat.text("Hi."), chat.chunk(finish="stop"), 3, late, RESET)
    result = simulate(reply, request=ask(tools=TOOLS), resume="off")
    assert (result.calls, result.finishes, result.error["code"]) == ([], [], "transport")
