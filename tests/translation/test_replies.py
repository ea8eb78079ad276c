"""A reply in one API, as a client of another gets it."""

import json

import pytest

from streamward.demo.script import DONE, RESET, body, error, stream
from support.simulation import chat
from support.tellers import TELLERS, Said
from support.translating import PAIRS, Gist, asking, final, gist, next_turn, says, through

CALLS = (("ls", '{"path": "a"}'), ("ls", '{"path": "b"}'))
FULL = Said("I will look.", "Two folders.", CALLS)
CODEX = {"originator": "codex_exec"}
both_ways = pytest.mark.parametrize(("client", "target"), PAIRS)
to_chat = pytest.mark.parametrize("client", ["messages", "responses"])


@both_ways
@pytest.mark.parametrize("streamed", [True, False])
def test_text_reasoning_calls_ending_and_usage_arrive(client, target, streamed):
    result = through(client, target, says(target, FULL), request=asking(client, stream=streamed))
    reply, calls = final(client, result), [("ls", {"path": "a"}), ("ls", {"path": "b"})]
    assert gist(client, reply) == Gist(FULL.text, FULL.reasoning, calls, "tool_calls", (20, 0, FULL.output_tokens))
    assert (len(result.requests), result.turn.report.outcome, reply["model"]) == (1, "clean", "m")
    assert result.mark == {
        "attempts": 1,
        "repairs": [],
        "reason": "translated",
        "translated": {"api": target, "model": "m"},
    }


@both_ways
def test_an_answer_that_the_limit_cut_says_so(client, target):
    result = through(client, target, says(target, Said("It begins", finish="length")))
    events = result.events
    reply = events[-1]["response"] if client == "responses" else None
    ending = gist(client, reply).ending if reply else result.finishes or events[-2]["delta"]["stop_reason"]
    assert ending in ("length", ["length"], "max_tokens")


@both_ways
def test_a_body_becomes_a_stream_and_a_stream_a_body(client, target):
    for streamed, reply in ((True, body(TELLERS[target].whole(FULL))), (False, stream(TELLERS[target].events(FULL)))):
        told = gist(client, final(client, through(client, target, reply, request=asking(client, stream=streamed))))
        assert (told.text, told.reasoning, len(told.calls)) == (FULL.text, FULL.reasoning, 2)


@both_ways
def test_text_is_not_held_back(client, target):
    events = TELLERS[target].events(Said("One two three four."))
    result = through(client, target, stream(events[:-4], 3, events[-4:]))
    assert b"One " in b"".join(data for at, data in result.writes if at < 1)


def test_blocks_of_messages_never_overlap_or_share_an_index():
    interleaved = [*chat.reasoning("Hm."), *chat.text("Yes"), *chat.reasoning("But."), *chat.text(" no")]
    calls = [
        event
        for pair in zip(chat.call("ls", CALLS[0][1]), chat.call("ls", CALLS[1][1], 1), strict=True)
        for event in pair
    ]
    result = through("messages", "chat", stream(interleaved, calls, chat.ending("tool_calls")))
    bounds = [
        (event["type"], event["index"]) for event in result.events if event["type"].endswith(("k_start", "k_stop"))
    ]
    assert bounds == [(f"content_block_{edge}", index) for index in range(6) for edge in ("start", "stop")]
    assert gist("messages", final("messages", result)).calls == [("ls", {"path": "a"}), ("ls", {"path": "b"})]


def test_every_delta_of_responses_names_an_item_that_is_open():
    events, open_items = through("responses", "chat", says("chat", FULL)).events, set()
    for event in events:
        if event["type"] == "response.output_item.added":
            open_items.add(event["item"]["id"])
        elif event["type"] == "response.output_item.done":
            open_items.remove(event["item"]["id"])
        elif "item_id" in event:
            assert event["item_id"] in open_items
    assert not open_items and [event["sequence_number"] for event in events] == list(range(len(events)))


@to_chat
def test_a_call_that_ends_in_stop_keeps_the_agent_going(client):
    result = through(client, "chat", stream(chat.call("ls", CALLS[0][1]), chat.ending("stop")))
    assert gist(client, final(client, result)).ending == "tool_calls"


@pytest.mark.parametrize("word", ["MAX_TOKENS", "model_length"])
def test_a_servers_own_word_for_a_cut_is_a_cut(word):
    result = through("messages", "chat", stream(chat.text("It begins"), chat.ending(word)))
    assert final("messages", result)["stop_reason"] == "max_tokens"


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 700, "cache_write_tokens": 200}}, (100, 700, 200, 30)),
        ({"prompt_cache_hit_tokens": 700}, (300, 700, 0, 30)),
        ({"completion_tokens_details": {"reasoning_tokens": 20}}, (1000, 0, 0, 30)),
        ({"completion_tokens_details": {"reasoning_tokens": 50}, "total_tokens": 1080}, (1000, 0, 0, 80)),
    ],
)
def test_no_token_is_counted_twice_or_not_at_all(counts, expected):
    usage = {"prompt_tokens": 1000, "completion_tokens": 30, "total_tokens": 1030} | counts
    reply = stream(chat.text("Hi"), chat.chunk(finish="stop"), chat.chunk(choices=[], usage=usage), DONE)
    usage = final("messages", through("messages", "chat", reply))["usage"]
    keys = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    assert tuple(usage[key] for key in keys) == expected


