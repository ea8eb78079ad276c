"""Looks after a reply that the provider stores, when another attempt than the first has finished it.

The client keeps the ids that it saw first, since the SDKs raise if one changes in mid-stream. Those ids name half an
answer, or nothing. So that caller's later requests get what holds all of it, and the half is deleted where the API
allows. Another caller who sends the same ids gets whatever the provider answers.
"""

from collections.abc import Iterable, Sequence

from streamward.config.plan import Plan
from streamward.config.scope import caller_of
from streamward.table import ENTRY_SIZE, Table
from streamward.turn.commands import Successor, Supersede
from streamward.turn.step import Outcome
from streamward.wire.conversation import Content, Reasoning, TextContent, ToolCall
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.jsonio import Json, dumps
from streamward.wire.request import Request
from streamward.wire.writer import Writer

MOST_SUCCESSORS = 100_000
#: What happens to an item that a later request names: it is left out, or sent whole and without its id.
DROP, INLINE = "(drop)", "(inline)"
#: Reasoning that is sound, but whose id the provider would refuse without the id of the item after it.
UNLINK = "(unlink)"

_MOST_TEXT = 32 << 20
_ID_BYTES = 200
# As long as OpenAI keeps a response.
_LIFETIME = 30 * 86_400.0
_FORGOTTEN = Failure(
    "This request refers by id to part of an answer that streamward resumed, and whose text it no longer has. The "
    "provider holds only half of it. Send that message's content, or go on with `previous_response_id`.",
    ErrorClass.BAD_REQUEST,
    409,
    origin=Origin.PROXY,
    rule="resumed-item",
)

#: The `owner` of a `Successor`, and an id.
_Key = tuple[str, str]


class _Forgotten(Exception):
    """A request refers to an item whose text is no longer kept."""


class ResumedReplies:
    """Maps the ids that clients have to what stands for them. The ids can be saved; text is kept only in memory."""

    def __init__(self) -> None:
        self._successors: Table[_Key, str] = Table(MOST_SUCCESSORS * (ENTRY_SIZE + _ID_BYTES), _LIFETIME)
        self._items: Table[_Key, Content] = Table(_MOST_TEXT, _LIFETIME)
        #: The ids of each reply's items, to be forgotten when the reply is deleted.
        self._item_ids: Table[_Key, list[str]] = Table(_MOST_TEXT, _LIFETIME)
        self._is_used = False

    def restore(self, successors: Iterable[Successor], now: float = 0) -> None:
        for owner, shown, holder in successors:
            self._successors.put((owner, shown), holder, now, size=len(shown) + len(holder))
            self._is_used = True

    def supersede(
        self, request: Request, plan: Plan, writer: Writer, whole: Outcome, history: Sequence[Outcome], now: float
    ) -> Supersede | None:
        """Note the ids that the provider does not know as the client does, once `writer` has ended `whole`."""
        assert whole.decoder
        owner = _owner(_server_of(plan), caller_of(request))
        shown, items = writer.shown_id or whole.reply_id, writer.shown_items()
        is_as_stored = shown == whole.reply_id and not whole.step.join
        fates = _fates_of(items, whole.decoder.reader.state_ids, is_as_stored)
        for item in items:
            if fates.get(item.item_id) == INLINE:
                self._items.put((owner, item.item_id), item, now, size=len(dumps(item.source)))
        if fates:
            self._item_ids.put((owner, shown), list(fates), now, size=len(fates) * _ID_BYTES)
        holders = {shown: whole.reply_id} if shown != whole.reply_id else {}
        successors = [Successor(owner, named, holder) for named, holder in (holders | fates).items()]
        self.restore(successors, now)
        unfinished = [one for one in history if one.reply_id == shown != whole.reply_id]
        path = request.deletion_path(shown) if unfinished else None
        return Supersede(successors, (unfinished or [whole])[0].step.target, path) if successors else None

    def delete(self, server: str, caller: bytes, shown: str, now: float) -> str | None:
        """Forget the items of a reply that its caller deletes. Return the id of the reply that holds it, if another."""
        owner = _owner(server, caller)
        for item_id in self._item_ids.get((owner, shown), now) or ():
            self._items.discard((owner, item_id))
            self._successors.discard((owner, item_id))
        return self._successor_of(owner, shown, now)

    def applied(self, request: Request, plan: Plan, now: float) -> Json | Failure:
        """Return the body to send: the request's own `data` object, unless it names a reply that was resumed."""
        if not self._is_used:
            return request.data
        previous = request.settings.previous_reply or ""
        if not (named := [*filter(None, (previous, *request.item_ids()))]):
            return request.data
        owner, data = _owner(_server_of(plan), caller_of(request)), request.data
        fates = {one: fate for one in named if (fate := self._successor_of(owner, one, now))}

        def followed(piece: Content) -> Content | None:
            if (fate := fates.get(piece.item_id)) is None:
                return piece
            if fate != INLINE:
                is_usable = fate == UNLINK and isinstance(piece, Reasoning) and piece.signature
                return request.unstored(piece) if is_usable else None
            kept = self._items.get((owner, piece.item_id), now)
            if kept is None and request.only_names(piece):
                raise _Forgotten
            return request.unstored(kept if kept and request.only_names(piece) else piece)

        if fates.keys() - {previous}:
            try:
                data = request.codec.write(request.conversation.map_content(followed))
            except _Forgotten:
                return _FORGOTTEN
        return request.codec.with_settings(data, previous_reply=fates[previous]) if previous in fates else data

    def _successor_of(self, owner: str, shown: str, now: float) -> str | None:
        server = owner.partition(" ")[0]  # release 0.2.0 saved its ids with no caller
        return self._successors.get((owner, shown), now) or self._successors.get((server, shown), now)


def _fates_of(items: Sequence[Content], held_ids: Sequence[str], is_as_stored: bool) -> dict[str, str]:
    """Choose, by id, what happens to the items that cannot be named as they are. `held_ids` are the provider's own.

    Unless the reply `is_as_stored`, a stored message may lack the start of the client's. The provider takes the ids
    of reasoning and of the item after it together or not at all.
    """
    fates: dict[str, str] = {}
    follower_keeps_its_id = True
    for item in reversed(items):
        is_held = item.item_id in held_ids
        if not isinstance(item, Reasoning):
            is_said = isinstance(item, TextContent | ToolCall)
            follower_keeps_its_id = not is_said or (is_held and is_as_stored)
            fate = None if follower_keeps_its_id else INLINE
        elif is_held:
            fate = None if follower_keeps_its_id else UNLINK
        else:
            fate = None if is_as_stored else DROP
        if fate and item.item_id:
            fates[item.item_id] = fate
    return fates


def _owner(server: str, caller: bytes) -> str:
    return f"{server} {caller.hex()}"


def _server_of(plan: Plan) -> str:
    return plan.targets[0].endpoint.url.netloc
