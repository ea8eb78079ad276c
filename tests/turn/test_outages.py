"""What one turn's stall or failure teaches the next: deadlines, health and the budget. In simulated time."""

from dataclasses import replace

import pytest

from streamward.demo.script import DONE, HANG, RESET, ChatScript, Reply, error, stream
from streamward.turn.memory import Memory
from streamward.wire.messages import MESSAGES
from support.models import obedient
from support.simulation import HOSTED, ask, chat, config_of, simulate
from support.tellers import TELLERS, Said

ANSWER = "The tide turns twice a day. The Moon pulls harder on the near side of the Earth than on the far side."
TWO = {"main": HOSTED, "spare": "https://spare.example/v1"}
OK, NO_HEADERS, SILENT = chat.answer(ANSWER), Reply([], delay=1e6), stream(chat.opening(), HANG)
CUT = stream(chat.opening(), chat.text(ANSWER[:50]), RESET)
teller = TELLERS["messages"]
EVENTS = teller.events(Said(ANSWER, "Hm."))
PINGS = stream(EVENTS[:2], [teller.keep_alive, 5] * 999)


def obey(request):
    return ChatScript("second").answer(obedient(ANSWER, request))


def after(seconds):
    return stream(chat.opening(), seconds, chat.text(ANSWER), chat.ending())


class Process:
    """Turns that follow one another, and share what they learn."""

    def __init__(self, **settings):
        self.memory, self.config, self.now, self.count = Memory(), config_of(**settings), 0, 0

    def turn(self, *replies, leaves_after=1e9, request=None, **options):
        self.count += 1
        request, start = request or ask(str(self.count), max_tokens=999), self.now
        options |= {"config": self.config, "memory": self.memory, "start": start, "leaves_at": start + leaves_after}
        result = simulate(*replies, request=request, **options)
        self.now, self.took = result.now, result.now - start
        return result

    @property
    def main(self):
        return self.memory.health.of(self.config.plan("m").targets[0], self.now)


@pytest.mark.parametrize(
    ("settings", "fields", "seconds"),
    [({}, {}, 15), ({}, {"reasoning_effort": "high"}, 60), ({"url": "http://127.0.0.1:9/v1"}, {}, 240)],
)
def test_a_quick_target_is_raced_sooner_down_to_a_floor(settings, fields, seconds):
    process = Process(**settings)
    for _ in range(5):
        process.turn(after(1))
    process.turn(SILENT, OK, request=ask(**fields))
    assert process.took == seconds


def test_a_target_that_becomes_slow_is_soon_left_in_peace():
    process = Process()
    for _ in range(300):
        process.turn(OK)
    assert [len(process.turn(after(40)).requests) for _ in range(5)] == [2, 2, 1, 1, 1]


def test_a_slow_target_that_a_spare_overtakes_gets_more_time():
    process, upstreams = Process(upstreams=TWO), []
    for _ in range(20):
        process.turn(OK)
    for _ in range(4):
        process.now += 1000
        upstreams.append(len(process.turn(after(40), OK).requests))
    assert upstreams == [2, 2, 1, 1]


@pytest.mark.parametrize(("url", "seconds"), [(HOSTED, 30), ("http://127.0.0.1:9/v1", 240)])
def test_only_a_hosted_api_must_open_in_30_seconds_whatever_the_request(url, seconds):
    request = ask("x" * 500_000, model="opus", max_tokens=9)
    assert simulate(NO_HEADERS, stream(EVENTS), dialect=MESSAGES, request=request, url=url).now == seconds
    opened = stream(EVENTS[0], 200, EVENTS[1:])
    assert len(simulate(opened, dialect=MESSAGES, request=request, url=url).requests) == 1


