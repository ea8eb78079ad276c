"""From a request id to its cause, with nothing of the request or its keys on show."""

import asyncio
import gzip
import io
import json
import sys
import time

import pytest

from streamward.demo.script import HANG, RESET, body, error, stream
from streamward.observe import log, status
from streamward.observe.account import account
from streamward.observe.blanking import BLANK
from streamward.observe.incidents import ROOMS
from streamward.observe.observer import Observer
from streamward.observe.text import ADVICE, printable
from streamward.turn.memory import Memory
from streamward.wire.failure import ErrorClass
from support.simulation import ask, chat, config_of, simulate
from support.watching import Watcher

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


async def test_an_errors_id_leads_to_the_providers_words_and_the_log_has_the_rest(provider, http, start_proxy):
    log.configure("json", out := io.StringIO())
    provider.play(
        error(503, "The cluster is overloaded.", x_request_id="req_first"),
        error(400, "Unknown voice 'hunter2'.", "invalid_voice", x_request_id="req_second"),
    )
    watcher = Watcher(http, await start_proxy())
    request_id = await watcher.turn({"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01"}, voice="hunter2")
    told = await watcher.json(f"/streamward/incidents/{request_id.upper()}")
    assert [(one["provider_request_id"], one["code"], one["words"]) for one in told["attempts"]] == [
        ("req_first", "", "The cluster is overloaded."),
        ("req_second", "invalid_voice", f"Unknown voice '{BLANK}'."),
    ]
    assert told["gave_up_because"] == "the provider refused the request itself"
    assert (told["advice"], told["trace_id"]) == (ADVICE["bad_request"], TRACE)
    log.flush()
    line = json.loads(out.getvalue())
    assert line["attempts"] == [{key: one[key] for key in one if key != "words"} for one in told["attempts"]]
    assert all(words in line["message"] for words in ("req_second", "invalid_voice", TRACE, "refused the request"))
    assert "cluster" not in out.getvalue()
    for query in ("req_first", "CLUSTER overloaded", "invalid voice", TRACE, request_id[:6]):
        assert (await watcher.json(f"/streamward/incidents?q={query}"))["incidents"] == [told]
    assert (await watcher.json("/streamward/incidents?q=cluster+billing"))["incidents"] == []


async def test_the_id_of_a_clean_open_or_refused_request_is_known_too(provider, http, start_proxy):
    provider.play(chat.answer("Hi"), stream(chat.opening(), HANG))
    watcher = Watcher(http, await start_proxy())
    clean = await watcher.turn()
    hanging = asyncio.create_task(watcher.turn())
    open_ = (await watcher.stream(attempts=1))["request_id"]
    async with http.post(f"{watcher.server.base_url}/chat/completions", data="{") as response:
        refused = (await response.json())["streamward"]["request_id"]
    verdicts = [(await watcher.json(f"/streamward/incidents/{one}"))["verdict"] for one in (clean, open_, refused)]
    assert verdicts == ["clean", "open", "refused"]
    async with http.get(f"{watcher.server.url}/streamward/incidents/{'0' * 16}") as response:
        assert (response.status, (await response.json())["error"]["code"]) == (404, "unknown_request_id")
    assert not watcher.server.observer.tally.refusals["not_found"]
    hanging.cancel()


@pytest.mark.parametrize(("path", "pack"), [("/embeddings", bytes), ("/chat/completions", gzip.compress)])
async def test_the_id_of_a_request_that_was_passed_through_gives_its_status_and_words(
    path, pack, provider, http, start_proxy
):
    said = json.dumps({"error": {"message": "Cannot take Marisol Quintero with lowercasekey.", "code": "bad_input"}})
    provider.play(body(pack(said.encode()), 422, content_encoding="identity" if pack is bytes else "gzip"), body({}))
    watcher, told = Watcher(http, await start_proxy()), []
    for _ in range(2):
        url = f"{watcher.server.base_url}{path}?key=lowercasekey"
        async with http.post(url, json={"model": "m", "input": "Marisol Quintero"}) as response:
            await response.read()
        told.append(await watcher.json(f"/streamward/incidents/{response.headers['x-streamward-request-id']}"))
    assert [(one["verdict"], one["request"], one["status"]) for one in told] == [
        ("passed", f"POST /v1{path}", status) for status in (422, 200)
    ]
    assert (told[0]["code"], told[0]["words"]) == ("bad_input", f"Cannot take {BLANK} with {BLANK}.")
    assert (await watcher.json("/streamward/incidents"))["incidents"] == []


