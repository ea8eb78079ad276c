"""All that a decision may depend on."""

from collections.abc import Sequence

from msgspec import Struct

from streamward.config.plan import Plan, Target
from streamward.turn.memory import Memory
from streamward.turn.resume.join import Delivered, Method
from streamward.turn.state import ANSWERING, ClientState
from streamward.turn.step import Ending, Outcome, Purpose
from streamward.turn.translations import Translations
from streamward.wire.dialect import Dialect
from streamward.wire.failure import Failure
from streamward.wire.request import Request


class Situation(Struct, frozen=True, kw_only=True):
    """A turn at one moment. `memory` and `translations` are only read."""

    dialect: Dialect
    request: Request
    plan: Plan
    #: The targets that may serve this request, the one that it is meant for first.
    targets: Sequence[Target]
    #: Why the request cannot be sent at all, if it cannot.
    refusal: Failure | None
    #: The outcomes, in the order in which the attempts ended. A stalled attempt is here as if it had timed out.
    history: Sequence[Outcome]
    #: The outcome of that stalled attempt, while it is still open.
    stalled: Outcome | None
    #: The seconds of silence for which it is stalled, if this decision is whether to race it.
    silence: float | None
    #: The attempt that has just ended had a racer, which is still there. `history` has that one as if dropped.
    has_racer: bool
    client: ClientState
    delivered: Delivered
    position: int
    memory: Memory
    #: Gives the request, and its mender, in the API of each target.
    translations: Translations
    started: float
    now: float
    #: A random number from 0 to 1.
    jitter: float

    @property
    def last(self) -> Outcome:
        return self.history[-1]

    @property
    def is_resuming(self) -> bool:
        return self.client >= ANSWERING

    @property
    def is_repeat(self) -> bool:
        """Whether the same request failed just before this turn began, so that the client is doing the retrying."""
        return self.memory.is_repeat(self.request, self.started)

    @property
    def elapsed(self) -> float:
        return self.now - self.started

    @property
    def requests_left(self) -> int:
        return self.plan.policy.retry.total - len(self.history)

    @property
    def resumes(self) -> int:
        """How many resumes the model began to answer. `retry.total` bounds the others."""
        return sum(one.had_output for one in self.history if one.step.method)

    @property
    def has_tried_resuming(self) -> bool:
        tried = (one for one in self.history if one.step.method and one.failure)
        return any(not (one.step.method is Method.PREFILL and one.is_turned_down) for one in tried)

    @property
    def has_spare(self) -> bool:
        """Whether a target is left that has not been tried and is not being skipped."""
        return any(not self.memory.health.is_skipped(target, self.now) for target in self.untried())

    def failed_despite(self, recovery: str) -> bool:
        """Whether the client is retrying a request that a recovery of this kind, such as `resume`, did not save."""
        earlier = self.memory.failed_before(self.request, self.started)
        return earlier is not None and recovery in earlier.tried

    def has_made(self, purpose: Purpose) -> bool:
        return any(one.step.purpose is purpose for one in self.history)

    def tries_of(self, target: Target) -> list[Outcome]:
        """The failed attempts that count against `retry.attempts` for a target."""
        failed = (one for one in self.history if one.step.target is target and one.failure)
        return [one for one in failed if not (one.step.is_private or one.step.purpose is Purpose.MEND)]

    def untried(self) -> Sequence[Target]:
        """The targets that could come next, the best first."""
        tried = {one.step.target for one in self.history if one.ending is not Ending.DROPPED}
        left = [target for target in self.targets if target not in tried and not self.translations.obstacle(target)]
        if self.is_resuming and self.plan.policy.resume_same_model:
            author = next(one.step.target for one in self.history if one.position)
            left = [target for target in left if target.model == author.model]
        return self.memory.health.in_order(left, self.now)

    def is_spare(self, target: Target) -> bool:
        return target.key != self.targets[0].key
