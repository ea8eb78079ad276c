"""A guard asks the model about its reply, and the client sees none of that. In simulated time."""

from dataclasses import replace

import pytest

from streamward.demo.script import HANG, RESET, ChatScript, body, error, stream
from streamward.guards import lineup
from streamward.guards.guard import Guard
from streamward.turn.memory import Memory
from streamward.turn.step import answer_in
from streamward.wire.chat import CHAT
from streamward.wire.messages import MESSAGES
from streamward.wire.parts import Text
from streamward.wire.responses import RESPONSES
from support.simulation import HOSTED, ask, chat, config_of, simulate
from support.tellers import TELLERS, Said

WORDS = "Did you mean it? Say one word."
other = ChatScript("question")


class Doubter(Guard):
    """Holds the reply from `ACT` on, and adds `!` if the model confirms it."""

    name = "doubter"

    def take(self, frame, out):
        (self.held if self.held or "ACT" in answer_in([frame]) else out).append(frame)

    def question(self):
        return WORDS if self.held else None

    def close(self, whole, out):
        if self.is_confirmed:
            self.held[0].edit([Text("ACT!") if isinstance(part, Text) else part for part in self.held[0].parts])
        self.release(out)


@pytest.fixture(autouse=True)
def doubter(monkeypatch):
    def guards_for(context, *others, **options):
        return [Doubter(context), *lineup.guards_for(context, *others, **options)]

    monkeypatch.setattr("streamward.turn.attempt.guards_for", guards_for)


REPLY = stream(chat.opening(), chat.text("Here it is: "), chat.chunk({"content": "ACT"}), chat.ending())
UNCHANGED = b"".join(REPLY.steps)


@pytest.mark.parametrize("said", ["YES", "Yes.", " **yes**\n", "<think>NO, wait.</think>YES", "Hm.</think>\nYES"])
def test_a_plain_yes_confirms(said):
    result = simulate(REPLY, other.answer(said))
    assert result.text == "Here it is: ACT!"
    added = [{"role": "assistant", "content": "Here it is: ACT"}, {"role": "user", "content": WORDS}]
    assert result.requests[1].json == ask(messages=[*ask()["messages"], *added], temperature=0)


@pytest.mark.parametrize(
    "answer",
    [
        *map(other.answer, ("NO", "YES or NO", "Yes, but only as an example.", "<think>YES</think>", "")),
        stream(other.opening(), other.text("YES"), other.ending("length")),
        stream(other.opening(), other.text("YES"), other.call("run", "{}"), other.ending("tool_calls")),
        stream(other.opening(), other.text("YES"), RESET),
        error(503, "Overloaded"),
        None,
    ],
)
def test_anything_else_leaves_the_reply_as_it_came(answer):
    result = simulate(REPLY, answer, upstreams={"main": HOSTED, "spare": "https://spare.example/v1"})
    assert (result.wire, result.upstreams, result.turn.report.outcome) == (UNCHANGED, ["main", "main"], "clean")


def test_a_long_answer_is_not_read_to_its_end():
    result = simulate(REPLY, stream(other.opening(), other.text("Well, let me see. " * 40), HANG))
    assert (result.wire, result.now) == (UNCHANGED, 0)


def test_a_silent_question_times_out_under_heartbeats_with_no_race_and_no_blame():
    memory, config = Memory(), config_of(race=1, retry={"skip_after": 1})
    result = simulate(REPLY, stream(other.opening(), HANG), memory=memory, config=config)
    assert (result.text, result.finishes, len(result.requests), result.now) == ("Here it is: ACT", ["stop"], 2, 20)
    assert any(0 < at < 20 for at, _ in result.writes) and b"question" not in result.wire
    assert not memory.health.is_skipped(config.plan("m").targets[0], 20)


def test_a_provider_that_refuses_the_temperature_is_asked_without_it():
    result = simulate(REPLY, error(400, "Only the default temperature is supported."), other.answer("YES"))
    assert [one.json.get("temperature") for one in result.requests] == [None, 0, None]
    assert result.text == "Here it is: ACT!"
    assert len(simulate(REPLY, error(400, "No.")).requests) == 3


@pytest.mark.parametrize("setting", [{"retry": {"total": 1}}, {"mode": "observe"}])
def test_no_question_is_asked_where_no_request_is_allowed(setting):
    result = simulate(REPLY, other.answer("YES"), **setting)
    assert (result.wire, len(result.requests)) == (UNCHANGED, 1)
    assert result.turn.report.would_try == ["question"] * ("mode" in setting)


def test_a_reply_that_is_not_streamed_is_asked_about_too():
    replies = body(chat.completion("ACT")), body(other.completion("YES"))
    assert simulate(*replies, request=ask(stream=False)).text == "ACT!"


def test_the_question_is_closed_when_the_client_leaves():
    result = simulate(REPLY, stream(HANG), leaves_at=5)
    assert [(one.purpose, one.dropped) for one in result.turn.report.attempts] == [("first", 5), ("question", 5)]


@pytest.mark.parametrize("dialect", [CHAT, MESSAGES, RESPONSES], ids=lambda dialect: dialect.name)
def test_a_slow_question_is_not_stored_and_never_shows_in_any_dialect(dialect):
    teller, history = TELLERS[dialect.name], "input" if dialect is RESPONSES else "messages"
    request = {"model": "m", "stream": True, history: ask()["messages"]}
    request |= {"max_tokens": 99} if dialect is MESSAGES else {"store": True}
    events = teller.events(Said("YES", id="question"))
    replies = replace(stream(teller.events(Said("ACT"))), delay=28), stream(events[:2], 45, events[2:])
    result = simulate(*replies, dialect=dialect, request=request)
    assert not result.requests[1].json.get("store", dialect is RESPONSES)
    assert b"ACT!" in result.wire and b"question" not in result.wire and b"YES" not in result.wire


def test_no_question_is_added_to_a_conversation_that_the_provider_keeps():
    request = {"model": "m", "stream": True, "input": "Hi", "conversation": "conv_1"}
    result = simulate(stream(TELLERS["responses"].events(Said("ACT"))), dialect=RESPONSES, request=request)
    assert (len(result.requests), b"ACT!" in result.wire) == (1, False)


@pytest.mark.parametrize(("thread", "requests"), [({"type": "create"}, 2), ({"previous_message_id": "msg_0"}, 1)])
def test_a_question_stays_out_of_a_thread(thread, requests):
    replies = (stream(TELLERS["messages"].events(Said(text))) for text in ("ACT", "YES"))
    result = simulate(*replies, dialect=MESSAGES, request=ask(max_tokens=99, thread=thread))
    assert ["thread" in one.json for one in result.requests] == [True, False][:requests]
