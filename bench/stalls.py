"""What a stall costs, and what racing costs healthy turns, in simulated time, on three workloads."""

import argparse
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean

from streamward.demo.script import DONE, HANG, Reply
from streamward.turn.memory import Memory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from judge.model import quote
from support.simulation import HOSTED, ask, chat, config_of, simulate

STALL_RATE = 0.01
PROMPT_TOKENS, PARTS, TOKENS_IN_PART = 4000, 6, 60
# Each line stands for `TOKENS_IN_PART` tokens.
LINES = [f"Step {n} takes {word} to its end, and says so.\n" for n, word in enumerate("abcdef"[:PARTS], 1)]
TEXT = "".join(LINES)
EVENTS = {line: chat.chunk({"content": line}) for line in LINES}
OPENING, CALL = chat.opening(), b"".join(chat.call("save", '{"path": "a"}', size=99))
ENDINGS = {False: b"".join(chat.ending()), True: b"".join(chat.ending("tool_calls"))}
TOOLS = [{"type": "function", "function": {"name": "save", "parameters": {"type": "object"}}}]


def lines_for(received) -> list[str]:
    """The lines that an obedient model writes for a request, or for the rest of its answer."""
    messages = received.json["messages"]
    seen, tip = quote(TEXT, messages[1]["content"], messages[2]["content"]) if len(messages) > 1 else ("", "")
    return TEXT[len(seen) - len(tip) :].splitlines(keepends=True)


class Upstream:
    """The provider in one turn. Work takes as long on every attempt; queues and stalls are drawn for each."""

    url = HOSTED

    def __init__(self, seed: int) -> None:
        self.random = random = Random(seed)
        self.has_tools = random.random() < 0.5
        self.thinking = min(5 * random.paretovariate(1.2), 800) if random.random() < 0.05 else 0
        self.buffering = min(3 * random.paretovariate(1.2), 330) if self.has_tools and random.random() < 0.1 else 0
        self.attempts = self.tokens = 0
        #: Whether the first attempt stalls, and how long it would take if it did not.
        self.stalls, self.healthy_seconds = False, 0.0

    def request(self) -> dict:
        return ask(model="agent", tools=TOOLS) if self.has_tools else ask(model="chat")

    def reply(self, received) -> Reply:
        lines, random = lines_for(received), self.random
        waits = [min(random.lognormvariate(0, 1), 120) + self.thinking]
        waits += [random.lognormvariate(0, 0.6) for _ in lines[1:]]
        stall_at = random.choice([0, random.randrange(len(lines))]) if random.random() < STALL_RATE else None
        if not self.attempts:
            self.stalls, self.healthy_seconds = stall_at is not None, sum(waits) + self.buffering
        self.attempts += 1
        self.tokens += PROMPT_TOKENS
        return Reply(self._steps(lines, waits, stall_at))

    def _steps(self, lines: list[str], waits: list[float], stall_at: int | None):
        yield OPENING
        for at, (line, wait) in enumerate(zip(lines, waits, strict=True)):
            yield HANG if at == stall_at else wait
            self.tokens += TOKENS_IN_PART
            yield EVENTS.get(line) or chat.chunk({"content": line})
        if self.has_tools:
            yield float(self.buffering)
            yield CALL
        yield ENDINGS[self.has_tools]


class Reasoner(Upstream):
    """A hosted model that thinks in silence: briefly on easy turns, and on the others for 30 s at the median.

    No rule knows its name, and only half of the requests ask for reasoning.
    """

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        is_easy = self.random.random() < 0.6
        self.thinking = min(self.random.lognormvariate(math.log(3 if is_easy else 30), 1), 800)
        self.asks = self.random.random() < 0.5

    def request(self) -> dict:
        return super().request() | ({"reasoning_effort": "high"} if self.asks else {})


