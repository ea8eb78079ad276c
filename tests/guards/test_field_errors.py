"""Errors inside a 200, and statuses that mislead."""

import json

import openai
import pytest

from streamward.demo.script import DONE, HANG, body, error, stream
from support.sdk_calls import QUESTION, TOOLS, both, chat, complete, data, listen, listen_to_failure

OPAQUE = body({"request_id": "r1", "message": "something went wrong", "code": 500}, 500)


def without_mark(response):
    return {key: value for key, value in response.json().items() if key != "streamward"}


def streams_fail_and_probe_gets(reply):
    return lambda request: OPAQUE if request.json.get("stream") else reply


async def test_an_error_frame_before_done_becomes_its_own_status_and_is_not_retried(start_sdk, provider):
    told = {"object": "error", "message": "This model takes no images.", "type": "BadRequestError", "code": 400}
    provider.play(stream(data({"error": told}), DONE))
    heard = await listen_to_failure(await start_sdk())
    assert isinstance(heard.error, openai.BadRequestError)
    assert heard.error.body["message"] == told["message"]
    assert heard.error.response.headers["x-should-retry"] == "false"
    assert len(provider.requests) == 1


@pytest.mark.parametrize("shape", [{"choices": []}, {"finish": "error"}], ids=["no choices", "finish reason"])
class TestAnErrorThatLooksLikeAChunk:
    @pytest.fixture
    def failure(self, shape):
        return chat.chunk(**shape, error={"code": "server_error", "message": "The provider fell over."})

    async def test_is_retried_unseen_when_it_comes_first(self, start_sdk, provider, failure):
        provider.play(stream(chat.opening(), failure, DONE), chat.answer("Second try."))
        heard = await listen(await start_sdk())
        assert (heard.text, heard.joined("role"), heard.finishes) == ("Second try.", "assistant", ["stop"])
        assert heard.mark["attempts"] == 2

    async def test_is_raised_after_the_text_before_it(self, start_sdk, provider, failure):
        provider.play(stream(chat.opening(), chat.text("Half an ans"), failure, DONE))
        heard = await listen_to_failure(await start_sdk(resume="off"))
        assert (heard.text, heard.finishes, heard.error.message) == ("Half an ans", [], "The provider fell over.")

    async def test_lets_no_part_of_a_call_through(self, start_sdk, provider, failure):
        provider.play(stream(chat.opening(), chat.call("write", '{"path": "/ho'), failure, DONE))
        heard = await listen_to_failure(await start_sdk(), tools=TOOLS)
        assert not heard.fragments
        assert "The provider fell over." in heard.error.message


async def test_an_error_in_a_200_body_is_raised_without_streaming_too(start_sdk, provider):
    provider.play(body({"error": {"code": 402, "message": "Top up first."}}))
    with pytest.raises(openai.APIStatusError, match="Top up first") as raised:
        await complete(await start_sdk())
    assert raised.value.status_code == 402


async def test_an_sse_field_named_error_is_an_error(start_sdk, provider):
    told = {"code": 400, "message": "the request exceeds the available context size", "type": "invalid_request_error"}
    provider.play(stream(b"error: %b\n\n" % json.dumps(told).encode(), DONE))
    heard = await listen_to_failure(await start_sdk())
    assert (heard.error.status_code, heard.error.body["message"]) == (400, told["message"])
    assert len(provider.requests) == 1


@pytest.mark.parametrize("ending", [[], [b"\n"], [b"\n\n", HANG]], ids=["eof", "newline", "blank line"])
@pytest.mark.parametrize("wrap", [lambda told: told, lambda told: [told]], ids=["object", "list"])
async def test_bare_json_between_events_is_raised_in_its_own_words(start_sdk, provider, wrap, ending):
    told = {"error": {"code": 429, "message": "Come back later.", "status": "RESOURCE_EXHAUSTED"}}
    provider.play(stream(chat.opening(), chat.text("So far"), json.dumps(wrap(told), indent=2).encode(), ending))
    heard = await listen_to_failure(await start_sdk(resume="off"))
    assert (heard.text, heard.error.message, heard.error.body["code"]) == ("So far", "Come back later.", 429)


@pytest.mark.parametrize("reason", ["network_error", "network-error", "abort", "error", "error_finish"])
async def test_a_finish_reason_that_means_failure_is_retried_or_raised(start_sdk, provider, reason):
    provider.play(stream(chat.opening(), chat.ending(reason)), stream(chat.text("Partly"), chat.ending(reason)))
    heard = await listen_to_failure(await start_sdk(resume="off"))
    assert (heard.text, heard.finishes, len(provider.requests)) == ("Partly", [], 2)
    assert reason in heard.error.message


@pytest.mark.parametrize(("said", "delivered"), [("sensitive", "content_filter"), ("eos_token", "eos_token")])
async def test_a_policy_stop_or_an_unknown_finish_reason_is_no_failure(start_sdk, provider, said, delivered):
    provider.play(stream(chat.opening(), chat.text("Well"), chat.ending(said)))
    heard = await listen(await start_sdk())
    assert (heard.text, heard.finishes, len(provider.requests)) == ("Well", [delivered], 1)


@pytest.mark.parametrize("empty", [stream(), stream(DONE), stream(chat.opening(), chat.usage(36_000, 0), DONE)])
async def test_an_empty_200_is_tried_once_more_and_then_raised(start_sdk, provider, empty):
    provider.play(empty)
    heard = await listen_to_failure(await start_sdk())
    assert (heard.error.status_code, heard.error.code, len(provider.requests)) == (502, "empty_reply", 2)


