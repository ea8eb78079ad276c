"""The vocabulary that every dialect is read into, and that every guard is written against.

A frame is one event from the provider: its bytes, and the parts that they mean. Guards change only parts. A frame
that no guard changed goes to the client as its bytes; any other is written anew by the dialect.
"""

from bisect import bisect_right
from enum import Enum
from itertools import accumulate
from typing import TypeGuard

from msgspec import Struct
from msgspec.structs import replace

from streamward.wire.failure import Failure
from streamward.wire.jsonio import Json
from streamward.wire.seal import Thought


class Channel(Enum):
    ANSWER = "answer"
    REASONING = "reasoning"
    #: Reasoning that the provider signs or encrypts, so it cannot be trimmed or merged.
    SIGNED = "signed"
    #: Reasoning that the proxy took out of tags in the answer.
    LIFTED = "lifted"


class Text(Struct, gc=False):
    text: str
    channel: Channel = Channel.ANSWER
    choice: int = 0


class Fragment(Struct, gc=False):
    """A piece of a tool call that the client would run.

    To add a call, a guard puts the whole of it in one fragment that is not `exact`. To drop one, it removes all its
    fragments. To change one, it does both, and puts the new fragment where the first was.
    """

    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    choice: int = 0
    #: The arguments are any text, not JSON.
    freeform: bool = False
    #: The dialect keeps this call's identity itself, so there is none to repair.
    exact: bool = False
    #: The provider never closed the call, so only its arguments can show that it is whole.
    unclosed: bool = False
    #: These are the whole arguments, in place of any fragments before.
    restates: bool = False
    #: The provider put the fragment, or its arguments, where or as clients do not expect them.
    misplaced: bool = False
    #: Fields that the proxy does not know, such as thought signatures.
    extras: Json | None = None
    #: Which of its choice's calls this belongs to, counted from 0. `CallAssembler` works it out.
    call: int = 0
    #: The provider takes the call back, and tells the client so. It is no call, and passes as it came.
    withdrawn: bool = False
    #: Of a translated call: the namespace of its tool, and the tool's type if the client's API defines that.
    namespace: str = ""
    builtin: str = ""

    @property
    def is_piece(self) -> bool:
        more = self.id or self.name or self.extras or self.unclosed or self.restates or self.misplaced
        return self.arguments != "" and not more


class Opaque(Struct, gc=False):
    """Output that no guard can read: audio, a citation, a signature, a tool that the provider ran."""

    choice: int = 0
    #: No second attempt can carry on after it.
    binding: bool = False
    #: It belongs to signed reasoning, and goes or stays with that.
    is_signature: bool = False
    #: That signature is of the reasoning's text, and is refused without it. An encrypted one stands alone.
    signs_text: bool = False
    #: What a translation can carry of it.
    holds: tuple[Text | Fragment | Thought, ...] = ()
    #: A translation made it, and the writer puts this where the client keeps a signature or a compacted history.
    seal: str = ""


class Opening(Struct, gc=False):
    """Names a translated reply, of which the provider's own opening event means nothing to the client."""

    #: Unique, and without the prefix that the client's API gives its ids.
    id: str
    model: str
    created: int


class Boundary(Struct, gc=False):
    """An item or block starts or ends. That is progress, but not yet output."""

    #: It starts a block of the answer, which would stay empty if the attempt failed now.
    opens_answer: bool = False


class Usage(Struct, gc=False):
    """Token counts, which mean the same in every dialect. None is a count that this event does not give."""

    #: The whole prompt, with what was read from a cache and what was written to one.
    prompt: int | None
    #: All the output that counts against the token limit.
    output: int | None
    #: How much of `prompt` was read from a cache, and how much was written to one.
    cached: int = 0
    cache_write: int = 0
    #: How much of `output` was reasoning.
    reasoning: int = 0
    #: Reasoning that the provider bills as output, but counts neither in `output` nor against the limit, as xAI does.
    extra_reasoning: int = 0

    def after(self, earlier: "Usage | None") -> "Usage":
        """Returns these counts, with those of the prompt taken from an earlier event if this one gives none."""
        if self.prompt or not earlier:
            return self
        return replace(self, prompt=earlier.prompt, cached=earlier.cached, cache_write=earlier.cache_write)


class Reason(Enum):
    STOP = "stop"
    LENGTH = "length"
    TOOL_CALLS = "tool_calls"
    FILTERED = "content_filter"
    OTHER = "other"


class Finish(Struct, gc=False):
    reason: Reason
    choice: int = 0
    #: The provider's own word for it. Empty when the proxy chose the reason.
    word: str = ""
    #: The dialect allows no output, usage or error after it.
    terminal: bool = False
    #: The stop sequence at which the proxy ended a translated answer.
    stop: str = ""


class Done(Struct, gc=False):
    """The provider's last event."""


Part = Text | Fragment | Opaque | Opening | Boundary | Usage | Finish | Done | Failure
OUTPUT = (Text, Fragment, Opaque)
_OUTPUT = frozenset(OUTPUT)


