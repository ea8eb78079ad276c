"""A target's state, races, and what observe mode reports. In simulated time."""

import math

import pytest

from streamward.demo.script import DONE, HANG, RESET, error, stream
from streamward.observe import log, status
from streamward.observe.metrics import exposition
from streamward.observe.observer import Observer
from streamward.observe.summary import observed_models
from streamward.turn import events
from streamward.turn.memory import Memory
from streamward.turn.turn import Turn
from streamward.wire import sse
from streamward.wire.chat import CHAT
from streamward.wire.jsonio import dumps
from streamward.wire.messages import MESSAGES
from support.simulation import HOSTED, ask, chat, config_of, simulate
from support.tellers import TELLERS, Said
from support.watching import Scrape

FORTY = "Forty characters of text make ten tokens"
HI, OUTAGE, SILENCE = chat.answer("Hi"), error(503, "Overloaded."), stream(chat.opening(), HANG)
OWN_KEY = {"main": {"url": HOSTED, "api_key_env": "SPARE_KEY"}}


class Watched:
    """An observer of simulated turns, which begin 1,000 s apart."""

    def __init__(self):
        self.observer, self.now = Observer(Memory()), 0

    def turn(self, *replies, leaves_after=math.inf, **details):
        self.now += 1000
        result = simulate(
            *replies, start=self.now, leaves_at=self.now + leaves_after, memory=self.observer.memory, **details
        )
        self.observer.closed(result.turn)
        return self.observer.find(result.turn.report.id)

    def open(self, at, *chunks, **fields):
        request = CHAT.request(dumps(ask(**fields)), ask(**fields))
        turn = Turn("1" * 16, CHAT, request, config_of().plan("m"), self.observer.memory, at)
        turn.handle(events.Started(at))
        turn.handle(events.Answered(at, 0, 200, {"content-type": "text/event-stream"}))
        for chunk in chunks:
            turn.handle(events.Received(at, 0, chunk))
        self.observer.opened(turn)

    def targets(self, now=None):
        now = now or self.now
        return status.targets(self.observer, self.observer.snapshots(now), now)

    def silences(self, now):
        return status.silences(self.observer, self.observer.snapshots(now), now)

    @property
    def state(self):
        return self.targets()[0]["state"]

    @property
    def metrics(self):
        return Scrape(exposition(self.observer)[0].decode())


@pytest.fixture
def watched():
    return Watched()


def test_a_provider_that_hangs_every_request_is_not_up(watched):
    watched.turn(HI)
    states = []
    for _ in range(5):
        told = watched.turn(SILENCE, leaves_after=10)
        states.append(watched.state)
    assert states == ["up", "up", "failing", "failing", "down"]
    assert (told["outcome"], told["verdict"], told["attempts"][0]["silence"]) == ("client_left", "unanswered", 10)
    assert "the client left after 10 s of silence" in log.story(told)
    assert (
        status.overview(watched.observer)["unanswered"] == watched.metrics.sum("streamward_unanswered_turns_total") == 5
    )
    assert watched.metrics.by("streamward_attempts_total", "result") == {"ok": 1, "unanswered": 5}
    assert watched.metrics.sum("streamward_target_up") == 0


@pytest.mark.parametrize("details", [{}, {"mode": "observe"}, {"request": ask(stream=False)}])
def test_one_long_silence_that_a_client_gave_up_on_counts_at_once(watched, details):
    watched.turn(stream(HANG), leaves_after=30, **details)
    assert (watched.state, watched.targets()[0]["cause"]) == ("failing", "unanswered")


def test_a_client_that_leaves_a_working_provider_is_no_incident(watched):
    flowing = stream(chat.opening(), [step for _ in range(40) for step in (*chat.text(f"{_} "), 1.0)])
    thinking = TELLERS["messages"].events(Said(reasoning="Hmm, let me see.", text="Hi"))[:3]
    pings = stream(thinking, [5.0, sse.encode({"type": "ping"}, "ping")] * 20)
    watched.turn(flowing, leaves_after=30.5)
    watched.turn(SILENCE, leaves_after=1)
    watched.turn(pings, leaves_after=50, dialect=MESSAGES, request=ask(max_tokens=999))
    assert (watched.observer.incidents.newest_first(), watched.state) == ([], "up")


