"""A join is proved, or it is not made. Simulated time."""

import json

import pytest

from streamward.demo.script import DONE, RESET, ChatScript, error, stream
from streamward.turn.memory import Memory
from streamward.wire.messages import MESSAGES
from streamward.wire.request import Continuation
from support.models import obedient, quote_in
from support.simulation import HOSTED, ask, chat, config_of, simulate

PROSE = "Bread rises because yeast turns sugar into gas. The stretchy gluten around each bubble holds it in."
CODE = "Here it is:\n\n```python\ndef area(radius):\n    return 3.14159 * radius * radius\n```\n\nThat is all."
RECORD = '{"name": "Ada", "born": 1815, "fields": ["mathematics", "computing"], "died": 1852}'
TOOLS = [{"type": "function", "function": {"name": "sh", "parameters": {"type": "object"}}}]
again = ChatScript("chatcmpl-again")


def cut(text, *more):
    return stream(chat.opening(), chat.text(text), *more, RESET)


def says(wording):
    """A model whose reply is `prepared` of the request."""
    return lambda request: again.answer(wording(request))


def obeys(answer):
    return says(lambda request: obedient(answer, request))


def calls(command, text=""):
    return stream(again.text(text), again.call("sh", json.dumps({"c": command})), again.ending("tool_calls"))


def is_prefill(request):
    return request.json["messages"][-1]["role"] == "assistant"


@pytest.mark.parametrize("provider", [None, "ollama", "llamacpp", "openai"])
@pytest.mark.parametrize("honours", [True, False])
def test_a_prefill_is_used_on_a_server_that_proves_it_and_on_no_other(provider, honours):
    result = simulate(cut(PROSE[:60]), obeys(PROSE), provider=provider, honours_prefill=honours)
    assert (result.text, len(result.proofs), is_prefill(result.requests[1])) == (PROSE, 1, honours)


def test_the_proof_is_made_at_the_first_cut_and_remembered_for_that_model():
    memory = Memory()

    def proofs(model, *replies):
        return len(simulate(*replies, memory=memory, request=ask(model=model), honours_prefill=True).proofs)

    broken = cut(PROSE[:60]), obeys(PROSE)
    assert [proofs("a", chat.answer(PROSE)), proofs("a", *broken), proofs("a", *broken)] == [0, 1, 0]
    assert proofs("b", *broken) == 1


@pytest.mark.parametrize("setting", [{"provider": "openrouter"}, {"resume": "ask"}])
def test_a_router_is_asked_since_its_next_provider_may_differ(setting):
    result = simulate(cut(PROSE[:60]), obeys(PROSE), honours_prefill=True, **setting)
    assert (result.text, result.proofs, is_prefill(result.requests[1])) == (PROSE, [], False)


@pytest.mark.parametrize(
    ("partial", "restart"),
    [
        ('{"name": "Ada", "born": 18', '{\n "name": "Ada",\n "born": 1815\n}'),
        ("1. Preheat the oven to 2", "1. Heat your oven\n2. Mix the dough"),
        ("| City | People |\n|---|---|\n| Oslo | 7", "| Town | Size |\n|---|---|\n| Oslo | 700000 |"),
        ("长城是中国古代的军事防御工程，它的历史", "万里长城位于中国北方，是世界文化遗产。"),
    ],
)
def test_another_answer_is_never_glued_on(partial, restart):
    result = simulate(cut(partial), again.answer(restart), provider="ollama")
    assert (result.text, result.finishes, result.error["code"]) == (partial, [], "transport")
    assert len(result.requests) == 3


@pytest.mark.parametrize(
    "partial",
    ["The value of pi is 3.", "You can find it at https://www.example.", '[{"a": 1}, {"b": [2]}', "<ul><li>Tea</li>"],
)
def test_an_ask_that_adds_nothing_proves_nothing(partial):
    result = simulate(cut(partial), says(lambda request: quote_in(request) or partial))
    assert (result.text, result.finishes, len(result.requests)) == (partial, [], 3)
    assert "not resumed" in result.error["message"]


