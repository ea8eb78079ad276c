"""A target that has sent one closing think tag with no opening one has shown that its template opens the block."""

import pytest

from streamward.demo.script import body, stream
from streamward.turn.memory import Memory
from support.simulation import ask, chat, simulate

THOUGHT, ANSWER = "The user asks about the folder.\n", "It holds two files."
LEAKED = f"{THOUGHT}</think>\n\n{ANSWER}"


@pytest.fixture
def turn():
    memory = Memory()

    def turn(reply=LEAKED, headers=None, **fields):
        reply = chat.answer(reply) if isinstance(reply, str) else reply
        return simulate(reply, request=ask(**fields), memory=memory, headers=headers)

    return turn


def is_live(turn, **fields):
    """Whether the start of an answer reaches the client before its end."""
    result = turn(stream(chat.text("It holds "), 1.0, chat.text("two files."), chat.ending()), **fields)
    assert result.text == ANSWER
    return any(at < 1 and b"It h" in data for at, data in result.writes)


def test_from_the_second_turn_on_the_text_before_the_closer_is_reasoning(turn):
    assert turn().text == LEAKED
    earlier = [{"role": "assistant", "content": LEAKED}, {"role": "user", "content": "And now?"}]
    for second in (turn(), turn(messages=earlier), turn(body(chat.completion(LEAKED)), stream=False)):
        assert (second.reasoning, second.text, second.mark["repairs"]) == (THOUGHT, ANSWER, ["think_tags"])


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Hello", "Such models end their thoughts with </think> and then answer."),
        ("Hello", "Split the text at `</think>`."),
        ("Hello", "The output ends:\n\n```\nDone.\n</think>\n```"),
        ("Hello", "It writes this:\n<think>\nDone.\n</think>\nand goes on."),
        ("Put </think> on a line of its own.", "Here it is.\n</think>\nDone."),
    ],
)
def test_an_answer_that_talks_about_the_tag_teaches_nothing(turn, question, answer):
    assert turn(answer, content=question).text == answer and is_live(turn)


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Hello", "Such models end their thoughts with </think> and then answer."),
        ("Hello", "Split the text at `</think>`."),
        ("Hello", "The output ends:\n\n```\nDone.\n</think>\n```"),
        ("What is </think> for?", "It ends thoughts.\n</think>\nLike so."),
    ],
)
def test_an_answer_that_talks_about_the_tag_stays_whole_after_the_lesson(turn, question, answer):
    turn()
    assert turn(answer, content=question).text == answer


@pytest.mark.parametrize(
    "other", [{"model": "another"}, {"headers": {"authorization": "Bearer another"}}, {"reasoning_effort": "none"}]
)
def test_the_lesson_holds_no_other_model_caller_or_request_without_reasoning(turn, other):
    turn()
    assert is_live(turn, **other) and turn().text == ANSWER


def test_an_answer_that_was_held_for_nothing_ends_the_lesson(turn):
    turn()
    assert [is_live(turn), is_live(turn)] == [False, True]
