"""Loops that must be cut, and honest repetition that must not."""

import base64
import json
import random
import uuid

import pytest

from streamward.demo.script import HANG, stream
from streamward.guards.repetition.guard import Repetition
from support.sdk_calls import TOOLS, accumulate, calls_of, chat, listen, listen_to_failure, until

SIZE = 200
JSON_MODE = {"response_format": {"type": "json_object"}}


def prose(length, seed=0):
    rng = random.Random(seed)
    words = ("".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(length))
    return " ".join(words)[: length - 2] + ".\n"


def looping(unit, length=60_000):
    return unit * (length // len(unit))


def stuck(*events):
    """A generation that only the proxy can end."""
    return stream(chat.opening(), *events, HANG)


async def cut(start_sdk, provider, reply, **fields):
    provider.play(reply)
    heard = await listen_to_failure(await start_sdk(), **fields)
    assert (heard.error.code, heard.finishes, heard.fragments) == ("repetition", [], [])
    await until(lambda: all(request.ended.is_set() for request in provider.requests))
    return heard


@pytest.mark.parametrize("unit", ["<|pad|>", "again ", prose(300), prose(3_700)], ids=len)
async def test_a_verbatim_loop_in_the_answer_is_cut_and_never_continued(start_sdk, provider, unit):
    text = "Here it is. " + looping(unit)
    heard = await cut(start_sdk, provider, stuck(chat.text(text, SIZE)))
    assert heard.text.startswith("Here it is. ") and text.startswith(heard.text)
    assert len(heard.text) < max(2_500, 4 * len(unit))
    assert len(provider.requests) == 1


@pytest.mark.parametrize("unit", ["wait ", prose(540)], ids=len)
async def test_a_loop_in_reasoning_gets_one_more_try(start_sdk, provider, unit):
    provider.play(stuck(chat.reasoning(looping(unit, 12_000), SIZE)), chat.answer("Four."))
    heard = await listen(await start_sdk())
    assert (heard.text, heard.finishes) == ("Four.", ["stop"])
    await until(provider.requests[0].ended.is_set)


async def test_a_short_loop_is_delivered_whole_and_marked(start_sdk, provider):
    text = "Hello world\n" * 50
    provider.play(chat.answer(text, 12))
    heard = await listen(await start_sdk())
    assert (heard.text, heard.finishes, heard.mark["repairs"]) == (text, ["stop"], ["repetitive"])


@pytest.mark.parametrize("key", ["content", "reasoning_content"])
async def test_a_loop_in_which_only_a_step_number_changes_is_cut(start_sdk, provider, key):
    step = "Step {}: I should check the file once more, to be sure that nothing was missed before I go on.\n\n"
    await cut(start_sdk, provider, stuck(chat.text("".join(map(step.format, range(800))), SIZE, key)))


async def test_reasoning_that_only_recycles_its_phrases_is_cut(start_sdk, provider):
    phrases = [prose(70, seed) for seed in range(8)]
    await cut(start_sdk, provider, stuck(chat.reasoning("".join(random.Random(1).choices(phrases, k=600)), SIZE)))


async def test_a_whitespace_flood_inside_json_fails(start_sdk, provider):
    heard = await cut(start_sdk, provider, stuck(chat.text('{"name": "Ada",' + " \n\t" * 1_500, SIZE)), **JSON_MODE)
    assert heard.text.rstrip() == '{"name": "Ada",'


async def test_a_whitespace_flood_after_a_complete_value_just_ends_the_reply(start_sdk, provider):
    provider.play(stuck(chat.text('{"name": "Ada"}' + "\n" * 4_000, SIZE)))
    heard = await listen(await start_sdk(), **JSON_MODE)
    assert (json.loads(heard.text), heard.finishes) == ({"name": "Ada"}, ["stop"])
    await until(provider.requests[0].ended.is_set)


@pytest.mark.parametrize(
    "arguments",
    [
        '{"path":' + " " * 4_000,
        '{"text": "' + "\\u0000" * 40_000,
        '{"path": "' + "".join(f"/{uuid.UUID(int=random.Random(n % 3).getrandbits(128))}" for n in range(2_000)),
    ],
    ids=["whitespace", "escaped nuls", "path segments"],
)
async def test_a_loop_in_tool_arguments_is_cut_and_nothing_can_run(start_sdk, provider, arguments):
    reply = stream(chat.opening(), chat.call("write", arguments, size=SIZE), chat.ending("length"))
    await cut(start_sdk, provider, reply, tools=TOOLS)


async def test_a_loop_inside_valid_arguments_is_not_released(start_sdk, provider):
    arguments = json.dumps({"command": looping("rm -r build && make; ")})
    reply = stream(chat.opening(), chat.call("write", arguments, size=SIZE), chat.ending("tool_calls"))
    await cut(start_sdk, provider, reply, tools=TOOLS)


async def test_thousands_of_the_same_few_calls_are_cut(start_sdk, provider):
    calls = [chat.call("write", json.dumps({"path": f"src/part_{n % 9}.py"}), n, SIZE) for n in range(2_000)]
    await cut(start_sdk, provider, stuck(*calls), tools=TOOLS)


HONEST = {
    "table": "|a|b|c|d|\n|:-:|:-:|:-:|:-:|\n" + "".join(f"|{prose(12, n)[:9]}|yes|no|{n * 7}|\n" for n in range(900)),
    "shared prefix": "".join(f"- The committee resolved at its last meeting that {prose(40, n)}" for n in range(250)),
    "rules and leaders": "".join(f"{'─' * 100}\n{prose(30, n)[:-2]} {'.' * 90} {n}\n" for n in range(100)),
    "base64 zeros": prose(16_000) + base64.b64encode(bytes(3_000)).decode() + prose(200, 1),
    "placeholders": prose(16_000) + "VALUES " + "(?, ?, ?), " * 300 + prose(200, 1),
    "indented code": "".join(f"{' ' * 48}{prose(20, n).split()[0]} = f({n})\n" for n in range(400)),
}


@pytest.mark.parametrize("name", HONEST)
async def test_honest_repetition_arrives_whole_as_text_and_as_arguments(start_sdk, provider, name):
    text, arguments = HONEST[name], json.dumps({"text": HONEST[name]})
    provider.play(
        stream(chat.opening(), chat.text(text, 500), chat.call("write", arguments, size=500), chat.ending("tool_calls"))
    )
    final = await accumulate(await start_sdk())
    assert (final.choices[0].message.content, calls_of(final)) == (text, [("write", arguments)])
    assert len(provider.requests) == 1


async def test_chunks_without_choices_do_not_blind_the_guard(start_sdk, provider):
    events = [event for piece in chat.text(looping("again "), SIZE) for event in (piece, chat.chunk(choices=[]))]
    await cut(start_sdk, provider, stuck(events))


async def test_a_guard_that_throws_lets_the_stream_through(start_sdk, provider, monkeypatch):
    thrown = []

    def throw(*_):
        thrown.append(True)
        raise RuntimeError

    monkeypatch.setattr(Repetition, "take", throw)
    provider.play(chat.answer("All of it, in many pieces."))
    heard = await listen(await start_sdk())
    assert (heard.text, heard.finishes, len(thrown)) == ("All of it, in many pieces.", ["stop"], 1)
