"""A citation points into the provider's text by position. This keeps it true when the client's text differs."""

from typing import Any

_POSITIONS = ("start_index", "end_index", "index")


class Offsets:
    """Where characters were taken out of one answer."""

    __slots__ = ("_removed", "cuts", "sent")

    def __init__(self, sent: int = 0) -> None:
        """`sent` is how many characters the client has before the provider's text begins."""
        self.sent, self._removed = sent, -sent
        #: For a position in the client's text, how much was removed up to there.
        self.cuts = {0: -sent} if sent else {}

    def note(self, given: str, written: str) -> None:
        """Notes that the provider said `given`, and the client got `written` for it."""
        if given != written:
            start = given.find(written)
            if start > 0:
                self.cuts[self.sent] = self._removed + start
            self._removed += len(given) - len(written)
            self.cuts[self.sent + (len(written) if start >= 0 else 0)] = self._removed
        self.sent += len(written)

    def moved(self, note: Any, origin: int = 0) -> Any:
        """Returns annotations with their positions counted from `origin` in the client's text."""
        if isinstance(note, list):
            return [self.moved(item, origin) for item in note]
        if not isinstance(note, dict):
            return note
        places = {key: max(self._place(note[key]) - origin, 0) for key in _POSITIONS if type(note.get(key)) is int}
        inner = {"url_citation": self.moved(note["url_citation"], origin)} if "url_citation" in note else {}
        return note | places | inner

    def _place(self, position: int) -> int:
        removed = 0
        for cut, total in self.cuts.items():
            if position - removed < cut:
                break
            if position - total < cut:
                return cut
            removed = total
        return position - removed
