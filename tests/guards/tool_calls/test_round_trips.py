"""Random calls, written by each family and split anywhere, come back exactly or stay text."""

import random

import pytest

from support.call_texts import FAMILIES, MARKUP, PLAIN, model_for
from support.call_turns import LS, lifted, request_in, round_trip
from support.simulation import scattered


@pytest.mark.parametrize("family", FAMILIES)
def test_ordinary_values_come_back_exactly(family):
    assert {round_trip(family, seed, PLAIN) for seed in range(5)} == {"exact"}


@pytest.mark.parametrize("family", FAMILIES)
def test_markup_inside_a_value_never_makes_another_call(family):
    assert {round_trip(family, seed, MARKUP) for seed in range(5)} <= {"exact", "text"}


@pytest.mark.parametrize("family", FAMILIES)
def test_markup_that_breaks_off_gives_no_part_of_a_call(family):
    text, request = FAMILIES[family]([LS]), request_in("chat", model=model_for(family))
    for end in range(1, len(text), 3):
        assert lifted([text[:end]], request) in [(text[:end], []), ("", [LS])]


def test_calls_among_text_are_lifted_all_or_none_however_the_reply_is_split():
    between = ["\n", "Next:\n", "and ", "Done.", "a < b. ", "`", "</tool_call>", "<tool_call>", "\n\n[1] {x}\n", '"']
    lifts = 0
    for seed in range(300):
        rng = random.Random(seed)
        family = rng.choice([name for name in FAMILIES if model_for(name) == "m"])
        calls = [("shell", {"command": f"step{at}"}) for at in range(rng.randint(1, 3))]
        text = "".join(f"{FAMILIES[family]([call])}{rng.choice(between)}" for call in calls)
        got = lifted([text])
        assert got == lifted(scattered(text, rng, most=9)), seed
        assert got == (text, []) or (got[1] == calls and "step" not in got[0]), seed
        lifts += bool(got[1])
    assert lifts > 100
