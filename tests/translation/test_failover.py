"""Spares, races and resumes across APIs, and the way back to the first vendor."""

import json

import pytest

from streamward.demo.script import HANG, RESET, body, error, stream
from streamward.turn.memory import Memory
from support.models import obedient
from support.simulation import chat, config_of, simulate
from support.tellers import TELLERS, Said
from support.translating import PAIRS, asking, final, gist, next_turn, says, through
from support.wire_tools import DIALECT

ANSWER = "The tide turns twice a day because the Moon pulls harder on the near side of the Earth than on the far side."
CALL = (("ls", '{"path": "a"}'),)
NO_PATH = body(b"404 page not found", 404, content_type="text/plain")
both_ways = pytest.mark.parametrize(("client", "other"), PAIRS)


def cut(api, said, fault=RESET):
    events = TELLERS[api].events(said)
    return stream(
        events[: next(at for at, event in enumerate(events) if b'"hard"' in event or b'"s ha"' in event)], fault
    )


def carries_on(api, **more):
    return lambda request: stream(TELLERS[api].events(Said(obedient(ANSWER, request), id="two", **more)))


@both_ways
def test_a_spare_of_another_api_takes_over_and_is_named(client, other):
    routes = [{"to": ["main", {"upstream": "spare", "model": "small"}]}]
    result = through(
        client, (client, other), error(402, "No credit."), says(other, Said(ANSWER)), settings={"routes": routes}
    )
    reply = final(client, result)
    assert (gist(client, reply).text, reply["model"], result.requests[1].json["model"]) == (ANSWER, "small", "small")
    assert (result.mark["repairs"], result.mark["translated"]) == (["failover"], {"api": other, "model": "small"})


@both_ways
def test_a_healthy_turn_is_not_converted_for_its_spare(client, other):
    events = TELLERS[client].events(Said(ANSWER))
    result = through(client, (client, other), stream(events))
    assert result.wire == b"".join(events) and "conversation" not in vars(result.turn.request)


@both_ways
@pytest.mark.parametrize("starts_translated", [False, True])
@pytest.mark.parametrize("fault", [RESET, HANG])
def test_an_answer_that_dies_in_mid_sentence_is_finished_in_another_api(client, other, starts_translated, fault):
    first, second = (other, client) if starts_translated else (client, other)

    def upstream(request):
        data = request.json
        return "responses" if "input" in data else "messages" if "input_schema" in data["tools"][0] else "chat"

    def script(request):
        if upstream(request) == second:
            return carries_on(second, calls=CALL)(request)
        seen.append(request)
        return cut(first, Said(ANSWER, "Moon."), fault) if len(seen) == 1 else None

    seen = []
    result = through(client, (first, second), script)
    told = gist(client, final(client, result))
    assert (told.text, told.reasoning, told.calls) == (ANSWER, "Moon.", [("ls", {"path": "a"})])
    assert told.ending == "tool_calls" and result.upstreams[-1] == "spare" and "resume" in result.mark["repairs"]


@both_ways
def test_a_silent_target_is_raced_by_one_of_another_api(client, other):
    opening = TELLERS[client].events(Said(ANSWER))[:1]
    result = through(client, (client, other), stream(opening, HANG), says(other, Said(ANSWER, id="two")))
    assert gist(client, final(client, result)).text == ANSWER and "race" in result.mark["repairs"]


@both_ways
def test_the_client_hears_heartbeats_of_its_own_api_while_a_translated_target_is_slow(client, other):
    events = TELLERS[other].events(Said(ANSWER))
    result = through(client, other, stream(events[:1], 28, events[1:]))
    assert gist(client, final(client, result)).text == ANSWER
    assert any(b"data:" in data for at, data in result.writes if at < 20)


@both_ways
def test_reasoning_goes_back_to_the_target_that_wrote_it_and_to_no_other(client, other):
    said = Said("Looking.", "A secret thought.", CALL)
    request = asking(client)
    request = next_turn(client, request, final(client, through(client, other, says(other, said), request=request)))
    again = through(client, other, says(other, Said("Done.")), request=request)
    assert again.requests[0].body.count(b"A secret thought.") == 1 and b"streamward" not in again.requests[0].body
    assert other == "chat" or said.signature.encode() in again.requests[0].body
    assert "left_out" not in again.mark["translated"]
    for api, model in ((client, "m"), (other, "another")):
        elsewhere = through(client, api, says(api, Said("Done.")), request=request | {"model": model})
        sent = elsewhere.requests[0].body
        assert not any(trace in sent for trace in (b"secret", b"sealed", b"streamward")) and b"a.txt" in sent


@pytest.mark.parametrize(("client", "other"), [pair for pair in PAIRS if pair[0] != "chat"])
def test_the_first_vendors_signed_reasoning_stays_with_it(client, other):
    said, request = Said("Looking.", "A secret thought.", CALL), asking(client)
    request = next_turn(client, request, final(client, through(client, client, says(client, said), request=request)))
    result = through(client, (client, other), error(402, "No credit."), says(other, Said("Done.")), request=request)
    assert [b"secret" in sent.body or b"sealed" in sent.body for sent in result.requests] == [True, False]
    assert result.mark["translated"]["left_out"] == ["reasoning"]


