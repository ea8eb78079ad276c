"""The guard that joins a new attempt to what the client already has."""

from collections.abc import Iterator
from contextlib import contextmanager

from streamward.guards.guard import Context, Guard, Halt
from streamward.guards.strings import shared_length
from streamward.turn.resume.align import Aligner, Asked, Prefilled, Replayed
from streamward.turn.resume.asking import tip_of
from streamward.turn.resume.endings import ends_a_sentence
from streamward.turn.resume.join import SKIPPED_TO_CALL, Join, Method, Misfit, misfit
from streamward.turn.resume.restarts import RepeatedStart
from streamward.wire.parts import Channel, Finish, Fragment, Frame, Opaque, Part, Reason, Text, Usage


class Seam(Guard):
    """Drops what the client has from the new attempt, and halts it if it does not fit."""

    name = "resume"

    def __init__(self, context: Context, join: Join, has_blocks: bool) -> None:
        """`has_blocks` says that in this dialect each stretch of reasoning stands apart, with its own signature."""
        super().__init__(context)
        self._join, self._old = join, join.delivered
        self._aligner = _aligner_for(join)
        #: Without blocks, a new signature would be taken for that of the reasoning which the client already has.
        self._mixes_reasoning = not has_blocks and bool(self._old.reasoning or self._old.has_signature)
        self._takes_signature = not self._mixes_reasoning and (
            not self._is_past_reasoning or ((join.needs_call or join.wants_new_reply) and not has_blocks)
        )
        #: White space that the client has, though it has no answer yet.
        self._blank = "" if self._old.answer.strip() else self._old.answer
        self._preface = join.preface
        self._reasoning, self._new_reply = RepeatedStart(self._old.reasoning), RepeatedStart(self._old.answer)
        self._dropped_bytes = 0
        self._has_dropped_reasoning = self._has_estimated = False

    def take(self, frame: Frame, out: list[Frame]) -> None:
        text, aligner = frame.plain, self._aligner
        is_answer = text is not None and text.channel is Channel.ANSWER
        if self.held and Finish in map(type, frame.parts):  # some servers put one on every chunk
            self.held = [held for held in self.held if held.without(Finish).parts or held.raw]
        if text and (aligner or not is_answer) and frame.members:
            # So that the join falls in the same event however they arrived.
            for piece in frame.split() if frame.edited else frame.halves():
                self.take(piece, out)
        elif not frame.has_output and (self._is_waiting or self._holds_finish or self._finishes_early(frame)):
            self.held.append(frame)  # the end of a block, or the finish, must not overtake its text
        else:
            self._pass(frame, out)

    def close(self, whole: bool, out: list[Frame]) -> None:
        if not whole:
            return
        finishes = (part for frame in self.held for part in frame.parts if isinstance(part, Finish))
        # Text that came after the finish may be held too.
        finish = next(finishes, Finish(self.context.reply.finishes.get(0, Reason.STOP)))
        with _halting():
            self._end_text(finish, [], out)
        self._pass_held(out)
        if self._has_estimated:
            self.repairs.add("usage_estimated")

    @property
    def _is_waiting(self) -> bool:
        """Whether text has come that is not yet known to fit."""
        return self._aligner is not None and self._aligner.has_text and not self._aligner.is_settled

    def _finishes_early(self, frame: Frame) -> bool:
        """Whether the frame has a finish after which text that settles the join, or other frames, may still come."""
        is_open = bool(self.held) or (self._aligner is not None and not self._aligner.is_settled)
        return is_open and Finish in map(type, frame.parts)

    def _pass(self, frame: Frame, out: list[Frame]) -> None:
        parts: list[Part] = []
        try:
            with _halting():
                for part in frame.parts:
                    self._join_part(part, parts, out)
        except Halt:
            if not (frame.has_output and any(map(_is_safety_stop, frame.parts))):
                raise
            self.take(frame.without(Text, Fragment, Opaque), out)  # the stop is final, though its output does not fit
            return
        if self.held and frame.has_output and not (self._is_waiting or self._holds_finish):
            self._pass_held(out)
        out.append(frame if parts == frame.parts else frame.edit(parts))

    @property
    def _holds_finish(self) -> bool:
        return any(Finish in map(type, frame.parts) for frame in self.held)

    def _pass_held(self, out: list[Frame]) -> None:
        held, self.held = self.held, []
        for frame in held:
            self._pass(frame, out)

    def _join_part(self, part: Part, parts: list[Part], out: list[Frame]) -> None:
        if isinstance(part, Text):
            self._dropped_bytes += len(part.text.encode(errors="replace"))
            (self._answer if part.channel is Channel.ANSWER else self._thought)(part, parts)
        elif isinstance(part, Usage):
            parts.append(self._usage(part))
        elif isinstance(part, Opaque) and not part.binding:
            is_new = self._aligner.joined if self._aligner else not self._join.wants_only_calls
            signs_what_is_gone = part.signs_text and self._has_dropped_reasoning
            if (self._takes_signature and not signs_what_is_gone) if part.is_signature else is_new:
                parts.append(part)
        elif isinstance(part, Finish) and self._finishes_early(Frame.made(part)):
            self.held.append(Frame.made(part))
        else:
            if isinstance(part, Fragment | Finish | Opaque):
                self._end_text(part, parts, out)
            parts.append(part)

    @property
    def _is_past_reasoning(self) -> bool:
        """Whether the reply is at a stage where the new attempt's reasoning would be out of place."""
        return self._join.wants_only_calls or (bool(self._old.answer) and not self._old.answer.isspace())

    def _answer(self, part: Text, parts: list[Part]) -> None:
        if self._join.wants_only_calls:
            self._drop(part)
        elif self._join.wants_new_reply and self._is_past_reasoning:
            self._say(self._new_reply.feed(part.text), parts)
        elif self._aligner is None:
            same = shared_length(part.text, 0, self._blank)
            self._blank = self._blank[same:] if same == len(part.text) else ""
            self._say(part.text[same:], parts)
        else:
            if self.repairs:  # an earlier guard changed the text, and white space may have gone with that
                self._distrust_prefill()
            self._say(self._aligner.feed(part.text), parts)

    def _thought(self, part: Text, parts: list[Part]) -> None:
        if not self._is_past_reasoning:
            if part.channel is Channel.SIGNED and self._mixes_reasoning:
                part = Text(part.text, Channel.REASONING)
            text = part.text if part.channel is Channel.SIGNED else self._reasoning.feed(part.text)
        else:  # thoughts about how to carry on are no part of the answer, and would show the proxy's wording
            self._distrust_prefill()
            text = part.text if self._aligner and self._aligner.joined and part.channel is not Channel.SIGNED else ""
        if text:
            self._say(text, parts, part.channel)
        else:
            self._has_dropped_reasoning = True
            self._drop(part)

    def _distrust_prefill(self) -> None:
        """Demand the tip of a prefilled reply, since a model that reasons first is not simply carrying on."""
        if isinstance(self._aligner, Prefilled) and not self._aligner.joined:
            unjudged, self._aligner = self._aligner.new, Asked(self._old.answer, tip_of(self._old.answer.strip()))
            self._aligner.new = unjudged

    def _end_text(self, next_part: Fragment | Finish | Opaque, parts: list[Part], out: list[Frame]) -> None:
        """Send the text that was held: with the text in `parts` if there is any, or else in a frame of its own."""
        last = parts if Text in map(type, parts) else []
        self._last_text(next_part, last)
        if last and last is not parts:
            out.append(Frame.made(*last))

    def _last_text(self, next_part: Fragment | Finish | Opaque, parts: list[Part]) -> None:
        aligner, finishes = self._aligner, isinstance(next_part, Finish)
        if not finishes:
            preface, self._preface = self._preface, ""
            self._say(preface, parts)
        if aligner is None or aligner.is_settled:
            return
        if _is_safety_stop(next_part):
            aligner.drop_the_rest()  # a safety stop ends the reply, whether or not the text would have fitted
            return
        if aligner.joined:
            if isinstance(next_part, Finish) and next_part.reason is Reason.LENGTH:
                aligner.drop_the_rest()  # the limit came before it could be told from a repeat
            self._say(aligner.end(), parts)
            return
        if self._old.call_due and not finishes and self._join.continuation and not aligner.has_text:
            aligner.drop_the_rest()  # the text was complete, and this call was made in sight of it
            return
        if not (finishes or aligner.has_text):
            raise Halt(SKIPPED_TO_CALL)
        if _is_cut_off(next_part) and aligner.may_be_starting_again:
            raise Misfit("it may have been starting again")
        added = aligner.end()
        if not (added.strip() or isinstance(aligner, Replayed)):
            is_ended = ends_a_sentence(self._old.answer)
            if isinstance(next_part, Finish):
                may_be_all = is_ended and not self._old.answer.rstrip().endswith((":", "："))
                if next_part.reason is not Reason.LENGTH and not (may_be_all and isinstance(aligner, Prefilled)):
                    raise Misfit("it added nothing")
            elif not (is_ended or self._old.call_due):
                raise Halt(SKIPPED_TO_CALL)
        self._say(added, parts)

    def _say(self, text: str, parts: list[Part], channel: Channel = Channel.ANSWER) -> None:
        if text:
            self._dropped_bytes -= len(text.encode(errors="replace"))
            parts.append(Text(text, channel))

    def _drop(self, part: Text) -> None:
        if self.context.watch_held_text:
            self.context.watch_held_text(0, part.text)

    def _usage(self, usage: Usage) -> Usage:
        estimate = self._join.as_one_attempt(usage, self._dropped_bytes)
        self._has_estimated |= estimate != usage
        return estimate


@contextmanager
def _halting() -> Iterator[None]:
    """Turn any exception into a misfit. If this guard stepped aside after a bug, the client would get text twice."""
    try:
        yield
    except Halt:
        raise
    except Exception as error:
        raise Halt(misfit(str(error) if isinstance(error, Misfit) else "the proxy failed to compare them")) from None


def _is_safety_stop(part: Part) -> bool:
    return isinstance(part, Finish) and part.reason is Reason.FILTERED


def _is_cut_off(ending: Part) -> bool:
    """Whether the model may have had more to say: it met the token limit, or the proxy supplied the finish."""
    return isinstance(ending, Finish) and (ending.reason is Reason.LENGTH or not ending.word)


def _aligner_for(join: Join) -> Aligner | None:
    answer = join.delivered.answer
    if join.method is None or not answer.strip():
        return None
    if join.method is Method.PREFILL:
        return Prefilled(answer, join.trimmed)
    return Asked(answer, join.tip) if join.method is Method.ASK else Replayed(answer)
