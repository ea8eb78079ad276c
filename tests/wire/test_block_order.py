"""Messages and Responses streams leave well formed, whatever order a translator sent. Simulated time."""

import json

import pytest

from streamward.demo.script import HANG, body, stream
from support.block_turns import event, in_messages, in_responses, messages, responses
from support.simulation import simulate
from support.tellers import Said
from support.wire_tools import accumulated, text_and_calls

OPENING = messages.events(Said())[0]
LS = ("ls", {"path": "src"})
HOMES = {"text_delta": "text", "input_json_delta": "tool_use"} | dict.fromkeys(
    ["thinking_delta", "signature_delta"], "thinking"
)


def start(index, kind="text", **fields):
    blank = {"id": f"toolu_{index}", "name": "ls", "input": {}} if kind == "tool_use" else {kind: ""}
    return event("content_block_start", index=index, content_block={"type": kind} | blank | fields)


def say(index, text, kind="text", **fields):
    return event("content_block_delta", index=index, delta={"type": f"{kind}_delta", kind: text} | fields)


def arguments(index, text='{"path": "src"}'):
    return event("content_block_delta", index=index, delta={"type": "input_json_delta", "partial_json": text})


def stop(index, **fields):
    return event("content_block_stop", index=index, **fields)


def ending(reason="end_turn", tokens=9, **fields):
    delta = {"stop_reason": reason} | fields
    return [event("message_delta", delta=delta, usage={"output_tokens": tokens}), event("message_stop")]


def assert_well_formed(events):
    opening, *inside, _, _ = [one for one in events if one["type"] != "ping"]
    assert opening["type"] == "message_start"
    count, block = 0, None
    for one in inside:
        assert one["index"] == count, one
        if one["type"] == "content_block_start":
            assert block is None and not one["content_block"].get("input"), one
            block = one["content_block"]["type"]
        elif one["type"] == "content_block_delta":
            assert HOMES[one["delta"]["type"]] == block, one
        else:
            assert block, one
            count, block = count + 1, None
    assert block is None


CALL = [start(1, "tool_use"), arguments(1), stop(1)]
DISORDERED = {
    "no stop before the next block": ([start(0), say(0, "Hi"), *CALL], [LS]),
    "a late stop": ([start(0), say(0, "Hi"), *CALL, stop(0)], [LS]),
    "no stop at all": ([start(0), say(0, "Hi"), *CALL[:2]], [LS]),
    "no stop after the text": ([start(0), say(0, "Hi")], []),
    "a stop twice": ([start(0), say(0, "Hi"), stop(0), stop(0)], []),
    "thinking in a text block": ([start(0), say(0, "Hm", "thinking"), say(0, "Hi"), stop(0)], []),
    "text in a thinking block": ([start(0, "thinking"), say(0, "Hm", "thinking"), say(0, "Hi"), stop(0)], []),
    "a signature in a text block": ([start(0), say(0, "H"), say(0, "s", "signature"), say(0, "i"), stop(0)], []),
    "text for no block": ([say(0, "H"), say(0, "i"), stop(0), *CALL], [LS]),
    "text after its stop": ([start(0), say(0, "H"), stop(0), say(0, "i")], []),
    "arguments for no block": ([start(0), say(0, "Hi"), stop(0), CALL[0], arguments(5), CALL[2]], [LS]),
    "no arguments in a text block": ([start(0), say(0, "Hi"), arguments(0, ""), stop(0)], []),
    "a second opening": ([OPENING, start(0), say(0, "H"), OPENING, say(0, "i"), stop(0)], []),
    "blocks counted from one": ([start(1), say(1, "Hi"), stop(1)], []),
    "one index for all": (
        [start(0), say(0, "Hi"), stop(0), *[start(0, "tool_use"), arguments(0), stop(0)] * 2],
        [LS, LS],
    ),
    "input in the start": ([start(0), say(0, "Hi"), stop(0), start(1, "tool_use", input=LS[1]), stop(1)], [LS]),
    "input in the start and the deltas": (
        [start(0), say(0, "Hi"), stop(0), start(1, "tool_use", input=LS[1]), *CALL[1:]],
        [LS],
    ),
}


@pytest.mark.parametrize("name", DISORDERED)
def test_messages_in_a_wrong_order_leave_well_formed(name):
    events, calls = DISORDERED[name]
    events = [OPENING, *events, *ending("tool_use" if calls else "end_turn")]
    paced, burst = (simulate(stream(steps), **in_messages()) for steps in (events, b"".join(events)))
    for result in (paced, burst):
        assert_well_formed(result.events)
        assert text_and_calls("messages", accumulated("messages", result.wire)) == ("Hi", calls)
        assert len(result.requests) == 1 and result.mark["repairs"]


def test_a_reply_that_starts_again_in_one_stream_is_not_glued_to_the_first():
    again = messages.events(Said("Quite another answer."))
    result = simulate(stream(OPENING, start(0), say(0, "The first answer"), again), **in_messages())
    assert result.error and b"Quit" not in result.wire


