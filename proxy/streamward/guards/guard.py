"""Defines a guard and what it is given. A guard may hold frames back, edit them, or end the attempt."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from msgspec import Struct, field

from streamward.config.plan import Plan, Target
from streamward.guards.reply_state import ONLY_TEXT, ReplyState
from streamward.guards.tool_calls.schema import Budget
from streamward.wire.failure import Failure
from streamward.wire.frame_buffer import FrameBuffer
from streamward.wire.parts import Frame, Reason
from streamward.wire.request import Request

_FRAME_COST = 600


@dataclass(frozen=True, slots=True, kw_only=True)
class Flaw:
    """A reply ended normally but is of little use. It is worth one more try, and is kept meanwhile."""

    #: What the reports say of the attempt.
    failure: Failure
    #: What the client's `streamward` object lists, if the reply goes out as it came after all.
    remark: str = ""
    #: The reply must not go out. If no better one comes, the client gets `failure`.
    fatal: bool = False
    #: What the model wrote besides its answer text, and what to tell it of that. Empty: the request is only repeated.
    shown: str = ""
    feedback: str = ""
    #: The correction's whole reply takes this one's place. Otherwise only its calls are wanted.
    wants_new_reply: bool = False
    #: About how many tokens of its calls stay in the reply when it is corrected.
    kept_tokens: int = 0


class Context(Struct):
    """What the guards of one attempt know, and where they leave what they find."""

    request: Request
    plan: Plan
    target: Target
    turn_id: str
    reply: ReplyState
    #: The answer text that the client has from earlier attempts, and an estimate of all the tokens that it has.
    delivered: str = ""
    delivered_tokens: int = 0
    #: In an attempt that corrects an earlier reply, what was wrong with that reply.
    corrects: Flaw | None = None
    #: The reply is translated for a client whose API has no way to carry arguments that are not JSON.
    needs_json_arguments: bool = False
    #: The closing think tag that this target has been seen to send with no opening one.
    bare_closer: str = ""
    #: Names for the client's `streamward` object.
    repairs: set[str] = field(default_factory=set)
    #: What was wrong with the tool calls, by kind, whether or not it was repaired.
    call_defects: list[str] = field(default_factory=list)
    #: What is left of the work that all schema checks of the reply may take together.
    schema_budget: Budget = field(default_factory=Budget)
    flaw: Flaw | None = None
    #: A guard that holds or drops text shows it here, with its choice, so that a loop in it still ends the attempt.
    watch_held_text: Callable[[int, str], None] | None = None

    @property
    def can_correct(self) -> bool:
        """Whether the request could be sent again with this reply and a word from the user added."""
        return self.request.choices == 1 and not self.request.is_signed

    def cut_by(self, choice: int) -> Reason | None:
        """Return what stopped a choice before the model was done, if anything did."""
        request = self.request
        return self.reply.cut_by(choice, request.max_tokens and request.max_tokens * request.choices)


class Halt(Exception):
    """Ends the attempt: with a failure, or with None as a whole reply. The guard has passed on what was sound."""

    def __init__(self, failure: Failure | None) -> None:
        self.failure = failure


class Guard:
    """One check on the frames of one attempt. It knows no other guard."""

    name: ClassVar[str]
    #: Until the reply has reached this stage, frames go round the guard and it is not closed.
    starts_at = ONLY_TEXT
    #: Held frames are in `held` where they are few, and here where they may be many. None while it has none.
    buffer: FrameBuffer | None = None
    #: The model was asked the guard's `question`, and answered with a plain yes.
    is_confirmed = False

    def __init__(self, context: Context) -> None:
        self.context = context
        self.repairs = context.repairs
        self.held: list[Frame] = []
        #: It has nothing more to do in this attempt, and leaves the pipeline.
        self.spent = False

    @property
    def is_mid_block(self) -> bool:
        """Whether the text has opened something that it has not closed, so that a bare end marker now means a cut."""
        return False

    @property
    def held_bytes(self) -> int:
        """About how much memory it holds."""
        return len(self.held) * _FRAME_COST + (self.buffer.size if self.buffer else 0)

    def take(self, frame: Frame, out: list[Frame]) -> None:
        """Append to `out` whatever may go on now."""
        raise NotImplementedError

    def recovers_from(self, error: Failure) -> bool:
        """Whether it may finish a stream that the provider ended with this error.

        If so, the guards close as for a whole reply. This one then supplies the ending, or halts with the error.
        """
        return False

    def question(self) -> str | None:
        """A question that the model must answer with YES or NO before the guard can close, if there is one.

        This is called once, just before `close`, and only for a whole reply. The answer is left in `is_confirmed`.
        """
        return None

    def close(self, whole: bool, out: list[Frame]) -> None:
        """The attempt is over. Append what is sound of the held frames."""
        self.release(out)

    def hold(self, frame: Frame) -> None:
        if self.buffer is None:
            self.buffer = FrameBuffer()
        self.buffer.append(frame)

    def release(self, out: list[Frame]) -> None:
        out += self.held
        out += self.buffer or ()
        self.held, self.buffer = [], None

    def drain(self) -> list[Frame]:
        """Remove and return all the held frames."""
        frames: list[Frame] = []
        self.release(frames)
        return frames
