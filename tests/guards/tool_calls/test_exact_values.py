"""A repair or a lift changes only the bytes at fault."""

import json

import pytest

from streamward.demo.script import stream
from streamward.wire.parts import Fragment, Reason
from support.call_texts import FAMILIES
from support.call_turns import calling, guarded, lifted, received, request_in, turn
from support.tellers import TELLERS, Said

TEXT = {"type": "string"}
PAY = {"properties": {"sum": {"type": "number"}, "note": TEXT, "tags": {"type": "array"}}, "required": ["sum"]}
REQUEST = request_in("chat", {"pay": PAY, "say": {"properties": {"input": TEXT}}, "any": {"type": "object"}})
EXACT = '{ "sum":12345678901234567.890 , "note":"caf\\u00e9 <|im_end|>\\n"}'


def repaired(arguments, name="pay"):
    _, calls, context = guarded([Fragment(0, "id", name, arguments)], REQUEST, finish=Reason.TOOL_CALLS)
    return [text for _, text in calls], context.call_defects


@pytest.mark.parametrize(
    ("given", "defect"),
    [
        (EXACT * 2, "resent_arguments"),
        (EXACT[:20] + EXACT, "resent_arguments"),
        (json.dumps(EXACT), "encoded_twice"),
        (EXACT.replace("\\n", "\n"), "control_character"),
        (EXACT.replace("12345678901234567.890", '"12345678901234567.890"'), "stringified_value"),
        (f'{{"arguments": {EXACT}}}', "wrapped_arguments"),
        (json.dumps({"input": EXACT}), "wrapped_arguments"),
    ],
)
def test_a_repair_keeps_numbers_escapes_and_spacing(given, defect):
    assert repaired(given) == ([EXACT], [defect])


def test_calls_that_differ_only_in_a_late_digit_are_two():
    other = EXACT.replace(".890", ".880")
    assert repaired(EXACT + other) == ([EXACT, other], ["joined_calls"])


@pytest.mark.parametrize(
    ("first", "second"),
    [('"note": "/srv/app"', '"note": "/srv/app/tmp"'), ('"n": 1', '"n": 12'), ('"tags": ["a"]', '"tags": ["ab", "c"]')],
)
def test_an_object_that_the_next_goes_on_from_may_be_a_snapshot(first, second):
    given = f'{{"sum": 1, {first}}}{{"sum": 1, {second}}}'
    assert repaired(given) == ([given], ["invalid_json"])


def test_an_object_where_only_a_string_fits_becomes_its_own_text():
    document = '{"version":  1.10}'
    assert repaired(f'{{"sum": 1, "note": {document}}}') == (
        [f'{{"sum": 1, "note": {json.dumps(document)}}}'],
        ["object_for_string"],
    )


@pytest.mark.parametrize("note", ['["ls", "-l"]', '{"type": "string", "value": "a"}', '{"note": "a"}', "{}", "5"])
def test_a_value_that_may_stand_for_another_string_is_only_marked(note):
    given = f'{{"sum": 1, "note": {note}}}'
    assert repaired(given) == ([given], ["schema_mismatch"])


@pytest.mark.parametrize(
    ("name", "given"), [("say", '{"input": "{\\"input\\": \\"a\\"}"}'), ("any", '{"input": {"a": 1}}')]
)
def test_arguments_that_fit_as_they_are_stay_wrapped(name, given):
    assert repaired(given, name) == ([given], [])


@pytest.mark.parametrize("family", ["deepseek v4", "claude", "qwen3-coder"])
@pytest.mark.parametrize("key", ["arguments", "input"])
def test_wrapped_parameters_in_markup_are_unwrapped(family, key):
    assert lifted([FAMILIES[family]([("pay", {key: {"sum": 5}})])], REQUEST) == ("", [("pay", {"sum": 5})])


def test_a_list_that_a_template_printed_as_python_is_read_where_no_string_fits():
    markup = FAMILIES["qwen3-coder"]([("pay", {"sum": 1, "tags": "['a', {'b': True}]", "note": "['a']"})])
    assert lifted([markup], REQUEST)[1] == [("pay", {"sum": 1, "tags": ["a", {"b": True}], "note": "['a']"})]


@pytest.mark.parametrize("streamed", [True, False])
def test_blank_arguments_become_an_empty_object_where_clients_parse_them(streamed):
    for dialect in ("chat", "responses"):
        result = turn(dialect, calling("clock", ""), request=request_in(dialect, stream=streamed))
        assert b'"arguments":"{}"' in result.wire
    events = TELLERS["messages"].events(calling("clock", ""))
    assert turn("messages", stream(events)).wire == b"".join(events)


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"bare json"}))
def test_a_lift_keeps_every_digit_and_special_token(family):
    markup = FAMILIES[family]([("pay", {"sum": 0.25, "note": "a<|im_end|>\n"})]).replace(
        "0.25", "12345678901234567.890"
    )
    result = turn("chat", Said(f"{markup}<|im_end|>", size=30), request=REQUEST | {"model": "qwen3"})
    assert (result.text, result.calls[0][2]) == ("", '{"sum": 12345678901234567.890, "note": "a<|im_end|>\\n"}')


def test_reasoning_tags_in_a_value_are_never_lost_from_a_call():
    call = ("pay", {"sum": 1, "note": "a <think>b</think> c"})
    for model in ("qwen3", "minimax-m2", "deepseek-r1"):
        result = turn(
            "chat", Said(f"<think>Hm.</think>{FAMILIES['hermes']([call])}"), request=REQUEST | {"model": model}
        )
        assert received("chat", result)[1] in ([call], [])


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("a\n", "a\n"),
        ("\na\n", "a"),
        ("\na\n\n", "a\n"),
        ("\r\na.txt\r\n", "a.txt"),
        ("\na\r\n\n", "a\r\n"),
        ("\n", ""),
    ],
)
def test_only_line_breaks_that_pad_a_value_belong_to_the_markup(written, value):
    markup = f"<function=say>\r\n<parameter=input>{written}</parameter>\r\n</function>"
    assert lifted([markup], REQUEST) == ("", [("say", {"input": value})])
