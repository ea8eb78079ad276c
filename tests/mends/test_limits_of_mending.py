"""What is not mended, what is remembered for whom, and what a config says at once."""

import json
from dataclasses import replace

import pytest

from streamward.config.refusal_rules import MendName
from streamward.guards.errors import classify
from streamward.mends.catalogue import MENDS
from streamward.mends.lessons import LIFETIME, Change, Lessons
from streamward.mends.mender import Mender
from streamward.wire.chat import CHAT
from streamward.wire.failure import from_http
from support.mending import at, once, run
from support.simulation import HOSTED, config_of
from support.vendors import SKIP, VENDORS, openai_error

HELLO = {"role": "user", "content": "Hello"}
CALL = {"id": "call_1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
CALLED = {"role": "assistant", "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "call_1", "content": "a.py"}
DEAD = {"model": "m", "messages": [HELLO, CALLED, HELLO]}
OPENAI = VENDORS["openai"]


def asking(**fields):
    return {"model": "m", "messages": [HELLO]} | fields


def upstream(**settings):
    return {"upstreams": {"main": {"url": HOSTED} | settings}}


def test_every_mend_that_a_rule_may_name_exists():
    assert set(MendName.__args__) == set(MENDS)


def test_a_certain_defect_is_mended_though_no_rule_knows_the_wording():
    assert [(mend.name, mend.why) for mend in once(DEAD, "Nein.").wordings[-1].mends] == [("pairing", "defect")]


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (429, "Slow down."),
        (401, "No key."),
        (404, "Nothing here."),
        (413, "Too big."),
        (500, "Something went wrong."),
        (400, "This violates our usage policy."),
        (400, "prompt is too long: 213462 tokens > 200000 maximum"),
    ],
)
def test_an_error_that_is_about_something_else_is_passed_on_even_with_a_defect(status, said):
    assert len(once(DEAD, said, status).wordings) == 1