async def test_a_finished_reply_that_is_empty_twice_is_delivered_marked(start_sdk, provider):
    provider.play(stream(chat.opening(), chat.chunk(finish="stop"), chat.usage(36_000, 0), DONE))
    heard = await listen(await start_sdk())
    assert (heard.text, heard.finishes, len(provider.requests)) == ("", ["stop"], 2)
    assert "empty" in heard.mark["repairs"]


@pytest.mark.parametrize(
    "said", ["Tools cannot be used with reasoning_effort.", "logprobs must be set to true if top_logprobs is used."]
)
async def test_a_probe_finds_the_400_behind_an_opaque_500(start_sdk, provider, said):
    provider.play(streams_fail_and_probe_gets(error(400, said)))
    heard = await listen_to_failure(await start_sdk(), stream_options={"include_usage": True})
    assert (heard.error.status_code, heard.error.body["message"]) == (400, said)
    assert [request.json.get("stream") for request in provider.requests] == [True, True, None]
    assert provider.requests[-1].json == QUESTION


@pytest.mark.parametrize("reply", [body(chat.completion("Found it.")), chat.answer("Found it.")], ids=["json", "sse"])
async def test_a_probe_that_succeeds_is_streamed_and_the_next_request_streams_again(start_sdk, provider, reply):
    provider.play(streams_fail_and_probe_gets(reply))
    sdk = await start_sdk()
    heard = await listen(sdk)
    assert (heard.text, heard.finishes) == ("Found it.", ["stop"])
    provider.play(chat.answer("Well again."))
    assert (await listen(sdk)).text == "Well again."
    assert provider.requests[0].json["stream"] is True


@pytest.mark.parametrize("reply", [error(503, "No."), error(429, "No."), error(400, "Stream must be set to true")])
async def test_a_probe_that_explains_nothing_leaves_the_first_error(start_sdk, provider, reply):
    provider.play(streams_fail_and_probe_gets(reply))
    heard = await listen_to_failure(await start_sdk())
    assert (heard.error.status_code, heard.error.body["message"]) == (500, "something went wrong")


async def test_an_overflow_sent_as_a_500_is_surfaced_at_once(start_sdk, provider, spare):
    provider.play(body({"error": {"code": 500, "message": "Context size has been exceeded."}}, 500))
    sdk = await start_sdk(upstreams=both(provider, spare))
    heard = await listen_to_failure(sdk.with_options(max_retries=2))
    assert heard.error.body["message"] == "Context size has been exceeded."
    assert (len(provider.requests), len(spare.requests)) == (1, 0)


@pytest.mark.parametrize(
    "broke",
    [
        body({"type": "error", "error": {"type": "api_error", "message": "insufficient balance (1008)"}}, 500),
        error(429, "You exceeded your current quota.", "insufficient_quota"),
    ],
)
async def test_an_empty_account_fails_over_without_a_retry(start_sdk, provider, spare, broke):
    provider.play(broke)
    spare.play(chat.answer("From the spare."))
    assert (await listen(await start_sdk(upstreams=both(provider, spare)))).text == "From the spare."
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "passing",
    [
        body({"error": "INSUFFICIENT QUOTA", "message": "You exceeded your current quota of tokens per minute."}, 429),
        error(498, "Flex tier is full."),
        stream(b"event: error\n" + data({"error": {"code": "1302", "message": "并发过高"}})),
        stream(data({"error": "The model is at capacity just now."})),
        error(429, "Too many tokens, please wait before trying again."),
        error(429, "Allocated quota exceeded, please increase your quota limit.", "insufficient_quota"),
        stream(data({"error": {"message": "stream disconnected before completion", "type": "invalid_request_error"}})),
    ],
    ids=["string error", "498", "string code", "capacity", "too many tokens", "quota code", "typed as a mistake"],
)
async def test_a_passing_error_that_looks_permanent_is_retried(start_sdk, provider, passing):
    provider.play(passing, chat.answer("It cleared."))
    sdk = await start_sdk(retry={"max_wait": 1})  # or a limit per minute would be sat out for seconds
    assert (await listen(sdk)).text == "It cleared."


async def test_an_error_whose_message_is_an_object_comes_through_unchanged(start_sdk, provider):
    told = {"object": "error", "message": {"detail": [{"loc": ["body", "seed"], "msg": "Not permitted"}]}}
    provider.play(body(told, 422))
    heard = await listen_to_failure(await start_sdk())
    assert (heard.error.status_code, without_mark(heard.error.response)) == (422, told)
    assert [request.json for request in provider.requests] == [QUESTION | {"stream": True}]


async def test_a_providers_error_keeps_its_fields_and_headers(start_sdk, provider):
    told = b'{ "error": {"message": "prompt is too long: 9 > 8",  "hint": [1, 2]} }'
    provider.play(body(told, 400, x_request_id="req_7"))
    heard = await listen_to_failure(await start_sdk())
    assert (without_mark(heard.error.response), heard.error.request_id) == (json.loads(told), "req_7")


async def test_a_wait_too_long_to_hold_is_passed_to_the_client(start_sdk, provider):
    provider.play(error(429, "Slow down.", retry_after="300"))
    heard = await listen_to_failure(await start_sdk())
    assert (heard.error.response.headers["retry-after"], len(provider.requests)) == ("300", 1)
