"""Turns call markup in the answer into the tool calls that it stands for, if the model says that it meant them."""

from typing import NamedTuple

from streamward.guards.errors import classify
from streamward.guards.guard import Context, Guard, Halt
from streamward.guards.reply_state import CALLS
from streamward.guards.strings import Pieces
from streamward.guards.tool_calls.arguments import canonical
from streamward.guards.tool_calls.assembly import Call
from streamward.guards.tool_calls.corrections import BatchCall, Standing
from streamward.guards.tool_calls.defects import Defect
from streamward.guards.tool_calls.flaws import set_flaw
from streamward.guards.tool_calls.gate import goes_live
from streamward.guards.tool_calls.grammar import State
from streamward.guards.tool_calls.markup import Markup, markup_kept_by, markup_that_ends
from streamward.guards.tool_calls.placing import Span, answer_size, with_calls, with_text_only
from streamward.guards.tool_calls.scanner import scanner_for
from streamward.guards.tool_calls.tools import Tools, call_id
from streamward.wire.failure import ErrorClass, Failure
from streamward.wire.parts import Channel, Finish, Fragment, Frame, Opaque, Part, Reason, Text

QUESTION_END = (
    "was only an example, a quotation, a proposal or something that you decline, answer NO. "
    "Answer with one word: YES or NO."
)
_ABOUT_ONE = (
    "Your last message contains a tool call written as text. It has not been run. "
    f"Did you intend it to be run now? If it {QUESTION_END}"
)
_ABOUT_SEVERAL = (
    "Your last message contains several tool calls written as text. They have not been run. "
    f"Did you intend every one of them to be run now? If any {QUESTION_END}"
)
_ANSWER = Channel.ANSWER
_PARSE_ERRORS = (ErrorClass.BROKEN_TOOL_CALL, ErrorClass.SERVER_ERROR)


class _Lift(NamedTuple):
    """Markup that will become calls, once any proof that it needs has come."""

    markup: Markup
    #: For each call, the one that the server sent in the usual way too, if it did.
    twins: list[Call | None]
    needs_proof: bool
    #: The error that quoted the markup, if it did not come in the answer.
    error: Failure | None = None


