"""Tracks inexact loops: decides when to take a close look at the text, and keeps what was found.

A close look (`shapes`) costs hundreds of nanoseconds a character. So it is taken only where a cheap test finds
the text echoing itself, at growing intervals, and from a budget that keeps the worst case small.
"""

from collections.abc import Callable

from streamward.guards.repetition.runs import BLOCK, Allowance, Run
from streamward.guards.repetition.shapes import allowance_for

_SAMPLE = 12  # bytes
_LOOK_BACK = 3_000  # bytes
_TAIL = 48
_FEW_BYTES = 7

_SMALLEST_WINDOW = 3 * BLOCK
_LARGEST_WINDOW = 16 * BLOCK
_LONGEST_PAUSE = 24 * BLOCK
_FULL_BUDGET = 40_000  # characters that may be looked at closely
_BUDGET_SHARE = 16  # one more is earned for so many characters of text


class Echoes:
    """Tests cheaply whether two of three samples of a block occur in the text just before it, digits aside."""

    def __init__(self) -> None:
        self._earlier = b""

    def occurs_earlier(self, block: str) -> bool:
        earlier = self._earlier
        text = block.encode("utf-8", "replace").translate(None, b"0123456789")
        self._earlier = (earlier + text)[-_LOOK_BACK:]
        if len(set(text[-_TAIL:])) <= _FEW_BYTES:  # echoes by nature, and is the slowest text to search in
            return True
        third = len(text) // 3
        last = text[-_SAMPLE:] in earlier
        if last == (text[third : third + _SAMPLE] in earlier):
            return last
        return text[2 * third : 2 * third + _SAMPLE] in earlier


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
        allowance = run.allowance
        self._look(self._whole(run))
        return self.run is run and run.allowance == allowance

    def yield_to(self, exact: Run) -> None:
        """Give up this run for an exact one if either may be data, since the thresholds of the two do not mix."""
        if self.run and max(self.run.allowance, exact.allowance) > Allowance.LOOP:
            self.run = None

    def is_settled(self) -> bool:
        """Whether the run is long enough to be sure of, and a fresh look still finds it."""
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
            is_saving_budget = self.run.allowance > Allowance.LOOP and self._budget < _LARGEST_WINDOW
            return _SMALLEST_WINDOW if is_saving_budget else self._whole(self.run)
        echoing = self._position - self._echoing_since
        # After so long it is data, unless a loop has begun at its end.
        if echoing > _LONGEST_PAUSE or self._budget < _LARGEST_WINDOW:
            return _SMALLEST_WINDOW
        return min(echoing + BLOCK, self._position, _LARGEST_WINDOW)

    def _whole(self, run: Run) -> int:
        return min(self._position - run.start, _LARGEST_WINDOW)

    def _look(self, window: int) -> None:
        self._budget -= window
        allowance = allowance_for(self._recent(window))
        if self.run and (allowance is None or allowance > self.run.allowance) and window < self._whole(self.run):
            self._look(self._whole(self.run))  # a glance may miss one of a few shuffled lines
            return
        if allowance is None:
            self.run = None
        elif self.run is None:
            self.run = Run(self._position - window, allowance, uncertainty=2 * BLOCK)
        elif allowance < self.run.allowance:  # what came before may have been meant, and does not count against this
            self.run = Run(self._position - window // 2, allowance)
        else:
            self.run.allowance = allowance
        since = self.run.start if self.run else self._echoing_since
        self._due = self._position + min((self._position - since) // 2, _LONGEST_PAUSE)
