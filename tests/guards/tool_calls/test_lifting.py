"""A call that leaked as text reaches the client as a call, and text that only looks like one stays text."""

import json
import re

import pytest

from streamward.demo.script import DONE, RESET, error, split, stream
from streamward.wire.parts import Reason
from support.call_texts import FAMILIES, IN_WORDS, model_for, shown_examples
from support.call_turns import LS, calling, final, guarded, lifted, received, request_in, turn
from support.simulation import ask, chat, simulate
from support.tellers import TELLERS, Said
from support.wire_tools import DIALECT

HERMES, QWEN, BARE = (FAMILIES[family]([LS]) for family in ("hermes", "qwen3-coder", "bare json"))
every_dialect = pytest.mark.parametrize("dialect", DIALECT)


@every_dialect
@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("lead", ["I will look.\n\n", ""])
def test_the_client_gets_calls_and_no_markup(dialect, streamed, lead):
    calls = [LS, ("shell", {"command": "42", "timeout": 5})]
    said = Said((lead or "\n\n") + FAMILIES["qwen3-coder"](calls))
    result = turn(dialect, said, request=request_in(dialect, stream=streamed))
    assert (received(dialect, result), len(result.requests)) == ((lead, calls), 1)
    assert b"parameter" not in result.wire
    assert b"tool_call_lifted" in result.wire
    reply = final(dialect, result)
    if dialect == "chat":
        choice = reply["choices"][0]
        assert choice["finish_reason"] == "tool_calls"
        ids = [call["id"] for call in choice["message"]["tool_calls"]]
    elif dialect == "messages":
        assert reply["stop_reason"] == "tool_use"
        assert all(block["text"].strip() for block in reply["content"] if block["type"] == "text")
        ids = [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
    else:
        ids = [item["call_id"] for item in reply["output"] if item["type"] == "function_call"]
    assert len({found for found in ids if re.fullmatch("[A-Za-z0-9]{9}", found)}) == 2


def test_text_before_the_markup_is_not_held_with_it():
    burst = b"".join(chat.text(f"I will look now.\n\n\n\n{QWEN[:20]}"))
    result = turn("chat", stream(chat.opening(), burst, 1, chat.text(QWEN[20:]), chat.ending()))
    assert b"now." in b"".join(data for at, data in result.writes if at == 0)
    assert received("chat", result)[1] == [LS]


@pytest.mark.parametrize("start", ["<tool_call> is a tag, and", "\n", '{"rows": [1, 2', "[a link](", "a <b"])
def test_text_is_let_go_as_soon_as_it_cannot_be_markup(start):
    reply = stream(chat.opening(), chat.text(start), chat.reasoning("Hm."), chat.text("last", 9), 1, chat.ending())
    result = turn("chat", reply, request=request_in("chat", tool_choice="required"))
    assert b"last" in b"".join(data for at, data in result.writes if at == 0)


@every_dialect
def test_a_false_alarm_changes_no_byte(dialect):
    events = TELLERS[dialect].events(Said(f"It writes this.\n{HERMES}\nThat is all [1] <"))
    assert turn(dialect, stream(events), meant_call="NO").wire == b"".join(events)


@pytest.mark.parametrize("family", FAMILIES)
def test_markup_that_is_only_shown_stays_text(family):
    request = request_in("chat", model=model_for(family))
    for _, text in shown_examples([family]):
        assert lifted(split(text, 7 if family == "hermes" else 999), request) == (text, [])
    for _, text in shown_examples([family], IN_WORDS):
        assert lifted([text], request, is_meant=False) == (text, [])


@pytest.mark.parametrize(
    "lead", ["```\nx\n```\n", "Use `<tool_call>` so.\n", "A stray ` tick.\n\n", "<code>x</code>. ", "Let me look"]
)
def test_code_that_has_been_closed_does_not_hide_a_call(lead):
    assert lifted(lead + HERMES) == (lead, [LS])


@pytest.mark.parametrize("model", ["qwen2.5-coder", "gpt-oss-20b", "deepseek-r1", "command-a"])
def test_the_other_guards_leave_every_familys_markup_to_be_lifted(model):
    for family in FAMILIES.keys() - {"bare json"}:
        result = turn(
            "chat", Said(f"<think>Hm.</think>{FAMILIES[family]([LS])}"), request=request_in("chat", model=model)
        )
        assert (result.text, [call[1:] for call in result.calls]) == ("", [("shell", '{"command": "ls"}')]), family


def test_a_fence_that_an_earlier_attempt_opened_still_counts():
    assert lifted(HERMES, delivered="So:\n```xml\n") == (HERMES, [])
    assert lifted(f"```\n{HERMES}", delivered="So:\n```xml\nx\n") == ("```\n", [LS])


def numbered(text):
    return "".join(f"\n{number:6}\t{line}" for number, line in enumerate(text.split("\n"), 1))


@pytest.mark.parametrize("quoted", [str, json.dumps, numbered, lambda text: text.replace("\n", "\r\n# ")])
@pytest.mark.parametrize(
    "item",
    [
        lambda text: {"role": "user", "content": f"Repeat: {text}"},
        lambda text: {"role": "tool", "tool_call_id": "a", "content": text},
        lambda text: {"role": "user", "content": [{"type": "tool_result", "content": [{"text": text}]}]},
        lambda text: {"type": "function_call_output", "output": text},
    ],
)
def test_markup_copied_from_the_user_or_a_tool_is_not_run(item, quoted):
    markup, other = (FAMILIES["deepseek v4"]([("shell", {"command": command})]) for command in ("ls", "id"))
    given = item(quoted(markup))
    request = request_in("chat", messages=[given]) if "role" in given else request_in("responses", input=[given])
    assert lifted([markup], request) == (markup, [])
    assert lifted([other], request)[1]


def test_a_leak_in_the_models_own_history_does_not_stop_the_next_from_being_lifted():
    assert lifted([HERMES], request_in("chat", messages=[{"role": "assistant", "content": HERMES}])) == ("", [LS])


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": {}},
        {"tools": {"other": {}}},
        {"tool_choice": "none"},
        {"tool_choice": {"type": "none"}},
        {"tool_choice": {"type": "function", "function": {"name": "edit"}}},
        {"tool_choice": {"type": "allowed_tools", "allowed_tools": {"tools": [{"function": {"name": "edit"}}]}}},
        {"parallel_tool_calls": False},
    ],
    ids=str,
)
def test_only_calls_that_the_request_allows_are_lifted(fields):
    assert lifted([HERMES * 2], request_in("chat", **fields)) == (HERMES * 2, [])


