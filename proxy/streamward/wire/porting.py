"""What a dialect adds to its codec for translation.

An `Exporter` takes the dialect's peculiarities out of a client's conversation, and an `Importer` fits a conversation to
a target that speaks the dialect. Neither knows the other dialect. `wire/translation` does all that lies between.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Literal

from streamward.wire.conversation import Content, Conversation, Media, Message, Piece, TextContent
from streamward.wire.jsonio import Json
from streamward.wire.request import Request

#: The names of the APIs that a request can be translated into.
Api = Literal["chat", "responses", "messages"]
#: Asks for JSON mode in words.
ONE_OBJECT = TextContent("Answer with one JSON object, and nothing else.")
_PLAIN_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_MOST_LISTED = 32
#: For each level of effort, the least budget of thinking tokens that stands for it.
_BUDGETS = {"high": 16_384, "medium": 4096, "low": 0}


class Inexpressible(Exception):
    """The request relies on something that the target's API has no form for. The argument says what."""


class LeftOut(set[str]):
    """Names what a translation could not carry, for the client's `streamward` object."""

    def note(self, *names: str) -> None:
        self.update(map(label, names))

    def listed(self) -> list[str]:
        return sorted(self)[:_MOST_LISTED]


class CacheMarks:
    """Keeps the cache marks of pieces for a target that has them, and otherwise notes their loss."""

    def __init__(self, are_kept: bool, left_out: LeftOut) -> None:
        self._are_kept, self._left_out = are_kept, left_out

    def of(self, piece: Piece) -> Json | None:
        if piece.cache_mark and not self._are_kept:
            self._left_out.add("cache_marks")
            return None
        return piece.cache_mark


def label(name: str) -> str:
    """Returns a field's or a type's name if it is fit for a mark or a log. The client chose it."""
    return name if _PLAIN_NAME.fullmatch(name) else "other"


class Exporter:
    """The default suits a dialect whose codec leaves nothing `Unknown` that another API could express."""

    #: Top-level fields, besides the codec's settings, that the conversation holds or that say nothing to the model.
    known_fields: ClassVar[frozenset[str] | None] = None

    def exported(self, request: Request, left_out: LeftOut) -> Conversation:
        """Returns the conversation, with typed pieces for those that only this dialect has. Raises `Inexpressible`."""
        return request.conversation

    def means_prefill(self, request: Request) -> bool:
        """Whether a last message of the assistant's is the start of the answer, and not an earlier answer."""
        return True


class Importer(ABC):
    #: Those of `Settings` that are passed on to a target.
    settings: ClassVar[frozenset[str]]
    has_cache_marks: ClassVar[bool] = False
    #: The API takes a last message of the assistant's for the start of the answer.
    has_prefill: ClassVar[bool] = False

    def stops_taken(self, stops: tuple[str, ...]) -> tuple[str, ...]:
        """Returns those of a client's stop sequences that the API takes. The proxy applies the others."""
        return ()

    @abstractmethod
    def written(self, conversation: Conversation, left_out: LeftOut) -> Json:
        """Returns the body for a conversation that has only typed fields. Raises `Inexpressible`."""


def in_users_voice(message: Message) -> Message:
    """Returns a system message from mid-conversation as the user's, where it stands.

    Many servers take a system message only at the top, and to move it there would spoil the prompt cache on each turn.
    """
    return Message("user", (TextContent(f"<system>\n{joined(message.content)}\n</system>"), *message.all(Media)))


def joined(content: Iterable[Content]) -> str:
    return "\n\n".join([piece.text for piece in content if type(piece) is TextContent])


def effort_of(conversation: Conversation) -> str | None:
    """Returns how hard the model is to think, as OpenAI's APIs name it, whichever way the request says that."""
    settings = conversation.settings
    if settings.thinking == "disabled" or settings.thinking_budget == 0:
        return "none"
    if settings.effort or not settings.thinking_budget or settings.thinking_budget < 0:
        return "high" if settings.effort == "max" else settings.effort
    return next(effort for effort, least in _BUDGETS.items() if settings.thinking_budget >= least)