@pytest.mark.parametrize("client", ["chat", "responses"])
def test_the_prompt_of_messages_is_counted_with_its_cached_part(client):
    start = b'"input_tokens":20,"cache_read_input_tokens":700,"cache_creation_input_tokens":200,"output_tokens":1'
    events = [
        event.replace(b'"input_tokens":20,"output_tokens":1}', start + b"}", 1)
        for event in TELLERS["messages"].events(Said("Hi there"))
    ]
    events[-2] = events[-2].replace(b'"input_tokens":20,', b"")
    assert gist(client, final(client, through(client, "messages", stream(events)))).tokens == (920, 700, 2)


@to_chat
@pytest.mark.parametrize("streamed", [True, False])
def test_usage_that_the_target_does_not_give_is_estimated_and_marked(client, streamed):
    reply = chat.answer("Hi there") if streamed else body(chat.completion("Hi there") | {"usage": None})
    result = through(
        client, "chat", reply, request=asking(client, {"role": "user", "content": "word " * 800}, stream=streamed)
    )
    prompt, _, output = gist(client, final(client, result)).tokens
    assert 1000 < prompt < 1200 and output == 2 and result.mark["repairs"] == ["usage_estimated"]


def test_a_chat_client_that_asked_for_no_usage_gets_no_chunk_without_choices():
    result = through("chat", "messages", says("messages", FULL), request=asking("chat", stream_options=None))
    assert all(event["choices"] for event in result.events)


@to_chat
def test_ids_that_a_server_uses_again_or_that_others_refuse_are_replaced(client):
    request, seen = asking(client), []
    for id in ("call_0", "call_0", "functions.ls:0"):
        events = [event.replace(b"call_0", id.encode()) for event in TELLERS["chat"].events(Said(calls=CALLS[:1]))]
        reply = final(client, through(client, "chat", stream(events), request=request))
        call = reply.get("content", reply.get("output"))[-1]
        seen.append(call.get("call_id", call["id"]))
        request = next_turn(client, request, reply)
    assert seen[0] == "call_0" and len(set(seen)) == 3 and all(id.replace("_", "").isalnum() for id in seen)


@to_chat
def test_the_guards_work_on_a_translated_reply(client):
    leaked = '<think>Easy.</think>\n<tool_call>\n{"name": "ls", "arguments": {"path": "a"}}\n</tool_call>'
    told = gist(client, final(client, through(client, "chat", chat.answer(leaked))))
    assert (told.text.strip(), told.reasoning, told.calls) == ("", "Easy.", [("ls", {"path": "a"})])


@both_ways
def test_a_wrong_call_is_corrected_in_the_targets_api(client, target):
    wrong, right = Said(calls=(("ls", "{}"),)), Said(calls=CALLS[:1], id="two")
    result = through(client, target, says(target, wrong), says(target, right))
    assert gist(client, final(client, result)).calls == [("ls", {"path": "a"})]
    assert "correction" in result.mark["repairs"] and result.requests[1].json.keys() == result.requests[0].json.keys()


def test_a_refusal_in_its_own_field_is_shown_as_text():
    reply = stream(chat.text("I cannot help.", key="refusal"), chat.ending())
    assert gist("messages", final("messages", through("messages", "chat", reply))).text == "I cannot help."


def test_output_that_has_no_form_in_the_clients_api_is_marked():
    note = chat.chunk({"annotations": [{"type": "url_citation", "url_citation": {"url": "https://a.example"}}]})
    result = through("messages", "chat", stream(chat.text("See."), note, chat.ending()))
    assert result.mark["translated"]["left_out"] == ["reply_extras"]


def test_a_stop_sequence_holds_on_an_api_that_has_none():
    request = asking("messages", stop_sequences=["</block>", "never"])
    result = through(
        "messages", "responses", says("responses", Said("<block>no</block> and more", calls=CALLS)), request=request
    )
    told = gist("messages", final("messages", result))
    assert (told.text, told.calls, told.ending) == ("<block>no", [], "stop")


# Failures


@both_ways
@pytest.mark.parametrize("fault", ["cut", "error"])
def test_a_reply_that_breaks_off_ends_in_an_error_that_the_sdk_raises(client, target, fault):
    events = TELLERS[target].events(Said("One two three four five six."))[:-5]
    ending = RESET if fault == "cut" else TELLERS[target].error_event("The shard crashed.", "server_error")
    result = through(client, target, stream(events, ending), settings={"resume": "off"})
    with pytest.raises(Exception, match="connection broke" if fault == "cut" else "The shard crashed"):
        final(client, result)


