"""Carrying on a cut answer. Simulated time."""

import pytest

from streamward.demo.script import HANG, RESET, ChatScript, Reply, error, stream
from streamward.turn.resume.align import Asked, Prefilled
from streamward.turn.resume.asking import tip_of
from streamward.wire.messages import MESSAGES
from support.models import obedient, quote_in
from support.simulation import HOSTED, ask, chat, simulate
from support.tellers import TELLERS, Said

ANSWER = "Bread rises because yeast turns sugar into gas, and the stretchy gluten around each bubble holds it in."
again = ChatScript("chatcmpl-again")


def cut(text, at=None, script=chat):
    return stream(script.opening(), script.text(text[:at]), RESET)


def obey(request):
    return again.answer(obedient(ANSWER, request))


@pytest.mark.parametrize("provider", [None, "vllm", "llamacpp", "mistral"])
def test_a_cut_at_any_character_loses_and_repeats_nothing(provider):
    for at in range(1, len(ANSWER) + 1):
        result = simulate(cut(ANSWER, at), obey, provider=provider, honours_prefill=provider is not None)
        assert (result.text, result.finishes, result.joined("role")) == (ANSWER, ["stop"], "assistant"), at


@pytest.mark.parametrize(
    ("provider", "request_fields", "message_fields", "base_path"),
    [
        ("vllm", {"continue_final_message": True, "add_generation_prompt": False}, {}, ""),
        ("sglang", {"continue_final_message": True}, {}, ""),
        ("deepseek", {}, {"prefix": True}, "/beta"),
        ("moonshot", {}, {"partial": True}, ""),
    ],
)
def test_a_prefill_is_worded_as_the_provider_wants(provider, request_fields, message_fields, base_path):
    second = simulate(cut(ANSWER, 50), obey, provider=provider, honours_prefill=True).requests[1]
    partial = {"role": "assistant", "content": ANSWER[:50]} | message_fields
    assert (second.json, second.path) == (ask(messages=[*ask()["messages"], partial]) | request_fields, base_path)


def test_a_refused_prefill_is_followed_by_asking_and_its_error_is_never_told():
    refusal = error(400, "Assistant prefill is not supported")
    assert simulate(cut(ANSWER, 50), refusal, obey, provider="vllm", honours_prefill=True).text == ANSWER
    result = simulate(cut(ANSWER, 50), refusal, provider="vllm", honours_prefill=True)
    assert (result.text, result.error["code"]) == (ANSWER[:50], "transport")


def test_three_cuts_are_survived_and_continuations_do_not_pile_up():
    def cut_again(request):
        return cut(obedient(ANSWER, request), len(quote_in(request)) + 15, again)

    result = simulate(cut(ANSWER, 45), cut_again, cut_again, obey)
    assert (result.text, len(result.requests)) == (ANSWER, 4)
    assert [len(request.json["messages"]) for request in result.requests] == [1, 3, 3, 3]
    assert [quote_in(request) for request in result.requests] == [None, ANSWER[:45], ANSWER[:60], ANSWER[:75]]
    assert simulate(cut(ANSWER, 45), cut_again).text == ANSWER[:90]


def test_a_resume_reaches_the_next_target():
    upstreams = {"main": {"url": HOSTED}, "spare": {"url": HOSTED}}
    assert simulate(cut(ANSWER, 50), None, obey, upstreams=upstreams).upstreams == ["main", "main", "spare"]
    stalled = stream(cut(ANSWER, 50).steps[:-1], HANG)
    result = simulate(stalled, obey, upstreams=upstreams)
    assert (result.upstreams, result.text) == (["main", "spare"], ANSWER)


def test_the_stream_flows_again_as_soon_as_the_tip_is_passed():
    aligner = Asked(ANSWER[:60], ANSWER[20:60])
    assert [aligner.feed(piece) for piece in (ANSWER[15:59], ANSWER[59:62], ANSWER[62])] == [
        "",
        ANSWER[60:62],
        ANSWER[62],
    ]
    assert Prefilled(ANSWER[:60], trimmed=False).feed(ANSWER[60:66]) == ANSWER[60:66]


