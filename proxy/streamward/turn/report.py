"""What happened in a turn, for the client's `streamward` object and for operators. It holds no prompt or answer."""

from dataclasses import dataclass, field
from typing import Literal

from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.jsonio import Json

Outcome = Literal["open", "clean", "mended", "failed", "client_left"]

#: Things noticed and marked that are no repair.
REMARKS = frozenset(("repetitive", "empty"))


@dataclass(slots=True)
class AttemptReport:
    upstream: str
    model: str
    #: first, retry, failover, probe or history.
    purpose: str
    started: float
    #: prefill, ask or replay, if the attempt was to carry on a cut answer.
    resume: str | None = None
    ended: float | None = None
    #: The HTTP status, or the one inside the stream.
    status: int | None = None
    error: ErrorClass | None = None
    #: The rule or guard that named the error.
    rule: str = ""
    #: The proxy's own words. The provider's are left out, since they can quote the prompt or the key.
    detail: str = ""
    #: As the provider reported them, or else estimated.
    prompt_tokens: int = 0
    output_tokens: int = 0

    def failed(self, failure: Failure) -> None:
        self.error, self.rule, self.status = failure.kind, failure.rule, failure.status or self.status
        self.detail = failure.message if failure.error is None else ""


@dataclass(slots=True)
class Report:
    id: str
    dialect: str
    model: str
    streamed: bool
    started: float
    #: The route only observes, so this tells what the guards would have done.
    observed: bool = False
    outcome: Outcome = "open"
    first_output: float | None = None
    ended: float | None = None
    attempts: list[AttemptReport] = field(default_factory=list)
    repairs: set[str] = field(default_factory=set)
    #: The class of the error that the client got.
    error: ErrorClass | None = None
    #: Output tokens that reached the client.
    delivered_tokens: int = 0
    guard_faults: list[tuple[str, Exception]] = field(default_factory=list)

    def mark(self) -> Json:
        failed = next((attempt.error for attempt in self.attempts if attempt.error), None)
        repairs = sorted(self.repairs)
        reason = self.error or failed
        return {"attempts": len(self.attempts), "repairs": repairs, "reason": reason.value if reason else repairs[0]}