class Frame:
    """One event, or a run of like ones. Those of a JSON body, and those that the proxy makes, have no bytes."""

    __slots__ = ("edited", "members", "parts", "plain", "raw")

    def __init__(self, raw: bytes, parts: list[Part], plain: Text | None = None) -> None:
        self.raw = raw
        self.parts = parts
        #: The only part, when that is text of the first choice. Nearly all frames are so, and take short ways.
        self.plain = plain
        self.edited = False
        #: Plain events that arrived together are one frame, which the guards check once. Their bytes and texts:
        self.members: tuple[list[bytes], list[str]] | None = None

    @classmethod
    def made(cls, *parts: Part) -> "Frame":
        """Returns a frame that the proxy adds to a reply."""
        return cls(b"", []).edit(list(parts))

    @property
    def has_output(self) -> bool:
        return self.plain is not None or not _OUTPUT.isdisjoint(map(type, self.parts))

    @property
    def first_event(self) -> bytes:
        return self.members[0][0] if self.members else self.raw

    def edit(self, parts: list[Part]) -> "Frame":
        only = parts[0] if len(parts) == 1 else None
        self.plain = only if isinstance(only, Text) and not only.choice else None
        self.parts, self.edited = parts, True
        return self

    def without(self, *kinds: type) -> "Frame":
        kept = [part for part in self.parts if not isinstance(part, kinds)]
        return self.edit(kept) if len(kept) < len(self.parts) else self

    def followed_by(self, events: list[bytes], texts: list[str]) -> "Frame":
        """Returns one frame for this piece of a text or of a call's arguments, and the events that carry it on."""
        (part,) = self.parts
        assert is_piece(part)
        return run_of(part, [self.raw, *events], [said_in(part), *texts])

    def halves(self) -> tuple["Frame", "Frame"]:
        assert self.members and self.plain
        events, texts = self.members
        middle = len(events) // 2
        first = run_of(saying(self.plain, texts[0]), events[:middle], texts[:middle])
        return first, run_of(saying(self.plain, texts[middle]), events[middle:], texts[middle:])

    def split(self) -> list["Frame"]:
        """Returns one frame for each event. Edited text goes back to the events that brought it."""
        if not (members := self.members):
            return [self]
        events, texts = members
        if self.edited:
            return [
                Frame(raw, []).edit(share) for raw, share in zip(events, _shared_out(self.parts, texts), strict=True)
            ]
        (part,) = self.parts
        assert is_piece(part)
        return [run_of(saying(part, text), [raw], [text]) for raw, text in zip(events, texts, strict=True)]


class WholeBlock(Frame):
    """One block or item of a JSON body."""

    __slots__ = ("block",)

    def __init__(self, block: Json, parts: list[Part]) -> None:
        super().__init__(b"", parts)
        self.block = block


def _shared_out(parts: list[Part], texts: list[str]) -> list[list[Part]]:
    whole, ends, at = "".join(texts), list(accumulate(map(len, texts))), 0
    shares: list[list[Part]] = [[] for _ in texts]
    for part in parts:
        if not is_piece(part) or (start := whole.find(text := said_in(part), at)) < 0:
            shares[min(bisect_right(ends, at), len(ends) - 1)].append(part)
            continue
        at = len(whole) - len(text) if part is parts[-1] and whole.endswith(text) else start
        stop = at + len(text)
        while at < stop:
            event = bisect_right(ends, at)
            start, at = at, min(ends[event], stop)
            shares[event].append(saying(part, whole[start:at]))
    return shares


def is_piece(part: Part) -> TypeGuard[Text | Fragment]:
    """Whether a part is only more text or more arguments, and says nothing else."""
    return part.is_piece if type(part) is Fragment else type(part) is Text and part.text != ""


def run_key_of(part: Text | Fragment) -> object:
    """Returns a key that is equal for the pieces of one text, or of one call's arguments."""
    return (part.choice, part.channel) if isinstance(part, Text) else (part.choice, part.index, part.call)


def said_in(part: Text | Fragment) -> str:
    return part.text if isinstance(part, Text) else part.arguments


def saying(part: Text | Fragment, text: str) -> Text | Fragment:
    return Text(text, part.channel, part.choice) if isinstance(part, Text) else replace(part, arguments=text)


def tokens_in(text: str) -> int:
    """Estimates a text's tokens from its bytes: a character of Chinese is near one, and one of English a quarter."""
    return tokens_for(len(text.encode(errors="replace")))


def tokens_for(length: int) -> int:
    """Estimates the tokens of a text from its length alone."""
    return (length + 3) // 4


def run_of(like: Text | Fragment, events: list[bytes], texts: list[str]) -> Frame:
    """Returns one frame for consecutive events that each bring a piece such as `like`, which is the first."""
    part = like if len(events) == 1 else saying(like, "".join(texts))
    frame = Frame(b"".join(events), [part], part if type(part) is Text and not part.choice else None)
    if part is not like:
        frame.members = (events, texts)
    return frame
