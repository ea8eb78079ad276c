"""A second attempt changes something, and a per-minute rate limit is sat out. In simulated time."""

from dataclasses import replace

import pytest

from streamward.demo.script import HANG, RESET, body, error, stream
from streamward.turn.memory import Memory
from support.simulation import HOSTED, ask, chat, config_of, simulate

OK = chat.answer("Fine.")
TWO = {"main": HOSTED, "spare": "https://spare.example/v1"}
WITH_TOOLS = ask(tools=[{"type": "function", "function": {"name": "note", "parameters": {"type": "object"}}}])
CALL = {"id": "call_1", "type": "function", "function": {"name": "note", "arguments": '{"text": "tests"}'}}
WHOLE_CALL = chat.completion(None)
WHOLE_CALL["choices"][0] |= {"message": {"role": "assistant", "tool_calls": [CALL]}, "finish_reason": "tool_calls"}
PER_MINUTE = error(429, "Request was rejected due to rate limiting. Details: TPM limit reached.")


def failing_with(message):
    return chat.chunk(choices=[], error={"code": 500, "message": message})


def streams(result):
    return [bool(request.json.get("stream")) for request in result.requests]


def only_when_streamed(fault):
    return lambda request: fault if request.json.get("stream") else body(WHOLE_CALL)


@pytest.mark.parametrize(
    ("fault", "forms"),
    [
        (stream(chat.call("note", '{"text": <|"|>tests<|"}'), chat.ending("tool_calls")), [True, False]),
        (stream(chat.reasoning("A note."), failing_with("Failed to parse input at pos 12")), [True, False]),
        (stream(chat.call("note", '{"te'), failing_with("Words that no rule knows, at 12")), [True, True, False]),
        (stream(chat.call("note", '{"te'), RESET), [True, True, False]),
    ],
    ids=["debris", "parse error", "unknown error", "cut at one place"],
)
def test_a_fault_of_the_streaming_parser_is_got_round(fault, forms):
    result = simulate(only_when_streamed(fault), request=WITH_TOOLS)
    assert (streams(result), result.calls) == (forms, [("call_1", "note", '{"text": "tests"}')])


def test_a_models_own_mistake_is_corrected_in_a_stream():
    flawed = stream(chat.call("note", "{text: tests}"), chat.ending("tool_calls"))
    assert streams(simulate(flawed, request=WITH_TOOLS)) == [True, True]


@pytest.mark.parametrize("unstreamed", [error(400, "Stream must be set to true"), stream(HANG)])
def test_an_unstreamed_attempt_that_fails_leaves_the_first_error_standing(unstreamed):
    fault = stream(chat.call("note", '{"te'), failing_with("The engine fell over"))
    result = simulate(fault, fault, unstreamed, request=WITH_TOOLS)
    assert (result.error["message"], len(result.requests)) == ("The engine fell over", 3)
    assert result.now < 610


def test_a_failure_that_is_paid_for_is_not_bought_a_third_time():
    slow, request = replace(error(500, "The engine fell over at token 17"), delay=30), ask(stream=False)
    assert len(simulate(slow, request=request).requests) == 2
    assert simulate(slow, slow, OK, request=request, upstreams=TWO).upstreams == ["main", "main", "spare"]


def test_cuts_at_different_places_are_chance():
    cuts = [stream(chat.call("note", arguments), RESET) for arguments in ('{"te', '{"text": "t')]
    assert streams(simulate(*cuts, OK, request=WITH_TOOLS)) == [True] * 3


@pytest.mark.parametrize("streamed", [True, False])
def test_a_model_that_answered_in_its_reasoning_is_told_so(streamed):
    def model(request):
        is_told = "reasoning" in request.json["messages"][-1]["content"]
        return OK if is_told else stream(chat.opening(), chat.reasoning("Fine."), chat.ending())

    result = simulate(model, request=ask(stream=streamed))
    assert (result.text, len(result.requests), result.turn.report.outcome) == ("Fine.", 2, "mended")


def limited_until(seconds, refusal=PER_MINUTE):
    return lambda request: refusal if request.at < seconds else OK


