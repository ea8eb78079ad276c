"""Random cuts, chunkings, faults and model behaviours. `python tests/resume_cases.py COUNT` runs many."""

import random
import re
import sys
from collections import Counter

from models import partial_in, quote_in
from simulation import ask, config_of, scattered, simulate
from streamward.demo.script import HANG, RESET, ChatScript, error, stream

WORDS = re.findall(
    r"\w+",
    "river stone lantern orchard winter harbour signal meadow copper engine window thunder garden letter island "
    "bridge candle forest market shadow valley anchor ribbon saddle temple violet walnut Paris Newton McAdam a of "
    "the and to in is it on 7 42 1999",
)
HANZI = "山川风月花鸟鱼虫天地人和春夏秋冬东西南北金木水火土日星云雨雪海河林石田"
EMOJI = ["🌊", "🔥", "👩‍👩‍👧", "🇯🇵", "❤️", "👍🏽"]
REWORDINGS = ["Sure! ", "Certainly, ", "Here is the answer: ", "Of course. ", "Okay, so "]
REFUSALS = ["I'm sorry, but I can't continue that.", "Sorry, I do not see an earlier reply.", ""]
BEHAVIOURS = ["obeys"] * 5 + ["continues", "echoes", "overlaps", "replays", "rewords", "refuses", "rejects"]


def answer_of(rng):
    def sentence():
        return " ".join(rng.choices(WORDS, k=rng.randint(3, 14))).capitalize() + rng.choice(
            [". ", ".\n", "!\n\n", ", "]
        )

    pieces = [
        sentence,
        sentence,
        lambda: "".join(rng.choices(HANZI, k=rng.randint(5, 40))) + "。",
        lambda: "".join(rng.choices(EMOJI, k=rng.randint(1, 6))) + " ",
        lambda: rng.choice([" ", "\n", "\t", "\r\n", "    "]) * rng.randint(1, 9),
        lambda: rng.choice(["ha", "-", "= ", "na na ", "0, "]) * rng.randint(2, 40),
        lambda: "".join(f"| row | {number} | none |\n" for number in rng.sample(range(10_000), rng.randint(2, 6))),
    ]
    return (
        sentence() + "".join(rng.choice(pieces)() for _ in range(rng.randint(1, 8))) + sentence().rstrip(", \n") + "."
    )


def model_says(behaviour, answer, request, rng):
    partial, quote = partial_in(request), quote_in(request)
    rest = answer[len(partial) :]
    if not partial:
        return answer
    match behaviour:
        case "obeys":
            return (quote or "") + rest
        case "continues":
            return rest
        case "echoes" | "replays":
            return answer
        case "overlaps":
            # One or two repeated characters, or only white space, are no different from carrying on.
            overlap = partial[-rng.randint(3, 120) :]
            return (overlap if len(overlap.strip()) >= 3 else "") + rest
        case "rewords":
            words = answer.split(" ")
            return rng.choice(REWORDINGS) + " ".join(rng.sample(words[:8], len(words[:8])) + words[8:])
    return rng.choice(REFUSALS)


def run_case(seed):
    """The outcome, "whole" or "error". Raises if the client got anything but the answer or a prefix and an error."""
    rng = random.Random(seed)
    answer, script = answer_of(rng), []

    def reply(request):
        behaviour = rng.choice(BEHAVIOURS)
        if script and behaviour == "rejects":
            script.append(behaviour)
            return error(rng.choice([400, 429, 500]), "Not this time")
        said = model_says(behaviour, answer, request, rng)
        cut = rng.randint(0, len(said)) if not script or rng.random() < 0.4 else None
        script.append((behaviour, quote_in(request), partial_in(request)[-50:], said[:cut][:150], cut))
        chat = ChatScript(f"id-{len(script)}")
        events = [chat.opening(), *chat.text(said[:cut], rng.choice([2, 5, 9, 30, 500]))]
        if cut is None:
            events += [chat.chunk(finish="stop"), chat.usage(50, 50), b"data: [DONE]\n\n"]
        faults = [[RESET], [], [HANG], [b"data: {oops\n\n"], [chat.chunk(error={"code": 503, "message": "Down"})]]
        return stream(
            scattered(b"".join(events), rng, rng.choice([300, 9000])), [] if cut is None else rng.choice(faults)
        )

    config = config_of(provider=rng.choice([None, "vllm", "llamacpp"]), timeouts={"idle": 5, "first_output": 5})
    result = simulate(reply, request=ask(), config=config)
    story = (seed, answer, result.text, script)
    assert len({event["id"] for event in result.events if event.get("id")}) <= 1, story
    assert result.joined("role") in ("assistant", ""), story
    if result.error:
        assert answer.startswith(result.text) and not result.finishes, story
        return "error"
    assert result.text == answer and result.finishes == ["stop"], story
    assert sum("usage" in event for event in result.events) == 1, story
    return "whole"


if __name__ == "__main__":
    first, count = (int(sys.argv[2]) if len(sys.argv) > 2 else 0), int(sys.argv[1])
    outcomes = Counter()
    for case in range(first, first + count):
        try:
            outcomes[run_case(case)] += 1
        except AssertionError as wrong:
            outcomes["wrong"] += 1
            print(wrong)
    print(dict(outcomes))
    sys.exit(bool(outcomes["wrong"]))