@pytest.mark.parametrize("client", ["messages", "responses"])
def test_geminis_signature_on_a_call_comes_back_with_no_state_kept(client):
    signed = b'"extra_content":{"google":{"thought_signature":"c2ln"}},"type":"function"'
    events = [event.replace(b'"type":"function"', signed) for event in TELLERS["chat"].events(Said(calls=CALL))]
    request = next_turn(client, asking(client), final(client, through(client, "chat", stream(events))))
    sent = through(client, "chat", chat.answer("Done."), request=request).requests[0].json
    assert sent["messages"][1]["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "c2ln"}}


def test_a_routers_signed_reasoning_comes_back_in_its_own_form():
    detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    thought = chat.chunk({"reasoning": "Hm.", "reasoning_details": [detail | {"text": "Hm."}]})
    signature = chat.chunk({"reasoning_details": [detail | {"signature": "c2ln"}]})
    reply = stream(thought, signature, chat.call(*CALL[0]), chat.ending("tool_calls"))
    request = next_turn("messages", asking("messages"), final("messages", through("messages", "chat", reply)))
    sent = through("messages", "chat", chat.answer("Done."), request=request).requests[0].json
    assert sent["messages"][1]["reasoning_details"] == [detail | {"text": "Hm.", "signature": "c2ln"}]


@pytest.mark.parametrize("damage", ["!!", "e30", "W10=", "eyJ0aG91Z2h0cyI6IDd9", "é"])
def test_a_damaged_seal_is_dropped(damage):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": f"streamward:seal:{damage}"}
    history = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": [thinking, {"type": "text", "text": "Yes?"}]},
    ]
    request = asking("messages", *history, {"role": "user", "content": "Go."})
    sent = through("messages", "chat", chat.answer("Done."), request=request).requests[0].json
    assert sent["messages"][1] == {"role": "assistant", "content": "Yes?"}


# Targets that cannot be asked

STORED = asking("responses", previous_response_id="resp_1")
SEARCH = asking("messages", tools=[{"type": "web_search_20250305", "name": "web_search"}])


def test_a_target_that_cannot_express_the_request_is_skipped():
    result = through("messages", ("chat", "messages"), says("messages", Said("Found.")), request=SEARCH)
    assert result.upstreams == ["spare"] and gist("messages", final("messages", result)).text == "Found."


@pytest.mark.parametrize(
    ("client", "request_", "cause"), [("responses", STORED, "stored"), ("messages", SEARCH, "web_search")]
)
def test_with_no_target_left_the_error_says_what_and_why(client, request_, cause):
    result = through(client, "chat", chat.answer("No."), request=request_)
    assert (result.status, result.requests) == (400, [])
    assert all(words in result.error["message"] for words in ("Chat API", "`main`", cause))


def test_the_first_vendors_error_stands_when_its_spare_was_skipped():
    result = through("messages", ("messages", "chat"), error(402, "No credit."), request=SEARCH)
    assert (result.status, result.upstreams) == (402, ["main"]) and "web_search" in result.mark["gave_up_because"]


def test_observe_mode_translates_nothing():
    result = through("messages", "chat", NO_PATH, settings={"mode": "observe"})
    assert result.status == 404 and [sent.json for sent in result.requests] == [asking("messages")]


# Finding Chat


def chat_only(reply):
    return lambda request: reply if "stream_options" in request.json else NO_PATH


def undeclared(client, script, **details):
    return simulate(script, request=asking(client), dialect=DIALECT[client], config=config_of(), **details)


@pytest.mark.parametrize("client", ["messages", "responses"])
def test_a_server_that_lacks_the_path_gets_chat_and_that_is_remembered_for_a_while(client):
    memory, script = Memory(), chat_only(chat.answer("Hello."))
    turns = [undeclared(client, script, memory=memory, start=start) for start in (0, 60, 4000)]
    assert [len(turn.requests) for turn in turns] == [2, 1, 2]
    assert {gist(client, final(client, turn)).text for turn in turns} == {"Hello."}
    assert len(undeclared(client, script, memory=memory, start=4001, headers={"x-api-key": "other"}).requests) == 2


def test_a_wrong_url_teaches_nothing():
    memory = Memory()
    assert undeclared("messages", NO_PATH, memory=memory).status == 404
    healthy = undeclared("messages", says("messages", Said("Hi.")), memory=memory)
    assert [sent.json for sent in healthy.requests] == [asking("messages")]


def test_the_error_of_chat_is_told_and_not_the_missing_path():
    result = undeclared("messages", chat_only(error(429, "Slow down.", retry_after="900")))
    assert result.status == 429 and "Slow down." in json.loads(result.wire)["error"]["message"]


def test_a_404_for_a_model_or_from_a_declared_api_starts_no_translation():
    assert len(undeclared("messages", error(404, "model 'm' not found")).requests) == 1
    assert len(through("messages", "messages", NO_PATH).requests) == 1


def test_the_rules_know_what_a_hosted_api_speaks():
    def first_body(url, client):
        return simulate(None, request=asking(client), dialect=DIALECT[client], config=config_of(url)).requests[0].json

    assert "input" in first_body("https://api.openai.com/v1", "messages")
    assert "input_schema" in first_body("https://api.anthropic.com", "responses")["tools"][0]
    assert first_body("https://api.anthropic.com/v1", "chat") == asking("chat")
