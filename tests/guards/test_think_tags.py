"""Reasoning in tags: the same result at every split point, streamed or not."""

import random

import pytest

from streamward.demo.script import DONE, RESET, body, stream
from support.loop_texts import prose
from support.simulation import ask, chat, config_of, simulate

# text, reasoning, answer
CASES = [
    ("<think>Plan.</think>Answer.", "Plan.", "Answer."),
    (" \n<THINK>\nPlan.\n</Think>\n\n    indented()", "Plan.\n", "    indented()"),
    ("<think>\n\n</think>\n\nAnswer.", "", "Answer."),
    ("<think>One.</think> <thought>Two.</thought> Answer.", "One.Two.", "Answer."),
    ('<think type="deep">Plan.</think>Answer.', "Plan.", "Answer."),
    ("<思考>想一想。</思考>答案。", "想一想。", "答案。"),
    ("[THINK]Plan.[/THINK]Answer.", "Plan.", "Answer."),
    ("<|channel>thought\nPlan.<channel|>Answer.", "Plan.", "Answer."),
    ("</mm:think>Answer.", "", "Answer."),
    ("<think>Not </thinking> yet.</think>Answer.", "Not </thinking> yet.", "Answer."),
    ("<think>It ends at `</think>`, I know.</think>Answer.", "It ends at `</think>`, I know.", "Answer."),
    ("<think>I use <tool_call> tags.</think>Answer.", "I use <tool_call> tags.", "Answer."),
    ("<think>Call it.<tool_call>\n{}", "Call it.", "<tool_call>\n{}"),
    ("<think>Plan.</think>Write <think>x</think> so.", "Plan.", "Write <think>x</think> so."),
    ('<think>I call split("</think>") here.</think>Answer.', 'I call split("</think>") here.', "Answer."),
    ('<think>Say "yes"</think>"Yes."', 'Say "yes"', '"Yes."'),
    ("<think> plan it.\n</think>Answer.", " plan it.\n", "Answer."),
]
UNTOUCHED = [
    "Use `<think>` and `</think>`.",
    "```\n<think>\ncode\n</think>\n```",
    "<thinker>A noun.</thinker>",
    "<html><think>no</think></html>",
    "\n\n  Leading space.",
    "Plan.</think>Answer.",
    "<thi",
    "[THINKING aloud]",
    "to=self is a keyword",
    "<think> is the tag that opens reasoning.",
    "<think> is the opener and </think> is the closer.",
    "<think>, like any tag, must be closed.",
    "<Reasoning>\n  <Steps />\n</Reasoning>",
]


def told_in(pieces, **setting):
    reply = stream(chat.opening(), [chat.chunk({"content": piece}) for piece in pieces if piece], chat.ending())
    return reply, simulate(reply, **setting)


def every_split(text):
    return [[text[:at], text[at:]] for at in range(len(text))] + [list(text)]


def check(text, reasoning, answer, request=None, **setting):
    request = request or ask()
    for pieces in every_split(text):
        reply, result = told_in(pieces, request=request, **setting)
        assert (result.reasoning, result.text) == (reasoning, answer), pieces
        assert answer != text or result.wire == b"".join(reply.steps)
        in_one_read = simulate(stream(b"".join(reply.steps)), request=request, **setting)
        assert (in_one_read.reasoning, in_one_read.text) == (reasoning, answer), pieces
    whole = simulate(body(chat.completion(text)), request=request | {"stream": False}, **setting)
    assert (whole.reasoning, whole.text) == (reasoning, answer)


@pytest.mark.parametrize(("text", "reasoning", "answer"), CASES)
def test_reasoning_leaves_the_answer(text, reasoning, answer):
    check(text, reasoning, answer)


