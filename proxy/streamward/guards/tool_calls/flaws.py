"""What the model is shown and told when its call cannot be used, and what the reports say."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamward.guards.guard import Context, Flaw
from streamward.guards.tool_calls.corrections import BatchCall, Standing
from streamward.guards.tool_calls.defects import Defect
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.parts import tokens_in

FLAWED = "tool_call_flawed"
# These go into logs, so they quote nothing that the model wrote.
_MESSAGES = {
    Defect.INVALID_JSON: "The model made a tool call with arguments that are not valid JSON.",
    Defect.UNKNOWN_NAME: "The model called a tool that the request does not offer.",
    Defect.MISSING_ARGUMENT: "The model made a tool call that lacks a required argument.",
    Defect.IN_REASONING: "The model wrote its tool call inside its reasoning.",
    Defect.NO_CALL: "The reply finished for a tool call, but held none.",
    Defect.NOT_CORRECTED: "The model was told of its flawed tool calls, and did not make each of them again.",
    Defect.CUT: "The provider ended the reply before its tool call was whole.",
}
_ASK_FOR_ALL = "Nothing was run. Make the tool call now, with any others that went with it, and add no text."
_ASK_FOR_FLAWED = (
    "Nothing was run yet. The accepted calls will run as they are, so do not repeat them. "
    "Make each of the other calls again now, corrected, and add no text."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class CallFlaw(Flaw):
    """A flaw in a reply's tool calls."""

    #: The reply's calls, among which those of the correction take their places.
    batch: Sequence[BatchCall] = ()


def failure_for(defect: Defect) -> Failure:
    return Failure(_MESSAGES[defect], ErrorClass.BROKEN_TOOL_CALL, origin=Origin.GUARD, rule="tool_calls")


def set_flaw(
    context: Context,
    defect: Defect,
    mistake: str,
    batch: Sequence[BatchCall] = (),
    fatal: bool = False,
    can_correct: bool = True,
) -> None:
    """Note a flaw, unless there is one already and this one is not fatal.

    `mistake` is what the model is told. Where no correction is possible, the request is only repeated.
    """
    if context.flaw and not fatal:
        return
    tells = can_correct and context.request.choices == 1
    keeps_some = any(one.standing is Standing.SOUND for one in batch)
    context.flaw = CallFlaw(
        failure=failure_for(defect),
        remark=FLAWED,
        fatal=fatal or context.plan.policy.guards.tool_calls == "strict",
        shown="\n".join(map(_shown, batch)) if tells else "",
        feedback=f"{mistake} {_ASK_FOR_FLAWED if keeps_some else _ASK_FOR_ALL}" if tells else "",
        kept_tokens=sum(tokens_in(one.call.arguments) for one in batch if one.standing is Standing.SOUND),
        batch=batch,
    )


def _shown(one: BatchCall) -> str:
    """Arguments are never shortened, since the model copies what it is shown."""
    verb = "Accepted" if one.standing is Standing.SOUND else "Tried"
    return f"({verb} `{one.call.name}` with: {one.call.arguments})"
