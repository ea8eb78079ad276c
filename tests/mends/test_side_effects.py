"""What a mend must not cost: the prompt cache, a protection, a developer's sight of a mistake, or a later request."""

import json

import pytest

from streamward.mends.lessons import LIFETIME, ON_TRIAL, Lessons
from support.mending import MUTE, once, run
from support.vendors import openai_error

HELLO = {"role": "user", "content": "Hello"}
MARK = {"cache_control": {"type": "ephemeral"}}
TEXT, BLANK = {"type": "text", "text": "Hi"}, {"type": "text", "text": ""}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
USED = {"type": "tool_use", "id": "t", "name": "ls", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "t", "content": [TEXT]}


def asking(**fields):
    return {"model": "m", "messages": [HELLO]} | fields


def agents(said=(THOUGHT, USED), answered=(RESULT,), mark=MARK):
    turns = [{"role": "assistant", "content": list(said)}, {"role": "user", "content": list(answered)}]
    return asking(system=[TEXT | mark], messages=[HELLO, *turns])


def healthy(request, lessons, dialect="chat", now=0):
    return run(request, lambda _: None, dialect, lessons, now=now).sent


@pytest.mark.parametrize(
    ("said", "before", "after"),
    [
        (
            "messages.1.content.0.thinking.cache_control: Extra inputs are not permitted",
            {"said": [THOUGHT | MARK, USED]},
            {"said": [THOUGHT, USED | MARK]},
        ),
        (
            "cache_control cannot be set for empty text blocks",
            {"answered": [RESULT, BLANK | MARK]},
            {"answered": [RESULT | MARK, BLANK]},
        ),
        (
            "messages.2.content.0.content.0.cache_control: may not be specified within `tool_result.content`",
            {"answered": [RESULT | {"content": [TEXT | MARK]}]},
            {"answered": [RESULT | MARK]},
        ),
    ],
)
def test_a_misplaced_cache_mark_moves_and_costs_neither_cache_nor_reasoning(said, before, after):
    lessons, other = Lessons(), agents()
    assert once(agents(**before), said, dialect="messages", lessons=lessons).sent == agents(**after)
    assert healthy(other, lessons, "messages") is other


@pytest.mark.parametrize(
    ("said", "damaged", "taken"),
    [
        (
            "text content blocks must be non-empty",
            {"answered": [RESULT, BLANK]},
            {"answered": [RESULT | {"content": ""}]},
        ),
        ("Invalid `signature` in `thinking` block", {}, {"said": [USED]}),
        ("tool_use ids were found without tool_result blocks", {"answered": [TEXT]}, {"answered": [RESULT, RESULT]}),
    ],
)
def test_one_conversations_damage_changes_no_other_that_the_provider_takes(said, damaged, taken):
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    lessons, request, other = Lessons(), agents(**damaged) | thinking, agents(**taken) | thinking
    other["messages"][0] = {"role": "user", "content": "Good morning"}
    mended = once(request, said, dialect="messages", lessons=lessons).sent
    assert healthy(request, lessons, "messages") == mended != request
    assert healthy(other, lessons, "messages") is other


@pytest.mark.parametrize("mark", [{"type": "ephemeral", "ttl": "2h"}, {"type": "ephermal"}, "ephemeral", True])
@pytest.mark.parametrize("said", [MUTE, "system.0.cache_control.ttl: Input should be '5m' or '1h'"])
def test_a_malformed_cache_mark_gets_the_providers_error(mark, said):
    def refuses(request):
        return (400, said) if request["system"][0].get("cache_control") == mark else None

    assert run(agents(mark={"cache_control": mark}), refuses, "messages").refusal


@pytest.mark.parametrize("field", ["user", "prompt_cache_key"])
def test_a_field_that_was_refused_for_its_value_stays_where_it_has_another(field):
    lessons, bad, good = Lessons(), asking(**{field: "x" * 300}), asking(**{field: "x"})
    _, said = openai_error(f"Invalid '{field}': string too long. Expected a string with maximum length 64.", field)
    assert once(bad, said, lessons=lessons).sent == healthy(bad, lessons) == asking()
    assert healthy(good, lessons) is good


@pytest.mark.parametrize(
    "fields",
    [
        *({name: True} for name in ("zdr", "no_log", "redact_pii", "dry_run")),
        *({name: "a1"} for name in ("cache_salt", "tenant", "lora", "cached_content")),
        {"prompt_cache_retention": "in_memory"},
        {"web_search_options": {}},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_a_field_that_protects_the_caller_or_feeds_the_model_is_never_dropped(fields):
    for said in (MUTE, f"Unknown parameter: '{next(iter(fields))}'."):
        assert len(once(asking(**fields), said).wordings) == 1


def test_a_user_who_is_turned_away_is_not_made_anonymous():
    _, said = openai_error("User 'ann@example.com' is over their limit.", "user")
    assert len(once(asking(user="ann@example.com"), said).wordings) == 1
    assert once(asking(user="user"), "Unknown parameter: 'user'.").sent == asking()


@pytest.mark.parametrize(
    "said",
    [
        "System prompts are not permitted for this key",
        "reasoning_effort 'high' is not allowed for this API key.",
        "Reasoning is disabled for this workspace.",
        "Request denied by administrator rule 12",
        "Tool 'ls' is not on the allowlist",
        "Potential prompt injection in the system message",
        "Rejected: secret detected in messages[1]",
        "Die Anfrage verstößt gegen unsere Richtlinien.",
    ],
)
def test_a_gateways_policy_is_never_worked_round(said):
    request = asking(messages=[{"role": "developer", "content": "Be brief."}, HELLO, HELLO], reasoning_effort="high")
    assert len(once(request, said).wordings) == 1


def test_an_error_about_a_tool_buys_no_plainer_history():
    tool = {"type": "function", "function": {"name": "list files"}}
    request = asking(messages=[HELLO, HELLO], tools=[tool], prompt_cache_key="k")
    assert len(once(request, "Invalid 'tools[0].function.name': string does not match pattern.").wordings) == 1


def test_a_costly_guess_that_was_taken_by_chance_soon_lapses():
    lessons, request = Lessons(), agents()
    assert "cache_control" not in json.dumps(once(request, MUTE, dialect="messages", lessons=lessons).sent)
    assert healthy(request, lessons, "messages", ON_TRIAL) is request


def test_a_costly_guess_that_is_needed_again_takes_one_try_and_then_lasts():
    def refuses(request):
        return (400, MUTE) if "cache_control" in json.dumps(request) else None

    lessons, request = Lessons(), agents() | {"temperature": 0.2, "top_k": 5}
    turns = [run(request, refuses, "messages", lessons, now=now) for now in (0, ON_TRIAL - 1, ON_TRIAL, LIFETIME)]
    assert [len(turn.wordings) for turn in turns[1:]] == [1, 2, 1]
    assert turns[1].sent == turns[2].sent == turns[3].sent


def test_an_incident_names_the_settings_that_went_but_no_name_of_the_clients_own():
    [mend] = once(asking(top_k=5, zebra=1), "Unrecognized request arguments supplied: top_k, zebra").wordings[-1].mends
    assert mend.what.endswith("(top_k)")