FALLBACK = [event("content_block_start", index=0, content_block={"type": "fallback", "to": {"model": "n"}}), stop(0)]
TAKEN_BACK = [start(0, "tool_use"), arguments(0, '{"path": "sr'), stop(0, incomplete=True)]
SEARCH = [event("content_block_start", index=0, content_block={"type": "server_tool_use", "input": {}}), stop(0)]
HEALTHY = {
    "a fallback after a call that is taken back": [*TAKEN_BACK, *FALLBACK, *CALL, *ending("tool_use")],
    "a fallback that only talks": [*TAKEN_BACK, *FALLBACK, start(1), say(1, "Hi"), stop(1), *ending()],
    "a server timeout": [*TAKEN_BACK, *ending("server_timeout", stop_details={"resumption_token": "t"})],
    "usage over the limit": [*SEARCH, start(1, "tool_use"), stop(1), *ending("tool_use", tokens=1500)],
    "a call that a program made": [
        start(0, "tool_use", input=LS[1], caller={"type": "code_execution_20250825"}),
        stop(0),
        *ending("tool_use"),
    ],
    "types that are not known": [
        *(start(0, "novel"), say(0, "x", "novel"), say(0, "y"), event("novel_event"), stop(0)),
        *ending("novel_reason"),
    ],
    "a block that the limit left open": [start(0), say(0, "Hi"), *ending("max_tokens")],
    "blank fields of other types": [
        start(0, id="", name="", input=None, thinking="", signature=""),
        event(
            "content_block_delta",
            index=0,
            delta={"type": "text_delta", "text": "Hi", "partial_json": "", "signature": ""},
            message={"content": None},
            error={"type": "", "message": ""},
            usage=0,
        ),
        stop(0),
        *ending(),
    ],
}


@pytest.mark.parametrize("name", HEALTHY)
def test_what_the_provider_means_passes_untouched(name):
    tools = [{"name": "ls", "input_schema": {"type": "object"}}]
    result = simulate(stream(OPENING, HEALTHY[name]), **in_messages(tools=tools))
    assert (result.wire, len(result.requests)) == (OPENING + b"".join(HEALTHY[name]), 1)


def test_a_whole_call_is_not_blamed_for_a_cut_block_that_is_listed_apart():
    reply = messages.whole(Said(calls=(("ls", "{}"),), finish="length")) | {"incomplete_content": [{"type": "text"}]}
    reply["content"][0]["input"] = LS[1]
    assert json.loads(simulate(body(reply), **in_messages(stream=False)).wire) == reply


def test_a_count_of_withheld_thinking_is_live_and_is_progress():
    count = say(0, "", "thinking", estimated_tokens=50)
    events = [OPENING, start(0, "thinking"), *[count, 20] * 40, say(0, "s", "signature"), stop(0)]
    result = simulate(stream(events, start(1), say(1, "Hi"), stop(1), ending()), **in_messages())
    assert [at for at, data in result.writes if count in data] == list(range(0, 800, 20))
    assert (len(result.requests), result.mark) == (1, None)


def without(events, *kinds):
    return [one for one in events if not any(kind.encode() in one.partition(b"\n")[0] for kind in kinds)]


THOUGHT = responses.events(Said("Hi there", "Hm", calls=(("ls", '{"path": "src"}'),)))


def sent_to(index):
    return [
        one.replace(b'"output_index":1', b'"output_index":%d' % index) if b'"here"' in one else one for one in THOUGHT
    ]


@pytest.mark.parametrize(
    "events",
    [
        pytest.param(without(THOUGHT, "content_part.added"), id="text for no part"),
        pytest.param(without(THOUGHT, "output_item.done"), id="items that never end"),
        pytest.param([*THOUGHT[:3], THOUGHT[0], *THOUGHT[3:]], id="a second opening"),
        pytest.param(sent_to(0), id="text in a reasoning item"),
    ],
)
def test_responses_in_a_wrong_order_leave_well_formed(events):
    result = simulate(stream(events), **in_responses())
    assert text_and_calls("responses", accumulated("responses", result.wire)) == ("Hi there", [LS])
    kinds = [one["type"].removeprefix("response.") for one in result.events]
    assert (kinds.count("created"), kinds.count("output_item.added")) == (1, kinds.count("output_item.done"))
    assert "".join(one["delta"] for one in result.events if "output_text.delta" in one["type"]) == "Hi there"
    assert result.mark["repairs"] == ["events_added"]


def test_a_failed_response_keeps_its_code_and_details():
    error = {"code": "misalignment_policy_violation", "message": "Stopped.", "misalignment": {"review_target": "r"}}
    failed = event("response.failed", response={"status": "failed", "error": error})
    result = simulate(stream(responses.events(Said("Hi there"))[:6], failed, HANG), **in_responses(store=False))
    assert (result.events[-1]["response"]["error"], len(result.requests)) == (error, 1)
