"""Works out which of the ids in a stored reply the provider would not know as the client does."""

from collections.abc import Sequence

from streamward.config.plan import Plan
from streamward.turn.commands import Supersede
from streamward.turn.resume.stored import ResumedReplies
from streamward.turn.step import Outcome
from streamward.wire.request import Request
from streamward.wire.writer import Writer


def supersession(
    known: ResumedReplies, request: Request, plan: Plan, writer: Writer, whole: Outcome, history: Sequence[Outcome]
) -> Supersede | None:
    """`writer` has just ended the reply `whole`. What is found is also noted in `known`."""
    assert whole.decoder
    held_ids, items = whole.decoder.reader.state_ids, writer.shown_items()
    shown = writer.shown_id or whole.reply_id
    if shown == whole.reply_id and not whole.step.join:  # only what the proxy added, such as a lifted call
        items = [item for item in items if item.get("id") not in held_ids and item.get("type") != "reasoning"]
    resumed_replies = known.note(plan, shown, whole.reply_id, items, held_ids)
    unfinished = [one for one in history if one.reply_id == shown != whole.reply_id]
    path = request.deletion_path(shown) if unfinished else None
    return Supersede(resumed_replies, (unfinished or [whole])[0].step.target, path) if resumed_replies else None
