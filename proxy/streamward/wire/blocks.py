"""Writing for the dialects whose reply is a numbered list of blocks: Responses and Messages.

While nothing is edited, events go out as they came and are only noted in `SentEvents`. At the first edit or second
attempt, they are played through the same code that writes, to learn which blocks the client has. From then on
every event is written anew, numbered for the client.
"""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from streamward.wire.jsonio import Json
from streamward.wire.parts import Channel, Done, Finish, Fragment, Frame, Opaque, Opening, Text, Usage, WholeBlock
from streamward.wire.request import Request
from streamward.wire.sent_events import SentEvents
from streamward.wire.writer import Writer, is_edited


class Role(Enum):
    OPENING = auto()
    START = auto()
    INSIDE = auto()
    END = auto()
    ENDING = auto()
    #: An event that belongs to no block, such as a ping or one of an unknown type.
    FREE = auto()


class Kind(Enum):
    ANSWER = auto()
    REASONING = auto()
    LIFTED = auto()
    #: A tool call or anything else, whose events pass with only their number changed.
    OTHER = auto()


_KINDS = {
    Channel.ANSWER: Kind.ANSWER,
    Channel.REASONING: Kind.REASONING,
    Channel.SIGNED: Kind.REASONING,
    Channel.LIFTED: Kind.LIFTED,
}


@dataclass(eq=False)
class Block:
    """A block as the client knows it."""

    index: int
    kind: Kind
    #: The event that announced it. Empty for a block that the proxy makes.
    start: Json
    is_open: bool = True
    has_text: bool = False
    #: An attempt that has since failed was the last to write to it.
    stale: bool = False
    #: Its text is not just what one upstream block said.
    spliced: bool = False
    arguments: list[str] = field(default_factory=list)


