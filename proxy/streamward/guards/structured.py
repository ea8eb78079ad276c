"""Holds an answer to the JSON format that its request demands.

A stream that opens as JSON goes out live, and only what follows the value is held. Any other answer is held whole.
At the end, one valid value is cut out of the fence or prose around it. An answer that has none gets one correction.
"""

from streamward.guards.guard import Context, Flaw, Guard
from streamward.guards.json_text import Nesting, is_only_mentioned, values_in
from streamward.guards.strings import Pieces
from streamward.guards.tool_calls.schema import problem
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.jsonio import dumps, is_json, loads
from streamward.wire.parts import Boundary, Channel, Fragment, Frame, Opaque, Part, Reason, Text
from streamward.wire.request import Request

UNWRAPPED, INVALID = "json_unwrapped", "json_invalid"

_NOT_JSON = "It is not valid JSON."
_FEEDBACK = "I cannot use that reply. {} Answer again with only the JSON: no code fence, and no other text."
# A server that ignores the format has not shown the model the schema.
_WITH_SCHEMA = " It must fit this JSON Schema: {}"
_LONGEST_SCHEMA = 50_000
_CLOSERS = {"{": "}", "[": "]"}
_FAILURE = Failure(
    "The model's answer is not the JSON that the request demands.",
    ErrorClass.INVALID_OUTPUT,
    origin=Origin.GUARD,
    rule="invalid-json",
)
_ANSWER = Channel.ANSWER


def demands_json(request: Request) -> bool:
    """Whether the whole answer must be JSON. After a prefill of the client's own, it is only the rest of a value."""
    if (output := request.output) is None or output.kind == "other":
        return False
    last = next(request.codec.read_backwards(request.data), None)
    return last is None or last.role != "assistant"


class _Answer:
    """The text of one choice, and whether it may go out as it comes."""

    def __init__(self, may_be_live: bool) -> None:
        self.pieces = Pieces()
        #: How many characters at the end of the text are in held frames, and whether they must stay there.
        self.held, self.waits = 0, False
        #: While the value is live, the bracket that will close it.
        self.closer = ""
        self._may_open = may_be_live
        self._nesting = Nesting()
        self._unread: list[str] = []

    def carries_on_with(self, text: str) -> bool:
        """Take a piece if it is plainly inside the live value, as most are."""
        if not self.closer or self.closer in text:
            return False
        self.pieces.add(text)
        self._unread.append(text)
        return True

    def add(self, text: str) -> None:
        self.pieces.add(text)
        self.held += len(text)
        if self._may_open and (visible := text.lstrip()):
            self._may_open, self.closer = False, _CLOSERS.get(visible[0], "")
        self.waits, read = not self.closer, 0
        while self.closer and (end := text.find(self.closer, read) + 1):
            self._nesting.add("".join(self._unread) + text[read:end])
            self._unread, read = [], end
            if not (self._nesting.depth or self._nesting.in_string):
                self.closer, self.waits = "", bool(text[end:].strip())
        if self.closer:
            self._unread.append(text[read:])


