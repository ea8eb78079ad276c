"""Keeps the finish back until the attempt is known to be whole: text, usage or an error may still follow it."""

from streamward.guards.guard import Guard
from streamward.guards.reply_state import BEYOND_TEXT
from streamward.guards.usage import missing_usage
from streamward.wire.parts import OUTPUT, Done, Finish, Fragment, Frame, Reason, Usage


class EndingHold(Guard):
    """Holds the finish and all that follows it, in the order of a sound ending: output, finish, usage, end marker."""

    def take(self, frame: Frame, out: list[Frame]) -> None:
        parts = frame.parts
        if not self.held and (frame.plain or not parts or (len(parts) == 1 and type(parts[0]) is Fragment)):
            out.append(frame)
            return
        kinds = set(map(type, parts))
        finishes = Finish in kinds
        if not kinds.isdisjoint(OUTPUT):
            if self.held:
                if not finishes and self._is_late(frame):
                    self._overtake(frame, out)
                    return
                out += self.held
                self.held = []
            (self.held if finishes else out).append(frame)
        elif finishes and frame.edited and not frame.raw:
            # A supplied finish goes before the usage: the Python SDK keeps usage only from the last chunk.
            self.held.insert(1 if self.held and self.held[0].has_output else 0, frame)
        elif finishes or self.held or Usage in kinds or Done in kinds:
            self.held.append(frame)
        else:
            out.append(frame)

    def drop_ending(self) -> None:
        """Drop the held ending of an attempt that has failed, and keep the output that came with it."""
        self.held = [frame.without(Finish, Done) for frame in self.held if frame.has_output]

    def holds_finish(self, choice: int) -> bool:
        return any(type(part) is Finish and part.choice == choice for frame in self.held for part in frame.parts)

    def _is_late(self, output: Frame) -> bool:
        if Done in map(type, self.held[-1].parts):
            return True
        return any(self.holds_finish(part.choice) for part in output.parts if isinstance(part, OUTPUT))

    def _overtake(self, late: Frame, out: list[Frame]) -> None:
        """Send output that came after the finish ahead of it, since clients stop reading at the finish."""
        first = self.held[0]
        if first.has_output:
            self.held[0] = Frame.made(*(part for part in first.parts if isinstance(part, Finish)))
            out.append(first.without(Finish))
        out.append(late)


class FinishHold(EndingHold):
    """Holds the ending until every guard that could fail the attempt has closed, and adds usage that is missing."""

    name = "finish"
    starts_at = BEYOND_TEXT

    def close(self, whole: bool, out: list[Frame]) -> None:
        if not whole:
            self.drop_ending()
        elif self.context.request.awaits_usage and (usage := missing_usage(self.context, self.held)):
            done = bool(self.held) and Done in map(type, self.held[-1].parts)
            self.held.insert(len(self.held) - done, usage)
        if whole and self._hides_the_limit():
            for frame in self.held:
                if any(type(part) is Finish and part.reason is Reason.TOOL_CALLS for part in frame.parts):
                    frame.edit([Finish(Reason.LENGTH) if type(part) is Finish else part for part in frame.parts])
                    self.repairs.add("finish_mapped")
        self.release(out)

    def _hides_the_limit(self) -> bool:
        """Whether a reply with calls used up the token limit on a self-hosted server.

        vLLM finishes for tool calls if it could parse any, and drops the one that the limit cut.
        """
        request, reply, target = self.context.request, self.context.reply, self.context.target
        if not (reply.calls.by_choice and reply.usage and request.max_tokens) or reply.bound:
            return False
        is_hosted = bool(target.provider.hosts) and not target.is_local
        return reply.usage.output == request.max_tokens and request.choices == 1 and not is_hosted
