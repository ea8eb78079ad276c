"""Holds tool calls back until the model has finished them, and they have been checked."""

from msgspec.structs import replace

from streamward.guards.guard import Context, Guard, Halt
from streamward.guards.reply_state import CALLS
from streamward.guards.tool_calls.arguments import looks_cut
from streamward.guards.tool_calls.assembly import Call
from streamward.guards.tool_calls.corrections import LARGEST_BATCH, BatchCall, Standing, merged, with_copies_marked
from streamward.guards.tool_calls.defects import Defect
from streamward.guards.tool_calls.flaws import FLAWED, CallFlaw, failure_for, set_flaw
from streamward.guards.tool_calls.placing import with_calls
from streamward.guards.tool_calls.review import Review, reviewed
from streamward.guards.tool_calls.tools import Tools, call_id, takes_nothing
from streamward.wire.frame_buffer import FrameBuffer
from streamward.wire.jsonio import is_json
from streamward.wire.parts import Finish, Fragment, Frame, Part, Reason


def goes_live(context: Context) -> bool:
    """Whether fragments of calls go to the client as they come."""
    return context.plan.policy.guards.tool_calls == "live" and context.request.streamed


class ToolGate(Guard):
    """Holds everything from the first fragment to the end of the attempt, so that order is kept."""

    name = "tool_calls"
    starts_at = CALLS
    #: Choices whose finish the proxy supplied, so that nothing shows the model was done.
    _unfinished: tuple[int, ...] = ()

    def take(self, frame: Frame, out: list[Frame]) -> None:
        for part in frame.parts:
            if type(part) is Fragment and self.buffer is None and not goes_live(self.context):
                self.buffer = FrameBuffer()
            elif type(part) is Finish and part.choice not in self.context.reply.finishes:
                self._unfinished += (part.choice,)
        (out if self.buffer is None else self.buffer).append(frame)

    def close(self, whole: bool, out: list[Frame]) -> None:
        reply = self.context.reply
        self.held = self.drain()  # where they are edited, and from where they are released after a bug
        broken = None
        for choice in sorted(reply.choices) if whole else ():
            if calls := [call for call in reply.calls.by_choice.get(choice, ()) if not call.withdrawn]:
                broken = broken or self._settle(choice, calls)
            else:
                self._check_finish(choice)
        if broken or not whole:
            self.held = [frame.without(Fragment) for frame in self.held]
        self.release(out)
        if broken:
            raise Halt(failure_for(broken))

    def _settle(self, choice: int, calls: list[Call]) -> Defect | None:
        """Check and repair the calls of one choice. Returns a defect that fails the attempt, if there is one."""
        context, tools = self.context, Tools(self.context.request, self.context.schema_budget)
        cut_by = context.cut_by(choice)
        reviews = [self._review(call, tools, call is calls[-1], cut_by) for call in calls]
        batch = context.corrects.batch if isinstance(context.corrects, CallFlaw) else ()
        if batch and cut_by:  # the calls that are whole are only a part of what was asked for
            reviews = [Review(call.name, [], defects=[Defect.CUT]) for call in calls]
        defects = dict.fromkeys(defect for review in reviews for defect in review.defects)
        context.call_defects += defects
        if Defect.CUT in defects and not cut_by:
            return Defect.CUT
        if goes_live(context):
            return self._judge_delivered(calls, list(defects), cut_by)
        if Defect.MISMATCH in defects:
            self.repairs.add("tool_call_mismatch")
        if not (any(review.arguments for review in reviews) or cut_by):
            self._check_finish(choice)
        elif any(review.mistakes for review in reviews):
            self._tell(calls, reviews, tools)
        if batch and not cut_by:
            new = [call for call, _ in self._whole_calls(calls, reviews)]
            if (together := merged(batch, new)) is None:
                context.call_defects.append(Defect.NOT_CORRECTED)
                return Defect.NOT_CORRECTED
            if together != new:
                self._replace_calls(together)
                return None
        self._edit(choice, calls, reviews, cut_by if Defect.CUT in defects else None)
        return None

    def _review(self, call: Call, tools: Tools, is_last: bool, cut_by: Reason | None) -> Review:
        """Review a call, with what only the reply's ending shows: whether it was cut, or never begun."""
        choice = call.first.choice
        may_be_cut = is_last and (bool(cut_by) or choice in self._unfinished)
        if call.is_hollow and not (call.name or (may_be_cut and call.id)):
            return Review("", [], defects=[Defect.BLANK_ENTRY])
        review = reviewed(call, tools)
        if call.irregular:
            review.defects.append(Defect.FRAGMENTS)
        if call.first.freeform or not call.arguments.strip():  # these cannot show whether they were cut
            is_cut = call.unclosed or (may_be_cut and not self._needs_no_arguments(choice, review))
        elif Defect.INVALID_JSON in review.mistakes or not call.name:
            is_cut = may_be_cut or bool(cut_by)
        else:  # some providers send `{}` ahead of the arguments
            is_cut = may_be_cut and (call.unclosed or (call.arguments == "{}" and bool(review.mistakes)))
        if is_cut:
            return Review(call.name, [], defects=[Defect.CUT])
        is_blank = review.tool and not (call.arguments.strip() or review.mistakes)
        if is_blank and self.context.request.codec.has_text_arguments:  # clients parse them, and "" is no JSON
            review.arguments = ["{}"]
            review.defects.append(Defect.BLANK_ARGUMENTS)
        return review

    def _needs_no_arguments(self, choice: int, review: Review) -> bool:
        """Whether a last call with no arguments is whole as it is."""
        said = self.context.reply.finishes.get(choice)
        if said in (Reason.LENGTH, Reason.FILTERED) or not review.tool or review.mistakes:
            return False
        return takes_nothing(review.tool) or said is Reason.TOOL_CALLS

    def _judge_delivered(self, calls: list[Call], defects: list[Defect], cut_by: Reason | None) -> Defect | None:
        """Judge calls whose fragments the client has, so that nothing can be repaired or asked for again."""
        if not cut_by and not all(call.is_whole(may_be_cut=False) for call in calls):
            return Defect.INVALID_JSON if all(call.name for call in calls) else Defect.UNKNOWN_NAME
        if set(defects) - {Defect.FRAGMENTS, Defect.BLANK_ARGUMENTS}:
            self.repairs.add(FLAWED)
        return None

    def _check_finish(self, choice: int) -> None:
        """Note a flaw if a choice with no calls finished as if it had some."""
        context = self.context
        promised = context.reply.finishes.get(choice) is Reason.TOOL_CALLS
        if promised and context.request.has_tools and not context.reply.has_opaque:
            context.call_defects.append(Defect.NO_CALL)
            set_flaw(context, Defect.NO_CALL, "Your reply ended as if to call a tool, but no call arrived.", fatal=True)

    def _tell(self, calls: list[Call], reviews: list[Review], tools: Tools) -> None:
        """Note the mistakes as the reply's flaw, and drop mangled copies from what goes out if no correction comes."""
        whole = self._whole_calls(calls, reviews)
        batch = [
            BatchCall(call, Standing.FLAWED if review.mistakes else Standing.SOUND, review.tool is not None)
            for call, review in whole
        ]
        batch = with_copies_marked(batch) if (is_small := len(batch) <= LARGEST_BATCH) else batch
        for one, (_, review) in zip(batch, whole, strict=True):
            if one.standing is Standing.DISPENSABLE:
                review.arguments = []
        fatal = not all(self._may_go_out(one.call) for one in batch if one.standing is Standing.FLAWED)
        keeps_none = all(review.mistakes for review in reviews)
        can_correct = is_small and (keeps_none or all(tools.can_write(one.call) for one in batch))
        mistakes = [mistake for review in reviews for mistake in review.mistakes.items()]
        told = " ".join(dict.fromkeys(words for _, words in mistakes))
        set_flaw(self.context, mistakes[0][0], told, batch, fatal, can_correct)

    def _may_go_out(self, flawed: Fragment) -> bool:
        """Whether a flawed call can be delivered as it is, if no correction comes."""
        if self.context.needs_json_arguments and not is_json(flawed.arguments):
            return False
        # Some clients close up JSON that breaks off, and would run half a command. None can run a nameless call.
        return bool(flawed.name) and not looks_cut(flawed.arguments)

    def _whole_calls(self, calls: list[Call], reviews: list[Review]) -> list[tuple[Fragment, Review]]:
        """Return each call that the reviews leave, as one fragment."""
        found: list[tuple[Fragment, Review]] = []
        for call, review in zip(calls, reviews, strict=True):
            for at, arguments in enumerate(review.arguments):
                found.append((self._as_one(call, review.name, arguments, len(found), is_first=not at), review))
        return found

    def _replace_calls(self, calls: list[Fragment]) -> None:
        """Put these calls, which come from two attempts, in the place of all that are held."""
        placed: dict[str, Fragment] = {}
        for position, call in enumerate(calls):  # servers that count their ids give both attempts the same
            own_id = call_id(self.context.turn_id, "corrected", position) if call.id in placed else call.id
            placed[own_id] = replace(call, index=position, id=own_id, call=position)
        frames = [frame.without(Fragment) for frame in self.held]
        self.held = with_calls(frames, list(placed.values()), self.context.request.stops_after_calls)

    def _edit(self, choice: int, calls: list[Call], reviews: list[Review], cut_by: Reason | None) -> None:
        """Make the held frames say what the reviews say, with the finish that goes with it."""
        anew = self._written_anew(calls, reviews)
        has_calls = any(review.arguments for review in reviews)
        for frame in self.held:
            if not anew and len(frame.parts) == 1 and type(frame.parts[0]) is Fragment:
                continue  # most frames of a healthy call
            parts: list[Part] = []
            for part in frame.parts:
                if type(part) is Fragment and part.choice == choice and part.call in anew:
                    parts += anew[part.call]
                    anew[part.call] = []
                elif type(part) is Finish and part.choice == choice:
                    reason = cut_by or (self._finish_with_calls(part) if has_calls else part.reason)
                    if part.word and reason is not part.reason and not cut_by:
                        self.context.call_defects.append(Defect.WRONG_FINISH)
                    parts.append(part if reason is part.reason else Finish(reason, choice))
                else:
                    parts.append(part)
            if list(map(id, parts)) != list(map(id, frame.parts)):
                frame.edit(parts)
                self.repairs.add("tool_call_dropped" if cut_by else "tool_call_repaired")

    def _written_anew(self, calls: list[Call], reviews: list[Review]) -> dict[int, list[Fragment]]:
        """Return what stands for each call whose own fragments must not go out, by the call's number."""
        anew: dict[int, list[Fragment]] = {
            call.number: []
            for call, review in zip(calls, reviews, strict=True)
            if call.irregular or (review.name, review.arguments) != (call.name, [call.arguments])
        }
        position = 0
        # Where clients place calls by their index, one written anew means all are, so that they arrive in order.
        moved = bool(anew) and any(review.arguments for review in reviews[min(anew) :])
        for call, review in zip(calls, reviews, strict=True):
            if call.number in anew or (moved and not call.first.exact):
                anew[call.number] = [
                    self._as_one(call, review.name, arguments, position + at, is_first=not at)
                    for at, arguments in enumerate(review.arguments)
                ]
            position += len(review.arguments)
        return anew

    def _finish_with_calls(self, finish: Finish) -> Reason:
        meant = finish.word and self.context.request.stops_after_calls
        return Reason.TOOL_CALLS if finish.reason is Reason.STOP and not meant else finish.reason

    def _as_one(self, call: Call, name: str, arguments: str, position: int, is_first: bool) -> Fragment:
        """Write a whole call as one fragment. Of several that were joined, the first keeps the id."""
        first = call.first
        turn_id = self.context.turn_id
        if is_first:
            own_id, extras = call.id or f"call_{turn_id}_{first.choice}_{position}", call.extras
        else:
            own_id, extras = call_id(turn_id, first.choice, position), {}
        return Fragment(position, own_id, name, arguments, first.choice, first.freeform, extras=extras, call=position)
