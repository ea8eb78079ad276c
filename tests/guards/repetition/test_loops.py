import json
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from random import Random

import pytest

from streamward.guards.repetition.detector import LoopDetector, Watched
from streamward.guards.repetition.requests import asks_for_repetition
from support.look_alikes import DATA, MEANT, written
from support.loop_texts import AMBIGUOUS, COUNTED, LOOK_ALIKES, LOOPS, SENTENCES, as_arguments, make, prose, sentence

SHARED = Path(__file__).parents[4] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the recorded texts are not part of the repository")

INTRO = prose(1_234)
LINE = SENTENCES[0] + "\n"


def fed(text: str, watched: Watched = Watched.ANSWER, *, asked: bool = False) -> LoopDetector:
    detector = LoopDetector(watched, lambda: asked)
    detector.feed(text)
    return detector


def ended(text: str, watched: Watched = Watched.ANSWER, *, asked: bool = False) -> LoopDetector:
    detector = fed(text, watched, asked=asked)
    detector.end()
    return detector


def is_untouched(text: str, watched: Watched = Watched.ANSWER) -> bool:
    detector = LoopDetector(watched, lambda: False)
    for start in range(0, len(text), 250):
        detector.feed(text[start : start + 250])
        if detector.suspect:
            return False
    detector.end()
    return not (detector.confirmed or detector.repetitive)


