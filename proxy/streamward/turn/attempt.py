"""One upstream request: what it has said so far, its guards, and the one function that settles how it ended."""

from collections.abc import Mapping

from streamward.config.plan import Plan, Target
from streamward.guards.calls import CallBook
from streamward.guards.chain import Chain, Guard
from streamward.guards.finish import FinishHold
from streamward.guards.repetition import Repetition
from streamward.guards.rewrites import Rewrites
from streamward.guards.running_usage import RunningUsage
from streamward.guards.think import ThinkTags
from streamward.guards.toolgate import ToolGate
from streamward.turn.express import Express
from streamward.turn.intake import MEGABYTE, Intake, too_large
from streamward.turn.seam import Join, Seam
from streamward.wire.dialect import Dialect, Request, cut_short
from streamward.wire.failure import ErrorClass, Failure, told_in_bytes
from streamward.wire.parts import Boundary, Done, Finish, Fragment, Frame, Opaque, Part, Reason, Text, Usage

# What a held frame costs beyond its bytes, so that a flood of tiny events meets the limit too.
_FRAME_OVERHEAD = 256


class Facts:
    """What the provider has said, before any guard has had a say."""

    def __init__(self) -> None:
        self.choices = {0}
        self.finishes: dict[int, Reason] = {}
        self.usage: Usage | None = None
        self.usage_since_finish = False
        self.has_output = False
        self.characters = 0
        #: It did something that another attempt must not do again.
        self.bound = False
        self.done = False
        #: It has finished in a way that nothing can follow.
        self.terminal = False
        self.failure: Failure | None = None
        #: A finish reason that means failure. An error with more to say may still follow it.
        self.failed_finish: Failure | None = None

    @property
    def finished(self) -> bool:
        return len(self.finishes) >= len(self.choices)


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
        self.facts = facts = Facts()
        self.book = CallBook()
        self.repairs: set[str] = set()
        #: Whether the last chunk moved the answer on, and whether it held a provider's note that the request is queued.
        self.progressed = self.queued = False
        self._unreleased = 0
        self._held_limit = plan.limits.held_mb * MEGABYTE

        def cut_by(choice: int) -> Reason | None:
            return _cut_by(facts, request, choice)

        switches, repairs = plan.policy.guards, self.repairs
        loops = Repetition(repairs, request, self.book, join.answer if join else "") if switches.repetition else None
        watch = loops.watch_aside if loops else None
        self._tags = ThinkTags(repairs, target, request, watch) if switches.think_tags else None
        live = switches.tool_calls == "live" and request.streamed
        guards: list[Guard | None] = [
            self._tags,
            Rewrites(repairs, target, request.choices) if target.rewrites else None,
            Seam(repairs, join, watch) if join else None,
            loops,
            None
            if switches.tool_calls == "off"
            else ToolGate(repairs, self.book, cut_by, turn_id, live=live, keeps_stop=request.stops_after_calls),
            FinishHold(repairs),
            RunningUsage(repairs, request.prompt_tokens, join.tokens if join else 0)
            if request.wants_running_usage
            else None,
        ]
        self.chain = Chain([guard for guard in guards if guard])

    @property
    def is_over(self) -> bool:
        """Nothing that the provider could still send would matter."""
        return self.facts.done or self.facts.failure is not None or self.chain.halt is not None

    def feed(self, chunk: bytes) -> list[Frame]:
        """The frames that the guards let go."""
        self.progressed, self.queued = self.intake.is_body, False
        frames = self._noted(self.intake.feed(chunk))
        released = self.chain.run(frames)
        if self._request.streamed and released and (released[-1].plain or any(f.has_output for f in released)):
            self._unreleased = 0
        else:
            self._unreleased += len(chunk) + _FRAME_OVERHEAD * len(frames)
            if self._unreleased > self._held_limit:
                self._noted([too_large("What is held back", "held_mb", self._plan.limits.held_mb)])
        return released

    def express_after(self, released: Frame) -> Express | None:
        """The short way for what follows a frame that has just gone out, if the guards allow one."""
        if not released.plain or released.edited or not self.intake.is_between_events:
            return None
        leeway = self.chain.leeway(released.plain.channel)
        return Express(self.intake.reader, released.plain.channel, leeway) if leeway else None

    def guarded(self, frames: list[Frame]) -> list[Frame]:
        return self.chain.run(self._noted(frames))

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
        calls = self.book.by_choice.get(0, [])
        trusted = self._target.provider.calls_end_unannounced
        return trusted and bool(calls) and all(call.is_whole(may_be_cut=True) for call in calls)

    def _missing_finishes(self) -> list[Frame]:
        facts = self.facts
        if facts.finished or (self.intake.body is not None and not self._request.streamed):
            return []
        self.repairs.add("finish_added")
        missing = sorted(facts.choices - facts.finishes.keys())
        return [
            Frame.made(*(Finish(_cut_by(facts, self._request, choice) or Reason.STOP, choice) for choice in missing))
        ]

    def _noted(self, frames: list[Frame]) -> list[Frame]:
        """Take in what the frames say, and return them up to the one that ends the attempt."""
        facts = self.facts
        for position, frame in enumerate(frames):
            if frame.plain:
                facts.characters += len(frame.plain.text)
                facts.has_output = self.progressed = True
                continue
            if not frame.parts and (queue := self._target.provider.queue):
                self.queued = self.queued or (frame.raw[:1] == b":" and queue.comment.encode() in frame.raw)
            for part in frame.parts:
                self._note(part, frame)
            if facts.failure:
                return frames[:position] + ([frame.without(Failure)] if frame.has_output else [])
            if facts.done:
                return frames[: position + 1]
        return frames

    def _note(self, part: Part, frame: Frame) -> None:
        facts = self.facts
        if isinstance(part, Text | Fragment | Opaque):
            facts.choices.add(part.choice)
            facts.has_output = True
            if isinstance(part, Fragment):
                self.book.file(part)
                facts.characters += len(part.arguments)
                if not (part.arguments or part is self.book.by_choice[part.choice][part.call].first):
                    return
            elif isinstance(part, Text):
                facts.characters += len(part.text)
            else:
                facts.bound = facts.bound or part.binding
            self.progressed = True
        elif isinstance(part, Finish):
            self._note_finish(part, frame)
        elif isinstance(part, Usage):
            facts.usage = Usage(part.prompt or (facts.usage.prompt if facts.usage else None), part.output)
            facts.usage_since_finish = bool(facts.finishes)
        elif isinstance(part, Boundary):
            self.progressed = True
        elif isinstance(part, Done):
            facts.done = True
        else:
            facts.failure = part

    def _note_finish(self, finish: Finish, frame: Frame) -> None:
        facts = self.facts
        kind = self._plan.rules.finish_reasons.get(finish.word.lower())
        if kind is ErrorClass.CONTENT_POLICY:
            finish.reason, finish.word = Reason.FILTERED, ""
            frame.edit(frame.parts)
            self.repairs.add("finish_mapped")
        elif kind:
            message = f"The provider ended the reply with finish reason `{finish.word.lower()}`."
            facts.failed_finish = Failure(message, kind, rule="finish-reason")
        self.progressed = self.progressed or finish.choice not in facts.finishes
        facts.terminal = finish.terminal
        facts.choices.add(finish.choice)
        facts.finishes[finish.choice] = finish.reason


def _cut_by(facts: Facts, request: Request, choice: int) -> Reason | None:
    """What stopped a choice before the model was done. Providers mislabel this, so the usage counts too."""
    if (said := facts.finishes.get(choice)) in (Reason.LENGTH, Reason.FILTERED):
        return said
    made = facts.usage.output or 0 if facts.usage else 0
    return Reason.LENGTH if request.max_tokens and made >= request.max_tokens * request.choices else None


def _empty() -> Failure:
    return Failure("The provider's reply was empty.", ErrorClass.EMPTY_REPLY)
