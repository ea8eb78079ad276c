"""Chooses the guards of an attempt, and their order."""

from streamward.guards.cumulative import CumulativeText
from streamward.guards.finish import FinishHold
from streamward.guards.guard import Context, Guard
from streamward.guards.laps import Laps
from streamward.guards.repetition.guard import Repetition, held_text_watcher
from streamward.guards.rewrites import Rewrites
from streamward.guards.structured import StructuredOutput, demands_json
from streamward.guards.think import ThinkTags
from streamward.guards.tool_calls.gate import ToolGate
from streamward.guards.tool_calls.lifter import Lifter
from streamward.guards.tool_calls.tools import Tools
from streamward.guards.usage import RunningUsage


def guards_for(context: Context, seam: Guard | None) -> list[Guard]:
    """Make the guards of an attempt. `seam` joins it to an earlier one, and those after it see only what is new."""
    switches, request = context.plan.policy.guards, context.request
    seam_drops_text = context.corrects is not None and not context.corrects.wants_new_reply
    guards: list[Guard] = [CumulativeText(context)] if context.request.streamed else []
    if switches.think_tags and not request.wants_raw_text:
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
    if request.has_tools and switches.laps != "off":
        guards.append(Laps(context))
    if switches.structured_output and demands_json(request):
        guards.append(StructuredOutput(context))
    guards.append(FinishHold(context))
    if context.request.wants_running_usage:
        guards.append(RunningUsage(context))
    return guards


def lifter(context: Context, earlier: str = "") -> list[Guard]:
    """Make the lifter, unless no call could be lifted. `earlier` is the text that the attempt's own follows."""
    request = context.request
    if not request.has_tools or request.choices > 1 or context.plan.policy.guards.tool_calls == "off":
        return []
    tools = Tools(request, context.schema_budget)
    return [] if tools.choice.mode == "none" else [Lifter(context, tools, earlier)]
