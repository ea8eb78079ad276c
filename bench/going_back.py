"""How often a healthy continuation is taken for one that goes back, and how often one that does is missed.

python bench/going_back.py [FILE.jsonl ...]

The texts are the start of each module of Python's standard library, and the `text` of each row in the given files.
Each is cut at random places. A healthy continuation is the rest of the text; a refused one is tried again from where it
was stopped, as the proxy does. One that goes back ends its line, and then starts 2 to 12 lines earlier.
"""

import json
import random
import sys
import sysconfig
from collections import Counter
from pathlib import Path

from rig.command import print_table
from streamward.turn.resume.join import Misfit
from streamward.turn.resume.repeats import RepeatWatch

CUTS, LONGEST, RESUMES = 5, 6000, 3


def watched(delivered, rest):
    """Return what of `rest` is delivered, and whether it fitted."""
    watch, given = RepeatWatch(delivered), ""
    try:
        for at in range(0, len(rest), 16):
            given += watch.feed(rest[at : at + 16])
        return given + watch.end(), True
    except Misfit:
        return given, False


def attempts_to_join(text, cut):
    for attempt in range(1, RESUMES + 1):
        given, fits = watched(text[:cut], text[cut:])
        if fits:
            return "first" if attempt == 1 else "later"
        cut += len(given)
    return "never"


def row_for(name, texts, rng):
    counts = Counter()
    for text in texts:
        for cut in (rng.randrange(20, len(text)) for _ in range(CUTS if len(text) > 200 else 0)):
            counts.update(["cuts", attempts_to_join(text, cut)])
            lines = text[:cut].splitlines(keepends=True)
            back = len("".join(lines[: max(len(lines) - 1 - rng.randint(2, 12), 0)]))
            if (end := text.find("\n", cut - 1) + 1) and end - back >= 100:
                counts.update(backs=1, missed=watched(text[:cut], text[cut:end] + text[back:])[1])
    return [name, *(str(counts[key]) for key in ("cuts", "first", "later", "never", "backs", "missed"))]


if __name__ == "__main__":
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    sources = {"standard library": [f"```python\n{file.read_text()[:LONGEST]}" for file in modules]}
    for file in map(Path, sys.argv[1:]):
        rows = map(json.loads, file.read_text().splitlines())
        sources[file.name] = [row["text"][:LONGEST] for row in rows if not row.get("degenerate")]
    head = ["Texts", "Healthy cuts", "Joined at once", "Joined later", "Never joined", "Going back", "Missed"]
    print_table(head, (row_for(name, texts, random.Random(1)) for name, texts in sources.items()))
