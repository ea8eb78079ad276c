"""Every guard holds in Ollama's and Gemini's own APIs. Default settings, in simulated time."""

import json
import random
from dataclasses import replace

import pytest

from streamward.demo.script import HANG, RESET, Reply, body, stream
from streamward.wire.dialects import dialect_at
from streamward.wire.gemini.codec import GeminiCodec
from streamward.wire.parts import Finish, Frame, Reason, Text, Usage
from support.native import ARRAY, FORMS, GEMINI, GENERATE, OLLAMA, SCHEMA
from support.processes import invoke
from support.simulation import HOSTED, payloads, scattered
from support.tellers import Said
from support.wire_tools import mutated

ANSWER = 'The tide turns twice a day, {because} the "Moon" pulls\\ harder] on the near side than on the far side.'
SAID = Said(ANSWER, "They ask about tides.")
RUN = Said("Looking. ", calls=(("run", '{"cmd": "ls"}'), ("run", '{"cmd": "pwd"}')))
CALLS = [("run", {"cmd": "ls"}), ("run", {"cmd": "pwd"})]
every_form = pytest.mark.parametrize("form", FORMS, ids=repr)
with_tools = pytest.mark.parametrize("form", [OLLAMA, GEMINI, ARRAY], ids=repr)
both_ways = pytest.mark.parametrize("streamed", [True, False])


@every_form
def test_a_healthy_stream_passes_byte_for_byte_however_it_is_cut_up(form):
    wire = b"".join(form.events(replace(RUN, text=ANSWER, reasoning="Hm, é😀.")))
    for most in (3, 400, 10**6):
        result = form.turn(stream(scattered(wire, random.Random(most), most)), request=form.request(tools=True))
        assert (result.wire, len(result.requests), result.turn.report.outcome) == (wire, 1, "clean")


@every_form
@pytest.mark.parametrize("fault", [[], [RESET], [HANG]], ids=["clean-end", "reset", "stall"])
def test_a_cut_is_resumed(form, fault):
    result = form.turn(form.cut(SAID, 20, *fault), Said(ANSWER, id="two"))
    heard = form.heard(result)
    assert (heard.text, heard.reasoning, heard.finishes, heard.error) == (ANSWER, SAID.reasoning, ["stop"], None)
    assert ANSWER[:20] in json.dumps(result.requests[1].json) and heard.mark and b'"two"' not in result.wire


@with_tools
def test_a_target_that_proves_it_is_given_a_prefill(form):
    result = form.turn(form.cut(Said(ANSWER), 6), Said(ANSWER[24:]), honours_prefill=True)
    assert (form.heard(result).text, len(result.proofs)) == (ANSWER, 1)
    for request in (result.proofs[0], result.requests[1]):
        assert request.json.get("contents" if form is not OLLAMA else "messages")[-1]["role"] in ("model", "assistant")


@every_form
def test_a_cut_at_any_byte_never_looks_whole(form):
    wire = b"".join(form.events(Said(ANSWER[:12])))
    for end in range(0, len(wire) - 5, 31):
        heard = form.heard(form.turn(stream(wire[:end]), resume="off", retry={"attempts": 1}))
        assert ANSWER.startswith(heard.text) and heard.error and not heard.finishes, end


@every_form
def test_an_error_in_mid_stream_comes_through_in_the_providers_words(form):
    failing = form.cut(Said(ANSWER), 6, form.error_event("The model is overloaded.", ""))
    heard = form.heard(form.turn(failing, resume="off"))
    assert (heard.text, heard.error, heard.finishes) == (ANSWER[:24], "The model is overloaded.", [])


@every_form
def test_a_slow_start_has_heartbeats_that_say_nothing(form):
    result = form.turn(stream(40.0, form.events(SAID)))
    assert result.writes[0][0] < 20 and (form.heard(result).text, form.heard(result).finishes) == (ANSWER, ["stop"])


@every_form
@both_ways
def test_think_tags_become_reasoning(form, streamed):
    heard = form.heard(form.turn(Said(f"<think>Gravity.</think>{ANSWER}"), streamed=streamed))
    assert (heard.text, heard.reasoning, heard.finishes) == (ANSWER, "Gravity.", ["stop"])


@every_form
def test_a_loop_is_stopped(form):
    heard = form.heard(form.turn(Said("I will check the tide table again. " * 900, size=35)))
    assert "repeat itself" in heard.error and len(heard.text) < 3000


@every_form
@both_ways
def test_an_empty_reply_is_asked_for_again_unseen(form, streamed):
    heard = form.heard(form.turn(Said(), SAID, streamed=streamed))
    assert (heard.text, heard.finishes) == (ANSWER, ["stop"])


