"""What a further attempt on the same target changes, so that the proxy does not buy the same failure again."""

from msgspec import structs

from streamward.turn import side_requests
from streamward.turn.resume.join import Method
from streamward.turn.situation import Situation
from streamward.turn.step import Outcome, Step
from streamward.wire.failure import ErrorClass, Origin
from streamward.wire.request import Continuation

_ANSWER_NOW = Continuation(
    "(no output)",
    "Your reply ended inside your reasoning, which nobody can see. Reply to the message before it now, with your "
    "answer or your tool call outside the reasoning. Do not mention this note.",
    None,
    {},
    {},
)
# An error that took this long came after the model had worked.
_SLOW_ERROR = 5.0


def changed(situation: Situation, step: Step) -> Step | None:
    """Change a retry or a correction so that it may fare better. None if it would only fail as it has twice."""
    last, request = situation.last, situation.translations.request_for(step.target)
    is_stuck = _failed_alike_twice(situation, step)
    if (last.blames_parser or is_stuck) and _may_go_unstreamed(situation, step):
        return side_requests.unstreamed(step, situation.plan.policy, last.took)
    if last.only_reasoned and not (request.is_signed or request.choices > 1 or (step.join and step.join.continuation)):
        data = request.continued(step.prepared.data, _ANSWER_NOW)
        return structs.replace(step, prepared=structs.replace(step.prepared, data=data))
    return None if is_stuck else step


def _may_go_unstreamed(situation: Situation, step: Step) -> bool:
    """Whether a step may ask for one body. Servers parse that with other code than a stream, often sounder code."""
    request = situation.request
    is_possible = request.streamed and request.repeatable and not (request.is_signed or step.side or situation.stalled)
    was_tried = any(one.step.is_unstreamed for one in situation.history)
    return is_possible and not was_tried and step.method is not Method.PREFILL  # a server may echo a prefill in a body


def _failed_alike_twice(situation: Situation, step: Step) -> bool:
    """Whether the request of `step` has failed twice in the same way, each time after the model had worked.

    A provider that turns a request away at once charges nothing, and may well take it a moment later.
    """
    tries = [one for one in situation.tries_of(step.target) if _asks_the_same(one.step, step)]
    signs = [sign for one in tries if (sign := _sign_of(one))]
    return len(set(signs)) < len(signs)


def _asks_the_same(one: Step, other: Step) -> bool:
    continuations = (step.join and step.join.continuation for step in (one, other))
    return one.prepared is other.prepared and not one.is_unstreamed and next(continuations) == next(continuations)


def _sign_of(outcome: Outcome) -> tuple[object, ...] | None:
    """What two failures have in common if they are the same. None for one that cost nothing, or that is chance."""
    failure = outcome.failure
    assert failure
    if failure.kind in (ErrorClass.SERVER_ERROR, ErrorClass.CORRUPT_STREAM) and failure.origin is not Origin.SEAM:
        words = "".join(letter for letter in failure.message if not letter.isdigit())
        return (failure.kind, words) if outcome.had_output or outcome.took >= _SLOW_ERROR else None
    return (failure.kind, outcome.amount) if failure.kind is ErrorClass.TRANSPORT and outcome.had_output else None