def test_open_requests_that_hear_nothing_show_before_any_has_ended(watched):
    watched.open(100)
    watched.open(130)
    assert [watched.targets(now)[0]["state"] for now in (105, 135)] == ["unknown", "silent"]
    assert watched.silences(135) == {("main", "m"): 35}
    watched.open(134, chat.opening(), *chat.text("Hello there"))
    assert watched.silences(135) == {("main", "m"): 1}


def test_a_reply_that_is_not_streamed_is_given_time(watched):
    watched.open(100, stream=False)
    assert [watched.targets(now)[0]["state"] for now in (160, 300)] == ["unknown", "silent"]


def test_a_success_in_another_dialect_ends_the_failing_and_says_since_when(watched):
    watched.turn(OUTAGE)
    watched.turn(OUTAGE)
    health = watched.observer.targets()["main", "m"]
    assert (health.state, health.since) == ("down", 1000)
    watched.turn(stream(TELLERS["messages"].events(Said(text="Hi"))), dialect=MESSAGES, request=ask(max_tokens=9))
    watched.turn(HI)
    assert (health.state, health.since, health.strikes) == ("up", 3000, 0)


def test_a_long_turn_does_not_bring_back_a_failure_that_is_over(watched):
    upstreams = {"main": HOSTED, "spare": "https://spare.example/v1"}
    slow = simulate(OUTAGE, OUTAGE, OUTAGE, chat.answer("Hi"), upstreams=upstreams, start=500)
    watched.turn(HI)
    watched.observer.closed(slow.turn)
    assert {one["state"] for one in watched.targets()} == {"up"}


@pytest.mark.parametrize(
    "mistake", [error(401, "Incorrect API key."), error(404, "No such model.", "model_not_found"), error(400, "No.")]
)
def test_one_callers_mistake_changes_no_state(watched, mistake):
    states = []
    for reply in (mistake, HI, mistake, OUTAGE, mistake):
        watched.turn(reply)
        states.append(watched.state)
    assert states == ["unknown", "up", "up", "failing", "failing"]


@pytest.mark.parametrize("fault", [error(401, "Incorrect API key."), error(404, "No such model.", "model_not_found")])
def test_with_the_proxys_own_key_a_refusal_is_the_targets(watched, fault):
    watched.turn(HI, upstreams=OWN_KEY)
    watched.turn(fault, upstreams=OWN_KEY)
    assert watched.state == "failing"


def test_a_5xx_that_the_probe_traces_to_the_request_is_not_held_against_the_target(watched):
    watched.turn(lambda got: error(500, "Oops.") if got.json.get("stream") else error(400, "Bad image."))
    assert watched.state == "unknown"


def test_the_worst_target_comes_first_and_a_removed_upstream_goes(watched):
    for model, replies in {"a": [error(400, "No.")], "b": [HI], "c": [OUTAGE], "d": [OUTAGE, OUTAGE]}.items():
        for reply in replies:
            watched.turn(reply, request=ask(model=model))
    assert [one["model"] for one in watched.targets()] == ["d", "c", "b", "a"]
    watched.observer.reconfigured(config_of(), other := config_of(upstreams={"other": HOSTED}))
    assert (watched.targets(), "streamward_target_up{" in watched.metrics.text) == ([], False)
    watched.observer.reconfigured(other, config_of())
    assert len(watched.targets()) == 4


def test_a_failed_reload_shows_until_one_succeeds(watched):
    seen = []
    for ok in (False, False, True):
        watched.observer.reloaded(ok)
        seen.append(watched.metrics.sum("streamward_last_reload_successful"))
    assert (seen, watched.metrics.by("streamward_reloads_total", "result")) == ([0, 0, 1], {"ok": 1, "failed": 2})


