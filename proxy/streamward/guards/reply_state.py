"""Records what the provider has said in one attempt, before any guard has changed it."""

from collections.abc import Mapping

from msgspec import Struct, field

from streamward.guards.tool_calls.assembly import CallAssembler
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.parts import Boundary, Done, Finish, Fragment, Frame, Opaque, Reason, Text, Usage

#: The stages of a reply, in order. It has had only text; it has had something else too, or is ending; it has or has
#: promised tool calls. They are plain numbers because they are compared for each event.
ONLY_TEXT, BEYOND_TEXT, CALLS = range(3)

#: What a call counts besides its arguments.
_CALL_SIZE = 8
_CONTENT_POLICY = ErrorClass.CONTENT_POLICY  # on Python 3.11, looking up a member is as slow as a call


class ReplyState(Struct):
    """The state of one attempt's reply. Guards read it, and add only the calls that they lift."""

    #: The finish reasons that mean failure.
    failing_reasons: Mapping[str, ErrorClass] = field(default_factory=dict)
    calls: CallAssembler = field(default_factory=CallAssembler)
    choices: set[int] = field(default_factory={0}.copy)
    finishes: dict[int, Reason] = field(default_factory=dict)
    usage: Usage | None = None
    usage_since_finish: bool = False
    has_output: bool = False
    stage: int = ONLY_TEXT
    #: There was output that no guard can read, which may be a call of some other kind.
    has_opaque: bool = False
    #: Counted in bytes of UTF-8, as estimates of tokens are.
    characters: int = 0
    #: Set by whatever moves the answer on. The attempt clears it.
    progressed: bool = False
    #: It did something that another attempt must not do again.
    bound: bool = False
    done: bool = False
    #: It has finished in a way that nothing can follow.
    terminal: bool = False
    failure: Failure | None = None
    #: A finish reason that means failure. An error with more to say may still follow it.
    failed_finish: Failure | None = None
    mapped_a_finish: bool = False
    _at_finish: int = 0
    #: Output has come between two finishes, as from the servers that put one on every chunk.
    _finishes_early: bool = False

    @property
    def finished(self) -> bool:
        """Whether every choice that has begun has a finish reason."""
        return len(self.finishes) >= len(self.choices)

    @property
    def went_on(self) -> bool:
        """Whether the last finish is no proof of the end, because output has followed it or an earlier one."""
        return self._finishes_early or self._at_finish != self.amount

    @property
    def amount(self) -> int:
        """The size of all the output, in characters."""
        calls = self.calls.by_choice
        return self.characters + (_CALL_SIZE * sum(map(len, calls.values())) if calls else 0)

    def cut_by(self, choice: int, token_limit: int | None) -> Reason | None:
        """Return what stopped a choice before the model was done, if anything. The usage shows a mislabelled limit."""
        if (said := self.finishes.get(choice)) in (Reason.LENGTH, Reason.FILTERED):
            return said
        if said and self.bound:  # the provider's own tools sample several times, and the limit is for each
            return None
        made = self.usage.output if self.usage else None
        return Reason.LENGTH if token_limit and made and made >= token_limit else None

    def noted(self, frames: list[Frame]) -> list[Frame]:
        """Take in what the frames say, and return them up to the one that ends the attempt."""
        for frame in frames:
            if frame.plain:
                text = frame.plain.text
                self.characters += len(text) if text.isascii() else _size(text)
                self.has_output = self.progressed = True
                continue
            for part in frame.parts:
                if type(part) is Boundary:
                    self.progressed = True
                    continue
                self.stage = self.stage or BEYOND_TEXT
                if type(part) is Fragment:
                    self._note_fragment(part)
                elif type(part) is Finish:
                    self._note_finish(part, frame)
                elif type(part) is Usage:
                    self.usage = part.after(self.usage)
                    self.usage_since_finish = bool(self.finishes)
                    self._finishes_early &= frame.has_output  # usage in an event of its own does end a reply
                elif type(part) is Done:
                    self.done = True
                elif isinstance(part, (Text, Opaque)):
                    self.choices.add(part.choice)
                    self.has_output = self.progressed = True
                    if isinstance(part, Text):
                        self.characters += _size(part.text)
                    else:
                        self.bound |= part.binding
                        self.has_opaque |= not part.is_signature
                elif isinstance(part, Failure):
                    self.failure = part
            if self.failure:
                return frames[: frames.index(frame)] + ([frame.without(Failure)] if frame.has_output else [])
            if self.done:
                return frames[: frames.index(frame) + 1]
        return frames

    def _note_fragment(self, part: Fragment) -> None:
        self.choices.add(part.choice)
        self.has_output, self.stage = True, CALLS
        self.calls.file(part)
        self.characters += _size(part.arguments)
        if part.arguments or part is self.calls.by_choice[part.choice][part.call].first:
            self.progressed = True

    def _note_finish(self, finish: Finish, frame: Frame) -> None:
        # Gemini puts its own reason last: `function_call_filter: MALFORMED_FUNCTION_CALL`.
        kind = self.failing_reasons.get(finish.word.rpartition(":")[2].strip().lower())
        if kind is _CONTENT_POLICY:
            finish.reason, finish.word = Reason.FILTERED, ""
            frame.edit(frame.parts)
            self.mapped_a_finish = True
        elif kind:
            message = f"The provider ended the reply with finish reason `{finish.word.lower()}`."
            self.failed_finish = Failure(message, kind, origin=Origin.PROVIDER, rule="finish-reason", recognised=True)
        self.progressed = self.progressed or finish.choice not in self.finishes
        if finish.choice in self.finishes and self._at_finish != self.amount:
            self._finishes_early = True
        self.terminal, self._at_finish = finish.terminal, self.amount
        self.choices.add(finish.choice)
        self.finishes[finish.choice] = finish.reason
        if finish.reason is Reason.TOOL_CALLS:
            self.stage = CALLS


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
