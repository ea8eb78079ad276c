"""What the text guards do, as the SDKs of Messages and Responses see it."""

import json

import pytest

from streamward.demo.script import body, stream
from support.simulation import simulate
from support.tellers import TELLERS, Said
from support.wire_tools import ASKED, DIALECT, accumulated, text_and_calls, told


@pytest.mark.parametrize("name", ["messages", "responses"])
@pytest.mark.parametrize(
    ("text", "calls", "answer"),
    [
        ("<think>Never closed.", (), "<think>Never closed."),
        ("<think>Plan.</think><think>More.", (), "<think>More."),
        ("<think> is a tag.", (), "<think> is a tag."),
        ("<think>Plan.</think>Four.<|im_end|>", (), "Four."),
        ("<think>Run it.", (("run", "{}"),), ""),
    ],
)
def test_the_answer_is_the_same_streamed_or_not(name, text, calls, answer):
    said, request = Said(text, calls=calls), ASKED[name] | {"model": "qwen3"}
    expected = answer, [(tool, json.loads(arguments)) for tool, arguments in calls]
    streamed = simulate(stream(told(name, said)), request=request | {"stream": True}, dialect=DIALECT[name])
    assert text_and_calls(name, accumulated(name, streamed.wire)) == expected
    whole = simulate(body(TELLERS[name].whole(said)), request=request, dialect=DIALECT[name])
    assert text_and_calls(name, json.loads(whole.wire)) == expected
    assert (b"Run it." in whole.wire) == bool(calls)
