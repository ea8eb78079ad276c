"""Passes frames through the guards, and keeps a guard that throws from harming the stream."""

from collections.abc import Sequence

from streamward.guards.guard import Guard, Halt
from streamward.guards.reply_state import BEYOND_TEXT, ONLY_TEXT
from streamward.wire.failure import Failure
from streamward.wire.parts import Frame


class Pipeline:
    """The guards of one attempt, in order."""

    #: What a guard wants to ask the model. Closing has paused at that guard until `answer` is called.
    question: str | None = None
    _asker: Guard | None = None
    #: What the asker had let go when closing paused.
    _passed: Sequence[Frame] = ()

    def __init__(self, guards: list[Guard]) -> None:
        self._guards = guards
        self.halt: Halt | None = None
        #: Guards that threw, and what they threw. The stream goes on without them.
        self.faults: list[tuple[str, Exception]] = []

    @property
    def is_mid_block(self) -> bool:
        return any(guard.is_mid_block for guard in self._guards)

    @property
    def held_bytes(self) -> int:
        return sum(guard.held_bytes for guard in self._guards)

    def run(self, frames: list[Frame], closing: bool = False, whole: bool = True) -> list[Frame]:
        """Return what the guards let through. `closing` says that the reply is over, and `whole` that it is sound."""
        least_stage = BEYOND_TEXT if closing else ONLY_TEXT
        for guard in self._guards if frames or closing else ():
            if guard.starts_at > least_stage and guard.starts_at > guard.context.reply.stage:
                continue
            out: list[Frame] = []
            waiting, frame = iter(frames), None
            try:
                for frame in waiting:
                    guard.take(frame, out)
                    if guard.spent:
                        self._drop(guard)
                        out += waiting
                        break
                if closing and not guard.spent:
                    frame, is_whole = None, whole and not (self.halt and self.halt.failure)
                    if guard is self._asker:
                        out += self._passed
                    elif is_whole and (question := guard.question()):
                        self.question, self._asker, self._passed = question, guard, out
                        self._guards = self._guards[self._guards.index(guard) :]
                        return []
                    guard.close(is_whole, out)
            except Halt as halt:
                self.halt, least_stage = halt.with_traceback(None), BEYOND_TEXT  # it may have added a finish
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

    def recovers_from(self, error: Failure) -> bool:
        """Whether a guard may finish a stream that the provider ended with this error."""
        return not self.is_mid_block and any(guard.recovers_from(error) for guard in self._guards)

    def held_frames(self) -> list[Frame]:
        """The frames that have not come out, in the order in which they came."""
        frames: list[Frame] = []
        for guard in reversed(self._guards):
            is_paused = self.question is not None and guard is self._asker
            frames += [*(self._passed if is_paused else ()), *guard.held, *(guard.buffer or ())]
        return frames

    def answer(self, is_yes: bool) -> list[Frame]:
        """Give the model's answer to the guard that asked, and go on closing. A later guard may ask in its turn."""
        assert self._asker
        self.question, self._asker.is_confirmed = None, is_yes
        return self.run([], closing=True)

    def _drop(self, guard: Guard) -> None:
        self._guards = self._guards.copy()  # `run` is going through the old list
        self._guards.remove(guard)
