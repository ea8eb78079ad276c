"""Mends past tool calls that are not well formed."""

import re

from streamward.wire.conversation import Content, Conversation, Message, ToolCall
from streamward.wire.fields import without
from streamward.wire.jsonio import is_json, loads

_NOT_IN_A_NAME = re.compile("[^a-zA-Z0-9_-]")


def drop_empty(conversation: Conversation, call_list: str) -> Conversation:
    """Drop an empty `call_list`, and calls with no name and no arguments. Name those that have arguments."""

    def named(piece: Content) -> Content | None:
        if not isinstance(piece, ToolCall) or piece.name:
            return piece
        return None if piece.arguments in (None, "", "{}", {}) else piece.but(name="unnamed")

    def without_empty_list(message: Message) -> Message:
        return message.but(extra=without(message.extra, call_list)) if message.extra.get(call_list) == [] else message

    return conversation.map_content(named).map_messages(without_empty_list)


def clean_names(conversation: Conversation) -> Conversation:
    def clean(piece: Content) -> Content:
        if isinstance(piece, ToolCall) and (name := _NOT_IN_A_NAME.sub("_", piece.name)[:64]) != piece.name:
            return piece.but(name=name)
        return piece

    return conversation.map_content(clean)


def make_arguments_valid(conversation: Conversation, as_text: bool) -> Conversation:
    """Quote broken arguments whole, since to complete them would show the model a call that it never made."""

    def valid(piece: Content) -> Content:
        if not isinstance(piece, ToolCall) or piece.is_free_form:
            return piece
        given = piece.arguments
        is_text = isinstance(given, str)
        parsed = loads(given.encode(errors="surrogatepass")) if is_text and is_json(given) else given
        if isinstance(parsed, dict):
            return piece if is_text == as_text else piece.but(arguments=parsed)
        is_blank = parsed is None or (is_text and not given.strip())
        return piece.but(arguments={} if is_blank else {"invalid_arguments": given})

    return conversation.map_content(valid)
