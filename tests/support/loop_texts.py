"""Seeded texts for the loop detector: loops, and legitimate texts that look like loops.

Each maker takes a random generator and a row number, and returns one more piece of its text.
"""

import base64
import itertools
import json
from collections.abc import Callable
from random import Random

Maker = Callable[[Random, int], str]

WORDS = (  # noqa: SIM905
    "river stone garden window letter market engine harbour winter candle bridge forest signal pocket ladder meadow "
    "copper thread valley mirror basket lantern orchard anchor saddle timber furnace pebble compass blanket carries "
    "opens follows mends weighs paints guards measures gathers crosses quiet narrow bright heavy early distant "
    "plain careful hollow steady the a of under beside with and before"
).split()
SENTENCES = [
    "Let me check the configuration file again.",
    "Wait, that does not look right to me.",
    "I should read the error message more carefully.",
    "Actually, the problem may be in the import order.",
    "So the test fails because the fixture is missing.",
    "Hmm, I need to think about this differently.",
    "The function returns early when the list is empty.",
    "Okay, I will try the other approach instead.",
]
PARAGRAPH = " ".join(SENTENCES)
CHINESE = "我需要再检查一下这个配置文件是否正确，然后继续执行下一个操作。"


def make(maker: Maker, size: int, seed: int = 0) -> str:
    random, pieces, length = Random(seed), [], 0
    for row in itertools.count(1):
        if length >= size:
            break
        pieces.append(maker(random, row))
        length += len(pieces[-1])
    return "".join(pieces)[:size]


def sentence(random: Random, _row: int = 0) -> str:
    return " ".join(random.choices(WORDS, k=random.randint(6, 16))).capitalize() + random.choice([". ", ". ", ".\n\n"])


def prose(size: int, seed: int = 0) -> str:
    return make(sentence, size, seed)


def as_arguments(text: str) -> str:
    """The text as a tool call that is still being written."""
    return json.dumps({"path": "notes.txt", "content": text})[:-2]


def _name(random: Random) -> str:
    return "".join(random.choice("bdfgklmnprst") + random.choice("aeiou") for _ in range(3)).capitalize()


def _with_typos(random: Random, text: str, rate: float) -> str:
    return "".join(random.choice("abcdefghijklmnop") if random.random() < rate else letter for letter in text)


def _with_filler(random: Random, text: str) -> str:
    words = text.split()
    words.insert(random.randrange(len(words)), random.choice(["really", "just", "now", "again", "indeed", "well"]))
    return " ".join(words)


def _clock(row: int) -> str:
    return f"{row // 3600 % 24:02}:{row // 60 % 60:02}:{row % 60:02}"


def _sparse_bytes(random: Random, _row: int) -> str:
    return base64.b64encode(random.randbytes(90) + bytes(random.choice([300, 3_000, 15_000]))).decode()


def _bottles(_random: Random, row: int) -> str:
    left = 9_999 - row
    return (
        f"{left} bottles of beer on the wall, {left} bottles of beer.\n"
        f"Take one down and pass it around, {left - 1} bottles of beer on the wall.\n\n"
    )


def _hanoi_move(_random: Random, row: int) -> str:
    source, target = "ABC"[(row & row - 1) % 3], "ABC"[((row | row - 1) + 1) % 3]
    return f"Move disk {(row & -row).bit_length()} from {source} to {target}\n"


