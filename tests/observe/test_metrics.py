"""The metrics and the list of live streams."""

import asyncio
import json

import pytest

from streamward.demo.client import Seen
from streamward.demo.scenes import SCENES
from streamward.demo.script import DONE, HANG, RESET, Reply, body, error, stream
from streamward.demo.stage import request_for, staged
from streamward.guards.repetition.guard import Repetition
from streamward.observe.metrics import exposition
from streamward.observe.observer import Observer
from streamward.observe.rows import MOST_ROWS, OTHER
from streamward.turn.memory import Memory
from support.processes import gated, until
from support.sdk_users import USERS
from support.simulation import ask, chat, config_of, simulate
from support.tellers import TELLERS, Said
from support.watching import Scrape, Watcher

FORTY = "Forty characters of text make ten tokens"
MORE = ", and forty more of them make it twenty."


@pytest.fixture
def watch(http, start_proxy):
    async def start(**settings):
        return Watcher(http, await start_proxy(**settings))

    return start


def scrape_of(*results):
    observer = Observer(Memory())
    for result in results:
        observer.closed(result.turn)
    return Scrape(exposition(observer)[0].decode())


def with_usage(text, prompt, output):
    return stream(chat.opening(), chat.text(text), chat.chunk(finish="stop"), chat.usage(prompt, output), DONE)


async def test_counters_add_up_exactly_for_a_mix_of_faults(http):
    async with staged() as stage:
        for scene in (one for one in SCENES if one.title not in ("JSON in a fence", "An agent going in circles")):
            await stage.play(
                stage.server.base_url, scene.provider, request_for(scene.model) | scene.fields, Seen(), 0, 30
            )
        await until(lambda: not stage.server.observer.open_turns)
        metrics = await Watcher(http, stage.server).scrape()
    assert metrics.by("streamward_turns_total", "outcome") == {"clean": 1, "mended": 11, "failed": 3}
    assert metrics.by("streamward_failures_total", "error") == {"context_overflow": 1, "repetition": 1, "transport": 1}
    assert metrics.by("streamward_attempts_total", "upstream", "result") == {
        "main ok": 12,  # one of them asks the model whether it meant a call
        "spare ok": 4,
        "main transport": 2,
        "main rate_limit": 1,
        "main overloaded": 3,
        "main server_error": 3,
        "spare server_error": 2,
        "main bad_request": 1,
        "main context_overflow": 1,
        "main timeout": 1,
        "main corrupt_stream": 1,
        "main empty_reply": 1,
        "main broken_tool_call": 1,
        "main repetition": 2,
        "main misaligned": 1,
        "spare misaligned": 1,
    }
    assert metrics.by("streamward_probes_total", "result") == {"refused": 1}
    assert metrics.by("streamward_watchdog_trips_total", "upstream", "model", "clock") == {"main atlas-mini idle": 1}
    resumes = {"ask ok": 3, "replay ok": 1, "ask misaligned": 2}
    assert metrics.by("streamward_resumes_total", "method", "result") == resumes
    assert metrics.by("streamward_loops_total", "channel") == {"answer": 1, "reasoning": 1}
    assert metrics.by("streamward_tool_calls_total", "action") == {"refused": 1, "lifted": 1}
    once = dict.fromkeys(("think_tags", "correction", "mend", "race", "tool_call_lifted"), 1)
    assert metrics.by("streamward_repairs_total", "repair") == {"retry": 3, "failover": 2, "resume": 4} | once
    assert metrics.by("streamward_races_total", "winner") == {"second": 1}
    assert metrics.by("streamward_mends_total", "mend", "result") == {"pairing answered": 1}
    defects = {"main atlas-large invalid_json": 1, "main atlas-large leaked_as_text": 1}
    assert metrics.by("streamward_tool_call_defects_total", "upstream", "model", "kind") == defects
    assert metrics.by("streamward_target_strikes", "upstream", "model")["main atlas-preview"] == 3
    assert metrics.sum("gen_ai_server_request_duration_seconds_count") == 15
    assert metrics.sum("streamward_open_streams") == metrics.sum("streamward_guard_faults_total") == 0
    delivered, wasted = metrics.sum("streamward_delivered_tokens_total"), "streamward_wasted_tokens_total"
    assert metrics.sum("streamward_generated_tokens_total") == delivered + metrics.sum(wasted, kind="output")
    assert stage.server.observer.summary().startswith("streamward guarded 15 turns: 11 mended, 3 failed, 1 clean.\n")


def test_a_discarded_attempt_is_waste_and_the_providers_own_counts_are_used():
    half_a_call = stream(chat.opening(), chat.call("run", '{"a":'), chat.usage(70, 5), DONE)
    half_a_call.delay = 3
    metrics = scrape_of(simulate(half_a_call, with_usage(FORTY, 70, 12)))
    assert metrics.sum("streamward_prompt_tokens_total") == 140
    assert metrics.sum("streamward_generated_tokens_total") == 17
    assert metrics.sum("streamward_delivered_tokens_total") == 12
    assert metrics.by("streamward_wasted_tokens_total", "kind") == {"prompt": 70, "output": 5}
    assert metrics.sum("streamward_recovery_seconds_total") == 3


