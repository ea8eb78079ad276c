"""Mends blank messages, roles that a provider lacks, and the order of turns."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, zip_longest

from streamward.wire.conversation import (
    SYSTEM_ROLES,
    Content,
    Conversation,
    Media,
    Message,
    Reasoning,
    TextContent,
    ToolResult,
    Unknown,
)
from streamward.wire.jsonio import Json, as_dict

_SURROGATE = re.compile("[\ud800-\udfff]")
# What is added says nothing, and so claims nothing.
_EMPTY, _NO_OUTPUT, _FILLER = "(empty message)", "(no output)", "..."
#: Tells `join_text_parts` to leave the lists that hold a cache mark.
UNMARKED = "unmarked"


def replace_surrogates(data: Json) -> Json:
    # The parser has joined every whole pair, so any that is left is half of one, which UTF-8 cannot hold.
    written = json.dumps(data, ensure_ascii=False)
    try:
        written.encode()
    except UnicodeEncodeError:
        return as_dict(json.loads(_SURROGATE.sub("\ufffd", written)))
    return data


def drop_blank_text(conversation: Conversation) -> Conversation:
    def filled(piece: Content) -> Content:
        if not isinstance(piece, ToolResult):
            return piece
        kept = tuple(one for one in piece.content if not _is_blank(one))
        return piece if kept and kept == piece.content else piece.but(content=kept or (TextContent(_NO_OUTPUT),))

    def without_blanks(message: Message) -> Message:
        return message.with_content([filled(piece) for piece in message.content if not _is_blank(piece)])

    return drop_empty_messages(conversation.map_messages(without_blanks))


def drop_empty_messages(conversation: Conversation) -> Conversation:
    messages: list[Message] = []
    for message, following in zip_longest(conversation.messages, conversation.messages[1:]):
        # Some clients send each block of a reply as a message of its own.
        leads_on = following is not None and following.role == "assistant"
        says_nothing = all(
            _is_blank(piece) or (isinstance(piece, Reasoning) and not (leads_on and piece.is_block))
            for piece in message.content
        )
        if not says_nothing or message.unread or message.role not in ("user", "assistant", *SYSTEM_ROLES):
            messages.append(message)
        elif message.role == "user":  # without it, the answer before it could become a prefill
            messages.append(message.with_content([TextContent(_EMPTY)]))
        elif message.role == "assistant" and following and _ends_in_late_system(messages):
            messages.append(message.with_content([TextContent(_FILLER)]))  # Anthropic needs an answer after that
    return conversation.with_messages(messages)


def rename_developer(conversation: Conversation) -> Conversation:
    return conversation.map_messages(lambda one: one.but(role="system") if one.role == "developer" else one)


def demote_late_system(conversation: Conversation) -> Conversation:
    """Make later system messages user text where they stand. To move them up would change the prefix on every turn."""
    messages = conversation.messages
    leading = next((at for at, message in enumerate(messages) if message.role not in SYSTEM_ROLES), len(messages))
    if conversation.system or not leading:
        return demote_system(conversation)
    return conversation.with_messages([*_merged(messages[:leading]), *_demoted(messages[leading:])])


def demote_system(conversation: Conversation) -> Conversation:
    return conversation.with_messages(_demoted(conversation.messages))


def speak_after_tools(conversation: Conversation) -> Conversation:
    messages: list[Message] = []
    for message in conversation.messages:
        if messages and messages[-1].role == "tool" and message.role == "user":
            messages.append(Message.saying("assistant", _FILLER))
        messages.append(message)
    return conversation.with_messages(messages)


def alternate(conversation: Conversation) -> Conversation:
    """Merge the turns of one speaker, and add a turn where the other's is missing."""
    messages: list[Message] = []
    opened = conversation.is_partial
    for (role, _), group in groupby(conversation.messages, lambda message: (message.role, message.name)):
        run = list(group)
        if role == "assistant" and not (opened or run[0].all(Unknown)):  # that may stand for earlier turns
            messages.append(Message.saying("user", _FILLER))
        elif role in ("user", "assistant") and messages and messages[-1].role == role:  # two speakers with names
            messages.append(Message.saying("user" if role == "assistant" else "assistant", _FILLER))
        messages += _merged(run) if role in ("user", "assistant") else run
        opened |= role not in SYSTEM_ROLES
    return speak_after_tools(conversation.with_messages(messages))


def join_text_parts(conversation: Conversation, ways: Collection[str | None]) -> Conversation:
    """Turn each list of text blocks into one string. A list with anything else in it stays."""

    def joined(piece: Content) -> Content:
        if isinstance(piece, TextContent) and piece.is_block:
            return TextContent(piece.text, item_id=piece.item_id)
        if isinstance(piece, ToolResult) and (content := plain(piece.content)) != piece.content:
            return piece.but(content=content)
        return piece

    def plain(content: tuple[Content, ...]) -> tuple[Content, ...]:
        stays = any(isinstance(one, Media | Unknown) or (one.cache_mark and None not in ways) for one in content)
        return content if stays else tuple(map(joined, content))

    return conversation.map_messages(lambda message: message.with_content(plain(message.content)))


def _ends_in_late_system(messages: list[Message]) -> bool:
    return len(messages) > 1 and messages[-1].role in SYSTEM_ROLES and messages[-2].role not in SYSTEM_ROLES


def _is_blank(piece: Content) -> bool:
    return isinstance(piece, TextContent) and not piece.text.strip()


def _demoted(messages: Sequence[Message]) -> list[Message]:
    kept = []
    for is_spoken, group in groupby(messages, lambda message: message.role in ("user", *SYSTEM_ROLES)):
        run = list(group)
        if is_spoken and any(message.role != "user" for message in run):
            run = _merged(message.but(role="user") for message in run)
        kept += run
    return kept


def _merged(group: Iterable[Message]) -> list[Message]:
    first, *rest = messages = list(group)
    if not rest or any(message.unread and not message.content for message in messages):
        return messages  # to merge a message whose content is misnamed would hide that
    extra = {key: value for message in messages for key, value in message.extra.items() if value}
    mark = next((message.cache_mark for message in reversed(messages) if message.cache_mark), None)
    content = tuple(piece for message in messages for piece in message.content)
    return [first.but(content=content, extra=extra, cache_mark=mark)]
