"""How long an attempt may be silent. Only progress resets a clock: comments, pings and empty deltas do not.

At the soft deadline another attempt starts and this one stays open. At the hard deadline this one is closed.
"""

import math
from typing import NamedTuple

from streamward.config.plan import Target
from streamward.config.rules import Allowance
from streamward.config.settings import Policy
from streamward.turn.attempt import Attempt
from streamward.turn.memory import Races
from streamward.turn.side_requests import PROOF_SECONDS
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.request import Request

_DEFAULTS = {"first_output": 900.0, "idle": 900.0, "non_streamed": 1800.0, "race_first_output": 60.0, "race_idle": 25.0}
#: Agents give up after 300 s, so a second attempt starts before that, whatever was learned or spent.
LATEST_RACE = 240.0
_WHILE_AT_WORK = 3600.0
_SDK_TIMEOUT = 600.0
_RACERS_ROOM = 4
# Some servers send nothing until a whole tool call is written; one such silence lasted 329 s.
_BUFFERED_CALL = 360.0
# How long a reply that has said all it needs to may stay open. Text, a call or an error can still follow a finish.
_LINGER, _LINGER_FOR_USAGE, _LINGER_FOR_ERROR, _LINGER_AFTER_END, _LINGER_AFTER_BODY = 5.0, 15.0, 10.0, 0.25, 2.0


class Deadline(NamedTuple):
    at: float
    clock: str
    seconds: float

    def failure(self) -> Failure:
        what = {"first_output": "no output", "idle": "no more output"}.get(self.clock, "no whole reply")
        message = f"The provider sent {what} in {self.seconds:.4g} s."
        return Failure(message, ErrorClass.TIMEOUT, origin=Origin.WATCHDOG, rule=self.clock)


NEVER = Deadline(math.inf, "", 0)


def allowances_for(request: Request, target: Target) -> list[Allowance]:
    return [
        allowance
        for allowance in target.allowances
        if (request.has_tools or not allowance.tools)
        and request.prompt_tokens > (allowance.prompt_tokens or -1)
        and (not allowance.reasoning or request.asks_for_reasoning)
    ]


def default_seconds(request: Request, target: Target, clock: str) -> float:
    granted: list[float] = [getattr(allowance, clock) or 0 for allowance in allowances_for(request, target)]
    return max([_DEFAULTS[clock], *granted])


def shortest_silence(policy: Policy) -> float:
    """Until a reply is ending no deadline is nearer than this, so a timer need not follow each event."""
    timeouts, eager = policy.timeouts, None if isinstance(policy.race, str) else policy.race
    chosen = (timeouts.first_output, timeouts.idle, timeouts.non_streamed, eager, policy.probe.timeout, PROOF_SECONDS)
    return min(filter(None, chosen))


def hard_deadline(attempt: Attempt, request: Request, policy: Policy, is_racer: bool) -> Deadline:
    """`is_racer`: an earlier attempt is still open, so closing this one loses nothing for good."""
    step, timeouts = attempt.step, policy.timeouts
    if linger := _linger(attempt, request):
        return Deadline(attempt.progress_at + linger, "idle", linger)
    if step.side:
        return Deadline(attempt.opened_at + step.side.timeout, step.purpose.value, step.side.timeout)
    if not policy.guards.watchdogs:
        return NEVER
    only_idle_is_set = timeouts.idle and not timeouts.first_output
    clock, since = _clock(attempt, request, heeds_work=not only_idle_is_set)
    if exact := getattr(timeouts, clock):
        return Deadline(since + exact, clock, exact)
    seconds = default_seconds(request, attempt.step.target, clock)
    if is_racer and request.streamed and not attempt.is_at_work:  # so that another can take its place
        usual = default_seconds(request, attempt.step.target, f"race_{clock}")
        seconds = min(seconds, max(_RACERS_ROOM * usual, _BUFFERED_CALL * request.has_tools))
    if attempt.is_at_work and request.streamed:
        seconds = max(seconds, min(attempt.heard_at - since + seconds, _WHILE_AT_WORK))
    return Deadline(since + seconds, clock, seconds)


def last_deadline(attempt: Attempt, policy: Policy) -> Deadline:
    """For a stalled attempt that no other can take over from.

    With no proxy, the client's own timer would have fired by then. Heartbeats must not put its retry off for longer.
    """
    if policy.timeouts.idle or attempt.is_at_work or not attempt.reply.has_output:
        return NEVER
    return Deadline(attempt.heard_at + _SDK_TIMEOUT, "idle", _SDK_TIMEOUT)


def soft_deadline(attempt: Attempt, request: Request, policy: Policy, races: Races) -> Deadline:
    step, race = attempt.step, policy.race
    if race == "off" or not policy.guards.watchdogs or step.side:
        return NEVER
    if _linger(attempt, request) or (race == "on" and not request.streamed):
        return NEVER
    clock, since = _clock(attempt, request, heeds_work=True)
    if attempt.is_at_work:
        since = attempt.heard_at
    elif not isinstance(race, str):
        seconds = max(race, attempt.race_postponed)
        return Deadline(since + seconds, clock, seconds)
    usual = default_seconds(request, step.target, "race_idle" if clock == "idle" else "race_first_output")
    seconds = max(usual, min(races.learned(step.target, clock), LATEST_RACE), attempt.race_postponed)
    return Deadline(since + seconds, clock, seconds)


def _clock(attempt: Attempt, request: Request, heeds_work: bool) -> tuple[str, float]:
    """Which clock runs, and since when."""
    if not request.streamed:
        return "non_streamed", attempt.opened_at
    if attempt.reply.has_output and not (heeds_work and attempt.is_at_work):
        return "idle", attempt.progress_at
    queue = attempt.step.target.provider.queue
    queued_until = min(attempt.queued_at, attempt.opened_at + queue.up_to) if queue else -math.inf
    return "first_output", max(attempt.progress_at, queued_until)


def _linger(attempt: Attempt, request: Request) -> float | None:
    decoder, reply = attempt.decoder, attempt.reply
    if decoder is None:
        return None
    if decoder.has_whole_body:
        return _LINGER_AFTER_BODY
    if decoder.status >= 300:
        return _LINGER_FOR_ERROR
    if reply.went_on or not (reply.finished and len(reply.finishes) >= request.choices):
        return None
    if request.awaits_usage and not (reply.usage_since_finish or reply.failed_finish):
        return _LINGER_FOR_USAGE
    return _LINGER_AFTER_END if reply.terminal else _LINGER
