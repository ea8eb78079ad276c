"""Refusals whose words give no lead."""

import json
import random

import pytest

from streamward.mends.mender import Lessons
from streamward.wire.dialects import dialect_at
from support.conversations import refused_cases, valid
from support.mending import MUTE, reworded, run
from support.simulation import SHARED
from support.vendors import VENDORS, openai_error

HELLO = {"role": "user", "content": "Hello"}
MARK = {"cache_control": {"type": "ephemeral"}}
each_wording = pytest.mark.parametrize("said", [MUTE, "Anfrage abgelehnt."])


def agents_request(dialect, turns=1, **fields):
    """Has something for every form to change: long ids, schema keywords, settings, cache marks and reasoning."""
    schema = {"$schema": "x", "type": "object", "properties": {"path": {"type": "string", "pattern": "a"}}}
    messages = [{"role": "user", "content": [{"type": "text", "text": "Hello"} | MARK]}]
    for call_id in (f"call:{turn}" for turn in range(turns)):
        if dialect == "chat":
            call = {"id": call_id, "type": "function", "function": {"name": "ls", "arguments": "{}"}}
            messages.append({"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call_id, "content": "a.py"})
        else:
            thought = {"type": "thinking", "thinking": "Hm.", "signature": f"sealed-{call_id[-1]}"}
            used = {"type": "tool_use", "id": call_id, "name": "ls", "input": {}}
            messages.append({"role": "assistant", "content": [thought, used]})
            messages.append(
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": "a"}]}
            )
    if dialect == "chat":
        own = {"tools": [{"type": "function", "function": {"name": "ls", "parameters": schema}}]}
    else:
        own = {"tools": [{"name": "ls", "input_schema": schema}], "thinking": {"type": "adaptive"}}
    settings = {"model": "m", "max_tokens": 999, "temperature": 0.2, "metadata": {"user_id": "u"}}
    return settings | own | {"messages": messages} | fields


def refusing(cause, said):
    return lambda request: (400, said) if cause in json.dumps(request) else None


def test_most_damage_is_mended_blind_and_nothing_that_was_said_is_lost():
    mended = 0
    for vendor, kind, conversation in refused_cases():
        tried = run(conversation.request(vendor), reworded(vendor, MUTE), vendor.dialect)
        sent = json.dumps(tried.sent)
        assert [text for text in conversation.said() if text not in sent] == [], (vendor.name, kind)
        mended += tried.refusal is None
    assert mended >= 150


@each_wording
@pytest.mark.parametrize("dialect", ["chat", "messages"])
@pytest.mark.parametrize("cause", ["call:", "$schema", "cache_control", "reasoning"])
def test_the_next_turn_takes_one_request_and_keeps_all_but_the_cause(dialect, cause, said):
    reasoning = "reasoning_content" if dialect == "chat" else "sealed-0"
    cause, lessons = reasoning if cause == "reasoning" else cause, Lessons()
    assert run(agents_request(dialect), refusing(cause, said), dialect, lessons).refusal is None
    later = run(agents_request(dialect, turns=2), refusing(cause, said), dialect, lessons)
    assert (later.refusal, len(later.wordings)) == (None, 1)
    costly = {"cache_control", reasoning, "temperature", "metadata", *(["adaptive", "sealed-1"] * (dialect != "chat"))}
    assert {word for word in costly if word in json.dumps(later.sent)} == costly - {cause}


@pytest.mark.parametrize("causes", [("temperature",), ("cache_control", "reasoning_content"), ("$schema", "metadata")])
def test_what_one_turn_cannot_tell_apart_the_next_turns_do(causes):
    def refuses(request):
        return (400, MUTE) if any(cause in json.dumps(request) for cause in causes) else None

    lessons = Lessons()
    turns = [run(agents_request("chat", turns), refuses, lessons=lessons) for turns in (1, 2, 3)]
    assert ([turn.refusal for turn in turns], len(turns[-1].wordings)) == ([None] * 3, 1)
    costly = {"cache_control", "reasoning_content"}
    assert {word for word in costly if word in json.dumps(turns[-1].sent)} == costly - set(causes)


def test_a_plainer_form_is_remembered_only_for_its_own_conversation():
    lessons, other = Lessons(), agents_request("chat")
    run(agents_request("chat"), refusing("cache_control", MUTE), lessons=lessons)
    other["messages"][0]["content"][0]["text"] = "Good morning"
    assert run(other, lambda _: None, lessons=lessons).sent is other


def test_a_field_that_was_named_by_chance_is_put_back():
    def refuses(request):
        return (400, "In 'temperature': odd id.") if "call:" in json.dumps(request) else None

    tried = run(agents_request("chat"), refuses)
    assert (tried.refusal, ["temperature" in one.data for one in tried.wordings]) == (None, [True, False, True])


def test_a_field_that_was_rightly_dropped_stays_out_of_the_plain_form():
    def refuses(request):
        return (400, "temperature: nein") if "temperature" in request else refusing("call:", "Nein.")(request)

    assert run(agents_request("chat"), refuses).refusal is None


MISTAKES = [
    ({"temprature": 0.2}, "Unrecognized request argument supplied: temprature"),
    ({"temp": 0.2}, "Unknown parameter: 'temp'."),
    ({"maxTokens": 5}, "maxTokens: Extra inputs are not permitted"),
    ({"max_new_tokens": 5}, "Unknown parameter: 'max_new_tokens'."),
    ({"stop_words": ["END"]}, "Unknown parameter: 'stop_words'."),
    ({"persona": "You are a pirate."}, "Unknown parameter: 'persona'."),
    ({"safe_mode": True}, "Unknown parameter: 'safe_mode'."),
    ({"reasoning": {"efort": "low"}}, "Unknown parameter: 'reasoning.efort'."),
    ({"voice": "hunter"}, "Unknown voice 'hunter'."),
    ({"temperature": 7}, "Invalid 'temperature'."),
    ({"temperature": "0.5"}, "Invalid type for 'temperature'."),
    ({"temperature": 1.5}, "temperature: range: 0..1"),
    ({"temperature": 2}, "`temperature` must be at most 1."),
    ({"top_p": 1.5}, "top_p is wrong."),
    ({"reasoning_effort": "hgih"}, "Invalid reasoning_effort. Supported values are: 'low', 'medium', and 'high'."),
    ({"max_tokens": -5}, "Invalid 'max_tokens': integer below minimum value."),
    ({"tools": [{"type": "function", "function": {"name": "f", "parameters": {"city": {}}}}]}, "tools.0 is wrong."),
]


@pytest.mark.parametrize("wording", ["own", "param", "mute"])
@pytest.mark.parametrize(("mistake", "said"), MISTAKES, ids=lambda value: str(value)[:30])
def test_a_developers_own_mistake_gets_the_providers_error(mistake, said, wording):
    [(key, value)] = mistake.items()
    refusal = {"own": (400, said), "param": openai_error(said, key), "mute": (400, MUTE)}[wording]
    tried = run(agents_request("chat", **mistake), lambda request: refusal if request.get(key) == value else None)
    assert tried.refusal == refusal and len(tried.wordings) <= 4


@pytest.mark.parametrize(
    "said",
    [
        "Your request was flagged as potentially violating our usage policy.",
        "This credential is only authorized for use with Claude Code.",
        "Third-party apps now draw from your extra usage.",
        "Request blocked.",
        "The 'reasoning_content' was rejected by the safety system.",
        "User location is not supported for the API use.",
        "Your plan does not include 'temperature' control.",
        "输入包含敏感内容",
        {"error": {"message": "Bad request.", "code": "content_filter"}},
        {"error": {"message": "Bad request.", "code": "data_residency_mismatch"}},
    ],
)
def test_a_safety_stop_or_an_access_policy_is_never_worked_round(said):
    request = agents_request("chat")
    request["messages"].pop()  # a certain defect, too
    assert len(run(request, lambda _: (400, said)).wordings) == 1


@each_wording
def test_a_request_with_nothing_to_simplify_is_not_sent_again(said):
    assert len(run({"model": "m", "max_tokens": 9, "messages": [HELLO]}, lambda _: (400, said)).wordings) == 1


def test_no_recorded_request_that_a_provider_took_is_changed_by_what_blind_mends_taught():
    if not (file := SHARED / "recordings" / "exchanges.jsonl").exists():
        pytest.skip("The recordings are not here.")
    rows = [row for row in map(json.loads, file.read_text().splitlines()) if row["status"] == 200]
    lessons, vendor = Lessons(), {"chat": "mistral", "messages": "anthropic", "responses": "responses"}
    taught = 0
    for number, row in enumerate(rows):
        request, dialect = json.loads(row["request"]), dialect_at(row["path"].partition("?")[0]).name
        if number % 4 == 0:  # the same caller's other conversation, with the same settings and tools, is refused once
            other = valid(random.Random(0), 1).request(VENDORS[vendor[dialect]])
            history = {key: other[key] for key in other.keys() & {"messages", "input"}}
            refusals = iter([(400, MUTE)])
            taught += bool(run(request | history, lambda _, left=refusals: next(left, None), dialect, lessons).marks)
        assert run(request, lambda _: None, dialect, lessons).sent is request, row["file"]
    assert taught > 100
