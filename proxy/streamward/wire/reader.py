"""Reads events into frames. A dialect's reader says what one event means; the rest is common to all."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from streamward.wire.failure import ErrorClass, Failure, told_in_bytes
from streamward.wire.framing import Framing
from streamward.wire.jsonio import dumps, loads, loads_partly
from streamward.wire.parts import OUTPUT, Done, Fragment, Frame, Part, Text
from streamward.wire.shapes import REFUSED, Shape
from streamward.wire.surrogates import Surrogates

# The guards' cost for each frame is small beside that of a larger event, which a run would only copy.
_LARGEST_IN_A_RUN = 2048
#: The parts of an event, or the frames that must stand for one that is out of order.
Reading = list[Part] | tuple[Frame, ...]


class Reader(ABC):
    """Reads the events, or the JSON body, of one attempt."""

    shape: ClassVar[Shape[Any]]
    #: The API opens a reply, with its `reply_id`, before the model begins to work.
    opens_before_work: ClassVar[bool] = False
    #: The reader has made up, moved or dropped events that the provider got wrong.
    filled_gaps = False
    #: The first text that was no event at all: perhaps an error in plain words, or a web page.
    stray_text = b""
    #: The provider's id for this reply, in the dialects where a later request can name it.
    reply_id = ""
    #: The JSON that gave the token counts, in the dialects where a server may also name itself there.
    usage_payload = b""
    #: A finish reason has come.
    finished = False

    def __init__(self, framing: Framing) -> None:
        self.framing = framing
        #: What a later request might give as one of its `references`.
        self.state_ids: list[str] = []
        #: The highest choice that has begun, even with nothing to say yet.
        self.last_choice = 0
        self._surrogates: Surrogates | None = None

    @property
    def repairs(self) -> list[str]:
        """The names of the repairs that the reader made, for the client's `streamward` object."""
        mended = self._surrogates is not None and self._surrogates.changed
        return ["events_added"] * self.filled_gaps + ["characters_mended"] * mended

    @property
    def is_mid_block(self) -> bool:
        """Whether a block is open, so that an end marker now would be one that a gateway added to a cut stream."""
        return False

    @property
    def is_at_work(self) -> bool:
        """Whether the provider is reasoning or running a tool of its own, where a long silence is normal."""
        return False

    @abstractmethod
    def parts(self, event: Any, payload: bytes) -> Reading:
        """Returns what one event means. `event` is `payload`, decoded to the reader's shape."""

    @abstractmethod
    def whole(self, body: bytes) -> list[Frame] | None:
        """Returns what a JSON body means, or None if it is not this dialect's. Raises ValueError if it is not JSON."""

    def may_go_on(self, body: bytes) -> bool:
        """Whether one whole JSON value may be only the first event of a stream."""
        return False

    def read(self, events: list[bytes]) -> list[Frame]:
        """Reads events. Consecutive pieces of one text or one call become one frame, which the guards check once."""
        frames: list[Frame] = []
        # What would carry on the last frame, and the events and texts that have.
        run_key: object = None
        run: list[bytes] = []
        texts: list[str] = []
        decode = self.shape.decode
        parts: Reading
        its_run_key: object
        for event in events:
            if not (payload := self.framing.plain_payload(event)):
                event, parts = self._unusual(event)
            else:
                try:
                    decoded = decode(payload)
                except REFUSED:
                    event, parts = self._leniently(event, payload)
                else:
                    parts = self.parts(decoded, payload)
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
        """Reads the event that the stream ended in. Half an event is dropped, since the missing finish shows the cut.

        After a finish nothing else would show it, so there half an event that holds more output is a failure.
        """
        framing, finished, frames = self.framing, self.finished, self.read([event])
        kept = [frame for frame in frames if not _is_corrupt(frame)]
        if (
            not finished
            or len(kept) == len(frames)
            or framing.end_payload.startswith(payload := framing.fields(event).data)
        ):
            return kept
        try:
            data = loads_partly(payload)
        except ValueError:
            return frames
        begun = self.read([framing.event(dumps(data))]) if isinstance(data, dict) else []
        lost = any(isinstance(part, (*OUTPUT, Failure)) for frame in begun for part in frame.parts)
        return frames if lost else kept

    def mend(self, payload: bytes, parts: list[Part]) -> Frame:
        """Returns the frame of an event that is out of order, marked as edited so that the writer puts it right."""
        self.filled_gaps = True
        return Frame(self.framing.event(payload.strip().replace(b"\n", b" ")), []).edit(parts)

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
        """Reads an event that is not just one JSON object. Returns the bytes that may go on, and their meaning."""
        name, payload, stray, event = self.framing.fields(given)
        is_done = payload.startswith(self.framing.end_payload)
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
