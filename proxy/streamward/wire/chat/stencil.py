"""Spares the parsing of an event that differs only in its text from the last one that was written anew."""

from streamward.wire.jsonio import dumps_whole
from streamward.wire.parts import Channel, Frame

#: The bytes of an event before and after its text.
Margins = tuple[bytes, bytes]
# Some providers pad each event differently, and then no stencil ever fits.
_MOST_CUTS_IN_VAIN = 8


class Stencil:
    """One event of plain text with the text cut out, as it came and as it was written."""

    _given: Margins | None = None
    _written: Margins | None = None
    #: What the guards made of it: the channel of its text, and whether they edited it.
    _fate: tuple[Channel, bool] | None = None
    _cuts_in_vain = 0

    def cut(self, frame: Frame, written: bytes) -> None:
        """Makes the stencil from a frame of one event, and what the client got for it."""
        if not (text := frame.plain):
            return
        self._cuts_in_vain += 1
        if self._cuts_in_vain > _MOST_CUTS_IN_VAIN:
            self._given = None
            return
        string = dumps_whole(text.text)
        self._given, self._written = _margins(frame.raw, string), _margins(written, string)
        self._fate = text.channel, frame.edited

    def apply(self, frame: Frame) -> bytes | None:
        """Returns what to write for a frame, or None unless its events differ from the stencil's only in their text."""
        text = frame.plain
        if not (self._given and self._written and text) or (text.channel, frame.edited) != self._fate:
            return None
        texts = members[1] if (members := frame.members) else [text.text]
        strings = list(map(dumps_whole, texts))
        if "".join(texts) != text.text or _events(self._given, strings) != frame.raw:
            return None
        self._cuts_in_vain = 0
        return _events(self._written, strings)


def _margins(event: bytes, string: bytes) -> Margins | None:
    """Splits an event round a string. None unless that occurs just once, since it could be another field's."""
    head, found, tail = event.partition(string)
    return (head, tail) if found and event.rfind(string) == len(head) else None


def _events(margins: Margins, strings: list[bytes]) -> bytes:
    head, tail = margins
    return head + (tail + head).join(strings) + tail