class StructuredOutput(Guard):
    """Checks each choice's answer against the request's format. A call, a refusal or a token limit is no fault."""

    name = "structured_output"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        assert context.request.output
        self._schema = context.request.output.schema
        self._may_be_live = context.request.streamed and context.corrects is None
        self._answers = {0: _Answer(self._may_be_live)}
        self._answers[0].add(context.delivered)
        self._answers[0].held, self._answers[0].waits = 0, False
        #: The client has an earlier message of this reply, so the reply can no longer be replaced.
        self._has_commented = False

    def take(self, frame: Frame, out: list[Frame]) -> None:
        answers, text = self._answers, frame.plain
        if text and text.channel is _ANSWER and self.buffer is None and answers[0].carries_on_with(text.text):
            out.append(frame)
            return
        for part in frame.parts:
            if type(part) is Text and part.channel is _ANSWER:
                if part.choice not in answers:
                    answers[part.choice] = _Answer(self._may_be_live)
                answers[part.choice].add(part.text)
            elif type(part) is Fragment or (type(part) is Opaque and not part.is_signature):
                self.spent = True
            elif type(part) is Boundary and part.opens_answer and answers[0].waits:
                # A model may comment in one message, and answer in the next.
                self._has_commented |= self._may_be_live and bool(answers[0].pieces.text.strip())
                answers[0] = _Answer(self._may_be_live)
        for answer in () if self.spent else answers.values():
            if answer.waits:
                self.hold(frame)
                return
        for answer in answers.values():
            answer.held = 0
        if self.buffer is not None:
            self.release(out)
        out.append(frame)

    def close(self, whole: bool, out: list[Frame]) -> None:
        self.held = self.drain()  # where they are edited, and from where they are released after a bug
        for choice, answer in self._answers.items() if whole else ():
            ended_freely = self.context.reply.finishes.get(choice, Reason.STOP) is Reason.STOP
            if ended_freely and not self.context.cut_by(choice) and answer.pieces.text.strip():
                self._judge(choice, answer.pieces.text, len(answer.pieces.text) - answer.held)
        self.release(out)

    def _judge(self, choice: int, text: str, sent: int) -> None:
        """Unwrap the answer or find fault with it, unless it is valid. Its first `sent` characters have gone out."""
        parses = is_json(text.encode(errors="replace"))
        lists_too = "array" in str((self._schema or {}).get("type"))
        # Text after the value of a continuation shows that the model was not simply carrying on.
        places = [slice(0, len(text))] if parses or self.context.delivered else values_in(text, lists_too)
        first_places = {text[place]: place for place in reversed(places)}
        problems = {value: self._problem_in(value) for value in first_places}
        valid = [first_places[value] for value, found in problems.items() if found is None]
        is_given = len(valid) == 1 and not is_only_mentioned(text, valid[0])
        if is_given and not (text[:sent].strip() and text[: valid[0].start].strip()):
            if not parses:
                self._keep_only(choice, valid[0].start - sent, valid[0].stop - sent)
            return
        can_be_replaced = self.context.can_correct and not (self._has_commented or text[:sent].strip())
        if (
            not can_be_replaced or self.context.request.has_stop_sequences
        ):  # a stop sequence would cut the next answer too
            self.repairs.add(INVALID)
            return
        found = next(iter(problems.values())) if len(problems) == 1 else None
        is_no_better = self.context.corrects is not None and not parses
        feedback = _FEEDBACK.format(found or _NOT_JSON) + self._schema_in_words()
        self.context.flaw = Flaw(
            failure=_FAILURE, remark=INVALID, fatal=is_no_better, feedback=feedback, wants_new_reply=True
        )

    def _problem_in(self, value: str) -> str | None:
        encoded = value.encode(errors="replace")
        if not is_json(encoded):
            return _NOT_JSON
        return problem(loads(encoded), self._schema, self.context.schema_budget) if self._schema else None

    def _schema_in_words(self) -> str:
        written = dumps(self._schema).decode() if self._schema else ""
        return _WITH_SCHEMA.format(written) if 0 < len(written) <= _LONGEST_SCHEMA else ""

    def _keep_only(self, choice: int, start: int, stop: int) -> None:
        """Cut the choice's held text down to the part between two offsets. Each piece stays in its own frame."""
        for frame in self.held:
            parts: list[Part] = []
            for part in frame.parts:
                if type(part) is not Text or part.channel is not _ANSWER or part.choice != choice:
                    parts.append(part)
                    continue
                if kept := part.text[max(start, 0) : max(stop, 0)]:
                    parts.append(Text(kept, _ANSWER, choice))
                start, stop = start - len(part.text), stop - len(part.text)
            if parts != frame.parts:
                frame.edit(parts)
        self.repairs.add(UNWRAPPED)
