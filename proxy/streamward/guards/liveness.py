"""How long an attempt may be silent. Only progress resets the clock: comments, pings and empty deltas do not."""

from dataclasses import dataclass

from streamward.config.plan import Target
from streamward.config.rules import Allowance
from streamward.config.settings import Timeouts
from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.request import Request

_DEFAULTS = {"first_output": 180.0, "idle": 90.0, "non_streamed": 1800.0}
_SOONEST = min(_DEFAULTS.values())
_GROWTH = 1.5
# With no attempt left, giving up early could only fail a request that might yet succeed.
_LAST_CHANCE = 600.0


@dataclass(slots=True)
class Patience:
    first_output: float
    idle: float
    non_streamed: float


def allowances_for(request: Request, target: Target) -> list[Allowance]:
    return [
        allowance
        for allowance in target.allowances
        if (request.has_tools or not allowance.tools)
        and request.prompt_tokens > (allowance.prompt_tokens or -1)
        and (not allowance.reasoning or request.asks_for_reasoning)
    ]


def patience(request: Request, target: Target, timeouts: Timeouts, retries: int = 0, last: bool = False) -> Patience:
    """`last`: no attempt can follow this one."""
    allowances = allowances_for(request, target)

    def seconds(clock: str) -> float:
        exact: float | None = getattr(timeouts, clock)
        if exact:
            return exact
        allowed: float = max([_DEFAULTS[clock], *(getattr(allowance, clock) or 0 for allowance in allowances)])
        return max(allowed * _GROWTH ** min(retries, 4), _LAST_CHANCE if last else 0)

    return Patience(seconds("first_output"), seconds("idle"), seconds("non_streamed"))


def shortest_wait(timeouts: Timeouts) -> float:
    """No clock runs out sooner, so most attempts end before their patience need be worked out."""
    return min(timeouts.first_output or _SOONEST, timeouts.idle or _SOONEST, timeouts.non_streamed or _SOONEST)


def timed_out(clock: str, seconds: float) -> Failure:
    what = {"first_output": "no output", "idle": "no more output"}.get(clock, "no whole reply")
    return Failure(f"The provider sent {what} in {seconds:g} s.", ErrorClass.TIMEOUT, rule=clock)
