"""Clients run the arguments of a call's last event, so those are the ones that must be whole."""

import json

import pytest

from streamward.cli.playback import last_try, plain_request, plan_for, play
from streamward.config.load import load
from streamward.wire.failure import ErrorClass
from streamward.wire.responses import RESPONSES

STREAMED = '{"path":"é/ab"}'


def events_ending_in(final):
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "remove"}
    done, place = call | {"arguments": final, "status": "completed"}, {"output_index": 0, "item_id": "fc_1"}
    events = [
        {"type": "response.created", "response": {"id": "resp_1", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": call | {"arguments": ""}},
        *({"type": "response.function_call_arguments.delta", **place, "delta": piece} for piece in STREAMED),
        {"type": "response.function_call_arguments.done", **place, "arguments": final},
        {"type": "response.output_item.done", "output_index": 0, "item": done},
        {"type": "response.completed", "response": {"id": "resp_1", "status": "completed", "output": [done]}},
    ]
    return [
        f"event: {event['type']}\ndata: {json.dumps(event | {'sequence_number': number})}\n\n".encode()
        for number, event in enumerate(events)
    ]


def played(events, at_once, streamed=True):
    plan = last_try(plan_for(load(needs_upstream=False, environ={}), "m"))
    turn = play(RESPONSES, plain_request(RESPONSES, "m", streamed), plan, [b"".join(events)] if at_once else events)
    return turn.report.error, turn.body


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("final", ['{"path":"é/a', '{"path":"é/abcd', '{"path":"é/abcdef'])
def test_broken_final_arguments_are_refused_whatever_their_length(final, at_once, streamed):
    error, sent = played(events_ending_in(final), at_once, streamed)
    assert error is ErrorClass.BROKEN_TOOL_CALL and b"remove" not in sent


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("final", [STREAMED, '{"path":"é/cd"}'])
def test_whole_final_arguments_pass_byte_for_byte(final, at_once):
    events = events_ending_in(final)
    assert played(events, at_once) == (None, b"".join(events))
