"""The class of an error: every code that the SDKs list, and wordings that could mislead."""

import json
from typing import get_args

import pytest
from anthropic.types.shared import ErrorType
from openai.types.beta.session_turn_error import SessionTurnError
from openai.types.responses import ResponseError

from streamward.config.load import builtin_rules
from streamward.demo.script import error, stream
from streamward.guards.errors import classify, is_opaque
from streamward.wire.failure import from_http, told
from support.simulation import chat, simulate

RETRYABLE = {"rate_limit", "overloaded", "server_error", "transport", "timeout"}
SDK_CODES = sorted(
    {*get_args(ErrorType)}.union(
        *(get_args(m.model_fields["code"].annotation) for m in (ResponseError, SessionTurnError))
    )
)


def in_stream(**error):
    return classify(told({"error": {"message": "Sorry."} | error}), builtin_rules())


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (429, "Too many tokens per day, please wait before trying again.", "rate_limit"),
        (429, "Tokens per minute limit exceeded - too many tokens processed.", "rate_limit"),
        (429, "Your key has an invalid model allowance for this hour.", "rate_limit"),
        (429, "The engine is currently overloaded.", "overloaded"),
        (429, "Your team has used all available credits.", "billing"),
        (400, "You have reached your specified API usage limits.", "billing"),
        (400, "Please reduce the length of the messages or completion.", "context_overflow"),
        (400, "prompt token count of 140000 exceeds the limit of 128000", "context_overflow"),
        (400, "Over the maximum context length. Input: {'stream': True}", "context_overflow"),
        (400, "max_tokens must be at most 8192, which is less than the context_window", "bad_request"),
        (400, "The search context size must be low, medium or high.", "bad_request"),
        (400, "Tool 'grep' not found for model 'm'.", "bad_request"),
        (400, "The overloaded function got arguments of the wrong type.", "bad_request"),
        (500, "context deadline exceeded", "server_error"),
        (500, "The server could not parse invalid model output.", "server_error"),
        (500, "error loading model: tensor is missing", "server_error"),
        (503, "Loading model", "overloaded"),
    ],
)
def test_an_error_gets_the_class_of_what_it_means(status, message, kind):
    failure = from_http(status, {}, json.dumps({"error": {"message": message}}).encode())
    assert classify(failure, builtin_rules()).kind == kind


@pytest.mark.parametrize("code", SDK_CODES)
def test_every_code_that_the_sdks_list_has_a_rule(code):
    failure = in_stream(code=code)
    assert failure.recognised
    if "policy" in code:
        assert (failure.kind, failure.final) == ("content_policy", True)
    if any(word in code for word in ("spend", "budget", "usage", "credit", "billing", "residency")):
        assert failure.kind not in RETRYABLE


@pytest.mark.parametrize(
    "error",
    [{"type": "api_error"}, {"code": "server_error"}, {"code": 502}, {"code": 429}, {"message": "Request timed out"}],
)
def test_an_ordinary_fault_in_a_stream_is_recognised_as_retryable(error):
    failure = in_stream(**error)
    assert failure.recognised and failure.kind in RETRYABLE and not failure.final


def test_an_unknown_code_in_a_stream_is_not_recognised():
    assert not in_stream(code="chem_review_required", message="Something went wrong.").recognised


def test_a_500_that_only_says_server_error_is_still_probed():
    said = {"type": "server_error", "message": "Internal server error", "code": 500}
    assert is_opaque(classify(from_http(500, {}, json.dumps({"error": said}).encode()), builtin_rules()))
    assert is_opaque(in_stream(**said))


@pytest.mark.parametrize(
    "reply",
    [
        error(500, "image input is not supported - hint: you may need to provide the mmproj"),
        error(500, "Cannot use both json_schema and grammar"),
        error(429, "Limit reached.", "organization_spend_limit_exceeded"),
        error(429, "Your project has exceeded its monthly spending cap.", "RESOURCE_EXHAUSTED"),
        error(503, "Blocked.", "bio_policy"),
    ],
)
def test_an_error_that_no_retry_can_mend_is_sent_once_whatever_its_status(reply):
    result = simulate(reply)
    assert (len(result.requests), result.status, result.headers["x-should-retry"]) == (1, reply.status, "false")


def test_geminis_malformed_call_is_tried_again_and_its_filter_is_not():
    def ending(reason):
        return simulate(stream(chat.opening(), chat.ending(reason)), chat.answer("Four."))

    assert ending("function_call_filter: MALFORMED_FUNCTION_CALL").text == "Four."
    filtered = ending("content_filter: PROHIBITED_CONTENT")
    assert (filtered.finishes, len(filtered.requests)) == (["content_filter"], 1)


@pytest.mark.parametrize("code", ["cyber_policy", "misalignment_policy_violation", "data_residency_mismatch"])
@pytest.mark.parametrize("before", ["", "Half an answer, and "])
def test_a_safety_stop_reaches_the_client_whole_and_no_spare_is_asked(code, before):
    said = {"message": "Stopped.", "code": code, "misalignment": {"error_type": "other"}}
    reply = stream(chat.opening(), chat.text(before), chat.chunk(choices=[], error=said))
    result = simulate(reply, upstreams={"main": "https://a.example/v1", "spare": "https://b.example/v1"})
    assert result.upstreams == ["main"] and said.items() <= result.error.items()


def test_anthropics_spend_limit_is_told_from_the_rate_limit_whose_type_it_has():
    assert in_stream(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}).kind == "billing"