def test_each_upstream_is_credited_with_its_own_part_of_a_resumed_answer():
    upstreams = {
        "main": {"url": "https://a.example/v1"},
        "spare": {"url": "https://b.example/v1", "provider": "mistral"},
    }
    stalled = stream(chat.opening(), chat.text(FORTY), HANG)
    metrics = scrape_of(simulate(stalled, with_usage(MORE, 33, 10), upstreams=upstreams))
    assert metrics.by("streamward_delivered_tokens_total", "upstream") == {"main": 10, "spare": 10}
    assert metrics.by("streamward_wasted_tokens_total", "upstream", "kind") == {"spare prompt": 33}


def test_latency_buckets_reach_a_turn_that_takes_many_minutes():
    slow = stream(chat.opening(), 500.0, chat.text("a"), 5.0, chat.chunk(finish="stop"), chat.usage(9, 101), DONE)
    metrics = scrape_of(simulate(slow, timeouts={"first_output": 900}))
    for name, seconds, below, above in [
        ("time_to_first_token", 500, "300.0", "600.0"),
        ("request_duration", 505, "300.0", "600.0"),
        ("time_per_output_token", 0.05, "0.025", "0.05"),
    ]:
        assert metrics.sum(f"gen_ai_server_{name}_seconds_sum") == pytest.approx(seconds)
        assert [metrics.sum(f"gen_ai_server_{name}_seconds_bucket", le=le) for le in (below, above)] == [0, 1]


def test_repaired_and_dropped_tool_calls_and_an_answered_probe_are_counted():
    metrics = scrape_of(
        simulate(stream(chat.opening(), chat.call("run", "{}"), chat.ending("stop"))),
        simulate(stream(chat.opening(), chat.call("run", '{"a":'), chat.ending("length"))),
        simulate(lambda got: error(500, "Oops.") if got.json.get("stream") else body(chat.completion("Hi"))),
    )
    assert metrics.by("streamward_tool_calls_total", "action") == {"repaired": 1, "dropped": 1}
    assert metrics.by("streamward_probes_total", "result") == {"answered": 1}


@pytest.mark.parametrize("reply", [chat.answer("Hi"), error(404, "No such model.")], ids=["served", "unknown"])
def test_ten_thousand_model_names_leave_the_series_bounded(reply):
    observer, turn = Observer(Memory()), simulate(reply).turn
    for number in range(10_000):
        turn.report.model = turn.report.attempts[0].model = f"model-{number}"
        observer.closed(turn)
    metrics = Scrape(exposition(observer)[0].decode())
    models = metrics.by("streamward_turns_total", "model")
    assert len(metrics.samples) < 6000
    assert len(models) <= MOST_ROWS + 1
    assert sum(models.values()) == 10_000
    assert len(observer.incidents.newest_first()) <= 60


def test_misspelt_names_do_not_crowd_out_a_real_model():
    junk = [simulate(error(404, "No such model."), request=ask(model=f"typo-{number}")) for number in range(60)]
    metrics = scrape_of(*junk, simulate(chat.answer("Hi"), request=ask(model="real"), config=config_of()))
    assert metrics.by("streamward_turns_total", "model", "outcome").items() >= {
        ("real clean", 1),
        (f"{OTHER} failed", 50),
    }


async def test_any_model_name_stays_one_short_label(provider, watch):
    provider.play(chat.answer("Hi"))
    watcher = await watch()
    for name in ['a"} 1\nevil{b="\\', "half \ud83d", "half \ud83e", "\x1b[2J\u202e", "x" * 100_000, ""]:
        await watcher.turn(model=name)
    assert (await watcher.scrape()).by("streamward_turns_total", "model") == {
        'a"} 1\ufffdevil{b="\\': 1,
        "half \ufffd": 2,
        "\ufffd[2J\ufffd": 1,
        "x" * 99 + "…": 1,
        "(unnamed)": 1,
    }
    assert len((await watcher.json("/streamward/status"))["targets"]) == 5


