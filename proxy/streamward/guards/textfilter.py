"""Runs the answer's text through a scanner, and edits frames only if the scanner changed something."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import Generic, TypeVar

from streamward.guards.finish import EndingHold
from streamward.guards.guard import Context
from streamward.wire.frame_buffer import FrameBuffer
from streamward.wire.parts import Boundary, Channel, Finish, Fragment, Frame, Opaque, Part, Text, run_of

_ANSWER = Channel.ANSWER


class Scanner(ABC):
    """Filters the answer of one choice."""

    #: What it has given out is no longer just what it was given.
    changed = False
    #: It will give all further text back as it is.
    spent = False

    @property
    @abstractmethod
    def waiting(self) -> bool:
        """Whether it is keeping text until it knows more."""

    @abstractmethod
    def feed(self, text: str, final: bool = False) -> list[Text]:
        """Take more text, and return what may go on. `final` says that no marker goes on past this text."""

    @abstractmethod
    def alike_until(self, text: str, start: int) -> int:
        """Return an offset up to which a quick check shows that `text[start:]` will all be treated alike."""

    def notice(self, part: Part) -> list[Text]:
        """Take a part that is not answer text, and return the text that must go before it."""
        return self.feed("", final=True) if isinstance(part, Fragment | Finish | Boundary) else []

    def end(self) -> list[Text]:
        """Return whatever text is still held, since the reply is over."""
        return self.feed("", final=True)


S = TypeVar("S", bound=Scanner)


class TextFilter(EndingHold, Generic[S]):
    """A guard that gives each choice a scanner. While one waits, frames are held as they came.

    So a false alarm changes no byte. A scanner takes a finish for the end of its text.
    Some providers send more text after one, so the scanner is shown the finish last.
    """

    #: Makes the scanner of a choice.
    scanner_type: Callable[[Context, int], S]

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.scanners: dict[int, S] = {}
        #: Held frames, and what they were scanned to. Only frames that were scanned to nothing share a buffer.
        self.runs: list[tuple[FrameBuffer, list[Part]]] = []

    @property
    def held_bytes(self) -> int:
        return super().held_bytes + sum(frames.size for frames, _ in self.runs)

    def take(self, frame: Frame, out: list[Frame]) -> None:
        if frame.plain and not self.held:
            self._filter(frame, out)
            return
        going: list[Frame] = []
        super().take(frame, going)
        for each in going:
            self._filter(each, out)

    def close(self, whole: bool, out: list[Frame]) -> None:
        if not whole:
            self.drop_ending()
        ending, self.held = self.held, []
        for frame in ending:
            self._filter(frame, out)
        if not whole:  # half a marker, or what may be reasoning, is not sound text
            self._edit_runs()
        elif rest := [text for scanner in self.scanners.values() for text in scanner.end()]:
            self._settle(Frame(b"", []), list(rest), out)
        self.release(out)

    def release(self, out: list[Frame]) -> None:
        self._release_runs(out)
        super().release(out)

    def _filter(self, frame: Frame, out: list[Frame]) -> None:
        text = frame.plain
        if not (frame.parts or self.runs):
            out.append(frame)
        elif text and text.channel is _ANSWER and frame.members and not frame.edited:
            self._take_run(frame, text.text, out)
        else:
            self._settle(frame, self._scan(frame), out)

    def _take_run(self, run: Frame, text: str, out: list[Frame]) -> None:
        """Filter a run of events that arrived together. Only those round a marker are taken one by one."""
        scanner = self._scanner(0)
        if scanner.alike_until(text, 0) == len(text):
            self._settle(run, [*scanner.feed(text)], out)
            return
        assert run.members
        events, texts = run.members
        offsets, first = [0, *accumulate(map(len, texts))], 0
        while first < len(events):
            end = max(bisect_right(offsets, scanner.alike_until(text, offsets[first])) - 1, first + 1)
            piece = run_of(Text(texts[first]), events[first:end], texts[first:end])
            self._settle(piece, [*scanner.feed(text[offsets[first] : offsets[end]])], out)
            first = end

    def _edit_runs(self) -> None:
        for frames, parts in self.runs:
            for held in frames:
                if parts != held.parts:
                    held.edit(parts.copy())

    def _release_runs(self, out: list[Frame]) -> None:
        for frames, _ in self.runs:
            out += frames
        self.runs = []

    def _scanner(self, choice: int) -> S:
        if (scanner := self.scanners.get(choice)) is None:
            scanner = self.scanners[choice] = self.scanner_type(self.context, choice)
        return scanner

    def _scan(self, frame: Frame) -> list[Part]:
        parts: list[Part] = []
        for part in frame.parts:
            if isinstance(part, Text) and part.channel is _ANSWER:
                parts += self._scanner(part.choice).feed(part.text)
                continue
            if isinstance(part, Text | Opaque):
                parts += self._scanner(part.choice).notice(part)
            elif isinstance(part, Fragment | Boundary) or (type(part) is Finish and not self.holds_finish(part.choice)):
                scanner = self.scanners.get(0 if isinstance(part, Boundary) else part.choice)
                parts += scanner.notice(part) if scanner else ()
            parts.append(part)
        return parts

    def _settle(self, frame: Frame, scanned: list[Part], out: list[Frame]) -> None:
        changed = waiting = False
        spent = len(self.scanners) >= self.context.request.choices
        for scanner in self.scanners.values():
            changed, waiting, spent = changed or scanner.changed, waiting or scanner.waiting, spent and scanner.spent
        if changed:
            self.repairs.add(self.name)
            self._edit_runs()
            if scanned != frame.parts:
                frame.edit(scanned)
            for scanner in self.scanners.values():
                scanner.changed = scanner.waiting  # the frames that brought its waiting text are gone
        elif waiting:
            if scanned or not self.runs or self.runs[-1][1]:
                self.runs.append((FrameBuffer(), scanned))
            self.runs[-1][0].append(frame)
            return
        if self.runs:
            self._release_runs(out)
        out.append(frame)
        self.spent = spent and not self.held