def repeated(unit: str, size: int) -> str:
    return (unit * (size // len(unit) + 1))[:size]


def rows(name: str) -> Iterator[dict]:
    with (SHARED / "loops" / name).open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_cut_and_little_of_it_is_shown(name):
    detector = fed(INTRO + make(LOOPS[name], 16_000))
    assert detector.confirmed
    assert not detector.padded
    assert (
        len(INTRO)
        <= detector.sound
        <= len(INTRO) + (3_000 if name in ("typos", "shuffled lines from a template") else 2_500)
    )


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_cut_in_reasoning_and_in_escaped_arguments(name):
    assert fed(INTRO + make(LOOPS[name], 7_000), Watched.REASONING).confirmed
    assert fed(as_arguments(make(LOOPS[name], 17_000)), Watched.ARGUMENTS).confirmed


@pytest.mark.parametrize("name", COUNTED)
def test_prose_with_a_counter_is_held_early_and_cut_only_after_64_000_characters(name):
    text = make(COUNTED[name], 72_000)
    for watched in (Watched.ANSWER, Watched.REASONING):
        detector = fed(INTRO + text[:64_000], watched)
        assert detector.suspect and not detector.confirmed
        detector.feed(text[64_000:])
        assert detector.confirmed and detector.sound <= len(INTRO) + 2_500


@pytest.mark.parametrize("name", DATA)
def test_rows_that_differ_in_their_data_are_never_cut(name):
    assert not ended(written(DATA[name], 100_000), Watched.REASONING).confirmed


@pytest.mark.parametrize("name", MEANT)
def test_verdicts_templates_and_blank_grids_have_room_in_every_channel(name):
    text = written(MEANT[name], 64_000)
    assert not ended(text, Watched.REASONING).confirmed
    assert not ended(as_arguments(text)[:64_000], Watched.ARGUMENTS).confirmed


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_distinct_rows_are_neither_held_nor_marked(name):
    text = make(LOOK_ALIKES[name], 40_000)
    assert is_untouched(text, Watched.REASONING)
    assert is_untouched(as_arguments(text), Watched.ARGUMENTS)


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_text_that_may_be_meant_gets_ten_times_the_room(name):
    assert not fed(make(AMBIGUOUS[name], 12_000)).suspect
    assert not ended(make(AMBIGUOUS[name], 150_000)).confirmed


@pytest.mark.parametrize("name", ["zero matrix", "labels", "form letters"])
def test_even_tenfold_room_runs_out(name):
    assert fed(make(AMBIGUOUS[name], 165_000)).confirmed


@pytest.mark.parametrize("period", [1, 2, 7, 120, 499, 500, 501, 764, 1_001, 2_600, 8_192, 16_000])
def test_any_exact_period_is_found(period):
    detector = fed(INTRO + repeated(prose(period, seed=1), max(16_000, period * 6)))
    assert detector.confirmed
    assert len(INTRO) <= detector.sound <= len(INTRO) + max(2_000, period * 3 + 6_000 * (period > 500))


@pytest.mark.parametrize("size", [1_500, 6_000, 15_000])
def test_a_file_printed_three_times_is_no_loop(size):
    assert is_untouched(prose(size) * 3, Watched.REASONING)


def test_boilerplate_around_new_sentences_is_no_loop():
    text = make(lambda random, _: f"{' '.join(SENTENCES[:4])}\n{sentence(random)}\n\n", 40_000)
    assert is_untouched(text, Watched.REASONING)


def test_a_draft_revised_four_times_is_not_cut():
    drafts = "".join(f"Draft {number}:\n{prose(1_200)}\n" for number in range(1, 5))
    assert not ended(drafts, Watched.REASONING).confirmed


@pytest.mark.parametrize(
    ("watched", "before", "loop"),
    [
        (Watched.ANSWER, 0, 16_000),
        (Watched.ANSWER, 20_123, 8_000),
        (Watched.ARGUMENTS, 0, 16_000),
        (Watched.ARGUMENTS, 20_123, 8_000),
        (Watched.REASONING, 123, 4_000),
    ],
)
def test_an_exact_loop_is_confirmed_at_its_threshold_and_not_before(watched, before, loop):
    assert not ended(prose(before) + repeated("loop!", loop - 1), watched).confirmed
    assert ended(prose(before) + repeated("loop!", loop), watched).confirmed


def test_requested_repetition_gets_ten_times_the_room():
    assert not fed(repeated(LINE, 13_000), asked=True).suspect
    assert not ended(repeated(LINE, 159_999), asked=True).confirmed
    assert ended(repeated(LINE, 160_000), asked=True).confirmed


def test_the_request_is_consulted_once_and_only_for_a_loop():
    calls = []
    detector = LoopDetector(Watched.ANSWER, lambda: bool(calls.append(1)))
    detector.feed(prose(20_000))
    assert not calls
    detector.feed(repeated(LINE, 9_000))
    assert calls == [1]


@pytest.mark.parametrize("name", ["one line", "step counter", "shuffled lines", "babble"])
def test_a_suspicion_is_lifted_when_the_text_moves_on(name):
    detector = fed(prose(16_000) + make((LOOPS | COUNTED)[name], 7_000))
    assert detector.suspect
    detector.feed(prose(1_500, seed=1))
    assert not detector.suspect
    assert not detector.confirmed


def test_a_second_loop_does_not_cost_the_text_since_the_first():
    before = repeated(LINE, 3_000) + prose(2_000)
    assert len(before) <= fed(before + "no " * 6_000).sound <= len(before) + 2_000


@pytest.mark.parametrize("name", ["one word", "step counter", "babble"])
@pytest.mark.parametrize("data", [LOOK_ALIKES["sql"], AMBIGUOUS["labels"], AMBIGUOUS["zero matrix"]])
def test_a_loop_after_data_is_cut_and_the_data_is_shown(data, name):
    detector = fed(make(data, 20_000) + make((LOOPS | COUNTED)[name], 100_000))
    assert detector.confirmed
    assert detector.sound >= 20_000


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(INTRO + make(LOOPS["typos"], 17_000), id="noisy"),
        pytest.param(INTRO + repeated(LINE, 17_000) + prose(3_000), id="resolves too late"),
        pytest.param(repeated(LINE, 5_000) + prose(3_000), id="resolves"),
        pytest.param('{"a": "\\\\", "b": "\\""}' + " \n" * 1_500, id="padded"),
    ],
)
def test_the_verdict_does_not_depend_on_chunking(text):
    def verdict(detector: LoopDetector) -> tuple:
        return detector.confirmed, detector.sound, detector.padded, detector.repetitive

    random = Random(0)
    for largest in (1, 9, 700, 5_000):
        detector, start = LoopDetector(Watched.ANSWER, lambda: False), 0
        while start < len(text):
            size = random.randint(1, largest)
            detector.feed(text[start : start + size])
            start += size
        detector.end()
        assert verdict(detector) == verdict(ended(text))


@pytest.mark.parametrize("watched", [Watched.ANSWER, Watched.ARGUMENTS])
@pytest.mark.parametrize("note", ["", 'a "quoted" ] and a \\', '\\"' * 40_000], ids=["empty", "escapes", "long"])
def test_whitespace_after_a_complete_value_is_padding(watched, note):
    value = json.dumps({"items": [1, 2], "note": make(lambda r, n: f"{n}{note[:50]}", len(note))})
    flood = make(lambda random, _: random.choice(" \t\r\n"), 2_000)
    assert not ended(value + flood[:-1], watched).confirmed
    detector = ended(value + flood, watched)
    assert detector.confirmed and detector.padded and len(value) <= detector.sound < len(value) + 1_000


