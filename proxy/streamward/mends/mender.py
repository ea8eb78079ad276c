"""Prepares a turn's request for a target, and prepares it anew after a refusal. This is all that the core calls.

A prepared request is always made afresh from the client's request and a set of changes. So a later turn, which takes
the same changes from memory, sends the same bytes.
"""

from collections.abc import Container, Hashable, Iterable, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import Struct, field

from streamward.config.plan import Plan, Target
from streamward.config.refusal_rules import MendName
from streamward.config.scope import scope_of
from streamward.mends.catalogue import HISTORY_MENDS, MENDS
from streamward.mends.clues import REFUSALS, Clue, matching, may_be_mended
from streamward.mends.draft import Draft
from streamward.mends.lessons import Change, Lessons
from streamward.mends.parameters import configured
from streamward.mends.reasoning import REQUIRE_ALWAYS
from streamward.wire.failure import Failure
from streamward.wire.fields import get
from streamward.wire.jsonio import Json
from streamward.wire.losses import losses
from streamward.wire.request import Request

__all__ = ["Lessons", "Mend", "Mender", "PreparedRequest"]

DEFECT, REMEMBERED = "defect", "remembered"
_CERTAIN = {Change(name): DEFECT for name, remedy in MENDS.items() if remedy.certain}

#: Changes, each with the reason for it.
Changes = Mapping[Change, str]


class Mend(NamedTuple):
    """A change that was made, for marks, logs and metrics. No field quotes the request."""

    name: MendName
    #: What was changed.
    what: str
    #: The name of the rule that called for it, or one of the reasons above.
    why: str


class PreparedRequest(Struct, frozen=True):
    """The client's request as one target is to get it."""

    #: The request's own `data` object, if nothing differs.
    data: Json
    #: Request headers to replace, or to drop where the value is None. The names are in lower case.
    headers: Mapping[str, str | None] = field(default_factory=dict)
    mends: tuple[Mend, ...] = ()
    changes: Changes = field(default_factory=dict)