@pytest.mark.parametrize("text", UNTOUCHED)
def test_what_only_looks_like_a_tag_changes_no_byte(text):
    check(text, "", text)


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("Plan.\n</think>\n\nAnswer.", "Plan.\n", "Answer."),
        ("<think>Plan.</think>Answer.", "Plan.", "Answer."),
        ("Only an answer.", "", "Only an answer."),
        ("Write <think> and </think>.", "", "Write <think> and </think>."),
        ('Use text.split("</think>")[-1] here.', "", 'Use text.split("</think>")[-1] here.'),
        ("```sh\nsed 's,.*</think>,,'\n```", "", "```sh\nsed 's,.*</think>,,'\n```"),
        ("Try split('</think>').\n</think>Done.", "Try split('</think>').\n", "Done."),
    ],
)
def test_a_model_that_sends_only_the_closer(text, reasoning, answer):
    check(text, reasoning, answer, request=ask(model="deepseek-r1"))


def test_text_is_not_held_for_a_closer_when_thinking_is_off_or_reasoning_is_native():
    off = ask(model="qwen3-thinking", chat_template_kwargs={"enable_thinking": False})
    assert simulate(stream(chat.text("Answer."), 5, chat.ending()), request=off).committed_at == 0
    native = stream(chat.reasoning("Plan."), chat.text("Answer."), 5, chat.ending())
    writes = simulate(native, request=ask(model="deepseek-r1")).writes
    assert [at for at, data in writes if b"Answ" in data] == [0]


def test_a_loop_that_waits_for_a_closer_is_still_cut():
    looping = stream(chat.opening(), chat.text("Wait, let me check again. " * 9999, 26))
    result = simulate(looping, chat.answer("Plan.</think>Answer."), request=ask(model="deepseek-r1"))
    assert (result.reasoning, result.text) == ("Plan.", "Answer.")
    assert result.turn.report.attempts[0].error == "repetition"


@pytest.mark.parametrize("tag", ["reasoning", "think"])
def test_a_tag_that_the_conversation_asks_for_or_shows_belongs_to_the_application(tag):
    text = f"<{tag}>Why.</{tag}><answer>4</answer>"
    check(text, "", text, request=ask(f"Do not guess, put your working in <{tag}> tags."))
    turns = [("user", "1+1?"), ("assistant", text), ("user", "2+2?")]
    check(text, "", text, request=ask(messages=[{"role": role, "content": said} for role, said in turns]))


@pytest.mark.parametrize("prompt", ["Never write <think> tags.", "What does <think> mean?", "I think so. <thinker>"])
def test_a_prompt_that_forbids_a_tag_or_asks_about_it_does_not_ask_for_it(prompt):
    check("<think>Why.</think>4", "Why.", "4", request=ask(prompt))


@pytest.mark.parametrize("text", ["<think>Never closed </thi", "\n<think>\nFour.", "<thought>"])
def test_a_tag_that_is_never_closed_in_a_whole_reply_was_text(text):
    assert all(told_in(pieces)[1].text == text for pieces in every_split(text))
    reply = body(chat.completion(text))
    assert simulate(reply, request=ask(stream=False)).wire == b"".join(reply.steps)


def test_a_block_that_the_token_limit_cuts_is_reasoning():
    completion = chat.completion("<think>Plan")
    completion["choices"][0]["finish_reason"] = "length"
    unstreamed = simulate(body(completion), request=ask(stream=False))
    streamed = simulate(stream(chat.text("<think>Plan"), chat.ending("length")))
    assert (unstreamed.reasoning, unstreamed.text) == (streamed.reasoning, streamed.text) == ("Plan", "")


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("Four it is.", {"model": "deepseek-r1", "reasoning": {"exclude": True}}),
        ("Four it is.", {"model": "deepseek-r1", "include_reasoning": False}),
        ("Four it is.", {"model": "kimi-k2.5"}),
        ("Analysis of it.", {"model": "gpt-oss-120b"}),
        ("analysis of it.", {"model": "gpt-oss-120b"}),
    ],
)
def test_an_answer_that_cannot_be_reasoning_streams_live(text, fields):
    reply = stream(chat.text(text), 5, chat.ending())
    result = simulate(reply, request=ask(**fields))
    assert b"".join(data for at, data in result.writes if at == 0) == b"".join(chat.text(text))


