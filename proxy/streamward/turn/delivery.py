"""What the client has been given."""

from io import StringIO

from streamward.turn.resume.join import Delivered
from streamward.wire.parts import Channel, Fragment, Frame, Opaque, Text, tokens_in

_ANSWER = Channel.ANSWER  # a look-up in an enum is slow
_NOTHING = Delivered()


class Delivery:
    """Records the output that has gone to the client. An attempt that is discarded leaves no trace here."""

    #: Grows with each delivery of output.
    position = 0
    #: The client has something that no other attempt can carry on from.
    is_bound = False
    _has_signature = _has_opaque_answer = False
    _deltas = 0

    def __init__(self) -> None:
        self._answer = StringIO()
        self._reasoning = StringIO()

    @property
    def answer(self) -> str:
        return self._answer.getvalue()

    @property
    def has_answer(self) -> bool:
        return self.is_bound or self._has_opaque_answer or bool(self._answer.getvalue().strip())

    @property
    def has_reasoning(self) -> bool:
        return self._has_signature or self._reasoning.tell() > 0

    @property
    def is_in_signed_reasoning(self) -> bool:
        return self._has_signature and not self.has_answer

    @property
    def estimated_tokens(self) -> int:
        return tokens_in(self._answer.getvalue() + self._reasoning.getvalue())

    def delivered(self, call_due: bool) -> Delivered:
        if not self.position:
            return _NOTHING
        answer, by_size = self._answer.getvalue(), self.estimated_tokens
        # Deltas of about a token's size are a token each, which is surer than going by the bytes.
        tokens = self._deltas if 0.6 * by_size <= self._deltas <= 2 * by_size else by_size
        return Delivered(
            answer, self._reasoning.getvalue(), tokens, self._has_signature, call_due and bool(answer.strip())
        )

    def enter(self, frames: list[Frame]) -> bool:
        """Record frames that go to the client, and return whether there was output among them."""
        before = self.position
        for frame in frames:
            text = frame.plain
            if text:
                self._deltas += len(frame.members[1]) if frame.members else 1
            if text and text.channel is _ANSWER:
                self._answer.write(text.text)
                self.position += 1
            elif frame.parts:
                self._enter_parts(frame)
        return self.position > before

    def _enter_parts(self, frame: Frame) -> None:
        for part in frame.parts:
            if isinstance(part, Text):
                (self._answer if part.channel is _ANSWER else self._reasoning).write(part.text)
                self._has_signature |= part.channel is Channel.SIGNED
            elif isinstance(part, Opaque):
                self.is_bound |= part.binding
                self._has_signature |= part.is_signature
                self._has_opaque_answer |= not part.is_signature
            elif isinstance(part, Fragment):
                self.is_bound = True
            else:
                continue
            self.position += 1
