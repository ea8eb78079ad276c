"""A call that a server's parse error quotes whole is lifted, with the same proof as any other."""

import json

import pytest

from streamward.demo.script import error, stream
from streamward.wire import sse
from support.call_texts import FAMILIES
from support.call_turns import LS, received, request_in, turn
from support.simulation import chat
from support.tellers import TELLERS, Said
from support.wire_tools import DIALECT

MARKUP = FAMILIES["qwen3-coder"]([LS])
SAID = f"Failed to parse input at pos 12: {MARKUP}"


def failing(*events, **fields):
    return stream(chat.opening(), *events, sse.encode({"error": {"code": 500, "message": SAID} | fields}))


@pytest.mark.parametrize("dialect", DIALECT)
def test_the_text_so_far_is_followed_by_the_quoted_call(dialect):
    events = TELLERS[dialect].events(Said("I will look.", size=99))
    begun = events[: 1 + next(at for at, event in enumerate(events) if b"I will look." in event)]
    failure = sse.encode({"type": "error", "error": {"type": "server_error", "message": SAID}}, "error")
    result = turn(dialect, stream(begun, failure))
    assert (received(dialect, result), len(result.requests)) == (("I will look.", [LS]), 1)
    assert json.dumps("<function=shell>\n")[1:-1].encode() in result.questions[0].body


def test_the_quotation_may_be_in_a_field_of_its_own():
    result = turn(
        "chat", failing(code="tool_use_failed", message="Failed to call a function.", failed_generation=MARKUP)
    )
    assert (received("chat", result), result.finishes) == (("", [LS]), ["tool_calls"])


def test_without_a_yes_the_error_stands_and_the_markup_is_no_text():
    result = turn("chat", failing(), meant_call="NO")
    assert (result.error["message"], result.text, result.calls) == (SAID, "", [])


@pytest.mark.parametrize(
    "reply",
    [
        failing(message=SAID[:-25]),
        failing(code="content_filter"),
        failing(code=400, type="invalid_request_error"),
        failing(chat.call("edit", '{"path": "a"}')),
        failing(chat.text(MARKUP)),
        error(500, SAID),
    ],
    ids=["cut", "safety stop", "refused request", "after a call", "after markup", "what came before is unseen"],
)
def test_nothing_is_lifted_from_other_errors(reply):
    result = turn("chat", reply, request=request_in("chat", tool_choice="required"))
    assert (bool(result.error), result.calls, result.questions) == (True, [], [])
