"""The little that one turn tells the next. All of it is bounded, and all of it is only a cache."""

from collections.abc import Hashable
from dataclasses import dataclass

from streamward.config.plan import Target
from streamward.config.settings import Retry
from streamward.mends.mender import Lessons
from streamward.turn.recent import Recent
from streamward.turn.resume.stored import ResumedReplies
from streamward.turn.routing import Routing

_REPEAT_WINDOW = 60.0
_RACE_BURST = 10.0
_RACES_PER_TURN = 0.1
# A silence that proved to be work is given this much more next time. Each quiet turn takes a little of it back.
_MARGIN, _DECAY = 1.25, 0.99


@dataclass(slots=True)
class Ailment:
    #: Failures in a row that were the target's own.
    strikes: int = 0
    skipped_until: float | None = None


class Health:
    """Which targets keep failing. Such a target goes to the back of the line, and now and then one turn tries it."""

    def __init__(self) -> None:
        self.ailing: Recent[tuple[str, str], Ailment] = Recent()

    def strike(self, target: Target, retry: Retry, now: float) -> None:
        ailment = self.ailing.get(target.key) or Ailment()
        ailment.strikes += 1
        if ailment.strikes >= retry.skip_after:
            ailment.skipped_until = now + retry.skip_for
        self.ailing.put(target.key, ailment)

    def acquit(self, target: Target) -> None:
        if self.ailing:
            self.ailing.pop(target.key, None)

    def trying(self, target: Target, retry: Retry, now: float) -> None:
        """Other turns go on skipping a target while one gives it its trial."""
        if self.ailing and self.is_down(target) and not self.is_skipped(target, now):
            self.ailing[target.key].skipped_until = now + retry.skip_for

    def is_down(self, target: Target) -> bool:
        ailment = self.ailing.get(target.key)
        return ailment is not None and ailment.skipped_until is not None

    def is_skipped(self, target: Target, now: float) -> bool:
        ailment = self.ailing.get(target.key)
        return ailment is not None and ailment.skipped_until is not None and now < ailment.skipped_until

    def in_order(self, targets: list[Target], now: float) -> list[Target]:
        return sorted(targets, key=lambda target: self.is_skipped(target, now)) if self.ailing else targets


class Races:
    """The budget for racing, and the silences that have turned out to be work."""

    def __init__(self) -> None:
        self._budget = _RACE_BURST
        self._learned: Recent[tuple[str, str], dict[str, float]] = Recent()

    def claim(self) -> bool:
        affordable = self._budget >= 1
        self._budget -= affordable
        return affordable

    def learned(self, target: Target, clock: str) -> float:
        return self._learned.get(target.key, {}).get(clock, 0)

    def was_work(self, target: Target, clock: str, seconds: float) -> None:
        self._learned.put(target.key, self._learned.get(target.key, {}) | {clock: seconds * _MARGIN})

    def turn_began(self, target: Target) -> None:
        if self._budget < _RACE_BURST:
            self._budget += _RACES_PER_TURN
        if self._learned and (clocks := self._learned.get(target.key)):
            for clock in clocks:
                clocks[clock] *= _DECAY


class Memory:
    """What all the turns of one process share."""

    def __init__(self) -> None:
        self.routing = Routing()
        self.health = Health()
        self.races = Races()
        self.lessons = Lessons()
        self.resumed_replies = ResumedReplies()
        #: Whether an upstream, model and dialect honour a prefill.
        self.proofs: Recent[tuple[str, str, str], bool] = Recent()
        #: Bytes that open attempts hold back.
        self.held = 0
        self._probed: Recent[tuple[str, str], float] = Recent()
        self._repeats_until: Recent[tuple[int, int], float] = Recent()

    def may_probe(self, target: Target, window: float, now: float) -> bool:
        return target.key not in self._probed or now - self._probed[target.key] >= window

    def note_probe(self, target: Target, now: float) -> None:
        self._probed.put(target.key, now)

    def note_failed(self, body: bytes, caller: Hashable, retry_at: float) -> None:
        self._repeats_until.put((hash(caller), hash(body)), retry_at + _REPEAT_WINDOW)

    def is_repeat(self, body: bytes, caller: Hashable, started: float) -> bool:
        return started < self._repeats_until.get((hash(caller), hash(body)), started)