class Lifter(Guard):
    """Holds the frames that bring doubtful text as they came, so that a false alarm changes no byte."""

    name = "tool_call_lifted"
    _lift: _Lift | None = None
    #: A structured call came after the markup, which therefore counts only as the same call.
    _is_followed = False
    _is_amid_reasoning = False

    def __init__(self, context: Context, tools: Tools, earlier: str) -> None:
        """`earlier` is the text that this attempt's follows."""
        super().__init__(context)
        self._tools = tools
        self._scanner = scanner_for(context, tools, earlier)
        #: Characters of answer in the held frames, and how many of them come before what the scanner keeps.
        self._held_size = self._lead = 0
        self._thoughts = Pieces()

    @property
    def is_mid_block(self) -> bool:
        last = next(reversed(self._scanner.readings()), None)
        return last is not None and last.state is State.SHORT and self._tools.has(last.unended)

    @property
    def held_bytes(self) -> int:
        return super().held_bytes + self._scanner.kept

    def take(self, frame: Frame, out: list[Frame]) -> None:
        text, scanner = frame.plain, self._scanner
        if text and text.channel is _ANSWER and scanner.passes(text.text):
            out.append(frame)
            return
        if text and text.channel is _ANSWER and frame.members and not frame.edited:
            for half in frame.halves():  # so that kept text is read again at the same events however they arrived
                self.take(half, out)
            return
        for part in frame.parts:
            self._notice(part)
        if not (scanner.kept or self.buffer):
            out.append(frame)
            self._held_size = 0
            return
        self.hold(frame)
        if self._held_size - scanner.kept > self._lead or not scanner.kept:
            self._pass_on(out)

    def _notice(self, part: Part) -> None:
        """Give answer text to the scanner. Reasoning or a call ends what was only the start of an opener."""
        scanner = self._scanner
        if type(part) is Text and part.channel is _ANSWER:
            self._held_size += len(part.text)
            self._is_amid_reasoning = False
            scanner.feed(part.text)
            return
        if type(part) is Opaque and not part.binding:
            return  # a citation may come with any piece of the text, even one that ends inside an opener
        if type(part) is Text and scanner.is_blank:
            self._thoughts.add(part.text)
        if type(part) is Text and self._is_amid_reasoning:
            return  # reading the kept text again for each piece of reasoning would cost the square of its length
        self._is_amid_reasoning = type(part) is Text
        if type(part) is Text and part.channel is Channel.LIFTED and scanner.kept and self.is_mid_block:
            scanner.let_go()  # reasoning tags inside a value have been taken out of it
        elif scanner.kept and type(part) in (Text, Fragment, Opaque) and not self._is_followed:
            reading = scanner.scan()
            self._is_followed = type(part) is Fragment and reading is not None and reading.state is State.WHOLE
            if reading is None or (type(part) is Fragment and (goes_live(self.context) or not self._is_followed)):
                scanner.let_go()

    def _pass_on(self, out: list[Frame]) -> None:
        """Release every event that brought none of the kept text."""
        lead, waiting = self._held_size - self._scanner.kept, self.drain()[::-1]
        while waiting:
            if (size := answer_size(waiting[-1])) <= lead:
                out.append(waiting.pop())
                lead, self._held_size = lead - size, self._held_size - size
            elif lead and len(events := waiting[-1].split()) > 1:
                waiting[-1:] = events[::-1]
            else:
                break
        self._lead = lead
        for frame in reversed(waiting):
            self.hold(frame)

    def recovers_from(self, error: Failure) -> bool:
        """Look for whole calls in the error. A server whose parser fails on a call may quote it there."""
        context = self.context
        kind = classify(error, context.plan.rules, context.target.provider.name.lower()).kind
        if kind not in _PARSE_ERRORS or context.reply.calls.by_choice or not self._scanner.has_seen_no_call:
            return False
        for said in (error.error or {}).values():
            if isinstance(said, str) and (markup := markup_that_ends(said, context, self._tools)):
                self._lift = _Lift(markup, [None] * len(markup.calls), needs_proof=True, error=error)
                return True
        return False

    def question(self) -> str | None:
        if self._lift:  # the model is shown what is held as its reply
            self.held.append(
                Frame.made(Text("\n".join(dict.fromkeys(one.markup for one in self._lift.markup.written))))
            )
        elif self._scanner.kept and not self.context.cut_by(0):
            self._lift = self._possible_lift()
        if not (self._lift and self._lift.needs_proof):
            return None
        return _ABOUT_SEVERAL if len(self._lift.markup.calls) > 1 else _ABOUT_ONE

    def close(self, whole: bool, out: list[Frame]) -> None:
        context, lift, reading = self.context, self._lift, self._scanner.scan()
        self.held.clear()  # quoted markup, which was there only for the question
        if not whole:  # the next attempt goes on from before the markup, and can bring it whole
            out += self._frames_with([])
        elif lift and (self.is_confirmed or not lift.needs_proof):
            self.repairs.add(self.name)
            context.call_defects.append(Defect.LEAKED)
            frames = (
                [*self.drain(), Frame.made(Finish(Reason.STOP))]
                if lift.error
                else self._frames_with(lift.markup.other_text)
            )
            out += with_calls(frames, self._filed(lift), context.request.stops_after_calls)
        elif lift and lift.error:
            self.release(out)
            raise Halt(lift.error)
        elif self._scanner.is_blank and not (reading or context.reply.calls.by_choice or context.cut_by(0)):
            self._check_reasoning()
        self.release(out)

    def _possible_lift(self) -> _Lift | None:
        context = self.context
        if (markup := markup_kept_by(self._scanner, context, self._tools)) is None:
            return None
        twins = _twins_of(markup.calls, context.reply.calls.by_choice.get(0, []))
        if (self._is_followed and not all(twins)) or (any(twins) and goes_live(context)):
            return None
        return _Lift(markup, twins, needs_proof=not all(twins) and self._needs_proof(markup))

    def _needs_proof(self, markup: Markup) -> bool:
        """Whether the markup could be anything but a call, given what was asked for and what the upstream can do."""
        context = self.context
        is_asked_for = self._tools.are_demanded or (context.corrects is not None and self._scanner.is_blank)
        is_trusted = not (context.target.endpoint.settings.confirm_calls or markup.other_text)
        # A demand shows that some call is meant. Of calls with words between them, one may still be an example.
        return not (is_asked_for or is_trusted) or markup.is_scattered or markup.is_in_system_prompt(context)

    def _filed(self, lift: _Lift) -> list[Fragment]:
        """Add the calls to those of the reply, and return those that the server has not sent too."""
        assembler, fragments, self.context.reply.stage = self.context.reply.calls, [], CALLS
        for call, twin in zip(lift.markup.calls, lift.twins, strict=True):
            if twin is None:
                call.index = len(assembler.by_choice.get(0, ()))
                call.id = call_id(self.context.turn_id, "lifted", call.index)
                fragments.append(assembler.add(call))
            elif twin.is_hollow:
                twin.restate(call.arguments)
        return fragments

    def _frames_with(self, spans: list[Span]) -> list[Frame]:
        """Give up the held frames, with only these stretches of the kept text."""
        lead = self._held_size - self._scanner.kept
        return with_text_only(self.drain(), [(0, lead), *((lead + start, lead + end) for start, end in spans)])

    def _check_reasoning(self) -> None:
        """A call that ends the reasoning may be only a draft, so it is never lifted. The model is told of it."""
        if markup := markup_that_ends(self._thoughts.text, self.context, self._tools):
            self.context.call_defects.append(Defect.IN_REASONING)
            mistake = "You wrote your tool call inside your reasoning, where it has no effect."
            drafts = [BatchCall(call, Standing.DISPENSABLE, has_known_name=True) for call in markup.calls]
            set_flaw(self.context, Defect.IN_REASONING, mistake, drafts)


def _twins_of(calls: list[Fragment], native: list[Call]) -> list[Call | None]:
    """For each lifted call, find a native one that is the same, or that has its name and no arguments."""
    free: dict[tuple[str, str], list[Call]] = {}
    for one in reversed(native):
        free.setdefault((one.name, "{}" if one.is_hollow else canonical(one.arguments)), []).append(one)
    found = (free.get((call.name, canonical(call.arguments))) or free.get((call.name, "{}")) for call in calls)
    return [same.pop() if same else None for same in found]
