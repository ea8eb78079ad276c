"""Short answers of the kinds that models write. None begins with a stock phrase."""

import json
import re
from functools import cache

from support.simulation import SHARED

WORDS = """amber basin cable delta ember field grain harbour index joint kernel ladder meadow needle orbit parcel
river signal timber union valve window yard zinc backup table column branch folder socket packet""".split()  # noqa: SIM905
NAMES = ["Ada", "Grace", "Alan", "Edsger", "Barbara", "Niklaus", "Émile", "Søren"]
HANZI = (
    "山川河流城市道路学校工作时间问题方法系统数据网络语言文字历史发展经济社会生活自然科学技术研究结果需要可以因为所以"
)


def words(rng, count):
    return " ".join(rng.choices(WORDS, k=count))


def sentence(rng):
    """Many have a point inside that looks like their end."""
    middle = rng.choice(
        [
            f"is {rng.randrange(10)}.{rng.randrange(10, 9999)} times",
            f"is at https://www.{rng.choice(WORDS)}.example/{rng.choice(WORDS)} beside",
            "is safe to drop only after",
            f'is called "{words(rng, 2)}" by',
            "holds 🙂 for",
        ]
    )
    return f"{words(rng, rng.randint(2, 4)).capitalize()} {middle} the {words(rng, 2)}."


def prose(rng):
    return rng.choice([" ", "\n\n"]).join(sentence(rng) for _ in range(rng.randint(1, 3)))


def code(rng):
    lines = [f"    {rng.choice(WORDS)} = {rng.choice(WORDS)}.get({rng.randrange(99)})\n" for _ in range(4)]
    fence = rng.choice(["```", "```", "~~~"])
    block = f"{fence}python\ndef {rng.choice(WORDS)}(rows):\n{''.join(lines)}    return rows\n{fence}"
    return rng.choice([block, f"{block}\n\n{sentence(rng)}", f"{words(rng, 3).capitalize()}:\n\n{block}"])


def record(rng):
    value = {"name": rng.choice(NAMES), "born": rng.randint(1800, 1899), "tags": rng.choices(WORDS, k=5)}
    return json.dumps(value, indent=rng.choice([None, None, 1]), ensure_ascii=False)


def steps(rng):
    bullet = rng.choice(["{}. ", "- "])
    return "\n".join(bullet.format(n) + words(rng, 4).capitalize() + "." for n in range(1, rng.randint(4, 6)))


def procedure(rng):
    """Steps that would do harm if one were given twice."""
    lines = [f"{n}. Run `migrate --table {rng.choice(WORDS)}_{n}` to {words(rng, 3)}." for n in range(1, 7)]
    return "\n".join([f"**{words(rng, 2).capitalize()}**", "", *lines])


def song(rng):
    """Its refrain comes back, which a continuation must be allowed to do."""
    refrain = f"Oh, {words(rng, 2)}!"
    return "\n\n".join(f"{words(rng, 5).capitalize()},\n{refrain}" for _ in range(3))


def loop(rng):
    """The stretch that a model repeats without end."""
    return rng.choice(
        [
            sentence(rng) + " ",
            "".join(f'"to {word}", ' for word in rng.sample(WORDS, 4)),
            f"- {words(rng, 4)}\n",
            "".join(sentence(rng) + "\n" for _ in range(3)),
            "".join(rng.choices(HANZI, k=12)) + "，",
        ]
    )


def table(rng):
    rows = [f"| {words(rng, 2)} | {rng.randrange(999)} |" for _ in range(rng.randint(3, 5))]
    return "\n".join([f"| {rng.choice(['Name', 'Item'])} | Size |", "|---|---|", *rows])


def markup(rng):
    return "<ul>\n" + "".join(f"  <li>{words(rng, 3)}</li>\n" for _ in range(rng.randint(2, 4))) + "</ul>"


def chinese(rng):
    clauses = ["".join(rng.choices(HANZI, k=rng.randint(8, 18))) for _ in range(rng.randint(3, 6))]
    return "".join(clause + rng.choice("，，。") for clause in clauses[:-1]) + clauses[-1] + "。"


def recorded(rng):
    """The opening of a real model's answer. Only cases that are asked for by `--recorded` have these."""
    return rng.choice(_recorded())


@cache
def _recorded():
    file = SHARED / "loops" / "recorded.jsonl"
    rows = map(json.loads, file.read_text().splitlines())
    openings = [row["text"][:240].strip() for row in rows if row["kind"] == "answer" and not row["degenerate"]]
    # The judge must know what is reasoning, so only its own tags may be in a text.
    return [text for text in openings if "<" not in text and text[0] not in "[◁"]


KINDS = [prose, prose, code, code, record, steps, table, markup, chinese, procedure, procedure, song]


def open_fence(text):
    """The marks that opened the fenced block in which `text` ends, if it does."""
    return next((fence for fence in ("```", "~~~") if text.count(fence) % 2), "")


def ends_sentence(text, rest):
    """Whether `rest` begins a new sentence or line, so that a model may fairly go from `text` to a tool call."""
    gap = rest[: len(rest) - len(rest.lstrip())]
    if not rest.strip() or "\n" in gap or text.endswith("。"):
        return True
    # Nothing tells `license.` before `txt` from a last word, and some recorded sentences have no space between them.
    is_plain_word = re.search(r"\s\w*[a-zA-Z)][.:]\Z", text) and re.match(r"[\w\[]", rest)
    return bool(is_plain_word or (gap and text.rstrip('"').endswith((".", "!", "?", ":"))))
