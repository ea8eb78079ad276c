"""No guard keeps a finished turn's request, which may be many megabytes, in memory."""

import gc
import weakref

import pytest

from streamward.demo.script import RESET, body, stream
from support.simulation import ask, chat, simulate

TOOLS = [{"type": "function", "function": {"name": "write"}}]


@pytest.mark.parametrize(
    ("replies", "options"),
    [
        ([body(chat.completion("Yes."))], {"request": ask(stream=False)}),
        ([stream(chat.opening(), chat.text("<think>Well.</think>Yes."), chat.ending())], {}),
        ([stream(chat.call("write", "{}"), chat.ending("tool_calls"))], {"request": ask(tools=TOOLS)}),
        ([stream(chat.opening(), RESET), stream(chat.text("Yes."), chat.ending())], {}),
        ([stream(chat.opening(), chat.text("Yes, and"), 60, chat.ending())], {"leaves_at": 5}),
    ],
    ids=["body", "tags", "call", "retry", "client left"],
)
def test_a_request_is_freed_with_its_turn_and_does_not_wait_for_the_collector(replies, options):
    gc.disable()
    try:
        result = simulate(*replies, **options)
        request, result.simulator = weakref.ref(result.turn.request), None
        del result
        assert request() is None
    finally:
        gc.enable()
