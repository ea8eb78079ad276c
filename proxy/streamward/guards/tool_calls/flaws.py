"""What the model is shown and told when its call cannot be used, and what the reports say."""

from collections.abc import Iterable

from streamward.guards.guard import Context, Flaw
from streamward.guards.tool_calls.defects import Defect
from streamward.wire.failure import ErrorClass, Failure, Origin

FLAWED = "tool_call_flawed"
# These go into logs, so they quote nothing that the model wrote.
_MESSAGES = {
    Defect.INVALID_JSON: "The model made a tool call with arguments that are not valid JSON.",
    Defect.UNKNOWN_NAME: "The model called a tool that the request does not offer.",
    Defect.MISSING_ARGUMENT: "The model made a tool call that lacks a required argument.",
    Defect.IN_REASONING: "The model wrote its tool call inside its reasoning.",
    Defect.NO_CALL: "The reply finished for a tool call, but held none.",
    Defect.CUT: "The provider ended the reply before its tool call was whole.",
}
_LONGEST_SHOWN = 4000


def failure_for(defect: Defect) -> Failure:
    return Failure(_MESSAGES[defect], ErrorClass.BROKEN_TOOL_CALL, origin=Origin.GUARD, rule="tool_calls")


def set_flaw(
    context: Context, defect: Defect, mistake: str, calls: Iterable[tuple[str, str]] = (), fatal: bool = False
) -> None:
    """The first flaw stands, unless a later one is fatal. With several choices the request is only repeated."""
    if context.flaw and not fatal:
        return
    tells = context.request.choices == 1
    feedback = f"{mistake} Nothing was run. Make the tool call now, with any others that went with it, and add no text."
    shown = (f"(Tried `{name}` with: {_shortened(arguments)})" for name, arguments in calls)
    context.flaw = Flaw(
        failure=failure_for(defect),
        remark=FLAWED,
        fatal=fatal or context.plan.policy.guards.tool_calls == "strict",
        shown="\n".join(shown) if tells else "",
        feedback=feedback if tells else "",
    )


def _shortened(text: str) -> str:
    half = _LONGEST_SHOWN // 2
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:half]} [...] {text[-half:]}"