class OneSlot(Upstream):
    """A local server that ends a stream with a bare end marker as soon as another request waits. It never stalls.

    One prompt in ten is not in its cache and takes minutes, and one answer in thirty pauses for 20 to 90 s.
    """

    url = "http://127.0.0.1:8000/v1"

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        random, self.in_line = self.random, []
        self.waits = [random.uniform(30, 400) if random.random() < 0.1 else random.uniform(1, 5)]
        self.waits += [random.uniform(3, 8) for _ in LINES[1:]]
        if random.random() < 1 / 30:
            self.waits[random.randrange(1, PARTS)] = random.uniform(20, 90)
        self.healthy_seconds = sum(self.waits) + self.buffering

    def reply(self, received) -> Reply:
        lines = lines_for(received)
        waits = [self.random.uniform(3, 8) for _ in lines] if self.attempts else self.waits
        self.attempts += 1
        self.tokens += PROMPT_TOKENS
        return Reply(self._in_its_turn(self.attempts, self._steps(lines, waits, None)))

    def _in_its_turn(self, number: int, steps):
        self.in_line.append(number)
        try:
            while self.in_line[0] != number:
                yield 0.5
            for step in steps:
                yield step
                if isinstance(step, bytes) and self.attempts > number and step not in ENDINGS.values():
                    self.in_line.remove(number)
                    yield DONE
        finally:
            self.in_line = [other for other in self.in_line if other != number]


WORKLOADS = {"mixed": Upstream, "reasoning": Reasoner, "one-slot": OneSlot}
#: With no proxy an agent gives up on a silence after this long, and starts again.
AGENT_TIMEOUT = 300


@dataclass(slots=True)
class Turn:
    seconds: float
    lost: float
    stalls: bool
    attempts: int
    tokens: int
    is_whole: bool


def run(count: int, race: str, workload: type[Upstream]) -> list[Turn]:
    setting = {} if race == "default" else {"race": race if race == "off" else float(race)}
    config = config_of(workload.url, **setting)
    memory, now, turns = Memory(), 0.0, []
    for seed in range(count):
        upstream = workload(seed)
        result = simulate(upstream.reply, request=upstream.request(), config=config, memory=memory, start=now)
        is_whole = not result.error and result.text == TEXT and len(result.calls) == upstream.has_tools
        assert is_whole or result.error, f"turn {seed} is wrong"
        seconds, now = result.now - now, result.now
        lost = seconds - upstream.healthy_seconds
        turns.append(Turn(seconds, lost, upstream.stalls, upstream.attempts, upstream.tokens, is_whole))
    return turns


def figures(turns: list[Turn]) -> dict[str, str]:
    healthy, stalled = [turn for turn in turns if not turn.stalls], [turn for turn in turns if turn.stalls]
    seconds, lost = sorted(turn.seconds for turn in turns), sorted(turn.lost for turn in stalled)
    unguarded = (turn.seconds - turn.lost + AGENT_TIMEOUT * turn.stalls for turn in turns)
    return {
        **{f"Turn, p{rank}": f"{seconds[int(len(seconds) * rank / 100)]:.1f} s" for rank in (50, 99, 99.9)},
        "Turn, mean": f"{fmean(seconds):.2f} s",
        "Turn, mean with no proxy": f"{fmean(unguarded):.2f} s",
        "Lost to a stall, mean": f"{fmean(lost):.1f} s" if lost else "no stalls",
        "Lost to a stall, median": f"{lost[len(lost) // 2]:.1f} s" if lost else "no stalls",
        "Healthy turns made slower": f"{sum(turn.lost > 0.01 for turn in healthy)} of {len(healthy):,}",
        "Extra requests, healthy turns": f"{fmean(turn.attempts for turn in healthy) - 1:.2%}",
        "Extra tokens, healthy turns": _extra_tokens(healthy),
        "Extra tokens, all turns": _extra_tokens(turns),
        "Healthy turns failed": f"{sum(not turn.is_whole for turn in healthy)} of {len(healthy):,}",
        "Stalled turns failed": f"{sum(not turn.is_whole for turn in stalled)} of {len(stalled):,}",
    }


def _extra_tokens(turns: list[Turn]) -> str:
    return f"{fmean(turn.tokens for turn in turns) / (PROMPT_TOKENS + PARTS * TOKENS_IN_PART) - 1:.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000)
    parser.add_argument("--race", nargs="+", default=["default"], help="default, off, or seconds")
    parser.add_argument("--workload", nargs="+", default=list(WORKLOADS), choices=WORKLOADS)
    options = parser.parse_args()
    runs = [(workload, race) for workload in options.workload for race in options.race]
    columns = [figures(run(options.turns, race, WORKLOADS[workload])) for workload, race in runs]
    print("| |", " | ".join(f"{workload}, race: {race}" for workload, race in runs), "|")
    print("| --- " * (len(columns) + 1) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(column[name] for column in columns), "|")


if __name__ == "__main__":
    main()
