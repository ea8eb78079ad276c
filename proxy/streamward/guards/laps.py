"""Notices an agent that makes the same tool calls, with the same results, turn after turn.

A *step* is the calls of one reply with their results, and a *lap* is a cycle of up to five steps. The request holds
the history, so nothing is remembered between turns. It is read from the end, and only as far as it repeats itself.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from msgspec.json import encode

from streamward.config.rules import Wait, matches
from streamward.guards.guard import Context, Flaw, Guard
from streamward.guards.reply_state import BEYOND_TEXT, CALLS
from streamward.wire.conversation import Media, Message, TextContent, ToolCall, ToolResult, text_in
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.jsonio import object_in
from streamward.wire.parts import Fragment, Frame

#: The marks for a call that repeats a lap, and for a reply that left the lap once the model was asked.
LAP, LAP_BROKEN = "lap", "lap_broken"
#: The model is asked when it has done this many laps and begins another, and again at each doubling.
LAPS_ALLOWED = 8

_LONGEST_LAP = 5
# In the user's voice, since models have refused the same thing worded as a notice from the system.
_QUESTION = (
    "I have not run that. You have now done the same thing {} times in a row, with the same results each time. "
    "Will doing it again help? If not, try something different, or tell me what is in your way. "
    "If it really is needed, make the call again."
)
# Agents put notes of their own beside results, as if the user had written them.
_AGENTS_NOTE = re.compile(r"\s*<(?!user)([a-z]+[-_][a-z_-]+)>.*</\1>\s*", re.DOTALL)
# What differs between two runs of one command. Counters and the ids of things are left, as they show progress.
_VOLATILE = re.compile(
    r"<system-reminder>[^<]*+</system-reminder>"
    r"|\b(?:chunk|request|trace|correlation)[ _-]?id\W{1,4}[\w-]+|\bpid\W{1,3}\d+|\b0x[0-9a-f]{8,}"
    r"|\b\d{4}-\d\d-\d\d(?=[T ]\d\d:)|(?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?|\b1\d{9}(?:\d{3})?(?:\.\d+)?\b"
    r"|(?<![\d.])\d++(?:\.\d++)? ?(?:[mµn]?s|secs?|(?:milli)?seconds?)\b"
    r"|(?:duration|elapsed|latency|took|time)(?:_?(?:m?s|seconds|stamp))?\W{1,4}\d++(?:\.\d++)?",
    re.IGNORECASE,
)
#: Beside a shell command, these arguments only say why it is run. Models reword them each time.
_COMMANDS, _COMMENTS = ("command", "cmd"), ("description", "explanation", "justification", "task_progress")
#: Only so many characters of a long text are searched, or so many lines at each end.
_SEARCHED, _END_LINES = 2000, 10

#: A tool's name, and its arguments as an object or as text.
Call = tuple[str, Any]


class _Step:
    """The calls of one reply, and what came back for them."""

    def __init__(self, calls: Sequence[Call], results: Sequence[Message] = ()) -> None:
        self.calls, self._results = calls, results
        self._names = sorted([name for name, _ in calls])

    def has_the_calls_of(self, other: "_Step") -> bool:
        return self._names == other._names and (self.calls == other.calls or self.meant == other.meant)

    def has_the_results_of(self, other: "_Step") -> bool:
        return self.media == other.media and (self.texts == other.texts or self._steady_texts == other._steady_texts)

    @cached_property
    def meant(self) -> list[Call]:
        """The calls, in a form that is equal however they were ordered and their arguments were written."""
        meant = [(name, _meaning_of(arguments)) for name, arguments in self.calls]
        return sorted(meant, key=lambda call: (call[0], encode(call[1], order="sorted"))) if len(meant) > 1 else meant

    @cached_property
    def texts(self) -> list[str]:
        return sorted(text_in(result.content) for message in self._results for result in message.all(ToolResult))

    @cached_property
    def media(self) -> list[tuple[str, str, str]]:
        outer = [piece for message in self._results for piece in message.content]
        inner = [piece for result in outer if isinstance(result, ToolResult) for piece in result.content]
        return [(one.data, one.url, one.file_id) for one in (*outer, *inner) if isinstance(one, Media)]

    @cached_property
    def _steady_texts(self) -> list[str]:
        return sorted(map(_without_volatile_parts, self.texts))


class Laps(Guard):
    """Asks the model whether yet another lap helps. If it insists, the call goes on with a mark."""

    name = "laps"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._was_asked = context.corrects is not None and context.corrects.remark == LAP
        self.starts_at = BEYOND_TEXT if self._was_asked else CALLS
        #: The calls that an earlier guard wrote anew, by number. The history will have them in this form.
        self._repaired: dict[int, Call] = {}

    def take(self, frame: Frame, out: list[Frame]) -> None:
        out.append(frame)
        for part in frame.parts if frame.edited else ():
            if type(part) is Fragment and part.name and part.arguments and not part.choice:
                self._repaired[part.call] = part.name, part.arguments

    def close(self, whole: bool, out: list[Frame]) -> None:
        context, request = self.context, self.context.request
        if not whole or context.flaw:
            return
        written = {call.number: (call.name, call.arguments) for call in context.reply.calls.by_choice.get(0, ())}
        calls = list((written | self._repaired).values())
        lap, steps_done = _lap_ahead(_Step(calls), _steps_backwards(request.codec.read_backwards(request.data)))
        if lap and not any(is_wait(rule, step.meant, step.texts) for rule in context.plan.rules.waits for step in lap):
            self._question(calls, *divmod(steps_done, len(lap)))
        elif self._was_asked:
            self.repairs.add(LAP_BROKEN)

    def _question(self, calls: Sequence[Call], laps: int, steps_into_lap: int) -> None:
        """Make the lap a flaw if a question is due and can be asked, and otherwise only mark it."""
        context, switches = self.context, self.context.plan.policy.guards
        stops = switches.laps == "stop"
        is_due = stops or not (steps_into_lap or laps & (laps - 1))
        is_held = switches.tool_calls in ("on", "strict") or not context.request.streamed
        if not (is_due and is_held and context.can_correct and (self._was_asked or context.corrects is None)):
            self.repairs.add(LAP)
            return
        message = f"The model has made the same tool calls {laps} times with the same results, and was about to again."
        context.flaw = Flaw(
            failure=Failure(message, ErrorClass.REPETITION, origin=Origin.GUARD, rule=LAP, final=self._was_asked),
            remark=LAP,
            fatal=stops or self._was_asked,  # if it insists, the reply that it gave first goes on
            # In words, since a model that is shown its call as text may answer with one as text.
            shown=f"I will call {' and '.join(dict.fromkeys(name for name, _ in calls))} again, as before.",
            feedback=_QUESTION.format(laps),
            wants_new_reply=True,
        )


def is_wait(rule: Wait, calls: Sequence[Call], results: Sequence[str]) -> bool:
    """Whether a step waits or polls, by one rule, so that repeating it is what it is for."""
    for name, arguments in calls:
        texts = arguments.values() if isinstance(arguments, dict) else [arguments]
        said = "\n".join(str(text)[:_SEARCHED] for text in texts)
        if matches(rule.tools, name) or (rule.arguments and re.search(rule.arguments, said, re.I | re.M)):
            return True
    return bool(rule.results) and any(re.search(rule.results, text[:_SEARCHED], re.I | re.M) for text in results)


def _lap_ahead(new: _Step, earlier: Iterator[_Step]) -> tuple[list[_Step], int]:
    """Return the shortest lap that `new` carries on, and how many steps have repeated it, if that is enough laps."""
    steps: list[_Step] = []

    def has(count: int) -> bool:
        steps.extend(islice(earlier, max(count - len(steps), 0)))
        return len(steps) >= count

    for length in range(1, _LONGEST_LAP + 1):
        if not has(length):
            break
        if not new.has_the_calls_of(steps[length - 1]):
            continue
        done, enough = length, LAPS_ALLOWED * length
        while has(done + 1) and steps[done].has_the_calls_of(steps[done - length]):
            done += 1
        # Results cost more to compare, so only those of the latest laps are, and only once the calls have repeated.
        compared = range(length, min(done, 2 * enough + 1) if done >= enough else 0)
        done = next((at for at in compared if not steps[at].has_the_results_of(steps[at - length])), done)
        if done >= enough:
            return steps[:length], done
    return [], 0


def _steps_backwards(messages: Iterator[Message]) -> Iterator[_Step]:
    """Yield the steps since the user last spoke, the latest first."""
    calls: list[Call] = []
    results: list[Message] = []
    for message in messages:
        if message.role == "assistant":
            calls += ((call.name, call.arguments) for call in message.all(ToolCall))
        elif message.role in ("user", "tool"):
            if calls:
                yield _Step(calls, results)
                calls, results = [], []
            if message.role == "user" and _is_the_users(message):
                return
            results.append(message)
    if calls:
        yield _Step(calls, results)


def _is_the_users(message: Message) -> bool:
    return any(piece.text.strip() and not _AGENTS_NOTE.fullmatch(piece.text) for piece in message.all(TextContent))


def _without_volatile_parts(result: str) -> str:
    """Remove times and the like from a result. Of a long one only the two ends are read, and the rest must be equal."""
    if len(result) <= 2 * _SEARCHED:
        return _VOLATILE.sub("", result).strip()
    lines = result.split("\n")
    for at in {*range(min(_END_LINES, len(lines))), *range(max(len(lines) - _END_LINES, 0), len(lines))}:
        lines[at] = _VOLATILE.sub("", lines[at][:_SEARCHED]) + lines[at][_SEARCHED:]
    return "\n".join(lines).strip()


def _meaning_of(arguments: Any) -> Any:
    if isinstance(arguments, str):
        arguments = object_in(arguments.encode(errors="replace")) or arguments.strip().removeprefix("{}") or {}
    if isinstance(arguments, dict) and any(key in arguments for key in _COMMANDS):
        return {key: value for key, value in arguments.items() if key not in _COMMENTS}
    return arguments or {}
