"""Blank messages, roles that a provider lacks, and the order of turns."""

import json
import re
from collections.abc import Iterable
from itertools import groupby, zip_longest

from msgspec.structs import replace

from streamward.mends.history import SYSTEM_ROLES, History, Message, Part, content_parts, text
from streamward.wire.jsonio import Json, as_dict

_SURROGATE = re.compile("[\ud800-\udfff]")
# What is added says nothing, and so claims nothing.
_EMPTY, _NO_OUTPUT, _FILLER = "(empty message)", "(no output)", "..."


def replace_surrogates(data: Json) -> Json:
    # The parser has joined every whole pair, so any that is left is half of one, which UTF-8 cannot hold.
    written = json.dumps(data, ensure_ascii=False)
    try:
        written.encode()
    except UnicodeEncodeError:
        return as_dict(json.loads(_SURROGATE.sub("\ufffd", written)))
    return data


def drop_blank_text(history: History) -> History:
    def filled(part: Part) -> Part:
        if part.kind != "result":
            return part
        content = content_parts(part.value)
        kept = [one for one in content if not _is_blank(one)]
        if kept and len(kept) == len(content):
            return part
        return replace(part, value=[one.raw for one in kept] or _NO_OUTPUT)

    def without_blanks(message: Message) -> Message:
        return message.with_parts([filled(part) for part in message.parts if not _is_blank(part)])

    return drop_empty_messages(history.map_messages(without_blanks))


def drop_empty_messages(history: History) -> History:
    messages = []
    for message, following in zip_longest(history.messages, history.messages[1:]):
        # Some clients send each block of a reply as a message of its own.
        leads_on = following is not None and following.role == "assistant"
        says_nothing = all(_is_blank(part) or (part.kind == "reasoning" and not leads_on) for part in message.parts)
        if not says_nothing or any(map(message.fields.get, ("function_call", "audio", "refusal", "prefix", "partial"))):
            messages.append(message)
        elif message.role == "user":  # without it, the answer before it could become a prefill
            messages.append(message.but(parts=(text(_EMPTY),)))
        elif message.role != "assistant" and (message.role not in SYSTEM_ROLES or message.fields.keys() - {"type"}):
            messages.append(message)
    return history.with_messages(messages)


def rename_developer(history: History) -> History:
    return history.map_messages(lambda message: message.but(role="system") if message.role == "developer" else message)


def demote_late_system(history: History) -> History:
    """Later system text stays where it is, as the user's. To move it up would change the prefix on every turn."""
    messages = history.messages
    leading = next((at for at, message in enumerate(messages) if message.role not in SYSTEM_ROLES), len(messages))
    if history.has_preamble or not leading:
        return demote_system(history)
    return history.with_messages([_merged(messages[:leading]), *_demoted(messages[leading:])])


def demote_system(history: History) -> History:
    return history.with_messages(_demoted(history.messages))


def speak_after_tools(history: History) -> History:
    messages: list[Message] = []
    for message in history.messages:
        if messages and messages[-1].role == "tool" and message.role == "user":
            messages.append(Message("assistant", (text(_FILLER),)))
        messages.append(message)
    return history.with_messages(messages)


def alternate(history: History) -> History:
    messages: list[Message] = []
    opened = history.partial
    for (role, _), group in groupby(history.messages, lambda message: (message.role, message.fields.get("name"))):
        if role == "assistant" and not opened:
            messages.append(Message("user", (text(_FILLER),)))
        elif role in ("user", "assistant") and messages and messages[-1].role == role:  # two speakers with names
            messages.append(Message("user" if role == "assistant" else "assistant", (text(_FILLER),)))
        run = list(group)
        messages += [_merged(run)] if role in ("user", "assistant") else run
        opened |= role not in SYSTEM_ROLES
    return speak_after_tools(history.with_messages(messages))


def join_text_parts(history: History) -> History:
    def joined(part: Part) -> Part:
        content = content_parts(part.value) if part.kind == "result" and isinstance(part.value, list) else None
        if content is None or any(one.kind != "text" for one in content):
            return part
        return replace(part, value="\n\n".join(one.value for one in content))

    def plain(message: Message) -> Message:
        if message.all("other"):
            return message
        return message.with_parts([text(p.value) if p.kind == "text" and p.raw else joined(p) for p in message.parts])

    return history.map_messages(plain)


def _is_blank(part: Part) -> bool:
    return part.kind == "text" and not part.value.strip()


def _demoted(messages: list[Message]) -> list[Message]:
    kept = []
    for spoken, group in groupby(messages, lambda message: message.role in ("user", *SYSTEM_ROLES)):
        run = list(group)
        if spoken and any(message.role != "user" for message in run):
            run = [_merged(message.but(role="user") for message in run)]
        kept += run
    return kept


def _merged(group: Iterable[Message]) -> Message:
    first, *rest = messages = list(group)
    if not rest:
        return first
    fields = {key: value for message in messages for key, value in message.fields.items() if value}
    return first.but(parts=tuple(part for message in messages for part in message.parts), fields=fields)