def test_the_tip_is_unique_and_reaches_past_repetition():
    assert tip_of(ANSWER) == ANSWER[-40:].lstrip()
    assert tip_of("Short.") == "Short."
    assert tip_of(f"{ANSWER} X{ANSWER}") == f"X{ANSWER}"
    assert "." in tip_of(ANSWER + " na" * 50)
    assert "." in tip_of(ANSWER + " " * 50 + "= ")


def test_a_model_that_only_repeats_the_tip_in_mid_sentence_has_not_finished():
    result = simulate(cut(ANSWER, 60), lambda request: again.answer(quote_in(request)))
    assert (result.text, result.finishes, result.error["code"]) == (ANSWER[:60], [], "transport")


def test_thoughts_about_the_continuation_never_reach_the_client():
    def thinks_first(request):
        return again.answer(f"<think>They want my last words.</think>\n\n{obedient(ANSWER, request)}")

    result = simulate(cut(ANSWER, 60), thinks_first)
    assert (result.text, result.reasoning) == (ANSWER, "")


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("First, flour. Then water. Then heat.", "First, flour. Then water. Then heat."),
        ("First, flour. Next, salt.", "First, flour. Then wa\n\nNext, salt."),
        ("Yeast matters.", "First, flour. Then wa\n\nYeast matters."),
    ],
)
def test_reasoning_that_only_repeats_is_dropped(second, expected):
    first = stream(chat.opening(), chat.reasoning("First, flour. Then wa"), RESET)
    result = simulate(first, stream(again.opening(), again.reasoning(second), again.text("Bake."), again.ending()))
    assert (result.reasoning, result.text) == (expected, "Bake.")
    assert result.requests[1].body == result.requests[0].body


def test_text_held_as_a_suspected_loop_is_neither_lost_nor_doubled():
    answer = ANSWER + " And again it rises." * 120 + " Then it is done."
    resumed = simulate(cut(answer, -30), lambda request: again.answer(obedient(answer, request)))
    assert resumed.text == answer
    assert simulate(cut(answer, -30), None).text == answer[:-30]


def test_what_is_left_of_the_token_limit_is_respected():
    result = simulate(cut(ANSWER, 60), obey, request=ask(max_tokens=100), provider="vllm", honours_prefill=True)
    assert result.requests[1].json["max_tokens"] == 85
    assert len(simulate(cut(ANSWER, 60), obey, request=ask(max_tokens=15)).requests) == 1


def test_the_clients_own_prefill_is_carried_on_in_one_message():
    messages = [*ask()["messages"], {"role": "assistant", "content": "Well: "}]
    second = simulate(
        cut(ANSWER, 50),
        again.answer(ANSWER[50:]),
        request=ask(messages=messages),
        provider="vllm",
        honours_prefill=True,
    ).requests[1]
    assert second.json["messages"][1:] == [{"role": "assistant", "content": "Well: " + ANSWER[:50]}]


def test_structured_output_with_no_prefill_buys_one_replay_which_must_be_identical():
    text, request = (
        '{"bread": "rises with yeast and time", "gluten": "holds the gas"}',
        ask(response_format={"type": "json_object"}),
    )
    same = simulate(cut(text, 55), again.answer(text), request=request)
    assert (same.text, same.requests[1].body) == (text, same.requests[0].body)
    other = simulate(cut(text, 55), again.answer(text.replace("bread", "dough")), request=request)
    assert (other.text, other.error["code"], len(other.requests)) == (text[:55], "transport", 2)


