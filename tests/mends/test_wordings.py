"""Real providers' words, each with the request that must follow them."""

import io
import json
from base64 import b64decode

import pytest
from PIL import Image

from streamward.demo.script import Reply, body
from streamward.wire.dialects import DIALECT_NAMED
from support import vendors
from support.mending import once, run
from support.simulation import SHARED, simulate
from support.tellers import ChatTeller, Said

HELLO = {"role": "user", "content": "Hello"}
SYSTEM = {"role": "system", "content": "Be brief."}
BRIEF, LONG = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
ENABLED = {"type": "enabled", "budget_tokens": 1024}
USED = {"type": "tool_use", "id": "t", "name": "ls", "input": {}}
CALL = {"id": "c", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
OUT = {"role": "tool", "tool_call_id": "c", "content": "a.py"}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "a.py"}]}


def text(words, mark=None):
    return {"type": "text", "text": words} | ({"cache_control": mark} if mark else {})


def thought(signature, *rest):
    return {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": signature}, *rest]}


def marked(*marks):
    return {"messages": [{"role": "user", "content": [text(str(at), mark) for at, mark in enumerate(marks)]}]}


def param(message, name):
    return {"error": {"message": message, "param": name}}


def asking(dialect, fields):
    return {"model": "m", "input" if dialect == "responses" else "messages": [HELLO]} | fields


#: The dialect, the error, the request's fields, and what they must become.
MENDED = [
    (
        "responses",
        param("Your organization must be verified to generate reasoning summaries.", "reasoning.summary"),
        {"reasoning": {"effort": "high", "summary": "auto"}},
        {"reasoning": {"effort": "high"}},
    ),
    (
        "messages",
        "A maximum of 4 blocks with cache_control may be provided. Found 5.",
        marked(*[BRIEF] * 5),
        marked(BRIEF, None, BRIEF, BRIEF, BRIEF),
    ),
    (
        "messages",
        "messages.0.content.2.cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' block",
        marked(LONG, BRIEF, LONG),
        marked(LONG, BRIEF, BRIEF),
    ),
    ("messages", "messages.0.content.0.cache_control.ttl: Extra inputs are not permitted", marked(LONG), marked(BRIEF)),
    ("chat", 'Invalid JSON payload received. Unknown name "store": Cannot find field.', {"store": False}, {}),
    ("chat", {"message": {"detail": [{"type": "extra_forbidden", "loc": ["body", "store"]}]}}, {"store": False}, {}),
    ("chat", "body.thinking: property 'body.thinking' is unsupported", {"thinking": {"type": "disabled"}}, {}),
    (
        "messages",
        "tools.0.custom.defer_loading: Extra inputs are not permitted",
        {"tools": [{"name": "ls", "input_schema": {"type": "object"}, "defer_loading": True}]},
        {"tools": [{"name": "ls", "input_schema": {"type": "object"}}]},
    ),
    (
        "chat",
        "invalid params, chat content has invalid message role: system (2013)",
        {"messages": [SYSTEM, HELLO, SYSTEM]},
        {"messages": [SYSTEM, {"role": "user", "content": "Hello\n\nBe brief."}]},
    ),
    (
        "messages",
        "The text field in the ContentBlock object at messages.0.content.0 is blank.",
        {"messages": [{"role": "user", "content": [text(" "), text("Hello")]}]},
        {"messages": [{"role": "user", "content": [text("Hello")]}]},
    ),
    (
        "messages",
        "The `content[].thinking` in the thinking mode must be passed back to the API.",
        {"thinking": ENABLED, "messages": [HELLO, {"role": "assistant", "content": [USED]}, RESULT]},
        {
            "thinking": ENABLED,
            "messages": [
                HELLO,
                {"role": "assistant", "content": [{"type": "thinking", "thinking": " "}, USED]},
                RESULT,
            ],
        },
    ),
    (
        "responses",
        "Invalid 'input[1].content': array too long. Expected an array with maximum length 0",
        {"input": [HELLO, {"type": "reasoning", "content": [text("Hm.")]}, {"role": "assistant", "content": "Hi"}]},
        {"input": [HELLO, {"role": "assistant", "content": "Hi"}]},
    ),
    (
        "chat",
        "Unexpected reasoning effort high. Supported types are xhigh (default), medium, and low.",
        {"reasoning_effort": "high"},
        {"reasoning_effort": "medium"},
    ),
    (
        "chat",
        "Harmony does not support reasoning_effort='none'",
        {"reasoning_effort": "none"},
        {"reasoning_effort": "low"},
    ),
    (
        "chat",
        "This model's maximum context length is 32768 tokens on this server. You requested a total of 33000 tokens: "
        "1000 tokens from the input messages and 32000 tokens for the completion.",
        {"max_tokens": 32000},
        {"max_tokens": 31768},
    ),
    (
        "messages",
        'To turn thinking off, send "thinking": {"type": "between_tools"} instead of {"type": "disabled"}.',
        {"thinking": {"type": "disabled"}},
        {"thinking": {"type": "between_tools"}},
    ),
    (
        "messages",
        '"thinking.type.between_tools" is not supported for this model.',
        {"thinking": {"type": "between_tools"}},
        {"thinking": {"type": "disabled"}},
    ),
    (
        "messages",
        "output_config.effort 'xhigh' is not supported when thinking is disabled on this model. Use effort 'high' or "
        "below, or enable thinking.",
        {"thinking": {"type": "disabled"}, "output_config": {"effort": "xhigh"}},
        {"thinking": {"type": "disabled"}, "output_config": {"effort": "high"}},
    ),
    (
        "chat",
        "The 'stream_options' parameter is only allowed when 'stream' is enabled.",
        {"stream": False, "stream_options": {"include_usage": True}},
        {"stream": False},
    ),
    (
        "responses",
        param(
            "Unsupported value: 'low' is not supported with the 'm' model. Supported values are: 'medium'.",
            "text.verbosity",
        ),
        {"text": {"verbosity": "low"}, "reasoning": {"effort": "high"}},
        {"text": {"verbosity": "medium"}, "reasoning": {"effort": "high"}},
    ),
    (
        "messages",
        "messages.3.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation",
        {"messages": [one for name in "abc" for one in (HELLO, thought(name, text("Hi")))]},
        {"messages": [HELLO, thought("a", text("Hi")), *[HELLO, {"role": "assistant", "content": [text("Hi")]}] * 2]},
    ),
    ("chat", "max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=4096.", {"max_tokens": 32000}, {}),
    (
        "messages",
        "messages.2: all messages must have non-empty content except for the optional final assistant message",
        {"messages": [HELLO, SYSTEM, {"role": "assistant", "content": []}, HELLO]},
        {"messages": [HELLO, SYSTEM, {"role": "assistant", "content": "..."}, HELLO]},
    ),
    (
        "chat",
        "Extra inputs are not permitted, field: 'reasoning'",
        {
            "reasoning": {"effort": "low"},
            "messages": [HELLO, {"role": "assistant", "content": "Hi", "reasoning_content": "Hm."}],
        },
        {"messages": [HELLO, {"role": "assistant", "content": "Hi", "reasoning_content": "Hm."}]},
    ),
    (
        "chat",
        "'messages.1' : for 'role:assistant' the following must be satisfied"
        "[('messages.1' : property 'reasoning' is unsupported)]",
        {"reasoning": {}, "messages": [HELLO, {"role": "assistant", "content": "Hi", "reasoning": "Hm."}]},
        {"reasoning": {}, "messages": [HELLO, {"role": "assistant", "content": "Hi"}]},
    ),
    (
        "chat",
        "Unrecognized request arguments supplied: top_k, min_p",
        {"top_k": 5, "min_p": 0.1, "seed": 1},
        {"seed": 1},
    ),
    ("chat", "property 'top_k' is unsupported, did you mean 'top_p'?", {"top_k": 5, "top_p": 0.5}, {"top_p": 0.5}),
    ("chat", {"error": "Argument not supported on this model: presencePenalty"}, {"presence_penalty": 0.5}, {}),
    ("chat", "该模型不支持 frequency_penalty 参数", {"frequency_penalty": 0.5, "user": "u"}, {"user": "u"}),
    ("chat", "模型不支持temperature参数", {"temperature": 0.5}, {}),
    ("messages", "output_config: Extra inputs are not permitted", {"output_config": {"effort": "high"}}, {}),
    (
        "chat",
        "2 request validation errors: Extra inputs are not permitted, field: "
        "'messages[1].tool_calls[0].approxNumTokens', "
        "value: 0; Extra inputs are not permitted, field: 'messages[2].is_error', value: True",
        {
            "messages": [
                HELLO,
                {"role": "assistant", "tool_calls": [CALL | {"approxNumTokens": 0}]},
                OUT | {"is_error": True},
            ]
        },
        {"messages": [HELLO, {"role": "assistant", "tool_calls": [CALL]}, OUT]},
    ),
    (
        "chat",
        "[{'loc': ('body', 'messages', 0, 'typed-dict', 'id'), 'input': 19}, {'loc': ('body', 'messages', 0, 'opts')}]",
        {"messages": [HELLO | {"id": 19, "opts": {"visible": False}}]},
        {},
    ),
    (
        "responses",
        param("Unknown parameter: 'input[1].status'.", "input[1].status"),
        {"input": [HELLO, {"role": "assistant", "content": "Hi", "status": "completed"}]},
        {"input": [HELLO, {"role": "assistant", "content": "Hi"}]},
    ),
    ("chat", "/cache_hint: unknown field", {"cache_hint": "a1"}, {}),
    (
        "chat",
        "body -> reasoning -> context: extra fields",
        {"reasoning": {"context": "all", "effort": "low"}},
        {"reasoning": {"effort": "low"}},
    ),
    (
        "chat",
        "[{'type': 'extra_forbidden', 'loc': ('body', 'max_completion_tokens'), 'msg': 'Extra inputs'}]",
        {"max_completion_tokens": 9},
        {"max_tokens": 9},
    ),
]


@pytest.mark.parametrize(("dialect", "said", "before", "after"), MENDED, ids=lambda value: str(value)[:30])
def test_a_refusal_is_followed_by_the_request_that_it_calls_for(dialect, said, before, after):
    assert once(asking(dialect, before), said, dialect=dialect).sent == asking(dialect, after)


@pytest.mark.parametrize(
    ("dialect", "fields", "path"),
    [
        (
            "responses",
            {"tools": [{"type": "web_search", "external_web_access": False}]},
            "tools[0].external_web_access",
        ),
        ("responses", {"tools": [{"type": "mcp", "allowed_tools": []}]}, "tools[0].allowed_tools"),
        ("responses", {"input": [{"type": "mcp_approval_response", "approve": False}]}, "input[0].approve"),
        ("chat", {"messages": [HELLO, {"role": "assistant", "content": "So", "prefix": True}]}, "messages[1].prefix"),
        ("chat", {"messages": [HELLO | {"image": "https://example.com/a.png"}]}, "messages[0].image"),
        ("messages", {"output_config": {"effort": "low", "format": {"type": "json_schema"}}}, "output_config"),
    ],
)
def test_a_refused_field_that_restricts_or_says_something_stays(dialect, fields, path):
    assert len(once(asking(dialect, fields), f"Unknown parameter: '{path}'.", dialect=dialect).wordings) == 1


def test_thinking_that_became_adaptive_stays_so_when_a_signature_is_dropped():
    refusals = iter(
        [(400, '"thinking.type.enabled" is not supported'), (400, "Invalid `signature` in `thinking` block")]
    )
    request = {"model": "m", "thinking": ENABLED, "messages": [HELLO, thought("s", USED), RESULT]}
    assert run(request, lambda _: next(refusals, None), "messages").sent["thinking"] == {"type": "adaptive"}


def without_ids(request):
    return not any("id" in item for item in request["input"])


def with_routers_signature(request):
    details = request["messages"][1].get("reasoning_details", [])
    return [(one["type"], one["data"], one["id"]) for one in details] == [
        ("reasoning.encrypted", vendors.SKIP, "call_n0")
    ]


def with_a_smaller_image(request):
    source = request["messages"][0]["content"][1]["source"]
    return max(Image.open(io.BytesIO(b64decode(source["data"]))).size) <= 8000


#: What the provider needs of the request, for each reported case.
NEEDS = {
    "history-openrouter-reasoning-details": with_routers_signature,
    "history-connection-bound-ids": without_ids,
    "history-oversized-image": with_a_smaller_image,
    "param-tool-choice-thinking": lambda request: (
        request.get("thinking") == {"type": "disabled"} and request["tool_choice"]
    ),
}


def reported(name):
    if not (file := SHARED / "field" / "cases-2.jsonl").exists():
        pytest.skip("The reported cases are not here.")
    return next(case for case in map(json.loads, file.read_text().splitlines()) if case["name"] == name)


@pytest.mark.parametrize("name", NEEDS)
def test_each_later_report_is_mended_with_one_more_request(name):
    case = reported(name)
    refusal, answer = case["upstream"]

    def provider(received):
        if not NEEDS[name](received.json):
            return body(refusal["body"].encode(), refusal["status"])
        return Reply([answer["body"].encode()]) if case["request"].get("stream") else body(answer["body"].encode())

    result = simulate(provider, request=case["request"], dialect=DIALECT_NAMED[case["dialect"]])
    assert (result.status, len(result.requests), result.turn.report.outcome) == (200, 2, "mended")


def test_an_overflow_in_alibabas_words_gets_the_code_on_which_clients_compact():
    case = reported("overflow-dashscope")
    result = simulate(body(case["upstream"][0]["body"].encode(), 400), request=case["request"])
    assert (len(result.requests), result.error["code"]) == (1, "context_length_exceeded")


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ({"message": "You're out of extra usage."}, "billing"),
        ({"message": "Requested input length 268893 exceeds maximum input length 202751"}, "context_overflow"),
        ({"code": "invalid_prompt", "message": "Invalid Responses API request"}, "bad_request"),
        ({"code": "invalid_prompt", "message": "Invalid prompt: we've limited access to this."}, "content_policy"),
    ],
)
def test_a_400_is_classed_by_what_it_means(said, kind):
    assert simulate(body({"error": said}, 400)).mark["reason"] == kind


@pytest.mark.parametrize(
    ("answer", "tokens", "requests"),
    [
        ("Connect timeout, please try again later.", 0, 2),
        ("Connect timeout, please try again later.", 9, 1),
        ("The request timed out.", 0, 1),
        ("Wrong number, try again!", 0, 1),
    ],
)
def test_a_gateways_error_in_place_of_an_answer_is_retried(answer, tokens, requests):
    def whole(words):
        usage = {"prompt_tokens": 5, "completion_tokens": tokens}
        return body(ChatTeller().whole(Said(words)) | {"usage": usage})

    result = simulate(whole(answer), whole("Fine."), request={"model": "m", "messages": [HELLO]})
    assert (len(result.requests), result.status) == (requests, 200)
