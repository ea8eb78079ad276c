"""Inexact loops: when to take a close look at the text, and what has been found so far.

A close look (`shapes`) costs hundreds of nanoseconds a character. So it is taken only where a cheap test finds
the text echoing itself, at growing intervals, and from a budget that keeps the worst case small.
"""

from collections.abc import Callable

from streamward.guards.repetition.runs import BLOCK, Allowance, Run
from streamward.guards.repetition.shapes import room_for

_PROBE = 12  # bytes
_EARSHOT = 3_000  # bytes
_GLANCE = 48
_FEW_BYTES = 7

_SMALLEST_WINDOW = 3 * BLOCK
_LARGEST_WINDOW = 16 * BLOCK
_LONGEST_PAUSE = 24 * BLOCK
_FULL_BUDGET = 40_000  # characters that may be looked at closely
_BUDGET_SHARE = 16  # one more is earned for so many characters of text


class Echoes:
    """The cheap test: do two of three samples of a block occur in the text just before it, digits aside?"""

    def __init__(self) -> None:
        self._earlier = b""

    def heard_before(self, block: str) -> bool:
        earlier = self._earlier
        text = block.encode("utf-8", "replace").translate(None, b"0123456789")
        self._earlier = (earlier + text)[-_EARSHOT:]
        if len(set(text[-_GLANCE:])) <= _FEW_BYTES:  # echoes by nature, and is the slowest text to search in
            return True
        third = len(text) // 3
        last = text[-_PROBE:] in earlier
        if last == (text[third : third + _PROBE] in earlier):
            return last
        return text[2 * third : 2 * third + _PROBE] in earlier


class Recycling:
    """Follows one stretch of recycled text."""

    def __init__(self, recent: Callable[[int], str]) -> None:
        self.run: Run | None = None
        self._recent = recent
        self._position = 0
        self._echoing_since = 0
        self._echoed = False
        self._due = _SMALLEST_WINDOW
        self._budget = _FULL_BUDGET

    def add(self, size: int, echoed: bool, periodic: bool) -> None:
        """Take the next block. A `periodic` one is left to the tracker of exact loops."""
        self._position += size
        self._budget = min(self._budget + size // _BUDGET_SHARE, _FULL_BUDGET)
        if not echoed:
            self._note_new_text()
        elif self._position >= self._due and not periodic and self._can_afford_a_look():
            self._look(self._window())
        self._echoed = echoed

    def recheck(self) -> bool:
        """Look again, whatever the budget: a text is never cut on an old finding."""
        run = self.run
        if not (run and self._echoed):
            return False
        room = run.room
        self._look(self._whole(run))
        return self.run is run and run.room == room

    def give_way_to(self, exact: Run) -> None:
        """Where either finding may be data, the exact one stands alone: the thresholds of the two do not mix."""
        if self.run and max(self.run.room, exact.room) > Allowance.LOOP:
            self.run = None

    def is_settled(self) -> bool:
        return self.run is not None and self._position - self.run.start >= 2 * _SMALLEST_WINDOW and self.recheck()

    def _note_new_text(self) -> None:
        if self.run and self._echoed:  # may be noise: the next block decides
            self._due = self._position
        else:
            self.run = None
            self._echoing_since = self._position
            self._due = self._position + _SMALLEST_WINDOW - BLOCK

    def _can_afford_a_look(self) -> bool:
        # Source code echoes often and briefly. That must not use up what is needed when a loop follows.
        brief = self._position - self._echoing_since < 2 * _SMALLEST_WINDOW and self.run is None
        return self._budget >= self._window() + (_FULL_BUDGET // 2 if brief else 0)

    def _window(self) -> int:
        if self.run:
            is_thrifty = self.run.room > Allowance.LOOP and self._budget < _LARGEST_WINDOW
            return _SMALLEST_WINDOW if is_thrifty else self._whole(self.run)
        echoing = self._position - self._echoing_since
        # After so long it is data, unless a loop has begun at its end.
        if echoing > _LONGEST_PAUSE or self._budget < _LARGEST_WINDOW:
            return _SMALLEST_WINDOW
        return min(echoing + BLOCK, self._position, _LARGEST_WINDOW)

    def _whole(self, run: Run) -> int:
        return min(self._position - run.start, _LARGEST_WINDOW)

    def _look(self, window: int) -> None:
        self._budget -= window
        room = room_for(self._recent(window))
        if self.run and (room is None or room > self.run.room) and window < self._whole(self.run):
            self._look(self._whole(self.run))  # a glance may miss one of a few shuffled lines
            return
        if room is None:
            self.run = None
        elif self.run is None:
            self.run = Run(self._position - window, room, blur=2 * BLOCK)
        elif room < self.run.room:  # what came before may have been meant, and does not count against this
            self.run = Run(self._position - window // 2, room)
        else:
            self.run.room = room
        since = self.run.start if self.run else self._echoing_since
        self._due = self._position + min((self._position - since) // 2, _LONGEST_PAUSE)
