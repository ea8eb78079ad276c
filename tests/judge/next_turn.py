"""After a stored reply, the client goes on by its ids. The provider must then see the whole answer, or refuse."""

from judge import markup
from judge.answers import Answer
from judge.client import require
from judge.prompts import text_of
from judge.provider import JSON
from judge.streams import stretches
from streamward.demo.script import Reply
from streamward.turn.memory import Memory

FOLLOW_UP = {"role": "user", "content": "Go on."}


def check(case, attempts, result, reading, simulate, memory):
    restarted, deleted = Memory(), []
    for command in result.simulator.superseded:
        restarted.resumed_replies.restore(command.resumed_replies)
        deleted.append(command.subpath or "")
    kept = [a for a in attempts if not any(path.endswith(f"reply_{a.number}") for path in deleted)]
    stored = {f"reply_{a.number}": a for a in kept}
    items = {
        f"msg_{a.number}" + "_more" * at: text if _is_whole(a, attempts) else "?"
        for a in kept
        for at, text in enumerate(stretches(a.speech.written[0].text, a.is_streamed and case.habits))
    }
    text = reading.choice().text.strip()
    refusal = Reply([case.dialect.error_body("invalid_request_error", "The test ends here.")], 400, JSON)
    for request in _requests(case, reading):
        for known, when in ((memory, "the next turn"), (restarted, "the next turn, after a restart,")):
            for received in simulate(refusal, request, known).requests[:1]:
                sent = received.json
                id = sent.get("previous_response_id") or sent.get("thread", {}).get("previous_message_id")
                earlier = (sent.get("input") or sent["messages"])[:-1]
                require(all("id" in i for i in earlier if _is_reference(i)), f"{when} has a reference with no id", sent)
                if (id and id not in stored) or any(_is_reference(i) and i["id"] not in items for i in earlier):
                    # The provider refuses that id. A server of another API has stored nothing to go on from.
                    is_lost = known is restarted or (id and any(a.dialect is not case.dialect for a in attempts))
                    require(is_lost, "the next turn names an id that the provider never gave")
                elif id:
                    require(_holds(stored[id], attempts, text), f"{when} goes on from half an answer")
                else:
                    _, *answer = (i for i in earlier if i.get("role") != "system")  # a translation may add one
                    seen = "".join(items[i["id"]] if _is_reference(i) else text_of(i) for i in answer)
                    require(_begins(Answer(seen), text), f"{when} refers to half an answer", seen)


def _requests(case, reading):
    request = case.request | {_history(case): [FOLLOW_UP]}
    if case.dialect.name == "messages":
        yield request | {"thread": {"type": "continue", "previous_message_id": reading.id}}
        return
    yield request | {"previous_response_id": reading.id}
    if reading.items and not case.is_bound:
        references = [{"type": "item_reference", "id": id} for id in reading.items]
        yield request | {"input": [*case.request["input"], *references, FOLLOW_UP]}


def _history(case):
    return "input" if case.dialect.name == "responses" else "messages"


def _is_reference(item):
    return item.get("type") == "item_reference"


def _is_whole(attempt, attempts):
    """The last attempt, or an earlier one that won a race or was kept."""
    is_finished = any(
        isinstance(step, bytes) and (b'"stop_reason":"' in step or b'"status":"completed","output"' in step)
        for step in attempt.steps or ()
    )
    return attempt is attempts[-1] or is_finished or attempt.fault == "bare end"


def _holds(attempt, attempts, text):
    truths = (attempt.speech.meant[0], *attempt.speech.also)
    return _is_whole(attempt, attempts) and any(_begins(truth, text) for truth in truths)


def _begins(answer, text):
    """Whether the provider's record of an answer has the client's text, which may have lost markup to calls."""
    readings = filter(None, (answer, markup.lifted(answer)))
    return any(markup.without_blank_lines(one.text).startswith(markup.without_blank_lines(text)) for one in readings)
