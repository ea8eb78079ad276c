"""A request in no dialect: its messages, tools and settings. `wire/codec.py` reads one and writes it back.

Everything here is immutable. A piece keeps the JSON that it was read from, and is written back as that same JSON until
`but` changes it. From then on it is written from its typed fields, and from `extra`, the fields that have no type here.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal, Self, TypeVar

from msgspec import Struct, structs

from streamward.wire.jsonio import Json

SYSTEM_ROLES = ("system", "developer")
#: How the base64 of each format begins.
_IMAGES = {"/9j/": "image/jpeg", "iVBORw0KGg": "image/png", "R0lGOD": "image/gif", "UklGR": "image/webp"}


class Piece(Struct, frozen=True, eq=False, gc=False, kw_only=True):
    """What a message, its content and a tool have in common. Pieces are compared by identity."""

    #: The JSON that it was read from. None if the proxy made it or changed it.
    source: Any = None
    #: The fields of that JSON which are not understood, in the dialect of the conversation.
    extra: Json = {}
    #: Asks the provider to cache the prompt up to here.
    cache_mark: Json | None = None
    #: The id under which the provider may have stored it.
    item_id: str = ""

    @property
    def is_cached_for_long(self) -> bool:
        return self.cache_mark is not None and self.cache_mark.get("ttl") not in (None, "5m")

    def but(self, **changes: Any) -> Self:
        """Return a changed copy, which will be written from its fields."""
        return structs.replace(self, source=None, **changes)


class TextContent(Piece, frozen=True, eq=False, gc=False):
    text: str
    #: It is one of a list of typed blocks. Texts that are not are joined into one string where they can be.
    is_block: bool = False


class Reasoning(Piece, frozen=True, eq=False, gc=False):
    text: str = ""
    #: What only the provider that made the reasoning can verify or decrypt.
    signature: str = ""
    #: `block` and `redacted` are blocks or items of their own. `plain` is a text field of the message, as DeepSeek
    #: has it, and `renamed` is that field under its other name.
    form: Literal["block", "redacted", "plain", "renamed"] = "block"

    @property
    def is_block(self) -> bool:
        return self.form in ("block", "redacted")


class Media(Piece, frozen=True, eq=False, gc=False):
    """An attachment, given as base64 `data`, by `url`, or by the `file_id` under which the provider keeps it."""

    kind: Literal["image", "audio", "video", "document"]
    media_type: str = ""
    data: str = ""
    url: str = ""
    file_id: str = ""
    filename: str = ""


class Unknown(Piece, frozen=True, eq=False, gc=False):
    """Content that is not understood, such as a tool that the provider ran. It is carried along as it came."""

    #: The dialect's own name for its type.
    kind: str
    value: Any


class ToolCall(Piece, frozen=True, eq=False, gc=False):
    id: str
    name: str
    #: As they came: JSON in a string, an object, or anything else in a broken request.
    arguments: Any = None
    namespace: str = ""
    #: The arguments are any text, and not JSON.
    is_free_form: bool = False
    #: Gemini's thought signature.
    signature: str = ""


class ToolResult(Piece, frozen=True, eq=False, gc=False):
    call_id: str
    content: tuple["Content", ...] = ()
    #: The tool's name, in dialects that give it.
    name: str = ""
    is_error: bool = False
    #: It answers a call that is free-form.
    is_free_form: bool = False


Content = TextContent | Reasoning | Media | ToolCall | ToolResult | Unknown
C = TypeVar("C", bound=Content)


class Message(Piece, frozen=True, eq=False, gc=False):
    """One turn of one speaker. Its `source` is a tuple, since a dialect may spread a turn over several items.

    The usual roles are `system`, `developer`, `user`, `assistant` and `tool`. Results are in a message of the role
    `tool`, or lead a message of the user's, as the dialect has it; every codec writes both.
    """

    role: str
    content: tuple[Content, ...]
    #: The name of the speaker.
    name: str = ""
    #: The fields that may say something and are not understood, or that the role needs and are missing.
    unread: tuple[str, ...] = ()

    @classmethod
    def saying(cls, role: str, text: str) -> "Message":
        return cls(role, (TextContent(text),))

    @property
    def is_partly_read(self) -> bool:
        return bool(self.unread)

    @property
    def text(self) -> str:
        return text_in(self.content)

    def all(self, kind: type[C]) -> list[C]:
        return [piece for piece in self.content if isinstance(piece, kind)]

    def with_content(self, content: Collection[Content]) -> "Message":
        """Return a copy with this content, or the message itself if that is what it has."""
        return self if tuple(content) == self.content else self.but(content=tuple(content))

    def map_content(self, change: Callable[[Content], Content | None]) -> "Message | None":
        """Change each piece, or drop it where `change` gives None. A message that loses every piece gives None."""
        content = [new for piece in self.content if (new := change(piece))]
        return self.with_content(content) if content or not self.content else None


class Tool(Piece, frozen=True, eq=False, gc=False):
    name: str
    #: A `function` takes JSON and a `free_form` tool any text. A `namespace` holds other tools. The provider defines
    #: a `builtin` tool, whether it runs it or the client does.
    kind: Literal["function", "free_form", "namespace", "builtin"] = "function"
    description: str = ""
    schema: Any = None
    is_strict: bool = False
    #: The model sees it only once a search has found it.
    is_deferred: bool = False
    members: tuple["Tool", ...] = ()
    #: The provider's name for a builtin tool's type.
    builtin: str = ""
    #: A plain call, with a name and JSON arguments, reaches it. So the proxy can write one.
    takes_plain_calls: bool = True
    #: It may bring tools that the request does not name, as a search or a server does.
    brings_others: bool = False


class ToolChoice(Struct, frozen=True):
    #: None if the request does not say.
    mode: Literal["auto", "none", "required"] | None = None
    #: The only tools that may be called, if the request lists any.
    names: tuple[str, ...] = ()
    #: Whether one reply may hold several calls. None if the request does not say.
    parallel: bool | None = None


class OutputFormat(Struct, frozen=True):
    """The form that the answer must have: any `json` object, JSON that fits a `schema`, or an `other` grammar."""

    kind: Literal["json", "schema", "other"]
    schema: Json | None = None
    name: str = ""
    is_strict: bool = False


class Settings(Struct, frozen=True, kw_only=True):
    """The settings that several dialects have. None means that the request does not give one."""

    model: str | None = None
    streamed: bool = False
    max_tokens: int | None = None
    choices: int | None = None
    stop: tuple[str, ...] | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    #: `enabled`, `adaptive` or `disabled`.
    thinking: str | None = None
    thinking_budget: int | None = None
    #: `error` if the client wants to hear when a change to the history has voided its signed reasoning.
    on_voided_reasoning: str | None = None
    effort: str | None = None
    verbosity: str | None = None
    #: Whether the provider keeps the reply. Where the request does not say, this is the API's default.
    store: bool | None = None
    #: The id of a stored reply that the conversation goes on from.
    previous_reply: str | None = None
    user: str | None = None
    cache_key: str | None = None


class Conversation(Struct, frozen=True, eq=False, kw_only=True):
    messages: tuple[Message, ...] = ()
    #: The system prompt, in dialects that have a place for it outside the messages.
    system: tuple[Content, ...] = ()
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice = ToolChoice()
    output: OutputFormat | None = None
    settings: Settings = Settings()
    #: Earlier turns are stored at the provider, so a result's call may be out of sight.
    is_partial: bool = False
    #: The dialect that every `source` and `extra` is in, and `body`. Empty if the proxy made the conversation.
    dialect: str = ""
    #: The whole request as it was read. Its fields that have no type here are written back unchanged.
    body: Json = {}

    def but(self, **changes: Any) -> "Conversation":
        return structs.replace(self, **changes)

    def with_settings(self, **changes: Any) -> "Conversation":
        settings = structs.replace(self.settings, **changes)
        return self if settings == self.settings else self.but(settings=settings)

    def with_messages(self, messages: Collection[Message]) -> "Conversation":
        """Return a copy with these messages, or the conversation itself if they are the ones that it has."""
        return self if tuple(messages) == self.messages else self.but(messages=tuple(messages))

    def followed_by(self, *messages: Message) -> "Conversation":
        return self.with_messages((*self.messages, *messages))

    def map_messages(self, change: Callable[[Message], Message | None]) -> "Conversation":
        """Change each message, or drop it where `change` gives None."""
        return self.with_messages([*filter(None, map(change, self.messages))])

    def map_content(self, change: Callable[[Content], Content | None]) -> "Conversation":
        """Change each piece of each message, or drop it where `change` gives None."""
        return self.map_messages(lambda message: message.map_content(change))

    def map_pieces(self, change: Callable[[Any], Any]) -> "Conversation":
        """Change every piece at every depth, in the order of `pieces`."""

        def changed(pieces: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(change(with_inner_changed(piece)) for piece in pieces)

        def with_inner_changed(piece: Any) -> Any:
            key = "members" if isinstance(piece, Tool) else "content"
            inner = getattr(piece, key, ())
            return piece if (new := changed(inner)) == inner else piece.but(**{key: new})

        new = changed(self.tools), changed(self.system), changed(self.messages)
        is_same = new == (self.tools, self.system, self.messages)
        return self if is_same else self.but(tools=new[0], system=new[1], messages=new[2])

    def pieces(self) -> Iterator[Piece]:
        """Yield every piece in the order of the prompt: tools, system prompt, messages. Inner pieces come first."""
        return _flattened((*self.tools, *self.system, *self.messages))

    def all(self, kind: type[C]) -> Iterator[C]:
        """Yield the pieces of one kind in all the messages, in order."""
        return (piece for message in self.messages for piece in message.content if isinstance(piece, kind))

    def portable(self) -> "Conversation":
        """Return the conversation with only its typed fields, which any dialect can write. `Unknown` pieces stay."""
        return self.map_pieces(lambda piece: piece.but(extra={})).but(dialect="", body={})


def _flattened(pieces: tuple[Piece, ...]) -> Iterator[Piece]:
    for piece in pieces:
        if inner := piece.members if isinstance(piece, Tool) else getattr(piece, "content", ()):
            yield from _flattened(inner)
        yield piece


def image_type(data: str) -> str | None:
    """Return the media type that the base64 of an image shows, if it is one of the usual four."""
    return next((found for start, found in _IMAGES.items() if data.startswith(start)), None)


def text_in(content: Collection[Content]) -> str:
    return "".join(piece.text for piece in content if isinstance(piece, TextContent))
