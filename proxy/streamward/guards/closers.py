"""Learns which targets write a closing think tag with no opening one, because their chat template has opened it."""

from collections.abc import Hashable

from streamward.config.plan import Target
from streamward.config.scope import identity_of, scope_of
from streamward.guards.guard import Context
from streamward.guards.markdown import Markdown
from streamward.table import Table
from streamward.wire.request import Request

# The tags of every family whose template opens the block end so.
_SIGN = "think>"
_BEFORE_A_CLOSER = tuple("\n.!?。！？")
_TABLE_BYTES, _LIFETIME = 4 << 20, 86_400.0


class BareClosers:
    """The closers that targets have sent bare. One caller's replies teach nothing about another's."""

    def __init__(self) -> None:
        self._closers: Table[bytes, str] = Table(_TABLE_BYTES, _LIFETIME)
        #: The targets that some caller has learnt of, which spares all others the digest of a scope.
        self._targets: Table[Hashable, bool] = Table(_TABLE_BYTES, _LIFETIME)

    def expected(self, request: Request, target: Target, now: float) -> str:
        """Return the closer that the reply to this request is expected to have, or ""."""
        if not self._targets.get(identity_of(target), now):
            return ""
        closer = self._closers.get(scope_of(request, target), now)
        return closer if closer and not (request.excludes_reasoning or _is_mentioned(request)) else ""

    def learn(self, context: Context, answer: str, now: float) -> None:
        """Learn from a whole answer, as the client gets it: either that a closer comes, or that it no longer does."""
        request, target = context.request, context.target
        if context.bare_closer and answer.strip() and not context.cut_by(0):
            if "think_tags" in context.repairs:
                self._note(request, target, context.bare_closer, now)
            else:  # the answer was held for nothing
                self._closers.discard(scope_of(request, target))
        if _SIGN not in answer or target.provider.parses_reasoning:
            return
        tags = (tag for tag in target.tags if tag.close.endswith(_SIGN) and answer.count(tag.close) == 1)
        if (tag := next(tags, None)) is None or tag.open in answer or _is_mentioned(request):
            return
        thought = answer.partition(tag.close)[0]
        if thought.strip() and thought.endswith(_BEFORE_A_CLOSER) and not Markdown(thought).open_fence:
            self._note(request, target, tag.close, now)

    def _note(self, request: Request, target: Target, closer: str, now: float) -> None:
        self._closers.put(scope_of(request, target), closer, now)
        self._targets.put(identity_of(target), True, now)


def _is_mentioned(request: Request) -> bool:
    """Whether the tag is a subject of the conversation. An earlier answer that leaked one does not make it so."""
    return any(_SIGN in text for role, text in request.spoken() if role != "assistant")