@pytest.mark.parametrize(
    "setting",
    [
        {"request": ask(n=2)},
        {"request": ask(logprobs=True)},
        {"request": ask(audio={"voice": "alloy"})},
        {"resume": "off"},
    ],
)
def test_where_a_join_cannot_be_right_the_partial_answer_stands(setting):
    result = simulate(cut(ANSWER, 50), obey, **setting)
    assert (result.text, len(result.requests), result.error["code"]) == (ANSWER[:50], 1, "transport")


def test_a_call_that_was_cut_is_not_quietly_lost():
    first = stream(chat.opening(), chat.text(ANSWER), chat.call("run", '{"a": 1}')[:2], RESET)
    result = simulate(first, again.answer(ANSWER))
    assert (result.text, result.finishes, result.error["code"]) == (ANSWER, [], "transport")


def test_fragments_that_went_out_live_are_never_joined_to_another_attempts():
    first = stream(chat.opening(), chat.call("run", '{"a": 1}')[:2], RESET)
    result = simulate(first, obey, guards={"tool_calls": "live"})
    assert (result.calls, len(result.requests), result.error["code"]) == ([("call_0", "run", '{"a"')], 1, "transport")


@pytest.mark.parametrize("restart", [ANSWER[:30] + " and so on.", ANSWER[40:] + " More."])
def test_a_prefill_that_repeats_the_opening_or_overlaps_is_discarded(restart):
    result = simulate(cut(ANSWER, 46), again.answer(restart), obey, provider="vllm", honours_prefill=True)
    assert (result.text, len(result.requests)) == (ANSWER, 3)


def test_tags_at_a_prefills_seam_cost_no_character():
    answer = "The model ends its thoughts with the tag </think> and then answers."
    result = simulate(
        cut(answer, 40), lambda request: again.answer(obedient(answer, request)), provider="vllm", honours_prefill=True
    )
    assert result.text == answer


def test_a_prefill_refused_inside_a_200_is_followed_by_asking():
    refusal = stream(chat.chunk(error={"code": 400, "message": "No prefill"}))
    assert simulate(cut(ANSWER, 50), refusal, obey, provider="vllm", honours_prefill=True).text == ANSWER


def test_a_model_that_will_not_carry_on_gives_way_to_the_spare():
    upstreams = {"main": {"url": HOSTED}, "spare": {"url": HOSTED}}
    result = simulate(cut(ANSWER, 50), again.answer("No."), obey, upstreams=upstreams)
    assert (result.upstreams, result.text) == (["main", "main", "spare"], ANSWER)


@pytest.mark.parametrize("finish", ["stop", "eos"])
@pytest.mark.parametrize("partial", [ANSWER[:60], f"{ANSWER}\n\n1.", f"{ANSWER}\n```"])
def test_a_resume_that_adds_nothing_to_an_unfinished_text_is_not_whole(partial, finish):
    result = simulate(cut(partial), lambda request: stream(again.text(quote_in(request)), again.ending(finish)))
    assert (result.text, result.finishes) == (partial, [])


def test_half_a_thought_and_then_nothing_is_not_whole():
    result = simulate(stream(chat.reasoning("First, flo"), RESET), again.answer(""))
    assert (result.finishes, result.error["code"]) == ([], "transport")


def test_a_loop_that_the_seam_would_swallow_is_still_cut():
    def endless(request):
        return Reply(iter(again.reasoning("Wait, let me check that again. " * 3000, 31)))

    result = simulate(cut(ANSWER, 50), endless)
    assert max(attempt.output_tokens for attempt in result.turn.report.attempts) < 5000
    assert result.text == ANSWER[:50]


def test_a_call_that_is_asked_for_again_keeps_its_seal():
    first = stream(chat.opening(), chat.text(ANSWER), chat.call("run", '{"a": 1}')[:2], RESET)
    seal = again.chunk({"reasoning_details": [{"type": "reasoning.encrypted", "data": "sealed"}]})
    result = simulate(first, stream(again.call("run", "{}"), seal, again.ending("tool_calls")))
    assert (result.calls, result.wire.count(b"sealed")) == ([("call_0", "run", "{}")], 1)