@pytest.mark.parametrize("slow_to_open", [0, 6])
def test_a_vendor_that_hangs_costs_one_turn_30_seconds_and_is_back_within_a_minute(slow_to_open):
    process, spare = Process(upstreams=TWO), stream(EVENTS[:-3], 8, EVENTS[-3:])
    waits, recovers_at = [], 300

    def turn():
        def main_or_spare(request):
            if not is_main.pop():
                return spare
            return NO_HEADERS if request.at < recovers_at else replace(spare, delay=slow_to_open)

        is_main = [False, not process.main or process.now >= process.main.skipped_until]
        return process.turn(main_or_spare, dialect=MESSAGES)

    while process.now < recovers_at:
        turn()
        waits.append(process.took - 8)
    assert (waits[0], max(waits[1:]), process.main.state, process.main.since) == (30, 2.5, "down", 0)
    assert waits.count(0) > 2 * waits.count(2.5) > 0
    while turn().upstreams != ["main"]:
        assert process.now < recovers_at + 60
    assert process.main.state == "up"


def test_a_suspect_that_never_gets_time_to_answer_has_a_full_trial_after_ten_minutes():
    process = Process(upstreams=TWO)
    process.turn(SILENT, OK)
    while process.main.state == "down":
        process.now += 31
        process.turn(after(5), OK)
    assert 660 < process.now < 720


def test_a_request_that_cannot_be_raced_is_not_the_one_to_test_a_suspect():
    process = Process(upstreams=TWO)
    process.turn(NO_HEADERS, stream(EVENTS), dialect=MESSAGES)
    process.now += 100
    request = ask(max_tokens=9, mcp_servers=[{"name": "x"}])
    assert process.turn(stream(EVENTS), dialect=MESSAGES, request=request).upstreams == ["spare"]


@pytest.mark.parametrize(("main", "upstreams"), [(OK, ["spare", "main"]), (None, ["spare", "main", "spare"])])
def test_a_silent_spare_is_raced_on_a_target_that_was_down_and_may_be_well(main, upstreams):
    process = Process(upstreams=TWO, retry={"skip_after": 3})
    process.turn(None, None, None, OK)
    assert (process.turn(SILENT, main, OK).upstreams, process.took) == (upstreams, 60)


def test_one_callers_opaque_errors_send_no_other_caller_to_the_spare():
    process, opaque = Process(upstreams=TWO, retry={"attempts": 1}), error(500, "Internal server error")

    def route(key, *replies):
        return process.turn(*replies, headers={"authorization": key}).upstreams

    for _ in range(5):
        route("one", opaque, OK)
    assert [route("one", OK), route("two", OK), process.main.state] == [["spare"], ["main"], "up"]
    for _ in range(5):
        route("one", opaque, OK)
    assert [route("two", opaque, OK), route("three", OK)] == [["main", "spare"], ["spare"]]


def test_one_stall_among_answers_is_no_outage():
    process = Process(upstreams=TWO)

    def spare_while_main_serves_another(request):
        simulate(OK, config=process.config, memory=process.memory, start=request.at - 1)
        return OK

    process.turn(SILENT, spare_while_main_serves_another)
    assert (process.main.state, process.turn(OK).upstreams) == ("up", ["main"])


def test_an_answer_that_began_before_an_outage_does_not_end_it():
    process = Process()
    process.now = 50
    process.turn(error(503, "Overloaded"))
    simulate(after(55), config=process.config, memory=process.memory, start=0)
    assert (process.main.state, process.main.since) == ("failing", 50)
    process.turn(stream(chat.opening(), chat.text("It has begun"), HANG), leaves_after=1)
    assert process.main.state == "up"


def test_pings_with_no_output_are_not_healthy():
    process = Process()
    states = [process.turn(PINGS, dialect=MESSAGES, leaves_after=60) and process.main.state for _ in range(5)]
    assert states == ["unknown", "unknown", "failing", "failing", "down"]


def test_a_target_that_cuts_every_answer_is_passed_over():
    process = Process(upstreams=TWO, resume="off")
    assert [process.turn(CUT).upstreams for _ in range(6)] == [["main"]] * 5 + [["spare"]]


def test_output_counts_for_a_target_even_if_it_is_held_and_comes_with_an_error():
    overloaded = b'data: {"error": {"message": "Overloaded.", "type": "overloaded_error"}}\n\n'
    process = Process()
    process.turn(stream(chat.chunk({"content": "<thi"}) + overloaded))
    assert process.main.last_success >= 0


