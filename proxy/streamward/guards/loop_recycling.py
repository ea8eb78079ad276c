"""Inexact loops: when to take a close look at the text, and what has been found so far.

A close look (loop_shapes) costs hundreds of nanoseconds a character. So it is taken only where a cheap test finds
the text echoing itself, at growing intervals, and from a budget that keeps the worst case small.
"""

from collections.abc import Callable

from streamward.guards.loop_runs import BLOCK, Run
from streamward.guards.loop_shapes import room_for

_PROBE = 12  # bytes
_EARSHOT = 3_000  # bytes

_SMALLEST_WINDOW = 3 * BLOCK
_LARGEST_WINDOW = 16 * BLOCK
_LONGEST_PAUSE = 24 * BLOCK
_FULL_BUDGET = 60_000  # characters that may be looked at closely
_BUDGET_SHARE = 12  # one more is earned for so many characters of text


class Echoes:
    """The cheap test: do two of three samples of a block occur in the text just before it, digits aside?"""

    def __init__(self) -> None:
        self._earlier = b""

    def heard_before(self, block: str) -> bool:
        earlier = self._earlier
        text = block.encode("utf-8", "replace").translate(None, b"0123456789")
        self._earlier = (earlier + text)[-_EARSHOT:]
        third = len(text) // 3
        last = text[-_PROBE:] in earlier
        if last == (text[third : third + _PROBE] in earlier):
            return last
        return text[2 * third : 2 * third + _PROBE] in earlier


class Recycling:
    def __init__(self, recent: Callable[[int], str]) -> None:
        self.run: Run | None = None
        self._recent = recent
        self._position = 0
        self._echoing_since = 0
        self._echoed = False
        self._due = 0
        self._budget = _FULL_BUDGET

    def add(self, size: int, echoed: bool, periodic: bool) -> None:
        """Take the next block. A `periodic` one is left to the tracker of exact loops."""
        self._position += size
        self._budget = min(self._budget + size // _BUDGET_SHARE, _FULL_BUDGET)
        if not echoed:
            self._note_new_text()
        elif self._position >= self._due and not periodic and self._budget >= self._window():
            self._look()
        self._echoed = echoed

    def recheck(self) -> bool:
        """Look again, whatever the budget: a text is never cut on an old finding."""
        run = self.run
        if not (run and self._echoed):
            return False
        room = run.room
        self._look()
        return self.run is run and run.room == room

    def is_settled(self) -> bool:
        return self.run is not None and self._position - self.run.start >= 2 * _SMALLEST_WINDOW and self.recheck()

    def _note_new_text(self) -> None:
        if self.run and self._echoed:  # may be noise: the next block decides
            self._due = self._position
        else:
            self.run = None
            self._echoing_since = self._position
            self._due = self._position + _SMALLEST_WINDOW - BLOCK

    def _window(self) -> int:
        if self.run:
            return min(self._position - self.run.start, _LARGEST_WINDOW)
        echoing = self._position - self._echoing_since
        # After so long it is data, unless a loop has begun at its end.
        return _SMALLEST_WINDOW if echoing > _LONGEST_PAUSE else min(echoing + BLOCK, _LARGEST_WINDOW)

    def _look(self) -> None:
        window = self._window()
        self._budget -= window
        room = room_for(self._recent(window))
        if room is None:
            self.run = None
        elif self.run is None:
            self.run = Run(self._position - window, room)
        elif room < self.run.room:  # what came before may have been meant, and does not count against this
            self.run = Run(self._position - window // 2, room)
        else:
            self.run.room = room
        since = self.run.start if self.run else self._echoing_since
        self._due = self._position + min((self._position - since) // 2, _LONGEST_PAUSE)
