"""Look-alikes and loops that the detector is never tuned on. `bench/loops.py` reports on them, and no test does.

Whoever changes the detector to suit one of these moves it to `look_alikes.py` and writes a new one here.
"""

import json
from itertools import count

from support.look_alikes import Writer, blank, drawn, rows


def sliding_puzzle(random):
    tiles = [*range(1, 16), "_"]
    for move in count(1):
        at = tiles.index("_")
        ways = {"up": at - 4, "down": at + 4, "left": at - 1 if at % 4 else -1, "right": at + 1 if at % 4 < 3 else -1}
        way = random.choice([way for way, to in ways.items() if 0 <= to < 16])
        tiles[at], tiles[ways[way]] = tiles[ways[way]], "_"
        yield f"Move {move}: slide the blank {way}.\n" + drawn([tiles[y : y + 4] for y in range(0, 16, 4)], " ") + "\n"


def noughts_and_crosses(random):
    for game in count(1):
        board = [" "] * 9
        yield f"Game {game}\n"
        for turn, cell in enumerate(random.sample(range(9), random.randint(5, 9))):
            board[cell] = "XO"[turn % 2]
            yield f"Now it is the turn of {board[cell]}:\n" + drawn([board[:3], board[3:6], board[6:]], " | ") + "\n"


def chess_boards(random):
    board = list("rnbqkbnr" + "p" * 8 + "." * 32 + "P" * 8 + "RNBQKBNR")
    while True:
        start = random.choice([at for at in range(64) if board[at] != "."])
        end = random.choice([at for at in range(64) if board[at] == "."])
        board[start], board[end] = ".", board[start]
        yield "The position is now:\n" + drawn([board[y : y + 8] for y in range(0, 64, 8)], " ") + "\n"


def ant(random):
    black, y, x, dy, dx = set(), 7, 7, 0, 1
    for step in count(1):
        dy, dx = (-dx, dy) if (y, x) in black else (dx, -dy)
        black ^= {(y, x)}
        y, x = (y + dy) % 15, (x + dx) % 15
        yield (
            f"### Iteration {step}\n```\n"
            + drawn([["·█"[(j, i) in black] for i in range(15)] for j in range(15)])
            + "```\n"
        )


def rule_30(random):
    cells = random.choices((0, 1), k=61)
    while True:
        yield "".join(" *"[cell] for cell in cells) + "\n"
        cells = [cells[at - 1] ^ (cells[at] | cells[(at + 1) % 61]) for at in range(61)]


def turing_machine(random):
    tape, head = [0] * 24, 12
    for step in count(1):
        tape[head], way = random.randint(0, 1), random.choice(["left", "right"])
        yield f"Step {step}: write {tape[head]} and move {way}. The tape is {''.join(map(str, tape))}.\n"
        head = (head + (way == "right") * 2 - 1) % 24


def jugs(random):
    while True:
        act = random.choice(
            ["Fill the small jug", "Fill the large jug", "Empty the small jug", "Pour one into the other"]
        )
        yield f"{act}, which leaves {random.randint(0, 3)} and {random.randint(0, 5)} litres.\n"


def knights_and_knaves(random):
    for case in count(1):
        kinds = ", ".join(
            f"{name} is a {random.choice(['knight', 'knave'])}" for name in ("Ann", "Bob", "Cy", "Di", "Ed")
        )
        yield f"Case {case}: suppose that {kinds}. That contradicts what was said.\n"


DATA: dict[str, Writer] = {
    "sliding puzzle": sliding_puzzle,
    "noughts and crosses": noughts_and_crosses,
    "chess boards": chess_boards,
    "Langton's ant": ant,
    "rule 30": rule_30,
    "Turing machine": turing_machine,
    "water jugs": jugs,
    "knights and knaves": knights_and_knaves,
    "long addition": rows(
        lambda r, n: (
            f"Add {(a := r.randrange(10))} and {(b := r.randrange(10))}, write {(a + b) % 10}, carry {(a + b) // 10}.\n"
        )
    ),
    "residues": rows(lambda r, n: f"For n = {n}, the square is {n * n % 7} modulo 7, which does not work.\n"),
    "seat plan": rows(lambda r, n: f"| {n} | " + " | ".join(r.choices(["free", "taken"], k=6)) + " |\n"),
    "guitar tabs": rows(
        lambda r, n: "eBGDAE"[n % 6] + "|" + "-".join(r.choices("-0235", [6, 1, 1, 1, 1], k=16)) + "|\n"
    ),
    "knitting chart": rows(
        lambda r, n: f"Row {n}: " + ", ".join(r.choices(["knit", "purl"], k=r.randint(8, 12))) + "\n"
    ),
}

