"""What happened in a turn, for the client's `streamward` object and for operators. It holds no prompt or answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct, field

from streamward.config.plan import Target
from streamward.guards.reply_state import ReplyState
from streamward.mends.mender import Mend
from streamward.turn.resume.join import Delivered
from streamward.turn.step import Ending, Outcome, Purpose
from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.jsonio import Json
from streamward.wire.parts import Fragment, Frame, Text, said_in, tokens_for, tokens_in
from streamward.wire.request import Request

Result = Literal["open", "clean", "mended", "failed", "client_left"]

#: Things noticed and marked that are no repair.
REMARKS = frozenset(
    ("repetitive", "empty", "tool_call_flawed", "tool_call_mismatch", "prompt_truncated", "json_invalid", "lap")
)
_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid", "x-generation-id", "cf-ray")


class Waste(Struct, frozen=True):
    """The tokens of an attempt that bought nothing."""

    #: Prompt tokens, apart by whether the provider read them from its cache.
    uncached: int = 0
    cached: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.uncached + self.cached + self.output


class AttemptReport(Struct):
    """What happened to one upstream request."""

    upstream: str
    model: str
    #: A `step.Purpose`.
    purpose: str
    started: float
    #: prefill, ask or replay, if the attempt was to carry on a cut answer.
    resume: str | None = None
    #: The position among the attempts of the stalled one that it raced.
    raced: int | None = None
    mends: Sequence[Mend] = ()
    #: The API that the request was translated into, if it was, and what that could not carry.
    api: str = ""
    left_out: Sequence[str] = ()
    #: None while it is open, and for one that was closed because it was no longer needed.
    ended: float | None = None
    #: When it was closed for that reason: it lost a race, or the client left.
    dropped: float | None = None
    #: When it gave its first output, whether or not that reached the client.
    first_output: float | None = None
    #: How long it had made no progress when it ended.
    silence: float = 0
    #: The provider showed that it was at work, or the client was not reading.
    silence_excused: bool = False
    #: The HTTP status, or the one inside the stream.
    status: int | None = None
    provider_request_id: str = ""
    #: What the user must change, in the words of the proxy, if the reply showed that.
    advice: str = ""
    #: Its `message` and `error` can quote the prompt or the key if the provider told it.
    failure: Failure | None = None
    #: What was wrong with its tool calls, by kind.
    call_defects: Sequence[str] = ()
    #: What the model had written, kept only if the provider told of a failure, whose words may quote it.
    written: Sequence[str] = ()
    #: The first text of the reply that was no event at all.
    stray: bytes = b""
    #: As the provider reported them, or else estimated.
    prompt_tokens: int = 0
    #: Those of the prompt's tokens that the provider read from its cache.
    cached_tokens: int = 0
    output_tokens: int = 0
    #: Of those, the ones that reached the client.
    delivered_tokens: int = 0
    #: Set when the turn ends.
    waste: Waste = Waste()

    @property
    def error(self) -> ErrorClass | None:
        return self.failure.kind if self.failure else None

    @property
    def rule(self) -> str:
        return self.failure.rule if self.failure else ""

    @property
    def detail(self) -> str:
        """The proxy's own words for the failure."""
        return self.failure.message if self.failure and self.failure.error is None else ""

    def close(self, failure: Failure | None, now: float, was_dropped: bool) -> None:
        self.ended, self.dropped = (None, now) if was_dropped else (now, None)
        if failure:
            self.failure, self.status = failure, failure.status or self.status

    def note_request_id(self, headers: Mapping[str, str]) -> None:
        self.provider_request_id = next(filter(None, map(headers.get, _REQUEST_ID_HEADERS)), "")

    def note_written(self, delivered: Delivered, frames: Sequence[Frame], reply: ReplyState) -> None:
        unsent = "".join(part.text for frame in frames for part in frame.parts if isinstance(part, Text))
        arguments = (call.arguments for calls in reply.calls.by_choice.values() for call in calls)
        self.written = [*filter(None, (delivered.answer, delivered.reasoning, unsent, *arguments))]

    def count_tokens(self, reply: ReplyState, request: Request) -> None:
        if reply.has_output or reply.usage:
            self.prompt_tokens = (reply.usage and reply.usage.prompt) or request.prompt_tokens
            self.cached_tokens = (reply.usage and reply.usage.cached) or 0
            self.output_tokens = output_tokens_of(reply)[0]

    def count_share(self, records: Sequence["AttemptReport"], delivered: int) -> None:
        """Credit this attempt with those of the `delivered` tokens that the others in `records` did not bring."""
        others = sum(other.delivered_tokens for other in records if other is not self)
        self.delivered_tokens = max(min(delivered - others, self.output_tokens), 1)


