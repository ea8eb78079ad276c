"""Mends cache marks that are too many, misplaced or in the wrong order, so that the cache need not be given up."""

from collections.abc import Collection
from itertools import count
from typing import Any

from streamward.wire.conversation import Content, Conversation, Message, Reasoning, TextContent, ToolResult
from streamward.wire.jsonio import Json

_MOST_MARKS = 4
#: Some providers take a mark on a tool's result, but not on a block within it.
OUTSIDE_RESULTS = "outside results"


def is_malformed(mark: Any) -> bool:
    """Whether a mark is its author's mistake, which they should see."""
    if not isinstance(mark, dict):
        return mark is not None
    return mark.get("type") != "ephemeral" or mark.get("ttl") not in (None, "5m", "1h")


def move_marks(conversation: Conversation, ways: Collection[str | None]) -> Conversation:
    """Move each mark from a block that cannot have one to the nearest in its message that can, if there is any."""

    def moved(message: Message) -> Message:
        content = [_marked_outside(piece) if OUTSIDE_RESULTS in ways else piece for piece in message.content]
        last = next((at for at, piece in enumerate(content) if _takes_marks(piece)), None)
        for at, piece in enumerate(content):
            if _takes_marks(piece):
                last = at
            elif piece.cache_mark:
                content[at] = piece.but(cache_mark=None)
                if last is not None and not content[last].cache_mark:
                    content[last] = content[last].but(cache_mark=piece.cache_mark)
        return message.with_content(content)

    return conversation.map_messages(moved)


def _takes_marks(piece: Content) -> bool:
    return bool(piece.text.strip()) if isinstance(piece, TextContent) else not isinstance(piece, Reasoning)


def _marked_outside(piece: Content) -> Content:
    if not (isinstance(piece, ToolResult) and (marks := [one.cache_mark for one in piece.content if one.cache_mark])):
        return piece
    content = tuple(one.but(cache_mark=None) if one.cache_mark else one for one in piece.content)
    return piece.but(content=content, cache_mark=piece.cache_mark or marks[-1])


def fit_marks(conversation: Conversation, others: int) -> Conversation:
    """Keep the first mark and the last ones, and let none outlive an earlier one. `others` are marks set elsewhere."""
    marks = others + sum(piece.cache_mark is not None for piece in conversation.pieces())
    dropped, positions = range(1, marks - _MOST_MARKS + 1), count()
    brief: Json | None = None

    def fitted(piece: Any) -> Any:
        nonlocal brief
        if not piece.cache_mark:
            return piece
        if next(positions) in dropped:
            return piece.but(cache_mark=None)
        if not piece.is_cached_for_long:
            brief = piece.cache_mark
        return piece.but(cache_mark=brief) if brief and piece.is_cached_for_long else piece

    return conversation.map_pieces(fitted)
