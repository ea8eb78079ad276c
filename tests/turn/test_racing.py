"""Silence starts a second attempt and keeps the first. Default settings, in simulated time."""

from dataclasses import replace

import pytest

from streamward.demo.script import HANG, RESET, ChatScript, Reply, body, error, stream
from streamward.turn.memory import Memory
from streamward.wire.messages import MESSAGES
from streamward.wire.responses import RESPONSES
from support.models import obedient
from support.simulation import HOSTED, ask, chat, simulate
from support.tellers import TELLERS, Said
from support.wire_tools import DIALECT

ANSWER = "The tide turns twice a day. The Moon pulls harder on the near side of the Earth than on the far side."
TOOLS = [{"type": "function", "name": "run", "function": {"name": "run"}}]
TWO = {"main": {"url": HOSTED}, "spare": {"url": "https://spare.example/v1"}}
OK, SILENT = ChatScript("second").answer(ANSWER), stream(chat.opening(), HANG)
every_dialect = pytest.mark.parametrize("dialect", DIALECT.values(), ids=lambda dialect: dialect.name)


def request_in(dialect, **fields):
    fields = {"model": "m", "stream": True, "max_tokens": 9999, "store": False} | fields
    return fields | {"input" if dialect.name == "responses" else "messages": ask()["messages"]}


def slow(seconds):
    return stream(chat.opening(), chat.text(ANSWER[:50]), seconds, chat.text(ANSWER[50:]), chat.ending())


def obey(request):
    return ChatScript("second").answer(obedient(ANSWER, request))


def text_in(result):
    deltas = [event.get("delta") for event in result.events]
    return result.text or "".join(one if isinstance(one, str) else one.get("text", "") for one in deltas if one)


@every_dialect
def test_a_stall_in_mid_answer_with_tools_is_whole_within_35_seconds(dialect):
    teller = TELLERS[dialect.name]
    stalled = stream(teller.events(Said(ANSWER))[:20], [teller.keep_alive, 5] * 999)

    def second(request):
        return stream(teller.events(Said(obedient(ANSWER, request), id="two")))

    result = simulate(stalled, second, dialect=dialect, request=request_in(dialect, tools=TOOLS))
    assert (text_in(result), result.turn.report.outcome) == (ANSWER, "mended")
    assert result.now <= 35
    assert {"race", "resume"} <= result.turn.report.repairs


@every_dialect
def test_a_silent_primary_gives_way_to_the_spare_within_70_seconds(dialect):
    spare = stream(TELLERS[dialect.name].events(Said(ANSWER)))
    result = simulate(Reply([], delay=9999), spare, dialect=dialect, request=request_in(dialect), upstreams=TWO)
    waited = 30 if dialect.name in ("messages", "responses") else 60  # these open before the model works
    assert (text_in(result), result.upstreams, result.now) == (ANSWER, ["main", "spare"], waited)


def test_a_call_that_is_buffered_for_330_seconds_arrives_once_and_unmarked():
    reply = stream(chat.opening(), chat.text("Writing it now."), 330, chat.call("run", "{}"), chat.ending("tool_calls"))
    result = simulate(reply, stream(chat.opening(), HANG), request=ask(tools=TOOLS))
    assert (result.calls, result.mark, len(result.requests)) == ([("call_0", "run", "{}")], None, 2)
    assert result.turn.report.attempts[-1].dropped == 330


def test_fifty_minutes_of_hidden_thinking_with_pings_take_one_request():
    teller = TELLERS["messages"]
    events = teller.events(Said(ANSWER, "Hm."))
    reply = stream(events[:2], [teller.keep_alive, 30] * 100, events[2:])
    result = simulate(reply, dialect=MESSAGES, request=request_in(MESSAGES))
    assert (text_in(result), len(result.requests), result.now) == (ANSWER, 1, 3000)
    endless = stream(events[:2], [teller.keep_alive, 30] * 999)
    assert simulate(endless, dialect=MESSAGES, request=request_in(MESSAGES)).requests[1].at == 3600


def test_the_first_attempt_wins_with_its_own_bytes_and_teaches_a_longer_wait():
    memory, hanging = Memory(), stream(chat.opening(), HANG)
    first = simulate(slow(40), hanging, memory=memory)
    kept = b"".join(data for _, data in first.writes if b'"delta":{},"finish_reason":null' not in data)
    assert kept == b"".join(step for step in slow(40).steps if isinstance(step, bytes))
    assert (len(first.requests), first.turn.report.outcome) == (2, "clean")
    assert len(simulate(slow(40), hanging, memory=memory).requests) == 1
    assert len(simulate(slow(40), hanging, memory=memory, request=ask(model="other")).requests) == 2
    for _ in range(200):
        simulate(OK, memory=memory)
    assert simulate(slow(9999), obey, memory=memory).now == 10


def test_races_have_a_budget_but_every_stall_gets_one_before_an_agent_gives_up():
    memory = Memory()
    ends = [simulate(SILENT, OK, memory=memory, request=ask(model=f"m{n}")).now for n in range(40)]
    assert ends[:10] == [60] * 10
    assert ends[20:].count(60) == 2
    assert set(ends) == {60, 240}


@pytest.mark.parametrize(
    "setting",
    [{"race": "off"}, {"guards": {"watchdogs": False}}, {"guards": {"errors": False}}, {"mode": "observe"}],
)
def test_racing_can_be_turned_off(setting):
    result = simulate(slow(100), obey, **setting)
    assert (result.text, len(result.requests)) == (ANSWER, 1)