@every_form
def test_a_reply_of_the_other_kind_is_converted(form):
    assert form.heard(form.turn(body(form.whole(SAID)))).text == ANSWER
    if form is not ARRAY:
        heard = form.heard(form.turn(stream(form.events(RUN)), streamed=False))
        assert (heard.text, heard.calls, heard.finishes) == (RUN.text, CALLS, ["stop"])


@with_tools
def test_calls_are_held_until_the_finish_so_a_cut_delivers_none_twice(form):
    result = form.turn(form.cut(replace(RUN, text=""), 1), replace(RUN, text=""), request=form.request(tools=True))
    assert form.heard(result).calls == CALLS


@with_tools
@both_ways
def test_a_call_written_as_text_is_lifted_with_every_digit(form, streamed):
    markup = '<tool_call>{"name": "run", "arguments": {"cmd": "pay", "sum": 12345678901234567.89}}</tool_call>'
    result = form.turn(Said(markup), request=form.request(streamed=streamed, tools=True), streamed=streamed)
    heard = form.heard(result)
    assert (heard.text, heard.calls[0][0], heard.finishes, len(result.questions)) == ("", "run", ["stop"], 1)
    assert b'"sum":12345678901234567.89' in result.wire


@with_tools
@both_ways
def test_a_call_that_lacks_an_argument_is_corrected(form, streamed):
    flawed, sound = Said(calls=(("run", "{}"),)), Said(calls=RUN.calls[:1])
    result = form.turn(flawed, sound, request=form.request(streamed=streamed, tools=True), streamed=streamed)
    assert form.heard(result).calls == CALLS[:1] and "lacks required arguments" in result.requests[1].body.decode()


def test_a_repaired_call_keeps_its_thought_signature_and_gains_no_id():
    said = Said(calls=(("Run", '{"cmd": "ls"}'),))
    result = GEMINI.turn(said, request=GEMINI.request(tools=True))
    (given,), (got,) = (
        event["candidates"][0]["content"]["parts"] for event in (GEMINI.objects(said)[0], result.events[0])
    )
    assert got == given | {"functionCall": {"name": "run", "args": {"cmd": "ls"}}}


@every_form
def test_a_spare_is_asked_for_its_own_model_wherever_the_api_names_it(form):
    upstreams = {"main": {"url": HOSTED}, "spare": {"url": "https://spare.example/v1"}}
    routes = [{"model": "m", "to": ["main", {"upstream": "spare", "model": "other"}]}]
    result = form.turn(body({"error": "No credit."}, 402), SAID, upstreams=upstreams, routes=routes)
    spare = result.requests[-1]
    assert form.heard(result).text == ANSWER
    assert (spare.json.get("model"), spare.path) == (
        ("other", form.path) if form in (OLLAMA, GENERATE) else (None, form.path.replace("/m:", "/other:"))
    )


@every_form
def test_a_probe_is_not_streamed(form):
    opaque = body({"error": "Internal Server Error"}, 500)
    result = form.turn(opaque, opaque, body(form.whole(SAID)))
    probe = result.requests[2]
    assert (probe.path, probe.json.get("stream")) == (form.whole_path, False if form in (OLLAMA, GENERATE) else None)
    assert form.heard(result).text == ANSWER


@both_ways
@pytest.mark.parametrize(
    "first",
    [
        {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]},
        {"candidates": [{"finishReason": "UNEXPECTED_TOOL_CALL"}]},
        {"candidates": [{"content": {"role": "model"}, "finishReason": "STOP"}]},
        {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 9, "thoughtsTokenCount": 70}},
    ],
    ids=["malformed", "unexpected", "empty", "only-hidden-thoughts"],
)
def test_geminis_failures_inside_a_200_are_retried_unseen(first, streamed):
    failing = stream(GEMINI.framed([first])) if streamed else body(first)
    heard = GEMINI.heard(GEMINI.turn(failing, RUN, request=GEMINI.request(tools=True), streamed=streamed))
    assert (heard.calls, heard.finishes) == (CALLS, ["stop"])


@pytest.mark.parametrize(
    "stop",
    [
        {"promptFeedback": {"blockReason": "SAFETY"}},
        *(GEMINI.event([], finish=word) for word in ("SAFETY", "IMAGE_OTHER")),
    ],
)
def test_geminis_safety_stops_are_final_and_untouched(stop):
    result = GEMINI.turn(stream(GEMINI.framed([stop])), SAID)
    assert (result.wire, len(result.requests)) == (GEMINI.framed([stop])[0], 1)


