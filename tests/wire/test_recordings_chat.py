"""Streams and errors that real providers sent. They are read from beside the checkout, and skipped without it."""

import json
import random

import pytest

from streamward.config.load import builtin_rules
from streamward.demo.script import DONE, Reply, stream
from streamward.guards.errors import classify
from streamward.wire.failure import from_http
from support.recorded_chat import FAILED, STREAMS, TAGGED, recorded_text
from support.simulation import SHARED, ask, payloads, scattered, simulate

ERRORS = sorted((SHARED / "recordings" / "errors").glob("*.json"))
pytestmark = pytest.mark.skipif(not STREAMS, reason="the recordings are not here")

CALLS_REPAIRED = {
    "anthropiccompat-anthropic-fallback-tool-call": [("read_file", {"path": "a.txt"})],
    "baseten-glm-5-2-tools-canada": [("best_country", {"country": "Canada"}), ("best_country", {"country": "USA"})],
    "baseten-glm-5-2-tools-sqrt-1": [("square_root", {"number": 132413})],
    "gpustack-qwen3-tools-noargs": [("best_language_to_learn", {})],
    "huggingface-qwen3-4b-tools-sqrt-1": [("square_root", {})],
    "huggingface-qwen3-coder-480b-a35-tools-sqrt-1-any": [("square_root", {})],
    "openai-gpt-audio-tools-sqrt-1": [("square_root", {"number": 132413})],
    "together-deepseek-v4-pro-tools-sqrt-1": [("square_root", {"number": 132413})],
    "together-qwen3-coder-480b-a35-tools-sqrt-1": [("square_root", {"number": 132413})],
}
UNFINISHED = {"snowflake-text", "snowflake-thinking"}
TEXT_AFTER_FINISH = "baseten-deepseek-v4-pro-toplogprobs"


def replayed(file, seed):
    data = file.read_bytes()
    model = next((event["model"] for event in payloads(data) if event.get("model")), "m")
    pieces = scattered(data, random.Random(seed), most=[40, 700, 100_000][seed])
    stop = {"stop": ["is"]} if file.stem.endswith("-stop") else {}  # these were asked for with a stop sequence
    return simulate(stream(pieces), request=ask(model=model, **stop))


def named(names):
    return pytest.mark.parametrize("file", [f for f in STREAMS if f.stem in names], ids=lambda file: file.stem)


HEALTHY = {file.stem for file in STREAMS} - {*FAILED, *CALLS_REPAIRED, *UNFINISHED, *TAGGED, TEXT_AFTER_FINISH}


@named(HEALTHY)
def test_a_healthy_stream_arrives_byte_for_byte_from_one_request(file):
    data = file.read_bytes()
    for seed in range(3):
        result = replayed(file, seed)
        assert result.wire == (data if b"[DONE]" in data[-20:] else data + DONE)
        assert len(result.requests) == 1
        assert result.turn.report.outcome == "clean"


@named(TAGGED)
def test_tagged_reasoning_leaves_the_answer(file):
    thought, closer, answer = recorded_text(file).removeprefix("<think>").partition("</think>")
    if not closer:
        thought, opener, call = thought.partition("<tool_call>")
        answer = opener + call
        if not opener and replayed(file, 0).finishes == ["stop"]:  # never closed, so it was text
            answer = recorded_text(file)
    for seed in range(3):
        result = replayed(file, seed)
        assert (result.reasoning, result.text) == (thought.lstrip("\n"), answer.lstrip())
        assert len(result.finishes) == len(result.requests) == 1


@named(CALLS_REPAIRED)
def test_odd_tool_calls_come_out_as_sdks_expect_them(file):
    for seed in range(3):
        result = replayed(file, seed)
        assert [(name, json.loads(arguments)) for _, name, arguments in result.calls] == CALLS_REPAIRED[file.stem]
        for call_id, _, _ in result.calls:
            assert call_id.encode() in file.read_bytes() or call_id.startswith("call_0123")
        assert set(result.finishes) == {"tool_calls"}


@named(FAILED)
def test_a_failed_stream_ends_in_the_providers_own_error(file):
    status, words, requests = FAILED[file.stem]
    for seed in range(3):
        result = replayed(file, seed)
        assert (result.status, len(result.requests)) == (status, requests)
        assert result.error["message"].startswith(words)
        assert "choices" not in result.events[-1]
        assert (result.text, result.calls) == (recorded_text(file), [])
        assert not result.finishes
        assert b"[DONE]" not in result.wire


@named(UNFINISHED)
def test_a_missing_finish_is_supplied_before_the_usage(file):
    result = replayed(file, 1)
    assert (result.text, result.finishes) == (recorded_text(file), ["stop"])
    assert result.events[-1]["usage"]


@named({TEXT_AFTER_FINISH})
def test_text_after_the_finish_goes_before_it(file):
    result = replayed(file, 1)
    assert sorted(result.wire.split(b"\n\n")) == sorted(file.read_bytes().split(b"\n\n"))
    assert result.wire.index(b'"content":"Hello."') < result.wire.index(b'"finish_reason":"stop"')


CLASS_BY_NAME = {
    "context-length": "context_overflow",
    "auth": "auth",
    "401-html": "auth",
    "forbidden": "auth",
    "rate-limit": "rate_limit",
    "not-found": "model_not_found",
    "payment": "billing",
    "tool-use-failed": "broken_tool_call",
    "bad-request": "bad_request",
    "validation": "bad_request",
    "server": "server_error",
    "502-html": "server_error",
}
# The status says one thing and the words another.
CLASS_BY_WORDING = {
    "cloudflare-400-bad-request": "auth",
    "cloudflare-403-forbidden": "bad_request",
    "ollama-500-server": "format_error",
    "openrouter-400-bad-request-3": "model_not_found",
    "pollinations-500-server": "format_error",
    "xiaomi-400-bad-request": "model_not_found",
}


@pytest.mark.parametrize("file", ERRORS, ids=lambda file: file.stem)
def test_a_recorded_error_gets_its_class_and_reaches_the_client_in_its_own_words(file):
    recorded = json.loads(file.read_text())
    status, headers, body = recorded["status"], recorded["headers"], recorded["body"].encode()
    expected = CLASS_BY_WORDING.get(file.stem) or next(kind for key, kind in CLASS_BY_NAME.items() if key in file.stem)
    assert classify(from_http(status, headers, body), builtin_rules()).kind == expected

    result = simulate(Reply([body], status, headers))
    assert result.status == status
    if result.wire != body:
        assert json.loads(result.wire) == json.loads(body) | {"streamward": result.mark}
