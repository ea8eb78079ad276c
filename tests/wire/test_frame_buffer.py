"""Held frames cost about the size of their text, and leave as they came."""

import json
import random
import tracemalloc

import pytest

from streamward.wire.decoder import Decoder
from streamward.wire.frame_buffer import FrameBuffer
from streamward.wire.parts import Text
from support.tellers import Said
from support.wire_tools import DIALECT, accumulated, decoded, request_in, text_and_calls, told

WORDS = "".join(random.Random(1).choices("abcdefghij klmnop", k=10_000))
CALL = Said(calls=(("write", json.dumps({"text": WORDS})),))


@pytest.mark.parametrize("name", DIALECT)
@pytest.mark.parametrize("at_once", [1, 7, 300])
def test_held_events_leave_byte_for_byte(name, at_once):
    events = told(name, Said(WORDS[:2000], WORDS[:900], (("a", json.dumps({"text": WORDS[:2000]})), ("b", "{}"))))
    frames, _ = decoded(name, [b"".join(events[at : at + at_once]) for at in range(0, len(events), at_once)])
    held = FrameBuffer(frames)
    assert len(held) < 200
    assert DIALECT[name].writer(request_in(name)).end(held.drain(), None) == b"".join(events)
    assert (len(held), held.size) == (0, 0)


@pytest.mark.parametrize("name", DIALECT)
@pytest.mark.parametrize("at_once", [1, 50, 1500])
def test_a_held_call_takes_little_memory_and_says_how_much(name, at_once):
    events, held = told(name, CALL), FrameBuffer()
    decoder = Decoder(DIALECT[name], request_in(name), 16, 64, 200, {})
    FrameBuffer(decoded(name, events)[0])  # so that what is set up on first use is not counted
    tracemalloc.start()
    for at in range(0, len(events) - 6, at_once):
        held.extend(decoder.feed(b"".join([*events[at : min(at + at_once, len(events) - 6)], b""])))
    taken = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert sum(map(len, events)) > 300_000
    assert taken < 90_000
    assert taken / 2 < held.size < taken * 2


@pytest.mark.parametrize("name", DIALECT)
def test_packed_text_can_be_edited(name):
    frames = FrameBuffer(decoded(name, told(name, Said(WORDS[:2000])))[0]).drain()
    for frame in frames:
        if frame.plain:
            frame.edit([Text(frame.plain.text.upper())])
    wire = DIALECT[name].writer(request_in(name)).end(frames, None)
    assert text_and_calls(name, accumulated(name, wire))[0] == WORDS[:2000].upper()