def test_a_host_that_parses_reasoning_is_not_waited_for(own_rules):
    reply, request = stream(chat.text("Four."), 5, chat.ending()), ask(model="deepseek-r1")
    rules = [str(file) for file in own_rules.rule_files]
    assert simulate(reply, request=request, provider="parser", rules=rules).writes[0][0] == 0
    assert not [data for at, data in simulate(reply, request=request).writes if at == 0 and b"Four" in data]


def test_a_long_wait_for_a_closer_changes_no_byte_of_an_answer():
    reply = chat.answer(prose(12_000))
    assert simulate(reply, request=ask(model="deepseek-r1")).wire == b"".join(reply.steps)
    result = simulate(chat.answer(prose(12_000) + "</think>Four."), request=ask(model="deepseek-r1"))
    assert (result.reasoning, result.text) == (prose(12_000), "Four.")


def test_reasoning_that_came_natively_is_not_sent_twice():
    result = simulate(stream(chat.reasoning("Plan."), chat.text("<think>Plan.</think>Answer."), chat.ending()))
    assert (result.reasoning, result.text) == ("Plan.", "Answer.")


def test_reasoning_streams_live_and_the_answers_events_are_untouched():
    answer = chat.text("Answer, in its own bytes.")
    result = simulate(
        stream(chat.text("<think>Plan it."), 5, b"".join([*chat.text("</think>"), *answer]), chat.ending())
    )
    assert result.writes[0][0] == 0
    assert b"".join(answer) in result.wire


def test_a_held_half_tag_is_dropped_before_an_error_and_released_before_a_call():
    assert simulate(stream(chat.text("<thi"), RESET)).text == ""
    result = simulate(stream(chat.text("<thi"), chat.call("run", "{}"), chat.ending("tool_calls")))
    assert result.wire.index(b"<thi") < result.wire.index(b"run")


def test_a_bare_done_inside_a_block_is_a_cut():
    assert simulate(stream(chat.text("<think>Plan"), DONE), resume="off").error["code"] == "transport"


def test_each_choice_has_its_own_state():
    pairs = zip(["<thi", "nk>Plan.</th", "ink>One."], ["<b>", "Two", "</b>"], strict=True)
    events = [chat.chunk({"content": text}, index=index) for pair in pairs for index, text in enumerate(pair)]
    result = simulate(
        stream(events, chat.chunk(finish="stop"), chat.chunk(finish="stop", index=1), DONE), request=ask(n=2)
    )
    assert (result.reasoning, result.text, result.joined("content", 1)) == ("Plan.", "One.", "<b>Two</b>")


@pytest.fixture
def own_rules(tmp_path):
    (file := tmp_path / "rules.yaml").write_text(
        "models: [{match: mid, mid_answer: true}, {match: live, closer_only: live}]\n"
        "providers: [{name: parser, parses_reasoning: true}]\n"
        "rewrites: [{find: '<|im_end|>', models: leaky}, {find: ab, replace: X, models: leaky},"
        " {find: abc, replace: Y, models: leaky}]"
    )
    return config_of(rules=[str(file)])


def test_rules_can_allow_blocks_in_mid_answer_a_live_closer_and_rewrites(own_rules):
    check("One <think>hm</think> two <b>", "hm", "One two <b>", request=ask(model="mid"), config=own_rules)
    check("Plan.</think>Answer.", "Plan.", "Answer.", request=ask(model="live"), config=own_rules)
    check("ab abc a<|im_end|>b <|im", "", "X Y ab <|im", request=ask(model="leaky"), config=own_rules)
    check("a <|im_start|>", "", "a <|im_start|>", request=ask(model="leaky"), config=own_rules)


