"""Mends token limits, thinking and levels of effort that a model does not take."""

import re
from collections.abc import Collection

from streamward.mends.parameters import LEVELS
from streamward.wire.codec import Codec
from streamward.wire.fields import put
from streamward.wire.jsonio import Json, is_json, loads

#: Every model that has levels has these.
_USUAL_LEVELS = ("low", "medium", "high")
_LEAST_BUDGET = 1024
#: With less room than this for an answer, the prompt is too long, and the client must hear of it.
LEAST_ROOM = 1024


def nearest_level(asked: str | None, said: str) -> str | None:
    """Find the level nearest to a refused one, of those that an error offers. Of two as near, take the lower."""
    if asked not in LEVELS:
        return None
    words = set(re.findall(r"\w+", said.lower()))
    offered = [level for level in LEVELS[1:] if level in words and level != asked]
    if not offered and asked in words and asked not in _USUAL_LEVELS:
        offered += _USUAL_LEVELS
    return min(offered, key=lambda level: abs(LEVELS.index(level) - LEVELS.index(asked)), default=None)


def change_levels(data: Json, codec: Codec, changes: Collection[tuple[str, str, str]]) -> Json:
    """Make changes that each name a setting, its old level and its new one."""
    for setting, old, new in changes:
        if getattr(codec.read_settings(data), setting) == old:
            data = codec.with_settings(data, **{setting: new})
    return data


def switch_thinking(data: Json, codec: Codec, switches: Collection[tuple[str, str]]) -> Json:
    """Set fields that steer reasoning, each given by its path and its value. No other field can be set."""
    for path, value in switches:
        if path in codec.setting_paths.get("thinking", ()):
            data = codec.with_settings(data, thinking=value, thinking_budget=None)
        elif path.partition(".")[0] in codec.fields.effort:
            data = put(data, path, loads(value.encode()) if is_json(value) else value)
    return data


def adaptive_thinking(data: Json, codec: Codec) -> Json:
    if codec.read_settings(data).thinking != "enabled":
        return data
    return codec.with_settings(data, thinking="adaptive", thinking_budget=None)


def lift_limit(data: Json, codec: Codec, windows: Collection[int]) -> Json:
    """Remove a limit that fills the whole window, so that the server gives the answer whatever room is left."""
    if (codec.read_settings(data).max_tokens or 0) < min(windows):
        return data
    if codec.needs_limit:
        return lower_limit(data, codec, [min(windows) // 2])
    return codec.with_settings(data, max_tokens=None)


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
