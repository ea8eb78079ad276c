"""What is particular to Responses and Messages: stored state, sealed reasoning, server-side tools. Simulated time."""

import json
from dataclasses import replace

import pytest

from streamward.demo.script import DONE, HANG, RESET, body, error, stream
from streamward.turn.memory import Memory
from streamward.wire import sse
from streamward.wire.responses import RESPONSES
from support.block_turns import SAID, event, in_messages, in_responses, messages, responses
from support.simulation import HOSTED, config_of, payloads, simulate
from support.tellers import TELLERS, Said

TWO = {"main": {"url": HOSTED}, "spare": {"url": "https://spare.example/v1"}}
BUSY = error(503, "Overloaded")


def kinds(result):
    return [event["type"] for event in result.events]


def test_a_stored_id_is_kept_back_so_that_a_late_retry_can_still_replace_it():
    lost = stream(responses.events(replace(SAID, id="lost"))[:2], 90, RESET)
    result = simulate(lost, stream(responses.events(SAID)), race="off", **in_responses())
    assert result.committed_at == 15
    assert {data for at, data in result.writes if at < 90} == {b": waiting\n"}
    assert b"resp_lost" not in result.wire
    assert kinds(result)[-1] == "response.completed"


@pytest.mark.parametrize(
    ("fields", "requests"), [({}, 2), ({"store": False, "conversation": "conv_1"}, 1), ({"store": False}, 2)]
)
def test_once_the_id_is_sent_it_stays_and_only_a_conversation_is_not_tried_again(fields, requests):
    lost = stream(responses.events(replace(SAID, id="first"))[:2], 130, RESET)
    result = simulate(lost, stream(responses.events(SAID)), race="off", **in_responses(**fields))
    assert len(result.requests) == requests
    assert kinds(result).count("response.created") == 1
    assert kinds(result)[-1] == ("response.completed" if requests == 2 else "response.failed")
    assert {event["response"]["id"] for event in result.events if "response" in event} == {"resp_first"}
    assert any(b"response.in_progress" in data for at, data in result.writes if 100 < at < 120)


def test_an_unstored_response_that_the_provider_has_not_opened_is_opened_for_the_heartbeats():
    result = simulate(stream(30, responses.events(SAID)), **in_responses(store=False))
    assert kinds(result)[:2] == ["response.created", "response.in_progress"]
    assert kinds(result).count("response.created") == 1
    assert len({event["response"]["id"] for event in result.events if "response" in event}) == 1
    assert result.events[-1]["response"]["output"] == responses.whole(SAID)["output"]


def test_a_response_that_cannot_be_resumed_ends_in_the_error_that_every_client_reads():
    result = simulate(stream(responses.events(SAID)[:20], RESET), **in_responses(conversation="conv_1"))
    *_, before, last = result.events
    assert (len(result.requests), last["type"], last["response"]["id"]) == (1, "response.failed", "resp_one")
    assert last["sequence_number"] == before["sequence_number"] + 1
    assert last["response"]["error"] == {"code": "transport", "message": last["error"]["message"]}


@pytest.mark.parametrize(
    "setting",
    [
        in_responses(previous_response_id="resp_0"),
        in_responses(conversation={"id": "conv_1"}),
        in_responses(input=[{"type": "item_reference", "id": "msg_0"}]),
    ],
)
def test_what_only_one_upstream_can_read_does_not_fail_over(setting):
    assert set(simulate(BUSY, upstreams=TWO, **setting).upstreams) == {"main"}


def test_a_conversation_that_began_on_the_spare_stays_there():
    shared = {"config": config_of(upstreams=TWO, retry={"attempts": 1}), "memory": Memory()}
    assert simulate(BUSY, stream(responses.events(SAID)), **shared, **in_responses()).upstreams == ["main", "spare"]
    follow_up = in_responses(previous_response_id="resp_one")
    assert simulate(stream(responses.events(SAID)), **shared, **follow_up).upstreams == ["spare"]

    simulate(BUSY, stream(messages.events(SAID)), **shared, **in_messages())
    follow_up = in_messages({"role": "assistant", "content": messages.whole(SAID)["content"]})
    assert simulate(BUSY, **shared, **follow_up).upstreams[0] == "spare"


def test_a_background_job_is_not_guarded():
    assert RESPONSES.request(b"", in_responses(background=True)["request"]) is None


SEARCHES = {
    "responses": (
        in_responses(store=False, tools=[{"type": "web_search"}]),
        event("response.output_item.added", output_index=0, item={"id": "ws_1", "type": "web_search_call"}),
    ),
    "messages": (
        in_messages(tools=[{"type": "web_search_20250305", "name": "web_search"}]),
        event("content_block_start", index=0, content_block={"type": "server_tool_use", "id": "s1", "input": {}}),
    ),
}


@pytest.mark.parametrize("dialect", SEARCHES)
def test_a_server_side_tool_is_never_run_twice(dialect):
    (setting, search), whole = SEARCHES[dialect], TELLERS[dialect].events(SAID)
    assert len(simulate(stream(whole[0], search, RESET), **setting).requests) == 1
    assert len(simulate(stream(whole[0], RESET), stream(whole), **setting).requests) == 2
    unstreamed = setting | {"request": setting["request"] | {"stream": False}}
    assert len(simulate(stream(RESET), **unstreamed).requests) == 1
    assert len(simulate(error(504, "Gateway timeout"), **unstreamed).requests) == 1
    assert len(simulate(error(429, "Slow down"), **unstreamed).requests) == 3


