"""What is tried after a failure, and which error the client gets. Simulated time."""

import json
from email.utils import formatdate

import pytest

from streamward.demo.script import HANG, RESET, Reply, body, error, stream
from streamward.turn.memory import Memory
from streamward.wire.messages import MESSAGES
from support.simulation import HOSTED, ask, chat, config_of, simulate
from support.tellers import TELLERS, Said

OK = chat.answer("Fine.")
OPAQUE = error(500, "Internal server error")
TWO = {"main": {"url": HOSTED}, "spare": {"url": "https://spare.example/v1", "api_key_env": "SPARE_KEY"}}


def by_form(streamed, whole):
    return lambda request: streamed if request.json.get("stream") else whole


def forms(result):
    return ["stream" if request.json.get("stream") else "probe" for request in result.requests]


@pytest.mark.parametrize(
    ("reply", "upstreams"),
    [
        (error(429, "Rate limit reached"), "main main main spare spare spare"),
        (error(503, "Overloaded"), "main main main spare spare spare"),
        (None, "main main main spare spare spare"),
        (stream(b"data: {broken\n\n"), "main main main spare spare spare"),
        (stream(chat.opening(), HANG), "main spare spare spare main main"),
        (stream(), "main main spare spare"),
        (error(400, "Bad call", "tool_use_failed"), "main main spare spare"),
        (error(403, "Forbidden"), "main spare"),
        (error(429, "No credit", "insufficient_quota"), "main spare"),
        (error(404, "No such model"), "main spare"),
        (error(500, "Error rendering the jinja template"), "main spare"),
        (error(400, "Too long", "context_length_exceeded"), "main"),
        (error(400, "Filtered", "content_filter"), "main"),
        (error(400, "Unknown field"), "main"),
        (error(401, "Wrong key"), "main"),
    ],
)
def test_each_class_of_failure_has_its_own_course(reply, upstreams):
    assert simulate(reply, upstreams=TWO).upstreams == upstreams.split()


def test_every_target_gets_a_request_however_small_the_total():
    assert simulate(None, upstreams=TWO, retry={"total": 1}).upstreams == ["main", "spare"]
    assert simulate(None, upstreams=TWO, retry={"total": 3}).upstreams == ["main", "main", "spare"]


@pytest.mark.parametrize(("window", "upstreams"), [(8000, ["main"]), (200_000, ["main", "spare"])])
def test_an_overflow_goes_on_only_to_a_larger_window(window, upstreams):
    sized = {"main": TWO["main"] | {"context_window": 8000}, "spare": TWO["spare"] | {"context_window": window}}
    assert simulate(error(400, "Too long", "context_length_exceeded"), OK, upstreams=sized).upstreams == upstreams


def test_backoff_grows_and_is_jittered():
    runs = [[request.at for request in simulate(None).requests] for _ in range(20)]
    assert all(0.25 <= second <= 0.5 and 0.5 <= third - second <= 1 for _, second, third in runs)
    assert len({second for _, second, _ in runs}) > 10


@pytest.mark.parametrize(
    ("headers", "message", "wait"),
    [
        ({"retry_after": "7"}, "Slow down", 7),
        ({"retry_after": "7", "retry_after_ms": "1500"}, "Slow down", 1.5),
        ({"retry_after": formatdate(9, usegmt=True)}, "Slow down", 9),
        ({}, "Please try again in 4.5s.", 4.5),
    ],
)
def test_the_wait_that_the_provider_names_is_kept(headers, message, wait):
    assert wait <= simulate(error(429, message, **headers), OK).requests[1].at <= wait + 0.2


@pytest.mark.parametrize("value", ["soon", "-3", "nan", "inf", "1e999", ""])
def test_a_senseless_retry_after_is_ignored(value):
    assert simulate(error(429, "Slow down", retry_after=value), OK).requests[1].at <= 2


def test_a_long_wait_moves_on_or_is_passed_to_the_client():
    limited = error(429, "Slow down", retry_after="120")
    assert simulate(limited, OK, upstreams=TWO).upstreams == ["main", "spare"]
    alone = simulate(limited)
    assert (alone.status, alone.headers["retry-after"], alone.now) == (429, "120", 0)
    assert alone.error == json.loads(limited.steps[0])["error"]
    assert alone.mark["request_id"] == alone.turn.report.id
    assert "x-should-retry" not in alone.headers


