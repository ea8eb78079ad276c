"""An error keeps the provider's words in any shape, and never passes the model's output off as them."""

import json

import pytest

from streamward.demo.script import Reply, stream
from streamward.wire import sse
from streamward.wire.failure import Failure
from support.simulation import chat, simulate
from support.wire_tools import ASKED, DIALECT, decoded

NO_TEXT = "The provider sent an error with no text."
CALL = {"index": 0, "id": "c", "function": {"name": "remove", "arguments": '{"path": "/secret"}'}}


def failure_of(name, wire):
    (failure,) = [part for frame in decoded(name, [wire])[0] for part in frame.parts if isinstance(part, Failure)]
    return failure


@pytest.mark.parametrize(
    ("name", "wire"),
    [
        ("chat", chat.chunk({"tool_calls": [CALL]}, object="error")),
        ("chat", chat.chunk({"content": "secret"}, type="error", system_fingerprint="fp", note=None)),
        ("chat", chat.chunk({"content": "secret"}, error=True)),
        ("chat", b"event: error\n" + chat.chunk({"content": "secret"})),
        ("chat", b"event: error\n\n"),
        ("messages", sse.encode({"type": "error", "index": 0, "delta": {"text": "secret"}}, "error")),
        ("messages", sse.encode({"type": "error", "role": "assistant", "content": [{"text": "secret"}]})),
        ("responses", sse.encode({"type": "error", "output_index": 0, "delta": "secret", "sequence_number": 4})),
    ],
)
def test_an_error_with_no_words_gets_the_proxys(name, wire):
    failure = failure_of(name, wire)
    assert (failure.message, failure.error) == (NO_TEXT, None)


@pytest.mark.parametrize(
    ("wire", "message"),
    [
        (chat.chunk({"content": "secret"}, object="error", why="No GPU."), '{"why":"No GPU."}'),
        (sse.encode({"type": "error", "content": "No GPU."}), '{"content":"No GPU."}'),
        (sse.encode({"error": {"code": "no_gpu"}}), '{"code":"no_gpu"}'),
        (sse.encode({"error": {"code": "no_gpu"}, "message": "No GPU."}), "No GPU."),
        (sse.encode({"object": "error", "choices": [{"error": {"message": "No GPU."}}]}), "No GPU."),
        (b'[{"candidates": [{"text": "secret"}]}, {"error": {"message": "No GPU."}}]', "No GPU."),
    ],
)
def test_words_in_an_unknown_shape_are_kept(wire, message):
    failure = failure_of("chat", wire)
    assert failure.message == message
    assert failure.error and "secret" not in json.dumps(failure.error)


@pytest.mark.parametrize(
    ("name", "wordless"),
    [
        ("chat", chat.chunk({"tool_calls": [CALL]}, object="error")),
        ("messages", sse.encode({"type": "error"}, "error")),
        ("responses", sse.encode({"type": "response.failed", "response": {"error": None}})),
    ],
)
def test_an_earlier_error_with_words_is_the_one_told(name, wordless):
    first = stream(sse.encode({"error": {"message": "No GPU.", "type": "overloaded_error"}}))
    result = simulate(first, stream(wordless), dialect=DIALECT[name], request=ASKED[name] | {"stream": True})
    assert (result.error["message"], len(result.requests)) == ("No GPU.", 3)


def test_a_status_with_no_words_still_gives_the_class():
    result = simulate(Reply([b""], 401))
    assert (result.status, result.mark["reason"], len(result.requests)) == (401, "auth", 1)