@pytest.mark.parametrize(
    "wrapped",
    ['"{}"', "“{}”", "```\n{}\n```", "...{}", "Sorry about that. Here is the rest:\n\n{}", "\n\n{}", "My mistake. {}"],
)
def test_wrapping_round_the_tip_is_dropped(wrapped):
    result = simulate(cut(PROSE[:80]), says(lambda request: wrapped.format(obedient(PROSE, request))))
    assert (result.text, len(result.requests)) == (PROSE, 2)


def test_a_fence_before_the_tip_is_dropped_and_one_after_it_does_not_fit():
    partial = CODE[:62]
    before = simulate(cut(partial), says(lambda request: "```python\n" + obedient(CODE, request)))
    assert (before.text, len(before.requests)) == (CODE, 2)
    for fence in ("\n```python\n", "```\n", "\n```\n```python\n"):
        after = simulate(cut(partial), says(lambda request, fence=fence: quote_in(request) + fence + CODE[62:]))
        assert (after.text, after.finishes) == (partial, []), fence


@pytest.mark.parametrize("answer", [CODE, RECORD, "第一段到此结束。第二段讲的是长城的历史和它的建造过程。完。"])
def test_an_obedient_model_is_joined_at_nearly_any_cut(answer):
    results = [simulate(cut(answer[:at]), obeys(answer)) for at in range(1, len(answer))]
    assert all(result.text == answer or (result.error and answer.startswith(result.text)) for result in results)
    assert sum(result.error is not None for result in results) <= 2


def test_no_text_of_a_sentence_is_skipped_to_reach_a_call():
    whole = "It is safe to drop the table only after the backup."
    for skipping in (calls("drop"), lambda request: calls("drop", quote_in(request))):
        result = simulate(cut(whole[:28]), skipping, calls("backup", whole), request=ask(tools=TOOLS))
        assert (result.text, [call[2] for call in result.calls]) == (whole, ['{"c": "backup"}'])


def test_a_call_may_follow_a_finished_sentence_that_the_model_has_repeated():
    text = "Let me look at the files."
    result = simulate(cut(text), lambda request: calls("ls", quote_in(request)), request=ask(tools=TOOLS))
    assert (result.text, len(result.calls), len(result.requests)) == (text, 1, 2)


def test_a_cut_call_is_made_again_only_in_sight_of_its_text():
    text = "I'll only list the files"
    first = cut(text, chat.call("sh", '{"c": "ls"}')[:2])
    seen = simulate(first, calls("ls"), request=ask(tools=TOOLS))
    assert (seen.text, len(seen.calls), seen.requests[1].json["messages"][1]["content"]) == (text, 1, text)
    other = simulate(first, calls("rm -rf build", "Let me clean up."), request=ask(tools=TOOLS))
    assert (other.text, other.calls, other.finishes) == (text, [], [])


def test_structured_output_carries_on_by_a_proved_prefill_and_must_be_valid():
    schema = {"type": "object", "properties": {"died": {"type": "integer"}}}
    request = ask(response_format={"type": "json_schema", "json_schema": {"name": "x", "schema": schema}})
    result = simulate(cut(RECORD[:50]), obeys(RECORD), request=request, honours_prefill=True)
    assert (result.text, "response_format" in result.requests[1].json) == (RECORD, False)
    for rest in (RECORD[50:-1], RECORD[50:] + " Done!", RECORD[50:].replace("1852", '"then"')):
        wrong = simulate(cut(RECORD[:50]), again.answer(rest), request=request, honours_prefill=True)
        assert (wrong.text, wrong.finishes) == (RECORD[:50], [])