def test_a_failure_that_cannot_pass_tells_the_client_not_to_retry():
    assert simulate(error(500, "Context size has been exceeded.")).headers["x-should-retry"] == "false"


def test_a_clients_own_retries_do_not_multiply_the_proxys():
    memory, busy = Memory(), error(503, "Overloaded")
    counts = [len(simulate(busy, memory=memory, start=start).requests) for start in (0, 5, 10, 200)]
    assert counts == [3, 1, 1, 3]
    assert len(simulate(busy, memory=memory, start=205, request=ask("Another")).requests) == 3


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        (None, error(429, "Slow down"), 429),
        (error(429, "Slow down"), error(401, "The spare's key is wrong"), 429),
        (error(503, "Overloaded"), error(404, "The route's model is unknown"), 503),
        (error(503, "Overloaded"), error(400, "Too long", "context_length_exceeded"), 503),
        (error(402, "No credit"), None, 402),
    ],
)
def test_the_most_telling_error_is_the_one_told(first, second, status):
    assert simulate(first, second, upstreams=TWO, retry={"attempts": 1}).status == status


def test_a_target_that_keeps_failing_is_skipped_and_then_tried_by_one_request():
    memory, config = Memory(), config_of(upstreams=TWO)

    def route(start, *replies):
        return simulate(*replies, config=config, memory=memory, start=start, request=ask(str(start))).upstreams

    assert route(0, None, None, None, OK) == ["main"] * 3 + ["spare"]
    assert route(5, None, None, OK) == ["main", "main", "spare"]
    assert route(10, OK) == ["spare"]
    assert route(40, None, OK) == ["main", "spare"]
    assert route(41, OK) == ["spare"]
    assert route(42, error(402, "No credit"), None)[:2] == ["spare", "main"]
    assert route(100, OK) == route(101, OK) == ["main"]


def test_one_callers_4xx_never_marks_a_target_as_failing():
    memory = Memory()
    for turn in range(10):
        simulate(error(429, "Slow down"), upstreams=TWO, memory=memory, request=ask(str(turn)))
    assert simulate(OK, upstreams=TWO, memory=memory).upstreams == ["main"]


def test_an_opaque_500_is_retried_once_and_then_probed_without_streaming():
    request = ask(stream_options={"include_usage": True}, seed=4)
    result = simulate(by_form(OPAQUE, error(400, "Tools need no effort")), request=request)
    assert forms(result) == ["stream", "stream", "probe"]
    assert result.requests[2].json == {"model": "m", "messages": request["messages"], "seed": 4}
    assert (result.status, result.error["message"]) == (400, "Tools need no effort")


@pytest.mark.parametrize(
    "reply",
    [error(408, "Slow"), error(429, "Slow down"), error(400, "Stream must be set to true"), error(502, "No"), None],
)
def test_a_probe_that_explains_nothing_keeps_the_first_error(reply):
    result = simulate(by_form(OPAQUE, reply))
    assert (result.status, result.error["message"], len(result.requests)) == (500, "Internal server error", 3)


def test_the_probe_is_throttled_for_each_model_and_nothing_is_remembered():
    memory, reply = Memory(), by_form(OPAQUE, body(chat.completion("Whole.")))

    def probed(start, model):
        result = simulate(reply, memory=memory, start=start, request=ask(str(start), model=model))
        assert forms(result)[0] == "stream"
        return "probe" in forms(result)

    assert [probed(0, "a"), probed(30, "a"), probed(31, "b"), probed(62, "a")] == [True, False, True, True]


def test_an_error_that_a_rule_knows_is_not_probed():
    assert forms(simulate(error(500, "The server is overloaded"))) == ["stream"] * 3


def test_with_one_attempt_the_probe_follows_at_once():
    assert forms(simulate(OPAQUE, retry={"attempts": 1})) == ["stream", "probe"]


def test_a_probe_is_not_raced_but_a_limit_that_the_user_sets_bounds_it():
    slow = Reply([json.dumps(chat.completion("Worth the wait.")).encode()], delay=300)
    patient, bounded = simulate(by_form(OPAQUE, slow)), simulate(by_form(OPAQUE, slow), timeouts={"first_output": 5})
    assert (patient.text, len(patient.requests)) == ("Worth the wait.", 3)
    assert (bounded.status, round(bounded.now - bounded.requests[2].at)) == (500, 5)