@pytest.mark.parametrize("in_a_200", [True, False])
def test_a_missing_thought_signature_is_filled_in(in_a_200):
    refusal = {"code": 400, "message": "Function call is missing a thought_signature in functionCall parts."}
    stop = GEMINI.framed([{"candidates": [{"finishReason": "MISSING_THOUGHT_SIGNATURE"}]}])
    request = GEMINI.request(tools=True)
    request["contents"] += [
        {"role": "model", "parts": [call := {"functionCall": {"name": "run", "args": {"cmd": "ls"}}}]},
        result := {"role": "user", "parts": [{"functionResponse": {"name": "run", "response": {"files": 2}}}]},
    ]
    turn = GEMINI.turn(stream(stop) if in_a_200 else body({"error": refusal}, 400), SAID, request=request)
    signed = {"role": "model", "parts": [call | {"thoughtSignature": "skip_thought_signature_validator"}]}
    assert (turn.requests[1].json["contents"][1:], GEMINI.heard(turn).text) == ([signed, result], ANSWER)


def test_arguments_that_vertex_streams_in_pieces_pass_as_they_came():
    pieces = [{"name": "run", "willContinue": True}, {"partialArgs": [{"jsonPath": "$.cmd"}], "willContinue": True}, {}]
    events = GEMINI.framed(
        [*(GEMINI.event([{"functionCall": one}]) for one in pieces), GEMINI.event([], finish="STOP")]
    )
    assert GEMINI.turn(stream(events), request=GEMINI.request(tools=True)).wire == b"".join(events)


def test_the_first_line_of_a_stream_that_was_not_asked_for_is_not_taken_for_the_whole_reply():
    first, *rest = OLLAMA.events(SAID)
    result = OLLAMA.turn(stream(first, 10.0, rest), streamed=False)
    assert (OLLAMA.heard(result).text, len(result.requests)) == (ANSWER, 1)


def test_a_loop_is_stopped_in_a_stream_that_was_not_asked_for():
    lines = iter(OLLAMA.events(Said("I will check the tide table again. " * 900, size=35)))
    heard = OLLAMA.heard(OLLAMA.turn(Reply(lines), streamed=False))
    assert "repeat itself" in heard.error and len(list(lines)) > 100


def test_a_whole_reply_that_ollama_gave_up_on_is_not_passed_off_as_done():
    heard = OLLAMA.heard(OLLAMA.turn(body(OLLAMA.objects(Said("aaaa"))[0]), SAID, streamed=False))
    assert (heard.text, heard.finishes) == (ANSWER, ["stop"])


def test_a_raw_prompt_is_never_asked_for_the_rest():
    result = GENERATE.turn(GENERATE.cut(Said(ANSWER), 6), request=GENERATE.request(raw=True))
    assert (len(result.requests), "not a chat" in GENERATE.heard(result).error) == (1, True)


@every_form
def test_no_damaged_reply_or_request_crashes_a_turn(form):
    for seed in range(30):
        rng = random.Random(seed)
        objects = form.objects(replace(RUN, text="<think>Hm.</think>Plain words, and then more of them.", size=15))
        at = rng.randrange(len(objects))
        objects[at] = mutated(objects[at], rng)
        request = mutated(form.request(tools=True), rng)
        dialect = dialect_at(form.path.partition("?")[0])
        is_taken = isinstance(request, dict) and dialect.request(b"", request, form.path)
        replies = [stream(form.framed(objects)[: rng.choice([3, 99])]), body({"error": "Bad request."}, 400)]
        result = form.turn(*replies, request=request if is_taken else None)
        assert result.turn.report.outcome in ("clean", "mended", "failed"), seed


def test_calls_that_are_written_anew_keep_the_ids_that_gemini_gave_them():
    calls = [{"functionCall": {"name": "Run", "args": {"cmd": id}, "id": id}} for id in ("a", "b")]
    events = [*(GEMINI.event([call]) for call in calls), GEMINI.event([], finish="STOP")]
    result = GEMINI.turn(stream(GEMINI.framed(events)), request=GEMINI.request(tools=True))
    assert [event["candidates"][0]["content"]["parts"][0]["functionCall"]["id"] for event in result.events[:2]] == [
        "a",
        "b",
    ]


def test_the_last_event_of_a_resumed_reply_has_its_finish_its_usage_and_the_mark():
    stopped = GEMINI.framed([GEMINI.event([{"text": "The"}], finish="SAFETY")])
    last = GEMINI.turn(GEMINI.cut(Said(ANSWER), 6), stream(stopped)).events[-1]
    assert last["candidates"][0]["finishReason"] == "SAFETY" and {"usageMetadata", "streamward"} <= last.keys()


