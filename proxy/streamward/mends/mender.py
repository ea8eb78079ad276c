"""What the core asks of this package: how to word a request for a target, and how to word it after a refusal.

A wording is always made afresh from the client's request and a set of steps. So a later turn, which takes the same
steps from memory, gets the same bytes.
"""

from collections.abc import Container, Hashable, Iterable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

from msgspec import Struct, field

from streamward.config.plan import Plan, Target
from streamward.config.refusal_rules import MendName
from streamward.mends.catalogue import HISTORY_MENDS, MENDS
from streamward.mends.clues import REFUSALS, Clue, matching, may_be_mended
from streamward.mends.draft import Draft
from streamward.mends.layouts import layout_of
from streamward.mends.lessons import Lessons, Step
from streamward.mends.parameters import TUNING
from streamward.mends.paths import configured, get
from streamward.mends.reasoning import REQUIRE_ALWAYS
from streamward.wire.failure import Failure
from streamward.wire.jsonio import Json
from streamward.wire.request import Request

__all__ = ["Lessons", "Mend", "Mender", "PreparedRequest"]

DEFECT, REMEMBERED = "defect", "remembered"
_BETA = "anthropic-beta"
_CERTAIN = {Step(name): DEFECT for name, remedy in MENDS.items() if remedy.certain}

#: Each with the reason for it.
Steps = Mapping[Step, str]


class Mend(NamedTuple):
    """One change, for marks, logs and metrics. No field quotes the request."""

    name: MendName
    #: What was changed.
    what: str
    #: The label of the rule that called for it, `defect` or `remembered`.
    why: str


class PreparedRequest(Struct, frozen=True):
    """The client's request as one target is to get it."""

    #: The request's own `data` object, if nothing differs.
    data: Json
    #: Request headers to replace, or to drop where the value is None. The names are in lower case.
    headers: Mapping[str, str | None] = field(default_factory=dict)
    mends: tuple[Mend, ...] = ()
    steps: Steps = field(default_factory=dict)