def test_a_late_opening_teaches_the_same_whether_or_not_output_comes_with_it():
    def share(events):
        process = Process(race="off")
        result = process.turn(Reply(events, delay=80), dialect=MESSAGES)
        target = process.config.plan("m").targets[0]
        return process.memory.timings.share(target, result.turn.request, "first_output", process.now)

    assert share([b"".join(EVENTS)]) == share(EVENTS) > 1


def test_a_reload_that_points_a_name_elsewhere_starts_afresh():
    memory = Memory()

    def proofs(url, start):
        return len(simulate(CUT, obey, config=config_of(url), memory=memory, start=start).proofs)

    assert [proofs(HOSTED, 0), proofs(HOSTED, 1), proofs("https://other.example/v1", 2)] == [1, 0, 1]
    assert proofs(HOSTED, 4000) == 1


def test_a_server_with_one_slot_gives_a_whole_answer_and_is_not_raced_again():
    process, asked = Process(url="http://127.0.0.1:9/v1", resume="ask"), []

    def server(request):
        def steps():
            yield from (chat.opening(), *chat.text(ANSWER[:50]), 35, *chat.text(ANSWER[50:55]))
            yield from [DONE] if len(asked) > 1 else (*chat.text(ANSWER[55:]), *chat.ending())

        asked.append(request)
        return Reply(steps()) if len(asked) == 1 else replace(obey(request), delay=max(35 - request.at, 0) + 1)

    assert (process.turn(server).text, process.main.state) == (ANSWER, "up")
    process.turn(stream(chat.opening(), chat.text(ANSWER[:50]), 200, chat.text(ANSWER[50:]), chat.ending()), None)
    assert process.took == 200 and process.main.last_tried == process.now - 200


@pytest.mark.parametrize(
    "fault",
    [
        lambda request: stream(obey(request).steps[:-8], RESET),
        lambda request: stream(obey(request).steps[:-8], HANG),
        stream(chat.opening(), chat.ending("tool_calls")),
        SILENT,
    ],
    ids=["cut", "stall", "no call", "silence"],
)
def test_a_clients_retries_get_one_request_each_whatever_the_fault(fault):
    process, request = Process(), ask(tools=[{"type": "function", "function": {"name": "run"}}])
    results = [process.turn(fault, request=request) for _ in range(4)]
    assert all(result.error for result in results)
    assert [len(result.requests + result.proofs) for result in results[1:]] == [1, 1, 1]


def test_a_retry_after_another_kind_of_fault_is_still_resumed():
    process = Process()
    process.turn(error(503, "Overloaded"), request=ask())
    assert process.turn(CUT, obey, request=ask()).text == ANSWER


def test_past_the_budget_nothing_is_paid_for_twice_until_healthy_traffic_refills_it():
    process, large = Process(limits={"wasted_tokens": 15_000}, resume="ask"), "x" * 40_000
    results = [process.turn(CUT, obey, request=ask(large + str(n))) for n in range(3)]
    assert [result.error is None for result in results] == [True, True, False]
    assert "budget" in results[2].error["message"] and results[2].turn.report.over_budget
    unraced = process.turn(after(100), OK)
    assert (unraced.text, len(unraced.requests), unraced.turn.report.over_budget) == (ANSWER, 1, True)
    assert process.turn(error(503, "Overloaded"), OK).text == ANSWER  # a refusal costs nothing
    process.turn(OK, request=ask(large))
    assert process.turn(CUT, obey).text == ANSWER


def test_waste_is_told_apart_by_whether_it_was_cached():
    usage = {"prompt_tokens": 1000, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 900}}
    failed = stream(chat.opening(), chat.call("run", '{"a'), chat.chunk(choices=[], usage=usage), RESET)
    first, second = simulate(failed, OK).turn.report.attempts
    assert (first.waste.uncached, first.waste.cached, first.waste.output, second.waste.total) == (100, 900, 7, 0)