def test_a_request_that_is_unsafe_to_repeat_or_not_streamed_is_not_raced():
    late = replace(stream(TELLERS["messages"].events(Said(ANSWER))), delay=300)
    request = request_in(MESSAGES, mcp_servers=[{"name": "x"}])
    assert len(simulate(late, dialect=MESSAGES, request=request).requests) == 1
    assert len(simulate(replace(body(chat.completion("Late.")), delay=300), request=ask(stream=False)).requests) == 1


@pytest.mark.parametrize("streamed", [True, False])
def test_one_setting_hedges_eagerly(streamed):
    result = simulate(Reply([], delay=9), OK, race=0.8, request=ask(stream=streamed))
    assert (result.text, result.now) == (ANSWER, 0.8)


@pytest.mark.parametrize(
    "racer", [None, error(400, "No"), error(400, "No", "content_filter"), stream(chat.text("Other words."), RESET)]
)
def test_a_racer_that_fails_does_the_first_attempt_no_harm(racer):
    result = simulate(slow(200), racer, upstreams=TWO)
    assert (result.text, result.finishes, result.mark) == (ANSWER, ["stop"], None)


def test_a_racer_carries_on_when_the_first_attempt_breaks():
    def late(request):
        return replace(obey(request), delay=20)

    result = simulate(stream(slow(30).steps[:15], RESET), late)
    assert (result.text, result.now, len(result.requests)) == (ANSWER, 45, 2)


def test_a_racer_that_stalls_too_is_replaced():
    result = simulate(slow(9999), SILENT, obey)
    assert (result.text, len(result.requests)) == (ANSWER, 3)
    assert result.now < 300


@pytest.mark.parametrize("leaves_at", [10, 30, 61, 100])
def test_both_attempts_are_closed_when_the_client_leaves(leaves_at):
    result = simulate(SILENT, leaves_at=leaves_at)
    assert result.turn.report.outcome == "client_left"
    assert [attempt.dropped for attempt in result.turn.report.attempts] == [leaves_at] * len(result.requests)


@pytest.mark.parametrize(("tool", "requests"), [("web_search", 2), ("mcp", 1), ("code_interpreter", 1)])
def test_a_hosted_tool_that_only_reads_does_not_rule_out_a_race(tool, requests):
    reply = stream(TELLERS["responses"].events(Said(ANSWER)))
    request = request_in(RESPONSES, tools=[{"type": tool}])
    assert len(simulate(replace(reply, delay=100), reply, dialect=RESPONSES, request=request).requests) == requests


def test_an_event_that_the_stalled_attempt_completes_as_it_breaks_is_not_said_twice():
    unended = chat.chunk({"content": ANSWER[50:58]}).rstrip()
    first = stream(chat.opening(), chat.text(ANSWER[:50]), unended, 30, RESET)
    assert simulate(first, lambda request: replace(obey(request), delay=20)).text == ANSWER


def test_a_stall_outlasts_a_short_outage_of_its_racers():
    result = simulate(slow(9999), lambda request: error(503, "Overloaded") if request.at < 35 else obey(request))
    assert (result.text, result.error) == (ANSWER, None)
    assert result.now < 60


def test_a_dead_stream_that_no_racer_can_join_ends_when_an_sdk_would_have_given_up():
    result = simulate(slow(9999), ChatScript().answer("Other words."))
    assert (result.now, result.error["code"]) == (600, "timeout")


def test_a_flawed_reply_goes_out_when_its_second_try_stalls():
    result = simulate(stream(chat.opening(), chat.reasoning("Hm."), chat.ending()), SILENT)
    assert (result.finishes, result.now) == (["stop"], 60)


def test_races_that_the_first_attempt_wins_leave_requests_for_a_real_cut():
    pauses = [step for at, piece in enumerate(chat.text(ANSWER[:60], 10)) for step in (piece, 30 * 1.3**at)]
    result = simulate(stream(chat.opening(), pauses, RESET), lambda request: replace(obey(request), delay=99))
    assert (result.text, result.error) == (ANSWER, None)


def test_an_unknown_code_is_final_even_while_a_racer_is_open():
    stop = chat.chunk(choices=[], error={"code": "some_new_policy", "message": "Stopped."})
    first = stream(chat.opening(), chat.text(ANSWER[:50]), 30, stop)
    result = simulate(first, lambda request: replace(obey(request), delay=20))
    assert (result.text, result.error["code"]) == (ANSWER[:50], "some_new_policy")


def test_a_client_that_has_the_racers_stored_id_is_led_to_the_first_attempts():
    teller = TELLERS["responses"]
    first = replace(stream(teller.events(Said(ANSWER))), delay=130)
    racer = stream(teller.events(Said(ANSWER, id="racer"))[:2], HANG)
    result = simulate(first, racer, dialect=RESPONSES, request=request_in(RESPONSES, store=True))
    (command,) = result.simulator.superseded
    assert (command.resumed_replies[0][1:], command.subpath) == (("resp_racer", "resp_one"), "/resp_racer")


@pytest.mark.parametrize("breaks_at", [61, 73, 104, 117])
def test_a_racer_whose_rival_fails_is_itself_raced_on_time(breaks_at):
    result = simulate(stream(chat.opening(), breaks_at, RESET), SILENT, OK, timeouts={"heartbeat": 17})
    assert (result.text, [request.at for request in result.requests]) == (ANSWER, [0, 60, 120])
