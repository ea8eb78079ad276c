"""A correction asks only for the flawed calls. All the calls arrive in their order, or none does."""

import json

import pytest

from streamward.demo.script import error
from streamward.turn.memory import Memory
from support.call_turns import final, received, request_in, turn
from support.native import GEMINI, OLLAMA
from support.tellers import Said
from support.wire_tools import DIALECT

TEXT = {"type": "string"}
TOOLS = {
    "copy": {"properties": {"text": TEXT}, "required": ["text"]},
    "remove": {"properties": {"path": TEXT}, "required": ["path"]},
}
COPY = ("copy", json.dumps({"text": "line\n" * 2000}))
SHORTENED = ("copy", json.dumps({"text": "line\nline [...] line\n"}))
REMOVE, OTHER = (("remove", json.dumps({"path": path})) for path in ("old/a.txt", "b"))
LACKING, MISNAMED, BROKEN = ("remove", "{}"), ("delete", REMOVE[1]), ("remove", '{"path": "ol')
every_dialect = pytest.mark.parametrize("dialect", DIALECT)


def corrected(dialect, first, second, **fields):
    second = Said(calls=second, size=4000) if isinstance(second, tuple) else second
    return turn(dialect, Said("So.", calls=first, size=4000), second, request=request_in(dialect, TOOLS, **fields))


def parsed(*calls):
    return [(name, json.loads(arguments)) for name, arguments in calls]


@every_dialect
@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ((COPY, LACKING), (REMOVE,), (COPY, REMOVE)),
        ((LACKING, COPY), (REMOVE,), (REMOVE, COPY)),
        ((COPY, LACKING), (COPY, REMOVE), (COPY, REMOVE)),
        ((COPY, LACKING), (REMOVE, COPY), (COPY, REMOVE)),
        ((COPY, MISNAMED), (SHORTENED, REMOVE), (COPY, REMOVE)),
        ((OTHER, LACKING, COPY), (REMOVE,), (OTHER, REMOVE, COPY)),
        ((MISNAMED, OTHER), (REMOVE, OTHER), (REMOVE, OTHER)),
        ((("copy", "{}"), OTHER), (REMOVE, COPY, OTHER), (REMOVE, COPY, OTHER)),
    ],
    ids=[
        "only the flawed",
        "flawed first",
        "all again",
        "reordered",
        "one changed",
        "the same tool",
        "renamed",
        "one more",
    ],
)
def test_sound_calls_stay_as_they_were_and_in_their_places(dialect, streamed, first, second, wanted):
    result = corrected(dialect, first, second, stream=streamed)
    assert (received(dialect, result), len(result.requests)) == (("So.", parsed(*wanted)), 2)
    reply = final(dialect, result)
    items = reply.get("output") or reply.get("content") or reply["choices"][0]["message"]["tool_calls"]
    ids = [item.get("call_id") or item["id"] for item in items if "name" in item or "function" in item]
    assert len(set(ids)) == len(wanted)


def test_the_model_is_shown_every_call_whole_and_asked_only_for_the_flawed():
    shown, asked = corrected("chat", (COPY, LACKING), (REMOVE,)).requests[1].json["messages"][-2:]
    assert COPY[1] in shown["content"]
    assert "do not repeat them" in asked["content"]


@pytest.mark.parametrize("second", [(COPY,), (SHORTENED,), Said("Sorry."), Said(calls=(REMOVE,), finish="length")])
def test_a_correction_that_leaves_a_flaw_is_not_used(second):
    result = corrected("chat", (COPY, LACKING), second)
    assert (received("chat", result)[1], b"tool_call_flawed" in result.wire) == (parsed(COPY, LACKING), True)
    result = corrected("chat", (COPY, BROKEN), second)
    assert (result.calls, result.error["code"]) == ([], "broken_tool_call")


@pytest.mark.parametrize("flawed", ['{"path": "b"}', '{"path": "b", "text": "say "hi""}'])
def test_a_sound_call_made_again_in_other_words_does_not_pass_for_the_correction(flawed):
    def written(*second):
        replies = Said(calls=(sound, ("write", flawed))), Said(calls=second)
        return [call[2] for call in turn("chat", *replies, request=request).calls]

    request = request_in("chat", {"write": {"properties": {"path": TEXT, "text": TEXT}, "required": ["path", "text"]}})
    sound, reworded, fixed = (
        ("write", json.dumps({"path": path, "text": text})) for path, text in (("a", "1"), ("a", "1\n"), ("b", "1"))
    )
    assert written(reworded) == [sound[1], flawed]
    assert written(fixed) == written(reworded, fixed) == [sound[1], fixed[1]]


def test_one_of_two_flawed_calls_is_not_enough():
    result = corrected("chat", (BROKEN, ("copy", '{"text": "a')), (REMOVE,))
    assert (result.calls, result.error["code"]) == ([], "broken_tool_call")


@every_dialect
@pytest.mark.parametrize("copy", [REMOVE[1][:-4], REMOVE[1][3:]])
@pytest.mark.parametrize("second", [Said("Done."), error(500, "Down."), (REMOVE,)], ids=["no call", "error", "again"])
def test_a_mangled_copy_of_a_sound_call_does_not_cost_that_call(dialect, copy, second):
    assert received(dialect, corrected(dialect, (REMOVE, ("remove", copy)), second)) == ("So.", parsed(REMOVE))


def test_calls_in_a_namespace_are_asked_for_all_together():
    tools = [{"type": "namespace", "name": "files", "tools": request_in("responses", TOOLS)["tools"]}]
    request = request_in("responses") | {"tools": tools}
    result = turn("responses", Said(calls=(OTHER, LACKING)), Said(calls=(OTHER, REMOVE)), request=request)
    assert received("responses", result)[1] == parsed(OTHER, REMOVE)
    assert result.requests[1].body == result.requests[0].body


def test_the_next_turn_of_a_stored_response_may_answer_a_call_that_was_kept():
    memory, request = Memory(), request_in("responses", TOOLS, store=True)
    replies = Said(calls=(OTHER, LACKING)), Said(calls=(REMOVE,), id="two")
    reply = final("responses", turn("responses", *replies, request=request, memory=memory))
    ids = [item["call_id"] for item in reply["output"]]
    results = [{"type": "function_call_output", "call_id": one, "output": f"done {one}"} for one in ids]
    request |= {"previous_response_id": reply["id"], "input": results}
    refusal = error(400, f"No tool call found for function call output with call_id {ids[0]}.")
    second = turn("responses", refusal, Said("Both."), request=request, memory=memory)
    assert received("responses", second) == ("Both.", [])
    assert all(f"done {one}".encode() in second.requests[-1].body for one in ids)


@pytest.mark.parametrize("form", [OLLAMA, GEMINI], ids=repr)
@pytest.mark.parametrize("streamed", [True, False])
def test_the_native_apis_keep_sound_calls_too(form, streamed):
    first, second = (("run", json.dumps({"cmd": command})) for command in ("ls", "id"))
    replies = Said(calls=(first, ("run", "{}"))), Said(calls=(second,))
    result = form.turn(*replies, streamed=streamed, request=form.request(streamed=streamed, tools=True))
    assert form.heard(result).calls == parsed(first, second)