class BlockWriter(Writer):
    """Keeps the client's list of blocks well formed. A dialect says how each step is written."""

    #: A block of text or reasoning may stay open while the next block starts.
    overlaps = True
    #: The block and the channel of the last text, if that came with no event.
    _saying: Block | None = None
    _channel = Channel.ANSWER

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._sent_events = SentEvents(self.framing)
        self.replaying = False
        self.blocks: list[Block] = []
        self._out: list[Json | bytes] = []
        self._prose: dict[Kind, Block] = {}
        # By the index that the present attempt uses:
        self._kinds: dict[int, Kind] = {}
        self._passing: dict[int, Block] = {}
        #: Prose blocks open only when they get text, since theirs may be moved or dropped.
        self._announced: dict[Kind, Json] = {}

    @abstractmethod
    def place(self, event: Json) -> tuple[Role, int]:
        """Returns what an event does, and the index of the provider's block that it does it to."""

    @abstractmethod
    def kind_of(self, start: Json) -> Kind: ...

    @abstractmethod
    def outline(self, reply: Json) -> tuple[Json, Json]:
        """Returns the events that would open and end a JSON reply."""

    @abstractmethod
    def bounds(self, block: Json, index: int) -> tuple[Json, Json]:
        """Returns the events that would start and end one block of it."""

    @abstractmethod
    def write_opening(self, event: Json) -> None:
        """Opens the reply, once. It is also called with {} before each block, in case the provider has not."""

    @abstractmethod
    def opening_event(self, opening: Opening) -> Json:
        """Returns the event that opens a translated reply."""

    @abstractmethod
    def write_seal(self, block: Block, seal: str) -> None:
        """Signs a block of translated reasoning, which is about to end."""

    @abstractmethod
    def write_start(self, block: Block) -> None: ...

    @abstractmethod
    def write_text(self, block: Block, text: Text, event: Json) -> None: ...

    @abstractmethod
    def write_inside(self, block: Block, event: Json, fragment: Fragment | None) -> None: ...

    @abstractmethod
    def write_end(self, block: Block, event: Json) -> None:
        """Ends a block. `event` is empty if the provider did not end it itself."""

    @abstractmethod
    def call_events(self, call: Fragment, start: Json) -> list[Json]:
        """Returns the events of a whole call. `start` began the provider's call that it replaces, or is empty."""

    @abstractmethod
    def write_ending(self, event: Json, finish: Finish | None, usage: Usage | None) -> None: ...

    @abstractmethod
    def last_event(self, done: Frame | None) -> bytes:
        """Returns what follows the finish, given the provider's own end marker if it sent one."""

    def caught_up(self, events: list[Json]) -> None:
        """Called once the sent events have been played again. `events` include the last that the client got."""

    def heard(self, event: Json, frame: Frame) -> None:
        """Called before an event of the provider's is written anew."""

    def emit(self, event: Json) -> None:
        if not self.replaying:
            self._out.append(event)

    def emitted(self) -> bytes:
        events, self._out, encode = self._out, [], self.framing.encode
        return b"".join([event if isinstance(event, bytes) else encode(event, _name_of(event)) for event in events])

    def write(self, frames: list[Frame]) -> bytes:
        if (block := self._saying) and len(frames) == 1 and not frames[0].raw:
            text = frames[0].plain
            if text and text.channel is self._channel and block.is_open and not block.stale:
                self.write_text(block, text, {})  # most of a translated reply takes this short way
                return self.emitted()
        if self.rewriting or any(map(is_edited, frames)):
            return self._rewritten(frames)
        return self._sent_events.noted(frames)

    def end(self, frames: list[Frame], mark: Json | None) -> bytes:
        done = frames[-1] if frames and Done in map(type, frames[-1].parts) else None
        frames = frames[:-1] if done else frames
        if self.rewriting or any(map(is_edited, frames)):
            return self.with_mark(self._rewritten(frames) + self.last_event(done), mark)
        return self.with_mark(b"".join([frame.raw for frame in frames]) + self.last_event(done), mark)

    def revised(self, reply: Json, frames: list[Frame]) -> Json:
        opening, ending = self.outline(reply)
        self.write_opening(opening)
        for index, frame in enumerate(frames):
            if isinstance(frame, WholeBlock):
                start, end = self.bounds(frame.block, index)
                self._apply(start, frame)
                self._apply(end, Frame(b"", []))
            else:
                self._apply(ending, frame)
        return self.fold([event for event in self._out if isinstance(event, dict)])

    def rejoin(self) -> None:
        if self._sent_events.is_begun or self.rewriting:
            self.catch_up()
            self.rewriting = True
            for block in self.blocks:
                block.stale = block.is_open
            self._kinds, self._passing, self._announced = {}, {}, {}

    def catch_up(self) -> None:
        if not (frames := self._sent_events.drain()):
            return
        self.replaying = True
        events = [self.framing.data_of(frame.raw) for frame in frames]
        for event, frame in zip(events, frames, strict=True):
            self._apply(event, frame)
        self.replaying = False
        last = self._sent_events.last_piece
        self.caught_up([*events, self.framing.data_of(last.split()[-1].raw)] if last else events)

    def _rewritten(self, frames: list[Frame]) -> bytes:
        self.catch_up()
        self.rewriting = True
        for frame in (one for run in frames for one in run.split()):
            if frame.plain and not frame.raw:
                self._say(frame.plain, {})
            elif (event := self.framing.data_of(frame.raw)) or frame.parts:
                self._apply(event, frame)
            else:
                self._out.append(frame.raw)
        return self.emitted()

    def _apply(self, event: Json, frame: Frame) -> None:
        self.heard(event, frame)
        role, index = self.place(event) if event else (Role.ENDING, 0)
        if role is Role.OPENING:
            self.write_opening(event)
        elif role is Role.START:
            self._announce(event, index)
        for part in frame.parts:
            if isinstance(part, Text):
                self._say(part, event)
            elif isinstance(part, Fragment) and not part.exact:
                self._add_call(part, event if role is Role.START and self._kinds[index] is Kind.OTHER else {})
            elif isinstance(part, Opening):
                self.write_opening(self.opening_event(part))
            elif isinstance(part, Opaque) and part.seal:
                self._add_sealed(part)
        if role is Role.FREE:
            self.emit(event)
        elif role is Role.ENDING:
            self._end_reply(event, frame)
        elif role is not Role.OPENING:
            follow = self._pass if self._kinds.get(index) is Kind.OTHER else self._follow_prose
            follow(event, role, index, frame)

    def _announce(self, event: Json, index: int) -> None:
        kind = self._kinds[index] = self.kind_of(event)
        self._passing.pop(index, None)
        if not self.overlaps:
            self._close([block for block in self._prose.values() if not block.stale])
        if kind is not Kind.OTHER:
            if (earlier := self._prose.get(kind)) and not earlier.stale:
                self._close([earlier])
            self._announced[kind] = event
            if self.replaying:
                self._open(kind, self._announced.pop(kind))

    def _say(self, text: Text, event: Json) -> None:
        if block := self._prose_block(_KINDS[text.channel], signed=text.channel is Channel.SIGNED):
            block.has_text = True
            self._saying, self._channel = None if event else block, text.channel
            self.write_text(block, text, event)

    def _add_call(self, call: Fragment, replaced: Json) -> None:
        start, *inside, end = self.call_events(call, replaced)
        self._close(list(self._prose.values()))
        block = self._open(Kind.OTHER, start)
        block.arguments = [call.arguments]
        for event in inside:
            self.write_inside(block, event, None)
        self._close([block], end)

    def _add_sealed(self, sealed: Opaque) -> None:
        if block := self._prose_block(Kind.REASONING, signed=True):
            self.write_seal(block, sealed.seal)
            self._close([block])

    def _prose_block(self, kind: Kind, signed: bool) -> Block | None:
        answer, block = self._prose.get(Kind.ANSWER), self._prose.get(kind)
        if kind is Kind.REASONING and answer and answer.stale:
            return None  # the client is past the reasoning, and ending its answer block could leave that empty
        if block and block.stale and signed:
            self._close([block])
        elif block:
            block.spliced, block.stale = block.spliced or block.stale, False
            return block
        return self._open(kind, self._announced.pop(kind, {}))

    def _open(self, kind: Kind, start: Json) -> Block:
        self.write_opening({})
        self._close(
            block
            for block in list(self._prose.values())
            if block.stale or not block.start or (block.has_text and not start)
        )
        block = Block(len(self.blocks), kind, start)
        self.blocks.append(block)
        if kind is not Kind.OTHER:
            self._prose[kind] = block
        self.write_start(block)
        return block

    def _close(self, blocks: Iterable[Block], event: Json | None = None) -> None:
        for block in blocks:
            if block.is_open:
                self.write_end(block, event or {})
                block.is_open = False
                self._prose.pop(block.kind, None)

    def _pass(self, event: Json, role: Role, index: int, frame: Frame) -> None:
        kept = next((p for p in frame.parts if isinstance(p, Opaque) or (isinstance(p, Fragment) and p.exact)), None)
        if role is Role.START and kept:
            self._passing[index] = self._open(Kind.OTHER, event)
        if (block := self._passing.get(index)) is None:
            return  # a guard dropped it
        fragment = kept if isinstance(kept, Fragment) else None
        if fragment and fragment.restates:
            block.arguments = [fragment.arguments]
        elif fragment:
            block.arguments.append(fragment.arguments)
        if role is Role.INSIDE and not frame.plain:
            self.write_inside(block, event, fragment)
        elif role is Role.END:
            self._close([block], event)

    def _follow_prose(self, event: Json, role: Role, index: int, frame: Frame) -> None:
        opaque = next((part for part in frame.parts if isinstance(part, Opaque)), None)
        kind = Kind.REASONING if opaque and opaque.is_signature else self._kinds.get(index, Kind.ANSWER)
        block = self._prose_block(kind, signed=opaque.is_signature) if opaque else self._prose.get(kind)
        if block and not block.stale:
            if role is Role.END:
                self._close([block], event)
            elif role is Role.INSIDE and not frame.plain:
                self.write_inside(block, event, None)
        if role is Role.END:
            self._announced.pop(kind, None)

    def _end_reply(self, event: Json, frame: Frame) -> None:
        finish = next((part for part in frame.parts if isinstance(part, Finish)), None)
        usage = next((part for part in frame.parts if isinstance(part, Usage)), None)
        if finish:
            self.write_opening({})
            self._close(self.blocks)
        if finish or (usage and not frame.has_output):
            self.write_ending(event, finish, usage)


def _name_of(event: Json) -> str:
    return str(event.get("type", "")).replace("\n", "").replace("\r", "")
