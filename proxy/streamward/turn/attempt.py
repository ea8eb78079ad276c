"""One upstream request: its bytes go in, and frames that are fit for the client come out."""

import math
from collections.abc import Mapping, Sequence

from streamward.config.plan import Plan
from streamward.guards.guard import Context
from streamward.guards.lineup import guards_for
from streamward.guards.pipeline import Pipeline
from streamward.guards.reply_state import ReplyState
from streamward.turn.report import AttemptReport, Report
from streamward.turn.resume.join import Method
from streamward.turn.resume.seam import Seam
from streamward.turn.state import ASKING, CLOSED, OPEN, SCHEDULED, STALLED, moved
from streamward.turn.step import Outcome, Step, answer_in
from streamward.wire.decoder import MEGABYTE, Decoder, too_large
from streamward.wire.dialect import Dialect
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.frame_buffer import FrameBuffer
from streamward.wire.parts import Boundary, Fragment, Frame, Opaque, Text
from streamward.wire.request import Request
from streamward.wire.translation.requests import Translation

# What a held frame counts beyond its bytes, so that a flood of tiny events meets the limit too.
_FRAME_OVERHEAD = 256
_MEASURE_EVERY = 1 << 16
# No deadline could be as short as a few times this, so a shorter silence is not worth measuring.
_NOTABLE_SILENCE = 2.0
# A server with one slot ends a reply within a token or two of another request's arrival.
_MOST_AFTER_INTERRUPTION = 64
_INTERRUPTED = Failure(
    "The server ended the reply when a second request arrived.", ErrorClass.TRANSPORT, rule="one-slot"
)


