"""Helpers that keep the work on long texts linear."""

import re
from bisect import bisect_left

_SPACE = re.compile(r"\s*")
_BATCH = 64
_STRIDE = 500


class Pieces:
    """A text that arrives in pieces. Small strings cost many times their length, so they are joined in batches."""

    __slots__ = ("_batches", "_pieces")

    def __init__(self, start: str = "") -> None:
        self._pieces = [start]
        self._batches = 0

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        if len(self._pieces) > self._batches + _BATCH:
            self._pieces[self._batches :] = ["".join(self._pieces[self._batches :])]
            self._batches += 1

    @property
    def last(self) -> str:
        return self._pieces[-1]

    @property
    def text(self) -> str:
        if len(self._pieces) > 1:
            self._pieces, self._batches = ["".join(self._pieces)], 0
        return self.last


def space_after(text: str, at: int) -> int:
    """Return the offset at which the white space that starts at `at` ends."""
    found = _SPACE.match(text, at)
    return found.end() if found else at


def shared_length(text: str, start: int, other: str) -> int:
    """Return the length of the start that `text[start:]` and `other` share."""
    done = 0
    while (block := other[done : done + _STRIDE]) and text.startswith(block, start + done):
        done += len(block)
    sizes = range(1, len(block) + 1)
    return done + bisect_left(sizes, True, key=lambda size: not text.startswith(block[:size], start + done))


def with_pairs_joined(text: str) -> str:
    """Join each surrogate pair into one character. JSON writes some as two escapes, which Python keeps apart."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