@pytest.mark.parametrize("model", ["m", "deepseek-r1", "gpt-oss", "kimi-k2.5", "qwen3", "mid", "live", "leaky"])
def test_any_jumble_of_tags_gives_one_result_however_it_is_split(own_rules, model):
    bits = "<think>|</think>|<thinking>|</thinking>|<think |>|<|</|`|\n| |a|b|c|字|<tool_call>|<thi"
    bits += '|analysis|assistantfinal|The user|("|. |```'
    bits = [*bits.split("|"), "<|im_end|>"]
    rng, setting = random.Random(model), {"request": ask(model=model), "config": own_rules}
    for _ in range(250):
        text = "".join(rng.choices(bits, k=rng.randint(1, 10)))
        _, whole = told_in([text], **setting)
        cuts = sorted(rng.sample(range(len(text) + 1), min(len(text), rng.randint(1, 12))))
        _, result = told_in([text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)], **setting)
        assert (result.reasoning, result.text) == (whole.reasoning, whole.text), (text, cuts)


def test_events_after_the_block_keep_their_bytes_in_a_burst():
    answer = b"".join(chat.text(" The answer is four, and <b>not</b> five.", 4))
    block = b"".join(chat.text("<think>Two and two, if 1 < 2.</think>Yes.", 3))
    result = simulate(stream(b"".join(stream(chat.opening(), block, answer, chat.ending()).steps)))
    assert result.reasoning == "Two and two, if 1 < 2."
    assert answer in result.wire


def said(*pieces, finish=None):
    return [chat.chunk({"content": piece}, finish=finish) for piece in pieces]


STOP = chat.chunk(finish="stop")
EARLY_FINISHES = {
    "alone": [said("<think>Pl"), STOP, said("an.</think>", "Answer.")],
    "with text": [said("<think>Pl", finish="stop"), said("an.</think>", "Answer.")],
    "inside the opener": [said("<thi"), STOP, chat.usage(5, 2), said("nk>Plan.</think>", "Answer.")],
    "and again": [said("<think>Pl"), STOP, said("an.</think>Answer.", finish="stop")],
    "on every event": [said("<think>", "Pl", "an.</th", "ink>", "Answer.", finish="stop")],
}


@pytest.mark.parametrize("events", EARLY_FINISHES.values(), ids=EARLY_FINISHES)
def test_a_finish_that_more_text_follows_does_not_end_the_block(events):
    reply = stream(chat.opening(), *events, DONE)
    for result in simulate(reply), simulate(stream(b"".join(reply.steps))):
        assert (result.reasoning, result.text, result.finishes[-1]) == ("Plan.", "Answer.", "stop")


@pytest.mark.parametrize("begun", ["<", "\n<thi", "<think>"])
def test_a_bare_end_marker_inside_an_opener_is_a_cut(begun):
    result = simulate(stream(chat.opening(), said(begun), DONE), chat.answer("<think>Plan.</think>Answer."))
    assert (result.reasoning, result.text.strip(), len(result.requests)) == ("Plan.", "Answer.", 2)


@pytest.mark.parametrize(("model", "text"), [("deepseek-v4", "One is less: 1 <"), ("deepseek-r1", "No thoughts.")])
def test_held_text_and_a_supplied_finish_come_before_the_end_marker(model, text):
    result = simulate(stream(chat.opening(), said(text), DONE), request=ask(model=model))
    assert (result.text, result.finishes, result.wire.count(DONE)) == (text, ["stop"], 1)
    assert result.wire.endswith(DONE)


@pytest.mark.parametrize(
    ("model", "pieces", "sound"),
    [
        ("m", ["<th", "in"], ""),
        ("deepseek-r1", ["Let me ", "think."], ""),
        ("deepseek-v4", ["Four.", " Yes<｜end▁of", "▁sen"], "Four. Yes"),
    ],
)
def test_text_that_is_still_in_doubt_when_an_attempt_fails_is_not_delivered(model, pieces, sound):
    result = simulate(stream(chat.opening(), said(*pieces), RESET), request=ask(model=model), resume="off")
    assert result.error
    assert result.text == sound