@pytest.mark.parametrize(
    "pasted",
    [
        "x-streamward-request-id: {id}",
        "'{id}'",
        '"request_id": "{ID}",',
        "Error code: 503 - {{'error': {{'message': 'Busy'}}, 'streamward': {{'request_id': '{id}'}}}}",
        "< X-Request-Id: req_91abc\r",
        "“req_91abc”",
        "openai.APIError: The cluster for Marisol is overloaded, sorry.",
        '"cluster"',
        "is:provider-failure",
    ],
)
def test_an_incident_is_found_from_whatever_a_user_pastes(pasted):
    observer, said = Observer(Memory()), "The cluster for Marisol is overloaded, sorry."
    retried = simulate(error(503, said, x_request_id="req_91abc"), chat.answer("Hi"), request=ask("Marisol")).turn
    retried.report.id = "7c9d9390b74eb8a4"
    for turn in (simulate(error(400, "No.")).turn, retried, simulate(error(401, "Bad key.")).turn):
        observer.closed(turn)
    found = status.incidents(observer, pasted.format(id=retried.report.id, ID=retried.report.id.upper()))
    assert [one["request_id"] for one in found] == [retried.report.id]


WRONG_CALL = stream(chat.opening(), chat.call("no_such_tool", "{}"), chat.ending("tool_calls"))
WITH_A_TOOL = ask(tools=[{"type": "function", "function": {"name": "ls", "parameters": {"type": "object"}}}])


@pytest.mark.parametrize(
    ("reply", "flaw"), [(stream(chat.opening(), chat.ending()), "empty_reply"), (WRONG_CALL, "broken_tool_call")]
)
def test_an_answer_that_cannot_be_used_is_neither_whole_nor_mended(reply, flaw):
    observer, result = Observer(Memory()), simulate(reply, request=WITH_A_TOOL)
    assert result.error is None
    observer.closed(result.turn)
    page = status.overview(observer)
    assert (page["turns"], page["failures"]) == ({"unusable": 1}, {flaw: 1})
    assert not {"retried", "tool call corrected by the model"} & page["repairs"].keys()
    assert (page["incidents"][0]["verdict"], page["incidents"][0]["advice"]) == ("unusable", ADVICE[flaw])


def test_a_loop_in_observe_mode_says_what_guarding_would_do_and_claims_nothing():
    observer = Observer(Memory())
    observer.closed(simulate(chat.answer("Here it is. " + "and on and on " * 3000, 64), mode="observe").turn)
    page = status.overview(observer)
    assert page["incidents"][0]["done"] == ["would end the reply with an error"]
    assert "stopped" not in log.story(page["incidents"][0])
    assert page["observed"][0]["would_try"] == {"end the reply with an error": 1}


def test_a_refusal_is_recent_for_a_minute(monkeypatch):
    (observer := Observer(Memory())).refused("0" * 16, 401, "access_token_required", "No token.")
    assert status.overview(observer)["recent_refusals"] == ["access_token_required"]
    later = time.time() + 61
    monkeypatch.setattr("time.time", lambda: later)
    assert status.overview(observer)["recent_refusals"] == []


async def test_a_bug_in_the_observer_costs_the_client_nothing(provider, http, start_proxy, monkeypatch):
    monkeypatch.setattr("streamward.observe.observer.account", lambda turn: 1 / 0)
    provider.play(error(503, "Overloaded."), chat.answer("Hi"))
    server = await start_proxy()
    async with http.post(f"{server.base_url}/chat/completions", json=ask()) as response:
        assert (await response.read()).endswith(b"data: [DONE]\n\n")
    assert server.observer.tally.guard_faults["observer"] == 1


def test_neither_repairs_nor_one_clients_mistakes_push_a_failure_out():
    observer, failed = Observer(Memory()), simulate(error(503, "Overloaded.")).turn
    failed.report.id = "the-failure"
    observer.closed(failed)
    others = [(chat.answer("<think>Hm.</think>Hi"),), (error(429, "Slow."), chat.answer("Hi")), (error(400, "No."),)]
    for replies in [*others, (error(401, "Bad key."),)]:
        turn = simulate(*replies).turn
        for _ in range(ROOMS["failure"].kept):
            observer.closed(turn)
    assert observer.find("the-failure")["error"] == "overloaded"
    assert observer.incidents.newest_first()[-1]["request_id"] == "the-failure"
    assert [one["request_id"] for one in observer.incidents.search("failure")] == ["the-failure"]


