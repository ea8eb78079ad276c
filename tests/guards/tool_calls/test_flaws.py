"""A call that cannot be repaired gets one more attempt, which is shown its mistake. Then it goes on, marked."""

import json

import pytest

from streamward.demo.script import stream
from support.call_texts import FAMILIES
from support.call_turns import LS, calling, received, request_in, turn
from support.simulation import chat
from support.tellers import TELLERS, Said
from support.wire_tools import DIALECT

GOOD = calling(*LS, id="two")
#: The call, and what the model must be told of it.
MISTAKES = {
    "invalid JSON": (("shell", '{"command": "printf \\x00"}'), "not valid JSON"),
    "invalid JSON under a repaired name": (("Shell", "{command: ls}"), "not valid JSON"),
    "unknown name": (("bash", '{"command": "ls"}'), "shell, edit, clock"),
    "missing argument": (("shell", '{"timeout": 987}'), "`command`"),
}
every_dialect = pytest.mark.parametrize("dialect", DIALECT)
every_mistake = pytest.mark.parametrize(("call", "told"), MISTAKES.values(), ids=MISTAKES)


def added_to(request):
    """The text of what the proxy put after the client's one message."""
    messages = request.json.get("messages") or request.json["input"]
    return "\n".join(message["content"] for message in messages[1:])


@every_dialect
@every_mistake
@pytest.mark.parametrize("text", ["", "I will look at the files."])
def test_the_model_is_shown_its_mistake_and_the_client_sees_none_of_it(dialect, call, told, text):
    result = turn(dialect, calling(*call, text=text), GOOD)
    assert (received(dialect, result), len(result.requests)) == ((text, [LS]), 2)
    assert call[1] in added_to(result.requests[1])
    assert told in added_to(result.requests[1])


@every_dialect
@every_mistake
def test_a_call_that_is_still_wrong_goes_on_as_it_came_and_marked(dialect, call, told):
    result = turn(dialect, calling(*call, size=99))
    assert (result.status, result.error, len(result.requests)) == (200, None, 2)
    assert json.dumps(call[1]).encode() in result.wire
    assert b"tool_call_flawed" in result.wire


@every_mistake
def test_strict_gives_an_error_instead(call, told):
    result = turn("chat", calling(*call), guards={"tool_calls": "strict"})
    assert (result.status, result.error["code"], len(result.requests)) == (502, "broken_tool_call", 2)


@every_dialect
def test_arguments_that_break_off_are_never_passed_on(dialect):
    result = turn(dialect, calling("shell", '{"command": "rm -rf /home/u'))
    assert (result.status, len(result.requests)) == (502, 2)


def test_live_fragments_are_never_asked_for_again():
    broken, unknown = (
        turn("chat", calling(*MISTAKES[kind][0]), guards={"tool_calls": "live"})
        for kind in ("invalid JSON", "unknown name")
    )
    assert (broken.error["code"], len(broken.requests)) == ("broken_tool_call", 1)
    assert (unknown.calls[0][1], unknown.error, len(unknown.requests)) == ("bash", None, 1)


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": {}},
        {"prompt": {"id": "pmpt_1"}},
        {"tools": [{"name": "bash", "parameters": {"required": ["a"]}}, {"name": "n", "tools": [{"name": "bash"}]}]},
        {"input": [{"type": "tool_search_output", "tools": [{"type": "function", "name": "bash"}]}]},
    ],
    ids=["no tools", "a stored prompt", "in a namespace too", "loaded by a search"],
)
def test_a_tool_that_may_come_from_elsewhere_is_no_mistake(fields):
    events = TELLERS["responses"].events(calling("bash", {}))
    assert turn("responses", stream(events), request=request_in("responses") | fields).wire == b"".join(events)


@every_dialect
def test_a_call_in_the_reasoning_is_asked_for_and_never_lifted(dialect):
    drafted = Said(reasoning="I need a listing.\n" + FAMILIES["kimi k2"]([("shell", {"command": "draft"})]))
    result = turn(dialect, drafted, GOOD)
    assert (received(dialect, result)[1], len(result.requests)) == ([LS], 2)
    assert "inside your reasoning" in added_to(result.requests[1])
    assert received(dialect, turn(dialect, drafted))[1] == []


def test_a_draft_in_the_reasoning_before_an_answer_is_healthy():
    events = TELLERS["chat"].events(Said("There is no need.", reasoning=FAMILIES["hermes"]([LS])))
    assert turn("chat", stream(events)).wire == b"".join(events)


@pytest.mark.parametrize("text", ["", "I will list them first."])
def test_a_tool_call_finish_with_no_call_gets_one_more_try_and_then_an_error(text):
    hollow = stream(chat.opening(), chat.text(text), chat.ending("tool_calls"))
    assert received("chat", turn("chat", hollow, calling(*LS, text=text))) == (text, [LS])
    result = turn("chat", hollow)
    assert (result.finishes, bool(result.error), len(result.requests)) == ([], True, 2)


@every_dialect
@pytest.mark.parametrize("text", ["", "I will look at the files.\n"])
def test_a_server_with_no_parser_can_correct_a_call_too(dialect, text):
    wrong, right = (FAMILIES["hermes"]([call]) for call in (("shell", {}), LS))
    result = turn(dialect, Said(text + wrong), Said(right, id="two"))
    assert (received(dialect, result), len(result.requests)) == ((text, [LS]), 2)


@every_dialect
@pytest.mark.parametrize("streamed", [True, False])
def test_a_lifted_call_with_no_arguments_is_a_mistake_and_not_a_cut(dialect, streamed):
    leaked = Said('<tool_call>{"name": "shell", "arguments": {}}</tool_call>')
    result = turn(dialect, leaked, GOOD, request=request_in(dialect, stream=streamed))
    assert received(dialect, result) == ("", [LS])
    assert "lacks required arguments: `command`" in added_to(result.requests[1])


@pytest.mark.parametrize("finish", ["content_filter", "length"])
def test_a_flawed_call_in_a_reply_that_was_stopped_is_not_corrected(finish):
    calls = [*chat.call("shell", '{"timeout": 987}'), *chat.call("shell", '{"command": "l', index=1)]
    result = turn("chat", stream(chat.opening(), calls, chat.ending(finish)), GOOD)
    assert (len(result.requests), result.finishes) == (1, [finish])
    assert "tool_call_flawed" in result.mark["repairs"]
