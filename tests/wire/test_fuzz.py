"""Seeded fuzzing of the SSE reader and the dialects. Set FUZZ_CASES for a longer run."""

import os
import random
import re

import pytest

from streamward.demo.script import HANG, RESET, body, stream
from streamward.wire import sse
from support.simulation import ask, payloads, scattered, simulate
from support.tellers import TELLERS, Said
from support.wire_tools import DIALECT, mutated

CASES = int(os.environ.get("FUZZ_CASES", 400))
each_dialect = pytest.mark.parametrize("dialect", DIALECT.values(), ids=lambda dialect: dialect.name)


def data_by_the_standard(wire):
    """The HTML standard's algorithm for event streams, as plainly as it can be written."""
    events, data = [], []
    for line in re.split(rb"\r\n|\r|\n", wire.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        name, _, value = line.partition(b":")
        if not line:
            events, data = [*events, b"\n".join(data).strip()], []
        elif name == b"data":
            data.append(value.removeprefix(b" "))
    return [event for event in events if event]


def test_events_are_cut_as_the_standard_cuts_them_at_any_split():
    lines = [b"data: a", b"data:b", b"data", b": note", b"event: e", b"id: 1", b"", b"", "data: \u2028\x85".encode()]
    for seed in range(CASES * 5):
        rng = random.Random(seed)
        ends = rng.choice([[b"\n"], [b"\r\n"], [b"\r"], [b"\n", b"\r\n", b"\r"]])
        wire = b"".join(rng.choice(lines) + rng.choice(ends) for _ in range(rng.randint(1, 14))) + b"\n\n\n"
        splitter = sse.EventSplitter()
        events = [event for piece in scattered(wire, rng, rng.choice([1, 4, 99])) for event in splitter.feed(piece)]
        assert wire.startswith(b"".join(events))
        assert [data for event in events if (data := sse.fields(event).data)] == data_by_the_standard(wire), wire


def some_reply(rng, name):
    text = rng.choice(["", "Plain words, and then some more of them.", "<think>Hm.</think>After."])
    return Said(text, rng.choice(["", "Let me see."]), (("run", '{"a": 1}'),) * rng.randint(0, 2), id=name, size=9)


@each_dialect
def test_no_damaged_reply_crashes_or_hangs_a_turn(dialect):
    teller = TELLERS[dialect.name]

    def damaged(request):
        if rng.random() < 0.2:
            return body(mutated(teller.whole(some_reply(rng, "whole")), rng))
        events = payloads(b"".join(teller.events(some_reply(rng, str(request.at)))))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(events))
            events[at : at + 1] = rng.choice([[], [events[at], rng.choice(events)], *[[mutated(events[at], rng)]] * 4])
            events = events or [{}]
        steps = [step for event in events for step in (sse.encode(event), rng.choice([0, 0, 0, 20]))]
        return stream(steps[: rng.choice([None, rng.randint(0, len(steps))])], rng.choice([[], [RESET], [HANG]]))

    for seed in range(CASES):
        rng = random.Random(seed)
        result = simulate(damaged, dialect=dialect, request=ask(input="Hi", store=False, stream=rng.random() < 0.8))
        assert result.turn.report.outcome in ("clean", "mended", "failed"), seed
        assert result.events or result.turn.report.outcome != "failed", seed


@each_dialect
def test_no_odd_request_crashes_a_turn(dialect):
    teller = TELLERS[dialect.name]
    blocks = [{"type": "thinking", "thinking": "x", "signature": "streamward:tags"}, {"type": "text", "text": "Hi"}]
    history = [
        {"role": "user", "content": [{"type": "text", "text": "Hi", "source": {"file_id": "f"}}]},
        {"type": "reasoning", "id": "rs_streamward_1", "summary": [{"text": "x"}]},
        {"role": "assistant", "content": blocks, "reasoning_content": "x", "tool_calls": []},
    ]
    options = {"stream_options": {"include_usage": True}, "thinking": {"type": "disabled"}, "text": {"format": {}}}
    request = ask(
        messages=history, input=history, store=False, n=1, max_tokens=99, tools=[{"type": "function"}], **options
    )
    events = teller.events(Said("<thinking>Hm.</thinking>Plain words, and then some more of them."))
    upstreams = {
        "main": {"url": "localhost:1", "provider": "minimax"},
        "spare": {"url": "localhost:2", "provider": "groq"},
    }
    for seed in range(CASES):
        odd = mutated(request, random.Random(seed))
        if isinstance(odd, dict) and odd and dialect.request(b"{}", odd):
            result = simulate(
                stream(events[:-6], HANG),
                dialect=dialect,
                request=odd,
                upstreams=upstreams,
                timeouts={"idle": 5, "first_output": 5},
            )
            assert result.turn.report.outcome == "failed", seed
