"""What the client has been given, and what is being kept from it."""

from io import StringIO

from streamward.wire.parts import Boundary, Channel, Fragment, Frame, Opaque, Text, tokens_in


class Ledger:
    def __init__(self, streamed: bool) -> None:
        self._streamed = streamed
        #: This attempt's frames that have not gone out: those that wait for output, or all if it is not streamed.
        self.held: list[Frame] = []
        self._flowing = False
        #: Sound text of a failed attempt. Another attempt would replace it; if none does, it goes out before the error.
        self._salvage: list[Frame] = []
        self._answer = StringIO()
        self._reasoning = StringIO()
        self._deltas = 0
        #: The client has output, so no attempt can start afresh.
        self.delivered = False
        #: The client has something that no other attempt can carry on from.
        self.bound = False
        self.has_signed_reasoning = False

    @property
    def answer(self) -> str:
        return self._answer.getvalue()

    @property
    def reasoning(self) -> str:
        return self._reasoning.getvalue()

    @property
    def characters(self) -> int:
        return self._answer.tell() + self._reasoning.tell()

    @property
    def tokens(self) -> int:
        """An estimate. Deltas of about a token's size are a token each, which is surer than going by the bytes."""
        by_size = tokens_in(self.answer + self.reasoning)
        return self._deltas if 0.6 * by_size <= self._deltas <= 2 * by_size else by_size

    def admit(self, frames: list[Frame]) -> list[Frame]:
        """Of frames that the guards let go, those that go to the client now."""
        if not (self._flowing and frames and frames[-1].plain):
            frames = self._ready(frames)
        for frame in frames:
            text = frame.plain
            if text:
                self._deltas += len(frame.members[1]) if frame.members else 1
            if text and text.channel is Channel.ANSWER:
                self._answer.write(text.text)
            else:
                self._record(frame)
        return frames

    def _ready(self, frames: list[Frame]) -> list[Frame]:
        """Output lets go of all before it. What a new attempt could not undo waits for the next output."""
        ready = next((at + 1 for at in reversed(range(len(frames))) if _is_firm(frames[at])), 0)
        if not self._streamed or not (ready or self._flowing):
            self.held += frames
            return []
        while ready < len(frames) and not _is_tentative(frames[ready]):
            ready += 1
        going, self.held = self.held + frames[:ready], frames[ready:]
        self._flowing, self.delivered, self._salvage = not self.held, True, []
        return going

    def opening(self) -> list[Frame]:
        """Give up the opening events, though no output has come."""
        count = next((at for at, frame in enumerate(self.held) if frame.parts), len(self.held))
        frames, self.held = self.held[:count], self.held[count:]
        return frames

    def whole(self, last: list[Frame]) -> list[Frame]:
        frames, self.held = self.held + last, []
        return frames

    def failed(self, sound: list[Frame]) -> None:
        frames = self.whole(sound)
        self._flowing = False
        texts = (part.text for frame in frames for part in frame.parts if isinstance(part, Text))
        if self._streamed and (
            any(text.strip() for text in texts) or (self.delivered and any(f.has_output for f in frames))
        ):
            self._salvage = frames

    def salvage(self) -> list[Frame]:
        frames, self._salvage = self._salvage, []
        return [*self.admit(frames), *self.whole([])]

    def forget_salvage(self) -> None:
        self._salvage = []

    def _record(self, frame: Frame) -> None:
        for part in frame.parts:
            if isinstance(part, Text):
                (self._answer if part.channel is Channel.ANSWER else self._reasoning).write(part.text)
                self.has_signed_reasoning = self.has_signed_reasoning or part.channel is Channel.SIGNED
            elif isinstance(part, Fragment) or (isinstance(part, Opaque) and part.binding):
                self.bound = True
            elif isinstance(part, Opaque) and part.seal:
                self.has_signed_reasoning = True


def _is_firm(frame: Frame) -> bool:
    return any(
        isinstance(part, Text | Fragment) or (isinstance(part, Opaque) and not part.seal) for part in frame.parts
    )


def _is_tentative(frame: Frame) -> bool:
    """A sealed block could not be marked as abandoned, and providers refuse an empty one in the next turn."""
    return any(
        (isinstance(part, Opaque) and part.seal) or (isinstance(part, Boundary) and part.opens_answer)
        for part in frame.parts
    )
