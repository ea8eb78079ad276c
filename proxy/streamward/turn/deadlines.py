"""How long an attempt may be silent. Only progress resets a clock: comments, pings and empty deltas do not.

At the soft deadline another attempt starts and this one stays open. At the hard deadline this one is closed.
"""

import math
from typing import NamedTuple

from streamward.config.plan import Target
from streamward.config.rules import Allowance
from streamward.config.settings import Policy
from streamward.turn.attempt import Attempt
from streamward.turn.side_requests import PROOF_SECONDS
from streamward.turn.timings import Timings
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.request import Request

_DEFAULTS = {"first_output": 900.0, "idle": 900.0, "non_streamed": 1800.0, "race_first_output": 60.0, "race_idle": 25.0}
#: Agents give up after 300 s, so a second attempt starts before that, whatever was learned or spent.
LATEST_RACE = 240.0
#: A trial of a suspect target is raced after this long.
TRIAL_SECONDS = 2.5
# A hosted API that opens a reply before the model works gets this long for it, whatever the request.
_OPENING = 30.0
# A target's record shortens a deadline to no less than this share of the default, and these seconds.
_LEAST_SHARE, _LEAST_SECONDS = 0.25, 10.0
_WHILE_AT_WORK = 3600.0
_SDK_TIMEOUT = 600.0
_RACERS_ROOM = 4
# Some servers send nothing until a whole tool call is written; one such silence lasted 329 s.
_BUFFERED_CALL = 360.0
# Text, a call or an error can still follow a finish.
_LINGER, _LINGER_FOR_USAGE, _LINGER_FOR_ERROR, _LINGER_AFTER_END, _LINGER_AFTER_BODY = 5.0, 15.0, 10.0, 0.25, 2.0


class Deadline(NamedTuple):
    at: float
    clock: str
    seconds: float

    def failure(self) -> Failure:
        clock = "first_output" if self.clock == "opening" else self.clock
        what = {"first_output": "no output", "idle": "no more output"}.get(clock, "no whole reply")
        message = f"The provider sent {what} in {self.seconds:.4g} s."
        return Failure(message, ErrorClass.TIMEOUT, origin=Origin.WATCHDOG, rule=clock)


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


def default_race(request: Request, target: Target, clock: str) -> float:
    """The soft deadline under a clock, for a target that has no record."""
    return _OPENING if clock == "opening" else default_seconds(request, target, f"race_{clock}")


def shortest_silence(policy: Policy) -> float:
    """The shortest that any deadline can be until a reply is ending. A timer so far off need not follow each event."""
    timeouts, eager = policy.timeouts, None if isinstance(policy.race, str) else policy.race
    chosen = (timeouts.first_output, timeouts.idle, timeouts.non_streamed, eager, policy.probe.timeout, PROOF_SECONDS)
    return min(filter(None, chosen))


def hard_deadline(attempt: Attempt, request: Request, policy: Policy, is_racer: bool) -> Deadline:
    """When an attempt is closed. A racer is closed sooner, since the attempt that it races is still open."""
    step, timeouts = attempt.step, policy.timeouts
    if linger := _linger(attempt, request):
        return Deadline(attempt.progress_at + linger, "idle", linger)
    if step.side:
        clock = step.purpose.value if step.is_private else "probe"
        return Deadline(attempt.opened_at + step.side.timeout, clock, step.side.timeout)
    if not policy.guards.watchdogs:
        return NEVER
    only_idle_is_set = timeouts.idle and not timeouts.first_output
    clock, since = attempt.clock(heeds_work=not only_idle_is_set)
    if exact := getattr(timeouts, clock):
        return Deadline(since + exact, clock, exact)
    seconds = default_seconds(request, attempt.step.target, clock)
    if is_racer and attempt.is_streamed and not attempt.is_at_work:  # so that another can take its place
        usual = default_race(request, attempt.step.target, clock)
        seconds = min(seconds, max(_RACERS_ROOM * usual, _BUFFERED_CALL * request.has_tools))
    if attempt.is_at_work and attempt.is_streamed:
        seconds = max(seconds, min(attempt.heard_at - since + seconds, _WHILE_AT_WORK))
    return Deadline(since + seconds, clock, seconds)


def last_deadline(attempt: Attempt, policy: Policy) -> Deadline:
    """When a stalled attempt is closed if no other can take over from it.

    With no proxy, the client's own timer would have fired by then. Heartbeats must not put its retry off for longer.
    """
    if policy.timeouts.idle or attempt.is_at_work or not attempt.reply.has_output:
        return NEVER
    return Deadline(attempt.heard_at + _SDK_TIMEOUT, "idle", _SDK_TIMEOUT)


def soft_deadline(attempt: Attempt, request: Request, policy: Policy, timings: Timings) -> Deadline:
    """When a second attempt starts beside this one."""
    step, race = attempt.step, policy.race
    if race == "off" or not policy.guards.watchdogs or step.side or _linger(attempt, request):
        return NEVER
    clock, since = attempt.race_clock()
    if step.is_trial and not attempt.reply.has_output:
        since, seconds = attempt.clock()[1], TRIAL_SECONDS if race == "on" else min(race, TRIAL_SECONDS)
    elif race != "on" and not attempt.is_at_work:
        seconds = race
    elif attempt.is_streamed:
        seconds = _learnt_seconds(attempt, request, clock, timings)
    else:
        return NEVER
    seconds = max(seconds, attempt.race_postponed)
    return Deadline(since + seconds, clock, seconds)


def _learnt_seconds(attempt: Attempt, request: Request, clock: str, timings: Timings) -> float:
    """The silence that is unusual for the attempt's target, within bounds."""
    target = attempt.step.target
    default = default_race(request, target, clock)
    floor = _LEAST_SHARE * default_race(request, target, "idle" if clock == "idle" else "first_output")
    if target.is_local:  # a racer would share the machine, and a cold cache or another job can slow it at any time
        floor = default
    learnt = timings.share(target, request, clock, attempt.opened_at) * default
    return max(min(learnt, max(LATEST_RACE, default)), min(max(floor, _LEAST_SECONDS), default))


def _linger(attempt: Attempt, request: Request) -> float | None:
    """How long a reply that has said all it needs to may stay open. None if it has more to say."""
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