@pytest.mark.parametrize(
    "relied_on",
    [
        {"tools": [{"type": "function", "function": {"name": "ls"}}]},
        {"tool_choice": "required"},
        {"response_format": {"type": "json_object"}},
        {"stop": ["END"]},
        {"n": 2},
        {"logprobs": True},
        {"logit_bias": {"1": 100}},
        {"store": True},
        {"safety_identifier": "u"},
        {"parallel_tool_calls": False},
        {"service_tier": "flex"},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_a_field_that_the_client_relies_on_is_never_dropped(relied_on):
    [key] = relied_on
    _, said = openai_error(
        f"Unsupported parameter: '{key}' is not supported with this model.", key, "unsupported_parameter"
    )
    assert len(once(asking(**relied_on, temperature=0.2, user="u"), said).wordings) == 1


def test_only_the_field_that_was_refused_is_dropped():
    request = asking(temperature=0.2, top_p=0.9, seed=1)
    assert at(VENDORS["moonshot"], request).sent == asking(top_p=0.9, seed=1)


@pytest.mark.parametrize(("prompt", "limit"), [(17459, 15309), (32000, None), (40000, None)])
def test_a_limit_is_lowered_to_the_room_left_unless_that_hides_an_overflow(prompt, limit):
    said = f"This model's maximum context length is 32768 tokens and your request has {prompt} input tokens."
    mended = once(asking(max_tokens=32000), said)
    assert (mended.sent["max_tokens"], bool(mended.refusal)) == (limit or 32000, not limit)


def test_only_the_refused_betas_leave_the_header():
    said = "Unexpected value(s) `b-2`, `c-3` for the `anthropic-beta` header."
    for given, kept in (("a-1, b-2,c-3", "a-1"), ("b-2", None)):
        mended = once(asking(), said, dialect="messages", headers={"Anthropic-Beta": given})
        assert mended.wordings[-1].headers == {"anthropic-beta": kept}


def test_a_cache_mark_goes_from_blocks_but_not_from_a_calls_input():
    used = {"type": "tool_use", "id": "t", "name": "ls", "input": {"cache_control": None}}
    messages = [{"role": "assistant", "content": [used | {"cache_control": {"type": "ephemeral"}}]}]
    messages.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t"}]})
    said = "messages.0.content.0.cache_control: Extra inputs are not permitted"
    assert once({"messages": messages}, said, dialect="messages").sent["messages"][0]["content"] == [used]


def test_a_client_that_asks_for_an_error_on_a_changed_prefix_gets_it():
    thought = {"role": "assistant", "content": [{"type": "thinking", "signature": "s"}, {"type": "text", "text": "Hi"}]}
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    request = {"messages": [HELLO, thought, HELLO], "thinking": thinking}
    assert len(once(request, "Invalid `signature` in `thinking` block", dialect="messages").wordings) == 1


def test_a_compacted_conversation_is_not_dropped_as_reasoning():
    request = {"input": [{"type": "compaction", "encrypted_content": "gAAA"}, HELLO]}
    assert len(once(request, "The encrypted content gAAA could not be verified.", dialect="responses").wordings) == 1


def test_a_result_whose_call_is_stored_at_the_provider_is_no_orphan():
    output = {"type": "function_call_output", "call_id": "call_A", "output": "a.py"}
    request = {"previous_response_id": "resp_1", "input": [output]}
    assert len(once(request, "No.", dialect="responses").wordings) == 1
    added, kept = once(request, "No tool output found for function call call_Bb.", dialect="responses").sent["input"]
    assert (added["call_id"], kept) == ("call_Bb", output)


def test_results_of_lifted_calls_become_text_at_once_and_that_of_a_stored_call_stays():
    ids = ("c0123abcd", "c4567abcd", "call_A")
    outputs = [{"type": "function_call_output", "call_id": id, "output": f"out {id}"} for id in ids]
    said = "No tool call found for function call output with call_id c0123abcd."
    one, two, kept = once({"previous_response_id": "r", "input": outputs}, said, dialect="responses").sent["input"]
    assert ("out c0123abcd" in one["content"], "out c4567abcd" in two["content"], kept) == (True, True, outputs[2])


def test_an_image_in_a_result_with_no_call_is_kept():
    image = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    request = {
        "messages": [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": [image]}]}]
    }
    assert image in once(request, "No.", dialect="messages").sent["messages"][0]["content"]


def test_cut_arguments_are_quoted_and_not_closed_up():
    cut = {"role": "assistant", "tool_calls": [CALL | {"function": {"name": "rm", "arguments": '{"path": "/ho'}}]}
    [call] = at(VENDORS["ollama"], asking(messages=[HELLO, cut, RESULT])).sent["messages"][1]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"invalid_arguments": '{"path": "/ho'}


def test_a_thought_signature_is_put_back_only_for_the_caller_that_got_it():
    def signature(caller):
        sent = at(VENDORS["gemini"], asking(messages=[HELLO, CALLED, RESULT]), lessons=lessons, caller=caller).sent
        return sent["messages"][1]["tool_calls"][0]["extra_content"]["google"]["thought_signature"]

    at(VENDORS["gemini"], asking(), lessons=(lessons := Lessons()), signatures={"call_1": "c2ln"})
    assert (signature("me"), signature("you")) == ("c2ln", SKIP)


def test_a_thought_signature_joins_the_other_fields_that_google_has_on_a_call():
    called = CALLED | {"tool_calls": [CALLED["tool_calls"][0] | {"extra_content": {"google": {"thought": True}}}]}
    sent = at(VENDORS["gemini"], asking(messages=[HELLO, called, RESULT])).sent
    google = sent["messages"][1]["tool_calls"][0]["extra_content"]["google"]
    assert google == {"thought": True, "thought_signature": SKIP}


def test_a_lesson_is_for_one_caller_model_and_settings_and_for_a_while():
    def is_applied(request, **options):
        return bool(run(request, lambda _: None, lessons=lessons, **options).marks)

    request, lessons = asking(temperature=0.2), Lessons()
    at(OPENAI, request, lessons=lessons)
    assert is_applied(request, now=LIFETIME - 1)
    assert not is_applied(request, now=LIFETIME + 1)
    assert not is_applied(request, caller="you")
    assert not is_applied(request | {"model": "other"})
    assert not is_applied(request | {"temperature": 1})
    assert not is_applied(request | {"reasoning_effort": "none"})


def test_a_mend_that_did_not_help_is_not_remembered():
    lessons = Lessons()
    run(DEAD, lambda _: (400, "Images are not supported."), lessons=lessons)
    assert run(DEAD, lambda _: None, lessons=lessons).sent is DEAD


def test_memory_is_bounded():
    lessons = Lessons()
    for caller in range(60):
        lessons.learn("target", caller, [Change("signatures", n) for n in range(1100)], 0)
        lessons.keep_signatures(caller, {"call": "s" * 1_000_000}, 0)
    assert [len(lessons.recall(caller, 0)) for caller in (0, 59)] == [0, 1024]
    assert [len(lessons.signature(caller, "call", 0)) for caller in (0, 59)] == [0, 1_000_000]


def test_the_switch_stops_mends_but_not_what_the_config_says():
    config = config_of(**upstream(history="require", fields={"drop": ["seed"]}), guards={"mends": False})
    mended = at(OPENAI, DEAD | {"seed": 1}, config=config)
    assert mended.refusal and len(mended.wordings) == 1
    assert "seed" not in mended.sent and mended.sent["messages"][1]["reasoning_content"] == " "


def test_fields_are_renamed_dropped_and_set_by_their_paths():
    fields = {"rename": {"max_tokens": "max_completion_tokens"}, "drop": ["store", "text.verbosity"], "set": {"a.b": 1}}
    request = asking(max_tokens=9, store=False, text={"verbosity": "low"}, a={"c": 2})
    sent = run(request, lambda _: None, config=config_of(**upstream(fields=fields))).sent
    assert (sent, request["a"]) == (asking(max_completion_tokens=9, a={"b": 1, "c": 2}), {"c": 2})


def test_reasoning_is_required_of_every_turn_if_the_tool_turns_were_not_enough():
    def strict(request):
        lacking = any(m["role"] == "assistant" and "reasoning_content" not in m for m in request["messages"])
        return (400, "The reasoning_content in the thinking mode must be passed back to the API.") if lacking else None

    mended = run(asking(messages=[HELLO, CALLED, RESULT, {"role": "assistant", "content": "Hi"}, HELLO]), strict)
    assert (mended.refusal, mended.marks) == (None, ["history"])


@pytest.mark.parametrize(
    "schema",
    [
        {"city": {"type": "string"}},
        {"type": "object", "city": {"type": "string"}},
        {"description": {"type": "string"}},
        {"type": "object", "propertys": {"city": {"type": "string"}}},
        {"type": "array", "items": {"type": "string"}},
        {"items": {"type": "string"}},
        {"type": "string"},
        {"properties": {"city": {"type": "string"}}, "required": "city"},
        {"properties": {"city": "string"}},
        {"properties": {"city": {"type": "str"}}},
        {"properties": [{"name": "city"}]},
        {"properties": {"place": {"city": {"type": "string"}}}},
    ],
    ids=json.dumps,
)
@pytest.mark.parametrize("said", ["Invalid schema for function 'f'.", "Unknown name at 'function_declarations'"])
def test_a_malformed_schema_gets_the_providers_error(schema, said):
    tool = {"type": "function", "function": {"name": "f", "parameters": schema}}
    assert len(once(asking(tools=[tool]), said).wordings) == 1


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "parts": [{"text": "Hello"}]},
        {"role": "user", "text": "Hello"},
        {"role": "user", "content": "", "text": "Hello"},
        {"role": "user", "content": None},
        {"role": "system", "content": None},
        {"role": "assistant", "text": "Hi"},
    ],
    ids=json.dumps,
)
@pytest.mark.parametrize("said", ["No.", "Invalid value for 'content': expected a string, got null."])
def test_a_message_whose_content_is_missing_or_misnamed_is_never_emptied(message, said):
    def refuses(request):
        return None if all(one.get("content") for one in request["messages"]) else (400, said)

    assert run(asking(messages=[message, {"role": "assistant", "content": "Hi"}, HELLO]), refuses).refusal


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"headers": {"anthropic-beta": "output-128k"}}),
        ({"path": "/openai/deployments/a/chat/completions"}, {"path": "/openai/deployments/b/chat/completions"}),
        ({"headers": {"Ocp-Apim-Subscription-Key": "a"}}, {"headers": {"Ocp-Apim-Subscription-Key": "b"}}),
        ({"fields": {"provider": {"only": ["a"]}}}, {"fields": {"provider": {"only": ["b"]}}}),
    ],
    ids=["beta", "path", "credential", "routing"],
)
def test_a_lesson_does_not_reach_a_request_that_another_service_may_take(first, second):
    def sent(refusals, fields=None, **options):
        return run(asking(max_tokens=64000, **fields or {}), lambda _: next(refusals, None), lessons=lessons, **options)

    lessons = Lessons()
    sent(iter([(400, "max_tokens: 64000 > 8192, which is the maximum")]), **first)
    assert (sent(iter([]), **first).marks, sent(iter([]), **second).marks) == (["token_limit"], [])


def test_to_ask_what_comes_after_a_refusal_teaches_nothing():
    data, lessons, plan = DEAD | {"temperature": 0.2}, Lessons(), config_of().plan("m")
    mender, target = Mender(CHAT.request(b"", data), plan, lessons), plan.targets[0]
    prepared = mender.first(target, 0)
    for said in ("must be followed by tool messages", "Unsupported parameter: 'temperature'"):
        prepared = mender.after(target, prepared, classify(from_http(400, {}, said.encode()), plan.rules), 0)
    assert (len(prepared.mends), mender.first(target, 0).mends) == (2, ())


def test_a_rewrite_that_loses_what_was_said_is_not_sent(monkeypatch):
    def careless(draft, _):
        return draft.conversation.with_messages(draft.conversation.messages[:1])

    monkeypatch.setitem(MENDS, "pairing", replace(MENDS["pairing"], apply=careless))
    assert len(once(DEAD, "must be followed by tool messages").wordings) == 1
