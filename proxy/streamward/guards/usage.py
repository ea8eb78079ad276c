"""Estimates token counts for a client that asked for them from a provider that gives none."""

from streamward.guards.guard import Context, Guard
from streamward.wire.parts import Finish, Fragment, Frame, Text, Usage, said_in, tokens_for


def missing_usage(context: Context, ending: list[Frame]) -> Frame | None:
    """Estimate the usage of a whole stream that lacks it. Agents go by it to compact their context."""
    request, reply = context.request, context.reply
    if reply.usage or not request.streamed or request.wants_running_usage:
        return None
    if any(request.finds_usage_in(frame.raw) for frame in ending):
        return None
    context.repairs.add("usage_estimated")
    return Frame.made(Usage(request.prompt_tokens, context.delivered_tokens + tokens_for(reply.characters)))


class RunningUsage(Guard):
    """Adds a running count to each event."""

    name = "running_usage"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._prompt = context.request.prompt_tokens
        self._output = float(context.delivered_tokens)

    def take(self, frame: Frame, out: list[Frame]) -> None:
        for event in frame.split():
            if reported := next((part for part in event.parts if isinstance(part, Usage)), None):
                self._prompt, self._output = reported.prompt or self._prompt, reported.output or self._output
            elif event.has_output or any(isinstance(part, Finish) for part in event.parts):
                said = "".join(said_in(part) for part in event.parts if isinstance(part, Text | Fragment))
                self._output += max(len(said.encode(errors="replace")) / 4, bool(said))
                event.edit([*event.parts, Usage(self._prompt, round(self._output))])
            out.append(event)
