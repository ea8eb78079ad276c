"""Which guards an attempt gets, and in which order."""

from streamward.guards.cumulative import CumulativeText
from streamward.guards.finish import FinishHold
from streamward.guards.guard import Context, Guard
from streamward.guards.repetition.guard import Repetition, held_text_watcher
from streamward.guards.rewrites import Rewrites
from streamward.guards.think import ThinkTags
from streamward.guards.tool_calls.gate import ToolGate
from streamward.guards.tool_calls.lifter import Lifter
from streamward.guards.tool_calls.tools import Tools
from streamward.guards.usage import RunningUsage


def guards_for(context: Context, seam: Guard | None, seam_drops_text: bool = False) -> list[Guard]:
    """`seam` joins this attempt to an earlier one. Guards before it see text as the client would have got it."""
    switches = context.plan.policy.guards
    guards: list[Guard] = [CumulativeText(context)] if context.request.streamed else []
    if switches.think_tags:
        guards.append(ThinkTags(context))
    if context.target.rewrites:
        guards.append(Rewrites(context))
    if seam:
        # A correction's seam drops all text, and would drop a call that leaks again with it.
        guards += [*lifter(context), seam] if seam_drops_text else [seam]
    if switches.repetition:
        guards.append(Repetition(context))
        context.watch_held_text = held_text_watcher(context.request)
    if switches.tool_calls != "off":
        guards += [*([] if seam_drops_text else lifter(context, context.delivered)), ToolGate(context)]
    guards.append(FinishHold(context))
    if context.request.wants_running_usage:
        guards.append(RunningUsage(context))
    return guards


def lifter(context: Context, earlier: str = "") -> list[Guard]:
    """Empty where no call could be lifted. `earlier` is the text that the attempt's own follows."""
    request = context.request
    if not request.has_tools or request.choices > 1 or context.plan.policy.guards.tool_calls == "off":
        return []
    tools = Tools(request, context.schema_budget)
    return [] if tools.choice.mode == "none" else [Lifter(context, tools, earlier)]
