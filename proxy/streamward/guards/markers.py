"""Finds literal markers in text that arrives in pieces, with the same result wherever the pieces part."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Found(NamedTuple):
    """A marker and its place. If `marker` is None, only the text from `start` on could still become one."""

    start: int
    end: int
    marker: str | None


class Markers:
    """A set of markers to search for. The leftmost wins, and of two that start together, the longer."""

    def __init__(self, markers: Iterable[str], ignore_case: bool = True) -> None:
        self._markers = sorted(set(markers), key=len, reverse=True)
        self._longest = len(self._markers[0]) if self._markers else 0
        flags = re.IGNORECASE if ignore_case else re.NOFLAG
        beginnings = {marker[:size] for marker in self._markers for size in range(1, len(marker))}
        firsts = _either({marker[0] for marker in self._markers})
        #: Finds a character with which a marker starts, which most text lacks.
        self.could_be_in = re.compile(firsts, flags).search
        self._whole = re.compile(f"(?={firsts})(?:{_either(self._markers, '({})')})", flags)
        self._begun = re.compile(rf"(?={firsts})(?:{_either(beginnings)})\Z", flags)

    def find(self, text: str, final: bool, start: int = 0) -> Found:
        """Find the first marker from `start` on. `final` says that no more text will come."""
        if not (first := self.could_be_in(text, start)):
            return Found(len(text), len(text), None)
        begun = None if final else self._begun.search(text, max(first.start(), len(text) - self._longest))
        return self._choose(self._whole.search(text, first.start()), begun, text)

    def at_start(self, text: str, final: bool) -> Found:
        """Find a marker that the text starts with."""
        return self._choose(self._whole.match(text), None if final else self._begun.match(text), text)

    def _choose(self, whole: re.Match[str] | None, begun: re.Match[str] | None, text: str) -> Found:
        if whole and whole.lastindex and not (begun and begun.start() <= whole.start()):
            return Found(whole.start(), whole.end(), self._markers[whole.lastindex - 1])
        return Found(begun.start() if begun else len(text), len(text), None)


def _either(literals: Iterable[str], form: str = "{}") -> str:
    return "|".join(form.format(re.escape(literal)) for literal in literals) or "(?!)"