@both_ways
def test_json_that_is_no_reply_is_no_empty_answer(client, target):
    result = through(client, target, body({"status": "ok", "id": 1}), request=asking(client, stream=False))
    assert result.status == 502


OVERFLOW = {
    "error": {
        "code": 400,
        "message": "the request exceeds the available context size",
        "type": "exceed_context_size_error",
    }
}


def test_claude_code_is_told_of_an_overflow_in_the_words_that_make_it_compact():
    result = through("messages", "chat", body(OVERFLOW, 400))
    told = json.loads(result.wire)
    assert (result.status, told["type"], told["error"]["type"]) == (400, "error", "invalid_request_error")
    assert told["error"]["message"].startswith("prompt is too long: the request exceeds the available context size")


def test_codex_is_told_of_an_overflow_inside_the_stream_and_others_by_the_status():
    failed = through("responses", "chat", body(OVERFLOW, 400), headers=CODEX).events[-1]
    assert (failed["type"], failed["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")
    result = through("responses", "chat", body(OVERFLOW, 400))
    assert (result.status, result.error["code"]) == (400, "context_length_exceeded")


@pytest.mark.parametrize(
    ("client", "target", "status", "expected"),
    [
        ("messages", "chat", 429, (429, "rate_limit_error")),
        ("messages", "chat", 503, (529, "overloaded_error")),
        ("messages", "responses", 401, (401, "authentication_error")),
        ("chat", "messages", 529, (503, "server_error")),
        ("responses", "messages", 429, (429, "rate_limit_error")),
    ],
)
def test_an_error_keeps_its_words_and_takes_the_clients_status_and_type(client, target, status, expected):
    result = through(client, target, error(status, "In its own words.", retry_after="900"))
    assert (result.status, result.error["type"]) == expected and result.headers["retry-after"] == "900"
    assert result.error["message"].startswith("In its own words.")


def test_a_client_that_turned_thinking_off_is_shown_none():
    request = asking("messages", thinking={"type": "disabled"})
    reply = final("messages", through("messages", "chat", says("chat", Said("Yes.", "Hm.")), request=request))
    assert [block["type"] for block in reply["content"]] == ["text"]


def test_calls_stay_apart_when_a_guard_drops_one_and_repairs_another():
    said = Said(calls=(("", ""), CALLS[0], ("functions.ls", CALLS[1][1])))
    told = gist("chat", final("chat", through("chat", "messages", says("messages", said))))
    assert told.calls == [("ls", {"path": "a"}), ("ls", {"path": "b"})]


def test_arguments_that_are_no_json_end_in_an_error_where_the_clients_api_cannot_carry_them():
    broken = says("chat", Said("", "", (("ls", '{"path": "a, "depth": 2}'),)))
    request = asking("messages", stream=False, tools=[{"name": "ls", "input_schema": {"type": "object"}}])
    result = through("messages", "chat", broken, request=request)
    assert (result.status, result.turn.report.error) == (502, "broken_tool_call")


@to_chat
def test_reasoning_that_a_body_has_in_two_fields_arrives_once(client):
    details = [{"type": "reasoning.text", "text": "Two folders.", "signature": "signed"}]
    result = through(
        client, "chat", body(chat.completion("Done.", reasoning="Two folders.", reasoning_details=details))
    )
    assert gist(client, final(client, result)).reasoning == "Two folders."


@pytest.mark.parametrize(("client", "target"), [("responses", "messages"), ("messages", "responses")])
def test_reasoning_that_has_no_text_goes_back_before_the_answer(client, target):
    whole, request = TELLERS[target].whole(FULL), asking(client, stream=False)
    thought = whole["content" if target == "messages" else "output"][0]
    thought |= {"thinking": ""} if target == "messages" else {"summary": [], "content": []}
    reply = final(client, through(client, target, body(whole), request=request))
    sent = through(client, target, says(target, FULL), request=next_turn(client, request, reply)).requests[0].json
    first = sent["messages"][1]["content"][0] if target == "messages" else sent["input"][1]
    assert first["type"] == thought["type"]


@pytest.mark.parametrize("streamed", [True, False])
def test_a_stop_sequence_beyond_the_four_of_chat_holds_and_is_named(streamed):
    request = asking("messages", stream=streamed, stop_sequences=[*"1234", "END"])
    result = through("messages", "chat", says("chat", Said("yes END and more")), request=request)
    reply = final("messages", result)
    assert result.requests[0].json["stop"] == [*"1234"]
    assert (gist("messages", reply).text, reply["stop_reason"], reply["stop_sequence"]) == (
        "yes ",
        "stop_sequence",
        "END",
    )


def test_a_blank_stop_sequence_holds_on_messages():
    request = asking("chat", stop=["\n", "END"])
    result = through("chat", "messages", says("messages", Said("one\ntwo")), request=request)
    assert (result.requests[0].json["stop_sequences"], gist("chat", final("chat", result)).text) == (["END"], "one")