async def test_usage_moves_during_a_turn_and_never_comes_from_an_earlier_one(provider, watch):
    more, reported, end = asyncio.Event(), asyncio.Event(), asyncio.Event()
    last = gated([chat.usage(300, 25)], chat.ending(), end)
    provider.play(
        with_usage("Hi", 900, 50),
        Reply(gated([chat.opening(), *chat.text(FORTY)], gated(chat.text(MORE), last, reported), more)),
    )
    watcher = await watch(upstreams={"main": {"url": provider.url, "context_window": 1000}})
    await watcher.turn()
    turn = asyncio.create_task(watcher.turn())
    live = await watcher.stream(output_tokens=10, state="streaming", output_estimated=True, prompt_estimated=True)
    assert live["prompt_tokens"] == len(json.dumps(ask())) // 4
    assert (await watcher.scrape()).sum("streamward_delivered_tokens_total") == 60
    more.set()
    await watcher.stream(output_tokens=20, delivered_tokens=20)
    assert (await watcher.scrape()).sum("streamward_generated_tokens_total") == 70
    reported.set()
    await watcher.stream(prompt_tokens=300, output_tokens=25, output_estimated=False, context_share=0.325)
    metrics = await watcher.scrape()
    assert (metrics.sum("streamward_open_streams"), metrics.sum("streamward_context_fill_ratio")) == (1, 0.325)
    end.set()
    assert await turn == live["request_id"]
    assert (await watcher.scrape()).sum("streamward_generated_tokens_total") == 75
    assert await watcher.json("/streamward/streams") == {"streams": []}


@pytest.mark.parametrize("dialect", ["messages", "responses"])
async def test_the_other_dialects_count_while_open_and_end_on_the_providers_figure(dialect, provider, watch, stack):
    class Dense(Said):
        output_tokens = 33

    events, gate = TELLERS[dialect].events(Dense(text=FORTY + MORE)), asyncio.Event()
    provider.play(Reply(gated(events[:-2], events[-2:], gate)))
    watcher = await watch()
    user = USERS[dialect](watcher.server)
    await stack.enter_async_context(user.client)
    turn = asyncio.create_task(user.ask())
    await watcher.stream(dialect=dialect, output_tokens=20, output_estimated=True)
    gate.set()
    await turn
    await until(lambda: not watcher.server.observer.open_turns)
    assert (await watcher.scrape()).by("streamward_delivered_tokens_total", "dialect") == {dialect: 33}


async def test_a_counter_never_falls_when_an_estimate_was_too_high(provider, watch):
    gate = asyncio.Event()
    ending = [chat.chunk(finish="stop"), chat.usage(5, 4), DONE]
    provider.play(Reply(gated([chat.opening(), *chat.text(FORTY)], ending, gate)), with_usage("Hi", 5, 100))
    watcher, name = await watch(), "streamward_generated_tokens_total"
    turn = asyncio.create_task(watcher.turn())
    await watcher.stream(output_tokens=10)
    seen = [(await watcher.scrape()).sum(name)]
    gate.set()
    await turn
    seen.append((await watcher.scrape()).sum(name))
    await watcher.turn()
    assert [*seen, (await watcher.scrape()).sum(name)] == [10, 10, 104]


async def test_a_resumed_stream_keeps_its_count_and_a_client_that_leaves_is_no_failure(provider, watch):
    provider.play(stream(chat.opening(), chat.text(FORTY), 0.05, RESET), stream(chat.opening(), HANG))
    watcher = await watch()
    turn = asyncio.create_task(watcher.turn())
    await watcher.stream(state="resuming", attempts=3, output_tokens=10)
    turn.cancel()
    await until(lambda: not watcher.server.observer.open_turns)
    metrics = await watcher.scrape()
    assert metrics.by("streamward_turns_total", "outcome") == {"client_left": 1}
    assert metrics.by("streamward_resumes_total", "result") == {"abandoned": 1}
    assert metrics.sum("streamward_delivered_tokens_total") == 10


async def test_a_target_is_down_after_a_run_of_failures_and_up_after_a_success(provider, watch):
    provider.play(*[error(503, "Overloaded.")] * 3, chat.answer("Hi"), error(402, "Out of credit."))
    watcher, states = await watch(retry={"skip_after": 3}), []
    for content in ("one", "two", "three"):
        await watcher.turn(content=content)
        [target] = (await watcher.json("/streamward/status"))["targets"]
        states.append(((await watcher.scrape()).sum("streamward_target_up"), target["state"]))
    assert states == [(0, "down"), (1, "up"), (1, "failing")]


async def test_observed_turns_are_counted_apart(provider, watch):
    provider.play(chat.answer("<think>Hm.</think>Hi"))
    watcher = await watch(mode="observe")
    await watcher.turn()
    await until(lambda: not watcher.server.observer.open_turns)
    assert (await watcher.scrape()).by("streamward_turns_total", "mode", "outcome") == {"observe mended": 1}
    assert watcher.server.observer.summary().startswith("streamward observed 1 turn")


async def test_a_guard_that_throws_is_counted_and_its_message_is_not_shown(provider, watch, monkeypatch):
    monkeypatch.setattr(Repetition, "take", lambda *_: int("the private answer"))
    provider.play(chat.answer("Hi"))
    watcher = await watch()
    await watcher.turn()
    assert (await watcher.scrape()).by("streamward_guard_faults_total", "guard") == {"repetition": 1}
    status = await watcher.text("/streamward/status")
    assert "ValueError" in status
    assert "private" not in status
