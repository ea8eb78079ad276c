"""Random calls, written by each family and split anywhere, come back exactly or stay text."""

import pytest

from support.call_texts import FAMILIES, MARKUP, PLAIN, model_for
from support.call_turns import LS, lifted, request_in, round_trip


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
