"""Chat replies that are healthy, though their content is not the usual string."""

import json

import pytest

from streamward.demo.script import body, stream
from support.simulation import ask, chat, simulate

VALUES = [{"city": "Oslo"}, {}, ["a", "b"], [{"city": "Oslo"}], 0, 7, False]


@pytest.mark.parametrize("value", VALUES, ids=json.dumps)
def test_structured_output_that_comes_already_parsed_passes_untouched(value):
    reply = body(chat.completion(value) | {"usage": None})
    result = simulate(reply, request=ask(stream=False, response_format={"type": "json_object"}))
    assert (result.wire, len(result.requests)) == (reply.steps[0], 1)


@pytest.mark.parametrize("value", VALUES, ids=json.dumps)
def test_such_content_survives_the_rewriting_of_its_event(value):
    result = simulate(stream(chat.opening(), chat.chunk({"content": value}, "sensitive")))
    assert (result.deltas()[-1]["content"], result.finishes) == (value, ["content_filter"])


def test_a_heartbeat_before_the_provider_has_named_the_reply_is_a_valid_chunk():
    first = simulate(stream(20.0, chat.answer("Late.").steps)).events[0]
    assert (first["object"], first["id"], first["choices"][0]["delta"]) == ("chat.completion.chunk", "", {})


async def test_that_heartbeat_does_not_cost_the_python_sdk_the_real_id(start_sdk, provider):
    provider.play(stream(0.2, chat.answer("Late.").steps))
    sdk = await start_sdk(timeouts={"hold": 0.02, "heartbeat": 0.03})
    async with sdk.chat.completions.stream(model="m", messages=[]) as reply:
        assert (await reply.get_final_completion()).id == chat.id


def test_a_whole_answer_with_a_safety_error_beside_it_passes_as_it_came():
    stop = {"code": 403, "message": "Output was flagged by the content policy.", "type": "content_policy_violation"}
    reply = body(chat.completion("The tide turns twice a day.") | {"error": stop})
    result = simulate(reply, request=ask(stream=False))
    assert (result.status, result.wire, len(result.requests)) == (200, reply.steps[0], 1)