@pytest.mark.parametrize("name", ["idle", "tool_calls", "loop-in-answer"])
def test_a_rules_name_steers_no_count(watched, name, tmp_path):
    (file := tmp_path / "rules.yaml").write_text(f"errors: [{{name: {name}, class: overloaded, words: hamsters}}]")
    told = watched.turn(error(400, "The hamsters rest."), HI, rules=[str(file)])
    assert told["attempts"][0]["rule"] == name
    assert not any(watched.metrics.sum(f"streamward_{one}_total") for one in ("watchdog_trips", "loops", "tool_calls"))


@pytest.mark.parametrize(
    ("first", "second", "winner", "state"),
    [
        (SILENCE, HI, "second", "up"),
        (stream(chat.opening(), 70.0, chat.text("Hi"), chat.ending()), SILENCE, "first", "up"),
        (SILENCE, SILENCE, "neither", "failing"),
    ],
)
def test_a_race_is_counted_by_its_winner_and_costs_a_prompt(watched, first, second, winner, state):
    request = ask("x" * 3900)
    told = watched.turn(first, second, request=request, leaves_after=100)
    assert watched.metrics.by("streamward_races_total", "winner") == {winner: 1}
    assert (
        watched.metrics.sum("streamward_race_tokens_total") == told["races"][0]["tokens"] == pytest.approx(1000, 0.02)
    )
    assert watched.state == state


def test_losing_an_eager_race_is_no_failure_of_the_target(watched):
    watched.turn(SILENCE, HI, race=0.5, upstreams={"main": HOSTED, "spare": "https://spare.example/v1"})
    assert {one["upstream"]: one["state"] for one in watched.targets()} == {"main": "unknown", "spare": "up"}


SAID = [chat.opening(), *chat.text(FORTY)]


@pytest.mark.parametrize(
    ("reply", "fault", "taken_for_success", "would"),
    [
        (stream(SAID), "transport", 1, {"resume": 1}),
        (stream(SAID, RESET), "transport", 0, {"resume": 1}),
        (stream(SAID, sse.encode({"error": {"message": "Overloaded."}})), "overloaded", 0, {"resume": 1}),
        (stream(chat.opening(), DONE), "empty_reply", 1, {"retry": 1}),
        (error(429, "Slow down."), "rate_limit", 0, {"retry": 1}),
        (error(400, "No."), "bad_request", 0, {}),
        (chat.answer("<think>Hm.</think>Hi"), "think_tags", 1, {}),
        (stream(SAID, 40.0, chat.text(" more"), chat.ending()), "stall", 0, {"race a second attempt": 1}),
    ],
)
def test_observe_mode_says_what_guarding_would_try_and_claims_no_result(
    watched, reply, fault, taken_for_success, would
):
    watched.turn(HI, mode="observe")
    told = watched.turn(reply, mode="observe")
    [model] = observed_models(watched.observer.tally)
    assert (model["turns"], model["faults"], model["would_try"]) == (2, {fault: 1}, would)
    assert model["taken_for_success"] == taken_for_success
    assert told["verdict"] == "observed"
    assert all(words.startswith("would") for words in told["done"])
    assert status.overview(watched.observer)["turns"] == {}
    assert not {"mended", "failed"} & set(watched.observer.summary().replace(".", " ").split())


def test_observe_mode_prices_a_resume_as_the_prompt_and_the_answer_so_far(watched):
    watched.turn(stream(SAID, chat.usage(700, 10)), mode="observe")
    watched.turn(error(429, "Slow down."), mode="observe")
    assert watched.metrics.sum("streamward_would_cost_tokens_total") == 710
    assert watched.observer.summary().splitlines()[1:] == [
        "  m: 2 faults in 2 turns; the application took 1 for success.",
        "    Seen: 1 transport, 1 rate limit.",
        "    Guarding would try: 1 retry, 1 resume.",
        "    That would cost about 710 more tokens, on top of 710.",
    ]
