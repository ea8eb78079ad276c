"""Recorded requests with their replies. They are read from beside the checkout, and skipped without it.

Every request and every reply goes byte for byte, from one upstream request, except as `EXCEPTIONS` explains.
"""

import json
import random
import re

import pytest

from streamward.demo.script import DONE, Reply
from streamward.wire.dialects import dialect_at
from support.simulation import SHARED, scattered, simulate

FILE = SHARED / "recordings" / "exchanges.jsonl"
ROWS = [json.loads(line) for line in FILE.read_text().splitlines()] if FILE.exists() else []


def repaired(*repairs):
    return lambda result, _: (len(result.requests), result.mark["repairs"]) == (1, list(repairs))


def tried(times):
    return lambda result, _: len(result.requests) == times


#: What the proxy does, why, and to which recordings.
EXCEPTIONS = [
    (
        repaired("think_tags"),
        "The model's reasoning is in the answer, between tags.",
        "Qwen3-4B_thinking/GenSync-Citations-text-markdown.yaml#0",
        "Qwen3-4B_thinking/GenSync-Citations-text-plain.yaml#0",
        "Qwen3-4B_thinking/GenSync-MaxTokens.yaml#0",
        "Qwen3-4B_thinking/GenSync-Seed.yaml#0",
        "Qwen3-4B_thinking/GenSync-Text.yaml#0",
        "sonar-reasoning-pro_thinking/GenStream-Citations-text-markdown.yaml#0",
        "sonar-reasoning-pro_thinking/GenStream-Text.yaml#0",
        "sonar-reasoning-pro_thinking/GenSyncMultiModal-Image-webp-Inline.yaml#0",
    ),
    (
        repaired("tool_call_repaired"),
        "A tool call ends in `stop`, on which some agents end their loop.",
        "Qwen3-4B_thinking/GenSync-Tools-SquareRoot-1.yaml#0",
        "gpt-audio/GenSync-Tools-ToolBias-Canada.yaml#0",
        "gpt-audio/GenSync-Tools-ToolBias-USA.yaml#0",
    ),
    (
        repaired("finish_added", "tool_call_repaired"),
        "The stream has no finish reason, on which the Node SDK's helper throws.",
        "gpt-audio/GenStream-Tools-ToolBias-Canada.yaml#0",
    ),
    (
        repaired("tool_call_repaired"),
        "The call has a blank id, so no result could name it.",
        "test_compatible_api_with_tool_calls_without_id.yaml#0",
    ),
    (
        lambda result, given: (len(result.requests), result.wire) == (1, given + DONE),
        "Perplexity sends no `[DONE]`, without which some clients take the stream for cut.",
        "sonar-pro/GenStream-TopLogprobs.yaml#0",
        "sonar/GenStreamMultiModal-Image-jpg-URL.yaml#0",
    ),
    (
        repaired("json_unwrapped"),
        "The request demands JSON, and the model writes a word before it.",
        "Qwen3-ASR-0.6B-Q8_0.gguf/GenStream-JSON.yaml#0",
    ),
    (
        repaired("tool_call_mismatch"),
        "A number holds debris of the model's template. The call goes on as it came, and the reply is marked.",
        "qwen3.5-397b-a17b_thinking/GenSync-Tools-SquareRoot-1.yaml#0",
    ),
    (
        tried(2),
        "The model made a broken call, or none where one was required. It gets one more try.",
        "DeepSeek-V4-Pro_thinking/GenStream-Tools-ToolBias-Canada.yaml#0",
        "deepseek-v4-pro_thinking/GenSync-Tools-ToolBias-Canada.yaml#0",
        "test_groq/test_tool_use_failed_error_with_text.yaml#0",
    ),
    (
        lambda result, _: len(result.requests) <= 4 and (result.status, result.mark["repairs"]) == (400, ["mend"]),
        "A refusal with a mend or a plainer form. The recording refuses those too, so the client gets its error.",
        "Intl/Scoreboard/qwen3.8-max_thinking/GenSync-Tools-SquareRoot-1.yaml#0",
        "US/Scoreboard/qwen3.8-max_thinking/GenStream-Tools-SquareRoot-1.yaml#0",
        "deepseek-v4-flash_thinking/GenStream-Tools-SquareRoot-1.yaml#0",
        "groq/compound_thinking/GenSync-Tools-SquareRoot-1.yaml#0",
        "openaichat/testdata/TestClient/Scoreboard/gpt-audio/GenSync-Stop.yaml#0",
        "qwen3.5-122b-a10b_thinking/GenSync-Tools-SquareRoot-1.yaml#0",
        "test_anthropic_explicit_effort_xhigh_unsupported_model_errors.yaml#0",
        "test_deepseek_responses_rejects_interleaved_function_calls.yaml#0",
        "test_openai_o1_mini_system_role[developer].yaml#0",
        "test_openai_o1_mini_system_role[system].yaml#0",
        "test_openai_responses_thinking_with_modified_history.yaml#1",
    ),
    (
        tried(3),
        "A 500 that names no cause, or a 200 that is no completion, may pass.",
        "Qwen3-Coder-480B-A35B-Instruct/GenSync-JSONSchema.yaml#0",
        "Llama-3.3-70B-Instruct/GenSync-Tools-SquareRoot-1-any.yaml#0",
        "test_openai/test_text_response.yaml#0",
    ),
]


def replayed(row, rng):
    host = row["host"] if re.fullmatch(r"[a-z0-9.:-]+", row["host"]) else "provider.example"
    pieces = scattered(row["body"].encode(), rng, rng.choice([900, 100_000]))
    reply = Reply(pieces, int(row["status"]), {"content-type": row["content_type"]})
    dialect = dialect_at(row["path"].partition("?")[0])
    # The host only picks the provider's rules: the simulation has no sockets.
    return simulate(reply, request=json.loads(row["request"]), dialect=dialect, url=f"https://{host}/v1")


@pytest.mark.skipif(not ROWS, reason="the recordings are not here")
def test_recorded_exchanges_pass_untouched():
    unexplained, unused = [], {name for _, _, *names in EXCEPTIONS for name in names}
    for number, row in enumerate(ROWS):
        result, given = replayed(row, random.Random(number)), row["body"].encode()
        if result.requests[0].body != json.dumps(json.loads(row["request"])).encode():
            unexplained.append((row["file"], "the request was changed"))
        # An error also gains the `streamward` object, which holds the request id.
        sent = result.wire if result.status == 200 else re.sub(rb',"streamward":\{[^}]*\}', b"", result.wire)
        if (len(result.requests), result.status, sent) == (1, int(row["status"]), given):
            continue
        listed = [(holds, name) for holds, _, *names in EXCEPTIONS for name in names if row["file"].endswith(name)]
        unused -= {name for _, name in listed}
        if not any(holds(result, given) for holds, _ in listed):
            unexplained.append((row["file"], len(result.requests), result.status, result.wire[-200:]))
    assert (unexplained, unused) == ([], set())
