"""From events to frames. A dialect's reader says what one event means; the rest is common to all."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from streamward.wire import sse
from streamward.wire.failure import ErrorClass, Failure, told_in_bytes
from streamward.wire.jsonio import loads, loads_partly
from streamward.wire.parts import OUTPUT, Done, Fragment, Frame, Part, Text
from streamward.wire.shapes import REFUSED, Shape
from streamward.wire.surrogates import Surrogates

# A larger event pays the guards little for its size, and would only be copied.
_LARGEST_IN_A_RUN = 2048
#: The parts of an event, or the frames that must stand for one that is out of order.
Reading = list[Part] | tuple[Frame, ...]


class Reader(ABC):
    """Reads the events, or the JSON body, of one attempt."""

    shape: ClassVar[Shape[Any]]
    #: It has made up, moved or dropped events that the provider got wrong.
    filled_gaps = False
    #: The first text that was no event at all: perhaps an error in plain words, or a web page.
    stray_text = b""
    #: The provider's id for this reply, in the dialects where a later request can name it.
    reply_id = ""
    #: A finish reason has come.
    finished = False

    def __init__(self) -> None:
        #: What a later request might give as one of its `references`.
        self.state_ids: list[str] = []
        #: The highest choice that has begun, even with nothing to say yet.
        self.last_choice = 0
        self._surrogates: Surrogates | None = None

    @property
    def repairs(self) -> list[str]:
        """Names for the client's `streamward` object."""
        mended = self._surrogates is not None and self._surrogates.changed
        return ["events_added"] * self.filled_gaps + ["characters_mended"] * mended

    @property
    def is_mid_block(self) -> bool:
        """An end marker now would be a gateway's, added to a stream that was cut."""
        return False

    @property
    def is_at_work(self) -> bool:
        """The provider is reasoning or running a tool of its own, where a long silence is normal."""
        return False

    @abstractmethod
    def parts(self, event: Any, payload: bytes) -> Reading:
        """What one event means. `event` is `payload`, decoded to the reader's shape."""

    @abstractmethod
    def whole(self, body: bytes) -> list[Frame] | None:
        """What a JSON body means. None if it is not this dialect's. Raises ValueError if it is not JSON."""

    def read(self, events: list[bytes]) -> list[Frame]:
        """Consecutive pieces of one text, or of one call's arguments, become one frame that pays the guards once."""
        frames: list[Frame] = []
        # What would carry on the last frame, and the events and texts that have.
        run_key: object = None
        run: list[bytes] = []
        texts: list[str] = []
        decode, parts_of, is_name = self.shape.decode, self.parts, sse.is_name
        parts: Reading
        its_run_key: object
        for event in events:
            head, _, payload = event[:-2].partition(b"data: ")
            # The numbers are `{` and the two line ends, which are found far faster so than as bytes.
            is_one_object = payload and payload[0] == 123 and 10 not in payload and 13 not in payload
            if not is_one_object or (head and (len(head) > 80 or not is_name(head))):
                event, parts = self._unusual(event)
            else:
                try:
                    decoded = decode(payload)
                except REFUSED:
                    event, parts = self._leniently(event, payload)
                else:
                    parts = parts_of(decoded, payload)
            part = parts[0] if len(parts) == 1 else None
            if type(part) is Text and not part.choice:
                text, its_run_key = part.text, part.channel
            elif type(part) is Fragment and not part.choice and part.is_piece:
                text, its_run_key = part.arguments, (part.index, part.exact, part.freeform)
            else:
                text = ""
            if text and its_run_key == run_key and len(event) <= _LARGEST_IN_A_RUN:
                run.append(event)
                texts.append(text)
                continue
            if run:
                frames[-1], run, texts = frames[-1].followed_by(run, texts), [], []
            if not isinstance(parts, list):
                frames += parts
            elif text:
                frames.append(Frame(event, parts, part if type(part) is Text else None))
                run_key = its_run_key
                continue
            else:
                frames.append(Frame(event, parts))
            run_key = None
            if parts and (said := frames[-1].parts) and type(said[-1]) in (Failure, Done):
                break  # had the rest come later, it would never have been read
        if run:
            frames[-1] = frames[-1].followed_by(run, texts)
        return self._surrogates.mended(frames) if self._surrogates else frames

    def read_last(self, event: bytes) -> list[Frame]:
        """The stream ended inside this event. A piece of one is no frame, since the ending speaks for it.

        After a finish the ending would pass for a whole reply, so there a piece that shows more output is a failure.
        """
        finished, frames = self.finished, self.read([event])
        kept = [frame for frame in frames if not _is_corrupt(frame)]
        if not finished or len(kept) == len(frames) or b"[DONE]".startswith(payload := sse.fields(event).data):
            return kept
        try:
            data = loads_partly(payload)
        except ValueError:
            return frames
        begun = self.read([sse.encode(data)]) if isinstance(data, dict) else []
        lost = any(isinstance(part, (*OUTPUT, Failure)) for frame in begun for part in frame.parts)
        return frames if lost else kept

    def mend(self, payload: bytes, parts: list[Part]) -> Frame:
        """The frame of an event that the writer must put in its right place."""
        self.filled_gaps = True
        return Frame(sse.event(payload.strip().replace(b"\n", b" ")), []).edit(parts)

    def _leniently(self, event: bytes, payload: bytes) -> tuple[bytes, Reading]:
        try:
            data = loads(payload)
        except ValueError:
            return b"", [Failure("The provider sent an event that is not valid JSON.", ErrorClass.CORRUPT_STREAM)]
        if not isinstance(data, dict):
            return b"", []  # `null` and its like carry nothing
        if not self._surrogates and b"\\ud" in payload.lower():
            self._surrogates = Surrogates()
        return event, self.parts(self.shape.fit(data), payload)

    def _unusual(self, given: bytes) -> tuple[bytes, Reading]:
        """An event that is anything but a name and one line of JSON: the part that may be passed on, and its sense."""
        if given == sse.DONE and not self.is_mid_block:
            return given, [Done()]
        name, payload, stray, event = sse.fields(given)
        is_done = payload.startswith(b"[DONE]")
        parts: Reading = []
        if name == "error" and (stray or not is_done):
            return b"", [told_in_bytes(stray or payload)]
        if is_done:
            parts = [cut_short() if self.is_mid_block else Done()]
        elif payload:
            try:
                decoded = self.shape.decode(payload)
            except REFUSED:
                event, parts = self._leniently(event, payload)
            else:
                parts = self.parts(decoded, payload)
        self.stray_text = self.stray_text or stray
        if stray[:1] not in (b"{", b"["):
            return event, parts
        said = parts if isinstance(parts, tuple) else (Frame(event, parts),)
        failure = Frame(b"", [_stray_failure(stray)])
        return b"", (failure,) if is_done else (*said, failure)


def cut_short() -> Failure:
    return Failure("The provider ended the stream before the reply was whole.", ErrorClass.TRANSPORT)


def begun_again() -> Failure:
    return Failure("The provider began its reply again in the same stream.", ErrorClass.CORRUPT_STREAM)


def _is_corrupt(frame: Frame) -> bool:
    return any(isinstance(part, Failure) and part.kind is ErrorClass.CORRUPT_STREAM for part in frame.parts)


def _stray_failure(stray: bytes) -> Failure:
    failure = told_in_bytes(stray)
    if b'"error"' in stray or failure.status:
        return failure
    return Failure("The provider sent JSON outside any event.", ErrorClass.CORRUPT_STREAM)