def test_the_mark_names_both_models_and_a_setting_keeps_the_answer_with_one():
    upstreams = {"main": {"url": HOSTED}, "spare": {"url": HOSTED}}
    routes = [{"to": ["main", {"upstream": "spare", "model": "other"}]}]
    replies = cut(PROSE[:60]), error(503, "Overloaded"), obeys(PROSE)
    assert simulate(*replies, upstreams=upstreams, routes=routes).mark["models"] == ["m", "other"]
    kept = simulate(*replies, config=config_of(upstreams=upstreams, routes=routes, resume_same_model=True))
    assert (kept.text, set(kept.upstreams), "models" in kept.mark) == (PROSE, {"main"}, False)


def test_a_continuation_that_turns_thinking_off_drops_the_edit_that_needs_it():

    edits = [{"type": "clear_thinking_20251015"}, {"type": "clear_tool_uses_20250919"}]
    data = ask(
        max_tokens=2000, thinking={"type": "enabled", "budget_tokens": 1500}, context_management={"edits": edits}
    )
    sent = MESSAGES.request(b"", data).continued(data, Continuation("So", "Go on.", 1400, {}, {}))
    assert (sent["thinking"], sent["context_management"]) == ({"type": "disabled"}, {"edits": edits[1:]})


@pytest.mark.parametrize("after", ["...", "…", f"...\n\n{PROSE}", " {tip} each bubble."])
def test_an_ask_that_trails_off_or_says_the_tip_twice_does_not_fit(after):
    result = simulate(cut(PROSE[:74]), says(lambda request: quote_in(request) + after.format(tip=quote_in(request))))
    assert (result.text, result.finishes) == (PROSE[:74], [])


def test_a_fence_that_opens_again_on_the_next_line_does_not_fit():
    result = simulate(cut(CODE[:62]), says(lambda request: quote_in(request) + "59\n```python\nx = 1\n```"))
    assert (result.text, result.finishes) == (CODE[:62], [])


def test_a_model_that_always_skips_to_its_call_when_asked_gets_a_replay():
    whole = "It is safe to drop the table only after the backup."
    result = simulate(cut(whole[:28]), lambda request: calls("drop") if quote_in(request) else calls("backup", whole))
    assert (result.text, [call[2] for call in result.calls]) == (whole, ['{"c": "backup"}'])


def test_another_answer_that_begins_like_the_last_line_is_not_joined():
    partial = "You need two things.\n<li>Flour"
    result = simulate(cut(partial), again.answer("<li>Flourless cakes are dense.</li>"))
    assert (result.text, result.finishes) == (partial, [])


@pytest.mark.parametrize("finish", ["stop", "length"])
@pytest.mark.parametrize(("opener", "half"), [("```\n", "\n`"), ("```\n", "\n``"), ("**", "*")])
def test_half_of_the_mark_that_closes_a_wrapping_never_reaches_the_client(opener, half, finish):
    def reply(request):
        return stream(again.text(opener + obedient(PROSE, request) + half), again.ending(finish))

    result = simulate(cut(PROSE[:80]), reply, obeys(PROSE))
    assert (result.text, result.finishes) == (PROSE, ["stop"])


@pytest.mark.parametrize("closer", ["`", "``", "```", "```\n"])
def test_an_ask_that_only_closes_the_fence_proves_nothing(closer):
    partial = CODE[: CODE.index("    return")]
    result = simulate(cut(partial), says(lambda request: quote_in(request) + closer), obeys(CODE))
    assert (result.text, result.finishes) == (CODE, ["stop"])


def test_an_apology_may_end_as_the_text_before_the_tip_does():
    answer = "It was no mistake. The stretchy gluten around each bubble holds it in."
    result = simulate(cut(answer[:55]), says(lambda request: "My mistake. " + obedient(answer, request)))
    assert (result.text, len(result.requests)) == (answer, 2)


def test_text_that_repeats_at_the_cut_is_asked_for_and_not_prefilled_on_the_spare_too():
    answer = 'These are the tags: ["grain", "grain", "table"]'
    upstreams = {name: {"url": HOSTED, "provider": "deepseek"} for name in ("main", "spare")}
    replies = cut(answer[:30]), obeys(answer), again.answer("No."), obeys(answer)
    result = simulate(*replies, upstreams=upstreams)
    assert (result.text, list(map(is_prefill, result.requests[1:]))) == (answer, [True, False, False])