def test_a_second_empty_reply_with_a_finish_is_delivered_and_marked():
    empty = stream(chat.opening(), chat.chunk(finish="stop"), chat.usage(9, 0), chat.ending()[1])
    result = simulate(empty)
    assert (len(result.requests), result.finishes) == (2, ["stop"])
    assert "empty" in result.mark["repairs"]


def test_a_guard_that_throws_steps_aside(monkeypatch):
    def throw(self, text):
        raise RuntimeError

    monkeypatch.setattr("streamward.guards.repetition.detector.LoopDetector.feed", throw)
    reply = chat.answer("Still here, all of it.")
    reply.breaks_a_guard = True
    result = simulate(reply)
    assert result.wire == b"".join(reply.steps)
    assert [guard for guard, _ in result.turn.report.guard_faults] == ["repetition"]


def test_running_usage_is_added_only_for_a_client_that_asks():
    options = {"include_usage": True, "continuous_usage_stats": True}
    reply = stream(chat.opening(), b"".join(chat.text("word " * 20, 5)), chat.chunk(finish="stop"), chat.usage(7, 31))
    refusal = error(400, "Unknown parameter: 'stream_options.continuous_usage_stats'.")
    result = simulate(refusal, reply, request=ask(stream_options=options))
    assert result.requests[1].json["stream_options"] == {"include_usage": True}
    counts = [event["usage"]["completion_tokens"] for event in result.events[1:]]
    assert counts == sorted(counts)
    assert (len(set(counts)), counts[-1]) == (21, 31)
    assert sum("usage" in event for event in simulate(reply).events) == 1


def test_a_clients_retries_do_not_multiply_however_slow_the_failure():
    memory, slow, start, total = Memory(), error(524, "A timeout occurred"), 0, 0
    slow.delay = 100
    for _ in range(3):
        result = simulate(slow, memory=memory, start=start)
        start, total = result.now + 1, total + len(result.requests)
    assert total <= 5


def test_an_earlier_refusal_does_not_turn_off_the_retry_of_a_rate_limit():
    memory = Memory()
    simulate(error(400, "Unknown field"), memory=memory)
    assert simulate(error(429, "Slow down"), OK, memory=memory, start=1).text == "Fine."


def test_a_spares_refusal_does_not_end_a_failover():
    three = TWO | {"third": TWO["spare"]}
    replies = error(503, "Overloaded"), error(400, "Unknown field")
    assert simulate(*replies, OK, upstreams=three, retry={"attempts": 1}).upstreams == ["main", "spare", "third"]
    assert simulate(*replies, upstreams=three, retry={"attempts": 1}).status == 503


def test_requests_whose_content_brings_on_a_500_do_not_turn_others_away_from_the_target():
    memory, config = Memory(), config_of(upstreams=TWO)
    for content in "aabb":
        simulate(OPAQUE, config=config, memory=memory, request=ask(content))
    assert simulate(OK, config=config, memory=memory).upstreams == ["main"]


def test_a_healthy_spare_comes_before_a_probe():
    result = simulate(OPAQUE, OPAQUE, OPAQUE, OK, upstreams=TWO)
    assert (forms(result), result.upstreams[-1]) == (["stream"] * 4, "spare")


def test_a_close_after_a_long_silence_is_a_timeout_and_moves_on():
    result = simulate(stream(chat.opening(), 120), OK, upstreams=TWO, race="off")
    assert (result.upstreams, result.mark["reason"]) == (["main", "spare"], "timeout")


@pytest.mark.parametrize("said", ["", "It is made by mixing these two together, and then"])
@pytest.mark.parametrize("code", ["content_filter", "cyber_policy", "bio_policy"])
def test_a_safety_stop_is_never_retried_resumed_or_failed_over(said, code):
    stop = chat.chunk(choices=[], error={"code": code, "message": "Stopped.", "category": "kept"})
    result = simulate(stream(chat.opening(), chat.text(said), stop), OK, upstreams=TWO)
    assert (len(result.requests), result.error["code"], result.error["category"]) == (1, code, "kept")


def test_an_unknown_code_in_mid_answer_is_no_reason_to_resume():
    stop = chat.chunk(choices=[], error={"code": "some_new_policy", "message": "Stopped."})
    result = simulate(stream(chat.opening(), chat.text("It is made by mixing these two"), stop), OK)
    assert (len(result.requests), result.error["code"]) == (1, "some_new_policy")