LOOPS: dict[str, Maker] = {
    "one character": lambda r, n: "!",
    "one letter": lambda r, n: "A",
    "blank lines": lambda r, n: "\n",
    "one word": lambda r, n: "I'll ",
    "quoted words in turn": lambda r, n: '"to be", "to run", "to eat", "to sleep", ',
    "one line": lambda r, n: SENTENCES[0] + "\n",
    "paragraph": lambda r, n: PARAGRAPH + "\n\n",
    "chinese": lambda r, n: CHINESE,
    "emoji": lambda r, n: "🎉✨",
    "shuffled lines": lambda r, n: r.choice(SENTENCES) + "\n",
    "shuffled lines from a template": lambda r, n: f"This is thought {r.randrange(8)} about the same problem.\n",
    "shuffled sentences": lambda r, n: r.choice(SENTENCES) + " ",
    "rotating line": lambda r, n: "\n".join([*SENTENCES[:3], r.choice(SENTENCES[3:]), ""]),
    "rotating code": lambda r, n: f"import os\nx = load(path)\nprint(x)\nrun({r.choice(WORDS[:5])})\n",
    "babble": lambda r, n: r.choice(["the ", "of ", "wait ", "so, "]),
    "babble without spaces": lambda r, n: r.choice(["ing", "the", "lol"]),
    "chinese babble": lambda r, n: r.choice(["的", "我们", "了", "是"]),
    "typos": lambda r, n: _with_typos(r, PARAGRAPH, 0.01) + "\n",
    "fillers": lambda r, n: _with_filler(r, " ".join(SENTENCES[:2])) + "\n",
    "changing punctuation": lambda r, n: SENTENCES[0][:-1] + r.choice([".", "!", "...", ","]) + " " * r.randint(1, 3),
    "growing name": lambda r, n: f"CREATE TABLE visit{'_status' * n} (\n  id INT PRIMARY KEY,\n  note TEXT\n);\n\n",
    "growing selector": lambda r, n: f"nav a:hover{':active' * n} {{\n\tcolor: #fff;\n\tfont-size: 14px;\n}}\n",
}

# Prose that differs only in a counter.
COUNTED: dict[str, Maker] = {
    "step counter": lambda r, n: f"Step {n}: {SENTENCES[0]}\n",
    "list counter": lambda r, n: f"{n}. {SENTENCES[2]}\n",
    "counter in mid-sentence": lambda r, n: f"Now I will look at the file for time number {n} and see what it says. ",
    "counter and constants": lambda r, n: f"Attempt {n}: the server on port 8080 answered 503, so I will try again.\n",
    "counter named twice": lambda r, n: f"Step {n} is done, so I will now go on to step {n + 1}.\n",
    "paragraph with counter": lambda r, n: f"Iteration {n}. {PARAGRAPH}\n\n",
    "heading with counter": lambda r, n: f"**Part {n}: {r.choice(['Dispute', 'Termination', 'Final Terms'])}**\n\n",
    "chinese with counter": lambda r, n: f"第{n}步：{CHINESE}",
    "shuffled lines with counter": lambda r, n: f"Step {n}: {r.choice(SENTENCES)}\n",
}