def output_tokens_of(reply: ReplyState) -> tuple[int, bool]:
    """How many tokens a reply has so far, and whether that is an estimate."""
    estimate, reported = tokens_for(reply.characters), reply.usage and reply.usage.output
    # Some providers report with every event. Anthropic reports a token or two at the start, then nothing until the end.
    if reported and (reply.finishes or reply.done or reported * 2 > estimate):
        return reported, False
    return estimate, True


class Report(Struct):
    """What happened in one turn. Nothing in it steers the turn."""

    id: str
    dialect: str
    model: str
    streamed: bool
    started: float
    #: The route only observes, so this tells what the guards would have done.
    observed: bool = False
    outcome: Result = "open"
    first_output: float | None = None
    ended: float | None = None
    attempts: list[AttemptReport] = field(default_factory=list)
    repairs: set[str] = field(default_factory=set)
    #: The class of the error that the client got, and why nothing more was tried.
    error: ErrorClass | None = None
    gave_up_because: str = ""
    #: In observe mode, the requests that guarding would have made next: race, resume, or a `step.Purpose`.
    would_try: list[str] = field(default_factory=list)
    #: In observe mode, the client's connection was broken as the provider's was.
    broken_off: bool = False
    #: A further attempt was called for, and not made because the budget for wasted tokens was spent.
    over_budget: bool = False
    guard_faults: list[tuple[str, Exception]] = field(default_factory=list)

    @property
    def delivered_tokens(self) -> int:
        return sum(attempt.delivered_tokens for attempt in self.attempts)

    @property
    def translated_attempt(self) -> AttemptReport | None:
        """The last translated attempt that gave the client something, or the last of a turn that failed."""
        translated = (one for one in reversed(self.attempts) if one.api and not one.dropped)
        answering = (one for one in translated if one.purpose not in (Purpose.PROOF, Purpose.QUESTION))
        return next((one for one in answering if one.delivered_tokens or not one.failure or self.error), None)

    def note_repairs(self, outcome: Outcome) -> None:
        """Add the repairs of an attempt that was not whole, but whose output the client has."""
        self.repairs |= outcome.repairs - {"finish_added"}

    def note_accepted(self, outcome: Outcome, now: float) -> None:
        """Add the repairs and the tokens of the reply with which the turn ends."""
        assert outcome.decoder
        self.repairs |= outcome.repairs
        if outcome.flaw and outcome.flaw.remark:
            self.repairs.add(outcome.flaw.remark)
        if self.streamed != (outcome.decoder.body is None):
            self.repairs.add("converted")
        self.first_output = self.first_output or now
        self.count_delivery(outcome)

    def close(self, result: Result, history: Sequence[Outcome], request: Request, now: float) -> None:
        """Complete the report of a turn that has ended. A `clean` one counts as `mended` if it has had a repair."""
        if len(history) > 1 or any(one.step.prepared.mends or one.step.purpose is not Purpose.FIRST for one in history):
            self._mark_recoveries(history)
        if len(self.attempts) > 1 or result != "clean":
            self._count_waste(request)
        self.outcome, self.ended = "mended" if result == "clean" and self.repairs - REMARKS else result, now

    def count_delivery(self, outcome: Outcome) -> None:
        """Count the rest of an attempt's reply as delivered."""
        record = self.attempts[outcome.attempt]
        if (outcome.step.join and outcome.step.join.delivered.tokens) or outcome.ending is Ending.FAILED:
            parts = (part for frame in outcome.frames for part in frame.parts if isinstance(part, Text | Fragment))
            rest = tokens_in("".join(map(said_in, parts)))
            record.delivered_tokens = min(record.delivered_tokens + rest, record.output_tokens)
        else:
            record.delivered_tokens = record.output_tokens

    def _count_waste(self, request: Request) -> None:
        """Work out each attempt's `waste`: output that no client got, and every prompt but the first useful one."""
        is_prompt_paid = False
        raced = {one.raced for one in self.attempts}
        for number, one in enumerate(self.attempts):
            is_whole = one.ended is not None and one.failure is None
            if is_whole and one.purpose in (Purpose.PROOF, Purpose.QUESTION):
                continue
            # A provider that loses a race before it reports anything has read the prompt all the same.
            has_lost = (one.raced is not None and one.dropped) or (number in raced and (one.status or 300) < 300)
            prompt = one.prompt_tokens or (request.prompt_tokens if has_lost and one.purpose != Purpose.PROOF else 0)
            output, is_useful = one.output_tokens - one.delivered_tokens, is_whole or one.delivered_tokens > 0
            if is_useful and not is_prompt_paid:
                one.waste, is_prompt_paid = Waste(output=output), True
            else:
                one.waste = Waste(prompt - one.cached_tokens, one.cached_tokens, output)

    def _mark_recoveries(self, history: Sequence[Outcome]) -> None:
        """Add the marks for the requests that were made. A race that the first attempt won changed nothing."""
        overtaken = {outcome.attempt for outcome in history if outcome.failure}
        marks = self.repairs
        for step in (one.step for one in history if one.step.rival is None or one.step.rival in overtaken):
            if step.rival is not None:
                marks.add("race")
            if step.method:
                marks.add("resume")
            if step.purpose in (Purpose.FAILOVER, Purpose.PROBE, Purpose.CORRECTION):
                marks.add(step.purpose.value)
            elif step.purpose is Purpose.RETRY and not step.method and step.rival is None:
                marks.add("retry")
            marks.update("history" if mend.name == "history" else "mend" for mend in step.prepared.mends)

    @property
    def advice(self) -> str:
        """What the last attempt showed that the user must change, if anything."""
        return self.attempts[-1].advice if self.attempts else ""

    def mark(self) -> Json:
        """The `streamward` object that tells the client what was done."""
        failed = next((attempt.error for attempt in self.attempts if attempt.error), None)
        repairs = sorted(self.repairs)
        reason = self.error or failed
        mark: Json = {
            "attempts": len(self.attempts),
            "repairs": repairs,
            "reason": reason.value if reason else repairs[0] if repairs else "translated",
        }
        if translated := self.translated_attempt:
            left_out = {"left_out": list(translated.left_out)} if translated.left_out else {}
            mark["translated"] = {"api": translated.api, "model": translated.model} | left_out
        if self.advice:
            mark["advice"] = self.advice
        if len(models := list(dict.fromkeys(one.model for one in self.attempts if one.delivered_tokens))) > 1:
            mark["models"] = models
        if mends := list(dict.fromkeys(mend.name for one in self.attempts for mend in one.mends)):
            mark["mends"] = mends
        if "usage_estimated" in self.repairs and len(self.attempts) > 1:
            mark["total_usage"] = {
                "input_tokens": sum(one.prompt_tokens for one in self.attempts),
                "output_tokens": sum(one.output_tokens for one in self.attempts),
            }
        return mark | {"request_id": self.id, "gave_up_because": self.gave_up_because} if self.error else mark


@dataclass(frozen=True, slots=True)
class Snapshot:
    """An open turn at one moment. Taking it changes nothing."""

    #: waiting, backoff, probing, resuming, racing, streaming or ending.
    state: str
    #: That of the oldest attempt that is open or scheduled.
    target: Target | None
    #: Seconds for which that attempt has made no progress.
    silence: float
    silence_excused: bool
    #: Copies, in which open attempts are counted as far as they have come.
    attempts: Sequence[AttemptReport]
    prompt_tokens: int
    prompt_is_estimated: bool
    output_tokens: int
    output_is_estimated: bool
    delivered_tokens: int

    @property
    def context_share(self) -> float | None:
        window = self.target.context_window if self.target else None
        return (self.prompt_tokens + self.output_tokens) / window if window else None
