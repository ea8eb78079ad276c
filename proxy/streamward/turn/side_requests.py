"""The requests that the proxy makes to find something out: how each is worded, and how a question's reply is read."""

import math
import string

from msgspec import structs

from streamward.config.plan import Target
from streamward.config.rules import Prefill
from streamward.config.settings import Policy
from streamward.guards.guard import Guard, Halt
from streamward.guards.think import ThinkTags
from streamward.mends.mender import PreparedRequest
from streamward.turn.resume.asking import reasoning_to_show
from streamward.turn.resume.proof import proof_request
from streamward.turn.step import Ending, Outcome, Purpose, SideRequest, Step, answer_in
from streamward.wire.parts import Finish, Fragment, Frame, Reason
from streamward.wire.request import Continuation, Request

PROOF_SECONDS = 8.0
_ROOM_TO_FINISH = 3
# A question may take as long as the reply that it is about, since a server without a prompt cache reads it all again.
_QUESTION_SECONDS, _LONGEST_QUESTION = 20.0, 180.0
# Enough for a model that reasons first.
_QUESTION_TOKENS = 4096
_LONGEST_ANSWER = 400
_DECORATION = string.whitespace + "*_`\"'“”‘’.!。"


def proof(request: Request, target: Target, form: Prefill, delay: float) -> Step:
    """A tiny request that shows whether the target carries on from a prefill."""
    prepared = PreparedRequest(proof_request(request, target.model, form))
    return Step(target, Purpose.PROOF, prepared, delay, side=SideRequest(PROOF_SECONDS, base_path=form.base_path))


def probe(failed: Step, policy: Policy, delay: float) -> Step:
    """The request of a failed step again, not streamed, so that the provider shows the error behind its 5xx."""
    return unstreamed(Step(failed.target, Purpose.PROBE, failed.prepared, delay), policy)


def unstreamed(step: Step, policy: Policy, took: float = 0) -> Step:
    """The step as a request for one body, which is the answer if it is whole. A stream of it `took` so long."""
    timeout = min(max(policy.probe.timeout, _ROOM_TO_FINISH * took), policy.timeouts.first_output or math.inf)
    return structs.replace(step, side=SideRequest(timeout, is_private=False), is_unstreamed=True)


def question(request: Request, unconfirmed: Outcome, is_greedy: bool) -> Step | None:
    """The request behind a reply again, with that reply and a guard's question added. None if that could do harm.

    `is_greedy` sets the temperature to 0. At its usual temperature a small model gives the wrong word one time in four.
    """
    asked, step = unconfirmed.question, unconfirmed.step
    assert asked
    if request.is_signed or not request.can_run_twice_at_once:
        return None
    # A stream is closed once its answer is too long. Its limit stays, as a lower one can change how the model thinks.
    limit, reasoning = None if request.streamed else _QUESTION_TOKENS, reasoning_to_show(request, step.target)
    continuation = Continuation(asked.reply, asked.words, limit, {}, {}, reasoning)
    conversation = continuation.applied_to(request.codec.read(step.prepared.data)).but(output=None)
    data = request.codec.write(conversation.with_settings(temperature=0) if is_greedy else conversation)
    if conversation.settings.store or request.is_stored:
        data = request.codec.with_settings(data, store=False)
    if request.is_stored and request.with_data(data).is_stored:
        return None
    side = SideRequest(min(_QUESTION_SECONDS + asked.took, _LONGEST_QUESTION), guards=(ThinkTags, _ShortAnswer))
    return Step(step.target, Purpose.QUESTION, structs.replace(step.prepared, data=data, mends=()), side=side)


def says_yes(outcome: Outcome) -> bool:
    """Whether the whole answer to a question, after any reasoning, is the word YES."""
    parts = [part for frame in outcome.frames for part in frame.parts]
    if outcome.ending is not Ending.WHOLE or any(isinstance(part, Fragment) for part in parts):
        return False
    if any(isinstance(part, Finish) and part.reason is not Reason.STOP for part in parts):
        return False
    return answer_in(outcome.frames).rpartition("</think>")[2].strip(_DECORATION).lower() == "yes"


class _ShortAnswer(Guard):
    """Ends the reply to a question once it is plainly more than one word."""

    name = "question"
    _length = 0

    def take(self, frame: Frame, out: list[Frame]) -> None:
        out.append(frame)
        self._length += len(answer_in([frame]))
        if self._length > _LONGEST_ANSWER or any(type(part) is Fragment for part in frame.parts):
            out.append(Frame.made(Finish(Reason.LENGTH)))
            raise Halt(None)
