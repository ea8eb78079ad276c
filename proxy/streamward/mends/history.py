"""A conversation as every dialect has it. The mends of a history are written over this view, and change no value."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from streamward.mends.paths import without
from streamward.wire.jsonio import Json, as_dicts, as_str, dumps

Kind = Literal["text", "call", "result", "reasoning", "other"]
SYSTEM_ROLES = ("system", "developer")


class Part(Struct, frozen=True, eq=False, gc=False):
    """A piece of a message. What is `other` (media, a tool that the provider ran) is carried along unread."""

    kind: Kind
    #: As its dialect wrote it. None for a bare string, and for a part that a mend made.
    raw: Json | None = None
    #: The text, a call's arguments or a result's content.
    value: Any = None
    #: Of a call, or of the call that a result answers.
    id: str = ""
    name: str = ""
    #: What only the provider that made it can verify.
    signature: str = ""
    #: The id under which the provider may have stored it.
    item_id: str = ""
    #: A call whose input is any text and not JSON, or the result of one.
    free_form: bool = False
    #: A result that does not tell of success.
    failed: bool = False


class Message(Struct, frozen=True, eq=False, gc=False):
    role: str
    parts: tuple[Part, ...]
    #: Its fields apart from the role and the parts.
    fields: Json = field(default_factory=dict)
    #: What to write for it, for as long as no mend has changed it.
    source: tuple[Any, ...] | None = None

    def but(self, **changes: Any) -> "Message":
        return replace(self, source=None, **changes)

    def with_parts(self, parts: Collection[Part]) -> "Message":
        """Itself, if these are the parts that it has."""
        return self if tuple(parts) == self.parts else self.but(parts=tuple(parts))

    def map_parts(self, change: Callable[[Part], Part | None]) -> "Message | None":
        """None, if it loses all its parts."""
        parts = [new for part in self.parts if (new := change(part))]
        return self.with_parts(parts) if parts or not self.parts else None

    def without_field(self, key: str) -> "Message":
        return self.but(fields=without(self.fields, key)) if key in self.fields else self

    def all(self, kind: Kind) -> list[Part]:
        return [part for part in self.parts if part.kind == kind]


class History(Struct, frozen=True, eq=False, gc=False):
    messages: list[Message]
    #: Earlier turns are stored at the provider, so a result's call may be out of sight.
    partial: bool = False
    #: The system prompt has a place outside the messages.
    has_preamble: bool = False
    #: A call's arguments are JSON in a string, and not an object.
    text_arguments: bool = True

    def with_messages(self, messages: list[Message]) -> "History":
        """Itself, if these are the messages that it has."""
        return self if messages == self.messages else replace(self, messages=messages)

    def map_messages(self, change: Callable[[Message], Message | None], end: int | None = None) -> "History":
        """`change` gives None to drop a message. Those from `end` on stay as they are."""
        head = self.messages[:end]
        return self.with_messages([*filter(None, map(change, head)), *self.messages[len(head) :]])

    def map_parts(self, change: Callable[[Part], Part | None]) -> "History":
        """`change` gives None to drop a part."""
        return self.map_messages(lambda message: message.map_parts(change))

    def parts(self) -> Iterator[Part]:
        return (part for message in self.messages for part in message.parts)


def text(words: str) -> Part:
    return Part("text", value=words)


def content_part(block: Json) -> Part:
    is_text = block.get("type") in ("text", "input_text", "output_text")
    return Part("text", block, as_str(block.get("text"))) if is_text else Part("other", block)


def content_parts(content: object) -> list[Part]:
    """Content as a message or a result may hold it: a string, or a list of typed blocks."""
    if content is None:
        return []
    if isinstance(content, list) and len(as_dicts(content)) == len(content):
        return [content_part(block) for block in content]
    return [text(content if isinstance(content, str) else dumps(content).decode())]
