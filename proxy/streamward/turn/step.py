"""What an attempt is to do, and how it ended. Both are frozen: the turn's history is a list of outcomes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, StrEnum, auto

from msgspec import Struct

from streamward.config.plan import Target
from streamward.guards.errors import is_opaque
from streamward.guards.guard import Flaw, Guard
from streamward.mends.mender import PreparedRequest
from streamward.turn.resume.join import Join, Method
from streamward.wire.decoder import Decoder
from streamward.wire.dialect import Dialect
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.parts import Channel, Frame, Reason, Text, Usage
from streamward.wire.unspoken import lacks

_PER_MINUTE = re.compile(r"\b[io]?[rtq]pm\b|(?:per|a|one|1|/)[ _-]?min(?:ute)?\b|perminute")


class Purpose(StrEnum):
    FIRST = "first"
    RETRY = "retry"
    FAILOVER = "failover"
    #: The request without streaming, to learn the error behind an opaque 5xx.
    PROBE = "probe"
    #: The request with a change that answers the provider's refusal.
    MEND = "mend"
    #: The request in the default API, to a server that lacks the path of the client's.
    TRANSLATION = "translation"
    #: The model is shown a mistake in its tool call.
    CORRECTION = "correction"
    #: A tiny request that shows whether the target honours a prefill.
    PROOF = "proof"
    #: A guard asks the model about the reply that it has just given.
    QUESTION = "question"


class SideRequest(Struct, frozen=True):
    """Marks a request that the proxy makes to find something out: a proof, a question, or one that is not streamed.

    It has one fixed time limit, is never raced, and never counts against its target's health.
    """

    timeout: float
    #: Its reply is for the proxy alone. Otherwise a whole reply is the client's answer, as any attempt's is.
    is_private: bool = True
    #: The only guards that a private reply passes.
    guards: tuple[type[Guard], ...] = ()
    #: Replaces the end of the base URL's path.
    base_path: str | None = None


class Step(Struct, frozen=True):
    """One upstream request that the policy has chosen."""

    target: Target
    purpose: Purpose
    prepared: PreparedRequest
    delay: float = 0
    join: Join | None = None
    #: The number of the stalled attempt that this one races.
    rival: int | None = None
    side: SideRequest | None = None
    #: It tests a suspect target, so a spare races it almost at once.
    is_trial: bool = False
    #: The flaw that a correction shows the model.
    corrects: Flaw | None = None
    #: The reply is asked for as one body, although the client asked for a stream.
    is_unstreamed: bool = False

    @property
    def is_private(self) -> bool:
        return self.side is not None and self.side.is_private

    @property
    def method(self) -> Method | None:
        return self.join.method if self.join else None

    @property
    def is_proxys_own(self) -> bool:
        """The proxy wrote part of the prompt, so an error about the request may be its doing."""
        return self.is_private or (self.join is not None and self.join.continuation is not None)


class Ending(Enum):
    WHOLE = auto()
    #: Whole, but worth one more try.
    FLAWED = auto()
    FAILED = auto()
    #: Whole, but a guard cannot finish with it until the model has answered a question.
    UNCONFIRMED = auto()
    #: It was no longer needed.
    DROPPED = auto()


class Question(Struct, frozen=True):
    """What a guard wants to ask the model about a reply."""

    #: All the answer text of that reply, as the model wrote it.
    reply: str
    words: str
    #: How long the reply took, in seconds.
    took: float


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
    usage: Usage | None = None
    began_call: bool = False
    #: Why the provider ended each choice that it did end.
    finishes: frozenset[Reason] = frozenset()
    question: Question | None = None
    #: How many seconds it took, and how much the model wrote, in characters.
    took: float = 0
    amount: int = 0
    #: The failure looks like that of the server's parser of tool calls, and not like the model's.
    blames_parser: bool = False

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
    def only_reasoned(self) -> bool:
        """Whether the reply ended normally with reasoning and no answer."""
        failure = self.failure
        return failure is not None and failure.kind is ErrorClass.EMPTY_REPLY and failure.origin is Origin.GUARD

    @property
    def is_limited_for_a_minute(self) -> bool:
        """Whether the provider said that the request is over a limit for each minute."""
        failure = self.failure
        if failure is None or failure.kind is not ErrorClass.RATE_LIMIT or failure.final:
            return False
        return _PER_MINUTE.search(failure.wording()) is not None

    @property
    def reveals_error(self) -> bool:
        """Whether this is a probe whose error is the one that an opaque 5xx was hiding."""
        if self.step.purpose is not Purpose.PROBE or self.failure is None or self.failure.wants_stream:
            return False
        status = self.failure.status or 0
        return 400 <= status < 500 and status not in (408, 429)

    def lacks_path_of(self, dialect: Dialect) -> bool:
        failure = self.failure
        return failure is not None and failure.body is not None and lacks(dialect, failure.http_status, failure.body)

    @property
    def is_safety_stop(self) -> bool:
        is_refused = self.failure is not None and self.failure.kind is ErrorClass.CONTENT_POLICY
        return is_refused or (self.flaw is not None and Reason.FILTERED in self.finishes)


def answer_in(frames: Iterable[Frame]) -> str:
    """The answer text of some frames, without their reasoning."""
    return "".join(
        [part.text for frame in frames for part in frame.parts if type(part) is Text and part.channel is Channel.ANSWER]
    )