@pytest.mark.parametrize("first", [HERMES.replace("shell", "erase"), HERMES.replace('"ls"', "ls")])
def test_half_of_a_batch_is_not_run(first):
    assert lifted(f"{first}\n{HERMES}") == (f"{first}\n{HERMES}", [])


def test_bare_json_counts_for_a_named_model_or_where_a_call_is_demanded():
    assert lifted(BARE) == (BARE, [])
    assert lifted(BARE, request_in("chat", tool_choice="required")) == ("", [LS])
    coder, definition = request_in("chat", model="qwen2.5-coder"), '{"name": "shell", "parameters": {"type": "object"}}'
    assert (lifted(BARE, coder), lifted(definition, coder)) == (("", [LS]), (definition, []))


def test_a_value_that_could_be_of_two_types_is_not_guessed():
    request = request_in("chat", {"get": {"properties": {"id": {"type": ["string", "integer"]}}}})
    number, word = (FAMILIES["claude"]([("get", {"id": value})]) for value in (5, "five"))
    assert (lifted([number], request)[1], lifted([word], request)[1]) == ([], [("get", {"id": "five"})])


def test_a_reply_that_hit_the_token_limit_is_not_lifted():
    assert lifted([HERMES], finish=Reason.LENGTH) == (HERMES, [])


