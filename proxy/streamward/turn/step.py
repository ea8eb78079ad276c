"""What an attempt is to do, and how it ended. Both are frozen: the turn's history is a list of outcomes."""

from collections.abc import Mapping, Sequence
from enum import Enum, StrEnum, auto

from msgspec import Struct

from streamward.config.plan import Target
from streamward.guards.errors import is_opaque
from streamward.guards.guard import Flaw
from streamward.mends.mender import PreparedRequest
from streamward.turn.resume.join import Join, Method
from streamward.wire.decoder import Decoder
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.parts import Frame


class Purpose(StrEnum):
    FIRST = "first"
    RETRY = "retry"
    FAILOVER = "failover"
    #: The request without streaming, to learn the error behind an opaque 5xx.
    PROBE = "probe"
    #: The request with a change that answers the provider's refusal.
    MEND = "mend"
    #: The model is shown a mistake in its tool call.
    CORRECTION = "correction"
    #: A tiny request that shows whether the target honours a prefill.
    PROOF = "proof"


class Step(Struct, frozen=True):
    """One upstream request that the policy has chosen."""

    target: Target
    purpose: Purpose
    prepared: PreparedRequest
    delay: float = 0
    join: Join | None = None
    #: The number of the stalled attempt that this one races.
    rival: int | None = None

    @property
    def method(self) -> Method | None:
        return self.join.method if self.join else None

    @property
    def is_proxys_own(self) -> bool:
        """The proxy wrote part of the prompt, so an error about the request may be its doing."""
        return self.purpose is Purpose.PROOF or (self.join is not None and self.join.continuation is not None)


class Ending(Enum):
    WHOLE = auto()
    #: Whole, but worth one more try.
    FLAWED = auto()
    FAILED = auto()
    #: It was no longer needed.
    DROPPED = auto()


class Outcome(Struct, frozen=True):
    """How an attempt ended."""

    attempt: int
    step: Step
    ending: Ending
    failure: Failure | None = None
    flaw: Flaw | None = None
    #: What is sound of the frames that the client has not had.
    frames: Sequence[Frame] = ()
    repairs: frozenset[str] = frozenset()
    #: None if no reply came.
    decoder: Decoder | None = None
    had_output: bool = False
    #: The provider ran a tool or stored an answer, which another attempt would do again.
    acted: bool = False
    #: How much the client had then, as `Delivery.position`. `frames` follow on only while that is unchanged.
    position: int = 0
    prompt_tokens: int | None = None
    began_call: bool = False

    @property
    def headers(self) -> Mapping[str, str]:
        return self.decoder.headers if self.decoder else {}

    @property
    def reply_id(self) -> str:
        return self.decoder.reader.reply_id if self.decoder else ""

    @property
    def is_misfit(self) -> bool:
        return self.failure is not None and self.failure.origin is Origin.SEAM

    @property
    def is_turned_down(self) -> bool:
        """The provider would not take the request as it was worded. Some say so with an opaque 500, or with nothing."""
        failure = self.failure
        if failure is None or self.had_output:
            return False
        if failure.error is None:
            return failure.kind is ErrorClass.EMPTY_REPLY
        return not failure.is_retryable or (failure.is_http and is_opaque(failure))

    @property
    def is_safety_stop(self) -> bool:
        return self.failure is not None and self.failure.kind is ErrorClass.CONTENT_POLICY