def claude_thinks(text="", **signed):
    detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "text": text, **signed}
    return again.chunk({"reasoning": text, "reasoning_details": [detail]})


@pytest.mark.parametrize("interruption", [RESET, HANG])
def test_text_that_was_held_with_markup_lets_an_answer_go_on_after_signed_reasoning(interruption):
    tools = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]
    lead, markup = f"{ANSWER}\n", '<tool_call>\n{"name": "run", "arguments": {}}\n</tool_call>'
    held = chat.chunk({"content": lead + markup[:30]})
    first = stream(claude_thinks("Hm.", signature="sealed"), held, interruption)
    result = simulate(first, lambda request: again.answer(obedient(lead + markup, request)), request=ask(tools=tools))
    assert (result.text, [call[1] for call in result.calls], result.error) == (lead, ["run"], None)
    assert result.wire.count(b"sealed") == 1


def test_such_text_is_not_delivered_behind_the_back_of_a_racer():
    teller, said = TELLERS["messages"], Said('Like this:\n<tool_call>\n{"name": "run", "arguments": {', "Hm.", size=99)
    events = teller.events(said)
    first = stream(events[: next(at for at, event in enumerate(events) if b"Like this" in event) + 1], 70.0, RESET)
    racer = Reply(teller.events(Said("Like this: so.", id="two")), delay=80)
    request = ask(max_tokens=999, tools=[{"name": "run", "input_schema": {"type": "object"}}])
    result = simulate(first, racer, request=request, dialect=MESSAGES)
    assert (result.wire.count(b"Like"), b"end_turn" in result.wire) == (1, True)


@pytest.mark.parametrize(("thought", "signatures"), [("I am to make the call again.", 0), ("", 1)])
def test_a_signature_is_dropped_with_the_reasoning_that_it_signs(thought, signatures):
    first = stream(chat.opening(), chat.text(ANSWER), chat.call("run", '{"a": 1}')[:2], RESET)
    thinking = [claude_thinks(thought), claude_thinks(signature="sealed")]
    result = simulate(first, stream(thinking, again.call("run", "{}"), again.ending("tool_calls")))
    assert (result.calls, result.wire.count(b"sealed")) == ([("call_0", "run", "{}")], signatures)


def test_new_reasoning_that_follows_the_old_brings_no_signature_in_its_own_event():
    first = stream(chat.opening(), chat.reasoning("First, add them."), RESET)
    thinking = claude_thinks("Another way is to count.", signature="sealed")
    result = simulate(first, stream(thinking, again.text("Four."), again.ending()))
    assert (result.text, b"to count" in result.wire, b"sealed" in result.wire) == ("Four.", True, False)


def test_new_reasoning_that_carries_on_the_old_brings_no_signature_either():
    first = stream(chat.opening(), chat.reasoning("First, add them."), RESET)
    thinking = [claude_thinks("First, add them."), claude_thinks(" Then check.", signature="sealed")]
    result = simulate(first, stream(thinking, again.text("Four."), again.ending()))
    assert (result.text, b"Then check" in result.wire, b"sealed" in result.wire) == ("Four.", True, False)


@pytest.mark.parametrize("after_tip", ['" and on', '"', f"\n\n{ANSWER}"])
def test_a_model_that_copies_the_request_or_starts_over_after_the_tip_is_discarded(after_tip):
    result = simulate(cut(ANSWER, 25), lambda request: again.answer(quote_in(request) + after_tip), obey)
    assert (result.text, len(result.requests)) == (ANSWER, 3)


def test_after_a_single_letter_the_request_is_sent_again_as_it_was():
    result = simulate(cut("It is so.", 1), again.answer("It is so."))
    assert (result.text, result.requests[1].body) == ("It is so.", result.requests[0].body)
