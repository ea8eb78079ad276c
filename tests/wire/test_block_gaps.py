"""Responses and Messages streams with events left out, and what a cut leaves for the next turn. Simulated time."""

import json
from dataclasses import replace

import pytest

from streamward.demo.script import HANG, RESET, body, stream
from streamward.wire.messages import MESSAGES
from streamward.wire.responses import RESPONSES
from support.block_turns import SAID, event, in_messages, in_responses, messages, responses
from support.simulation import payloads, simulate
from support.tellers import Said
from support.wire_tools import request_in

CREATED = responses.events(SAID)[0]
CALL = {"id": "fc_1", "type": "function_call", "call_id": "c1", "name": "rm", "arguments": '{"path":"/tmp/x"}'}
MESSAGE = responses.whole(Said("Hello"))["output"][0]


def completed(*output):
    return event("response.completed", response={"id": "resp_one", "output": list(output)})


def item(step, given, **where):
    return event(f"response.output_item.{step}", item=given, **where)


def output_of(*events):
    result = simulate(stream(CREATED, events), **in_responses())
    assert (len(result.requests), result.events[-1]["response"].get("status", "completed")) == (1, "completed")
    return result.events[-1]["response"]["output"]


def test_a_call_that_only_the_final_object_finishes_keeps_its_arguments():
    assert output_of(item("added", CALL | {"arguments": ""}, output_index=0), completed(CALL)) == [CALL]


def test_items_with_no_index_all_arrive():
    assert output_of(item("done", MESSAGE), item("done", CALL), completed()) == [MESSAGE, CALL]


def test_reasoning_that_is_only_in_the_final_object_doubles_nothing():
    thought = {"id": "rs_1", "type": "reasoning", "summary": [], "encrypted_content": "sealed"}
    assert output_of(*responses.events(Said("Hello"))[2:-1], completed(thought, MESSAGE)) == [thought, MESSAGE]


@pytest.mark.parametrize(
    "events",
    [
        [item("added", {"id": "c", "type": "custom_tool_call", "name": "sh", "input": "rm -rf /tm"}, output_index=0)],
        [item("done", CALL | {"arguments": "", "status": "incomplete"}, output_index=0)],
        [event("response.function_call_arguments.delta", output_index=0, delta='{"path":"/tm')],
    ],
)
def test_a_call_that_was_never_finished_does_not_pass(events):
    result = simulate(stream(CREATED, events, completed()), **in_responses())
    assert (result.status, result.error["code"]) == (502, "broken_tool_call")


def test_a_parsed_input_proves_nothing_when_the_limit_cut_the_reply():
    reply = messages.whole(Said("Writing.", calls=(("write", '{"path": "a.txt"}'),), finish="length"))
    told = json.loads(simulate(body(reply), **in_messages(stream=False)).wire)
    assert (told["content"], told["stop_reason"]) == (reply["content"][:1], "max_tokens")


def test_what_only_the_final_item_holds_survives_a_repair():
    events = responses.events(Said("<think>Hm.</think>Yes."))
    events[-2] = events[-2].replace(b'"annotations":[]', b'"annotations":[{"type":"note"}],"novel":7')
    part = simulate(stream(events), **in_responses()).events[-1]["response"]["output"][1]["content"][0]
    assert (part["text"], part["annotations"], part["novel"]) == ("Yes.", [{"type": "note"}], 7)


@pytest.mark.parametrize("same_ids", [True, False])
@pytest.mark.parametrize(
    ("dialect", "teller", "setting", "key"),
    [(RESPONSES, responses, in_responses(store=False), "input"), (MESSAGES, messages, in_messages(), "messages")],
)
def test_after_a_cut_before_the_answer_only_the_last_attempts_reasoning_goes_back(
    dialect, teller, setting, key, same_ids
):
    second = replace(SAID, text="", calls=(("run", "{}"),), id="one" if same_ids else "two")
    first = teller.events(SAID)
    for cut in range(next(at for at, sent in enumerate(first) if b'"Salt"' in sent) + 1):
        events = simulate(stream(first[:cut], RESET), stream(teller.events(second)), **setting).events
        reply = dialect.writer(request_in(dialect.name)).fold(events)
        history = reply.get("output") or [{"role": "assistant", "content": reply["content"]}]
        follow_up = setting | {"request": setting["request"] | {key: history}}
        sent = simulate(stream(first), **follow_up).requests[0].json[key]
        whole = teller.whole(second)
        assert (sent[0].get("content") or sent) == (whole.get("content") or whole["output"]), cut


def test_a_cited_answer_is_not_resumed_since_its_citations_could_be_lost():
    events = messages.events(Said(SAID.text))
    cited = event("content_block_delta", index=0, delta={"type": "citations_delta", "citation": {"cited_text": "x"}})
    assert len(simulate(stream(events[:2], cited, events[2:9], RESET), **in_messages()).requests) == 1


def test_a_prompt_that_is_counted_late_is_still_counted_after_a_resume():
    events = messages.events(Said(SAID.text))
    events[0] = events[0].replace(b'"input_tokens":20', b'"input_tokens":0')
    result = simulate(stream(events[:4], RESET), stream(events), **in_messages(output_format={"type": "json_schema"}))
    assert result.events[-2]["usage"]["input_tokens"] == 20


def test_a_tool_that_cannot_be_run_again_is_given_a_quarter_of_an_hour():
    tool = [
        event("content_block_start", index=0, content_block={"type": "mcp_tool_use"}),
        event("content_block_stop", index=0),
    ]
    assert simulate(stream(messages.events(SAID)[0], tool, HANG), **in_messages()).now == 900


def test_a_silence_between_thoughts_is_normal():
    events = responses.events(SAID)
    result = simulate(stream(events[:6], 20, events[6:]), timeouts={"idle": 1, "first_output": 30}, **in_responses())
    assert (len(result.requests), payloads(result.wire)[-1]["type"]) == (1, "response.completed")


@pytest.mark.parametrize(
    ("kind", "status", "requests"),
    [("request_too_large", 413, 1), ("permission_error", 403, 1), ("timeout_error", 504, 3)],
)
def test_an_error_event_gets_the_status_of_its_type(kind, status, requests):
    result = simulate(stream(messages.error_event("No.", kind)), **in_messages())
    assert (result.status, result.error["type"], len(result.requests)) == (status, kind, requests)
