"""Remembers what a client has been sent untouched, in case the rest of the reply must be written to fit it."""

from io import StringIO

from streamward.wire.framing import Framing
from streamward.wire.parts import Fragment, Frame, Text, is_piece, said_in, saying


class SentEvents:
    """The events that a client has. Of a run of text or arguments, only the first event and the text are kept."""

    __slots__ = ("_entries", "_framing", "_run_key", "_said", "is_begun", "last_piece")

    def __init__(self, framing: Framing) -> None:
        self._framing = framing
        self._entries: list[Frame | tuple[bytes, Text | Fragment, StringIO]] = []
        #: The channel or call whose text the last entry gathers, if it does.
        self._run_key: object = None
        self._said: StringIO
        self.is_begun = False
        self.last_piece: Frame | None = None

    def noted(self, frames: list[Frame]) -> bytes:
        """Note the frames, and return their bytes."""
        written = []
        for frame in frames:
            written.append(raw := frame.raw)
            if (text := frame.plain) and text.channel is self._run_key:
                self._said.write(text.text)
                self.last_piece = frame
            elif len(frame.parts) == 1 and is_piece(part := frame.parts[0]):
                run_key = part.channel if isinstance(part, Text) else part.index
                if run_key != self._run_key:
                    self._run_key, self._said, self.is_begun = run_key, StringIO(), True
                    self._entries.append((frame.first_event, part, self._said))
                self._said.write(said_in(part))
                self.last_piece = frame
            elif frame.parts or self._framing.has_data(raw):  # not a comment or a blank line
                self._run_key, self.is_begun = None, True
                self._entries.append(frame)
        return b"".join(written)

    def drain(self) -> list[Frame]:
        entries, self._entries, self._run_key = self._entries, [], None
        return [_gathered(*entry) if isinstance(entry, tuple) else entry for entry in entries]


def _gathered(first_event: bytes, first: Text | Fragment, said: StringIO) -> Frame:
    return Frame(first_event, [saying(first, said.getvalue())])
