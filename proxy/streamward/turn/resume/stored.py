"""Replies that the provider stores, when another attempt than the first finished them.

The client keeps the ids that it saw first, since the SDKs raise if one changes in mid-stream. Those ids name half an
answer, or nothing. So later requests get the ids that hold all of it, and the half is deleted where the API allows.
"""

from collections.abc import Iterable, Sequence

from streamward.config.plan import Plan
from streamward.table import ENTRY_SIZE, Table
from streamward.turn.commands import Successor, Supersede
from streamward.turn.step import Outcome
from streamward.wire.failure import ErrorClass, Failure, Origin
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, dumps
from streamward.wire.request import Request, text_of
from streamward.wire.writer import Writer

__all__ = ["MOST_SUCCESSORS", "ResumedReplies", "Successor"]

MOST_SUCCESSORS = 100_000
_MOST_TEXT = 32 << 20
_CALLS_AND_TEXT = ("message", "function_call", "custom_tool_call")

_FORGOTTEN = Failure(
    "This request refers by id to part of an answer that streamward resumed, and whose text it no longer has. The "
    "provider holds only half of it. Send that message's content, or go on with `previous_response_id`.",
    ErrorClass.BAD_REQUEST,
    409,
    origin=Origin.PROXY,
    rule="resumed-item",
)


DROP, INLINE = "(drop)", "(inline)"


def server_of(plan: Plan) -> str:
    return plan.targets[0].endpoint.url.netloc


class ResumedReplies:
    """The ids can be saved and restored. The text of items is kept only in memory."""

    def __init__(self) -> None:
        self._holders: Table[tuple[str, str], str] = Table(MOST_SUCCESSORS * ENTRY_SIZE)
        self._items: Table[tuple[str, str], Json] = Table(_MOST_TEXT)

    def restore(self, resumed_replies: Iterable[Successor]) -> None:
        for server, shown, holder in resumed_replies:
            self._holders.put((server, shown), holder)

    def supersede(
        self, request: Request, plan: Plan, writer: Writer, whole: Outcome, history: Sequence[Outcome]
    ) -> Supersede | None:
        """Note the ids that the provider does not know as the client does, once `writer` has ended `whole`."""
        assert whole.decoder
        held_ids, items = whole.decoder.reader.state_ids, writer.shown_items()
        shown = writer.shown_id or whole.reply_id
        if shown == whole.reply_id and not whole.step.join:  # only what the proxy added, such as a lifted call
            items = [item for item in items if item.get("id") not in held_ids and item.get("type") != "reasoning"]
        resumed_replies = self._note(plan, shown, whole.reply_id, items, held_ids)
        unfinished = [one for one in history if one.reply_id == shown != whole.reply_id]
        path = request.deletion_path(shown) if unfinished else None
        return Supersede(resumed_replies, (unfinished or [whole])[0].step.target, path) if resumed_replies else None

    def _note(self, plan: Plan, shown: str, holder: str, items: list[Json], held_ids: list[str]) -> list[Successor]:
        """`items` are as the client has them. `held_ids` are those of the holder's own items."""
        server = server_of(plan)
        resumed_replies = [Successor(server, shown, holder)] if shown != holder else []
        for item in items:
            item_id, kind = as_str(item.get("id")), item.get("type")
            # A stored call needs the reasoning before it, and a stored message may lack the start of the client's.
            if item_id and (kind in _CALLS_AND_TEXT or (kind == "reasoning" and item_id not in held_ids)):
                resumed_replies.append(Successor(server, item_id, DROP if kind == "reasoning" else INLINE))
                self._items.put((server, item_id), item, size=len(dumps(item)))
        self.restore(resumed_replies)
        return resumed_replies

    def holder_of(self, server: str, shown: str) -> str | None:
        return self._holders.get((server, shown))

    def applied(self, request: Request, plan: Plan) -> Json | Failure:
        """The request's own `data` object, unless it names a reply that was resumed."""
        data, server = request.data, server_of(plan)
        if not self._holders:
            return data
        thread = as_dict(data.get("thread"))
        if holder := self._holders.get((server, as_str(thread.get("previous_message_id")))):
            data = data | {"thread": thread | {"previous_message_id": holder}}
        if holder := self._holders.get((server, as_str(data.get("previous_response_id")))):
            data = data | {"previous_response_id": holder}
        given = as_dicts(data.get("input"))
        fates = [self._holders.get((server, as_str(item.get("id")))) for item in given]
        if not any(fates):
            return data
        items = []
        for item, fate in zip(given, fates, strict=True):
            if fate == INLINE:
                is_reference = item.get("type", "item_reference") == "item_reference" and "role" not in item
                if (whole := self._items.get((server, item["id"])) if is_reference else item) is None:
                    return _FORGOTTEN
                items.append(_without_id(whole))
            elif fate != DROP:
                items.append(item)
        return data | {"input": items}


def _without_id(item: Json) -> Json:
    if item.get("type", "message") == "message":
        return {"role": "assistant", "content": text_of(item.get("content"))} | (
            {"phase": item["phase"]} if item.get("phase") else {}
        )
    return {key: value for key, value in item.items() if key != "id"}
