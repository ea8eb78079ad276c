"""An answer is held to the JSON format that its request demands, in every dialect, streamed or not."""

import json
import random

import pytest

from streamward.demo.script import RESET, body, stream
from streamward.guards.json_text import values_in
from support.native import FORMS
from support.simulation import ask, chat, simulate
from support.tellers import TELLERS, Said
from support.wire_tools import ASKED, DIALECT, accumulated, text_and_calls

SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
ADA = '{"name": "Ada {the first}", "age": 36}'
FORMATS = {
    "chat": {"response_format": {"type": "json_schema", "json_schema": {"name": "person", "schema": SCHEMA}}},
    "responses": {"text": {"format": {"type": "json_schema", "name": "person", "schema": SCHEMA}}, "store": False},
    "messages": {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
}
JSON_MODE = {"response_format": {"type": "json_object"}}


class Run:
    """One turn in which each attempt gets the next of `answers`, as the dialect's SDK reads it."""

    def __init__(self, name, streamed, *answers, **settings):
        teller = TELLERS[name]
        said = [one if isinstance(one, Said) else Said(one, id=f"n{at}") for at, one in enumerate(answers)]
        replies = [stream(teller.events(one)) if streamed else body(teller.whole(one)) for one in said]
        request = ASKED[name] | FORMATS[name] | {"stream": streamed}
        result = simulate(*replies, request=request, dialect=DIALECT[name], **settings)
        self.repairs = result.turn.report.repairs - {"usage_estimated"}
        self.requests, self.is_untouched = result.requests, result.wire == b"".join(replies[0].steps)
        if not self.is_untouched:
            self.text = text_and_calls(name, accumulated(name, result.wire) if streamed else result.events[0])[0]


@pytest.fixture(params=[(name, streamed) for name in FORMATS for streamed in (True, False)], ids=str)
def run(request):
    return lambda *answers, **settings: Run(*request.param, *answers, **settings)


@pytest.mark.parametrize(
    "said",
    [
        Said(ADA, "She was born in 1815."),
        Said(f"\n {ADA}\n"),
        Said("I will look her up.", calls=(("search", "{}"),)),
        Said('{"name": "A', finish="length"),
        Said("Let me think about", finish="length"),
    ],
)
def test_valid_json_a_call_and_a_token_limit_are_untouched(run, said):
    turn = run(said)
    assert turn.is_untouched and len(turn.requests) == 1


@pytest.mark.parametrize(
    "wrapped",
    [
        f"```json\n{ADA}\n```",
        f"Here she is [1]:\n\n~~~\n{ADA}\n~~~\n\nNote: the age is a guess.",
        f"{ADA}\n\nI hope that this helps!",
        f'The form is {{"name": "..."}}, so: {ADA}',
        ADA * 2,
        f"The answer is {ADA}.",
        f"Here she is: {ADA} as you asked.",
        f"```json {ADA}``` is all that I know.",
    ],
)
def test_one_valid_value_is_unwrapped(run, wrapped):
    turn = run(wrapped)
    assert (turn.text.strip(), turn.repairs, len(turn.requests)) == (ADA, {"json_unwrapped"}, 1)


@pytest.mark.parametrize("wrong", ["Meet Ada, who is 36.", '```\n{"name": "Ada"}\n```', f"```json\n{ADA[:-1]}\n```"])
def test_anything_else_gets_one_correction_that_spells_out_the_schema(run, wrong):
    turn = run(Said(wrong, "A person, then."), f"```json\n{ADA}\n```")
    assert (turn.text, turn.repairs) == (ADA, {"correction", "json_unwrapped"})
    *_, shown, told = turn.requests[1].json.get("messages") or turn.requests[1].json["input"]
    assert json.dumps(wrong)[1:-1] in json.dumps(shown) and '\\"required\\"' in json.dumps(told)


@pytest.mark.parametrize(
    ("prose", "schema"),
    [
        ("I cannot do that. An empty object {} would mislead you.", {}),
        ("There is no such person, and I will not answer with `{}`.", {}),
        ('I need more. Send it as `{"name": "x"}`, and I will convert it.', {}),
        ("I found nothing, see [1].", {"type": "array"}),
    ],
)
def test_a_value_that_a_sentence_only_mentions_is_not_the_answer(prose, schema):
    request = ask(response_format={"type": "json_schema", "json_schema": {"name": "any", "schema": schema}})
    result = simulate(chat.answer(prose), request=request)
    assert (result.text, result.mark["repairs"]) == (prose, ["correction", "json_invalid"])


def test_a_second_failure_lets_the_first_answer_go_on_marked(run):
    turn = run("Meet Ada, who is 36.", "Sorry! She is called Ada.")
    assert (turn.text, turn.repairs, len(turn.requests)) == ("Meet Ada, who is 36.", {"correction", "json_invalid"}, 2)


def test_the_guard_can_be_turned_off(run):
    assert run(f"```json\n{ADA}\n```", guards={"structured_output": False}).is_untouched


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("streamed", [True, False])
def test_ollamas_and_geminis_own_apis_are_guarded_too(form, streamed):
    replies, request = (Said("Meet Ada."), Said(f"```json\n{ADA}\n```")), form.request(streamed=streamed, schema=SCHEMA)
    assert form.heard(form.turn(*replies, streamed=streamed, request=request)).text == ADA


def test_a_stream_that_opens_as_json_stays_live_and_is_only_marked():
    broken = '{"name": "Ada", "age": 36'
    result = simulate(stream(chat.text(broken), 5.0, chat.ending()), request=ask(**JSON_MODE))
    assert (result.text, result.mark["repairs"], len(result.requests)) == (broken, ["json_invalid"], 1)
    assert b"".join(data for at, data in result.writes if at < 1).count(b'"content"') == len(chat.text(broken))


def test_an_unstreamed_value_that_does_not_fit_is_told_what_is_wrong():
    turn = Run("chat", False, '{"name": "Ada", "age": "old"}', ADA)
    assert turn.text == ADA and "age" in turn.requests[1].json["messages"][-1]["content"].partition("Schema")[0]


def test_a_refusal_is_no_fault():
    refusal = body(chat.completion(None, refusal="I cannot help with that."))
    stopped = stream(chat.text("I cannot"), chat.ending("content_filter"))
    for reply, streamed in ((refusal, False), (stopped, True)):
        result = simulate(reply, request=ask(stream=streamed, **JSON_MODE))
        assert (result.wire, len(result.requests)) == (b"".join(reply.steps), 1)


def test_the_rest_of_a_value_that_the_client_began_is_untouched():
    messages = [{"role": "user", "content": "A person."}, {"role": "assistant", "content": '{"name":'}]
    reply = chat.answer(' "Ada", "born": {"year": 1815}}')
    assert simulate(reply, request=ask(messages=messages, **JSON_MODE)).wire == b"".join(reply.steps)


def test_a_comment_in_an_earlier_message_is_no_part_of_the_answer():
    teller = TELLERS["responses"]
    reply = teller.whole(Said(ADA))
    reply["output"][:0] = teller.whole(Said("I will make one up.", id="comment"))["output"]
    result = simulate(body(reply), request=ASKED["responses"] | FORMATS["responses"], dialect=DIALECT["responses"])
    assert result.events == [reply]


def test_each_choice_is_unwrapped_or_marked_by_itself():
    chunks = [chat.chunk({"content": text}, index=at) for at, text in enumerate((f"```\n{ADA}\n```", "No."))]
    ending = chat.chunk(finish="stop", index=1), *chat.ending()
    result = simulate(stream(chunks, ending), request=ask(n=2, **JSON_MODE))
    assert (result.joined("content", 0), result.joined("content", 1)) == (ADA, "No.")
    assert (result.mark["repairs"], len(result.requests)) == (["json_invalid", "json_unwrapped"], 1)


def test_a_held_answer_that_is_cut_is_simply_asked_for_again():
    result = simulate(stream(chat.text('```json\n{"na'), RESET), chat.answer(ADA), request=ask(**JSON_MODE))
    assert (result.text, result.mark["repairs"]) == (ADA, ["retry"])


@pytest.mark.parametrize(
    "text",
    [
        'So: {"person": {"name": "Ada"}, "age": ',
        'So: {\'person\': {"name": "Ada"}}',
        'So: [{"name": "Ada"}, {"name": "Bo',
        'So: {"name": "Ada"}, "age": 36}',
    ],
)
def test_a_part_of_a_broken_value_never_passes_for_the_whole(text):
    assert values_in(text, lists_too=True) == []


def test_a_value_is_delivered_as_written_however_it_was_split():
    rng = random.Random(5)
    for _ in range(60):
        inner = json.dumps("".join(rng.choices('{}[]"\\`\n é', k=8)))
        value = f'{{"a": {inner}, "b": [{{"c": 12345678901234567.890}}]}}'
        before, after = rng.choice(["", "```json\n", "Sure: "]), rng.choice(["", "\n```", ". Done."])
        result = simulate(chat.answer(before + value + after, rng.randint(1, 30)), request=ask(**JSON_MODE))
        assert (result.text.rstrip(), len(result.requests)) == (value, 1)
