"""The faults of the scorecard."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil

from rig.faults import BEFORE_OUTPUT, MID_ANSWER, Fault, healthy, rate_limited
from rig.model import Model
from rig.texts import CHAT, events, tokens
from streamward.demo.script import DONE, HANG, Reply, body, error, stream
from streamward.wire.jsonio import Json

ANSWER = (
    "Tides rise and fall because the Moon pulls harder on the near side of the Earth than on the far side. That "
    "difference stretches the oceans into two bulges, and the planet turns beneath them, so most coasts see high water "
    "twice a day. The Sun adds a smaller pair of its own. When both line up, at new and full moon, the range is at its "
    "greatest; a week later they work against each other. The shape of a bay matters too: Fundy’s funnel lifts the sea "
    "by some sixteen metres, while the Mediterranean barely moves."
)
REWORDED = (
    "Tides rise and fall since the Moon's pull is stronger on the side of the Earth that faces it. The oceans are "
    "drawn out into two bulges, which each shore passes through daily. The Sun strengthens or weakens this by turns."
)
REWRITTEN = (
    "Sure! In short, lunar gravity is responsible. Water heaps up on opposite faces of our globe, and rotation carries "
    "every harbour through both heaps in roughly twenty-five hours. Solar gravity and local geography do the rest."
)
ARGUMENTS = json.dumps({"path": "tides.txt", "content": ANSWER})
LOOP = ANSWER + " Let me check the tide table once more to be sure." * 600

#: The time that every contender is told to wait for output.
TIMEOUT = 2


@dataclass(frozen=True)
class Ask:
    """One request, as a provider sees it."""

    request: Json
    #: How many came before it, and the seconds since the first.
    number: int
    seconds: float
    at_primary: bool
    #: The events of a healthy reply to it, before and after the point of failure.
    before: Sequence[bytes]
    after: Sequence[bytes]

    def suffering(self, fault: Fault) -> Reply:
        return fault(self.before, self.after)


@dataclass(frozen=True)
class Scenario:
    title: str
    #: None lets the model answer.
    reply: Callable[[Ask], Reply | None]
    model: Model = Model(ANSWER)  # noqa: RUF009 (it is frozen)
    has_spare: bool = False
    #: What the client should have, where that is not the model's answer.
    text: str | None = None
    arguments: str = ""


def _first(fault: Fault, times: int = 1) -> Callable[[Ask], Reply | None]:
    return lambda ask: ask.suffering(fault) if ask.number < times else None


def _primary(fault: Fault) -> Callable[[Ask], Reply | None]:
    return lambda ask: ask.suffering(fault) if ask.at_primary else None


def _limited(seconds: float, says_so: bool) -> Callable[[Ask], Reply | None]:
    def reply(ask: Ask) -> Reply | None:
        left = ceil(seconds - ask.seconds)
        return rate_limited(**{"retry_after": str(left)} if says_so else {}) if left > 0 else None

    return reply


def _ending(*steps: object) -> Fault:
    return lambda before, after: Reply([CHAT.opening(), *before, *after, *steps])


def _slow(before: Sequence[bytes], after: Sequence[bytes]) -> Reply:
    return replace(stream(CHAT.opening(), before, TIMEOUT * 0.6, after, CHAT.ending()), delay=TIMEOUT * 0.6)


def _only_unstreamed(ask: Ask) -> Reply:
    return error(500, "Unknown failure") if ask.request.get("stream") else body(CHAT.completion(ANSWER))


def _cut_call(*ending: bytes) -> Callable[[Ask], Reply]:
    def reply(ask: Ask) -> Reply:
        call = CHAT.call("write_file", ARGUMENTS)
        steps = [*call, *CHAT.ending("tool_calls")] if ask.number else [*call[: len(ask.before)], *ending]
        return stream(CHAT.opening(), steps)

    return reply


def _looping(_: Ask) -> Reply:
    return stream(CHAT.opening(), *[(event, 0.001) for event in events(tokens(LOOP))], CHAT.ending("length"))


def _reset_at_full_stop(before: Sequence[bytes], after: Sequence[bytes]) -> Reply:
    stop = next(index for index, event in enumerate(after) if b'"content":"."' in event)
    return _RESET([*before, *after[: stop + 1]], after[stop + 1 :])


_RESET = MID_ANSWER["reset"]
_ASKED = Model(ANSWER, prefills=False)
_THINKING = Model(f"<think>The user asks about tides. Start with the Moon.</think>{ANSWER}")
_OVERFLOW = error(400, "This model's maximum context length is 128000 tokens.", "context_length_exceeded")

GROUPS: dict[str, list[Scenario]] = {
    "healthy": [
        Scenario("Nothing wrong", lambda _: None),
        Scenario("Slow primary, within the timeouts", _primary(_slow), has_spare=True),
        Scenario("Finish reason but no `[DONE]`", _primary(_ending(CHAT.chunk(finish="stop")))),
        Scenario("Connection stays open after `[DONE]`", _primary(_ending(*CHAT.ending(), HANG))),
    ],
    "limits": [
        Scenario("429 for 4 s, with `Retry-After`", _limited(4, says_so=True)),
        Scenario("429 for 4 s, without `Retry-After`", _limited(4, says_so=False)),
        Scenario("429 for an hour; a spare", _primary(lambda *_: rate_limited(retry_after="3600")), has_spare=True),
        Scenario("400, context too long (no answer exists)", lambda _: _OVERFLOW),
    ],
    "start": [
        *(Scenario(f"Before any text, once: {name}", _first(BEFORE_OUTPUT[name])) for name in list(BEFORE_OUTPUT)[:5]),
        *(
            Scenario(f"Silent primary; a spare: {name}", _primary(BEFORE_OUTPUT[name]), has_spare=True)
            for name in list(BEFORE_OUTPUT)[5:]
        ),
        Scenario("500 whenever it is asked to stream", _only_unstreamed),
    ],
    "middle": [
        *(Scenario(f"Mid-answer, once: {name}", _first(fault)) for name, fault in MID_ANSWER.items()),
        Scenario("Reset twice", _first(_RESET, 2)),
        Scenario("Primary always resets; a spare", _primary(_RESET), has_spare=True),
    ],
    "seam": [
        Scenario("Reset; no prefill", _first(_RESET), _ASKED),
        Scenario("Reset; no prefill, and the model repeats nothing", _first(_RESET), replace(_ASKED, obeys=False)),
        Scenario("Reset; no prefill, and the model starts over", _first(_RESET), replace(_ASKED, restart=REWRITTEN)),
        Scenario("Reset; prefill ignored, same answer again", _first(_RESET), Model(ANSWER, restart=ANSWER)),
        Scenario("Reset; prefill ignored, answer reworded", _first(_RESET), Model(ANSWER, restart=REWORDED)),
        Scenario("Reset; prefill ignored, no phrase in common", _first(_RESET), Model(ANSWER, restart=REWRITTEN)),
        Scenario(
            "Reset at a full stop; prefill ignored, no phrase in common",
            _first(_reset_at_full_stop),
            Model(ANSWER, restart=REWRITTEN),
        ),
    ],
    "content": [
        Scenario("Tool call cut, body ends", _cut_call(), text="", arguments=ARGUMENTS),
        Scenario("Tool call cut, then `[DONE]`", _cut_call(DONE), text="", arguments=ARGUMENTS),
        Scenario("`<think>` block in the text", _primary(healthy), _THINKING, text=ANSWER),
        Scenario("A sentence loops for 30,000 characters (no answer exists)", _looping, Model(LOOP), text=ANSWER),
    ],
}