class Mender:
    """Words one turn's request."""

    def __init__(
        self, request: Request, plan: Plan, lessons: Lessons, caller: Hashable, headers: Mapping[str, str]
    ) -> None:
        """`headers` are the client's, with names in any letter case."""
        self._request, self._plan, self._lessons = request, plan, lessons
        self._caller, self._headers = caller, headers
        self._now = 0.0

    def first(self, target: Target, now: float) -> PreparedRequest:
        """For the first attempt on a target."""
        scope, self._now = self._scope(target), now
        if self._plan.policy.guards.mends and self._lessons.has(scope):
            steps = dict.fromkeys(self._lessons.recall(scope, self._settings, now), REMEMBERED)
            if steps and (prepared := self._worded(target, steps)):
                return prepared
        return PreparedRequest(self._configured(target))

    def after(self, target: Target, refused: PreparedRequest, failure: Failure) -> PreparedRequest | None:
        """What to send next, or None if no mend applies. To ask twice gives the same."""
        if not (self._plan.policy.guards.mends and may_be_mended(failure)):
            return None
        named, fallbacks = self._called_for(self._draft(target, refused.data), failure)
        if named and refused.mends:
            # The provider has moved on to another fault, so those mends worked. The next turn starts from them,
            # and a history with more faults than a turn has tries does not stay dead.
            self._learn(target, refused, self._now, but=named)
        is_refusal = failure.kind in REFUSALS and failure.http_status in (400, 422, 500)
        # A provider tells of one defect in a history at a time, and a turn has few tries. So those go together.
        # A refused setting is no reason to touch the history, and with it the prompt cache.
        alone = {} if is_refusal and any(step.mend in HISTORY_MENDS for step in named) else named
        tries = (alone, _CERTAIN | named if is_refusal else {}, *fallbacks)
        return next(filter(None, (self._adding(target, refused, steps) for steps in tries)), None)

    def answered(self, target: Target, prepared: PreparedRequest, signatures: Mapping[str, str], now: float) -> None:
        """The target answered `prepared`. `signatures` are the thought signatures of its tool calls, by call id."""
        if signatures and self._plan.policy.guards.mends:
            self._lessons.keep_signatures(self._scope(target), signatures)
        if prepared.mends:
            self._learn(target, prepared, now)

    def _called_for(self, refused: Draft, failure: Failure) -> tuple[dict[Step, str], list[Steps]]:
        """The steps that the rules name for a refusal, and those to try one by one if these change nothing."""
        named: dict[Step, str] = {}
        fallbacks: list[Steps] = []
        if failure.fix:
            named[Step("history", failure.fix)] = failure.rule
        if failure.fix == "require":  # providers differ on which turns need it
            fallbacks.append({Step("history", REQUIRE_ALWAYS): failure.rule})
        for rule, clues in matching(self._plan.rules.refusals, failure):
            named = dict.fromkeys(_steps(rule.mends, refused, clues), rule.name) | named
            fallbacks += [dict.fromkeys(_steps([name], refused, clues), rule.name) for name in rule.otherwise]
        return named, fallbacks

    def _learn(self, target: Target, prepared: PreparedRequest, now: float, but: Container[Step] = ()) -> None:
        used = {mend.name for mend in prepared.mends if MENDS[mend.name].lasting}
        new = [step for step, why in prepared.steps.items() if why != REMEMBERED and step not in but]
        if lasting := [step for step in new if step.mend in used]:
            self._lessons.learn(self._scope(target), self._settings, lasting, now)

    def _scope(self, target: Target) -> Hashable:
        return target.endpoint.url, target.model, self._caller

    @cached_property
    def _settings(self) -> int:
        """What a provider refuses often depends on these: a temperature, say, only while the model is thinking."""
        request = self._request
        values = [get(request.data, path) for path in (*TUNING, "store")]
        return hash((type(request), request.has_tools, request.streamed, repr(values)))

    def _configured(self, target: Target) -> Json:
        data = self._request.with_history(self._request.data, target.history)
        if target.history == "require" or (target.history != "keep" and b"reasoning_content" in self._request.body):
            draft = self._draft(target, data)
            draft.take(MENDS["history"].apply(draft, [target.history]))
            data = draft.data
        for fields in target.fields:
            data = configured(data, fields)
        return data

    @cached_property
    def _betas(self) -> list[str]:
        values = (value for name, value in self._headers.items() if name.lower() == _BETA)
        return [beta.strip() for value in values for beta in value.split(",")]

    def _draft(self, target: Target, data: Json) -> Draft:
        seen = partial(self._lessons.signature, self._scope(target))
        return Draft(data, layout_of(self._request), self._betas, seen)

    def _adding(self, target: Target, before: PreparedRequest, steps: Steps) -> PreparedRequest | None:
        """None, if these further steps change nothing."""
        new = {step: why for step, why in steps.items() if step not in before.steps}
        prepared = self._worded(target, {**before.steps, **new}) if new else None
        return prepared if prepared and (prepared.data, prepared.headers) != (before.data, before.headers) else None

    def _worded(self, target: Target, steps: Steps) -> PreparedRequest | None:
        values: dict[str, dict[Hashable, str]] = {}
        for step, why in steps.items():
            values.setdefault(step.mend, {})[step.value] = why
        draft, mends = self._draft(target, self._configured(target)), []
        for name, remedy in MENDS.items():
            if name in values:
                version = draft.version
                try:
                    draft.take(remedy.apply(draft, values[name]))
                except RecursionError:  # nested too deeply to mend
                    return None
                if draft.version != version:
                    mends.append(Mend(name, remedy.what, [*values[name].values()][-1]))
        headers = {} if draft.betas == self._betas else {_BETA: ",".join(draft.betas) or None}
        return PreparedRequest(draft.data, headers, tuple(mends), steps)


def _steps(mends: Iterable[MendName], refused: Draft, clues: list[Clue]) -> list[Step]:
    # Many clues are alike, and reading one may take a pass over the history.
    distinct = {tuple(clue.items()): clue for clue in clues}.values()
    return [Step(name, value) for name in mends for clue in distinct for value in MENDS[name].read(refused, clue)]
