"""What has one reading is repaired, with no further request. What has two is not."""

import json
import random

import pytest

from streamward.demo.script import stream
from streamward.guards.tool_calls.arguments import looks_cut, recovered
from streamward.wire.parts import Fragment, Reason
from support.call_texts import MARKUP, PLAIN, random_arguments
from support.call_turns import LS, calling, guarded, received, request_in, turn
from support.simulation import chat
from support.tellers import TELLERS, Said
from support.wire_tools import DIALECT

WHOLE = '{"command": "ls"}'
EDITS = {"path": "5", "edits": [{"old": "x"}]}
REPAIRS = {
    "cumulative": (("shell", '{"com{"command": "l' + WHOLE), [LS]),
    "resent": (("shell", WHOLE * 2), [LS]),
    "led by an empty object": (("shell", "{}" + WHOLE), [LS]),
    "joined": (("shell", WHOLE + '{"command": "id"}'), [LS, ("shell", {"command": "id"})]),
    "encoded twice": (("shell", json.dumps(WHOLE)), [LS]),
    "raw newline": (("shell", '{"command": "a\nb"}'), [("shell", {"command": "a\nb"})]),
    "stringified array": (("edit", json.dumps(EDITS | {"edits": '[{"old": "x"}]'})), [("edit", EDITS)]),
    "stringified number": (("shell", '{"command": "5", "timeout": "5"}'), [("shell", {"command": "5", "timeout": 5})]),
    "misnamed": (("functions.shell", WHOLE), [LS]),
}


def verdict(name, arguments, request=None):
    _, calls, context = guarded([Fragment(0, "id", name, arguments)], request, finish=Reason.TOOL_CALLS)
    return calls, context.call_defects


@pytest.mark.parametrize("dialect", DIALECT)
@pytest.mark.parametrize(("call", "wanted"), REPAIRS.values(), ids=REPAIRS)
def test_a_slip_with_one_reading_is_repaired(dialect, call, wanted):
    result = turn(dialect, Said("Looking.", calls=(call, ("clock", "{}"))))
    assert (received(dialect, result), len(result.requests)) == (("Looking.", [*wanted, ("clock", {})]), 1)
    assert b"tool_call_repaired" in result.wire


@pytest.mark.parametrize("dialect", DIALECT)
def test_repairs_are_made_without_streaming_too(dialect):
    said = calling("Shell", {"command": "ls", "timeout": "5"})
    result = turn(dialect, said, request=request_in(dialect, stream=False))
    assert received(dialect, result)[1] == [("shell", {"command": "ls", "timeout": 5})]


@pytest.mark.parametrize("dialect", DIALECT)
def test_an_entry_with_no_name_and_no_arguments_is_dropped(dialect):
    assert received(dialect, turn(dialect, Said(calls=(("", ""), ("shell", WHOLE), ("", ""))))) == ("", [LS])


def test_arguments_sent_as_an_object_become_a_string():
    call = {"index": 0, "id": "a", "type": "function", "function": {"name": "shell", "arguments": LS[1]}}
    result = turn("chat", stream(chat.opening(), chat.chunk({"tool_calls": [call]}), chat.ending("tool_calls")))
    assert received("chat", result) == ("", [LS])


@pytest.mark.parametrize("dialect", DIALECT)
@pytest.mark.parametrize("call", [("shell", '{"command":"[1]{}{}",  "x": "5"}'), ("clock", "{}"), ("clock", "null")])
def test_a_healthy_call_goes_byte_for_byte(dialect, call):
    events = TELLERS[dialect].events(Said("Looking.", calls=(call, call)))
    assert turn(dialect, stream(events)).wire == b"".join(events)


@pytest.mark.parametrize(
    "name",
    [
        *("shell</arg_value>", "shell<|channel|>commentary", "functions.shell:0", " SHELL\n", "default_api:shell"),
        *("<tool_call>shell", '"shell"', "shell()", "[TOOL_CALLS]shell", "functions_shell"),
    ],
)
def test_a_name_is_found_under_its_debris(name):
    assert verdict(name, WHOLE) == ([("shell", WHOLE)], ["misnamed"])


@pytest.mark.parametrize(
    ("name", "offered"),
    [
        ("shel", ["shell"]),
        ("READ", ["read", "Read"]),
        ("read", ["mcp__a__read", "mcp__b__read"]),
        ("github.merge", ["gitlab.merge"]),
        ("staging.drop_table", ["drop_table"]),
        ("mcp__db__read", ["read"]),
        ("shell<arg_key>dry</arg_key>", ["shell"]),
    ],
)
def test_a_name_that_fits_no_tool_or_two_is_left_alone(name, offered):
    request = request_in("chat", {tool: {} for tool in offered})
    assert verdict(name, "{}", request) == ([(name, "{}")], ["unknown_name"])


@pytest.mark.parametrize(
    "arguments",
    [
        *('{"command": "ls"}{"timeout": 5}', '{"command": "ls"}{"command": "ls", "timeout": 5}', "{'command': 'ls'}"),
        *('{"command": {"command": "ls"}', '{"command": "rm{"command": "ls"}', WHOLE + '{"comm', '{"command": "ls",}'),
    ],
)
def test_arguments_with_two_readings_or_none_are_left_alone(arguments):
    assert verdict("shell", arguments) == ([("shell", arguments)], ["invalid_json"])


@pytest.mark.parametrize("timeout", ['"5 s"', '"007"', '"[5]"', '"1.5"'])
def test_any_other_mismatch_is_only_marked(timeout):
    arguments = f'{{"command": "ls", "timeout": {timeout}}}'
    result = turn("chat", calling("shell", arguments), guards={"tool_calls": "strict"})
    assert (result.calls[0][2], len(result.requests)) == (arguments, 1)
    assert b"tool_call_mismatch" in result.wire


def test_snapshots_give_the_last_and_a_cut_gives_nothing():
    rng = random.Random(1)
    for _ in range(150):
        value, _ = random_arguments(rng, PLAIN + MARKUP)
        text = json.dumps(value)
        ends = sorted(rng.choices(range(1, len(text)), k=rng.randint(1, 5)))
        joined = "".join(text[:end] for end in ends) + text
        assert looks_cut(joined) or recovered(joined)[0] == [text]
        assert all(looks_cut(text[:end]) and not recovered(text[:end]) for end in ends)