def retry_after(seconds):
    return replace(PER_MINUTE, headers=PER_MINUTE.headers | {"retry-after": str(seconds)})


@pytest.mark.parametrize(("lasts", "answered_at"), [(3, 4), (30, 40), (59, 60)])
def test_a_per_minute_limit_is_sat_out(lasts, answered_at):
    result = simulate(limited_until(lasts))
    assert (result.text, result.now) == ("Fine.", answered_at)


@pytest.mark.parametrize("seconds", [31, 60])
def test_a_wait_of_up_to_a_minute_that_the_provider_names_is_kept(seconds):
    result = simulate(limited_until(seconds, retry_after(seconds)))
    assert (result.text, len(result.requests), int(result.now)) == ("Fine.", 2, seconds)


def test_a_per_minute_limit_is_sat_out_when_the_waits_that_it_names_prove_too_short():
    result = simulate(limited_until(50, retry_after(2)))
    assert (result.text, [round(one.at) for one in result.requests]) == ("Fine.", [0, 2, 4, 16, 32, 60])


@pytest.mark.parametrize(
    ("refusal", "options", "at_most"),
    [
        (PER_MINUTE, {}, 60),
        (PER_MINUTE, {"headers": {"X-Stainless-Timeout": "20"}}, 16),
        (PER_MINUTE, {"headers": {"X-Stainless-Timeout": "NOT_GIVEN"}}, 60),
        (PER_MINUTE, {"retry": {"max_wait": 2}}, 7),
        (PER_MINUTE, {"retry": {"attempts": 1}}, 0),
        (retry_after(30), {"headers": {"x-stainless-timeout": "30"}}, 0),
        (retry_after(30), {"retry": {"max_wait": 20}}, 0),
        (retry_after(40), {}, 41),
        (retry_after(61), {}, 0),
        (error(429, "Too many requests today."), {}, 7),
    ],
)
def test_the_wait_ends_in_the_providers_error(refusal, options, at_most):
    result = simulate(refusal, **options)
    assert result.status == 429 and result.now <= at_most


def test_a_spare_comes_before_a_long_wait():
    result = simulate(retry_after(30), OK, upstreams=TWO)
    assert (result.upstreams, result.now) == (["main", "spare"], 0)


def test_other_turns_on_the_key_wait_too_and_other_keys_do_not():
    shared = {"memory": Memory(), "config": config_of()}
    simulate(limited_until(30, retry_after(30)), headers={"Authorization": "one"}, **shared)

    def sent_at(key, **headers):
        return simulate(OK, start=10, headers={"Authorization": key} | headers, request=ask("Hi"), **shared).now

    assert [sent_at("one"), sent_at("two"), sent_at("one", **{"x-stainless-timeout": "5"})] == [30, 10, 10]


def test_a_turn_that_the_limit_may_not_cover_is_sent_at_once():
    shared, large = {"memory": Memory(), "config": config_of()}, "word " * 20_000
    simulate(retry_after(30), request=ask(large, user="a"), leaves_at=1, **shared)

    def sent_at(content, **fields):
        return simulate(OK, start=10, request=ask(content, **{"user": "a"} | fields), leaves_at=10.5, **shared).now

    assert [sent_at("Hi"), sent_at(large, user="b"), sent_at(large, service_tier="priority")] == [10, 10, 10]
    assert sent_at(large + "!") > 10


def test_an_answer_ends_the_wait_unless_it_began_before_the_limit():
    shared = {"memory": Memory(), "config": config_of()}
    simulate(retry_after(30), start=5, leaves_at=6, **shared)
    simulate(stream(7, OK.steps), **shared)
    assert not simulate(OK, start=8, leaves_at=9, **shared).requests
    simulate(OK, start=10, headers={"x-stainless-timeout": "5"}, **shared)
    assert simulate(OK, start=11, **shared).now == 11


def test_a_mend_with_no_request_left_for_it_says_so():
    request = ask(stream_options={"include_usage": True, "continuous_usage_stats": True})
    refusal = error(400, "Unknown parameter: 'stream_options.continuous_usage_stats'.")
    assert "`retry.total`" in simulate(refusal, request=request, retry={"total": 1}).mark["gave_up_because"]