@pytest.mark.parametrize(
    ("reply", "is_joined"),
    [(PROSE[60:], True), (PROSE, True), (PROSE[20:], True), (PROSE[:30] + " of yeast.", False), (PROSE[54:], False)],
    ids=["the rest", "an echo", "half an echo", "a new start", "an overlap"],
)
def test_a_prefill_may_be_echoed_but_not_started_again_or_overlapped(reply, is_joined):
    result = simulate(cut(PROSE[:60]), again.answer(reply), obeys(PROSE), provider="vllm", honours_prefill=True)
    assert (result.text, len(result.requests)) == (PROSE, 2 if is_joined else 3)


@pytest.mark.parametrize("ending", [again.ending("length"), b"data: [DONE]\n\n"], ids=["token limit", "no finish"])
def test_an_echo_that_is_cut_off_is_not_taken_for_new_text(ending):
    result = simulate(
        cut(PROSE[:60]), stream(again.text(PROSE[:8]), ending), obeys(PROSE), provider="vllm", honours_prefill=True
    )
    assert (result.text, result.finishes) == (PROSE, ["stop"])


def test_a_prefill_may_close_the_fence_that_the_answer_opened_with():
    answer = "```sh\nmake install\n```"
    result = simulate(cut(answer[:-3]), obeys(answer), provider="vllm", honours_prefill=True)
    assert (result.text, result.finishes, len(result.requests)) == (answer, ["stop"], 2)


def test_the_tokens_left_after_repeated_reasoning_in_tags_do_not_depend_on_the_chunks():
    answer = "<think>We sum two and two, and get four in all.</think>It is four, as anyone can see"

    def limits(chunks):
        replies = stream(chat.text(answer[:36]), RESET), stream(chunks, RESET), again.answer("No.")
        return [request.json["max_tokens"] for request in simulate(*replies, request=ask(max_tokens=99)).requests]

    paced = again.text(answer)
    assert limits(paced) == limits([b"".join(paced)])
    assert limits(paced)[2] < 99


def test_a_second_choice_that_is_cut_as_it_opens_ends_in_an_error():
    first = chat.opening(), chat.text("Yes."), chat.chunk(finish="stop")
    cut_off = simulate(stream(*first, chat.chunk({"role": "assistant"}, index=1)), request=ask(n=2))
    assert (cut_off.finishes, cut_off.error["code"]) == ([], "transport")
    only_one = simulate(stream(*first), request=ask(n=2))
    assert (only_one.finishes, only_one.error) == (["stop"], None)


@pytest.mark.parametrize(
    ("opener", "closer"), [("~~~", "~~~"), ("````", "````"), ("- ```", "  ```"), ("> ~~~~", "> ~~~~")]
)
def test_an_ask_that_only_closes_a_fence_does_not_fit_whatever_the_fence(opener, closer):
    partial = f"Here it is:\n\n{opener}python\ndef area(radius):\n    square = radius * radius\n"
    closed = simulate(cut(partial), says(lambda request: quote_in(request) + closer))
    assert (closed.text, closed.finishes) == (partial, [])
    whole = f"{partial}    return 3.14 * square\n{closer}\n\nThat is all."
    assert simulate(cut(partial), obeys(whole)).text == whole


@pytest.mark.parametrize("provider", ["vllm", "sglang", "qwen"])
def test_a_field_that_announces_a_prefill_is_no_proof_that_the_server_reads_it(provider):
    def ignores_the_field(request):
        return again.answer("Sure! Here is how bread rises." if is_prefill(request) else obedient(PROSE, request))

    result = simulate(cut(PROSE[:60]), ignores_the_field, provider=provider)
    assert (result.text, len(result.proofs)) == (PROSE, 1)
    assert b"continue_final_message" in result.proofs[0].body or b'"partial"' in result.proofs[0].body