@pytest.mark.parametrize("dialect", SEARCHES)
def test_a_long_silence_is_normal_inside_a_server_side_tool_but_not_endless(dialect):
    (setting, search), opening = SEARCHES[dialect], TELLERS[dialect].events(SAID)[0]
    result = simulate(stream(opening, search, HANG), timeouts={"idle": 5, "first_output": 400}, **setting)
    assert (result.now, result.error["code"]) == (400, "timeout")


def test_a_long_silence_is_normal_inside_a_reasoning_item():
    events = responses.events(SAID)
    result = simulate(
        stream(events[:3], 170, events[3:]), timeouts={"idle": 5}, race="off", **in_responses(store=False)
    )
    assert (len(result.requests), result.mark) == (1, None)
    assert all(sent in result.wire for sent in events)


def test_progress_events_and_empty_deltas_are_not_progress():
    events = responses.events(Said("Hello there"))
    empty = event("response.output_text.delta", output_index=0, content_index=0, delta="")
    reply = stream(events[:5], [events[1], empty, 1] * 99)
    result = simulate(reply, timeouts={"idle": 5}, **in_responses(conversation="conv_1"))
    assert result.now == 5


def test_a_heartbeat_carries_the_output_so_far():
    events = responses.events(Said("Hello there"))
    result = simulate(stream(events[:6], 11, events[6:]), **in_responses())
    (beat,) = [payloads(data)[0] for at, data in result.writes if at == 10]
    assert beat["response"]["output"][0]["content"][0]["text"] == "Hello th"


@pytest.mark.parametrize(("teller", "setting"), [(responses, in_responses(store=False)), (messages, in_messages())])
def test_unknown_events_and_fields_survive_a_repair(teller, setting):
    events = teller.events(Said("<think>Hm.</think>Yes."))
    events = [sent.replace(b'"type":"message"', b'"type":"message","novel":7') for sent in events]
    result = simulate(stream(events[:-2], event("something.new", value=1), events[-2:]), **setting)
    assert [sent["value"] for sent in result.events if sent["type"] == "something.new"] == [1]
    assert b'"novel":7' in result.wire
    assert result.mark["repairs"] == ["think_tags"]


@pytest.mark.parametrize("missing", ["final output", "deltas", "item events", "all but the final object"])
def test_events_that_a_provider_left_out_are_supplied_without_doubling_text(missing):
    said = Said("Hello there", calls=(("run", "{}"),) * (missing != "item events"))
    events = payloads(b"".join(responses.events(said)))
    dropped = {
        "deltas": ("delta",),
        "item events": ("added", "done"),
        "all but the final object": ("added", "delta", "done"),
    }
    events = [sent for sent in events if not sent["type"].endswith(dropped.get(missing, ()))]
    if missing == "final output":
        events[-1]["response"]["output"] = []
    result = simulate(stream([sse.encode(sent, sent["type"]) for sent in events]), **in_responses())
    output = result.events[-1]["response"]["output"]
    assert len(result.requests) == 1
    assert [part["text"] for part in output[0]["content"]] == ["Hello there"]
    assert [item["arguments"] for item in output[1:]] == ["{}"] * len(said.calls)
    assert (
        kinds(result).count("response.output_item.added")
        == kinds(result).count("response.output_item.done")
        == len(output)
    )


def test_the_arguments_that_a_client_would_run_are_the_ones_checked():
    events = responses.events(Said(calls=(("run", '{"a": 1}'),)))
    events[-2] = events[-2].replace(b'1}"', b'"')
    assert simulate(stream(events), **in_responses()).error["code"] == "broken_tool_call"


@pytest.mark.parametrize(
    ("teller", "setting", "marker"),
    [(responses, in_responses(), DONE), (messages, in_messages(), event("message_stop"))],
)
def test_an_end_marker_in_mid_block_does_not_make_a_cut_reply_whole(teller, setting, marker):
    result = simulate(stream(teller.events(Said(SAID.text))[:9], marker), resume="off", **setting)
    assert result.error["code"] == "transport"


def test_a_missing_message_stop_is_supplied():
    events = messages.events(SAID)
    assert simulate(stream(events[:-1]), **in_messages()).wire == b"".join(events)


def test_end_turn_after_a_tool_call_becomes_tool_use():
    reply = messages.whole(Said(calls=(("run", "{}"),))) | {"stop_reason": "end_turn"}
    assert json.loads(simulate(body(reply), **in_messages(stream=False)).wire)["stop_reason"] == "tool_use"


@pytest.mark.parametrize(
    ("fields", "roles"),
    [
        ({"model": "claude-sonnet-4-5"}, ["user", "assistant"]),
        ({"model": "claude-3-5-haiku-latest"}, ["user", "assistant"]),
        ({"model": "claude-sonnet-4-6"}, ["user", "assistant", "user"]),
        ({"model": "claude-opus-5"}, ["user", "assistant", "user"]),
        (
            {"model": "claude-sonnet-4-5", "thinking": {"type": "enabled", "budget_tokens": 998}},
            ["user", "assistant", "user"],
        ),
    ],
)
def test_anthropic_is_given_a_prefill_only_where_it_takes_one(fields, roles):
    cut = stream(messages.events(Said(SAID.text))[:12], RESET)
    second = simulate(cut, provider="anthropic", **in_messages(**fields)).requests[1].json
    assert [message["role"] for message in second["messages"]] == roles
    assert second.get("thinking", {}).get("budget_tokens", 0) < second["max_tokens"]
