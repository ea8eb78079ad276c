"""The mends that earlier turns needed. This is a cache: a lesson that is lost costs one more refusal."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import NamedTuple

from streamward.config.refusal_rules import MendName
from streamward.table import Table

#: It runs from when a lesson was learnt and not from its last use, so that a provider which has changed is asked again.
LIFETIME = 3600.0
#: A request may have been taken by chance. So a costly guess is applied only this long, unless it is needed again.
ON_TRIAL = 300.0
#: A history comes back with its calls long after they were made.
_SIGNATURE_LIFETIME = 86_400.0
_TABLE_BYTES = 16 << 20
_MOST_FOR_ONE_KEY, _CHANGE_BYTES = 1024, 300


class Change(NamedTuple):
    """A mend, with what it needs to know, such as the field to drop."""

    mend: MendName
    value: Hashable = None


class _Times(NamedTuple):
    applied_until: float
    kept_until: float


class Lessons:
    """Keeps changes under keys that name all that they depend on, and the thought signatures of recent calls."""

    def __init__(self) -> None:
        self._targets: Table[Hashable, bool] = Table(_TABLE_BYTES // 16, LIFETIME)
        self._changes: Table[Hashable, dict[Change, _Times]] = Table(_TABLE_BYTES, LIFETIME)
        self._signatures: Table[tuple[Hashable, int], str] = Table(_TABLE_BYTES, _SIGNATURE_LIFETIME)

    def has_any(self, target: Hashable, now: float) -> bool:
        """Whether a target has taught anything. This spares healthy turns the making of a key."""
        return bool(self._targets.get(hash(target), now))

    def recall(self, key: Hashable, now: float) -> list[Change]:
        return [change for change, times in self._known(key, now).items() if now < times.applied_until]

    def lapsed(self, key: Hashable, now: float) -> list[Change]:
        """Return the guesses whose trial is over, and which have not been needed since."""
        return [change for change, times in self._known(key, now).items() if now >= times.applied_until]

    def learn(
        self, target: Hashable, key: Hashable, changes: Iterable[Change], now: float, guesses: Collection[Change] = ()
    ) -> None:
        """Keep changes. Those among `guesses` are on trial, the first time."""
        old, end = self._known(key, now), now + LIFETIME
        new = {one: _Times(now + ON_TRIAL if one in guesses and one not in old else end, end) for one in changes}
        kept = [(change, times) for change, times in old.items() if change not in new]
        known = dict([*kept, *new.items()][-_MOST_FOR_ONE_KEY:])
        self._changes.put(key, known, now, sum(_CHANGE_BYTES + len(str(change.value)) for change in known))
        self._targets.put(hash(target), True, now)

    def _known(self, key: Hashable, now: float) -> dict[Change, _Times]:
        return {one: times for one, times in (self._changes.get(key, now) or {}).items() if now < times.kept_until}

    def signature(self, scope: Hashable, call_id: str, now: float) -> str:
        return self._signatures.get((scope, hash(call_id)), now) or ""

    def keep_signatures(self, scope: Hashable, signatures: Mapping[str, str], now: float) -> None:
        for call_id, signature in signatures.items():
            key = scope, hash(call_id)
            # If two calls have one id, nobody can tell whose signature this is.
            kept = signature if self._signatures.get(key, now) is None else ""
            self._signatures.put(key, kept, now, len(kept))
