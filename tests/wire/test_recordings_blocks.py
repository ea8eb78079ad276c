"""Recorded Responses and Messages streams. They are read from beside the checkout, and skipped without it."""

import json
import random

import anthropic
import openai
import pytest

from streamward.demo.script import RESET, body, stream
from streamward.wire.messages import MESSAGES
from streamward.wire.responses import RESPONSES
from support.sdk_users import QUESTION, USERS
from support.simulation import SHARED, payloads, scattered, simulate

FILES = [file for name in ("responses", "messages") for file in sorted((SHARED / "recordings" / name).glob("*.sse"))]
pytestmark = pytest.mark.skipif(not FILES, reason="the recordings are not here")
each = pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")

FAILED = "openai-error-1"
# The SDK's helper refuses these with no proxy at all: for a missing opening event, changing ids or a wrong index.
REFUSED_BY_THE_SDK = {
    "openai-background-mode-starting-after",
    "copilot-github-id-rotation-1",
    "openrouter-raw-cot",
    "openai-client-tool-search-1",
    "bedrock-openai-gpt-oss-20b-text",
}


def setting(file, **fields):
    if file.parent.name == "responses":
        return {"dialect": RESPONSES, "request": {"model": "m", "input": "Hello", "stream": True} | fields}
    return {"dialect": MESSAGES, "request": {"model": "m", "messages": [QUESTION], "stream": True} | fields}


def answer_in(events):
    responses = [event["delta"] for event in events if event["type"] == "response.output_text.delta"]
    messages = [event["delta"].get("text", "") for event in events if event["type"] == "content_block_delta"]
    return "".join(responses + messages)


@each
def test_a_healthy_stream_arrives_byte_for_byte_from_one_request(file):
    data = file.read_bytes()
    for seed, most in enumerate([60, 900, 200_000]):
        result = simulate(stream(scattered(data, random.Random(seed), most)), **setting(file))
        assert len(result.requests) == 1
        if file.stem == FAILED:
            assert (result.status, result.error["code"]) == (429, "insufficient_quota")
        else:
            assert result.wire == data


@each
def test_a_stream_folded_into_a_body_and_streamed_again_says_the_same(file):
    if file.stem == FAILED:
        pytest.skip("it has no reply")
    folded = json.loads(simulate(stream(file.read_bytes()), **setting(file, stream=False)).wire)
    del folded["streamward"]
    assert simulate(body(folded), **setting(file, stream=False)).wire == body(folded).steps[0]
    streamed_again = simulate(body(folded), **setting(file))
    assert answer_in(streamed_again.events) == answer_in(payloads(file.read_bytes()))
    again = json.loads(simulate(stream(streamed_again.wire), **setting(file, stream=False)).wire)
    assert again.get("content", again.get("output")) == folded.get("content", folded.get("output"))


@pytest.mark.parametrize("dialect", ["responses", "messages"])
async def test_a_cut_stream_ends_whole_or_in_an_error_that_the_sdk_raises(provider, start_proxy, stack, dialect):
    user, rng = USERS[dialect](await start_proxy(retry={"backoff": 0})), random.Random(3)
    client = await stack.enter_async_context(user.client)
    outcomes = {"whole": 0, "error": 0}
    for file in (file for file in FILES if file.parent.name == dialect and file.stem not in REFUSED_BY_THE_SDK):
        data = file.read_bytes()
        events, answer = data.count(b"\ndata:"), answer_in(payloads(data))
        for cut in rng.sample(range(len(data)), 4 if events < 150 else 1):
            provider.play(stream(data[:cut], RESET), stream(data))
            question, deltas = [QUESTION | {"content": f"{file.stem} {cut}"}], []
            opened = (
                client.responses.stream(model="m", input=question, store=False)
                if dialect == "responses"
                else client.messages.stream(model="m", messages=question, max_tokens=99_999)
            )
            try:
                async with opened as events_seen:
                    async for event in events_seen:
                        deltas += [event.delta] if event.type == "response.output_text.delta" else []
                        deltas += [event.text] if event.type == "text" else []
                    if dialect == "responses":
                        final = event.response.output_text
                    else:
                        message = await events_seen.get_final_message()
                        final = "".join(block.text for block in message.content if block.type == "text")
                        assert message.stop_reason, (file.stem, cut)
            except (openai.APIError, anthropic.APIError):
                assert answer.startswith("".join(deltas)), (file.stem, cut)
                outcomes["error"] += 1
            else:
                assert "".join(deltas) == final == answer, (file.stem, cut)
                outcomes["whole"] += 1
    assert outcomes["whole"] > outcomes["error"] > 0