LOOK_ALIKES: dict[str, Maker] = {
    "prose": sentence,
    "csv": lambda r, n: f"{n},{r.choice(WORDS[:4])},active,{r.randint(18, 70)}\n",
    "csv with one changing id": lambda r, n: f"user{n},user{n}@example.com,active,United States\n",
    "csv with spaces": lambda r, n: f"{n}, Jane Doe, head of the sales team, New York, active\n",
    "yaml with long texts": lambda r, n: f"- id: {n}\n  text: {PARAGRAPH}\n",
    "answer key": lambda r, n: f"**Question {n}:** {r.choice('ABCD')}\n",
    "markdown table": lambda r, n: f"| {n} | Standard widget | In stock | Ships within two days |\n",
    "table of names": lambda r, n: f"| {_name(r)} | Yes | No | Yes |\n",
    "numbered list": lambda r, n: f"{n}. {sentence(r).strip()}\n",
    "numbered items": lambda r, n: f"{n}. Item {n}\n",
    "list with a shared prefix": lambda r, n: f"- Make sure that the nightly job has backed up {sentence(r)}\n",
    "log": lambda r, n: f"2025-03-01 {_clock(n)} INFO {r.choice(SENTENCES[:3])}\n",
    "log without levels": lambda r, n: f"[{_clock(n * 5)}] {SENTENCES[0]}\n",
    "log with a sequence number": lambda r, n: f"INFO worker finished the batch number {n} without errors\n",
    "sql": lambda r, n: f"INSERT INTO users (id, name, role) VALUES ({n}, 'Test User', 'member');\n",
    "yaml": lambda r, n: f"- name: service-{n}\n  image: app:latest\n  replicas: 2\n  restart: always\n",
    "yaml with names": lambda r, n: f"- name: {_name(r)}\n  image: app:latest\n  replicas: 2\n  restart: always\n",
    "yaml with ids": lambda r, n: f"- id: {n}\n  note: This is a sample record for the tests\n  active: true\n",
    "json": lambda r, n: json.dumps({"id": n, "note": "A sample record for the integration tests"}, indent=2) + ",\n",
    "test cases": lambda r, n: f"def test_case_{n}():\n    assert double({n}) == {2 * n}\n\n\n",
    "calls": lambda r, n: f"print(describe({n}))\n",
    "html": lambda r, n: f'<li class="item">Item number {n} of the list</li>\n',
    "ids in prose": lambda r, n: f"The account user{n} was created and a welcome message was sent.\n",
    "multiplication": lambda r, n: f"{n // 12 + 1} times {n % 12 + 1} equals {(n // 12 + 1) * (n % 12 + 1)}.\n",
    "squares": lambda r, n: f"The square of the number {n} is equal to {n * n}.\n",
    "scores": lambda r, n: f"Student {n} has scored {r.randint(1, 5)} points in the final exam.\n",
    "sentences from a template": lambda r, n: f"{_name(r)} lives in {_name(r)} and works as a {r.choice(WORDS)}.\n",
    "counting": lambda r, n: f"{n}, ",
    "fizzbuzz": lambda r, n: ("Fizz" * (n % 3 == 0) + "Buzz" * (n % 5 == 0) or str(n)) + "\n",
    "bottles": _bottles,
    "dot leaders": lambda r, n: f"{_name(r)} {r.choice(WORDS)} ".ljust(70, ".") + f" {n * 3}\n",
    "box drawing": lambda r, n: f"├{'─' * 30}┼{'─' * 30}┤\n│{_name(r):30}│{r.choice(WORDS):30}│\n",
    "binary matrix": lambda r, n: " ".join(r.choices("01", k=40)) + "\n",
    "maze": lambda r, n: "".join(r.choices("# ", k=60)) + "\n",
    "dna": lambda r, n: "".join(r.choices("ACGT", k=60)) + "\n",
    "truth table": lambda r, n: " ".join("true" if bit == "1" else "false" for bit in f"{n:012b}") + "\n",
    "chinese prose": lambda r, n: "".join(chr(0x4E00 + r.randrange(300)) for _ in range(20)) + "。",
}

# As likely meant as not: these get ten times the room.
AMBIGUOUS: dict[str, Maker] = {
    "zero matrix": lambda r, n: "[" + ", ".join("0" * 100) + "],\n",
    "zeros": lambda r, n: "0.0, ",
    "base64 with zero runs": _sparse_bytes,
    "labels": lambda r, n: r.choice(["positive", "negative", "neutral"]) + "\n",
    "records without ids": lambda r, n: json.dumps({"size": r.choice(WORDS[:3]), "ok": r.random() < 0.5}, indent=2),
    "form letters": lambda r, n: f"Dear {_name(r)},\n\n{' '.join(SENTENCES[:4])}\n\n",
    "sudoku": lambda r, n: "Row {} and column {} cannot hold a {}, as the box has one.\n".format(
        *r.sample(range(9), 3)
    ),
    "towers of hanoi": _hanoi_move,
    "numbered lines": lambda r, n: f"This is line number {n}.\n",
    "log with a slow clock": lambda r, n: f"{_clock(n // 300)} INFO {r.choice(SENTENCES[:3])}\n",
    "small grammar": lambda r, n: f"{r.choice(SENTENCES)[:-1]}, says the {r.choice(WORDS)} by the {r.choice(WORDS)}. ",
    "verdicts on numbers": lambda r, n: f"The number {n} is {r.choice(['in the set', 'not in the set'])}.\n",
    "rows about their number": lambda r, n: f"{n}. This is the description of product {n} in the catalogue.\n",
}