class Attempt:
    """The changing state of one upstream request. Others read its fields, and change them only through its methods."""

    report: AttemptReport
    decoder: Decoder | None = None
    pipeline: Pipeline
    #: When any bytes last came, and when the answer last moved on.
    heard_at = progress_at = 0.0
    #: When the provider last said that the request is queued.
    _queued_at = -math.inf
    #: How much output it had when a racer was last sent to the same server.
    _amount_when_raced = -math.inf
    #: It is not raced until a silence has lasted this long.
    race_postponed = 0.0
    #: Output of this attempt has reached the client.
    is_author = False
    #: Its client left, and that counted against the target, even if the provider seemed to be at work.
    _is_unanswered = False
    #: What the process's count of held bytes has for this attempt.
    charged = 0
    #: Bytes received since it last gave the client output, and that number when `charged` was measured.
    _undelivered = _measured_at = 0
    _is_flowing = False

    def __init__(
        self,
        step: Step,
        dialect: Dialect,
        request: Request,
        translation: Translation | None,
        plan: Plan,
        turn: Report,
        opens_at: float,
    ) -> None:
        """`dialect` and `request` are the client's. With a `translation`, the attempt runs wholly in that one's."""
        self.translation, self._client_has_blocks = translation, dialect.has_blocks
        needs_json = translation is not None and not request.codec.has_text_arguments
        if translation:
            dialect, request = translation.dialect, translation.request
        self.number, self.step, self.dialect, self.turn_started = len(turn.attempts), step, dialect, turn.started
        self.state = SCHEDULED
        #: When it was sent, or is to be.
        self.opened_at = opens_at
        self.reply = ReplyState(plan.rules.finish_reasons)
        self.context = Context(
            request, plan, step.target, turn.id, self.reply, corrects=step.corrects, needs_json_arguments=needs_json
        )
        self.is_streamed = request.streamed and not step.is_unstreamed
        #: The longest notable silence that has ended, under each clock.
        self.silences: dict[str, float] = {}
        #: Frames that the guards let go, and that wait for output or for the end.
        self.held = FrameBuffer()
        #: Frames that the guards let go as they closed.
        self.last_frames: list[Frame] = []
        #: Nothing goes out before the end, since only the end shows whether the reply will do.
        self.withholds = not request.streamed or step.is_private or bool(translation and translation.needs_whole_reply)
        if join := step.join:
            self.withholds |= (
                join.needs_call or join.wants_new_reply or (request.structured and join.method is Method.PREFILL)
            )
            self.context.delivered, self.context.delivered_tokens = join.delivered.answer, join.delivered.tokens

    @property
    def is_over(self) -> bool:
        """Whether nothing that the provider could still send would matter."""
        return self.reply.done or self.reply.failure is not None or self.pipeline.halt is not None

    @property
    def is_at_work(self) -> bool:
        return self.decoder is not None and self.decoder.reader.is_at_work

    @property
    def was_interrupted(self) -> bool:
        """Whether its stream ended with no finish as soon as a racer reached the server, which thus has one slot."""
        reply = self.reply
        return reply.done and not reply.finishes and reply.amount <= self._amount_when_raced + _MOST_AFTER_INTERRUPTION

    def went_on_to_call(self, history: Sequence[Outcome]) -> bool:
        """Whether it began a tool call, and all its text before that has gone to the client."""
        if not self.reply.calls.by_choice:
            return False
        if (halt := self.pipeline.halt) and halt.failure and halt.failure.origin is Origin.SEAM:
            return False
        unsent = (frame for one in history if one.attempt == self.number for frame in one.frames)
        return not answer_in([*unsent, *self.held, *self.pipeline.held_frames()])

    def clock(self, heeds_work: bool = True) -> tuple[str, float]:
        """Which of the watchdog's clocks runs, and since when. A silence at work counts as one before any output."""
        if not self.is_streamed:
            return "non_streamed", self.opened_at
        if self.reply.has_output and not (heeds_work and self.is_at_work):
            return "idle", self.progress_at
        queue = self.step.target.provider.queue
        queued_until = min(self._queued_at, self.opened_at + queue.up_to) if queue else -math.inf
        return "first_output", max(self.progress_at, queued_until)

    def race_clock(self) -> tuple[str, float]:
        """Which clock runs for the soft deadline, and since when.

        Pings at work reset it, and a reply that is yet to open has a clock of its own.
        """
        clock, since = self.clock()
        if self.is_at_work:
            return clock, self.heard_at
        has_opened = self.progress_at > self.opened_at or bool(self.decoder and self.decoder.reader.reply_id)
        is_due = clock == "first_output" and self.dialect.reader.opens_before_work and not self.step.target.is_local
        return "opening" if is_due and not has_opened else clock, since

    def open(self, now: float) -> None:
        step, self.state = self.step, moved(self.state, OPEN)
        self.opened_at = self.heard_at = self.progress_at = now
        self.report = AttemptReport(*step.target.key, step.purpose, now, step.method, step.rival, step.prepared.mends)
        if self.translation:
            self.report.api, self.report.left_out = self.dialect.name, self.translation.left_out

    def answered(self, status: int, headers: Mapping[str, str], now: float) -> None:
        context, step, limits = self.context, self.step, self.context.plan.limits
        self.report.status = status
        if status >= 300:
            self.progress_at = now
        self.decoder = Decoder(self.dialect, context.request, limits.event_mb, limits.held_mb, status, headers)
        if step.side and step.side.is_private:
            self.pipeline = Pipeline([guard(context) for guard in step.side.guards])
            return
        seam = Seam(context, step.join, self._client_has_blocks) if step.join else None
        self.pipeline = Pipeline(guards_for(context, seam))

    def stall(self) -> None:
        self.state, self.race_postponed = moved(self.state, STALLED), 0

    def unstall(self) -> None:
        self.state = moved(self.state, OPEN)

    def raced_on_its_server(self) -> None:
        self._amount_when_raced = self.reply.amount

    def postpone_race(self, seconds: float) -> None:
        self.race_postponed = seconds

    def excuse_silence(self, seconds: float, now: float) -> None:
        """Stop the watchdog's clock for a time in which the proxy was not reading."""
        self.progress_at = min(self.progress_at + seconds, now)

    def reached_the_client(self) -> None:
        self.is_author = True

    def went_unanswered(self) -> None:
        self._is_unanswered = True

    def await_answer(self) -> None:
        self.state = moved(self.state, ASKING)

    def close(self, outcome: Outcome | None, now: float, is_excused: bool = False) -> None:
        """Complete the attempt's report. `outcome` is None if it was dropped, and `is_excused` excuses its silence."""
        was_sent, self.state = self.state is not SCHEDULED, moved(self.state, CLOSED)
        if not was_sent:
            return
        record = self.report
        record.silence = now - self.progress_at
        record.silence_excused = is_excused or (self.is_at_work and not self._is_unanswered)
        record.call_defects = self.context.call_defects
        record.close(outcome.failure if outcome else None, now, was_dropped=outcome is None)
        if self.decoder and (record.failure or record.dropped or self.number or self.context.repairs):
            record.note_request_id(self.decoder.headers)
            record.stray = self.decoder.reader.stray_text
        record.count_tokens(self.reply, self.context.request)

    def measure_held(self, at_once: bool) -> int:
        """Bring `charged` up to date, and return by how much it grew. Unless `at_once`, small growth is let pass."""
        if not at_once and self._undelivered - self._measured_at <= _MEASURE_EVERY:
            return 0
        is_body = self.decoder and self.decoder.is_body
        held = self._undelivered if is_body else self.held.size + self.pipeline.held_bytes
        growth, self.charged, self._measured_at = held - self.charged, held, self._undelivered
        return growth

    def feed(self, chunk: bytes, now: float) -> list[Frame]:
        """Take bytes from the provider, and return the frames that may go to the client now."""
        reply, decoder = self.reply, self.decoder
        assert decoder
        silence = self.race_clock() if now - self.progress_at > _NOTABLE_SILENCE else None
        self.heard_at, reply.progressed = now, False
        read = decoder.feed(chunk)
        frames = self.pipeline.run(reply.noted(read))
        if reply.progressed or decoder.is_body:
            self.progress_at = now
        elif (queue := self.step.target.provider.queue) and queue.comment.encode() in chunk:
            self._queued_at = now
        if silence and self.race_clock() != silence:
            clock, since = silence
            self.silences[clock] = max(self.silences.get(clock, 0), now - since)
            if clock == "opening" and reply.progressed:  # the same bytes have ended the wait for output too
                self.silences["first_output"] = now - since
        if self._is_flowing and frames and frames[-1].plain:
            self._undelivered = 0
            return frames
        frames = self._ready(frames)
        if any(frame.has_output for frame in frames):
            self._undelivered = 0
        elif not frames:
            self._undelivered += len(chunk) + _FRAME_OVERHEAD * len(read)
            if self._undelivered > (most := self.context.plan.limits.held_mb) * MEGABYTE:
                reply.noted([too_large("What is held back", "held_mb", most)])
        return frames

    def rest(self) -> list[Frame]:
        """Read what is left once no more bytes will come, and return the frames that may go to the client."""
        if self.was_interrupted:
            self.reply.noted([Frame.made(_INTERRUPTED)])
        if self.decoder is None or self.is_over:
            return []
        return self._ready(self.pipeline.run(self.reply.noted(self.decoder.end())))

    def opening(self) -> list[Frame]:
        """Give up the opening events, though no output has come."""
        frames = self.held.drain()
        count = next((at for at, frame in enumerate(frames) if frame.parts), len(frames))
        self.held.extend(frames[count:])
        return frames[:count]

    def _ready(self, frames: list[Frame]) -> list[Frame]:
        """Return the frames up to the last output. Later ones that a new attempt could not undo are held."""
        ready = 0 if self.withholds else len(frames)
        while ready and not _is_firm(frames[ready - 1]):
            ready -= 1
        if not (ready or self._is_flowing):
            self.held.extend(frames)
            return []
        while ready < len(frames) and not _is_tentative(frames[ready]):
            ready += 1
        going = self.held.drain() + frames[:ready]
        self.held.extend(frames[ready:])
        self._is_flowing = ready == len(frames)
        return going


def _is_firm(frame: Frame) -> bool:
    return frame.plain is not None or any(
        isinstance(part, Text | Fragment) or (isinstance(part, Opaque) and not part.is_signature)
        for part in frame.parts
    )


def _is_tentative(frame: Frame) -> bool:
    """Whether a frame must wait for output: a signed block cannot be abandoned, and an empty one is refused later."""
    return any(
        (isinstance(part, Opaque) and part.is_signature) or (isinstance(part, Boundary) and part.opens_answer)
        for part in frame.parts
    )
