"""The one check on a rewritten request: all that the client's request held is still there, in some form."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal

from streamward.wire.conversation import (
    Content,
    Conversation,
    Media,
    Message,
    Reasoning,
    TextContent,
    Tool,
    ToolCall,
    ToolResult,
)
from streamward.wire.jsonio import as_dict, as_dicts, as_str, dumps, object_in
from streamward.wire.schemas import referred

Loss = Literal["text", "call", "attachment", "unknown", "reasoning", "cache mark", "tool", "parameter", "contract"]
_Held = tuple[Loss, object]


def losses(before: Conversation, after: Conversation) -> set[Loss]:
    """Name the kinds of thing that `before` holds and `after` does not.

    Order, roles and ids may change, texts may be joined, and a result may become text. `after` should be read back from
    the body that will be sent, so that its writer is checked too. The two may be in different dialects.
    """
    kept = {tuple(map(id, message.source)) for message in after.messages if message.source}
    changed = [message for message in before.messages if tuple(map(id, message.source or [None])) not in kept]
    missing = {*_in_messages(changed), *_in_content(before.system)}
    if before.tools and [tool.source for tool in before.tools] != [tool.source for tool in after.tools]:
        missing |= set(_in_tools(before.tools)).difference(_in_tools(after.tools))
    if missing:
        missing.difference_update(_in_content(after.system), _in_messages(after.messages))
    found = {kind for kind, _ in missing}
    return found if _contract(before) == _contract(after) else found | {"contract"}


def _contract(conversation: Conversation) -> object:
    """Return the settings that decide what kind of reply the client gets."""
    choice, settings, output = conversation.tool_choice, conversation.settings, conversation.output
    demands = choice.mode or "auto", choice.names, choice.parallel is False
    return demands, output and (output.schema or None,), settings.stop or None, settings.choices or 1


def _in_messages(messages: Iterable[Message]) -> Iterator[_Held]:
    for message in messages:
        yield from _in_content(message.content)
        yield from (("unknown", dumps([key, message.extra.get(key)])) for key in message.unread)
        if message.cache_mark:
            yield "cache mark", message.text[-100:]


def _in_content(content: Collection[Content]) -> Iterator[_Held]:
    for piece in content:
        match piece:
            case TextContent():
                yield from (("text", line) for line in _lines(piece.text))
            case Reasoning():
                yield from (("reasoning", line) for line in _lines(f"{piece.text}\n{piece.signature}"))
            case ToolCall(arguments=given):
                parsed = object_in(given.encode(errors="replace")) if isinstance(given, str) else given
                yield "call", dumps(parsed or (given if given != "{}" else None) or None)
            case ToolResult():
                yield from _in_content(piece.content)
            case Media():
                yield "attachment", piece.data or piece.url or piece.file_id
            case _:
                yield "unknown", dumps(piece.value)
        if piece.cache_mark:
            yield "cache mark", None


def _lines(text: str) -> Iterator[str]:
    return filter(None, map(str.strip, text.split("\n")))


def _in_tools(tools: Iterable[Tool]) -> Iterator[_Held]:
    for tool in tools:
        yield "tool", tool.name or tool.builtin
        yield from (("parameter", (tool.name, name)) for name in _parameters(tool.schema))
        yield from _in_tools(tool.members)
        if tool.cache_mark:
            yield "cache mark", tool.name


def _parameters(root: Any) -> Iterator[str]:
    """Yield the names of a schema's own properties, through the combinators and references at its root."""
    waiting, seen = [as_dict(root)], set()
    while waiting:
        node = waiting.pop()
        yield from as_dict(node.get("properties"))
        waiting += (branch for key in ("anyOf", "oneOf", "allOf") for branch in as_dicts(node.get(key)))
        if (reference := as_str(node.get("$ref"))) not in seen:
            seen.add(reference)
            waiting.append(referred(reference, root))
