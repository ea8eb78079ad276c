"""Prepares a turn's request for a target, and prepares it anew after a refusal. This is all that the core calls.

A prepared request is always made afresh from the client's request and a set of changes. So a later turn, which takes
the same changes from memory, sends the same bytes.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import Struct, field, structs

from streamward.config.plan import Plan, Target
from streamward.config.refusal_rules import MendName
from streamward.config.scope import scope_of
from streamward.mends import clues, forms
from streamward.mends.catalogue import CERTAIN, HISTORY_MENDS, MENDS, apply_all, changes_for
from streamward.mends.draft import Draft, ReadOnce
from streamward.mends.lessons import Change, Lessons
from streamward.mends.parameters import configured, names_of_dropped
from streamward.mends.pointers import Pointing, pointed_at
from streamward.mends.reasoning import REQUIRE_ALWAYS
from streamward.wire.failure import Failure
from streamward.wire.fields import get
from streamward.wire.jsonio import Json
from streamward.wire.request import Request

__all__ = ["Lessons", "Mend", "Mender", "PreparedRequest"]

#: Further requests to one target, in one turn.
MOST_MENDS = 3
#: The reasons for a change, other than a rule.
DEFECT, POINTED, PLAIN, PLAINER, REMEMBERED = "defect", "pointed", "plain", "plainer", "remembered"
#: No real request has more at its top level, and the search takes time for each.
_MOST_FIELDS = 200
#: Other mends cost once, and to take them back would cost the prompt cache again.
_COST_EVERY_TURN = ("field", "history")
_CERTAIN = dict.fromkeys(CERTAIN, DEFECT)

#: Changes, each with the reason for it.
Changes = Mapping[Change, str]


class Mend(NamedTuple):
    """A change that was made, for marks, logs and metrics. No field quotes the request."""

    name: MendName
    #: What was changed.
    what: str
    #: The name of the rule that called for it, or one of the reasons above.
    why: str


class Search(Struct, frozen=True):
    """How far a turn has got in finding a request that one target takes."""

    tries: int = 0
    #: The gist of the error that the last try answers.
    error: int = 0
    #: What the last try added on a guess, which is taken out again if it does not help, and all the guesses so far.
    guess: frozenset[Change] = frozenset()
    guessed: frozenset[Change] = frozenset()
    #: The costly changes that were needed, if this request is taken. Others only came along with them.
    needed: frozenset[Change] = frozenset()


class PreparedRequest(Struct, frozen=True):
    """The client's request as one target is to get it."""

    #: The request's own `data` object, if nothing differs.
    data: Json
    #: Request headers to replace, or to drop where the value is None. The names are in lower case.
    headers: Mapping[str, str | None] = field(default_factory=dict)
    mends: tuple[Mend, ...] = ()
    changes: Changes = field(default_factory=dict)
    search: Search = Search()


class _Advice(NamedTuple):
    """What an error's words call for."""

    #: The changes that the rules name, and those that they offer to try in turn if these change nothing.
    named: Changes
    fallbacks: list[Changes]
    pointing: Pointing
    #: It is a refusal of the request's form, which may be mended even if its words give no lead.
    is_open: bool


