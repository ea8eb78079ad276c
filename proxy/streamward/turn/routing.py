"""Which of a route's targets may serve a request, and in which order.

The members of a pool are ranked by a hash of the conversation and the member's name. So every replica of the proxy
sends a conversation to the same member, with nothing shared, and a member that leaves takes only its own with it.
"""

import re
from collections.abc import Hashable, Iterable
from hashlib import blake2b
from itertools import groupby
from typing import NamedTuple

from streamward.config.plan import Plan, Target
from streamward.config.scope import caller_of, identity_of
from streamward.table import ENTRY_SIZE, Table
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.request import Request

_OWNERS_KEPT = 100_000
# As long as OpenAI keeps a stored response.
_OWNER_LIFETIME = 30 * 86_400
_LONGEST_COOLDOWN = 86_400
#: For a failure that names no wait of its own.
_COOLDOWNS = {ErrorClass.RATE_LIMIT: 5, ErrorClass.OVERLOADED: 2, ErrorClass.AUTH: 60, ErrorClass.BILLING: 60}
_COOLDOWN_WHEN_UNREACHABLE = 5
# More requests than this in a minute are not one conversation, but many that open alike.
_MOST_TURNS_A_MINUTE = 60
_OPENING_HASHED = 1 << 16
_ABOUT_STATE = re.compile(r"previous.response|encrypted|signature|\b(item|conversation|container|thread|file)\b")


class Cooldown(NamedTuple):
    until: float
    #: The provider asked for it, so the member is left alone even when the others fail.
    is_asked: bool


class Routing:
    """Remembers which upstream made which stored or signed state, and which members of pools are cooling down."""

    def __init__(self) -> None:
        self._owners: Table[int, str] = Table(_OWNERS_KEPT * ENTRY_SIZE, _OWNER_LIFETIME)
        self._cooldowns: Table[Hashable, Cooldown] = Table(4 << 20)
        #: How many turns had each opening, by the minute.
        self._turns: Table[tuple[bytes, float], int] = Table(8 << 20, lifetime=120)

    def targets_for(self, plan: Plan, request: Request, now: float) -> list[Target]:
        """The plan's targets. The upstream that made what the request refers to is the first, or the only one."""
        targets = list(plan.targets)
        if len(targets) == 1:
            return targets
        owner = None
        if references := list(filter(None, request.references())):
            is_pinned = _is_pinned(plan, request, references)
            # The newest signature shows who has the conversation now.
            name = self.home_of(references if is_pinned else references[:1], caller_of(request), now)
            owner = next((target for target in targets if target.endpoint.name == name), None)
            makers = [target for target in targets if _pool(target) == _pool(owner or targets[0])]
            others = [] if is_pinned else [one for one in targets if one not in makers]
            targets = makers + others
        if not any(target.endpoint.is_pooled for target in targets):
            return targets
        conversation, ordered = self._conversation(request, now), []
        for _, pool in groupby(targets, _pool):
            members = sorted(
                pool, key=lambda one: (self.is_cooling_down(one, now), one is not owner, _rank(conversation, one))
            )
            ordered += members[: plan.policy.retry.total]
        cooldowns = {one: found for one in ordered if (found := self._cooldowns.get(identity_of(one), now))}
        ready = [target for target in ordered if target not in cooldowns]
        cooling = sorted(cooldowns, key=cooldowns.__getitem__)
        return ready + [target for target in cooling if not cooldowns[target].is_asked] or cooling[:1]

    def targets_after(
        self, plan: Plan, request: Request, tried: Iterable[Target], failure: Failure, now: float
    ) -> list[Target]:
        """Further targets to try, if the last failure shows that the state in the request was made elsewhere."""
        if len(plan.targets) == 1 or not (references := list(filter(None, request.references()))):
            return []
        tried, owner = list(tried), self.home_of(references, caller_of(request), now)
        untried = [target for target in plan.targets if target not in tried]
        is_searching = len(set(map(_pool, tried))) > 1 and _is_pinned(plan, request, references)
        if not (is_searching or _does_not_know(failure, references)):
            return []
        if owner:
            return [target for target in untried if target.endpoint.name == owner]
        # Local servers such as Ollama ignore an id that they do not know, and would answer without the history.
        may_guess_local = plan.targets[0].is_local or not _is_pinned(plan, request, references)
        return [target for target in untried if may_guess_local or not target.is_local]

    def note_made(self, plan: Plan, request: Request, target: Target, state_ids: list[str], now: float) -> None:
        """Remember the ids that a spare or a member of a pool made, since only it may be able to read them."""
        endpoint = target.endpoint
        if target is plan.targets[0] and endpoint.takes_client_key and not endpoint.is_pooled:
            return
        caller = caller_of(request)
        for state_id in filter(None, state_ids):
            self._owners.put(hash((caller, state_id)), endpoint.name, now)

    def note_failure(self, target: Target, failure: Failure, now: float) -> None:
        """Let a member of a pool cool down after a failure, so that turns start on the other members."""
        endpoint = target.endpoint
        about_the_key = failure.kind in (ErrorClass.RATE_LIMIT, ErrorClass.AUTH, ErrorClass.BILLING)
        if not endpoint.is_pooled or (about_the_key and endpoint.needs_client_key):  # that is one caller's trouble
            return
        usual = _COOLDOWN_WHEN_UNREACHABLE if failure.origin is Origin.CONNECT else _COOLDOWNS.get(failure.kind, 0)
        cooldown = Cooldown(now + min(failure.retry_after or usual, _LONGEST_COOLDOWN), bool(failure.retry_after))
        if cooldown > (self._cooldowns.get(identity_of(target), now) or Cooldown(now, True)):
            self._cooldowns.put(identity_of(target), cooldown, now, lifetime=cooldown.until - now)

    def is_cooling_down(self, target: Target, now: float) -> bool:
        """Whether the next target should be tried before this one is tried again."""
        return self._cooldowns.get(identity_of(target), now) is not None

    def home_of(self, references: Iterable[str], caller: bytes, now: float) -> str | None:
        """The name of the spare or member that made any of these ids for this caller, if it is known."""
        return next(filter(None, (self._owners.get(hash((caller, one)), now) for one in references)), None)

    def _conversation(self, request: Request, now: float) -> bytes:
        """A key that stays the same from one turn of a conversation to the next."""
        opening = request.settings.cache_key or next((text for role, text in request.spoken() if role == "user"), "")
        key = blake2b(opening[-_OPENING_HASHED:].encode(errors="replace"), digest_size=8).digest()
        minute = now // 60
        self._turns.put((key, minute), turns := (self._turns.get((key, minute), now) or 0) + 1, now)
        is_crowded = max(turns, self._turns.get((key, minute - 1), now) or 0) > _MOST_TURNS_A_MINUTE
        return b"%b%d" % (key, turns) if is_crowded else key


def _is_pinned(plan: Plan, request: Request, references: list[str]) -> bool:
    """Whether only one upstream can serve the request. Signed reasoning does not pin it, if a mend may drop that."""
    return not (plan.policy.guards.mends and set(request.signatures()).issuperset(references))


def _pool(target: Target) -> tuple[str, str]:
    return target.endpoint.pool, target.model


def _rank(conversation: bytes, member: Target) -> bytes:
    return blake2b(conversation + member.endpoint.name.encode(), digest_size=8).digest()


def _does_not_know(failure: Failure, references: list[str]) -> bool:
    if failure.error is None or failure.http_status not in (400, 404, 422):
        return False
    said = " ".join([failure.wording(), *failure.codes()])
    return bool(_ABOUT_STATE.search(said)) or any(reference.lower() in said for reference in references)