@pytest.mark.parametrize("ending", [RESET, DONE], ids=["cut", "bare end marker"])
def test_markup_that_was_cut_is_never_seen_and_comes_whole_from_the_next_attempt(ending):
    result = turn("chat", stream(chat.opening(), chat.text(QWEN[:45]), ending), Said(QWEN))
    assert (received("chat", result), len(result.requests)) == (("", [LS]), 2)


def test_whole_markup_before_a_bare_end_marker_is_lifted_ahead_of_the_usage():
    result = turn("chat", stream(chat.opening(), chat.text(HERMES), chat.usage(9, 20), DONE))
    assert (received("chat", result), result.finishes) == (("", [LS]), ["tool_calls"])
    assert result.wire.endswith(DONE)
    assert result.events[-1]["usage"]["completion_tokens"] == 20


@every_dialect
@pytest.mark.parametrize("arguments", ["{}", '{"command":"ls"}'], ids=["hollow", "the same"])
def test_a_call_that_comes_both_ways_arrives_once(dialect, arguments):
    result = turn(dialect, calling("shell", arguments, text=FAMILIES["deepseek v4"]([LS])))
    assert (received(dialect, result), len(result.requests)) == (("", [LS]), 1)


def test_markup_before_another_call_stays_text():
    assert received("chat", turn("chat", calling("clock", {}, text=HERMES))) == (HERMES, [("clock", {})])


def test_calls_are_lifted_in_live_mode_too():
    result = turn("chat", Said(HERMES), guards={"tool_calls": "live"})
    assert (received("chat", result), result.finishes) == (("", [LS]), ["tool_calls"])


@pytest.mark.parametrize("text", ["<tool_call>\n" * 3000, "<tool_call>" + "[" * 5000, "[f(a=" + "[" * 5000])
def test_floods_of_openers_come_out_as_they_went_in(text):
    assert guarded([text])[:2] == (text, [])


def test_the_next_turn_of_a_response_carries_the_call_under_no_id_that_the_provider_would_look_up():
    output = final("responses", turn("responses", Said(f"I will look.\n{HERMES}")))["output"]
    result = {"type": "function_call_output", "call_id": output[-1]["call_id"], "output": "a.txt"}
    second = turn("responses", Said("One file."), request=request_in("responses", input=[*output, result]))
    _, call, answer = second.requests[0].json["input"]
    assert (call.get("id"), call["call_id"], call["name"]) == (None, answer["call_id"], "shell")


def test_a_provider_that_stored_only_the_markup_still_gets_the_result():
    first = final("responses", turn("responses", Said(HERMES), request=request_in("responses", store=True)))
    call_id = first["output"][-1]["call_id"]
    refusal = error(400, f"No tool call found for function call output with call_id {call_id}.")
    given = [{"type": "function_call_output", "call_id": call_id, "output": "a.txt"}]
    request = request_in("responses", store=True, previous_response_id=first["id"], input=given)
    second = turn("responses", refusal, Said("One file."), request=request)
    assert received("responses", second) == ("One file.", [])
    assert b"a.txt" in second.requests[1].body


def test_the_question_about_several_calls_is_whether_every_one_was_meant():
    example, meant = (FAMILIES["hermes"]([("shell", {"command": command})]) for command in ("rm -r a", "ls"))
    text = f"I will not run this:\n{example}\nInstead:\n{meant}"
    result = turn("chat", Said(text), meant_call="NO")
    assert "every one of them" in result.questions[0].json["messages"][-1]["content"]
    assert received("chat", result) == (text, [])


def test_a_citation_inside_an_opener_does_not_leave_the_first_of_two_calls_as_text():
    tools = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]
    rest = '_call>\n{"name": "run", "arguments": {"n": %d}}\n</tool_call>\n'
    cited = chat.chunk({"content": "Now:\n<tool", "citations": ["https://source.example/1"]})
    reply = stream(cited, chat.text(f"{rest % 1}And then:\n<tool{rest % 2}"), chat.ending())
    result = simulate(reply, request=ask(tools=tools))
    assert (len(result.calls), "tool_call" in result.text) == (2, False)