class Mender:
    """Prepares one turn's request. Only `answered` and `refused` write lessons."""

    def __init__(self, request: Request, plan: Plan, lessons: Lessons) -> None:
        self._request, self._plan, self._lessons = request, plan, lessons

    def first(self, target: Target, now: float) -> PreparedRequest:
        """Prepare the first attempt on a target, with the mends that earlier turns needed there."""
        if self._plan.policy.guards.mends and self._lessons.has_any((target.endpoint.url, target.model), now):
            changes = dict.fromkeys(self._lessons.recall(self._key(target), now), REMEMBERED)
            if changes and (prepared := self._prepared(target, changes, now)):
                return prepared
        return PreparedRequest(self._configured(target))

    def after(self, target: Target, refused: PreparedRequest, failure: Failure, now: float) -> PreparedRequest | None:
        """Prepare what to send after a refusal, or give None if no mend applies."""
        if not (self._plan.policy.guards.mends and may_be_mended(failure)):
            return None
        named, fallbacks = self._called_for(self._draft(target, refused.data, now), failure)
        is_refusal = failure.kind in REFUSALS and failure.http_status in (400, 422, 500)
        # A provider tells of one defect in a history at a time, and a turn has few tries. So those go together.
        # A refused setting is no reason to touch the history, and with it the prompt cache.
        alone = {} if is_refusal and any(change.mend in HISTORY_MENDS for change in named) else named
        tries = (alone, _CERTAIN | named if is_refusal else {}, *fallbacks)
        return next(filter(None, (self._adding(target, refused, changes, now) for changes in tries)), None)

    def answered(self, target: Target, prepared: PreparedRequest, signatures: Mapping[str, str], now: float) -> None:
        """Learn from a request that the target took. `signatures` are those of the reply's calls, by call id."""
        if signatures and self._plan.policy.guards.mends:
            self._lessons.keep_signatures(scope_of(self._request, target), signatures, now)
        if prepared.mends:
            self._learn(target, prepared, now)

    def refused(self, target: Target, prepared: PreparedRequest, failure: Failure, now: float) -> None:
        """Learn from a mended request that was refused for another fault, which shows that its mends worked.

        The next turn starts from them, so a history with more faults than a turn has tries does not stay dead.
        """
        if prepared.mends and may_be_mended(failure):
            named, _ = self._called_for(self._draft(target, prepared.data, now), failure)
            if named:
                self._learn(target, prepared, now, but=named)

    def _called_for(self, refused: Draft, failure: Failure) -> tuple[dict[Change, str], list[Changes]]:
        """Find the changes that the rules name for a refusal, and those to try in turn if these change nothing."""
        named: dict[Change, str] = {}
        fallbacks: list[Changes] = []
        if failure.fix:
            named[Change("history", failure.fix)] = failure.rule
        if failure.fix == "require":  # providers differ on which turns need it
            fallbacks.append({Change("history", REQUIRE_ALWAYS): failure.rule})
        for rule, clues in matching(self._plan.rules.refusals, failure):
            named = dict.fromkeys(_changes(rule.mends, refused, clues), rule.name) | named
            fallbacks += [dict.fromkeys(_changes([name], refused, clues), rule.name) for name in rule.otherwise]
        return named, fallbacks

    def _learn(self, target: Target, prepared: PreparedRequest, now: float, but: Container[Change] = ()) -> None:
        used = {mend.name for mend in prepared.mends if MENDS[mend.name].lasting}
        new = [change for change, why in prepared.changes.items() if why != REMEMBERED and change not in but]
        if lasting := [change for change in new if change.mend in used]:
            self._lessons.learn((target.endpoint.url, target.model), self._key(target), lasting, now)

    def _key(self, target: Target) -> Hashable:
        """Name all that a lesson depends on. A temperature, say, may be refused only while the model is thinking."""
        request, api = self._request, self._request.codec.fields
        seed = request.codec.setting_paths.get("seed", ())  # it may differ in every request
        tuning = [get(request.data, path) for path in (*api.sampling, *api.effort) if path not in seed]
        settings = request.has_tools, request.streamed, request.settings.store, repr(tuning)
        return scope_of(request, target), hash(settings)

    def _configured(self, target: Target) -> Json:
        request = self._request
        data = request.with_history(request.data, target.history)
        key = request.codec.fields.plain_reasoning
        if key and target.history != "keep" and (target.history == "require" or key.encode() in request.body):
            draft = self._draft(target, data, 0)
            draft.take(MENDS["history"].apply(draft, [target.history]))
            data = draft.data
        for fields in target.fields:
            data = configured(data, fields)
        return data

    @cached_property
    def _betas(self) -> list[str]:
        headers, wanted = self._request.headers, self._request.codec.fields.beta_header
        return [beta.strip() for name, value in headers.items() if name.lower() == wanted for beta in value.split(",")]

    def _draft(self, target: Target, data: Json, now: float) -> Draft:
        scope = cache(lambda: scope_of(self._request, target))
        return Draft(data, self._request.codec, self._betas, lambda id: self._lessons.signature(scope(), id, now))

    def _adding(self, target: Target, before: PreparedRequest, changes: Changes, now: float) -> PreparedRequest | None:
        """Prepare the request with further changes, or give None if it would be the same."""
        new = {change: why for change, why in changes.items() if change not in before.changes}
        prepared = self._prepared(target, {**before.changes, **new}, now) if new else None
        return prepared if prepared and (prepared.data, prepared.headers) != (before.data, before.headers) else None

    def _prepared(self, target: Target, changes: Changes, now: float) -> PreparedRequest | None:
        """Make the changes, or give None if the result would lose something that none of its mends may lose."""
        values: dict[str, dict[Hashable, str]] = {}
        for change, why in changes.items():
            values.setdefault(change.mend, {})[change.value] = why
        codec, data = self._request.codec, self._configured(target)
        draft, mends = self._draft(target, data, now), []
        try:
            for name, remedy in MENDS.items():
                if name in values and draft.take(remedy.apply(draft, values[name])):
                    mends.append(Mend(name, remedy.what, [*values[name].values()][-1]))
            lost = losses(codec.read(data), codec.read(draft.data)) if mends else set()
        except RecursionError:  # nested too deeply to mend
            return None
        if lost.difference(*(MENDS[mend.name].loses for mend in mends)):
            return None
        headers = (
            {}
            if draft.betas == self._betas
            else {self._request.codec.fields.beta_header: ",".join(draft.betas) or None}
        )
        return PreparedRequest(draft.data, headers, tuple(mends), changes)


def _changes(mends: Iterable[MendName], refused: Draft, clues: list[Clue]) -> list[Change]:
    # Many clues are alike, and reading one may take a pass over the history.
    distinct = {tuple(clue.items()): clue for clue in clues}.values()
    return [Change(name, value) for name in mends for clue in distinct for value in MENDS[name].read(refused, clue)]
