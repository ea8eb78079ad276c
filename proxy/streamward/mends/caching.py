"""Mends cache marks that are too many, or in the wrong order."""

from itertools import count
from typing import Any

from streamward.wire.conversation import Conversation
from streamward.wire.jsonio import Json

_MOST_MARKS = 4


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