def test_a_clean_turn_is_remembered_without_the_whole_of_a_huge_model_name():
    observer, name = Observer(Memory()), "m" * 100_000
    turn = simulate(chat.answer("Hi"), request=ask(model=name)).turn
    holders = sys.getrefcount(turn.report.model), sys.getrefcount(turn.report)
    observer.closed(turn)
    assert (sys.getrefcount(turn.report.model), sys.getrefcount(turn.report)) == holders
    assert observer.find(turn.report.id)["model"] == "m" * 99 + "…"


def test_a_mend_says_what_was_changed_and_why():
    call = {"id": "c1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
    request = ask(messages=[{"role": "assistant", "tool_calls": [call]}, {"role": "user", "content": "Go on"}])
    refusal = error(400, "An assistant message with 'tool_calls' must be followed by tool messages.")
    memory = Memory()
    first = account(simulate(refusal, chat.answer("Hi"), request=request, memory=memory).turn)
    later = account(simulate(chat.answer("Hi"), request=request, memory=memory).turn)
    assert "paired tool calls with results: rule call-without-result" in log.story(first)
    assert "paired tool calls with results: an earlier turn was refused for it" in log.story(later)
    assert first["advice"] == ADVICE["mend"]
    unmended = account(simulate(refusal, request=request, retry={"total": 1}).turn)
    assert "`retry.total`" in unmended["gave_up_because"] and "`retry.total`" in unmended["advice"]


@pytest.mark.parametrize(
    ("replies", "advice"),
    [
        ([None], "connect"),
        ([stream(chat.opening(), RESET)], "transport"),
        ([error(503, "Overloaded."), chat.answer("Hi")], "whole"),
    ],
)
def test_the_advice_follows_the_cause(replies, advice):
    assert account(simulate(*replies).turn)["advice"] == ADVICE[advice]


NO_CREDIT = error(400, "Your credit balance is too low to access the API. Go to Plans & Billing to purchase credits.")


def test_with_a_spare_the_advice_names_each_target_that_needs_something():
    def advice(*replies):
        upstreams = {"main": "https://main.example/v1", "spare": "https://spare.example/v1"}
        return account(simulate(*replies, upstreams=upstreams, retry={"attempts": 1}).turn)["advice"]

    overloaded, too_long = error(503, "Overloaded."), error(400, "Too long.", "context_length_exceeded")
    assert advice(overloaded, chat.answer("Hi")) == ADVICE["whole"]
    assert advice(NO_CREDIT, chat.answer("Hi")) == f"For `main`: {ADVICE['billing']}"
    both = f"For `main`: The provider is short of capacity. For `spare`: {ADVICE['context_overflow']}"
    assert advice(overloaded, too_long) == both


def test_a_turn_that_starts_on_the_spare_says_so():
    upstreams = {"main": "https://main.example/v1", "spare": "https://spare.example/v1"}
    shared = {"config": config_of(upstreams=upstreams), "memory": Memory()}
    stalled = simulate(stream(HANG), chat.answer("Hi"), **shared)
    later = simulate(chat.answer("Hi"), start=stalled.now, **shared)
    assert account(stalled.turn)["done"] == ["failed over", "raced a stall"]
    assert (later.upstreams, account(later.turn)["done"]) == (
        ["spare"],
        ["failed over", "the first target was not tried"],
    )


@pytest.mark.parametrize(
    ("pasted", "verdicts"),
    [
        ('API Error: 400 {"type":"error","error":{"message":"Your credit balance is too low to acc…', ["failed"]),
        ("API Error: Request timed out.", ["unanswered"]),
        ("httpx.ReadTimeout", ["unanswered"]),
        ("API Error: 400 Your prompt is too long for the API.", []),
    ],
)
def test_a_paste_that_is_cut_short_or_in_the_clients_own_words_finds_its_turn(pasted, verdicts):
    observer = Observer(Memory())
    observer.closed(simulate(NO_CREDIT).turn)
    observer.closed(simulate(stream(HANG), leaves_at=5).turn)
    assert [one["verdict"] for one in observer.incidents.search(pasted)] == verdicts


def test_every_error_class_has_advice():
    assert set(ErrorClass) <= ADVICE.keys()


def test_spaces_of_any_script_are_shown_and_controls_are_not():
    assert printable("通义\u3000千问\u00a0\u202e\n\u2028") == "通义\u3000千问\u00a0\ufffd\ufffd\ufffd"
