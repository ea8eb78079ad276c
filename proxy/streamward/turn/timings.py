"""How long each target's healthy silences last, and so how long a silence must be before it is worth a race.

A silence is kept as a share of the default deadline of its request. So one record serves small and large prompts,
with and without reasoning, whose defaults differ.
"""

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from streamward.config.plan import Target
from streamward.config.scope import identity_of
from streamward.table import Table
from streamward.wire.request import Request

# The record looks back over so many replies, and a race begins at the silence that one in a hundred of them passed.
_WINDOW, _ONE_IN = 1000, 100
_FEWEST_REPLIES = 5
# With few replies on record, the longest silence among them is given this much more: twice as long at twenty.
_CAUTION = 20
# Two long silences within so few replies show that the target has become slower.
_RECENT = 30
_MARGIN = 1.25
_SILENCES_KEPT = 200
_RECORD_BYTES = 3 * _SILENCES_KEPT * 100
_LIFETIME = 86_400.0


@dataclass(slots=True)
class _Record:
    renewed: float
    replies: int = 0
    #: For each clock, the replies that had a notable silence: their numbers, and the silence as a share.
    silences: dict[str, deque[tuple[int, float]]] = field(default_factory=dict)
    #: Shares that a replayed capture was given, in place of any that could be worked out.
    given: dict[str, float] = field(default_factory=dict)


class Timings:
    """The silences of each target, apart for requests with and without tools, since a server may buffer a call."""

    def __init__(self) -> None:
        self._records: Table[Hashable, _Record] = Table(8 << 20, _LIFETIME)

    def note(self, target: Target, request: Request, shares: dict[str, float], now: float) -> None:
        """Count one reply. `shares` has the longest silence under each clock, where one was notable."""
        record = self._record(target, request, now, grows=bool(shares))
        record.replies += 1
        for clock, share in shares.items():
            kept = record.silences.setdefault(clock, deque(maxlen=_SILENCES_KEPT))
            if len(kept) == _SILENCES_KEPT:  # only the longest matter, so a slow target's short ones go first
                kept.remove(min(kept, key=lambda one: (one[0] > record.replies - _WINDOW, one[1])))
            kept.append((record.replies, share))

    def share(self, target: Target, request: Request, clock: str, now: float) -> float:
        """The share of the default deadline after which a silence is unusual. It is 1 for a target not yet seen."""
        record = self._records.get((identity_of(target), request.has_tools), now)
        if record is None or clock in record.given:
            return record.given[clock] if record else 1
        count, silences = min(record.replies, _WINDOW), record.silences.get(clock, ())
        rare = _nth_longest(silences, record.replies - _WINDOW, count // _ONE_IN)
        lately = _nth_longest(silences, record.replies - _RECENT, 1) * _MARGIN
        if rare > 1:  # the default has been too short for this target
            return max(rare * _MARGIN, lately)
        return max(min(rare * (1 + _CAUTION / count), 1) if count >= _FEWEST_REPLIES else 1, lately)

    def assume(self, target: Target, request: Request, clock: str, share: float) -> None:
        """Set what `share` returns, in order to replay a capture."""
        self._record(target, request, 0).given[clock] = share

    def _record(self, target: Target, request: Request, now: float, grows: bool = False) -> _Record:
        key = identity_of(target), request.has_tools
        record = self._records.get(key, now)
        if record is None or grows or now - record.renewed > _LIFETIME / 2:
            record = record or _Record(now)
            record.renewed, size = now, _RECORD_BYTES if grows or record.silences else 400
            self._records.put(key, record, now, size + len(target.model))
        return record


def _nth_longest(silences: Iterable[tuple[int, float]], after: int, skipped: int) -> float:
    """The longest share among the replies after a number, once `skipped` longer ones are left out."""
    longest = sorted((share for number, share in silences if number > after), reverse=True)
    return longest[skipped] if skipped < len(longest) else 0
