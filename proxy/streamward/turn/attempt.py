"""One upstream request: its guards, and the one function that settles how it ended."""

from collections.abc import Iterator, Mapping
from functools import partial

from streamward.config.plan import Plan, Target
from streamward.guards.chain import Chain, Guard
from streamward.guards.finish import FinishHold
from streamward.guards.repetition import Repetition
from streamward.guards.rewrites import Rewrites
from streamward.guards.running_usage import RunningUsage
from streamward.guards.think import ThinkTags
from streamward.guards.toolgate import ToolGate
from streamward.turn.express import Express
from streamward.turn.facts import Facts
from streamward.turn.intake import MEGABYTE, Intake, too_large
from streamward.turn.seam import Join, Seam
from streamward.wire.dialect import Dialect
from streamward.wire.failure import ErrorClass, Failure, told_in_bytes
from streamward.wire.parts import Finish, Frame, Reason
from streamward.wire.reader import cut_short
from streamward.wire.request import Request

# What a held frame costs beyond its bytes, so that a flood of tiny events meets the limit too.
_FRAME_OVERHEAD = 256


class Attempt:
    def __init__(
        self,
        dialect: Dialect,
        request: Request,
        plan: Plan,
        target: Target,
        turn_id: str,
        status: int,
        headers: Mapping[str, str],
        join: Join | None = None,
    ) -> None:
        self._request, self._plan, self._target, self._resumes = request, plan, target, join is not None
        self.intake = Intake(dialect, request, plan.limits, status, headers)
        self.facts = Facts(plan.rules.finish_reasons)
        self.repairs: set[str] = set()
        #: The last chunk held the provider's note that the request is queued.
        self.queued = False
        self._unreleased = 0
        self._held_limit = plan.limits.held_mb * MEGABYTE
        token_limit = request.max_tokens and request.max_tokens * request.choices
        self._cut_by = partial(self.facts.cut_by, token_limit=token_limit)
        self._tags: ThinkTags | None = None
        self.chain = Chain(list(self._guards(turn_id, join)))

    def _guards(self, turn_id: str, join: Join | None) -> Iterator[Guard]:
        """In the order in which frames pass them."""
        request, target, repairs, book = self._request, self._target, self.repairs, self.facts.book
        switches = self._plan.policy.guards
        loops = Repetition(repairs, request, book, join.answer if join else "") if switches.repetition else None
        watch = loops.watch_aside if loops else None
        if switches.think_tags:
            self._tags = ThinkTags(repairs, target, request, watch)
            yield self._tags
        if target.rewrites:
            yield Rewrites(repairs, target, request.choices)
        if join:
            yield Seam(repairs, join, watch)
        if loops:
            yield loops
        if switches.tool_calls != "off":
            live = switches.tool_calls == "live" and request.streamed
            yield ToolGate(repairs, book, self._cut_by, turn_id, live=live, keeps_stop=request.stops_after_calls)
        yield FinishHold(repairs)
        if request.wants_running_usage:
            yield RunningUsage(repairs, request.prompt_tokens, join.tokens if join else 0)

    @property
    def is_over(self) -> bool:
        """Nothing that the provider could still send would matter."""
        return self.facts.done or self.facts.failure is not None or self.chain.halt is not None

    def feed(self, chunk: bytes) -> list[Frame]:
        """The frames that the guards let go."""
        self.facts.progressed = self.intake.is_body
        frames = self.facts.noted(self.intake.feed(chunk))
        if queue := self._target.provider.queue:
            self.queued = any(frame.raw[:1] == b":" and queue.comment.encode() in frame.raw for frame in frames)
        released = self.chain.run(frames)
        if self._request.streamed and released and (released[-1].plain or any(f.has_output for f in released)):
            self._unreleased = 0
        else:
            self._unreleased += len(chunk) + _FRAME_OVERHEAD * len(frames)
            if self._unreleased > self._held_limit:
                self.facts.noted([too_large("What is held back", "held_mb", self._plan.limits.held_mb)])
        return released

    def express_after(self, released: Frame) -> Express | None:
        """The short way for what follows a frame that has just gone out, if the guards allow one."""
        if not released.plain or released.edited or not self.intake.is_between_events:
            return None
        leeway = self.chain.leeway(released.plain.channel)
        return Express(self.intake.reader, released.plain.channel, leeway) if leeway else None

    def guarded(self, frames: list[Frame]) -> list[Frame]:
        return self.chain.run(self.facts.noted(frames))

    def rest(self) -> list[Frame]:
        """No more bytes will come. The frames that the guards let go of what is left."""
        return [] if self.is_over else self.guarded(self.intake.end())

    def settle(self, cause: Failure | None, accept_empty: bool) -> tuple[list[Frame], Failure | None]:
        """Every ending comes here. `cause` is why the bytes stopped, or None if the provider ended them.

        Returns the held frames that are sound, and the failure, or None if the reply is whole.
        """
        halt = self.chain.halt
        if self.intake.reader.filled_gaps:
            self.repairs.add("events_added")
        if self.facts.mapped_a_finish:
            self.repairs.add("finish_mapped")
        failure = halt.failure if halt else self._verdict(cause, accept_empty)
        supplied = [] if halt or failure else self._missing_finishes()
        frames = self.chain.run(supplied, closing=True, whole=failure is None)
        if self.chain.halt and self.chain.halt.failure:
            failure = self.chain.halt.failure
        return frames, failure

    def _verdict(self, cause: Failure | None, accept_empty: bool) -> Failure | None:
        facts = self.facts
        if facts.failure:
            truncated = cause and facts.failure.kind is ErrorClass.CORRUPT_STREAM and self.intake.body is None
            return cause if truncated else facts.failure
        if facts.failed_finish:
            return facts.failed_finish
        # Some providers ignore `n`, so fewer choices are whole, but only if the provider itself ended the stream.
        finished = facts.finished and (cause is None or len(facts.finishes) >= self._request.choices)
        if not (finished or facts.done or (cause is None and self._calls_stand_for_finish())):
            if cause is None and not facts.has_output:
                stray = self.intake.reader.stray_text
                return told_in_bytes(stray) if stray else _empty()
            return cause or cut_short()
        if not facts.has_output:
            nothing_made = facts.usage is not None and facts.usage.output == 0
            if not facts.finishes or self._resumes:
                return _empty()
            if nothing_made and Reason.FILTERED not in facts.finishes.values():
                if not accept_empty:
                    return _empty()
                self.repairs.add("empty")
        elif not facts.finished and self.intake.body is None and self._tags and self._tags.inside_block:
            return Failure("The provider ended the stream inside the model's reasoning.", ErrorClass.TRANSPORT)
        return None

    def _calls_stand_for_finish(self) -> bool:
        calls = self.facts.book.by_choice.get(0, [])
        trusted = self._target.provider.calls_end_unannounced
        return trusted and bool(calls) and all(call.is_whole(may_be_cut=True) for call in calls)

    def _missing_finishes(self) -> list[Frame]:
        facts = self.facts
        if facts.finished or (self.intake.body is not None and not self._request.streamed):
            return []
        self.repairs.add("finish_added")
        missing = sorted(facts.choices - facts.finishes.keys())
        return [Frame.made(*(Finish(self._cut_by(choice) or Reason.STOP, choice) for choice in missing))]


def _empty() -> Failure:
    return Failure("The provider's reply was empty.", ErrorClass.EMPTY_REPLY)
