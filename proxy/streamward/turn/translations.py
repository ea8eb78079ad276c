"""The client's request in the API of each target, made only when that target is to be sent it."""

from collections.abc import Hashable
from dataclasses import replace

from streamward.config.plan import Plan, Target
from streamward.config.scope import caller_of
from streamward.mends.mender import Lessons, Mender
from streamward.table import Table
from streamward.wire.dialect import Dialect
from streamward.wire.dialects import DEFAULT
from streamward.wire.porting import Inexpressible
from streamward.wire.request import Request
from streamward.wire.translation.requests import Translation, translate

# A server may be upgraded, and to find that out costs one quick 404.
_MISSING_PATH_SECONDS = 600.0
_TABLE_BYTES = 1 << 20


class Translations:
    """Answers for one turn, and always alike, how a target is to be spoken to."""

    def __init__(self, dialect: Dialect, request: Request, plan: Plan, lessons: Lessons) -> None:
        self._dialect, self._request, self._plan, self._lessons = dialect, request, plan, lessons
        self._made: dict[tuple[str, str, Dialect], Translation | str] = {}
        self._menders: dict[Translation | None, Mender] = {}

    def of(self, target: Target) -> Translation | None:
        """Returns the translation for a target that has no `obstacle`. None if it speaks the client's API."""
        made = self._make(target)
        assert not isinstance(made, str)
        return made

    def obstacle(self, target: Target) -> str | None:
        """Says why the request cannot be put in the target's API, if it cannot."""
        made = self._make(target)
        return made if isinstance(made, str) else None

    def dialect_for(self, target: Target) -> Dialect:
        return translation.dialect if (translation := self.of(target)) else self._dialect

    def request_for(self, target: Target) -> Request:
        return translation.request if (translation := self.of(target)) else self._request

    def mender_for(self, target: Target) -> Mender:
        if (mender := self._menders.get(translation := self.of(target))) is None:
            request = translation.request if translation else self._request
            mender = self._menders[translation] = Mender(request, self._plan, self._lessons)
        return mender

    def _make(self, target: Target) -> Translation | str | None:
        if not target.apis or self._dialect in target.apis or self._plan.policy.mode == "observe":
            return None
        upstream, model, dialect = key = target.endpoint.pool, target.model, target.apis[0]
        if key not in self._made:
            try:
                self._made[key] = translate(self._request, self._dialect, dialect, upstream, model)
            except Inexpressible as what:
                api = dialect.name.title()
                self._made[key] = f"the request cannot be put in the {api} API, which `{upstream}` speaks, since {what}"
        return self._made[key]


def with_default_api(target: Target, is_guess: bool = True) -> Target:
    """Returns the target as one that speaks only the API which nearly every server has."""
    return replace(target, apis=(DEFAULT,), is_api_guessed=is_guess)


class MissingPaths:
    """Remembers the targets that lacked the path of a client's API, and then answered in the default one."""

    def __init__(self) -> None:
        self._table: Table[Hashable, bool] = Table(_TABLE_BYTES, _MISSING_PATH_SECONDS)

    def note(self, dialect: Dialect, request: Request, target: Target, now: float) -> None:
        self._table.put(_key(dialect, request, target), True, now, len(request.path))

    def applied(self, dialect: Dialect, request: Request, targets: list[Target], now: float) -> list[Target]:
        """Returns the targets, each with the API that it is known to need."""
        if self._table.is_unused:
            return targets
        lacking = [not one.apis and self._table.get(_key(dialect, request, one), now) for one in targets]
        return [
            with_default_api(one, is_guess=False) if lacks else one for one, lacks in zip(targets, lacking, strict=True)
        ]


def _key(dialect: Dialect, request: Request, target: Target) -> Hashable:
    """The key for a missing path. It leaves out the path's end, so that a token count finds what a turn has learnt."""
    base = request.path.partition("?")[0].partition(dialect.path)[0]
    return dialect.name, target.endpoint.url, base, target.model, caller_of(request)
