"""What the client has been given, and what is being kept from it."""

from io import StringIO

from streamward.wire.parts import Channel, Fragment, Frame, Opaque, Text, tokens_in


class Ledger:
    def __init__(self, streamed: bool) -> None:
        self._streamed = streamed
        #: This attempt's frames that have not gone out: its opening events, or all of a reply that is not streamed.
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
        if not self._flowing:
            self.held += frames
            if not (self._streamed and any(frame.has_output for frame in frames)):
                return []
            frames, self.held, self._salvage = self.held, [], []
            self._flowing = self.delivered = True
        for frame in frames:
            text = frame.plain
            if text:
                self._deltas += len(frame.members[1]) if frame.members else 1
            if text and text.channel is Channel.ANSWER:
                self._answer.write(text.text)
            else:
                self._record(frame)
        return frames

    def opening(self) -> list[Frame]:
        """Give up the opening events, though no output has come."""
        frames, self.held = self.held, []
        return frames

    def whole(self, last: list[Frame]) -> list[Frame]:
        return self.opening() + last

    def failed(self, sound: list[Frame]) -> None:
        frames = self.opening() + sound
        self._flowing = False
        texts = (part.text for frame in frames for part in frame.parts if isinstance(part, Text))
        if self._streamed and any(self.delivered or not text.isspace() for text in texts):
            self._salvage = frames

    def salvage(self) -> list[Frame]:
        frames, self._salvage = self._salvage, []
        return self.admit(frames)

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
