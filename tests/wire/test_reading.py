"""An event has one meaning, however the bytes were split and whatever blank fields it has. Simulated time."""

import json
import random

import pytest

from streamward.demo.script import DONE, HANG, Reply, body, stream
from streamward.wire import sse
from streamward.wire.offsets import Offsets
from streamward.wire.parts import Fragment, Text
from support.simulation import ask, chat, scattered, simulate
from support.tellers import Said
from support.wire_tools import ASKED, DIALECT, accumulated, decoded, request_in, text_and_calls, told

each_dialect = pytest.mark.parametrize("name", DIALECT)


def setting(name, stream=True):
    return {"dialect": DIALECT[name], "request": ASKED[name] | {"stream": stream, "store": False}}


def both_ways(events, *later, **settings):
    return [simulate(stream(steps), *later, **settings) for steps in (events, b"".join(events))]


def said_by(frames):
    parts = [part for frame in frames for part in frame.parts]
    texts = ["".join(p.text for p in parts if type(p) is Text and (p.channel.name == "ANSWER") == a) for a in (0, 1)]
    return texts, "".join(part.arguments for part in parts if type(part) is Fragment)


@each_dialect
def test_a_body_and_a_stream_in_any_pieces_say_the_same(name):
    said = Said("Ünï 😀 text, and more of it.", "A thought.", (("ls", '{"path":"src"}'),))
    wire, expected = b"".join(told(name, said)), ([said.reasoning, said.text], said.calls[0][1])
    assert said_by(decoded(name, told(name, said, as_body=True), stream=False)[0]) == expected
    for seed in range(20):
        frames, _ = decoded(name, scattered(wire, random.Random(seed), 3 + seed**3))
        assert (said_by(frames), b"".join(frame.raw for frame in frames)) == (expected, wire)


def test_text_beside_an_error_is_a_failure_either_way():
    events = [chat.opening(), *chat.text("Hi there"), chat.chunk({"content": "!"}, object="error"), *chat.ending()]
    assert all(result.error for result in both_ways(events, retry={"attempts": 1, "total": 1}))


def test_every_event_keeps_its_own_fields_when_a_burst_is_rewritten():
    pieces = ["<think>", "Hm", ", so", "</think>", "Yes", ", it", " is."]
    events = [chat.chunk({"content": piece}, citations=[piece]) for piece in pieces]
    paced, burst = both_ways([*events, *chat.ending()])
    assert paced.events == burst.events
    assert [event["citations"] for event in burst.events[:2]] == [["Hm"], [", so"]]


def test_choices_out_of_order_keep_their_own_calls():
    def choice(index):
        call = {"id": f"c{index}", "type": "function", "function": {"name": "ls", "arguments": f'{{"n":{index}}}'}}
        return {"index": index, "finish_reason": "stop", "message": {"role": "assistant", "tool_calls": [call]}}

    result = simulate(body({"choices": [choice(1), choice(0)]}), request=ask(n=2, stream=False))
    ids = {one["index"]: [call["id"] for call in one["message"]["tool_calls"]] for one in result.events[0]["choices"]}
    assert ids == {0: ["c0"], 1: ["c1"]}


@pytest.mark.parametrize(
    ("last", "is_whole"),
    [
        (chat.chunk({"content": " but not"})[:-50], False),
        (b"data: {oops", False),
        (chat.usage(5, 5)[:-9], True),
        (DONE[:9], True),
    ],
)
def test_a_piece_of_an_event_after_the_finish_is_an_error_only_if_output_was_lost(last, is_whole):
    result = simulate(
        stream(chat.text("It is safe"), chat.chunk(finish="stop"), last), retry={"attempts": 1, "total": 1}
    )
    assert (result.error is None) == is_whole


FUNCTION = {"name": "ls", "arguments": '{"a": 1}'}


@pytest.mark.parametrize(
    "call",
    [
        {"type": "function", "function": FUNCTION, "custom": {"name": "", "input": ""}},
        {"type": "", "function": FUNCTION, "custom": {"name": "", "input": ""}},
        {"type": "custom", "function": {"name": "", "arguments": ""}, "custom": {"name": "sh", "input": "ls"}},
    ],
)
def test_blank_siblings_are_ignored(call):
    blanks = {"audio": {"id": "", "data": ""}, "function_call": {"name": ""}, "refusal": ""}
    odd = chat.chunk({"tool_calls": [call | {"index": 0, "id": "c"}]} | blanks, error={"code": 0}, usage="")
    events = [chat.opening(), odd, *chat.ending("tool_calls")]
    assert {result.wire for result in both_ways(events)} == {b"".join(events)}


def test_bytes_that_are_no_text_in_a_field_that_is_not_read_pass():
    events = [chat.chunk({"content": "<think>a</think>Hi"}, note="x").replace(b'"x"', b'"\xe4"'), *chat.ending()]
    assert simulate(stream(events)).text == "Hi"


