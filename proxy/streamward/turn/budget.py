"""What the whole process may spend on attempts that could turn out to be needless."""

from streamward.config.settings import Limits

_RACE_BURST = 10.0
_RACES_PER_TURN = 0.1


class Budget:
    """Two allowances, each a burst that healthy traffic refills: one of wasted tokens, and one of races.

    The second keeps races from doubling the load on a provider that is slow because it is overloaded.
    """

    #: Wasted tokens that the share of all tokens has not yet paid for.
    _debt = 0.0
    _races = _RACE_BURST

    def remaining(self, limits: Limits) -> int:
        """How many more tokens may be wasted now."""
        return max(limits.wasted_tokens - round(self._debt), 0)

    def is_spent(self, limits: Limits) -> bool:
        return not self.remaining(limits)

    @property
    def has_a_race(self) -> bool:
        return self._races >= 1

    def turn_began(self) -> None:
        if self._races < _RACE_BURST:
            self._races += _RACES_PER_TURN

    def race_began(self) -> None:
        self._races -= 1

    def turn_ended(self, tokens: int, wasted: int, limits: Limits) -> None:
        """Charge a turn's `wasted` tokens, and credit a share of `tokens`: all that its attempts read and wrote."""
        self._debt = max(self._debt + wasted - limits.wasted_share * tokens, 0)
