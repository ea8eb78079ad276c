"""Which of a route's targets may serve a request, and in which order.

The members of a pool are ranked by a hash of the conversation and the member's name. So every replica of the proxy
sends a conversation to the same member, with nothing shared, and a member that leaves takes only its own with it.
"""

import re
from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b
from itertools import groupby
from typing import NamedTuple

from streamward.config.plan import Plan, Target
from streamward.turn.recent import Recent
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.jsonio import as_str
from streamward.wire.request import Request

_HOMES_KEPT = 100_000
_LONGEST_COOLDOWN = 86_400
#: For a failure that names no wait of its own.
_RESTS = {ErrorClass.RATE_LIMIT: 5, ErrorClass.OVERLOADED: 2, ErrorClass.AUTH: 60, ErrorClass.BILLING: 60}
_REST_WHEN_UNREACHABLE = 5
# More requests than this in a minute are not one conversation, but many that open alike.
_MOST_TURNS_A_MINUTE = 60
_OPENING_HASHED = 1 << 16
_ABOUT_STATE = re.compile(r"previous.response|encrypted|signature|\b(item|conversation|container|thread|file)\b")


class Cooldown(NamedTuple):
    until: float
    #: The provider asked for it, so the member is left alone even when the others fail.
    is_asked: bool


class Routing:
    """Remembers, in bounded memory, which upstream made which stored or signed state, and which members rest."""

    def __init__(self) -> None:
        self._owners: Recent[int, str] = Recent(_HOMES_KEPT)
        self._cooldowns: Recent[tuple[str, str], Cooldown] = Recent()
        self._turns: Counter[bytes] = Counter()
        self._crowded: set[bytes] = set()
        self._minute = 0.0

    def targets_for(self, plan: Plan, request: Request, now: float) -> list[Target]:
        """The plan's targets. The upstream that made what the request refers to is the first, or the only one."""
        targets = list(plan.targets)
        if len(targets) == 1:
            return targets
        owner = None
        if references := list(filter(None, request.references())):
            is_pinned = _is_pinned(plan, request, references)
            # The newest signature shows who has the conversation now.
            name = self.home_of(references if is_pinned else references[:1])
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
        awake = [target for target in ordered if not self.is_cooling_down(target, now)]
        cooling = sorted(
            (target for target in ordered if target not in awake), key=lambda one: self._cooldowns[one.key]
        )
        return awake + [target for target in cooling if not self._cooldowns[target.key].is_asked] or cooling[:1]

    def targets_after(
        self, plan: Plan, request: Request, tried: Iterable[Target], failure: Failure, now: float
    ) -> list[Target]:
        """Further targets to try, if the last failure shows that the state in the request was made elsewhere."""
        if len(plan.targets) == 1 or not (references := list(filter(None, request.references()))):
            return []
        tried, owner = list(tried), self.home_of(references)
        untried = [target for target in plan.targets if target not in tried]
        is_searching = len(set(map(_pool, tried))) > 1 and _is_pinned(plan, request, references)
        if not (is_searching or _does_not_know(failure, references)):
            return []
        if owner:
            return [target for target in untried if target.endpoint.name == owner]
        # Local servers such as Ollama ignore an id that they do not know, and would answer without the history.
        may_guess_local = plan.targets[0].is_local or not _is_pinned(plan, request, references)
        return [target for target in untried if may_guess_local or not target.is_local]

    def note_made(self, plan: Plan, target: Target, state_ids: list[str]) -> None:
        """What a spare or a member of a pool made, only it may be able to read, so later requests go there."""
        endpoint = target.endpoint
        if target is plan.targets[0] and endpoint.takes_client_key and not endpoint.is_pooled:
            return
        for key in map(hash, filter(None, state_ids)):
            self._owners.put(key, endpoint.name)

    def note_failure(self, target: Target, failure: Failure, now: float) -> None:
        """Told of every failed attempt."""
        endpoint = target.endpoint
        about_the_key = failure.kind in (ErrorClass.RATE_LIMIT, ErrorClass.AUTH, ErrorClass.BILLING)
        if not endpoint.is_pooled or (about_the_key and endpoint.needs_client_key):  # that is one caller's trouble
            return
        usual = _REST_WHEN_UNREACHABLE if failure.origin is Origin.CONNECT else _RESTS.get(failure.kind, 0)
        rest = Cooldown(now + min(failure.retry_after or usual, _LONGEST_COOLDOWN), bool(failure.retry_after))
        if rest.until > now:
            self._cooldowns.put(target.key, max(rest, self._cooldowns.get(target.key, rest)))

    def is_cooling_down(self, target: Target, now: float) -> bool:
        """Whether the next target should be tried before this one is tried again."""
        rest = self._cooldowns.get(target.key)
        return rest is not None and now < rest.until

    def home_of(self, references: Iterable[str]) -> str | None:
        """The spare or member that made any of these."""
        owners = self._owners
        return next((owners[key] for key in map(hash, references) if key in owners), None) if owners else None

    def _conversation(self, request: Request, now: float) -> bytes:
        """What stays the same from one turn of a conversation to the next."""
        opening = as_str(request.data.get("prompt_cache_key")) or next(
            (text for role, text in request.spoken() if role == "user"), ""
        )
        key = blake2b(opening[-_OPENING_HASHED:].encode(errors="replace"), digest_size=8).digest()
        if now // 60 != self._minute:
            self._crowded = {seen for seen, turns in self._turns.items() if turns > _MOST_TURNS_A_MINUTE}
            self._minute, self._turns = now // 60, Counter()
        self._turns[key] = turns = self._turns[key] + 1
        return b"%b%d" % (key, turns) if turns > _MOST_TURNS_A_MINUTE or key in self._crowded else key


def _is_pinned(plan: Plan, request: Request, references: list[str]) -> bool:
    """Another upstream cannot serve it. Signed reasoning does not pin it, if a mend may drop that."""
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
