"""Ever plainer forms of a request, for a refusal that no rule knows and that points nowhere.

Each form adds to those before it. They are in tiers by what they cost the user, and a turn's few tries are spent so
that the try which is taken shows which tier was needed.
"""

import re
from collections.abc import Callable, Collection, Iterator
from copy import copy
from enum import IntEnum
from itertools import groupby
from math import inf
from typing import NamedTuple

from streamward.config.refusal_rules import MendName
from streamward.mends import parameters
from streamward.mends.catalogue import CERTAIN, apply_all, changes_for
from streamward.mends.clues import is_mute
from streamward.mends.draft import Draft
from streamward.mends.lessons import Change
from streamward.mends.parameters import Note
from streamward.mends.reasoning import DROP_ALL
from streamward.mends.turns import UNMARKED
from streamward.wire.conversation import Reasoning
from streamward.wire.failure import Failure
from streamward.wire.fields import get

#: OpenAI's limit.
_LONGEST_ID = 40


class Tier(IntEnum):
    #: It costs nothing that the model would notice.
    FREE = 0
    #: What some providers demand and others refuse, so it is taken out again if it does not help.
    SIGNATURES = 1
    LIMIT_NAME = 2
    SETTINGS = 3
    CACHE = 4
    REASONING = 5
    THINKING = 6


GUESSES = (Tier.SIGNATURES, Tier.LIMIT_NAME)
#: The tiers that go untried when tries are short, the least likely first.
_LONG_SHOTS = (Tier.THINKING, Tier.LIMIT_NAME, Tier.SIGNATURES)
#: An error that says anything at all would name a setting that it objects to, or the signature that it misses.
_ONLY_WHEN_MUTE = (Tier.SIGNATURES, Tier.LIMIT_NAME, Tier.SETTINGS, Tier.THINKING)
_ABOUT_SIGNATURES = re.compile("reasoning|think|thought|signature")


class Form(NamedTuple):
    tier: Tier
    changes: list[Change]


def next_forms(draft: Draft, tried: Collection[Change], tries_left: int, failure: Failure) -> list[Form]:
    """Choose the forms that the next try adds, of those that change the request. This uses up `draft`."""
    tiers = {tier: list(forms) for tier, forms in groupby(_effective(draft, tried, failure), lambda form: form.tier)}
    for tier in _LONG_SHOTS:
        if len(tiers) > tries_left:
            tiers.pop(tier, None)
    ordered = list(tiers.values())
    if len(ordered) < tries_left:
        return ordered[0][:1] if ordered else []
    return [form for forms in ordered[: len(ordered) - tries_left + 1] for form in forms]


def _effective(draft: Draft, tried: Collection[Change], failure: Failure) -> Iterator[Form]:
    skipped = set() if is_mute(failure) else set(_ONLY_WHEN_MUTE)
    if _ABOUT_SIGNATURES.search(failure.wording()):
        skipped.discard(Tier.SIGNATURES)
    for tier, find in _FORMS:
        if tier not in skipped:
            changes = [change for change in find(draft) if tier not in GUESSES or change not in tried]
            if apply_all(copy(draft) if tier in GUESSES else draft, changes):
                yield Form(tier, changes)


def _named(draft: Draft, *mends: MendName) -> list[Change]:
    return [change for mend in mends for change in changes_for(mend, draft, {})]


def _dropping(draft: Draft, paths: Collection[str]) -> list[Change]:
    return [Change("field", path) for path in paths if parameters.may_drop(draft.data, draft.codec, path)]


def _plain(draft: Draft) -> list[Change]:
    changes = [*CERTAIN, *_named(draft, "call_names", "blank_text", "developer_role", "late_system", "alternate")]
    changes += [*_named(draft, "schema_shape"), Change("call_ids", 0), Change("call_ids", _LONGEST_ID)]
    changes += [Change("field", Note(holder, "")) for holder in draft.codec.fields.holders]
    # A provider that signs reasoning takes any usual id and block, and a needless change could void its signatures.
    is_signed = any(piece.signature for piece in draft.conversation.all(Reasoning))
    return changes if is_signed else [*changes, Change("short_ids"), *_strings(draft, UNMARKED)]


def _strings(draft: Draft, way: str | None) -> list[Change]:
    return [Change("text_parts", way)] if draft.codec.may_need_strings else []


def _keywords(draft: Draft) -> list[Change]:
    needs_ids = draft.settings.store and any(not piece.signature for piece in draft.conversation.all(Reasoning))
    return _named(draft, "schema_keywords", "cache_marks") + ([] if needs_ids else _named(draft, "item_ids"))


def _signatures(draft: Draft) -> list[Change]:
    return [Change("thought_signatures"), Change("history", "require")]


def _limit_name(draft: Draft) -> list[Change]:
    return [Change("field", name) for name in draft.codec.fields.limit_names[1:]]


def _labels(draft: Draft) -> list[Change]:
    idle = [key for key, value in draft.data.items() if draft.codec.asks_nothing(key, value)]
    return _dropping(draft, [*idle, *draft.codec.fields.reporting])


def _sampling(draft: Draft) -> list[Change]:
    # Some providers' ranges end at 1, and a value out of range is the developer's to see.
    ranges = draft.codec.fields.sampling
    valid = [path for path in ranges if parameters.may_drop(draft.data, draft.codec, path)]
    return _dropping(draft, [path for path in valid if ranges[path][1] == inf or abs(get(draft.data, path) or 0) <= 1])


def _levels(draft: Draft) -> list[Change]:
    paths = draft.codec.setting_paths
    return _dropping(draft, [*paths.get("effort", ()), *paths.get("verbosity", ())])


def _cache(draft: Draft) -> list[Change]:
    api = draft.codec.fields
    marks = [Change("field", Note(api.holders[0], note)) for note in api.caching if note in api.notes]
    if any(piece.cache_mark for piece in draft.conversation.pieces()):  # the plain form left marked blocks alone
        marks += _strings(draft, None)
    return marks + _dropping(draft, api.caching)


def _reasoning(draft: Draft) -> list[Change]:
    return [*_named(draft, "signatures", "item_ids", "lone_reasoning", "thinking_off"), Change("history", DROP_ALL)]


_FORMS: tuple[tuple[Tier, Callable[[Draft], list[Change]]], ...] = (
    (Tier.FREE, _plain),
    (Tier.FREE, _keywords),
    (Tier.SIGNATURES, _signatures),
    (Tier.LIMIT_NAME, _limit_name),
    (Tier.SETTINGS, lambda draft: _named(draft, "thinking_budget")),
    (Tier.SETTINGS, _labels),
    (Tier.SETTINGS, _sampling),
    (Tier.SETTINGS, _levels),
    (Tier.CACHE, _cache),
    (Tier.REASONING, _reasoning),
    (Tier.THINKING, lambda draft: _dropping(draft, draft.codec.fields.effort)),
)
