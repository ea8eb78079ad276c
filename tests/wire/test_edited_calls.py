"""A guard adds, drops or changes a tool call, and the client gets a well-formed reply."""

import json

import pytest

from streamward.guards.reply_state import ReplyState
from streamward.wire.parts import Finish, Fragment, Frame
from support.tellers import Said
from support.wire_tools import DIALECT, accumulated, decoded, request_in, text_and_calls, told

SAID = Said("Let me look.", calls=(("ls", '{"path": "/tmp"}'), ("cat", '{"file": "a.txt"}')))
LS, CAT, NEW = ("ls", {"path": "/tmp"}), ("cat", {"file": "a.txt"}), ("grep", {"for": "é"})


def whole_call(position):
    return Fragment(position, "call_new", "grep", '{"for": "é"}', call=position)


@pytest.fixture(params=[(name, shape) for name in DIALECT for shape in ("ss", "bb", "sb", "bs")], ids=str)
def after(request):
    """Each dialect, from a stream or a body to a stream or a body."""
    name, (source, sink) = request.param

    def run(said, edit):
        frames, decoder = decoded(name, told(name, said, as_body=source == "b"), stream=sink == "s")
        frames = edit(ReplyState().noted(frames))
        writer = DIALECT[name].writer(request_in(name, sink == "s"))
        if sink == "b":
            return text_and_calls(name, json.loads(writer.body(frames, decoder.body, None)))
        return text_and_calls(name, accumulated(name, writer.end(frames, None)))

    return run


def replacing(number, *new):
    def edit(frames):
        waiting = list(new)
        for frame in frames:
            parts = []
            for part in frame.parts:
                if isinstance(part, Fragment) and part.call == number:
                    parts, waiting = parts + waiting, []
                else:
                    parts.append(part)
            if parts != frame.parts:
                frame.edit(parts)
        return frames

    return edit


def test_a_call_can_be_added(after):
    def add(frames):
        at = next(at for at, frame in enumerate(frames) if any(isinstance(part, Finish) for part in frame.parts))
        return [*frames[:at], Frame.made(whole_call(0)), *frames[at:]]

    assert after(Said("Let me look."), add) == ("Let me look.", [NEW])


def test_a_call_can_be_dropped(after):
    assert after(SAID, replacing(1)) == ("Let me look.", [LS])


def test_a_call_can_be_given_another_name_and_other_arguments(after):
    assert after(SAID, replacing(0, whole_call(0))) == ("Let me look.", [NEW, CAT])


def test_one_call_can_become_two(after):
    assert after(SAID, replacing(1, whole_call(1), Fragment(2, "call_2", "ls", '{"path": "/tmp"}')))[1] == [LS, NEW, LS]
