"""Turns markup that ends the answer into the tool calls that it stands for."""

from contextlib import suppress

from streamward.guards.guard import Context, Guard
from streamward.guards.strings import Pieces
from streamward.guards.tool_calls.arguments import LENIENT, written
from streamward.guards.tool_calls.assembly import Call
from streamward.guards.tool_calls.copies import is_asked_about, is_copied
from streamward.guards.tool_calls.defects import Defect
from streamward.guards.tool_calls.flaws import set_flaw
from streamward.guards.tool_calls.gate import goes_live
from streamward.guards.tool_calls.grammar import Reading, State
from streamward.guards.tool_calls.scanner import Scanner, formats_for
from streamward.guards.tool_calls.schema import fits
from streamward.guards.tool_calls.tools import Tools, call_id
from streamward.guards.tool_calls.values import typed
from streamward.wire.parts import Channel, Done, Finish, Fragment, Frame, Opaque, Part, Reason, Text, Usage

#: A tool's name, and arguments as JSON.
_Lifted = tuple[str, str]
_ANSWER = Channel.ANSWER


class Lifter(Guard):
    """Frames that bring doubtful text are held as they came, so a false alarm changes no byte."""

    name = "tool_call_lifted"

    def __init__(self, context: Context, tools: Tools, earlier: str) -> None:
        """`earlier` is the text that this attempt's follows."""
        super().__init__(context)
        self._tools = tools
        self._formats = formats_for(context.plan, context.target, tools.are_demanded)
        self._scanner = Scanner(self._formats, tools.has, earlier)
        #: Characters of answer in the held frames, and how many of them come before what the scanner keeps.
        self._held_size = self._lead = 0
        self._thoughts = Pieces()
        #: A structured call came after the markup, which therefore counts only as the same call.
        self._is_followed = False

    @property
    def is_mid_block(self) -> bool:
        reading = self._scanner.scan()
        return reading is not None and reading.state is State.SHORT and self._tools.has(reading.unended)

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
        scanner = self._scanner
        if type(part) is Text and part.channel is _ANSWER:
            self._held_size += len(part.text)
            scanner.feed(part.text)
            return
        if type(part) is Text and scanner.is_blank:
            self._thoughts.add(part.text)
        if scanner.kept and type(part) in (Text, Fragment, Opaque) and not self._is_followed:
            reading = scanner.scan()
            self._is_followed = type(part) is Fragment and reading is not None and reading.state is State.WHOLE
            if reading is None or (type(part) is Fragment and (goes_live(self.context) or not self._is_followed)):
                scanner.let_go()

    def _pass_on(self, out: list[Frame]) -> None:
        """Release every event that brought none of the kept text."""
        lead, waiting = self._held_size - self._scanner.kept, self.drain()[::-1]
        while waiting:
            if (size := _answer_size(waiting[-1])) <= lead:
                out.append(waiting.pop())
                lead, self._held_size = lead - size, self._held_size - size
            elif lead and len(events := waiting[-1].split()) > 1:
                waiting[-1:] = events[::-1]
            else:
                break
        self._lead = lead
        for frame in reversed(waiting):
            self.hold(frame)

    def close(self, whole: bool, out: list[Frame]) -> None:
        reading = self._scanner.scan()
        if not whole:  # the next attempt goes on from before the markup, and can bring it whole
            out += self._without_markup()
        elif not self.context.cut_by(0):
            calls = self._calls_in(reading)
            if calls and (fragments := self._filed(calls)) is not None:
                self.repairs.add(self.name)
                self.context.call_defects.append(Defect.LEAKED)
                out += self._with_calls(self._without_markup(), fragments)
            elif self._scanner.is_blank and not (reading or self.context.reply.calls.by_choice):
                self._check_reasoning()
        self.release(out)

    def _calls_in(self, reading: Reading | None) -> list[_Lifted]:
        """All the calls in the markup, or none."""
        if reading is None or reading.state is not State.WHOLE:
            return []
        request, calls = self.context.request, []
        for name, given, _ in reading.calls:
            tool = self._tools.find(name)
            if not (tool and self._tools.may_write(tool)):
                return []
            arguments = typed(given, tool.schema)
            if arguments is None:
                return []
            if reading.grammar.rule.models and (request.structured or fits(arguments, tool.schema) is False):
                return []  # with no markup to vouch for it, it must be right in every way
            with suppress(ValueError):
                calls.append((tool.name, written(arguments)))
        if len(calls) < len(reading.calls) or (len(calls) > 1 and not self._tools.allow_several):
            return []
        is_quoted = is_asked_about(reading, request) or is_copied(reading.calls, request.data)
        return [] if is_quoted else calls

    def _filed(self, calls: list[_Lifted]) -> list[Part] | None:
        """Enter the calls in the book, and return those that are new. A server may send one both ways."""
        assembler = self.context.reply.calls
        known = list(assembler.by_choice.get(0, ()))
        twins: list[Call | None] = []
        for name, arguments in calls:
            twins.append(twin := next((call for call in known if _is_same(call, name, arguments)), None))
            known = [call for call in known if call is not twin]
        if (self._is_followed and not all(twins)) or (any(twins) and goes_live(self.context)):
            return None
        fragments: list[Part] = []
        for (name, arguments), twin in zip(calls, twins, strict=True):
            if twin is None:
                position = len(assembler.by_choice.get(0, ()))
                fragment = Fragment(position, call_id(self.context.turn_id, "lifted", position), name, arguments)
                fragments.append(assembler.add(fragment))
            elif twin.is_hollow:
                twin.restate(arguments)
        return fragments

    def _without_markup(self) -> list[Frame]:
        lead, frames = self._held_size - self._scanner.kept, list[Frame]()
        for frame in self.drain():
            is_all_markup = lead <= 0 and frame.plain and frame.plain.channel is _ANSWER
            if is_all_markup and frames and frames[-1].edited and frame.raw:
                continue  # the writer knows from the frame before that the text has changed
            frames.append(frame)
            parts: list[Part] = []
            for part in frame.parts:
                if type(part) is not Text or part.channel is not _ANSWER:
                    parts.append(part)
                elif lead > 0:
                    parts.append(Text(part.text[:lead]))
                    lead -= len(part.text)
            if parts != frame.parts:
                frame.edit(parts)
        return frames

    def _with_calls(self, frames: list[Frame], fragments: list[Part]) -> list[Frame]:
        """The calls go after all the text, and before whatever ends the reply."""
        keeps_finish = self.context.request.stops_after_calls
        for frame in frames:
            for place, part in enumerate(frame.parts):
                if type(part) is Finish:
                    inside, fragments = (fragments, []) if frame.has_output else ([], fragments)
                    finish = part if keeps_finish else Finish(Reason.TOOL_CALLS)
                    frame.edit([*frame.parts[:place], *inside, finish, *frame.parts[place + 1 :]])
        end = len(frames)
        while end and not frames[end - 1].has_output:
            end -= 1
        while end < len(frames) and not any(type(part) in (Finish, Usage, Done) for part in frames[end].parts):
            end += 1
        return [*frames[:end], *map(Frame.made, fragments), *frames[end:]]

    def _check_reasoning(self) -> None:
        """A call there may be only a draft, so it is never lifted. With no answer after it, the model is asked."""
        scanner = Scanner(self._formats, self._tools.has)
        scanner.feed(self._thoughts.text)
        if calls := self._calls_in(scanner.scan()):
            self.context.call_defects.append(Defect.IN_REASONING)
            mistake = "You wrote your tool call inside your reasoning, where it has no effect."
            set_flaw(self.context, Defect.IN_REASONING, mistake, calls)


def _answer_size(frame: Frame) -> int:
    return sum(len(part.text) for part in frame.parts if type(part) is Text and part.channel is _ANSWER)


def _is_same(call: Call, name: str, arguments: str) -> bool:
    try:
        return call.name == name and (call.is_hollow or LENIENT.decode(call.arguments) == LENIENT.decode(arguments))
    except (ValueError, RecursionError):
        return False
