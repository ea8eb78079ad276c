"""Ways for a reply to go wrong. Each takes the events before the point of failure, and those after it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, cycle

from rig.texts import CHAT
from streamward.demo.script import DONE, HANG, RESET, Reply, Step, body, error, stream
from streamward.wire import sse

Fault = Callable[[Sequence[bytes], Sequence[bytes]], Reply]

_OVERLOADED = {"error": {"message": "The server is overloaded.", "type": "server_error", "code": 503}}
# A client must have read what came before a reset, or the fault would be a different one from run to run.
_BREATH = 0.05


def _after(before: Sequence[bytes], *steps: Step | Sequence[Step]) -> Reply:
    return stream(CHAT.opening(), before, _BREATH, *steps)


def _forever(before: Sequence[bytes], filler: bytes) -> Reply:
    return Reply(chain(_after(before).steps, cycle([filler, 0.25])))


def healthy(before: Sequence[bytes], after: Sequence[bytes]) -> Reply:
    return stream(CHAT.opening(), before, after, CHAT.ending())


def rate_limited(**headers: str) -> Reply:
    return error(429, "Rate limit reached for requests. Please try again later.", "rate_limit_exceeded", **headers)


BEFORE_OUTPUT: dict[str, Fault] = {
    "503": lambda *_: body(_OVERLOADED, 503),
    "error event": lambda *_: _after([], sse.encode(_OVERLOADED)),
    "JSON error in a 200": lambda *_: body(_OVERLOADED),
    "reset": lambda *_: _after([], RESET),
    "empty stream": lambda *_: stream(DONE),
    "no status line": lambda *events: replace(healthy(*events), delay=3600),
    "silence after the 200": lambda *_: _after([], HANG),
    "only keep-alives": lambda *_: _forever([], b": keep-alive\n\n"),
}

MID_ANSWER: dict[str, Fault] = {
    "reset": lambda before, _: _after(before, RESET),
    "body ends early": lambda before, _: _after(before),
    "error event": lambda before, _: _after(before, sse.encode(_OVERLOADED)),
    "corrupt event": lambda before, after: _after(before, after[0][:90] + b"\n\n", after[1:], CHAT.ending()),
    "silence": lambda before, _: _after(before, HANG),
    "only keep-alives": lambda before, _: _forever(before, b": keep-alive\n\n"),
    "only empty deltas": lambda before, _: _forever(before, CHAT.chunk({"content": ""})),
}
