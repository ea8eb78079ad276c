"""A Chat event is written the same, whether or not the one before it could serve as a stencil."""

import json
import random

import pytest

from streamward.demo.script import RESET, stream
from streamward.wire.chat.stencil import Stencil
from streamward.wire.chat.writer import ChatWriter
from support.simulation import chat, scattered, simulate

# Some are the names or values of other fields, or the JSON between them.
PIECES = ["one", " two", "é😀", '"', "\\", "\n", ":", ",", "m", "content", "assistant", "reasoning_content", "x"]
CITATION = {"annotations": [{"type": "url_citation", "url_citation": {"start_index": 150, "end_index": 155}}]}


def events_of(pieces, rng):
    """In one style for a while, and then in another."""
    events = []
    for piece in pieces:
        if not events or rng.random() < 0.1:
            beside = rng.choice([{}, {"role": "assistant"}, {"reasoning_content": None}])
            around = rng.choice([{}, {"id": "a", "model": "m"}, {"id": "a", "created": rng.randint(1, 9)}])
            style = {"ensure_ascii": rng.random() < 0.3, "separators": rng.choice([None, (",", ":")])}
            echoes = rng.random() < 0.2
        chunk = around | {"choices": [{"delta": beside | {"content": piece}}]} | ({"token": piece} if echoes else {})
        events.append(b"data: %b\n\n" % json.dumps(chunk, **style).encode())
    return events


def replies_of(rng):
    words = [rng.choice(PIECES) for _ in range(60)]
    thinking = events_of(["<think>", *words[:30], "\n</think>", "So", *words[30:]], rng)
    if rng.random() < 0.5:
        return [[*thinking, chat.chunk(CITATION), *chat.ending()]]
    answer = ["The answer is long enough to have a tip. ", *words]
    return [events_of(answer[:9], rng), [*events_of(answer, rng), *chat.ending()]]


def wire_of(replies, chunked):
    random.seed(0)
    result = simulate(*[stream(chunked(one), [RESET]) for one in replies[:-1]], stream(chunked(replies[-1])))
    assert result.error is None
    return result.wire


@pytest.mark.parametrize("seed", range(40))
def test_the_client_gets_the_same_bytes_with_and_without_stencils(seed, monkeypatch):
    replies = replies_of(random.Random(seed))
    ways = [list, b"".join, lambda events: scattered(b"".join(events), random.Random(seed), 900)]
    with_stencils = [wire_of(replies, way) for way in ways]
    monkeypatch.setattr(Stencil, "apply", lambda *_: None)
    assert with_stencils == [wire_of(replies, way) for way in ways]


@pytest.mark.parametrize("chunked", [list, b"".join])
def test_like_events_in_think_tags_are_parsed_once(chunked, monkeypatch):
    parsed, write = [], ChatWriter._written_anew
    monkeypatch.setattr(ChatWriter, "_written_anew", lambda self, frame: parsed.append(frame) or write(self, frame))
    thoughts = [f"Step {number}. " for number in range(50)]
    events = [chat.chunk({"content": piece}) for piece in ["<think>", *thoughts, "</think>", "Yes."]]
    result = simulate(stream(chunked([*events, *chat.ending()])))
    assert [delta["reasoning_content"] for delta in result.deltas() if "reasoning_content" in delta] == thoughts
    assert len(parsed) < 6
