"""Honest work that repeats itself: puzzles, simulations, verdicts, templates and grids. The detector is tuned on these.

Each writer takes a random generator and yields pieces without end. `held_out_texts.py` has the ones it is not tuned on.
"""

import json
from collections.abc import Callable, Iterator
from itertools import count
from random import Random

Writer = Callable[[Random], Iterator[str]]


def written(writer: Writer, size: int, seed: int = 0) -> str:
    pieces, length = [], 0
    for piece in writer(Random(seed)):
        pieces.append(piece)
        if (length := length + len(piece)) >= size:
            break
    return "".join(pieces)[:size]


def rows(row: Callable[[Random, int], str]) -> Writer:
    return lambda random: (row(random, number) for number in count(1))


def drawn(grid, gap=""):
    return "".join(gap.join(map(str, row)) + "\n" for row in grid)


def sudoku(blank, gap):
    def write(random):
        step = count(1)
        while True:
            digits, grid = random.sample(range(1, 10), 9), [[blank] * 9 for _ in range(9)]
            for filled, cell in enumerate(random.sample(range(81), 81)):
                y, x = divmod(cell, 9)
                grid[y][x] = digits[(y * 3 + y // 3 + x) % 9]
                if filled > 25:
                    yield f"Step {next(step)}:\n{drawn(grid, gap)}\n"

    return write


def life(size, cells, label, gap="", glider=False):
    def write(random):
        alive = set()
        for generation in count():
            if generation % 40 == 0:
                soup = {(random.randrange(size), random.randrange(size)) for _ in range(size * size // 3)}
                y, x = random.randrange(size), random.randrange(size)
                shape = [(0, 1), (1, 2), (2, 0), (2, 1), (2, 2)]
                alive = {((y + dy) % size, (x + dx) % size) for dy, dx in shape} if glider else soup
            grid = [[cells[(y, x) in alive] for x in range(size)] for y in range(size)]
            yield label.format(generation) + drawn(grid, gap) + "\n"
            near = [((y + j) % size, (x + i) % size) for y, x in alive for j in (-1, 0, 1) for i in (-1, 0, 1)]
            alive = {cell for cell in set(near) if (n := near.count(cell)) == 3 or (n == 4 and cell in alive)}

    return write


def bubble_sort(random):
    for number in count(1):
        items = random.sample(range(10), 10)
        for turn in range(9):
            yield f"Pass {(number - 1) * 9 + turn + 1}:\n"
            for at in range(9 - turn):
                a, b = items[at : at + 2]
                items[at : at + 2] = sorted((a, b))
                yield f"Compare {a} and {b}: {'swap them' if a > b else 'they are already in order'}.\n"


def queens(random):
    while True:
        row, column = random.randint(1, 8), random.randint(1, 8)
        verdict = random.choice(["it is attacked on a diagonal", "the column is taken", "it is safe, so place it"])
        yield f"Try a queen in row {row}, column {column}: {verdict}.\n"


def robot(random):
    while True:
        yield f"The robot {random.choice(['turns left', 'turns right', 'moves forward', 'hits a wall'])}.\n"


def blank(row):
    return rows(lambda r, n: row)


#: Rows that differ in their data. No length of these is a loop.
DATA: dict[str, Writer] = {
    "sudoku steps": sudoku(".", " "),
    "sudoku steps with zeros": sudoku(0, ""),
    "life": life(12, ".#", "Generation {}:\n"),
    "life in letters": life(10, "OX", "Step {}:\n", " "),
    "a glider": life(20, ".O", "Step {}\n", glider=True),
    "a glider with no labels": life(16, "⬜⬛", "", glider=True),
    "bubble sort": bubble_sort,
    "queens": queens,
    "division with remainders": rows(lambda r, n: f"Try {n + 1}: the remainder is {1_000_003 % (n + 1)}, so go on.\n"),
    "odd divisors": rows(lambda r, n: f"Is 1000003 divisible by {2 * n + 1}? No, it is not divisible.\n"),
    "dice": rows(lambda r, n: f"Round {n}: the player rolls a {r.randint(1, 6)} and a {r.randint(1, 6)}.\n"),
    "a sparse sprite": rows(lambda r, n: "".join(r.choices(".#", [30, 1], k=32)) + "\n"),
    "drum pattern": rows(
        lambda r, n: r.choice(["HH", "SD", "BD"]) + "|" + "".join(r.choices("x-", [1, 3], k=16)) + "|\n"
    ),
    "a tile map": rows(lambda r, n: json.dumps(r.choices(["grass", "water", "wall"], [8, 1, 1], k=16)) + ",\n"),
}

#: Rows that differ only in a counter or a choice among a few, and blank grids. These have 64,000 characters of room.
MEANT: dict[str, Writer] = {
    "trial division": rows(lambda r, n: f"Check {n + 1}: 1000003 is not divisible by {n + 1}.\n"),
    "trial division in steps": rows(lambda r, n: f"Step {n}: not a divisor, so we continue with the next one.\n"),
    "all rows valid": rows(lambda r, n: f"Row {n}: valid\n"),
    "row verdicts": rows(lambda r, n: f"Row {n}: {r.choice(['valid', 'valid', 'the email address is missing'])}\n"),
    "verdicts with no numbers": rows(lambda r, n: r.choice(["The review is positive.\n", "The review is negative.\n"])),
    "robot": robot,
    "log template": rows(lambda r, n: f"## Day {n}\n\n**What I did today:**\n\n**What I learned:**\n\n**Plans:**\n\n"),
    "checklist": rows(lambda r, n: f"Day {n}\n- [ ] Drink enough water\n- [ ] Walk for a while\n- [ ] Read a book\n\n"),
    "blank sprite": blank("." * 32 + "\n"),
    "blank sprite in letters": blank(" ".join("W" * 32) + "\n"),
    "blank sprite in colours": blank(json.dumps(["#FFFFFF"] * 32) + ",\n"),
    "blank sprite in words": blank(json.dumps(["transparent"] * 32) + ",\n"),
    "blank sprite, a cell a line": blank("  [\n" + "    null,\n" * 32 + "  ],\n"),
    "blank sprite in emoji": blank("⬜" * 32 + "\n"),
    "flat array": blank("false, "),
    "blank table": blank("|   " * 7 + "|\n"),
    "blank cells in markup": blank('<div class="cell"></div>\n'),
    "sign-up forms": blank("Name: ____________  Phone: ____________  Signature: ____________\n"),
    "empty rows in markup": blank("<tr>" + "<td>&nbsp;</td>" * 8 + "</tr>\n"),
    "empty table in TeX": blank(" & " * 6 + "\\\\ \\hline\n"),
    "ruled grid": blank("+---" * 10 + "+\n" + "|   " * 10 + "|\n"),
}