@pytest.mark.parametrize("honours_prefill", [True, False])
def test_the_rest_of_a_generated_answer_is_asked_for_as_a_chat(honours_prefill):
    rest = OLLAMA.reply(Said(ANSWER[24:] if honours_prefill else ANSWER))
    request = GENERATE.request(system="Be brief.", options={"num_ctx": 999})
    result = GENERATE.turn(GENERATE.cut(Said(ANSWER), 6), rest, request=request, honours_prefill=honours_prefill)
    second, (proof,) = result.requests[1], result.proofs
    assert (second.path, proof.path, proof.json["options"]["num_ctx"]) == ("/api/chat", "/api/chat", 999)
    assert [message["content"] for message in second.json["messages"][:3]] == [
        "Be brief.",
        "Why?",
        ANSWER[:24].rstrip(),
    ]
    assert GENERATE.heard(result).text == ANSWER and b'"message"' not in result.wire


def test_ollama_is_asked_to_correct_invalid_json_without_thinking():
    request = OLLAMA.request(streamed=False, schema=SCHEMA, think=True)
    result = OLLAMA.turn(Said('{\n\n{"cmd": "ls"}'), Said('{"cmd": "ls"}'), request=request, streamed=False)
    assert (OLLAMA.heard(result).text, [one.json["think"] for one in result.requests]) == (
        '{"cmd": "ls"}',
        [True, False],
    )


@every_form
def test_structured_output_in_a_fence_is_unwrapped(form):
    result = form.turn(Said('```json\n{"cmd": "ls"}\n```'), request=form.request(schema=SCHEMA))
    assert (json.loads(form.heard(result).text), len(result.requests)) == ({"cmd": "ls"}, 1)


@every_form
def test_replay_knows_a_saved_stream(form, tmp_path):
    (file := tmp_path / "saved").write_bytes(b"".join(form.events(Said("<think>Gravity.</think>Tides."))))
    said = invoke("replay", file).stdout
    assert "stream, status 200, model m" in said and "Gravity." in said and "converted" not in said


@pytest.mark.parametrize(("version", "lead"), [("1.30.0", b'{"error"'), ("3.12.0", b'data: {"error"')])
def test_a_gemini_error_takes_the_form_that_the_clients_sdk_raises_on(version, lead):
    headers = {"x-goog-api-client": f"google-genai-sdk/{version} gl-node/v22"}
    result = GEMINI.turn(GEMINI.cut(Said(ANSWER), 6), headers=headers, resume="off")
    assert result.writes[-1][1].startswith(lead)


@pytest.mark.parametrize("form", [GEMINI, ARRAY], ids=repr)
@pytest.mark.parametrize(("text", "number"), [(ANSWER, 1), (ANSWER, 2), ("", 3), (ANSWER, 4), ("", 7)])
def test_a_finish_reason_that_comes_as_a_number_ends_the_reply(form, text, number):
    wire = b"".join(form.events(Said(text))).replace(b'"STOP"', b"%d" % number)
    result = form.turn(stream(wire))
    assert b'"STOP"' not in wire and (result.wire, len(result.requests)) == (wire, 1)


def test_a_schema_and_a_calling_mode_may_be_given_in_numbers():
    schema = {"type": 6, "properties": {"days": {"type": 5, "items": {"type": 3}}}}
    data = {
        "contents": [{"parts": [{"text": "Why?"}]}],
        "tools": [{"functionDeclarations": [{"name": "run", "parameters": schema}]}],
        "toolConfig": {"functionCallingConfig": {"mode": 2}},
    }
    read = GeminiCodec().read(data)
    days = {"type": "array", "items": {"type": "integer"}}
    assert (read.tools[0].schema, read.tool_choice.mode) == (
        {"type": "object", "properties": {"days": days}},
        "required",
    )


@pytest.mark.parametrize("field", [{"raw": True}, {"suffix": "</p>"}, {"template": "{{ .Prompt }}"}])
def test_a_client_with_its_own_template_gets_the_models_own_markup(field):
    wire = b"".join(GENERATE.events(Said(f"<think>Hm.</think>{ANSWER}")))
    assert GENERATE.turn(stream(wire), request=GENERATE.request(**field)).wire == wire
    assert GENERATE.heard(GENERATE.turn(stream(wire))).text == ANSWER


def test_text_that_a_join_held_back_does_not_overtake_the_text_of_the_last_event():
    event = {"candidates": [{"content": {"parts": [{"text": "rows\n```"}]}}], "usageMetadata": {"promptTokenCount": 9}}
    last = Frame(b"data: %b\n\n" % json.dumps(event).encode(), []).edit([Text("rows\n"), Usage(9, 3)])
    path = "/v1beta/models/m:streamGenerateContent"
    writer = dialect_at(path).writer(dialect_at(path).request(b"{}", {"contents": []}, f"{path}?alt=sse"))
    wire = writer.end([last, Frame.made(Text("```")), Frame.made(Finish(Reason.STOP))], None)
    candidates = [one["candidates"][0] for one in payloads(wire)]
    assert "".join(part["text"] for one in candidates for part in one["content"]["parts"]) == "rows\n```"
    assert [one.get("finishReason") for one in candidates] == [None, None, "STOP"]
