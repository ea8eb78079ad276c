"""A call that was cut is never delivered, however the stream ends."""

import pytest

from streamward.demo.script import DONE, stream
from support.simulation import chat, simulate

FREEFORM = {"index": 0, "id": "c", "type": "custom", "custom": {"name": "sh", "input": "rm -rf /home/u"}}
HALVES = {"free-form": [chat.chunk({"tool_calls": [FREEFORM]})], "before the arguments": chat.call("shell", "")}


@pytest.mark.parametrize("half", HALVES.values(), ids=HALVES)
def test_a_bare_end_marker_does_not_make_a_call_whole(half):
    result = simulate(stream(chat.opening(), half, DONE))
    assert result.status == 502
    assert result.error["code"] in ("transport", "broken_tool_call")


def test_arguments_that_show_themselves_whole_need_no_finish():
    result = simulate(stream(chat.opening(), chat.call("shell", '{"command": "ls"}'), DONE))
    assert (result.calls, len(result.requests)) == ([("call_0", "shell", '{"command": "ls"}')], 1)
