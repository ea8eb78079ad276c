"""One upstream request: its bytes go in, and frames that are fit for the client come out."""

import math
from collections.abc import Mapping

from streamward.config.plan import Plan
from streamward.guards.guard import Context
from streamward.guards.lineup import guards_for
from streamward.guards.pipeline import Pipeline
from streamward.guards.reply_state import ReplyState
from streamward.turn.report import AttemptReport
from streamward.turn.resume.join import Method
from streamward.turn.resume.seam import Seam
from streamward.turn.state import SCHEDULED
from streamward.turn.step import Purpose, Step
from streamward.wire.decoder import MEGABYTE, Decoder, too_large
from streamward.wire.dialect import Dialect
from streamward.wire.frame_buffer import FrameBuffer
from streamward.wire.parts import Boundary, Fragment, Frame, Opaque, Text
from streamward.wire.request import Request

# What a held frame counts beyond its bytes, so that a flood of tiny events meets the limit too.
_FRAME_OVERHEAD = 256


class Attempt:
    """The changing state of one upstream request. None of it outlives the attempt, except through its `Outcome`."""

    report: AttemptReport
    decoder: Decoder | None = None
    pipeline: Pipeline
    #: When it was sent, when any bytes last came, and when the answer last moved on.
    opened_at = heard_at = progress_at = 0.0
    #: When the provider last said that the request is queued.
    queued_at = -math.inf
    #: When the silence began for which it is stalled.
    silent_since = 0.0
    #: It passed its soft deadline when the budget for races was spent.
    race_refused = False
    #: Output of this attempt has reached the client.
    is_author = False
    #: Bytes received since it last gave the client output.
    undelivered = 0
    #: What the process's count of held bytes has for it, and `undelivered` when that was measured.
    charged = charged_at = 0

    def __init__(self, number: int, step: Step, dialect: Dialect, request: Request, plan: Plan, turn_id: str) -> None:
        self.number, self.step, self.dialect = number, step, dialect
        self.state = SCHEDULED
        self.reply = ReplyState(plan.rules.finish_reasons)
        self.context = Context(request, plan, step.target, turn_id, self.reply)
        #: Frames that the guards let go, and that wait for output or for the end.
        self.held = FrameBuffer()
        self._is_flowing = False
        join = step.join
        #: Nothing goes out before the end, since only the end shows whether the reply will do.
        self.withholds = not request.streamed or step.purpose is Purpose.PROOF
        if join:
            self.withholds |= join.needs_call or (request.structured and join.method is Method.PREFILL)
            self.context.delivered, self.context.delivered_tokens = join.delivered.answer, join.delivered.tokens

    @property
    def is_over(self) -> bool:
        """Nothing that the provider could still send would matter."""
        return self.reply.done or self.reply.failure is not None or self.pipeline.halt is not None

    @property
    def is_at_work(self) -> bool:
        return self.decoder is not None and self.decoder.reader.is_at_work

    @property
    def held_bytes(self) -> int:
        return self.undelivered if self.decoder and self.decoder.is_body else self.held.size + self.pipeline.held_bytes

    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        context, step, limits = self.context, self.step, self.context.plan.limits
        self.decoder = Decoder(self.dialect, context.request, limits.event_mb, limits.held_mb, status, headers)
        seam = Seam(context, step.join, self.dialect.has_blocks) if step.join else None
        guards = guards_for(context, seam, seam_drops_text=step.purpose is Purpose.CORRECTION)
        self.pipeline = Pipeline([] if step.purpose is Purpose.PROOF else guards)

    def feed(self, chunk: bytes, now: float) -> list[Frame]:
        """The frames that may go to the client now."""
        reply, decoder = self.reply, self.decoder
        assert decoder
        self.heard_at, reply.progressed = now, False
        read = decoder.feed(chunk)
        frames = self.pipeline.run(reply.noted(read), reply.only_text)
        if reply.progressed or decoder.is_body:
            self.progress_at = now
        elif (queue := self.step.target.provider.queue) and queue.comment.encode() in chunk:
            self.queued_at = now
        if self._is_flowing and frames and frames[-1].plain:
            self.undelivered = 0
            return frames
        frames = self._ready(frames)
        if any(frame.has_output for frame in frames):
            self.undelivered = 0
        elif not frames:
            self.undelivered += len(chunk) + _FRAME_OVERHEAD * len(read)
            if self.undelivered > (most := self.context.plan.limits.held_mb) * MEGABYTE:
                reply.noted([too_large("What is held back", "held_mb", most)])
        return frames

    def rest(self) -> list[Frame]:
        """No more bytes will come. As `feed`, for what is left."""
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
        """Output lets go of all before it. What a new attempt could not undo waits for the next output."""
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
    """A signed block could not be marked as abandoned, and providers refuse an empty one in the next turn."""
    return any(
        (isinstance(part, Opaque) and part.is_signature) or (isinstance(part, Boundary) and part.opens_answer)
        for part in frame.parts
    )
