"""Tells a text that loops from one that goes on: text in, verdict out.

Text is examined in blocks at fixed offsets, so the verdict does not depend on how it was chunked. Three trackers see
each block:

    periods      the same characters again and again
    recycling    the same material with counters, noise or shuffling; `shapes` tells that from data
    padding      whitespace without end in JSON

A tracker reports how long the text has been looping. This module holds the thresholds.
"""

from collections.abc import Callable
from enum import Enum, auto
from math import ceil
from typing import NamedTuple

from streamward.guards.repetition.padding import FLOOD, Padding
from streamward.guards.repetition.periods import SHORTEST_MARKED, Periods, is_repetitive
from streamward.guards.repetition.recycling import Echoes, Recycling
from streamward.guards.repetition.runs import BLOCK, Allowance, Run


class Watched(Enum):
    ANSWER = auto()
    REASONING = auto()
    ARGUMENTS = auto()  # the raw JSON text of one tool call


class _Limits(NamedTuple):
    """The lengths of a loop, in characters, at which it is held, and at which it is cut."""

    suspect: int
    in_reasoning: int
    elsewhere: int
    #: Outside reasoning, a loop is cut only once the whole text is this long too.
    text: int


_LIMITS = {
    Allowance.LOOP: _Limits(1_400, 4_000, 8_000, 16_000),
    Allowance.COUNTED: _Limits(1_400, 66_000, 66_000, 0),
    Allowance.WIDE: _Limits(14_000, 80_000, 80_000, 160_000),
}
_LONG_SUSPICION = 4_000
_SUSPECT_PADDING = 500


class LoopDetector:
    """Watches one text. `asked_for` says whether the user wants repetition; it is called at most once, and late."""

    #: The end of the text looks like a loop now.
    suspect = False
    #: The text is a loop. This verdict is final.
    confirmed = False
    #: While it is suspect or confirmed, how many characters from the start may be shown.
    sound = 0
    #: The confirmed loop is only white space after one complete JSON value.
    padded = False
    #: After `end`, the text is clearly repetitive, though it was not cut.
    repetitive = False

    _asked: bool | None = None
    _examined = 0
    _longest_suspected = 0

    def __init__(self, watched: Watched, asked_for: Callable[[], bool]) -> None:
        self.watched = watched
        self._asked_for = asked_for
        #: The text that has not been examined yet. A caller may add to it directly while it stays shorter than a block.
        self.pending = ""

    @property
    def length(self) -> int:
        return self._examined + len(self.pending)

    def feed(self, text: str, is_ending: bool = False) -> None:
        """Take more text. If the reply `is_ending`, prose too short to be suspect is left for `end` to look at."""
        pending, start = self.pending + text, 0
        is_short = is_ending and not self._examined and len(pending) < _LIMITS[Allowance.LOOP].suspect
        if is_short and self.watched is not Watched.ARGUMENTS and pending.lstrip()[:1] not in "{[":
            self.pending = pending
            return
        while len(pending) - start >= BLOCK and not self.confirmed:
            self._examine(pending[start : start + BLOCK])
            start += BLOCK
        self.pending = pending[start:]

    def end(self) -> None:
        """Examine what is left. An unconfirmed suspicion ends here: all of the text may be shown."""
        if self.confirmed:
            return
        tail, self.pending = self.pending, ""
        if not self._examined:
            self.repetitive = len(tail) >= SHORTEST_MARKED and is_repetitive(tail, len(tail))
            return
        if tail:
            self._examine(tail)
        if not self.confirmed:
            self.repetitive = self._ended_repetitive()
            self.suspect = False

    def _ended_repetitive(self) -> bool:
        return (
            self._padding.length >= _SUSPECT_PADDING
            or self._longest_suspected * 2 >= self._examined
            or (self.suspect and (self._periods.is_settled() or self._recycling.is_settled()))
            or is_repetitive(self._periods.recent(), self._examined)
        )

    def _start_tracking(self) -> None:
        # Not in __init__: many texts end before their first block.
        self._echoes = Echoes()
        self._periods = Periods()
        self._recycling = Recycling(self._periods.recent)
        self._padding = Padding(is_json={Watched.ARGUMENTS: True, Watched.REASONING: False}.get(self.watched))

    def _examine(self, block: str) -> None:
        if not self._examined:
            self._start_tracking()
        self._examined += len(block)
        echoed = self._echoes.occurs_earlier(block)
        self._periods.add(block, echoed)
        self._recycling.add(len(block), echoed, periodic=self._periods.is_short())
        self._padding.add(block)

        self.suspect = False
        if self._periods.run and self._periods.is_short():
            self._recycling.yield_to(self._periods.run)
        if self._recycling.run:
            self._weigh(self._recycling.run, self._recycling.recheck)
        if self._periods.run:
            self._weigh(self._periods.run, self._periods.is_settled)
        if self._padding.length >= _SUSPECT_PADDING:
            self._weigh_padding()

    def _weigh(self, run: Run, is_certain: Callable[[], bool]) -> None:
        length = self._examined - run.start
        if length < _LIMITS[Allowance.LOOP].suspect:
            return
        limits = _LIMITS[Allowance.WIDE if run.allowance is Allowance.WIDE or self._is_asked_for() else run.allowance]
        if length < limits.suspect:
            run.held_from = None
            return
        if run.held_from is None:
            run.held_from = self._examined
        self._hold_from(run.held_from)
        if run.allowance is Allowance.LOOP and length >= _LONG_SUSPICION:
            self._longest_suspected = max(self._longest_suspected, length)
        if self.watched is Watched.REASONING:
            is_over_the_limit = length - run.uncertainty >= limits.in_reasoning
        else:
            is_over_the_limit = length - run.uncertainty >= limits.elsewhere and self._examined >= limits.text
        if is_over_the_limit and is_certain():
            self.confirmed = True

    def _weigh_padding(self) -> None:
        # From the block that made it suspect. What came before may have been sent, so it stays however it arrived.
        self._hold_from(min(ceil((self._padding.start + _SUSPECT_PADDING) / BLOCK) * BLOCK, self._examined))
        if self._padding.length >= FLOOD:
            self.confirmed = True
            self.padded = self._padding.follows_one_value()

    def _hold_from(self, offset: int) -> None:
        self.sound = min(self.sound, offset) if self.suspect else offset
        self.suspect = True

    def _is_asked_for(self) -> bool:
        if self._asked is None:
            self._asked = self._asked_for()
        return self._asked
