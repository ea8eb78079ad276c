"""The loop detector's speed and accuracy: python bench/loops.py"""

import json
import sys
import sysconfig
import time
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

from streamward.guards.repetition.detector import LoopDetector, Watched

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import held_out_texts, look_alikes
from support.look_alikes import Writer, written
from support.loop_texts import AMBIGUOUS, COUNTED, LOOK_ALIKES, LOOPS, SENTENCES, Maker, as_arguments, make, prose

SIZE = 500_000
SEEDS = range(5)
ALL_LOOPS = LOOPS | COUNTED
RECORDED = Path(__file__).parents[2] / "shared" / "loops"


def _broken_off(maker: Maker, size: int) -> Maker:
    """Loops that each resolve before they are confirmed, so that the detector never gets to stop."""
    return lambda random, row: make(maker, size, row) + prose(1_100, row)


HARD: dict[str, Maker] = {
    **LOOK_ALIKES,
    **{
        f"{name}, broken off": _broken_off(ALL_LOOPS[name], 7_000)
        for name in ("one character", "typos", "step counter")
    },
    **{
        f"{name}, in bursts": _broken_off(ALL_LOOPS[name], 2_000)
        for name in ("fillers", "chinese with counter", "babble")
    },
    "two letters": lambda r, n: "".join(r.choices("AB", k=100)),
    "nearly periodic": lambda r, n: "0" * r.randrange(300, 900) + "1",
    "nearly periodic letters": lambda r, n: "A" * r.randrange(1, 40) + r.choice("BCDEFGH"),
    "short strings": lambda r, n: f'["{n}","","","","","","","\\"",""],',
    "nearly a loop": lambda r, n: f"{n * 7} {r.choice(SENTENCES)} ",
}


def detect(text: str, watched: Watched = Watched.ANSWER, chunk: int = SIZE * 10) -> tuple[LoopDetector, int]:
    """The verdict, and after how many chunks the text was suspect."""
    detector, held = LoopDetector(watched, lambda: False), 0
    for start in range(0, len(text), chunk):
        detector.feed(text[start : start + chunk])
        held += detector.suspect
    detector.end()
    return detector, held


def count_windows(text: str) -> None:
    Counter(text[start : start + 60] for start in range(len(text) - 59))


def seconds(work: Callable[..., object], *arguments: object, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work(*arguments)
        times.append(time.process_time() - started)
    return min(times)


def report_speed() -> None:
    texts = {name: make(maker, SIZE) for name, maker in HARD.items()}
    costs = {name: seconds(detect, text) for name, text in texts.items()}
    ratios = {name: seconds(count_windows, text, repeats=1) / costs[name] for name, text in texts.items()}
    slowest = max(costs, key=costs.__getitem__)
    print(f"{SIZE:,} characters, against counting every 60-character window:")
    for name in dict.fromkeys(["prose", slowest, *sorted(ratios, key=ratios.__getitem__)[:5]]):
        print(f"  {name:36}{costs[name] * 1e3:6.1f} ms {ratios[name]:6.1f}x faster")
    tenfold = seconds(detect, make(HARD[slowest], SIZE * 10), repeats=2) / costs[slowest]
    print(f"ten times the slowest text ({slowest}) takes {tenfold:.1f} times as long")


def report_calls() -> None:
    def feed(pieces: Iterable[str]) -> None:
        detector = LoopDetector(Watched.ANSWER, lambda: False)
        for piece in pieces:
            detector.feed(piece)
        detector.end()

    text = prose(SIZE)
    pieces = [text[start : start + 4] for start in range(0, SIZE, 4)]
    print(f"feed, 4 characters a call: {seconds(feed, pieces) / len(pieces) * 1e6:.2f} us")
    short = seconds(lambda: [feed([text[:300]]) for _ in range(10_000)]) / 10_000
    print(f"a whole reply of 300 characters: {short * 1e6:.2f} us")


def report_loops() -> None:
    shown, tried = [], 0
    for name, maker in ALL_LOOPS.items():
        for seed in SEEDS:
            before = prose(Random(seed).randrange(5_000), seed)
            detector, _ = detect(before + make(maker, 20_000 if name in LOOPS else 72_000, seed))
            tried += 1
            if detector.confirmed:
                shown.append(detector.sound - len(before))
            else:
                print(f"  missed: {name}, seed {seed}")
    print(f"loops cut: {len(shown)} of {tried}; characters shown: median {median(shown):,.0f}, most {max(shown):,}")


def report_harm(title: str, texts: list[str]) -> None:
    verdicts = [detect(text, Watched.ANSWER, 500) for text in texts]
    verdicts += [detect(as_arguments(text), Watched.ARGUMENTS, 500) for text in texts]
    print(
        f"{title}, plain and as tool arguments: {len(verdicts)} texts,",
        f"{sum(detector.confirmed for detector, _ in verdicts)} cut,",
        f"{sum(held > 0 for _, held in verdicts)} held for a while,",
        f"{sum(detector.repetitive for detector, _ in verdicts)} marked",
    )


def report_cuts(title: str, writers: dict[str, Writer], size: int, wanted: bool) -> None:
    """Each kind of text, with two seeds, in all three channels."""
    wrong: Counter[str] = Counter()
    trials = list(product(writers.items(), range(2), Watched))
    for (name, writer), seed, watched in trials:
        text = written(writer, size, seed)
        text = as_arguments(text)[:size] if watched is Watched.ARGUMENTS else text
        wrong[name] += detect(prose(300 + 777 * seed, seed) + text, watched)[0].confirmed != wanted
    fault = "missed" if wanted else "falsely cut"
    print(f"{title}, {size:,} characters: {wrong.total()} of {len(trials)} {fault}", dict(+wrong) or "")


def report_recorded() -> None:
    def rows(name: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (RECORDED / name).read_bytes().splitlines()]

    recorded = rows("recorded.jsonl")
    report_harm("recorded healthy texts", [row["text"] for row in recorded if not row["degenerate"]])
    loops = [row["text"] + row["text"][-400:] * 40 for row in recorded if row["degenerate"]]
    periodic = [row for row in rows("generated.jsonl") if row["period"]]
    loops += [row["text"] + row["text"][-row["period"] :] * (16_000 // row["period"]) for row in periodic]
    print(f"real loops, lengthened: {sum(detect(text)[0].confirmed for text in loops)} of {len(loops)} cut")


def report_accuracy() -> None:
    report_loops()
    for title, texts in (("tuned on", look_alikes), ("held out", held_out_texts)):
        report_cuts(f"{title}: rows of data", texts.DATA, 200_000, wanted=False)
        report_cuts(f"{title}: verdicts, templates and grids", texts.MEANT, 64_000, wanted=False)
    report_cuts("held out: loops", held_out_texts.LOOPS, 20_000, wanted=True)
    report_cuts("held out: loops with a counter", held_out_texts.COUNTED_LOOPS, 170_000, wanted=True)
    if RECORDED.is_dir():
        report_recorded()


if __name__ == "__main__":
    report_speed()
    report_calls()
    report_accuracy()
    report_harm("look-alikes", [make(maker, 60_000, seed) for maker in LOOK_ALIKES.values() for seed in SEEDS])
    report_harm("ambiguous", [make(maker, 60_000) for maker in AMBIGUOUS.values()])
    library = Path(sysconfig.get_path("stdlib"))
    files = [path for path in library.rglob("*.py") if "site-packages" not in path.parts]
    report_harm("standard library", [path.read_text(errors="replace") for path in files])