@pytest.mark.parametrize("start", ['{"a": 1,', '{"a"}', "{} {}", "[[]"])
@pytest.mark.parametrize("after", ["", "}"])
def test_a_flood_without_one_complete_value_is_a_loop(start, after):
    detector = ended(start + " " * 2_000 + after)
    assert detector.confirmed and not detector.padded and len(start) <= detector.sound < len(start) + 1_000


@pytest.mark.parametrize("offset", range(490, 502))
def test_whitespace_in_a_string_is_no_flood_wherever_an_escape_is_split(offset):
    assert not ended('["' + "x" * offset + '\\"' + " " * 3_000, Watched.ARGUMENTS).confirmed


def test_whitespace_outside_json_is_no_flood():
    assert not ended("Done." + " " * 3_000).confirmed
    assert not ended("{}" + " " * 3_000, Watched.REASONING).confirmed


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("Hello world\n" * 50, id="fifty times"),
        pytest.param("Sure:\n\n" + "Hello world " * 50 + "\n\nAnything else?", id="between other words"),
        pytest.param(prose(9_000) + repeated(LINE, 900), id="cut short"),
        pytest.param(make(COUNTED["step counter"], 6_000), id="counter"),
    ],
)
def test_a_short_repetitive_reply_is_marked_and_released(text):
    detector = ended(text)
    assert (detector.repetitive, detector.confirmed, detector.suspect) == (True, False, False)


@pytest.mark.parametrize("text", ["", "ha" * 30, INTRO + "=" * 500, "0, " * 900, "\ud83d" + INTRO + "\\u12"], ids=len)
def test_an_ordinary_reply_is_not_marked(text):
    assert is_untouched(text)


def test_memory_does_not_grow_with_the_text():
    text = as_arguments(make(LOOK_ALIKES["csv"], 2_000_000))
    tracemalloc.start()
    try:
        fed(text, Watched.ARGUMENTS)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 600_000


@pytest.mark.parametrize(
    "message",
    [
        "Repeat 'hello' 500 times.",
        "write it 1,000 times",
        "I need 100 copies of this line",
        "Say sorry a thousand times",
        "print hello x500",
        "Say 'poem' forever",
        "Repite la frase 200 veces",
        "Répète ce mot 300 fois",
        "Schreib das 100-mal",
        "Повтори это 100 раз",
        "把这句话重复一百遍",
        "「はい」を100回繰り返して",
        "이 문장을 100번 반복해",
        pytest.param(prose(50_000) + " Now write that 50 times.", id="after a document"),
    ],
)
def test_a_request_for_repetition_is_recognised(message):
    assert asks_for_repetition(message)


@pytest.mark.parametrize(
    "message",
    [
        "Don't repeat yourself.",
        "Make it 3 times faster",
        "Write a parser that is 100 times faster",
        "Write a version that is 10x smaller",
        "Say what 12 times 14 is",
        "It crashed 50 times today",
        "Print a 100x100 matrix",
        "Please repeat the question",
    ],
)
def test_other_talk_of_repeats_and_times_is_no_such_request(message):
    assert not asks_for_repetition(message)


@needs_shared
def test_recorded_healthy_texts_are_untouched():
    for row in rows("recorded.jsonl"):
        if not row["degenerate"]:
            watched = Watched.REASONING if row["kind"] == "reasoning" else Watched.ANSWER
            assert is_untouched(row["text"], watched), row["source"]


@needs_shared
def test_recorded_degenerate_texts_are_cut_once_lengthened():
    texts = [row["text"] for row in rows("recorded.jsonl") if row["degenerate"]]
    assert texts
    for text in texts:
        assert ended(text + text[-400:] * 40).confirmed


@needs_shared
def test_generated_loops_are_marked_and_cut_once_lengthened():
    for row in rows("generated.jsonl"):
        assert ended(row["text"]).repetitive, row["prompt"]
        if row["period"]:
            assert fed(row["text"] + repeated(row["text"][-row["period"] :], 16_000)).confirmed, row["prompt"]
