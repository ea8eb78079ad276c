"""What translation needs to know of a client that speaks Gemini's API."""

from base64 import b64encode, urlsafe_b64decode
from itertools import groupby

from streamward.wire.conversation import Content, Conversation, Media, Message, Reasoning, TextContent, text_in
from streamward.wire.gemini.codec import CONFIG_FIELDS, FIELDS
from streamward.wire.gemini.spelling import field, snake
from streamward.wire.jsonio import as_dict, is_filled
from streamward.wire.porting import Exporter, Inexpressible, LeftOut
from streamward.wire.request import Request
from streamward.wire.seal import OWN_MARK

#: How a seal begins as a thought signature, which the SDKs demand in base64.
OWN_SIGNATURE = b64encode(OWN_MARK[:9].encode()).decode()
#: The modality of text, by name and by number.
_TEXT = ("TEXT", "1")
_CARRIED = frozenset(key for name in (*CONFIG_FIELDS, "responseModalities") for key in (name, snake(name)))


class GeminiExporter(Exporter):
    known_fields = frozenset((*FIELDS, *map(snake, FIELDS)))

    def exported(self, request: Request, left_out: LeftOut) -> Conversation:
        """The SDKs' chats keep each event of a reply as a turn of its own, so those are joined."""
        config = as_dict(field(request.data, "generationConfig"))
        modalities = field(config, "responseModalities")
        if isinstance(modalities, list) and any(str(one).upper() not in _TEXT for one in modalities):
            raise Inexpressible("it asks for an image or audio")
        left_out.note(*(name for name, value in config.items() if name not in _CARRIED and is_filled(value)))
        given, messages = request.conversation.map_content(_exported), []
        for is_reply, run in groupby(given.messages, lambda message: message.role == "assistant"):
            turns = list(run)
            messages += [Message("assistant", _joined(turns))] if is_reply else turns
        return given.with_messages(messages)


def as_signature(seal: str) -> str:
    return b64encode(seal.encode()).decode()


def _joined(turns: list[Message]) -> tuple[Content, ...]:
    content: list[Content] = []
    pieces = (piece for turn in turns for piece in turn.content)
    for is_text, run in groupby(pieces, lambda piece: isinstance(piece, TextContent)):
        alike = list(run)
        content += [TextContent(text_in(alike))] if is_text else alike
    return tuple(content)


def _exported(piece: Content) -> Content:
    if isinstance(piece, Media) and (piece.url.startswith("gs:") or ".googleapis.com/v1" in piece.url):
        raise Inexpressible("it names a file that is stored at the provider")
    if isinstance(piece, Reasoning) and piece.signature.startswith(OWN_SIGNATURE):
        try:
            return piece.but(signature=urlsafe_b64decode(piece.signature + "==").decode())
        except ValueError:
            return piece
    return piece