class Mender:
    """Prepares one turn's request. Only `answered` and `refused` write lessons."""

    def __init__(self, request: Request, plan: Plan, lessons: Lessons) -> None:
        self._request, self._plan, self._lessons = request, plan, lessons

    def first(self, target: Target, now: float) -> PreparedRequest:
        """Prepare the first attempt on a target, with the mends that earlier turns needed there."""
        prepared = None
        if self._plan.policy.guards.mends and self._lessons.has_any(_name_of(target), now):
            known = [change for key in self._keys(target) for change in self._lessons.recall(key, now)]
            prepared = self._prepared(target, dict.fromkeys(known, REMEMBERED), now) if known else None
        prepared = prepared or PreparedRequest(self._configured(target))
        vars(self).pop("_read", None)  # most turns are not refused, and need not hold what was read while they stream
        return prepared

    def after(self, target: Target, refused: PreparedRequest, failure: Failure, now: float) -> PreparedRequest | None:
        """Prepare what to send after a refusal, or give None if no mend applies."""
        search = refused.search
        if not (self._plan.policy.guards.mends and clues.may_be_mended(failure)) or search.tries >= MOST_MENDS:
            return None
        advice, error = self._advice(self._draft(target, refused.data, now), failure), clues.gist_of(failure)
        # A guess goes if the error stays. One from a plainer form goes in any case, as it may have caused the new one.
        base = {
            change: why
            for change, why in refused.changes.items()
            if change not in search.guess or (error != search.error and (why == POINTED or advice.named))
        }
        search = structs.replace(search, tries=search.tries + 1, error=error, guess=frozenset())
        for changes in _leads(advice, search.guessed):
            if prepared := self._adding(target, refused, base, changes, now):
                guess = frozenset(change for change, why in changes.items() if why == POINTED and change not in base)
                search = structs.replace(search, guess=guess, guessed=search.guessed | guess)
                return structs.replace(prepared, search=search)
        if not advice.is_open or advice.pointing.is_final:
            return None
        lapsed = self._lessons.lapsed(self._keys(target)[1], now)
        if prepared := self._adding(target, refused, base, dict.fromkeys(lapsed, PLAINER), now):
            return structs.replace(prepared, search=structs.replace(search, needed=frozenset(lapsed)))
        return self._plainer(target, refused, base, search, failure, now)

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
        if prepared.mends and clues.may_be_mended(failure) and clues.gist_of(failure) != prepared.search.error:
            advice = self._advice(self._draft(target, prepared.data, now), failure)
            if called_for := {*advice.named, *(change for option in advice.pointing.options for change in option)}:
                self._learn(target, prepared, now, but=called_for)

    def _advice(self, refused: Draft, failure: Failure) -> _Advice:
        named: dict[Change, str] = {}
        fallbacks: list[Changes] = []
        is_open = clues.is_refusal(failure) and len(refused.data) <= _MOST_FIELDS
        if failure.fix:
            named[Change("history", failure.fix)] = failure.rule
        if failure.fix == "require":  # providers differ on which turns need it
            fallbacks.append({Change("history", REQUIRE_ALWAYS): failure.rule})
        for rule, found in clues.matching(self._plan.rules.refusals, failure):
            if rule.final:
                return _Advice({}, [], Pointing([]), is_open=False)
            named = dict.fromkeys(_changes(rule.mends, refused, found), rule.name) | named
            fallbacks += [dict.fromkeys(_changes([name], refused, found), rule.name) for name in rule.otherwise]
        pointing = Pointing([])
        with suppress(RecursionError):  # nested too deeply to search
            pointing = pointed_at(refused, failure) if is_open else pointing
        return _Advice(named, fallbacks, pointing, is_open)

    def _plainer(
        self, target: Target, refused: PreparedRequest, base: Changes, search: Search, failure: Failure, now: float
    ) -> PreparedRequest | None:
        """Prepare the next plainer form of the request."""
        draft = self._draft(target, self._configured(target), now)
        try:
            apply_all(draft, base)
            chosen = forms.next_forms(draft, search.guessed, MOST_MENDS - search.tries + 1, failure)
        except RecursionError:  # nested too deeply to mend
            return None
        changes = {one: PLAINER if form.tier else PLAIN for form in reversed(chosen) for one in form.changes}
        if not (prepared := self._adding(target, refused, base, changes, now)):
            return None
        needed = frozenset(one for form in chosen if form.tier == chosen[0].tier for one in form.changes)
        guess = needed if chosen[0].tier in forms.GUESSES else frozenset()
        search = structs.replace(search, guess=guess, guessed=search.guessed | guess, needed=needed)
        return structs.replace(prepared, search=search)

    def _learn(self, target: Target, prepared: PreparedRequest, now: float, but: Collection[Change] = ()) -> None:
        """Keep the changes that were needed. A plainer form is no proof of a fault, so it is for one conversation."""
        used = {mend.name for mend in prepared.mends}
        lessons: defaultdict[str, list[Change]] = defaultdict(list)
        for change, why in prepared.changes.items():
            came_along = why == PLAINER and change not in prepared.search.needed
            if change.mend in used and why != REMEMBERED and not came_along and change not in but:
                lessons["conversation" if why in (PLAIN, PLAINER) else MENDS[change.mend].lasts_for].append(change)
        guesses = {one for one, why in prepared.changes.items() if why == PLAINER and one.mend in _COST_EVERY_TURN}
        for scope, key in zip(("caller", "conversation"), self._keys(target), strict=True):
            if lessons[scope]:
                self._lessons.learn(_name_of(target), key, lessons[scope], now, guesses)

    def _keys(self, target: Target) -> tuple[Hashable, Hashable]:
        """Name all that a caller's lessons depend on, and the same for those of one conversation.

        A temperature, say, may be refused only while the model is thinking.
        """
        request, codec = self._request, self._request.codec
        seed = codec.setting_paths.get("seed", ())  # it may differ in every request
        tuning = [
            get(request.data, path) for path in (*codec.fields.sampling, *codec.fields.effort) if path not in seed
        ]
        must_call = codec.read_tool_choice(request.data).mode == "required"
        settings = request.has_tools, must_call, request.streamed, request.settings.store, repr(tuning)
        opening = next((text for role, text in request.spoken() if role == "user"), "")
        key = scope_of(request, target), hash(settings)
        return key, (key, hash(opening))

    def _configured(self, target: Target) -> Json:
        request = self._request
        data = request.with_history(request.data, target.history)
        key = request.codec.fields.plain_reasoning
        if key and target.history != "keep" and (target.history == "require" or key.encode() in request.body):
            draft = self._draft(target, data, 0)
            apply_all(draft, [Change("history", target.history)])
            data = draft.data
        for fields in target.fields:
            data = configured(data, fields)
        return data

    @cached_property
    def _read(self) -> ReadOnce:
        return ReadOnce(self._request.codec)

    @cached_property
    def _betas(self) -> list[str]:
        headers, wanted = self._request.headers, self._request.codec.fields.beta_header
        return [beta.strip() for name, value in headers.items() if name.lower() == wanted for beta in value.split(",")]

    def _draft(self, target: Target, data: Json, now: float) -> Draft:
        scope = cache(lambda: scope_of(self._request, target))
        return Draft(self._request, data, self._read, self._betas, lambda id: self._lessons.signature(scope(), id, now))

    def _adding(
        self, target: Target, refused: PreparedRequest, base: Changes, changes: Changes, now: float
    ) -> PreparedRequest | None:
        """Prepare the request with further changes, or give None if they change nothing."""
        new = {change: why for change, why in changes.items() if change not in base}
        if not (new and (prepared := self._prepared(target, {**base, **new}, now))):
            return None
        before = refused if len(base) == len(refused.changes) else self._prepared(target, base, now) or refused
        is_new = all((prepared.data, prepared.headers) != (one.data, one.headers) for one in (before, refused))
        return prepared if is_new else None

    def _prepared(self, target: Target, changes: Changes, now: float) -> PreparedRequest | None:
        """Make the changes, or give None if the result would lose something that none of its mends may lose."""
        codec, draft = self._request.codec, self._draft(target, self._configured(target), now)
        asked = draft.data
        try:
            made = apply_all(draft, changes)
            lost = self._read.losses(asked, draft.data) if made else set()
        except RecursionError:  # nested too deeply to mend
            return None
        if lost.difference(*(MENDS[name].loses for name in made)):
            return None
        reasons = {change.mend: why for change, why in changes.items()}
        words = {name: MENDS[name].what for name in made}
        if "field" in made and (dropped := names_of_dropped(asked, draft.data, codec.fields)):
            words["field"] += f" ({', '.join(dropped)})"
        mends = tuple(Mend(name, what, reasons[name]) for name, what in words.items())
        headers = {} if draft.betas == self._betas else {codec.fields.beta_header: ",".join(draft.betas) or None}
        return PreparedRequest(draft.data, headers, mends, changes)


def _name_of(target: Target) -> Hashable:
    return target.endpoint.url, target.model


def _leads(advice: _Advice, guessed: Collection[Change]) -> Iterator[Changes]:
    """Yield the sets of changes that an error gives a reason to try, the surest first."""
    certain = _CERTAIN if advice.is_open else {}
    pointed = (dict.fromkeys(option, POINTED) for option in advice.pointing.options if not set(option) <= {*guessed})
    for changes in (advice.named, *advice.fallbacks, *pointed):
        # A provider tells of one defect in a history at a time, and a turn has few tries. So those go together.
        # A refused setting is no reason to touch the history, and with it the prompt cache.
        yield {**changes, **certain, **advice.named} if any(one.mend in HISTORY_MENDS for one in changes) else changes
    if not advice.pointing.is_final:
        yield certain


def _changes(mends: Iterable[MendName], refused: Draft, found: list[clues.Clue]) -> list[Change]:
    # Many clues are alike, and reading one may take a pass over the history.
    distinct = {tuple(clue.items()): clue for clue in found}.values()
    return [change for name in mends for clue in distinct for change in changes_for(name, refused, clue)]
