"""All that a decision may depend on."""

from collections.abc import Sequence

from msgspec import Struct

from streamward.config.plan import Plan, Target
from streamward.mends.mender import Mender
from streamward.turn.memory import Memory
from streamward.turn.resume.join import Delivered, Method
from streamward.turn.state import ANSWERING, ClientState
from streamward.turn.step import Ending, Outcome, Purpose
from streamward.wire.dialect import Dialect
from streamward.wire.request import Request


class Situation(Struct, frozen=True, kw_only=True):
    """A turn at one moment. `memory` and `mender` are only read."""

    dialect: Dialect
    request: Request
    plan: Plan
    #: Those that may serve this request, the one that it is meant for first.
    targets: Sequence[Target]
    #: In the order in which the attempts ended. A stalled attempt is here as if it had timed out.
    history: Sequence[Outcome]
    #: That attempt, while it is still open.
    stalled: Outcome | None
    client: ClientState
    delivered: Delivered
    position: int
    #: The same caller's same request failed just before this turn began, so the client is doing the retrying.
    is_repeat: bool
    memory: Memory
    mender: Mender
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
    def requests_left(self) -> int:
        return self.plan.policy.retry.total - len(self.history)

    @property
    def resumes(self) -> int:
        """Those that the model began to answer. `retry.total` bounds the rest."""
        return sum(one.had_output for one in self.history if one.step.method)

    @property
    def has_tried_resuming(self) -> bool:
        tried = (one for one in self.history if one.step.method and one.failure)
        return any(not (one.step.method is Method.PREFILL and one.is_turned_down) for one in tried)

    def tries_of(self, target: Target) -> list[Outcome]:
        return [
            one
            for one in self.history
            if one.step.target is target and one.failure and one.step.purpose not in (Purpose.PROOF, Purpose.MEND)
        ]

    def untried(self) -> list[Target]:
        """The targets that could come next, the best first."""
        tried = {one.step.target for one in self.history if one.ending is not Ending.DROPPED}
        left = [target for target in self.targets if target not in tried]
        if self.is_resuming and self.plan.policy.resume_same_model:
            author = next(one.step.target for one in self.history if one.position)
            left = [target for target in left if target.model == author.model]
        return self.memory.health.in_order(left, self.now)

    @property
    def has_spare(self) -> bool:
        return any(not self.memory.health.is_skipped(target, self.now) for target in self.untried())

    def is_spare(self, target: Target) -> bool:
        return target.key != self.targets[0].key