@pytest.mark.parametrize(("provider", "requests"), [("deepseek", 2), (None, 3)])
def test_a_cut_with_tools_is_resumed_on_a_provider_that_wants_reasoning_back(provider, requests):
    def deepseek(request):
        if is_prefill(request):
            return error(400, "Function call should not be used with prefix")
        if request.json["messages"][-2].get("reasoning_content") != "Yeast, then.":
            return error(400, "The reasoning_content in the thinking mode must be passed back to the API.")
        return again.answer(obedient(PROSE, request))

    first = stream(chat.reasoning("Yeast, then."), chat.text(PROSE[:60]), RESET)
    result = simulate(first, deepseek, request=ask(tools=TOOLS), provider=provider)
    assert (result.text, result.finishes, len(result.requests)) == (PROSE, ["stop"], requests)


def counted(prompt, output, cached=0):
    counts = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    details = {"prompt_tokens_details": {"cached_tokens": cached}, "prompt_cache_miss_tokens": prompt - cached}
    return chat.chunk(choices=[], usage=counts | details)


def test_usage_after_a_resume_is_consistent_and_marked():
    def rest(request):
        return stream(again.text(obedient(PROSE, request)), again.chunk(finish="stop"), counted(140, 25, 138), DONE)

    result = simulate(cut(PROSE[:60]), rest, resume="ask")
    (usage,) = [event["usage"] for event in result.events if event.get("usage")]
    assert usage["prompt_tokens_details"]["cached_tokens"] <= usage["prompt_tokens"] < 140
    assert usage["total_tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]
    assert "prompt_cache_miss_tokens" not in usage and "usage_estimated" in result.mark["repairs"]


def test_usage_does_not_depend_on_how_much_of_a_misfit_had_come():
    other = [*again.text("Because of yeast."), again.chunk(finish="stop"), counted(100, 5), DONE]

    def rest(request):
        return stream(again.text(obedient(PROSE, request)), again.chunk(finish="stop"), counted(400, 25), DONE)

    def usage(misfit):
        result = simulate(cut(PROSE[:5]), misfit, cut(PROSE[:60]), rest, resume="ask")
        assert result.text == PROSE
        return [event["usage"] for event in result.events if event.get("usage")]

    assert usage(stream(*other)) == usage(stream(b"".join(other))) != []


def test_usage_after_a_correction_is_the_clients_context_and_the_mark_has_the_cost():
    kept = json.dumps({"c": " ".join(map(str, range(1000, 1800)))})
    flawed = (*chat.call("sh", kept, size=500), *chat.call("sh", "{c: ls} x", 1), chat.chunk(finish="tool_calls"))
    fixed = (*again.call("sh", '{"c": "ls"}'), again.chunk(finish="tool_calls"))
    replies = stream(flawed, counted(5000, 3000, 4000), DONE), stream(fixed, counted(5100, 20, 5050), DONE)
    result = simulate(*replies, request=ask(tools=TOOLS))
    (usage,) = [event["usage"] for event in result.events if event.get("usage")]
    assert (usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]) == (5000, 4000)
    assert usage["completion_tokens"] == pytest.approx(len(kept) / 4 + 20, abs=2)
    assert result.mark["total_usage"] == {"input_tokens": 10_100, "output_tokens": 3020}


def test_a_safety_stop_is_final_even_in_the_event_that_does_not_fit():
    stopped = stream(again.chunk({"content": "Something else entirely. " * 20}, "content_filter"), DONE)
    result = simulate(cut(PROSE[:60]), stopped, obeys(PROSE), resume="ask")
    assert (result.text, result.finishes, len(result.requests)) == (PROSE[:60], ["content_filter"], 2)


def test_closing_a_fence_that_was_cut_just_after_its_marks_adds_nothing():
    closes = says(lambda request: f"{quote_in(request)}\n```")
    result = simulate(cut(CODE[: CODE.index("python")]), closes, obeys(CODE), resume="ask")
    assert (result.text, len(result.requests)) == (CODE, 3)
