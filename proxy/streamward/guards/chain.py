"""Frames pass through the guards in order. Each may hold frames back, edit them, or end the attempt."""

from typing import ClassVar

from streamward.wire.failure import Failure
from streamward.wire.parts import Channel, Frame


class Halt(Exception):
    """Ends the attempt: with a failure, or with None as a whole reply. The guard has passed on what was sound."""

    def __init__(self, failure: Failure | None) -> None:
        self.failure = failure


class Guard:
    name: ClassVar[str]
    #: It has nothing more to do in this attempt, and leaves the chain.
    spent = False

    def __init__(self, repairs: set[str]) -> None:
        self.repairs = repairs
        self.held: list[Frame] = []

    def take(self, frame: Frame, out: list[Frame]) -> None:
        """Append to `out` whatever may go on now."""
        raise NotImplementedError

    def leeway(self, channel: Channel) -> float:
        """How many more characters of plain text it would pass on unchanged, whatever they are."""
        return 0

    def close(self, whole: bool, out: list[Frame]) -> None:
        """The attempt is over. Append what is sound of the held frames."""
        self.release(out)

    def release(self, out: list[Frame]) -> None:
        out += self.held
        self.held = []


class Chain:
    def __init__(self, guards: list[Guard]) -> None:
        self._guards = guards
        self.halt: Halt | None = None
        #: Guards that threw, and what they threw. The stream goes on without them.
        self.faults: list[tuple[str, Exception]] = []

    def leeway(self, channel: Channel) -> float:
        return min([0 if guard.held else guard.leeway(channel) for guard in self._guards], default=0)

    def run(self, frames: list[Frame], closing: bool = False, whole: bool = True) -> list[Frame]:
        for guard in self._guards:
            out: list[Frame] = []
            waiting, frame = iter(frames), None
            try:
                for frame in waiting:
                    guard.take(frame, out)
                if closing:
                    frame = None
                    guard.close(whole and not (self.halt and self.halt.failure), out)
                elif guard.spent:
                    self._drop(guard)
            except Halt as halt:
                self.halt = halt.with_traceback(None)
                self._guards = self._guards[self._guards.index(guard) + 1 :]
            except Exception as error:
                self.faults.append((guard.name, error))
                self._drop(guard)
                guard.release(out)
                if frame is not None and frame not in out:
                    out.append(frame)
                out += waiting
            frames = out
        return frames

    def _drop(self, guard: Guard) -> None:
        self._guards = [other for other in self._guards if other is not guard]
