"""Holds text back while it looks like a loop; releases it if it resolves, and ends the attempt if it is one."""

from collections.abc import Callable
from functools import partial

from streamward.guards.guard import Context, Guard, Halt
from streamward.guards.repetition.detector import LoopDetector, Watched
from streamward.guards.repetition.periods import SHORTEST_MARKED
from streamward.guards.repetition.requests import asks_for_repetition
from streamward.guards.repetition.runs import BLOCK
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.parts import Channel, Finish, Fragment, Frame, Part, Reason, Text, said_in, saying
from streamward.wire.request import Request

# So many calls, of which at most one in eight differs from the others, are a loop too.
_CALL_FLOOD = 128
# No model writes more in a reply. The rest of such a delta is a file, and reading it would hold up other streams.
_LONGEST_DELTA = 1_000_000
_WHERE = {Watched.ANSWER: "its answer", Watched.REASONING: "its reasoning", Watched.ARGUMENTS: "a tool call"}


class Repetition(Guard):
    """Gives each answer, reasoning and tool call a detector of its own."""

    name = "repetition"
    #: The channel or call that the first choice is writing, while nothing is held.
    _run_key: Channel | int | None = None

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._detectors: dict[tuple[int, object], LoopDetector] = {}
        #: What each choice is writing now. A suspicion ends when the model moves on to something else.
        self._current: dict[int, LoopDetector] = {}
        if context.delivered:  # a loop does not get a fresh start from a cut
            self._feed(Text(context.delivered))
            self._run_key = None

    def take(self, frame: Frame, out: list[Frame]) -> None:
        parts, more = frame.parts, None
        if text := frame.plain:
            more = text.text if text.channel is self._run_key else None
        elif len(parts) == 1 and type(part := parts[0]) is Fragment and part.call == self._run_key and not part.choice:
            more = part.arguments
        if more is not None:
            detector = self._current[0]
            if len(pending := detector.pending + more) < BLOCK:
                detector.pending = pending
                out.append(frame)
                return
        if not self._detectors and self._is_short_and_whole():
            self.spent = True
            out.append(frame)
            return
        doubted = False
        for position, part in enumerate(parts):
            if type(part) is Text or type(part) is Fragment:
                detector = self._feed(part)
                doubted = doubted or detector.suspect
                if self._must_end(detector):
                    self.hold(frame.edit(parts[: position + 1]) if position + 1 < len(parts) else frame)
                    self._end(part.choice, detector, out)
        if (doubted or self.buffer is not None) and any(each.suspect for each in self._current.values()):
            self.hold(frame)
            return
        if self.buffer is not None:
            self.release(out)
        out.append(frame)

    def close(self, whole: bool, out: list[Frame]) -> None:
        for (choice, _), detector in self._detectors.items():
            if detector.length < SHORTEST_MARKED:
                continue
            detector.end()
            is_open = detector is self._current.get(choice) or detector.watched is Watched.ARGUMENTS
            if is_open and self._must_end(detector):
                self._end(choice, detector, out)
            if whole and detector.repetitive:
                self.repairs.add("repetitive")
        self.release(out)

    def _is_short_and_whole(self) -> bool:
        """Whether all of the reply has come and is too short to be marked, with no rewrite to make it longer."""
        reply = self.context.reply
        return reply.done and reply.amount < SHORTEST_MARKED and not self.context.target.rewrites

    def hold(self, frame: Frame) -> None:
        self._run_key = None
        super().hold(frame)

    def _detector_of(self, part: Text | Fragment) -> LoopDetector:
        key: tuple[int, object]
        if isinstance(part, Fragment):
            key, watched = (part.choice, part.call), Watched.ARGUMENTS
        elif part.channel is Channel.ANSWER:
            key, watched = (part.choice, "answer"), Watched.ANSWER
        else:
            key, watched = (part.choice, "reasoning"), Watched.REASONING
        if key not in self._detectors:
            self._detectors[key] = LoopDetector(watched, partial(_asks_for_it, self.context.request))
        return self._detectors[key]

    def _feed(self, part: Text | Fragment) -> LoopDetector:
        if isinstance(part, Fragment) and part.call >= _CALL_FLOOD and (part.choice, part.call) not in self._detectors:
            self._check_for_flood(part)
        detector = self._current[part.choice] = self._detector_of(part)
        if not part.choice:
            self._run_key = part.channel if isinstance(part, Text) else part.call
        text = said_in(part)
        detector.feed(text[:_LONGEST_DELTA], self.context.reply.done)
        if detector.confirmed:
            detector.pending += text[_LONGEST_DELTA:]
        return detector

    def _check_for_flood(self, fragment: Fragment) -> None:
        count = fragment.call
        if count & (count - 1) or (count < 8 * _CALL_FLOOD and _asks_for_it(self.context.request)):
            return  # look again when the count has doubled
        calls = self.context.reply.calls.by_choice[fragment.choice][:count]
        if len({(call.name, call.arguments) for call in calls}) * 8 <= count:
            raise Halt(_failure(Watched.ARGUMENTS))

    def _must_end(self, detector: LoopDetector) -> bool:
        return detector.confirmed and not (detector.padded and self.context.request.choices > 1)

    def _end(self, choice: int, detector: LoopDetector, out: list[Frame]) -> None:
        out += [frame.without(Finish) for frame in self._without_the_loop(detector)]
        self.buffer = None
        if not detector.padded:
            raise Halt(_failure(detector.watched))
        self.repairs.add("padding_dropped")
        out.append(Frame.made(Finish(Reason.STOP, choice)))
        raise Halt(None)

    def _without_the_loop(self, detector: LoopDetector) -> list[Frame]:
        """Return the held frames without the text of the loop, which is cut from the last one backwards."""
        excess = detector.length - detector.sound
        sound: list[Frame] = []
        for frame in reversed([event for held in self.buffer or () for event in held.split()]):
            parts: list[Part] = []
            for part in reversed(frame.parts):
                if excess > 0 and isinstance(part, Text | Fragment) and self._detector_of(part) is detector:
                    kept = said_in(part)[:-excess]
                    excess -= len(said_in(part))
                    if kept or isinstance(part, Fragment):
                        parts.insert(0, saying(part, kept))
                else:
                    parts.insert(0, part)
            if parts == frame.parts:
                sound.append(frame)
            elif parts:
                sound.append(frame.edit(parts))
        return sound[::-1]


def held_text_watcher(request: Request) -> Callable[[int, str], None]:
    """Return a function that watches text which another guard holds or drops, by the limits for an answer."""
    detectors: dict[int, LoopDetector] = {}

    def watch(choice: int, text: str) -> None:
        if (detector := detectors.get(choice)) is None:
            detector = detectors[choice] = LoopDetector(Watched.ANSWER, partial(_asks_for_it, request))
        detector.feed(text[:_LONGEST_DELTA])
        if detector.confirmed:
            raise Halt(_failure(Watched.REASONING))

    return watch


def _asks_for_it(request: Request) -> bool:
    return asks_for_repetition(request.last_human_text())


def _failure(watched: Watched) -> Failure:
    message = f"The model began to repeat itself without end in {_WHERE[watched]}."
    return Failure(
        message,
        ErrorClass.REPETITION,
        origin=Origin.GUARD,
        rule=f"loop-in-{watched.name.lower()}",
        final=watched is Watched.ANSWER,
    )