def test_sequence_numbers_never_go_back_after_a_blank_line_or_a_ping():
    events = told("responses", Said("Some words, and some more of them."))
    result = simulate(stream(events[:9], b'\n\ndata: {"type":"ping"}\n\n', 20, events[9:]), **setting("responses"))
    numbers = [event["sequence_number"] for event in result.events if "sequence_number" in event]
    assert len(numbers) > len(events) and numbers == sorted(numbers)


def test_geminis_malformed_call_is_a_broken_call():
    broken = stream(chat.opening(), chat.ending("function_call_filter: MALFORMED_FUNCTION_CALL"))
    result = simulate(broken, chat.answer("Fine."))
    assert (result.text, result.mark["reason"]) == ("Fine.", "broken_tool_call")


@each_dialect
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Done \udcaf now", "Done \ufffd now"),
        ("abc\ud83d\ude00 on", "abc😀 on"),
        ("abc\ud83dd", "abc\ufffdd"),
        ("abc\ud83d", "abc\ufffd"),
    ],
)
def test_half_a_surrogate_pair_is_replaced_and_a_split_pair_is_joined(name, text, expected):
    for result in both_ways(told(name, Said(text)), **setting(name)):
        assert text_and_calls(name, accumulated(name, result.wire))[0] == expected
        json.dumps(result.events, ensure_ascii=False).encode()


@each_dialect
def test_a_pair_that_is_split_in_a_calls_arguments_is_joined(name):
    for result in both_ways(told(name, Said(calls=(("ls", '{"ab":"\ud83d\ude00"}'),))), **setting(name)):
        assert text_and_calls(name, accumulated(name, result.wire))[1] == [("ls", {"ab": "😀"})]


def test_a_heartbeat_before_the_first_chunk_leaves_no_trace():
    events = told("chat", Said("Hi"))
    result = simulate(stream(22, events), headers={"x-stainless-lang": "python"})
    assert result.wire.endswith(b"".join(events)) and result.writes[0][0] < 22
    assert accumulated("chat", result.wire) == accumulated("chat", b"".join(events))


CITED = "<think>Look it up.</think>\n\nSee the map."
PLACE = {"start_index": CITED.index("map"), "end_index": CITED.index("map") + 3}


@pytest.mark.parametrize("streamed", [True, False])
def test_a_chat_citation_stays_on_its_words_when_tags_are_lifted(streamed):
    notes = {"annotations": [{"type": "url_citation", "url_citation": PLACE}]}
    events = [chat.opening(), *chat.text(CITED), chat.chunk(notes), *chat.ending()]
    result = simulate(
        stream(events) if streamed else body(chat.completion(CITED, **notes)), request=ask(stream=streamed)
    )
    (place,) = [note["url_citation"] for delta in result.deltas() for note in delta.get("annotations", [])]
    assert result.text[place["start_index"] : place["end_index"]] == "map"


@pytest.mark.parametrize("streamed", [True, False])
def test_a_responses_citation_stays_on_its_words_when_tags_are_lifted(streamed):
    note = {"type": "url_citation"} | PLACE
    events = told("responses", Said(CITED), as_body=not streamed)
    events = [one.replace(b'"annotations": []', b'"annotations":[]') for one in events]
    events[-3:] = [
        one.replace(b'"annotations":[]', b'"annotations":[%b]' % json.dumps(note).encode()) for one in events[-3:]
    ]
    if streamed:
        events.insert(
            -4, sse.encode({"type": "response.output_text.annotation.added", "output_index": 0, "annotation": note})
        )
    result = simulate(stream(events), **setting("responses", streamed))
    part = result.events[-1].get("response", result.events[-1])["output"][-1]["content"][0]
    places = part["annotations"] + [event["annotation"] for event in result.events if "annotation" in event]
    assert [part["text"][place["start_index"] : place["end_index"]] for place in places] == ["map"] * (1 + streamed)


def test_only_what_was_removed_before_a_citation_moves_it():
    offsets = Offsets()
    for given, written in [("ab", "ab"), ("<x>c", "c"), ("d<y", "d"), (">", ""), ("e", "e"), ("<z>", "")]:
        offsets.note(given, written)
    places = ["ab<x>cd<y>e<z>".index(letter) for letter in "abcde"]
    assert [offsets.moved({"index": place})["index"] for place in places] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("pieces", [[b"\n"], [b" ", b"\r\n"]])
def test_a_body_that_is_left_open_is_whole_though_white_space_follows_it(pieces):
    whole = json.dumps(chat.completion("All of it.")).encode()
    result = simulate(Reply([whole, *pieces, HANG]), request=ask(stream=False))
    assert (result.text, result.now) == ("All of it.", 2)


@pytest.mark.parametrize(("kind", "structured"), [(None, False), ("text", False), ("json_object", True)])
def test_a_format_whose_type_is_null_is_plain_text(kind, structured):
    assert request_in("chat", response_format={"type": kind}).structured is structured
    assert request_in("responses", text={"format": {"type": kind}}).structured is structured