@pytest.mark.parametrize("name", ["connect", "seam", "misfit", "streaming-required"])
def test_a_rules_name_steers_nothing(tmp_path, name):
    (rules := tmp_path / "rules.yaml").write_text(f"errors: [{{name: {name}, class: server_error, words: [kaput]}}]")
    request = {"model": "m", "max_tokens": 9, "messages": ask()["messages"], "mcp_servers": [{"name": "x"}]}
    result = simulate(error(500, "kaput"), dialect=MESSAGES, request=request, rules=[str(rules)])
    assert (len(result.requests), result.status) == (1, 500)


@pytest.mark.parametrize("total", [2, 3, 4, 5])
def test_the_total_is_never_exceeded(total):
    cut = stream(chat.opening(), chat.text("The answer begins like this, and"), RESET)
    for second in (cut, error(400, "No prefill"), stream(chat.opening(), HANG)):
        result = simulate(cut, second, retry={"total": total}, honours_prefill=True)
        assert len(result.requests) + len(result.proofs) <= total


@pytest.mark.parametrize(
    ("fields", "finish", "requests"),
    [
        ({}, "stop", 2),
        ({"max_tokens": 0}, "stop", 1),
        ({"prompt_cache_options": {"prewarm": True}}, "stop", 1),
        ({}, "length", 1),
        ({}, "content_filter", 1),
    ],
)
def test_an_empty_reply_gets_one_more_try_unless_it_was_asked_for(fields, finish, requests):
    assert len(simulate(stream(chat.opening(), chat.ending(finish)), request=ask(**fields)).requests) == requests


def test_a_silence_that_the_model_chose_is_healthy():
    reply = stream(chat.opening(), chat.chunk(finish="stop"), chat.usage(9, 1), chat.ending()[1])
    assert simulate(reply).wire == b"".join(reply.steps)


def test_reasoning_with_no_answer_gets_one_more_try_unless_a_stop_sequence_may_have_ended_it():
    thought = stream(chat.opening(), chat.reasoning("Let me see."), chat.ending())
    result = simulate(thought, OK)
    assert (result.reasoning, result.text, result.finishes) == ("Let me see.", "Fine.", ["stop"])
    twice = simulate(thought)
    assert (len(twice.requests), twice.reasoning, twice.finishes) == (2, "Let me see.", ["stop"])
    assert simulate(thought, request=ask(stop=["."])).wire == b"".join(thought.steps)


def test_when_every_target_hides_its_error_the_first_is_probed():
    result = simulate(by_form(OPAQUE, error(400, "Tools need no effort")), upstreams=TWO)
    assert (result.upstreams[-1], forms(result)[-1], result.status) == ("main", "probe", 400)


@pytest.mark.parametrize(("kind", "resumed"), [("api_error", True), ("some_new_policy_error", False)])
def test_an_unknown_type_of_error_in_a_message_is_no_reason_to_resume(kind, resumed):
    teller = TELLERS["messages"]
    cut = stream(teller.events(Said("It is made by mixing these two things"))[:8], teller.error_event("Stopped.", kind))
    assert (len(simulate(cut, dialect=MESSAGES, request=ask(max_tokens=999)).requests) > 1) == resumed


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_stream_that_is_cut_in_a_fields_name_has_not_told_an_error(newline):
    opening = b"retry: 9\nid: 1\nevent: message\n" + chat.opening()
    sent = (b"\xef\xbb\xbf" + opening * 2).replace(b"\n", newline)
    for cut in range(1, len(sent)):
        result = simulate(stream(TELLERS["chat"].error_event("The real error", "server_error")), stream(sent[:cut]))
        assert result.error["message"] == "The real error", sent[:cut]


@pytest.mark.parametrize("words", ["no healthy upstream", "database is down", "invalid key\n"])
def test_plain_words_in_place_of_a_stream_are_the_error(words):
    assert simulate(stream(words.encode())).error["message"] == words.strip()


@pytest.mark.parametrize("first_ending", [[RESET], chat.ending()], ids=["cut", "no answer"])
def test_the_error_that_cut_the_answer_is_told_and_not_what_ended_the_reasoning_before(first_ending):
    thinks = stream(chat.opening(), chat.reasoning("Think of the tides."), first_ending)
    fails = stream(
        chat.opening(), chat.text("The tide turns because"), TELLERS["chat"].error_event("Busy", "server_error")
    )
    result = simulate(thinks, fails, chat.answer("Something else."))
    assert (result.text, result.error["message"]) == ("The tide turns because", "Busy")
