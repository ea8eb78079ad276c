"""The way that most events take when they come one at a time.

While every guard would let plain text by unchanged, an event is only read, and goes out at once. The guards, the ledger
and the writer are shown such events later, as one frame, and always before anything else happens.
"""

from streamward.wire import sse
from streamward.wire.parts import Channel, Frame, run_of
from streamward.wire.reader import Reader

_MOST_EVENTS = 32


class Express:
    __slots__ = ("_channel", "_events", "_leeway", "_reader", "_texts")

    def __init__(self, reader: Reader, channel: Channel, leeway: float) -> None:
        """`leeway` is how many characters of `channel` the guards will let by without looking."""
        self._reader, self._channel, self._leeway = reader, channel, leeway
        self._events: list[bytes] = []
        self._texts: list[str] = []

    def takes(self, chunk: bytes) -> bool:
        payload = sse.usual_data(chunk)
        text = self._reader.text_in(payload) if payload else None
        if text is None or self._reader.lane is not self._channel:
            return False
        self._leeway -= len(text)
        if self._leeway < 0 or len(self._events) == _MOST_EVENTS:
            return False
        self._events.append(chunk)
        self._texts.append(text)
        return True

    def taken(self) -> list[Frame]:
        return [run_of(self._events, self._texts, self._channel)] if self._events else []
