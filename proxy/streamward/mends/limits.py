"""Mends token limits, thinking and levels of effort that a model does not take."""

import re
from collections.abc import Collection

from streamward.wire.codec import Codec
from streamward.wire.jsonio import Json

_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_LEAST_BUDGET = 1024
#: With less room than this for an answer, the prompt is too long, and the client must hear of it.
LEAST_ROOM = 1024


def nearest_effort(asked: str | None, offered: str) -> list[tuple[str, str]]:
    """Pair a level that is not offered with the nearest that is. Of two that are as near, take the lower."""
    levels = [level for level in _LEVELS[1:] if level in re.findall(r"\w+", offered)]
    if not levels or asked not in _LEVELS or asked in levels:
        return []
    return [(asked, min(levels, key=lambda other: abs(_LEVELS.index(other) - _LEVELS.index(asked))))]


def change_effort(data: Json, codec: Codec, changes: Collection[tuple[str, str]]) -> Json:
    for old, new in changes:
        data = codec.with_settings(data, effort=new) if codec.read_settings(data).effort == old else data
    return data


def adaptive_thinking(data: Json, codec: Codec) -> Json:
    if codec.read_settings(data).thinking != "enabled":
        return data
    return codec.with_settings(data, thinking="adaptive", thinking_budget=None)


def lower_limit(data: Json, codec: Codec, figures: Collection[int]) -> Json:
    if (codec.read_settings(data).max_tokens or 0) <= min(figures):
        return data
    return lower_budget(codec.with_settings(data, max_tokens=min(figures)), codec)


def lower_budget(data: Json, codec: Codec) -> Json:
    """Lower a thinking budget that fills the limit to half of it, since the answer needs room too."""
    settings = codec.read_settings(data)
    budget, limit = settings.thinking_budget, settings.max_tokens
    if not budget or not limit or budget < limit:
        return data
    if limit <= _LEAST_BUDGET:
        return codec.with_settings(data, thinking="disabled")
    return codec.with_settings(data, thinking_budget=max(limit // 2, _LEAST_BUDGET))
