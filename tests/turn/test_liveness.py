"""Holding, heartbeats and watchdogs, over hours of simulated time."""

import pytest

from streamward.demo.script import DONE, HANG, RESET, ChatScript, Reply, body, stream
from support.simulation import ask, chat, payloads, simulate

OK = chat.answer("Fine.")
SILENT = stream(chat.opening(), HANG)
TOOLS = [{"type": "function", "function": {"name": "run"}}]


def waits(result):
    return [round(attempt.ended - attempt.started) for attempt in result.turn.report.attempts]


def test_nothing_is_sent_before_the_first_output():
    result = simulate(stream(chat.opening(), 14, chat.text("Hi"), chat.ending()))
    assert result.committed_at == 14


def test_a_late_200_is_passed_on_within_a_second_and_heartbeats_follow():
    result = simulate(Reply([chat.opening(), 50, *chat.text("Hi"), *chat.ending()], delay=100), race="off")
    assert result.committed_at == 101
    beats = [(at, payloads(data)[0]) for at, data in result.writes if at < 150]
    assert [at for at, _ in beats] == [101, 111, 121, 131, 141]
    assert all(beat["id"] == chat.id and beat["choices"][0]["delta"] == {} for _, beat in beats)
    assert result.mark is None


def test_a_retry_after_the_commit_keeps_the_id_that_the_client_has_seen():
    result = simulate(stream(chat.opening(), 30, RESET), ChatScript("another").answer("Fine."))
    assert ({event["id"] for event in result.events}, result.joined("role"), result.text) == (
        {chat.id},
        "assistant",
        "Fine.",
    )


def test_the_providers_comments_do_not_stand_in_for_heartbeats():
    result = simulate(stream(chat.opening(), chat.text("Hi"), [b": ping\n\n", 1] * 35, chat.ending()), race="off")
    assert [at for at, data in result.writes if b'"delta":{}' in data and b"stop" not in data] == [10, 20, 30]


@pytest.mark.parametrize("noise", [b": ping\n\n", chat.chunk({}), chat.opening(), chat.chunk({"tool_calls": []})])
def test_only_progress_resets_the_clock(noise):
    result = simulate(stream(chat.opening(), chat.text("Hi"), [noise, 1] * 99), timeouts={"idle": 20}, resume="off")
    assert (result.now, result.text, result.error["code"]) == (20, "Hi", "timeout")


def test_slow_but_steady_output_is_never_cut():
    steps = [step for event in chat.text("A slow answer comes", 1) for step in (event, 19)]
    assert simulate(stream(chat.opening(), steps, chat.ending()), timeouts={"idle": 20}).finishes == ["stop"]


def test_with_no_race_an_attempt_is_given_a_quarter_of_an_hour():
    result = simulate(SILENT, race="off")
    assert waits(result) == [900] * 3
    assert result.error["code"] == "timeout"


def test_a_value_that_the_user_sets_is_exact():
    request = ask("x" * 2_000_000, tools=TOOLS, model="o3")
    assert (
        waits(simulate(SILENT, request=request, url="http://localhost:1/v1", timeouts={"first_output": 7})) == [7] * 3
    )


@pytest.mark.parametrize(
    ("setting", "seconds"),
    [
        ({"request": ask("x" * 500_000)}, 180),
        ({"request": ask([{"image_url": {"url": "data:image/png;base64," + "A" * 2_000_000}}])}, 60),
        ({"request": ask(tools=TOOLS)}, 60),
        ({"request": ask(model="o3-mini")}, 240),
        ({"request": ask(reasoning_effort="high")}, 240),
        ({"request": ask(reasoning_effort="none")}, 60),
        ({"url": "http://192.168.1.20:8000/v1"}, 240),
        ({"provider": "vllm"}, 240),
    ],
)
def test_the_wait_before_a_second_attempt_gets_allowances(setting, seconds):
    assert simulate(SILENT, OK, **setting).requests[1].at == seconds


def test_a_stall_that_cannot_be_resumed_is_given_ten_minutes():
    assert waits(simulate(stream(chat.opening(), chat.text("Hi"), HANG), resume="off")) == [600]


def test_documented_queue_comments_extend_the_wait_but_not_for_ever():
    queued = stream([b": keep-alive\n\n", 5] * 100, OK.steps)
    assert len(simulate(queued, provider="deepseek").requests) == 1
    assert len(simulate(queued).requests) > 1
    assert waits(simulate(stream([b": keep-alive\n\n", 5] * 999), OK, provider="deepseek"))[0] == 660 + 60


def test_a_request_that_is_not_streamed_has_one_deadline_and_is_not_repeated():
    request = ask(stream=False)
    slow = body(chat.completion("Late."))
    slow.delay = 1700
    assert simulate(slow, request=request, timeouts={"first_output": 1, "idle": 1}).text == "Late."
    result = simulate(Reply([], delay=9999), request=request)
    assert (result.status, waits(result)) == (504, [1800])


@pytest.mark.parametrize(("options", "seconds"), [({}, 5), ({"include_usage": True}, 15)])
def test_a_connection_that_stays_open_after_the_finish_does_not_hold_the_client(options, seconds):
    reply = stream(chat.opening(), chat.text("Hi"), chat.chunk(finish="stop"), [b": ping\n\n", 1] * 99)
    result = simulate(reply, request=ask(stream_options=options))
    assert (result.now, result.finishes, len(result.requests)) == (seconds, ["stop"], 1)
    assert result.wire.endswith(DONE)


def test_an_error_whose_body_never_ends_is_still_told():
    result = simulate(Reply([b"Bad field", HANG], 400))
    assert (result.status, result.wire, result.now) == (400, b"Bad field", 10)
