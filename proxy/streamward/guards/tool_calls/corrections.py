"""Puts the calls of a correction in the places of the flawed calls, and keeps the sound ones as they were."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from streamward.guards.strings import shared_length
from streamward.guards.tool_calls.arguments import canonical
from streamward.wire.jsonio import is_json
from streamward.wire.parts import Fragment

#: Calls are compared in pairs, so a reply with more of them is asked for again as a whole.
LARGEST_BATCH = 128
_NOT_WORDS = re.compile(r"\W+")
_STRING_ARGUMENT = re.compile(r'"(\w{1,64})"\s*+:\s*+"((?:[^"\\]++|\\.)*+)"')


class Standing(Enum):
    SOUND = auto()
    FLAWED = auto()
    #: It is flawed, but the reply is whole without it: a mangled copy of a sound call, or a draft.
    DISPENSABLE = auto()


class BatchCall(NamedTuple):
    """One of the calls that a reply made together."""

    #: The whole call, after any repairs.
    call: Fragment
    standing: Standing
    #: It names a tool of the request, so its correction most likely names the same.
    has_known_name: bool


def with_copies_marked(batch: Sequence[BatchCall]) -> list[BatchCall]:
    """Mark each call that is no JSON, says nothing that a sound call does not, and says at least half of that."""
    sound = [(one.call.name, _words_of(one.call)) for one in batch if one.standing is Standing.SOUND]

    def is_copy(call: Fragment) -> bool:
        if call.freeform or is_json(call.arguments):
            return False
        said = _words_of(call)
        # Twice the whole, since a copy may also start again.
        return any(
            call.name in ("", name) and len(whole) <= 2 * len(said) and said in whole * 2 for name, whole in sound
        )

    return [
        one._replace(standing=Standing.DISPENSABLE) if one.standing is Standing.FLAWED and is_copy(one.call) else one
        for one in batch
    ]


def _words_of(call: Fragment) -> str:
    return _NOT_WORDS.sub("", call.arguments)


def merged(batch: Sequence[BatchCall], new: Sequence[Fragment]) -> list[Fragment] | None:
    """Return the batch with new calls in the places of its flawed ones. None if one of those is left without."""
    places = {at: one for at, one in enumerate(batch) if one.standing is not Standing.SOUND}
    if len(places) == len(batch) and len(new) >= len(batch):
        return list(new)
    fresh = _without_repeats(batch, new, list(places.values()))
    left = fresh.copy()
    in_order = sorted(places, key=lambda at: places[at].standing is Standing.DISPENSABLE)
    filled: dict[int, Fragment] = {}
    for at in in_order:
        if same_tool := next((call for call in left if call.name == places[at].call.name), None):
            filled[at] = left.pop(left.index(same_tool))
    for at in in_order:
        if at not in filled and left:
            filled[at] = left.pop(0)
        elif at not in filled and places[at].standing is Standing.FLAWED:
            return None
    # A further call stays ahead of the corrected one that it preceded, since it may prepare for it.
    place_of, runs, run = {id(call): at for at, call in filled.items()}, {}, []
    for call in fresh:
        run.append(call)
        if id(call) in place_of:
            runs[place_of[id(call)]], run = run, []
    return [call for at, one in enumerate(batch) for call in (runs.get(at, []) if at in places else [one.call])] + run


def _without_repeats(batch: Sequence[BatchCall], new: Sequence[Fragment], places: list[BatchCall]) -> list[Fragment]:
    """A model that is told to leave the sound calls out may make them again, and not always exactly."""
    left, keys, unrepeated = list(new), [*map(_identity, new)], []
    for sound in (one.call for one in batch if one.standing is Standing.SOUND):
        if (key := _identity(sound)) in keys:
            del left[at := keys.index(key)], keys[at]
        else:
            unrepeated.append(sound)
    names, may_be_renamed = [one.call.name for one in places], not all(one.has_known_name for one in places)
    # Read by a pattern, since a flawed call may be no JSON.
    calls = (*left, *(one.call for one in batch))
    strings = {id(call): dict(_STRING_ARGUMENT.findall(call.arguments)) for call in calls}
    for sound in unrepeated:
        same_tool = [call for call in left if call.name == sound.name]
        if len(same_tool) > names.count(sound.name) and (len(left) > len(places) or not may_be_renamed):
            likeness = [shared_length(call.arguments, 0, sound.arguments) for call in same_tool]
            left.remove(same_tool[likeness.index(max(likeness))])
        elif flawed := [one.call for one in places if one.call.name == sound.name]:
            left = [call for call in left if call.name != sound.name or not _takes_after(call, sound, flawed, strings)]
    return left


def _takes_after(new: Fragment, sound: Fragment, flawed: list[Fragment], strings: dict[int, dict[str, str]]) -> bool:
    """Whether a new call sides with the sound one, and never with a flawed one, in the arguments where those differ."""
    own, kept = strings[id(new)], strings[id(sound)]
    for call in flawed:
        tried = strings[id(call)]
        disputed = [key for key in own.keys() & kept.keys() & tried.keys() if kept[key] != tried[key]]
        if all(own[key] != kept[key] for key in disputed) or any(own[key] == tried[key] for key in disputed):
            return False
    return True


def _identity(call: Fragment) -> tuple[str, str]:
    return call.name, canonical(call.arguments)