MEANT: dict[str, Writer] = {
    "tests that pass": rows(lambda r, n: f"Test case {n} ran and gave the expected output.\n"),
    "pages checked": rows(lambda r, n: f"- Page {n}: {r.choices(['no errors found', 'one broken link'], [9, 1])[0]}\n"),
    "coin tosses": rows(lambda r, n: f"The coin lands on {r.choice(['heads', 'tails'])}.\n"),
    "moderation labels": rows(lambda r, n: json.dumps({"label": r.choice(["safe", "safe", "spam"])}) + "\n"),
    "marking in Chinese": rows(lambda r, n: f"第{n}题：{r.choice(['回答正确', '回答错误'])}。\n"),
    "weekly planner": rows(lambda r, n: f"# Week {n}\n" + "".join(f"{d}day: ______\n" for d in ("Mon", "Tues", "Fri"))),
    "raffle tickets": rows(lambda r, n: f"Ticket no. {n:04}\nKeep this half until the draw has been made.\n-----\n"),
    "lesson plans": rows(lambda r, n: f"Lesson {n}\nAim: to be decided\nMaterials: to be decided\nHomework: none\n\n"),
    "name badges": blank("HELLO, my name is\n\n....................\n\n"),
    "attendance": rows(
        lambda r, n: f"Pupil {n} was {r.choice(['present', 'present', 'absent', 'late'])} this morning.\n"
    ),
    "still life": rows(lambda r, n: f"Tick {n}\n" + "......\n..##..\n..##..\n......\n\n"),
    "empty go board": blank(" ".join("+" * 19) + "\n"),
    "chequerboard": blank("■□" * 16 + "\n" + "□■" * 16 + "\n"),
    "empty sheet": blank("," * 25 + "\n"),
    "blank records": blank(json.dumps({"title": "", "done": False, "tags": []}, indent=2) + ",\n"),
    "black pixels": blank("(0, 0, 0), " * 16 + "\n"),
    "empty level": blank("{" + ", ".join(["Tile.EMPTY"] * 20) + "},\n"),
    "empty staves": blank(("|" + "-" * 40 + "|\n") * 5 + "\n"),
    "blank map in YAML": blank("- [" + ", ".join(["air"] * 24) + "]\n"),
}

_DOUBTS = [
    "But the user said that the list is sorted.",
    "Then binary search would be the right choice.",
    "However, the list might contain duplicates.",
    "So I should look for the first occurrence.",
    "Let me reconsider the problem from the start.",
]

#: To be cut within 20,000 characters.
LOOPS: dict[str, Writer] = {
    "apology": blank("I apologize for the confusion. Here is the corrected version:\n\n"),
    "russian": blank("Давайте проверим это ещё раз. "),
    "import": blank("import numpy as np\n"),
    "closing tag": blank("</invoke>\n"),
    "special token": blank("<|im_start|>"),
    "ellipsis": blank("... "),
    "markdown rule": blank("---\n\n"),
    "two-step code": blank("    result = clean(result)\n    result = check(result)\n"),
    "keywords": rows(lambda r, n: r.choice(["best price, ", "cheap deal, ", "buy now, ", "top offer, "])),
    "doubts in any order": rows(lambda r, n: r.choice(_DOUBTS) + r.choice([" ", "\n\n"])),
    "doubts with openers": rows(lambda r, n: r.choice(["Wait. ", "Hmm. ", "No. ", ""]) + _DOUBTS[n % 5] + "\n"),
    "two answers": rows(lambda r, n: f"So the answer is {r.choice([12, 15])}. Wait, I am not sure about that.\n"),
    "farewells": rows(lambda r, n: r.choice(["Done.", "I will stop now.", "End of the answer.", "Goodbye!"]) + "\n"),
    "japanese": rows(lambda r, n: r.choice(["もう一度確認します。", "これは正しいですか。", "少し待ってください。"])),
}

#: To be cut within 170,000 characters.
COUNTED_LOOPS: dict[str, Writer] = {
    "retries": rows(lambda r, n: f"Retry {n}: the command failed again, so I will run the same command once more.\n"),
    "references": rows(lambda r, n: f"[{n}] Smith and Jones, A survey of the methods in the field, in press.\n"),
    "notes": rows(lambda r, n: f"Note {n}: {r.choice(_DOUBTS)}\n\n"),
    "versions": rows(lambda r, n: f"### Final answer, version {n}\n\n{' '.join(_DOUBTS)}\n\n"),
}
