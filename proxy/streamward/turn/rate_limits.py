"""How long a turn waits for a provider that has turned it away, and for a rate limit that another turn has met."""

import math
from contextlib import suppress

from streamward.config.plan import Target
from streamward.turn.situation import Situation
from streamward.wire.failure import ErrorClass

_LONGEST_WAIT = 20.0
_MINUTE = 60.0
# With another target at hand, a longer Retry-After is not worth sitting out.
_LONGEST_WITH_A_SPARE = 3.0
#: What applies if `retry.max_wait` is not set, in words.
DEFAULT_WAITS = f"{_LONGEST_WAIT:g} ({_MINUTE:g} in all for a rate limit, {_LONGEST_WITH_A_SPARE:g} beside a spare)"
# The waits for a limit that names none are multiples of this. Five of them make a minute.
_FIRST_WAIT = 4.0
# Headers in which clients say when they will give up, each with the seconds in its unit.
_TIMEOUT_HEADERS = {
    **dict.fromkeys(("x-stainless-timeout", "x-stainless-read-timeout", "x-server-timeout"), 1.0),
    "x-envoy-expected-rq-timeout-ms": 0.001,
}
# The rest of a client's timeout is left for the answer.
_SHARE_OF_TIMEOUT = 0.8


def longest_wait(situation: Situation, kind: ErrorClass) -> float:
    """The longest that the turn may wait now, after a failure of this class, before it tries the same target again."""
    exact = situation.plan.policy.retry.max_wait
    if situation.has_spare:
        longest = min(_LONGEST_WITH_A_SPARE, math.inf if exact is None else exact)
    elif exact is not None:
        longest = exact
    else:
        longest = max(_LONGEST_WAIT, _MINUTE - _waited(situation) if kind is ErrorClass.RATE_LIMIT else 0)
    return min(longest, _time_left(situation))


def wait_for_next_minute(situation: Situation) -> float | None:
    """The next wait for a per-minute limit that names no wait, or whose waits have proved too short.

    None if this is no such limit, or time is up.
    """
    retry, failure = situation.plan.policy.retry, situation.last.failure
    if not (failure and situation.last.is_limited_for_a_minute) or retry.attempts == 1:
        return None
    if situation.has_spare or situation.stalled or situation.is_repeat:
        return None
    left = min((_MINUTE if retry.max_wait is None else retry.max_wait) - _waited(situation), _time_left(situation))
    tries, named = len(situation.tries_of(situation.last.step.target)), failure.retry_after or 0
    if left < max(_FIRST_WAIT, named) or (named and tries < retry.attempts):
        return None
    return left if situation.requests_left == 1 else min(max(_FIRST_WAIT * tries, named), left)


def wait_with_others(situation: Situation, target: Target) -> float:
    """How long a new turn with no spare waits for a limit that an earlier one met on the same key, if it can."""
    wait = situation.memory.limited_for(situation.request, target, situation.now)
    if not wait or not situation.plan.policy.guards.errors:
        return 0
    exact = situation.plan.policy.retry.max_wait
    return wait if wait <= min(_MINUTE if exact is None else exact, _time_left(situation)) else 0


def _waited(situation: Situation) -> float:
    return sum(one.step.delay for one in situation.history)


def _time_left(situation: Situation) -> float:
    """How much longer the client can be kept waiting, by the timeout that it declares."""
    declared = math.inf
    for name, value in situation.request.headers.items():
        with suppress(KeyError, ValueError):
            seconds = _TIMEOUT_HEADERS[name.lower()] * float(value)
            declared = min(declared, seconds) if seconds > 0 else declared
    # Once the 200 is out, heartbeats keep a client's timer from running.
    return math.inf if situation.is_resuming else max(declared * _SHARE_OF_TIMEOUT - situation.elapsed, 0)
